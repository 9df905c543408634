"""One client's HTTP/1.1 connection.

Rules:
- Requests are answered one at a time, in order.
- Reading pauses while a request is queued, or holds much of a body that its handler has not asked for.
- The rest of a refused request is read and discarded, because closing would reset the refusal on its way out.
- A client that stops sending after a whole request is answered. One that stops within a request has left.
- A handler is cancelled when its time limit passes or, unless it asks otherwise, when its client leaves.
"""

import asyncio
from collections.abc import Callable, Coroutine
from dataclasses import dataclass, field
from typing import Any, cast

from evenstep.http.errors import ClientDisconnectedError
from evenstep.http.half_close import watch_for_reset
from evenstep.http.parser import READ_BYTES, RequestParser
from evenstep.http.request import HttpRequest
from evenstep.http.timer import Timer
from evenstep.http.writer import Writer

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
    """Those that are running a handler."""


class HttpConnection(asyncio.BufferedProtocol):
    """Runs the handler for each of a connection's requests."""

    def __init__(self, context: ServerContext) -> None:
        self._context = context
        self._loop = asyncio.get_running_loop()
        self.timer = Timer(self._on_timeout)
        self._parser = RequestParser(self)
        self._current: HttpRequest | None = None
        self._task: asyncio.Task[None] | None = None
        self._next_request: asyncio.Future[None] | None = None
        """What the task waits for between requests."""
        self._reading_paused = False
        self._closing = False
        """Whether no further request is to be answered."""
        self._input_ended = False

    @property
    def draining(self) -> bool:
        return self._context.draining

    @property
    def running_handlers(self) -> int:
        """On all of the process's connections."""
        return len(self._context.tasks)

    # Called by the loop and the server.

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)
        self.writer = Writer(self.transport)
        self._context.connections.add(self)
        self.timer.set(self._context.idle_timeout_s)

    def connection_lost(self, _: Exception | None) -> None:
        self._context.connections.discard(self)
        self._parser.queued.clear()
        self.timer.stop()
        if request := self._current:
            if request.on_disconnect:
                request.on_disconnect()
            else:
                self.cancel(request, ClientDisconnectedError())
        elif self._next_request and not self._next_request.done():
            self._next_request.set_result(None)
        if self._parser.receiving:
            self._parser.receiving.body.end(ClientDisconnectedError())
            self._parser.receiving = None
        self.writer.resume()

    def get_buffer(self, _: int) -> memoryview:
        return self._parser.buffer()

    def buffer_updated(self, size: int) -> None:
        self._parser.parse(size)
        self.update()

    def eof_received(self) -> bool:
        """True keeps the connection open. Nothing is read while a request is queued, so the current one is the last."""
        self._input_ended = True
        if self._current is None or self._parser.receiving:
            return False
        self._current.keep_alive = False
        watch_for_reset(self._current)
        return True

    def pause_writing(self) -> None:
        self.writer.pause()

    def resume_writing(self) -> None:
        self.writer.resume()
        self.update()

    def shutdown(self) -> None:
        if self._current is None:
            self.transport.close()

    # Running the handler.

    def update(self) -> None:
        """Start the next request, close, or read on: whichever the state now calls for."""
        if self.transport.is_closing():
            return
        parser = self._parser
        if self._current is None:
            if self._closing or (parser.failed and not parser.queued):
                is_still_sending = (parser.receiving or parser.failed) and not (parser.queued or self._input_ended)
                if self._context.draining or not is_still_sending:
                    self.transport.close()
                    return
                self.transport.write_eof()
            elif parser.queued and not self.writer.paused:
                self._start(parser.queued.popleft())
        if parser.queued or (parser.receiving and parser.receiving.body.unread > READ_BYTES):
            self._reading_paused = True
            self.transport.pause_reading()
        elif self._reading_paused:
            self._reading_paused = False
            self.transport.resume_reading()

    def finish(self, request: HttpRequest) -> None:
        """Go on to the next request, in a new task. For a handler that has more to do after its response."""
        self._task = None
        self._end(request)

    def cancel(self, request: HttpRequest, cause: Exception) -> None:
        if request is self._current and self._task and request.cancel_cause is None:
            request.cancel_cause = cause
            self._task.cancel()

    def _start(self, request: HttpRequest) -> None:
        self._current = request
        if self._task and self._next_request:
            self._next_request.set_result(None)
        else:
            self._task = self._loop.create_task(self._run_handlers())
            self._task.add_done_callback(self._on_task_done)
        self._next_request = None
        self._context.tasks.add(self._task)

    async def _run_handlers(self) -> None:
        """One task serves request after request, which costs less than a task each. A cancelled one is not reused."""
        task = self._task
        assert task is not None
        while self._current:
            await self._context.handler(self._current)
            if task is not self._task or task.cancelling() or self.transport.is_closing():
                return
            self._context.tasks.discard(task)
            next_request = self._next_request = self._loop.create_future()
            self._end(self._current)
            if next_request.done():  # pipelined requests must not keep other connections waiting
                await asyncio.sleep(0)
            await next_request

    def _on_task_done(self, task: asyncio.Task[None]) -> None:
        self._context.tasks.discard(task)
        if task is self._task:
            self._task = None
            if self._current:
                self._end(self._current)

    def _end(self, request: HttpRequest) -> None:
        self._current = None
        request.body.discard()
        if self.transport.is_closing():
            return
        self.timer.set(self._context.idle_timeout_s)
        self._closing |= not request.keep_alive or self._context.draining
        if not request.response_complete:  # a response that broke off must not pass for a whole one
            self.transport.abort()
        self.update()

    def _on_timeout(self) -> None:
        if self._current:
            self._current.time_out()
        else:
            self.transport.abort()
