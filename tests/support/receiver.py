"""An HTTP server on loopback that keeps what is posted to it, and serves one page."""

import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple


class Posted(NamedTuple):
    path: str
    headers: dict
    body: bytes


class Receiver:
    """It answers with `status`. `taken` holds the requests that got a 2xx, and `tries` counts them all."""

    def __init__(self):
        self.status = 200
        self.page = b""
        self.taken = []
        self.tries = 0
        receiver = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                body = self.rfile.read(int(self.headers["Content-Length"]))
                status = receiver.status
                if status < 300:
                    receiver.taken.append(Posted(self.path, dict(self.headers), body))
                receiver.tries += 1
                self.send_response(status)
                self.end_headers()

            def do_GET(self):
                self.send_response(receiver.status)
                self.send_header("Content-Type", "text/plain; version=0.0.4")
                self.end_headers()
                self.wfile.write(receiver.page)

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.address = f"127.0.0.1:{self._server.server_port}"
        self.url = f"http://{self.address}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()
