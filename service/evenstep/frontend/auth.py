"""API keys."""

import hashlib
import hmac
from collections.abc import Iterable

from pydantic import SecretStr

from evenstep.errors import UnauthorizedError
from evenstep.frontend.docs_routes import DOCS_FILES
from evenstep.http.request import HttpRequest

OPEN_PATHS = frozenset({"/healthz", "/readyz", "/metrics", "/v2/health/live", "/v2/health/ready", *DOCS_FILES})
"""These need no key."""


class ApiKeys:
    """The bearer keys that a request must have one of, if there are any."""

    def __init__(self, keys: Iterable[SecretStr]) -> None:
        self._digests = [_digest(key.get_secret_value().encode()) for key in keys]

    def check(self, request: HttpRequest) -> None:
        if not self._digests or request.path in OPEN_PATHS:
            return
        scheme, _, key = request.headers.get(b"authorization", b"").partition(b" ")
        offered = _digest(key.strip())
        matches = sum(hmac.compare_digest(offered, known) for known in self._digests)
        if not matches or scheme.lower() != b"bearer":
            raise UnauthorizedError("send a valid key as 'Authorization: Bearer KEY'")


def _digest(key: bytes) -> bytes:
    """Digests have one length, so comparing them does not reveal a key's."""
    return hashlib.sha256(key).digest()
