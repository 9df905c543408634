"""One service as a client sees it: which calls to make, when to try again, and what a reply means."""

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

_BUSY = (HTTPStatus.TOO_MANY_REQUESTS, HTTPStatus.SERVICE_UNAVAILABLE)
_FIRST_WAIT_S, _LONGEST_BACKOFF_S, _LONGEST_WAIT_S = 0.1, 8.0, 60.0
_CATALOG_LIFE_S = 5.0  # a service may be restarted with another config


class Call(NamedTuple):
    method: str
    url: str
    headers: dict[str, str]
    params: dict[str, str] | None = None
    content: bytes | None = None

    @classmethod
    def of_pipeline(
        cls, name: str, options: Mapping[str, object], body: bytes, headers: dict[str, str], wanted: Media
    ) -> Self:
        params = {option: _spelled(value) for option, value in options.items()}
        return cls("POST", f"/v1/pipelines/{name}", headers | {"Accept": wanted}, params, body)


Outcome: TypeAlias = httpx.Response | httpx.RequestError
Answer = TypeVar("Answer")
Dialogue: TypeAlias = Generator[Call | float, Any, Answer]
"""Yields a call and is sent its `Outcome`, or yields seconds to wait."""


class Remote:
    def __init__(self, url: str, api_key: str | None, retries: int) -> None:
        self.url, self._retries, self._has_answered = _checked(url), retries, False
        self._catalog: tuple[Catalog, float] | None = None
        key = (api_key or "").strip()
        if not (key.isascii() and key.isprintable()):
            raise SetupError("an API key can hold only printable ASCII characters")
        self.headers = {"Authorization": f"Bearer {key}"} if key else {}

    def catalog(self) -> Dialogue[Catalog]:
        if self._catalog is None or time.monotonic() > self._catalog[1]:
            info = yield from self.ask(Call("GET", "/v1/info", {"Accept": Media.JSON}))
            listing = yield from self.ask(Call("GET", "/v1/pipelines", {"Accept": Media.JSON}))
            try:
                self._catalog = Catalog.of(*map(orjson.loads, (info, listing))), time.monotonic() + _CATALOG_LIFE_S
            except (ValueError, LookupError, TypeError):
                raise SetupError(f"{self._shown_url()} answered, but not as Evenstep does") from None
        return self._catalog[0]

    def ask(self, call: Call) -> Dialogue[bytes]:
        """The reply's body. No call changes anything in the service, so any may be repeated."""
        outcome: Outcome = yield call
        for attempt in range(self._retries):
            if (seconds := self._wait_after(outcome, attempt)) is None:
                break
            yield seconds
            outcome = yield call
        if isinstance(outcome, httpx.RequestError):
            raise UnavailableError(f"cannot reach {self._shown_url()}: {str(outcome) or type(outcome).__name__}")
        if outcome.status_code != HTTPStatus.OK or outcome.headers.get("content-type") != call.headers["Accept"]:
            raise self._refusal(outcome)
        self._has_answered = True
        return outcome.content

    def _wait_after(self, outcome: Outcome, attempt: int) -> float | None:
        """None if another try would not help."""
        if isinstance(outcome, httpx.Response):
            if outcome.status_code not in _BUSY or (asked_s := _retry_after(outcome)) > _LONGEST_WAIT_S:
                return None
        # A busy service may reset an upload, and one that restarts refuses connections. A wrong URL fails at once.
        elif self._has_answered and isinstance(outcome, httpx.NetworkError | httpx.RemoteProtocolError):
            asked_s = 0.0
        else:
            return None
        backoff_s = min(_FIRST_WAIT_S * 2.0 ** min(attempt, 32), _LONGEST_BACKOFF_S)
        return max(asked_s, backoff_s) * random.uniform(1, 1.25)  # so that refused clients do not return together

    def _refusal(self, reply: httpx.Response) -> EvenstepError:
        with contextlib.suppress(ValueError, LookupError, TypeError):
            if reply.headers.get("content-type") == "application/problem+json":
                return error_from(reply.status_code, reply.json())
        detail = f"{self._shown_url()} answered {reply.status_code}, and not as Evenstep does"
        # A proxy words these in its own way, and means the same.
        same_meaning = reply.status_code in (*_BUSY, HTTPStatus.REQUEST_ENTITY_TOO_LARGE)
        return error_from(reply.status_code, {"detail": detail}) if same_meaning else SetupError(detail)

    def _shown_url(self) -> httpx.URL:
        return self.url.copy_with(userinfo=b"")


def _checked(url: str) -> httpx.URL:
    with contextlib.suppress(httpx.InvalidURL, UnicodeError):
        parsed = httpx.URL(url)
        if parsed.scheme in ("http", "https") and parsed.host and 0 <= (parsed.port or 0) < 2**16:
            return parsed
    raise SetupError(f"{quote(url)} is not a URL such as http://localhost:8000")


def _retry_after(reply: httpx.Response) -> float:
    """In seconds, from either of the header's two forms."""
    text = reply.headers.get("retry-after", "")
    try:
        return float(text) if text.isdecimal() else parsedate_to_datetime(text).timestamp() - time.time()
    except (ValueError, OverflowError):
        return 0.0


def _spelled(value: object) -> str:
    return ",".join(map(str, value)) if isinstance(value, list | tuple) else str(value)
