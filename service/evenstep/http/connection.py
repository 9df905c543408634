"""One client's connection: HTTP/1.1 by httptools, as the protocol that uvicorn runs.

uvicorn's own copies a large body four times on its way in, and neither ends a request whose client has left nor
times out one that never finishes its headers.

Rules:
- Requests are answered one at a time, in order, each by a task of its own.
- Reading pauses while any request waits for its turn, or holds much of a body that nobody has asked for.
- What is left of a refused body is read and dropped, because closing would reset the refusal on its way out.
- One timer serves every time limit. It is moved only when a limit comes sooner, and so rarely.
"""

import asyncio
import contextlib
import math
import os
from collections import deque
from collections.abc import Callable, Coroutine, Sequence
from dataclasses import dataclass
from typing import Any, cast

import httptools
from uvicorn.server import ServerState

from evenstep.errors import EvenstepError, MalformedBodyError
from evenstep.formats.media import Chunk
from evenstep.http.request import ClientLeftError, HttpRequest

_READ_BYTES = 2**16
_INBOX = memoryview(bytearray(_READ_BYTES))  # the loop fills it and has it parsed for one connection at a time


@dataclass(slots=True)
class ServerContext:
    """What a process's connections share."""

    answer: Callable[[HttpRequest], Coroutine[Any, Any, None]]
    idle_timeout_s: float
    draining: bool = False


