"""One client's connection: HTTP/1.1, parsed by httptools.

Rules:
- Requests are answered one at a time, in order, each by a task of its own.
- Reading pauses while a request is queued, or holds much of a body that its handler has not asked for.
- The rest of a refused body is read and discarded, because closing would reset the refusal on its way out.
- A handler is cancelled when its time limit passes or, unless it asks otherwise, when its client leaves.
"""

import asyncio
from collections import deque
from collections.abc import Callable, Coroutine
from dataclasses import dataclass, field
from typing import Any, cast

import httptools

from evenstep.http.errors import ClientDisconnectedError, HttpError
from evenstep.http.request import HttpRequest
from evenstep.http.timer import Timer
from evenstep.http.writer import Writer

_READ_BYTES = 2**16
_MOST_HEAD_BYTES = 2**16
_READ_BUFFER = memoryview(bytearray(_READ_BYTES))  # the loop fills it and has it parsed for one connection at a time

Handler = Callable[[HttpRequest], Coroutine[Any, Any, None]]
"""It answers every request, a `parse_error` and a cancellation included. If it does not, the connection is reset."""


@dataclass(slots=True)
class ServerContext:
    """What a process's connections share."""

    handler: Handler
    idle_timeout_s: float
    draining: bool = False
    """Whether each connection closes after its next response."""
    connections: set[Any] = field(default_factory=set)
    tasks: set[asyncio.Task[None]] = field(default_factory=set)


