"""One HTTP request and its response."""

import asyncio
import re
import secrets
import time
from collections.abc import Callable, Sequence
from email.utils import formatdate
from functools import lru_cache
from http import HTTPStatus
from itertools import count
from typing import Protocol
from urllib.parse import unquote

from evenstep.http.body import RequestBody
from evenstep.http.errors import HttpError
from evenstep.http.timer import Timer
from evenstep.http.writer import Chunk, Writer

_STATUS_LINES = {status.value: b"HTTP/1.1 %d %b\r\n" % (status, status.phrase.encode()) for status in HTTPStatus}
_STATUS_LINE_START = b"HTTP/1.1 "
_STATUSES_WITHOUT_BODY = (204, 304)
_is_request_id = re.compile(rb"[\x21-\x7e]{1,128}").fullmatch
_request_ids = count(secrets.randbits(62))


class RequestConnection(Protocol):
    """What a request needs of its connection."""

    transport: asyncio.Transport
    writer: Writer
    timer: Timer

    @property
    def draining(self) -> bool: ...

    @property
    def running_handlers(self) -> int: ...

    def update(self) -> None: ...

    def finish(self, request: "HttpRequest") -> None: ...

    def cancel(self, request: "HttpRequest", cause: Exception) -> None: ...


class HttpRequest:
    """A parsed request, and the means to answer it. A response's `headers` are whole lines, as on the wire."""

    def __init__(
        self,
        connection: RequestConnection,
        method: bytes,
        target: bytes,
        version: str,
        header_lines: list[tuple[bytes, bytes]],
    ) -> None:
        self.connection = connection
        self.method = method
        self.version = version
        self.header_lines = header_lines
        self.headers = dict(header_lines)
        """By lower-case name. Of a repeated header, the last, except that the lines of Accept are joined."""
        self.raw_path, _, self.query = target.partition(b"?")
        if self.raw_path[:1] != b"/":  # a proxy may send the scheme and host too
            self.raw_path = b"/" + self.raw_path.partition(b"//")[2].partition(b"/")[2]
        path = self.raw_path.decode("latin-1")
        self.path = unquote(path) if "%" in path else path
        self.body = RequestBody(int(self.headers.get(b"content-length", 0)))
        offered = self.headers.get(b"x-request-id")
        self.id = offered if offered and _is_request_id(offered) else b"%016x" % next(_request_ids)
        # Not class attributes, because CPython reads those several times more slowly through an instance.
        self.keep_alive = False
        self.response_started = False
        self.response_complete = False
        self.parse_error: HttpError | None = None
        self.cancel_cause: Exception | None = None
        """Why the handler's task was cancelled."""
        self.on_disconnect: Callable[[], None] | None = None
        """If set, this is called in place of cancelling the handler's task."""
        self.sends_body = True
        """False for HEAD, and for a status that has no body."""
        self.added_headers = b""
        """Lines that go into the response, whoever writes it."""
        self._probes_sent = 0
        self._timeout_ms = 0
        self._chunked = False
        self._unsent_head = b""

    def header(self, name: bytes) -> str:
        return self.headers.get(name, b"").decode("latin-1")

    def refuse(self, error: HttpError) -> None:
        """Have the handler answer with this error, and the connection close."""
        self.parse_error = error
        self.keep_alive = False

    def set_timeout(self, timeout_ms: int) -> None:
        """Cancel the handler after so long, unless this is called again. Each part of a response restarts it."""
        self._timeout_ms = timeout_ms
        self.connection.timer.set(timeout_ms / 1e3)

    def time_out(self) -> None:
        if self.body.arriving:
            self.keep_alive = False
            error = HttpError(408, "upload_timeout", f"the body did not arrive within {self._timeout_ms} ms")
        else:
            error = HttpError(504, "deadline_exceeded", f"the deadline of {self._timeout_ms} ms passed")
        self.connection.cancel(self, error)
        if self.response_complete:  # the client is not reading it, and only this frees its memory
            self.connection.transport.abort()

    # The body.

    async def read(self, on_size: Callable[[int], None]) -> bytes:
        """The whole body. `on_size` hears its size, declared or so far, and raises to refuse the rest."""
        on_size(self.body.declared or self.body.unread)
        if self.body.arriving:
            await self._ask_for_body(self.body.wait_for_end(on_size))
        return self.body.take()

    async def read_part(self) -> bytes:
        """The next bytes of the body. It has ended once `body.arriving` is false."""
        if self.body.arriving and not self.body.unread:
            await self._ask_for_body(self.body.wait_for_more())
        part = self.body.take()
        self.connection.update()
        return part

    def _ask_for_body(self, arrival: asyncio.Future[None]) -> asyncio.Future[None]:
        if self.headers.pop(b"expect", None) and self.version == "1.1" and not self.response_started:
            self.connection.writer.write(_STATUS_LINES[100], b"\r\n")
        self.connection.update()
        return arrival

    # The response.

    def respond(self, status: int, headers: bytes, body: bytes) -> None:
        head = self._head(status, headers, len(body))[self._probes_sent :]
        self.connection.writer.write(head, body if self.sends_body else b"")
        self.response_started = self.response_complete = True

    @property
    def unsent_bytes(self) -> int:
        """What has been written to the connection and is still held in this process."""
        return self.connection.transport.get_write_buffer_size()

    async def drain(self) -> None:
        """Wait until the kernel has taken everything. As with `write`, the time limit starts again."""
        if self.unsent_bytes:
            self.set_timeout(self._timeout_ms)
            await self.connection.writer.drain()

    def start_response(self, status: int, headers: bytes, length: int | None = None) -> None:
        """The head is sent with the first part, so that a failure before then can still get a response of its own."""
        self._unsent_head = self._head(status, headers, length)

    async def write(self, part: Sequence[Chunk]) -> None:
        """Once this returns, the memory that the part lies in may be reused."""
        size = sum(map(len, part)) if self.sends_body else 0
        pieces = [] if size == 0 else [b"%x\r\n" % size, *part, b"\r\n"] if self._chunked else part
        self.set_timeout(self._timeout_ms)
        await self.connection.writer.write_and_drain([self._take_head(), *pieces])

    def end_response(self) -> None:
        self.connection.writer.write(self._take_head(), b"0\r\n\r\n" if self._chunked and self.sends_body else b"")
        self.response_complete = True

    def send_probe(self) -> None:
        """Send one byte that is right whatever the response turns out to be, if there is such a byte."""
        if self.response_complete or self._probes_sent == len(_STATUS_LINE_START):
            return
        if not self.response_started:
            self.connection.writer.write(_STATUS_LINE_START[self._probes_sent : self._probes_sent + 1])
        elif self._chunked and self.sends_body:
            self.connection.writer.write(b"0")  # a leading zero of the next chunk's size
        self._probes_sent += 1

    def _take_head(self) -> bytes:
        head = self._unsent_head[self._probes_sent :]
        self._unsent_head = b""
        self.response_started = True
        return head

    def _head(self, status: int, headers: bytes, length: int | None) -> bytes:
        # A client that was never told to continue may or may not send its body, so no request can follow it.
        if self.connection.draining or (self.body.arriving and b"expect" in self.headers):
            self.keep_alive = False
        framing = b""
        if status in _STATUSES_WITHOUT_BODY:
            self.sends_body = False
        else:
            self.sends_body = self.method != b"HEAD"
            if length is not None:
                framing = b"content-length: %d\r\n" % length
            elif self.version == "1.1":  # an HTTP/1.0 body ends with its connection
                framing = b"transfer-encoding: chunked\r\n"
                self._chunked = True
        return b"%b%b%b%bdate: %b\r\nx-request-id: %b\r\n%b\r\n" % (
            _STATUS_LINES.get(status) or b"HTTP/1.1 %d \r\n" % status,
            headers,
            self.added_headers,
            framing,
            _http_date(int(time.time())),
            self.id,
            b"" if self.keep_alive else b"connection: close\r\n",
        )


@lru_cache(maxsize=1)
def _http_date(second: int) -> bytes:
    return formatdate(second, usegmt=True).encode()
