"""A minimal HTTP client, so that a timing measures the service and not a client library."""

import asyncio
import socket
from urllib.parse import urlencode

import httptools

from loadtest.support.measure import median_ms


def post_bytes(target: str, headers: dict[str, str], body: bytes) -> bytes:
    lines = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
    return f"POST {target} HTTP/1.1\r\n{lines}Content-Length: {len(body)}\r\n\r\n".encode() + body


def request_bytes(pipeline: str, options: dict[str, object], body: bytes, content_type: str, accept: str) -> bytes:
    headers = {"Host": "localhost", "Content-Type": content_type, "Accept": accept}
    return post_bytes(f"/v1/pipelines/{pipeline}?{urlencode(options)}", headers, body)


class Reply:
    """An HTTP response, filled in by httptools' callbacks."""

    def __init__(self, *, keep_body: bool = True) -> None:
        self.headers: dict[str, str] = {}
        self.chunks: list[bytes] = []
        self.status = 0
        if keep_body:  # without this callback, httptools makes no copy of the body
            self.on_body = self.chunks.append
        self.parser = httptools.HttpResponseParser(self)

    def on_header(self, name: bytes, value: bytes) -> None:
        self.headers[name.decode()] = value.decode()

    def on_message_complete(self) -> None:
        self.status = self.parser.get_status_code()
        self.parser = None

    @property
    def body(self) -> bytes:
        return b"".join(self.chunks)


class Connection:
    """A blocking connection to a service on loopback."""

    def __init__(self, port: int) -> None:
        self._socket = socket.create_connection(("127.0.0.1", port), timeout=120)
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._buffer = memoryview(bytearray(2**20))

    def median_ms(self, request: bytes, repeats: int, warm_ups: int = 2) -> float:
        """Time to the last byte of the reply, which is read and discarded."""
        return median_ms(lambda: self.call(request, keep_body=False), repeats, warm_ups)

    def call(self, request: bytes, *, keep_body: bool = True) -> Reply:
        self._socket.sendall(request)
        reply = Reply(keep_body=keep_body)
        while not reply.status:
            size = self._socket.recv_into(self._buffer)
            if size == 0:
                raise ConnectionError("the service closed the connection")
            reply.parser.feed_data(self._buffer[:size])
        if reply.status not in (200, 204):
            text = reply.body if keep_body else bytes(self._buffer[:size])
            raise RuntimeError(f"{reply.status}: {text.decode(errors='replace')}")
        return reply


class AsyncConnection(asyncio.Protocol):
    """An asyncio connection with one request at a time. If it is lost, the reply's status is 0."""

    def __init__(self) -> None:
        self.open = True
        self._reply = Reply()
        self._answered: asyncio.Future[Reply] | None = None

    @classmethod
    async def to(cls, port: int) -> "AsyncConnection":
        return (await asyncio.get_running_loop().create_connection(cls, "127.0.0.1", port))[1]

    def connection_made(self, transport: asyncio.Transport) -> None:
        self.transport = transport

    def call(self, request: bytes, *, keep_body: bool = True) -> asyncio.Future[Reply]:
        self._reply = Reply(keep_body=keep_body)
        self._answered = asyncio.get_running_loop().create_future()
        if self.open:
            self.transport.write(request)
        else:
            self._answer()
        return self._answered

    def data_received(self, data: bytes) -> None:
        self._reply.parser.feed_data(data)
        if self._reply.status:
            self._answer()

    def connection_lost(self, _: Exception | None) -> None:
        self.open = False
        self._answer()

    def _answer(self) -> None:
        if self._answered and not self._answered.done():
            self._answered.set_result(self._reply)
