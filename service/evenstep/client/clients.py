"""`Client` and `AsyncClient`: each executes operations over httpx, and has no other logic."""

import asyncio
import os
import time
from dataclasses import dataclass
from typing import Any, Generic, Self

import httpx

from evenstep.client.frame_run import run_frame
from evenstep.client.remote import Operation, Outcome, Remote, Request, T
from evenstep.client.stream_calls import open_stream
from evenstep.client.streams import AsyncStream, Stream
from evenstep.errors import SkippedSeriesWarning
from evenstep.formats.dataframes import Frame

_TIMEOUT = httpx.Timeout(None, connect=10)  # the service enforces the deadline


@dataclass(frozen=True, slots=True)
class _Finished(Generic[T]):
    """An operation's return value. StopIteration cannot pass through a future, so this replaces it."""

    value: T


def _advance(operation: Operation[T], outcome: Outcome | None) -> Request | float | _Finished[T]:
    try:
        return operation.send(outcome)
    except StopIteration as stop:
        return _Finished(stop.value)


class _BaseClient:
    _http_class: type[httpx.Client | httpx.AsyncClient]

    def __init__(self, url: str, *, api_key: str | None = None, retries: int = 8, **http: Any) -> None:
        """
        Args:
            url: Such as "http://localhost:8000".
            api_key: By default, the variable EVENSTEP_API_KEY.
            retries: How often a request is repeated after a 429, a 503 or a lost connection.
            **http: For httpx's client, such as `timeout`, `verify` or `headers`.
        """
        if api_key is None:
            api_key = os.environ.get("EVENSTEP_API_KEY")
        self.remote = Remote(url, api_key, retries)
        self._http: Any = self._http_class(base_url=self.remote.url, **{"timeout": _TIMEOUT, **http})
        self._http.headers.update(self.remote.headers)


class Client(_BaseClient):
    """A client that runs a service's pipelines on dataframes. Threads may share one."""

    _http_class = httpx.Client

    def run(self, pipeline: str, frame: Frame, **options: Any) -> Frame:
        """What `evenstep.transform` gives for this frame and these options, computed by the service."""
        result, skipped = self.execute(run_frame(self.remote, pipeline, frame, options))
        SkippedSeriesWarning.issue(skipped)
        return result

    def stream(self, name: str, **options: Any) -> Stream:
        """The stream of this name. With options, it is created if there is none; if there is, they must be its own."""
        return Stream(self, self.execute(open_stream(self.remote, name, options)))

    def execute(self, operation: Operation[T]) -> T:
        """Send the operation's requests and make its waits, until it returns."""
        outcome: Outcome | None = None
        while not isinstance(step := _advance(operation, outcome), _Finished):
            if not isinstance(step, Request):
                time.sleep(step)
                continue
            try:
                outcome = self._http.request(**step._asdict())
            except httpx.RequestError as error:
                outcome = error
        return step.value

    def close(self) -> None:
        self._http.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class AsyncClient(_BaseClient):
    """`Client` for asyncio. Frames are read and built on a thread, so that a large one does not stall the loop."""

    _http_class = httpx.AsyncClient

    async def run(self, pipeline: str, frame: Frame, **options: Any) -> Frame:
        """What `evenstep.transform` gives for this frame and these options, computed by the service."""
        result, skipped = await self.execute(run_frame(self.remote, pipeline, frame, options))
        SkippedSeriesWarning.issue(skipped)
        return result

    async def stream(self, name: str, **options: Any) -> AsyncStream:
        """The stream of this name. With options, it is created if there is none; if there is, they must be its own."""
        return AsyncStream(self, await self.execute(open_stream(self.remote, name, options)))

    async def execute(self, operation: Operation[T]) -> T:
        """Send the operation's requests and make its waits, until it returns."""
        outcome: Outcome | None = None
        while not isinstance(step := await asyncio.to_thread(_advance, operation, outcome), _Finished):
            if not isinstance(step, Request):
                await asyncio.sleep(step)
                continue
            try:
                outcome = await self._http.request(**step._asdict())
            except httpx.RequestError as error:
                outcome = error
        return step.value

    async def aclose(self) -> None:
        await self._http.aclose()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()
