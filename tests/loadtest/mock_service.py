"""A server on loopback that poses as Evenstep on a GPU, and answers as a test tells it to."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, generate_latest

MIB = 2**20
STAGE_MS = {"decode": 0.1, "h2d": 0.2, "preprocess": 0.3, "model": 2.0, "d2h": 0.4, "encode": 0.5}
_PAGES = {
    "/v1/pipelines": {"pipelines": [{"name": "risk", "options": {}}]},
    "/v1/info": {"version": "0", "device": "cuda:0", "limits": {"max_batch_size": 8, "max_wait_ms": 1}},
}


def first_value(handler, body):
    series = json.loads(body)["series"][0]
    row = {"id": series["id"], "timestamps": series["timestamps"][:1], "columns": {"risk": series["values"][:1]}}
    handler.answer(json.dumps({"series": [row]}).encode())


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def answer(self, body, status=200, **headers):
        self.send_response(status)
        for name, value in (headers | {"Content-Length": len(body)}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def do_GET(self):
        page = _PAGES.get(self.path)
        self.answer(json.dumps(page).encode() if page else generate_latest(self.server.registry))

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        self.server.seen.append((self.headers, body))
        self.server.behave(self, body)

    def log_message(self, *_):
        pass


class MockService(ThreadingHTTPServer):
    request_queue_size = 512

    def __init__(self, behave=first_value):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.behave = behave
        self.seen = []
        self.closing = threading.Event()
        self.registry = self
        self.url = f"http://127.0.0.1:{self.server_port}"

    def collect(self):
        """Each request so far counts as a batch of four series."""
        common = {"namespace": "evenstep", "registry": (registry := CollectorRegistry())}
        sizes = Histogram("batch_size", "", ["pipeline"], buckets=(1, 2, 4, 8), **common).labels("risk")
        waits = Histogram("queue_wait_seconds", "", ["pipeline"], **common).labels("risk")
        stages = Histogram("stage_seconds", "", ["pipeline", "device", "stage"], **common)
        batches = Counter("batches", "", ["pipeline", "device"], **common).labels("risk", "cuda")
        busy = Counter("worker_busy_seconds", "", **common)
        for _ in range(len(self.seen)):
            sizes.observe(4)
            waits.observe(0.001)
            batches.inc()
            busy.inc(0.003)
            for stage, ms in STAGE_MS.items():
                stages.labels("risk", "cuda", stage).observe(ms / 1e3)
        for name, mebibytes in {"used": 200, "high_water": 300, "limit": 1024}.items():
            Gauge(f"gpu_memory_{name}_bytes", "", **common).set(mebibytes * MIB)
        Gauge("gpu_utilization_ratio", "", **common).set(0.4)
        return registry.collect()

    def handle_error(self, *_):
        pass  # the generator drops its connections at the end

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.closing.set()
        self.shutdown()
        self.server_close()
