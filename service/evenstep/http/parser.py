"""From a connection's bytes to its requests, by httptools."""

from collections import deque

import httptools

from evenstep.http.errors import HttpError
from evenstep.http.request import HttpRequest, RequestConnection

READ_BYTES = 2**16
MOST_HEAD_BYTES = 2**16
"""Of a request line and its headers as they are sent, up to and including the blank line that ends them."""
_BLANK_LINE = b"\r\n\r\n"
_REFUSAL_HEADERS = (b"x-request-id", b"origin")
_READ_BUFFER = bytearray(READ_BYTES)  # the loop fills it and has it parsed for one connection at a time
_READ_VIEW = memoryview(_READ_BUFFER)


class RequestParser:
    """Adds each request to `queued` once its head has arrived, and then fills its body.

    httptools does not say where in its input a head begins or ends. So the input is cut wherever a head or a body can
    end, and then each piece belongs to one of them and can be counted.
    """

    def __init__(self, connection: RequestConnection) -> None:
        self._connection = connection
        self.queued: deque[HttpRequest] = deque()
        self.receiving: HttpRequest | None = None
        """The request whose body is on its way."""
        self.failed = False
        """Whether the input is no longer HTTP. All that follows is discarded."""
        self._target = b""
        self._headers: list[tuple[bytes, bytes]] = []
        self._head_bytes = 0
        """In a chunked body, the bytes since its last data. That bounds extensions and trailers."""
        self._body_bytes_left = 0
        self._restart()

    def buffer(self) -> memoryview:
        """Where the next bytes are to be read into."""
        return (self.receiving and self.receiving.body.space) or _READ_VIEW

    def parse(self, size: int) -> None:
        """Take so many bytes from the start of `buffer`."""
        if self.receiving and self.receiving.body.space:
            if self.receiving.body.advance(size):
                self._restart()  # httptools still waits for the bytes that bypassed it
                self.on_message_complete()
            return
        start = 0
        while start < size and not self.failed:
            if self._body_bytes_left:
                stop = start + self._body_bytes_left
                if stop > size:
                    stop = size
                self._body_bytes_left -= stop - start
                self._feed(_READ_VIEW[start:stop])
            else:
                stop = self._parse_to_blank_line(start, size)
            start = stop

    def _parse_to_blank_line(self, start: int, size: int) -> int:
        """A head ends with a blank line, and so does a chunked body. Gives where the piece stopped."""
        if start < len(_BLANK_LINE) and _READ_BUFFER[start] in _BLANK_LINE:  # it may have begun in the last read
            stop = start + 1
        else:
            found = _READ_BUFFER.find(_BLANK_LINE, start, size)
            stop = size if found < 0 else found + len(_BLANK_LINE)
        self._head_bytes += stop - start
        excess = self._head_bytes - MOST_HEAD_BYTES
        if excess > 0 and self.receiving is None:
            self._feed(_READ_VIEW[start : stop - excess])
        else:
            self._feed(_READ_VIEW[start:stop])
        if self._head_bytes > MOST_HEAD_BYTES and not self.failed:
            detail = f"the request's URL and headers are over the limit of {MOST_HEAD_BYTES:,} bytes"
            self._fail("headers_too_large", detail)
        return stop

    def _restart(self) -> None:
        self._parser = httptools.HttpRequestParser(self)
        self._parser.set_dangerous_leniencies(lenient_data_after_close=True)
        self._body_bytes_left = 0

    def _feed(self, piece: bytes | memoryview) -> None:
        try:
            self._parser.feed_data(piece)
        except httptools.HttpParserUpgrade:
            self._ignore_upgrade()
        except httptools.HttpParserError:
            self._fail("malformed_request", "the request is not valid HTTP/1.1")

    def _ignore_upgrade(self) -> None:
        """Java's client offers HTTP/2 by default, and httptools then skips the body. Parse again without the offer."""
        lines = [b": ".join(line) for line in self._headers if line[0] != b"upgrade"]
        if len(lines) == len(self._headers):
            self._fail("malformed_request", "CONNECT is not supported")
            return
        version = self._parser.get_http_version().encode()
        request_line = b"%b %b HTTP/%b" % (self._parser.get_method(), self._target, version)
        self._target = b""
        self._headers = []
        self._restart()
        self._feed(b"\r\n".join([request_line, *lines]) + _BLANK_LINE)

    def _fail(self, code: str, detail: str) -> None:
        """Refuse the request that is arriving. Those before it are still answered."""
        self.failed = True
        request = self.receiving
        self.receiving = None
        if request is None:
            headers = [line for line in self._headers if line[0] in _REFUSAL_HEADERS]
            request = HttpRequest(self._connection, b"GET", b"/", "1.1", headers)
            self.queued.append(request)
        error = HttpError(400, code, detail)
        request.refuse(error)
        request.body.end(error)

    # Called by httptools.

    def on_url(self, piece: bytes) -> None:
        self._target += piece

    def on_header(self, name: bytes, value: bytes) -> None:
        if self.receiving is None:  # else it is a trailer
            self._headers.append((name.lower(), value))

    def on_headers_complete(self) -> None:
        parser = self._parser
        if parser.should_upgrade():
            return
        lines = self._headers
        request = HttpRequest(self._connection, parser.get_method(), self._target, parser.get_http_version(), lines)
        has_one_host = b"host" in request.headers
        if len(request.headers) < len(lines):
            has_one_host = sum(name == b"host" for name, _ in lines) == 1
            if b"accept" in request.headers:
                request.headers[b"accept"] = b", ".join(value for name, value in lines if name == b"accept")
        if request.version == "1.1":
            request.keep_alive = parser.should_keep_alive()
            if not has_one_host:
                request.refuse(HttpError(400, "malformed_request", "HTTP/1.1 requires exactly one Host header"))
        self.queued.append(request)
        self.receiving = request
        self._body_bytes_left = request.body.declared
        self._target = b""
        self._headers = []
        self._head_bytes = 0

    def on_body(self, piece: bytes) -> None:
        assert self.receiving is not None
        self._head_bytes = 0
        self.receiving.body.add(piece)

    def on_message_complete(self) -> None:
        self._head_bytes = 0
        if self.receiving:
            self.receiving.body.end()
            self.receiving = None
