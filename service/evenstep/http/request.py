"""One HTTP request and its reply."""

import re
import secrets
from collections.abc import AsyncIterator, Callable
from http import HTTPStatus
from itertools import count
from typing import TYPE_CHECKING
from urllib.parse import unquote

import orjson

from evenstep.errors import DeadlineError, EvenstepError, SlowUploadError
from evenstep.formats.media import Chunk
from evenstep.http.body import Body
from evenstep.metrics.families import CLIENT_LEFT

if TYPE_CHECKING:
    from evenstep.http.connection import Connection

PROBLEM_TYPE = "application/problem+json"

_STATUS_LINES = {status.value: b"HTTP/1.1 %d %b\r\n" % (status, status.phrase.encode()) for status in HTTPStatus}
_RETRY = b"retry-after: 1\r\n"
_HEADERS_BY_STATUS = {401: b"www-authenticate: Bearer\r\n", 429: _RETRY, 503: _RETRY}
_is_request_id = re.compile(rb"[\x21-\x7e]{1,128}").fullmatch
_ids = count(secrets.randbits(62))


class ClientLeftError(EvenstepError):
    status = CLIENT_LEFT


def problem(path: str, status: int, detail: str) -> tuple[str, bytes]:
    """An error's content type and body. The Open Inference Protocol has a form of its own."""
    if path.startswith("/v2"):
        return "application/json", orjson.dumps({"error": detail})
    fields = {"type": "about:blank", "title": HTTPStatus(status).phrase, "status": status, "detail": detail}
    return PROBLEM_TYPE, orjson.dumps(fields)


class HttpRequest:
    """A reply's `headers` are whole lines, as they go on the wire."""

    keep_alive = started = answered = False
    flaw: EvenstepError | None = None
    """Why the request could not be parsed."""
    interrupted: EvenstepError | None = None
    """Why its task was cancelled."""
    _timeout_ms = 0

    def __init__(
        self, connection: "Connection", method: bytes, target: bytes, headers: dict[bytes, bytes], is_modern: bool
    ) -> None:
        self._connection, self.method, self.headers, self._is_modern = connection, method, headers, is_modern
        path, _, self.query = target.partition(b"?")
        if not path.startswith(b"/"):  # a proxy may send the scheme and host too
            path = b"/" + path.partition(b"//")[2].partition(b"/")[2]
        self.path = unquote(path.decode("latin-1"))
        self.body = Body(int(headers.get(b"content-length", 0)))
        offered = headers.get(b"x-request-id")
        self.id = offered if offered and _is_request_id(offered) else b"%016x" % next(_ids)

    def header(self, name: bytes) -> str:
        return self.headers.get(name, b"").decode("latin-1")

    def allow(self, timeout_ms: int) -> None:
        """Cancel this request's task after so long, unless this is called again."""
        self._timeout_ms = timeout_ms
        self._connection.allow(timeout_ms / 1e3)

    def lateness(self) -> EvenstepError:
        if self.body.is_coming:
            self.keep_alive = False
            return SlowUploadError(f"the body did not arrive within {self._timeout_ms} ms")
        return DeadlineError(f"the deadline of {self._timeout_ms} ms passed")

    async def read(self, admit: Callable[[int], None]) -> bytes:
        """`admit` hears the size so far, and raises to refuse the rest."""
        admit(self.body.declared or self.body.unwanted)
        if self.body.is_coming:
            if self.headers.pop(b"expect", None) and self._is_modern:
                self._connection.transport.write(_STATUS_LINES[100] + b"\r\n")
            arrival = self.body.expect(admit)
            self._connection.proceed()
            await arrival
        return self.body.take()

    def _head(self, status: int, headers: bytes) -> bytes:
        self.started = True
        # A client that was never told to continue may or may not send its body, so nothing can follow it.
        if self._connection.site.draining or (self.body.is_coming and b"expect" in self.headers):
            self.keep_alive = False
        date = self._connection.server.default_headers
        return b"%b%b%bx-request-id: %b\r\n%b\r\n" % (
            _STATUS_LINES[status],
            headers,
            b"%b: %b\r\n" % date[0] if date else b"",
            self.id,
            b"" if self.keep_alive else b"connection: close\r\n",
        )

    def _write(self, *pieces: Chunk) -> None:
        if not self._connection.transport.is_closing():
            self._connection.transport.writelines(pieces)

    def reply(self, status: int, headers: bytes, body: bytes) -> None:
        head = self._head(status, b"%bcontent-length: %d\r\n" % (headers, len(body)))
        self._write(head, b"" if self.method == b"HEAD" else body)
        self.answered = True

    async def stream(self, headers: bytes, parts: AsyncIterator[list[Chunk]]) -> None:
        """A 200 of unknown length, begun with its first part. From then on the deadline bounds only a stall.

        Once this returns, the memory that the parts lay in may be reused.
        """
        async for part in parts:
            pieces = [b"%x\r\n" % size, *part, b"\r\n"] if self._is_modern and (size := sum(map(len, part))) else part
            if not self.started:
                pieces = [self._head(200, headers + b"transfer-encoding: chunked\r\n" * self._is_modern), *pieces]
            self._connection.write_large(pieces)
            self.allow(self._timeout_ms)
            await self._connection.drained()
        self._write(b"0\r\n\r\n" * self._is_modern)
        self.answered = True

    def refuse(self, error: EvenstepError) -> None:
        if not self.started and error.status != CLIENT_LEFT:
            kind, body = problem(self.path, error.status, str(error))
            headers = b"content-type: %b\r\n%b" % (kind.encode(), _HEADERS_BY_STATUS.get(error.status, b""))
            self.reply(error.status, headers, body)