class HttpConnection(asyncio.BufferedProtocol):
    """Parses a connection's requests, and runs the handler for each."""

    def __init__(self, context: ServerContext) -> None:
        self._context = context
        self._loop = asyncio.get_running_loop()
        self.timer = Timer(self._on_timeout)
        self._queued: deque[HttpRequest] = deque()
        self._receiving: HttpRequest | None = None
        """The request whose body is on its way."""
        self._current: HttpRequest | None = None
        self._task: asyncio.Task[None] | None = None
        self._closing = False
        """Whether no further request is to be answered."""
        self._start_head()
        self._start_parser()

    @property
    def draining(self) -> bool:
        return self._context.draining

    # Called by the loop and the server.

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)
        self.writer = Writer(self.transport)
        self._context.connections.add(self)
        self.timer.set(self._context.idle_timeout_s)

    def connection_lost(self, _: Exception | None) -> None:
        self._context.connections.discard(self)
        self._queued.clear()
        self.timer.stop()
        if request := self._current:
            if request.on_disconnect:
                request.on_disconnect()
            else:
                self.cancel(request, ClientDisconnectedError())
        if self._receiving:
            self._receiving.body.end(ClientDisconnectedError())
            self._receiving = None
        self.writer.resume()

    def get_buffer(self, _: int) -> memoryview:
        return (self._receiving and self._receiving.body.space) or _READ_BUFFER

    def buffer_updated(self, size: int) -> None:
        if self._receiving and self._receiving.body.space:
            if self._receiving.body.advance(size):
                self._start_parser()  # the old one still waits for the bytes that bypassed it
                self.on_message_complete()
        else:
            self._head_bytes += size
            self._parse(_READ_BUFFER[:size])
        self.update()

    def pause_writing(self) -> None:
        self.writer.pause()

    def resume_writing(self) -> None:
        self.writer.resume()
        self.update()

    def shutdown(self) -> None:
        if self._current is None:
            self.transport.close()

    # Parsing. httptools calls the `on_` methods.

    def _start_parser(self) -> None:
        self._parser = httptools.HttpRequestParser(self)
        self._parser.set_dangerous_leniencies(lenient_data_after_close=True)

    def _start_head(self) -> None:
        self._target = b""
        self._headers: list[tuple[bytes, bytes]] = []
        self._head_bytes = 0

    def _parse(self, data: bytes | memoryview) -> None:
        try:
            self._parser.feed_data(data)
        except httptools.HttpParserUpgrade as upgrade:
            self._ignore_upgrade(bytes(data[upgrade.args[0] :]))
        except httptools.HttpParserError:
            self._refuse("malformed_request", "the request is not valid HTTP/1.1")
        if self._head_bytes > _MOST_HEAD_BYTES:
            detail = f"the request's URL and headers are over the limit of {_MOST_HEAD_BYTES:,} bytes"
            self._refuse("headers_too_large", detail)

    def on_url(self, piece: bytes) -> None:
        self._target += piece

    def on_header(self, name: bytes, value: bytes) -> None:
        if self._receiving is None:  # else it is a trailer
            self._headers.append((name.lower(), value))

    def on_headers_complete(self) -> None:
        parser = self._parser
        if not parser.should_upgrade():
            request = HttpRequest(self, parser.get_method(), self._target, parser.get_http_version(), self._headers)
            request.keep_alive = request.version == "1.1" and parser.should_keep_alive()
            self._queued.append(request)
            self._receiving = request
            self._start_head()

    def on_body(self, piece: bytes) -> None:
        assert self._receiving is not None
        self._head_bytes = 0
        self._receiving.body.add(piece)

    def on_message_complete(self) -> None:
        if self._receiving:
            self._receiving.body.end()
            self._receiving = None

    def _ignore_upgrade(self, rest: bytes) -> None:
        """Java's client offers HTTP/2 by default, and httptools then skips the body. Parse again without the offer."""
        lines = [b": ".join(line) for line in self._headers if line[0] != b"upgrade"]
        if len(lines) == len(self._headers):
            self._refuse("malformed_request", "CONNECT is not supported")
            return
        request_line = b"%b %b HTTP/1.1" % (self._parser.get_method(), self._target)
        self._start_head()
        self._start_parser()
        self._parse(b"\r\n".join([request_line, *lines, b"", rest]))

    def _refuse(self, code: str, detail: str) -> None:
        """Answer the requests that came before, refuse this one, and close."""
        request = self._receiving
        self._receiving = None
        if request is None:
            request_id = [line for line in self._headers if line[0] == b"x-request-id"]
            request = HttpRequest(self, b"GET", b"/", "1.1", request_id)
            self._queued.append(request)
        request.keep_alive = False
        request.parse_error = HttpError(400, code, detail)
        request.body.end(request.parse_error)
        self._closing |= request.response_started

    # Running the handler.

    def update(self) -> None:
        """Start the next request, close, or read on: whichever the state now calls for."""
        if self.transport.is_closing():
            return
        if self._current is None:
            if self._closing and (self._queued or self._receiving is None or self._context.draining):
                self.transport.close()
                return
            if self._queued and not self.writer.paused:
                self._current = self._queued.popleft()
                self._task = self._loop.create_task(self._context.handler(self._current))
                self._task.add_done_callback(self._on_task_done)
                self._context.tasks.add(self._task)
        if self._queued or (self._receiving and self._receiving.body.unread > _READ_BYTES):
            self.transport.pause_reading()
        else:
            self.transport.resume_reading()

    def finish(self, request: HttpRequest) -> None:
        """Go on to the next request. A handler with more to do after its response calls this itself."""
        self._current = None
        self._task = None
        request.body.discard()
        if self.transport.is_closing():
            return
        self.timer.set(self._context.idle_timeout_s)
        self._closing |= not request.keep_alive or self._context.draining
        if not request.response_complete:  # a response that broke off must not pass for a whole one
            self.transport.abort()
        elif self._closing and self._receiving is request:
            self.transport.write_eof()
        self.update()

    def cancel(self, request: HttpRequest, cause: Exception) -> None:
        if request is self._current and self._task and request.cancel_cause is None:
            request.cancel_cause = cause
            self._task.cancel()

    def _on_task_done(self, task: asyncio.Task[None]) -> None:
        self._context.tasks.discard(task)
        if task is self._task and self._current:
            self.finish(self._current)

    def _on_timeout(self) -> None:
        if self._current:
            self._current.time_out()
        else:
            self.transport.abort()
