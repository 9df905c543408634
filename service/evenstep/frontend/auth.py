"""Who may make a request: API keys, admin keys, and the origin of a web page."""

import base64
import binascii
import hashlib
import hmac
from collections.abc import Iterable

from pydantic import SecretStr

from evenstep.errors import ForbiddenError, UnauthorizedError
from evenstep.frontend.cors import Cors
from evenstep.frontend.docs_routes import DOCS_FILES
from evenstep.http.request import HttpRequest
from evenstep.ui.routes import UI_PATHS

OPEN_PATHS = frozenset(
    {"/healthz", "/readyz", "/metrics", "/v2/health/live", "/v2/health/ready", *DOCS_FILES, *UI_PATHS}
)
"""These need no key."""


class ApiKeys:
    """The keys that a request must have one of, if there are any. An admin key serves for every request."""

    def __init__(self, keys: Iterable[SecretStr], admin_keys: Iterable[SecretStr]) -> None:
        self._admin_digests = [_digest(key.get_secret_value().encode()) for key in admin_keys]
        digests = [_digest(key.get_secret_value().encode()) for key in keys]
        self._digests = digests and digests + self._admin_digests

    def check(self, request: HttpRequest) -> None:
        if self._digests and request.path not in OPEN_PATHS and not _has_key(request, self._digests):
            raise UnauthorizedError("send a valid key as 'Authorization: Bearer KEY'")

    def check_admin(self, request: HttpRequest) -> None:
        if not self._admin_digests:
            self.check(request)
        elif not _has_key(request, self._admin_digests):
            if _has_key(request, self._digests):
                raise ForbiddenError("this key may not create, delete or reload; send one of EVENSTEP_ADMIN_KEYS")
            raise UnauthorizedError("send one of EVENSTEP_ADMIN_KEYS as 'Authorization: Bearer KEY'")


def check_origin(request: HttpRequest, cors: Cors | None) -> None:
    """For a request that changes something. A browser lets any page send some of those, with no preflight."""
    origin = request.headers.get(b"origin")
    if origin is None or (cors and cors.allows(origin)):
        return
    # Behind a proxy that rewrites Host, only the browser knows that the page is ours.
    if request.headers.get(b"sec-fetch-site") == b"same-origin":
        return
    if origin.partition(b"://")[2].lower() != request.headers.get(b"host", b"?").lower():
        raise ForbiddenError(
            "a page of another origin may change nothing; add it to --cors-origins", code="foreign_origin"
        )


def _has_key(request: HttpRequest, digests: list[bytes]) -> bool:
    """On a stream's routes also as InfluxDB's clients send it: as a Token, or as the password of Basic."""
    scheme, _, key = request.headers.get(b"authorization", b"").partition(b" ")
    scheme = scheme.lower()
    if scheme != b"bearer" and not (scheme in (b"token", b"basic") and request.path.startswith("/v1/streams/")):
        return False
    if scheme == b"basic":
        try:
            key = base64.b64decode(key).partition(b":")[2]
        except binascii.Error:
            return False
    offered = _digest(key.strip())
    return sum(hmac.compare_digest(offered, known) for known in digests) > 0


def _digest(key: bytes) -> bytes:
    """Digests have one length, so comparing them does not reveal a key's."""
    return hashlib.sha256(key).digest()
