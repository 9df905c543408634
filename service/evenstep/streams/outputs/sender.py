"""What every output shares: a task of its own that posts one request at a time, and waits longer after each failure."""

import asyncio
import logging
import random
import ssl
from abc import ABC, abstractmethod
from contextlib import suppress
from functools import cache
from time import monotonic

import httpx

from evenstep.core.version import __version__
from evenstep.streams.outputs.metrics import Meter

log = logging.getLogger(__name__)

LONGEST_QUEUED_S = 3600
"""What could not be delivered in this time is dropped."""

_TIMEOUT_S = 10
_CLOSE_TIMEOUT_S = 2
_FIRST_BACKOFF_S = 0.25
_MAX_BACKOFF_S = 10
_MOST_REPLY_BYTES = 2**16
_REFUSALS = (400, 409, 413, 422)
"""These are about the body, so sending it again would only hold up the rest."""
_WARN_EVERY_S = 60

_tls_context = cache(httpx.create_ssl_context)


class DeliveryError(Exception):
    """A request failed, and may succeed later. The text is safe to log."""


class Sender(ABC):
    """One output. Nothing that its stream calls waits for the network."""

    def __init__(self, url: str, headers: dict[str, str], meter: Meter) -> None:
        self.meter = meter
        self._url = url
        self._headers = httpx.Headers({"User-Agent": f"evenstep/{__version__}"})
        self._headers.update(headers)
        self._http: httpx.AsyncClient | None = None
        self._has_work = asyncio.Event()
        self._is_closing = asyncio.Event()
        self._warn_after_s = 0.0
        self._task = asyncio.create_task(self._run())

    @abstractmethod
    async def send_next(self) -> bool:
        """Deliver one batch, or say that there is none. After a `DeliveryError`, that batch must still be waiting."""

    def idle_s(self) -> float | None:
        """How long until there is work that no `wake` will announce."""
        return None

    def wake(self) -> None:
        self._has_work.set()

    async def post(self, body: bytes, items: int) -> None:
        """Return once the receiver has taken the body or refused it for good."""
        try:
            async with asyncio.timeout(_TIMEOUT_S):
                status = await self._request(body)
        except (httpx.HTTPError, OSError) as error:  # its text may quote the URL
            raise DeliveryError(type(error).__name__) from None
        if status in _REFUSALS:
            self.meter.count("refused", items)
            self._warn("an output refused what it was sent", f"status {status}")
        elif httpx.codes.is_success(status):
            self.meter.count("sent", items)
        else:
            raise DeliveryError(f"status {status}")

    async def close(self) -> None:
        """Make a short last try at what is waiting."""
        if self._is_closing.is_set():
            return
        self._is_closing.set()
        self.wake()
        with suppress(TimeoutError):
            await asyncio.wait_for(self._task, _CLOSE_TIMEOUT_S)
        if self._http:
            await self._http.aclose()
        self.meter.close()

    async def _request(self, body: bytes) -> int:
        if self._http is None:
            tls: ssl.SSLContext = await asyncio.to_thread(_tls_context)  # reading the certificates would stall the loop
            self._http = httpx.AsyncClient(headers=self._headers, verify=tls, timeout=None)
        async with self._http.stream("POST", self._url, content=body) as response:
            async for _ in response.aiter_raw():  # a reply that has been read leaves the connection usable
                if response.num_bytes_downloaded > _MOST_REPLY_BYTES:
                    break
        return response.status_code

    async def _run(self) -> None:
        backoff_s = 0.0
        while True:
            is_last_try = self._is_closing.is_set()
            self._has_work.clear()
            try:
                while await self.send_next():
                    backoff_s = 0.0
            except Exception as error:
                self._report(error)
                backoff_s = min(max(2 * backoff_s, _FIRST_BACKOFF_S), _MAX_BACKOFF_S)
                until = self._is_closing
                wait_s: float | None = backoff_s * random.uniform(1, 1.25)
            else:
                until = self._has_work
                wait_s = self.idle_s()
            if is_last_try:
                return
            with suppress(TimeoutError):
                await asyncio.wait_for(until.wait(), wait_s)

    def _report(self, error: Exception) -> None:
        self.meter.count_failure()
        if isinstance(error, DeliveryError):
            self._warn("an output cannot be reached", str(error))
        else:
            log.error("an output failed", exc_info=error, extra=self._log_fields())

    def _warn(self, message: str, cause: str) -> None:
        if monotonic() >= self._warn_after_s:
            self._warn_after_s = monotonic() + _WARN_EVERY_S
            log.warning(message, extra=self._log_fields() | {"cause": cause})

    def _log_fields(self) -> dict[str, str]:
        """A URL's path and query can be secrets too, as a chat service's are."""
        host = httpx.URL(self._url).netloc.decode()
        return {"stream": self.meter.stream, "output": self.meter.output, "host": host}
