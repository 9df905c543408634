"""Cross-origin resource sharing: which web pages a browser lets call the service."""

from collections.abc import Iterable

from evenstep.http.request import HttpRequest

EXPOSED_HEADERS = (
    "Allow",
    "Retry-After",
    "Server-Timing",
    "WWW-Authenticate",
    "X-Batch-Size",
    "X-Device",
    "X-Hint",
    "X-Ignored-Columns",
    "X-Late-Readings",
    "X-Repeated-Readings",
    "X-Model-Version",
    "X-Request-ID",
    "X-Skipped-Series",
)
"""A page can read only the reply headers that are named here, and a few such as Content-Type."""
_VARY = b"vary: Origin\r\n"
_ALLOWED = b"access-control-allow-origin: %b\r\naccess-control-expose-headers: %b\r\n"
_PREFLIGHT = b"access-control-allow-methods: GET, HEAD, POST, PUT, DELETE\r\naccess-control-max-age: 7200\r\n"


class Cors:
    """The origins of `--cors-origins`, and the headers that tell a browser of them."""

    def __init__(self, origins: Iterable[str]) -> None:
        exposed = ", ".join(EXPOSED_HEADERS).encode()
        allowed = {origin: _ALLOWED % (origin, exposed) for origin in map(str.encode, origins)}
        self._allows_any = b"*" in allowed
        self._headers_by_origin = {} if self._allows_any else {key: _VARY + lines for key, lines in allowed.items()}
        self._other_headers = allowed.get(b"*", _VARY)

    def allows(self, origin: bytes) -> bool:
        return self._allows_any or origin in self._headers_by_origin

    def add_headers(self, request: HttpRequest) -> None:
        """To whatever response the request gets."""
        request.added_headers = self._headers_by_origin.get(request.headers.get(b"origin", b""), self._other_headers)

    def answer_preflight(self, request: HttpRequest) -> bool:
        """False if the request is not a preflight from an allowed origin. A browser sends no key with one."""
        header = request.headers.get
        if request.method != b"OPTIONS" or not header(b"access-control-request-method"):
            return False
        if not self.allows(header(b"origin", b"")):
            return False
        headers = _PREFLIGHT
        if names := header(b"access-control-request-headers"):  # the parser lets no control character into it
            headers += b"access-control-allow-headers: %b\r\n" % names
        request.respond(204, headers, b"")
        return True