class Connection(asyncio.BufferedProtocol):
    def __init__(self, site: ServerContext, server_state: ServerState, **_: object) -> None:
        self.site, self.server, self._loop = site, server_state, asyncio.get_running_loop()
        self._waiting: deque[HttpRequest] = deque()
        self._arriving: HttpRequest | None = None
        """The request whose body is on its way."""
        self._running: tuple[HttpRequest, asyncio.Task[None]] | None = None
        self._writable: asyncio.Future[None] | None = None
        self._timer: asyncio.TimerHandle | None = None
        self._due_s = self._timer_s = math.inf
        self._target, self._headers = b"", dict[bytes, bytes]()
        self._head_bytes, self._ending = 0, False
        """Once it is ending, no other request is answered."""
        self._new_parser()

    def _new_parser(self) -> None:
        self._parser = httptools.HttpRequestParser(self)
        self._parser.set_dangerous_leniencies(lenient_data_after_close=True)

    # From the loop and from uvicorn.

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)
        self.server.connections.add(cast(Any, self))
        self.allow(self.site.idle_timeout_s)

    def connection_lost(self, _: Exception | None) -> None:
        self.server.connections.discard(cast(Any, self))
        self._waiting.clear()
        self._arriving = None
        if self._timer:
            self._timer.cancel()
        self._interrupt(ClientLeftError())

    def get_buffer(self, _: int) -> memoryview:
        return (self._arriving and self._arriving.body.space) or _INBOX

    def buffer_updated(self, size: int) -> None:
        if self._arriving and self._arriving.body.space:
            if self._arriving.body.filled(size):
                self._new_parser()  # the old one still waits for the bytes that went past it
                self._end_request()
        else:
            self._head_bytes += size
            self._parse(_INBOX[:size])
        self.proceed()

    def pause_writing(self) -> None:
        self._writable = self._loop.create_future()

    def resume_writing(self) -> None:
        writable, self._writable = self._writable, None
        if writable and not writable.done():
            writable.set_result(None)
        self.proceed()

    def shutdown(self) -> None:
        if self._running is None:
            self.transport.close()

    # From httptools.

    def _parse(self, data: bytes | memoryview) -> None:
        try:
            self._parser.feed_data(data)
        except httptools.HttpParserUpgrade as upgrade:
            self._decline_upgrade(bytes(data[upgrade.args[0] :]))
        except httptools.HttpParserError:
            self._give_up("the request is not valid HTTP/1.1")
        if self._head_bytes > _READ_BYTES:
            self._give_up(f"the request's URL and headers are over the limit of {_READ_BYTES:,} bytes")

    def on_url(self, piece: bytes) -> None:
        self._target += piece

    def on_header(self, name: bytes, value: bytes) -> None:
        if self._arriving is None:  # else it is a trailer
            self._headers[name.lower()] = value

    def on_headers_complete(self) -> None:
        parser = self._parser
        if not parser.should_upgrade():
            is_modern = parser.get_http_version() == "1.1"
            exchange = HttpRequest(self, parser.get_method(), self._target, self._headers, is_modern)
            exchange.keep_alive = is_modern and parser.should_keep_alive()
            self._waiting.append(exchange)
            self._arriving, self._target, self._headers, self._head_bytes = exchange, b"", {}, 0

    def on_body(self, piece: bytes) -> None:
        assert self._arriving is not None
        self._head_bytes = 0
        self._arriving.body.add(piece)

    def _end_request(self) -> None:
        if self._arriving:
            self._arriving.body.end()
            self._arriving = None

    on_message_complete = _end_request

    def _decline_upgrade(self, rest: bytes) -> None:
        """Java's client offers HTTP/2 by default, and httptools then skips the body. Parse again without the offer."""
        if self._headers.pop(b"upgrade", None) is None:
            self._give_up("this is no proxy")
            return
        head = [b"%b %b HTTP/1.1" % (self._parser.get_method(), self._target), *map(b": ".join, self._headers.items())]
        self._target, self._headers = b"", {}
        self._new_parser()
        self._parse(b"\r\n".join([*head, b"", rest]))

    def _give_up(self, cause: str) -> None:
        """Answer what came before, refuse this, and close."""
        broken, self._arriving = self._arriving, None
        if broken is None:
            self._waiting.append(broken := HttpRequest(self, b"GET", b"/", self._headers, is_modern=True))
        broken.keep_alive, broken.flaw = False, MalformedBodyError(cause)
        broken.body.end(broken.flaw)
        self._ending |= broken.started

    # Taking turns.

    def proceed(self) -> None:
        """Start the next request, close, or read on: whichever the state now calls for."""
        if self.transport.is_closing():
            return
        if self._running is None:
            if self._ending and (self._waiting or self._arriving is None or self.site.draining):
                self.transport.close()
                return
            if self._waiting and self._writable is None:
                exchange = self._waiting.popleft()
                task = self._loop.create_task(self.site.answer(exchange))
                task.add_done_callback(self._finished)
                self.server.tasks.add(task)
                self._running = exchange, task
        if self._waiting or (self._arriving and self._arriving.body.unwanted > _READ_BYTES):
            self.transport.pause_reading()
        else:
            self.transport.resume_reading()

    def _finished(self, task: asyncio.Task[None]) -> None:
        assert self._running is not None
        exchange, self._running = self._running[0], None
        self.server.tasks.discard(task)
        exchange.body.drop()
        if self.transport.is_closing():
            return
        self.allow(self.site.idle_timeout_s)
        self._ending |= not exchange.keep_alive or self.site.draining
        if not exchange.answered:  # a reply that broke off must not pass for a whole one
            self.transport.abort()
        elif self._ending and self._arriving is exchange:
            self.transport.write_eof()
        self.proceed()

    def _interrupt(self, cause: EvenstepError) -> None:
        if self._running and self._running[0].interrupted is None:
            self._running[0].interrupted = cause
            self._running[1].cancel()

    def write_large(self, pieces: Sequence[Chunk]) -> None:
        """The transport would hold the GIL while the kernel copies, and so stop the thread that is encoding."""
        if self.transport.is_closing():
            return
        sent, rest = 0, []
        if self.transport.get_write_buffer_size() == 0:
            with contextlib.suppress(OSError):  # the transport will meet it too
                sent = os.writev(self.transport.get_extra_info("socket").fileno(), pieces)
        for piece in pieces:
            if sent < len(piece):
                rest.append(memoryview(piece)[max(sent, 0) :])
            sent -= len(piece)
        self.transport.writelines(rest)

    async def drained(self) -> None:
        """Wait until the kernel has taken every byte written."""
        if not self.transport.is_closing():
            self.transport.set_write_buffer_limits(0)
        if self._writable:
            await asyncio.shield(self._writable)

    def allow(self, seconds: float) -> None:
        """Replace the time limit."""
        if not self.transport.is_closing():
            self._due_s = self._loop.time() + seconds
            if self._due_s < self._timer_s:
                self._set_timer()

    def _set_timer(self) -> None:
        if self._timer:
            self._timer.cancel()
        self._timer_s = self._due_s
        self._timer = self._loop.call_later(max(self._due_s - self._loop.time(), 1e-3), self._on_timer)

    def _on_timer(self) -> None:
        self._timer_s = math.inf
        if self._due_s > self._loop.time():
            self._set_timer()
        elif self._running:
            self._interrupt(self._running[0].lateness())
        else:
            self.transport.abort()
