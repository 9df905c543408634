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
import pyarrow as pa

from evenstep.client.catalog import Catalog
from evenstep.errors import EvenstepError, InvalidInputError, SetupError, UnavailableError, error_from, quote
from evenstep.formats.json_reply import errors_from_json
from evenstep.formats.media import Media

SIZE_CODES = ("body_too_large", "too_many_cells", "too_much_work", "sparse_grid")
"""Refusals that a smaller request may avoid, unless they name a series."""

_RETRY_STATUSES = (HTTPStatus.TOO_MANY_REQUESTS, HTTPStatus.SERVICE_UNAVAILABLE)
_TABLES_AS_TEXT = ("agg", "fill", "direction")
_FIRST_BACKOFF_S = 0.1
_MAX_BACKOFF_S = 8.0
_MAX_RETRY_AFTER_S = 60.0
_CATALOG_TTL_S = 5.0  # a service may be restarted with another config


class Request(NamedTuple):
    """An HTTP request, as the arguments of httpx's `request`."""

    method: str
    url: str
    headers: dict[str, str]
    params: dict[str, Any] | None = None
    content: bytes | None = None

    @classmethod
    def for_pipeline(
        cls, name: str, options: Mapping[str, object], body: bytes, headers: dict[str, str], accept: Media
    ) -> Self:
        return cls("POST", f"/v1/pipelines/{name}", headers | {"Accept": accept}, query_of(options), body)


Outcome: TypeAlias = httpx.Response | httpx.RequestError
Skipped: TypeAlias = dict[str, EvenstepError]
"""By id, the error of each series that was left out."""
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
        """Return the response. Any request may be retried, since a stream ignores readings that it has."""
        outcome: Outcome = yield request
        for attempt in range(self._retries):
            if (seconds := self._retry_delay_s(outcome, attempt)) is None:
                break
            yield seconds
            outcome = yield request
        if isinstance(outcome, httpx.RequestError):
            cause = str(outcome) or type(outcome).__name__
            raise UnavailableError(f"cannot reach {self._url_without_password()}: {cause}")
        if not _is_answer(request, outcome):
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


def query_of(options: Mapping[str, object]) -> dict[str, Any]:
    return {
        name: _table_text(name, value) if isinstance(value, Mapping) else _query_value(value)
        for name, value in options.items()
    }


def _table_text(option: str, table: Mapping[str, object]) -> str:
    """As `sales:sum,price:last`, where the option has that form and it keeps every name whole."""
    names = [str(name) for name in table]
    if option not in _TABLES_AS_TEXT or not names or any("," in name or name != name.strip() for name in names):
        detail = f"option {quote(option)}: a service takes this table by column only from its config"
        raise InvalidInputError(detail, code="invalid_option", option=option)
    return ",".join(f"{name}:{setting}" for name, setting in table.items())


def table_of(reply: bytes) -> tuple[pa.Table, Skipped]:
    table = pa.ipc.open_stream(reply).read_all()
    return table, errors_from_json(orjson.loads((table.schema.metadata or {}).get(b"errors", b"[]")))


def _is_answer(request: Request, response: httpx.Response) -> bool:
    if request.method == "DELETE":
        return response.status_code == HTTPStatus.NO_CONTENT
    is_success = response.status_code in (HTTPStatus.OK, HTTPStatus.CREATED)
    return is_success and response.headers.get("content-type") == request.headers["Accept"]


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
    if isinstance(value, bool):
        return str(value).lower()
    return ",".join(map(str, value)) if isinstance(value, list | tuple) else str(value)
