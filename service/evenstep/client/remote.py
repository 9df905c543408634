"""The client's side of the HTTP API: which requests to send, when to retry, and which error a response means."""

import contextlib
import random
import time
from collections.abc import Generator, Mapping
from email.utils import parsedate_to_datetime
from http import HTTPStatus
from typing import Any, NamedTuple, Self, TypeAlias, TypeVar

import httpx
import orjson

from evenstep.client.catalog import Catalog
from evenstep.errors import EvenstepError, SetupError, UnavailableError, error_from, quote
from evenstep.formats.media import Media

_RETRY_STATUSES = (HTTPStatus.TOO_MANY_REQUESTS, HTTPStatus.SERVICE_UNAVAILABLE)
_FIRST_BACKOFF_S = 0.1
_MAX_BACKOFF_S = 8.0
_MAX_RETRY_AFTER_S = 60.0
_CATALOG_TTL_S = 5.0  # a service may be restarted with another config


class Request(NamedTuple):
    """An HTTP request, as the arguments of httpx's `request`."""

    method: str
    url: str
    headers: dict[str, str]
    params: dict[str, str] | None = None
    content: bytes | None = None

    @classmethod
    def for_pipeline(
        cls, name: str, options: Mapping[str, object], body: bytes, headers: dict[str, str], accept: Media
    ) -> Self:
        params = {option: _query_value(value) for option, value in options.items()}
        return cls("POST", f"/v1/pipelines/{name}", headers | {"Accept": accept}, params, body)


Outcome: TypeAlias = httpx.Response | httpx.RequestError
T = TypeVar("T")
Operation: TypeAlias = Generator[Request | float, Any, T]
"""A generator that yields a request and receives its `Outcome`, or yields seconds to wait."""


class Remote:
    """One service's URL, key and retry policy, and its cached catalog. It does no I/O."""

    def __init__(self, url: str, api_key: str | None, retries: int) -> None:
        self.url = _parse_url(url)
        self._retries = retries
        self._has_answered = False
        self._catalog: Catalog | None = None
        self._catalog_expires_s = 0.0
        key = (api_key or "").strip()
        if not (key.isascii() and key.isprintable()):
            raise SetupError("an API key can hold only printable ASCII characters")
        self.headers = {"Authorization": f"Bearer {key}"} if key else {}

    def catalog(self) -> Operation[Catalog]:
        if self._catalog is None or time.monotonic() > self._catalog_expires_s:
            info = yield from self.fetch(Request("GET", "/v1/info", {"Accept": Media.JSON}))
            listing = yield from self.fetch(Request("GET", "/v1/pipelines", {"Accept": Media.JSON}))
            try:
                self._catalog = Catalog.of(orjson.loads(info), orjson.loads(listing))
            except (ValueError, LookupError, TypeError):
                raise SetupError(f"{self._url_without_password()} answered, but not as Evenstep does") from None
            self._catalog_expires_s = time.monotonic() + _CATALOG_TTL_S
        return self._catalog

    def fetch(self, request: Request) -> Operation[bytes]:
        """Return the response's body."""
        return (yield from self.send(request)).content

    def send(self, request: Request) -> Operation[httpx.Response]:
        """Return the response. No request changes the service's state, so any may be retried."""
        outcome: Outcome = yield request
        for attempt in range(self._retries):
            if (seconds := self._retry_delay_s(outcome, attempt)) is None:
                break
            yield seconds
            outcome = yield request
        if isinstance(outcome, httpx.RequestError):
            cause = str(outcome) or type(outcome).__name__
            raise UnavailableError(f"cannot reach {self._url_without_password()}: {cause}")
        if outcome.status_code != HTTPStatus.OK or outcome.headers.get("content-type") != request.headers["Accept"]:
            raise self._error_of(outcome)
        self._has_answered = True
        return outcome

    def _retry_delay_s(self, outcome: Outcome, attempt: int) -> float | None:
        """Seconds to wait before a retry, or None if a retry would not help."""
        if isinstance(outcome, httpx.Response):
            retry_after_s = _retry_after_s(outcome)
            if outcome.status_code not in _RETRY_STATUSES or retry_after_s > _MAX_RETRY_AFTER_S:
                return None
        # A busy service may reset an upload, and one that restarts refuses connections. A wrong URL fails at once.
        elif self._has_answered and isinstance(outcome, httpx.NetworkError | httpx.RemoteProtocolError):
            retry_after_s = 0.0
        else:
            return None
        backoff_s = min(_FIRST_BACKOFF_S * 2.0 ** min(attempt, 32), _MAX_BACKOFF_S)
        return max(retry_after_s, backoff_s) * random.uniform(1, 1.25)  # jitter spreads the clients' retries

    def _error_of(self, response: httpx.Response) -> EvenstepError:
        with contextlib.suppress(ValueError, LookupError, TypeError):
            if response.headers.get("content-type") == "application/problem+json":
                return error_from(response.status_code, response.json())
        detail = f"{self._url_without_password()} answered {response.status_code}, and not as Evenstep does"
        # These statuses mean the same from a proxy as from the service.
        if response.status_code in (*_RETRY_STATUSES, HTTPStatus.REQUEST_ENTITY_TOO_LARGE):
            return error_from(response.status_code, {"detail": detail})
        return SetupError(detail)

    def _url_without_password(self) -> httpx.URL:
        return self.url.copy_with(userinfo=b"")


def _parse_url(url: str) -> httpx.URL:
    with contextlib.suppress(httpx.InvalidURL, UnicodeError):
        parsed = httpx.URL(url)
        if parsed.scheme in ("http", "https") and parsed.host and 0 <= (parsed.port or 0) < 2**16:
            return parsed
    raise SetupError(f"{quote(url)} is not a URL such as http://localhost:8000")


def _retry_after_s(response: httpx.Response) -> float:
    """The Retry-After header holds either seconds or a date."""
    text = response.headers.get("retry-after", "")
    try:
        return float(text) if text.isdecimal() else parsedate_to_datetime(text).timestamp() - time.time()
    except (ValueError, OverflowError):
        return 0.0


def _query_value(value: object) -> str:
    return ",".join(map(str, value)) if isinstance(value, list | tuple) else str(value)
