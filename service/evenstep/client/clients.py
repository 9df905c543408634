"""`Client` and `AsyncClient`: each carries dialogues out over httpx, and has no logic of its own."""

import asyncio
import os
import time
from dataclasses import dataclass
from typing import Any, Generic, Self

import httpx

from evenstep.client.frame_run import run_frame
from evenstep.client.remote import Answer, Call, Dialogue, Outcome, Remote
from evenstep.errors import SkippedSeriesWarning
from evenstep.formats.dataframes import Frame

_TIMEOUT = httpx.Timeout(None, connect=10)  # the service keeps the deadline


@dataclass(frozen=True, slots=True)
class _End(Generic[Answer]):
    answer: Answer


def _advance(dialogue: Dialogue[Answer], outcome: Outcome | None) -> Call | float | _End[Answer]:
    try:
        return dialogue.send(outcome)
    except StopIteration as stop:  # which cannot pass through a future
        return _End(stop.value)


class _Base:
    _http_class: type[httpx.Client | httpx.AsyncClient]

    def __init__(self, url: str, *, api_key: str | None = None, retries: int = 8, **http: Any) -> None:
        """
        Args:
            url: Such as "http://localhost:8000".
            api_key: By default, the variable EVENSTEP_API_KEY.
            retries: How often a request is repeated after a 429, a 503 or a lost connection.
            **http: For httpx's client, such as `timeout`, `verify` or `headers`.
        """
        self.remote = Remote(url, os.environ.get("EVENSTEP_API_KEY") if api_key is None else api_key, retries)
        self._http: Any = self._http_class(base_url=self.remote.url, **{"timeout": _TIMEOUT, **http})
        self._http.headers.update(self.remote.headers)


class Client(_Base):
    """A service's pipelines, on dataframes. Threads may share one."""

    _http_class = httpx.Client

    def run(self, pipeline: str, frame: Frame, **options: Any) -> Frame:
        """What `evenstep.transform` gives for this frame and these options, computed by the service."""
        result, skipped = self.complete(run_frame(self.remote, pipeline, frame, options))
        SkippedSeriesWarning.issue(skipped)
        return result

    def complete(self, dialogue: Dialogue[Answer]) -> Answer:
        outcome: Outcome | None = None
        while not isinstance(step := _advance(dialogue, outcome), _End):
            if not isinstance(step, Call):
                time.sleep(step)
                continue
            try:
                outcome = self._http.request(**step._asdict())
            except httpx.RequestError as error:
                outcome = error
        return step.answer

    def close(self) -> None:
        self._http.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class AsyncClient(_Base):
    """`Client` for asyncio. Frames are read and built on a thread, so that a large one does not stall the loop."""

    _http_class = httpx.AsyncClient

    async def run(self, pipeline: str, frame: Frame, **options: Any) -> Frame:
        """What `evenstep.transform` gives for this frame and these options, computed by the service."""
        result, skipped = await self.complete(run_frame(self.remote, pipeline, frame, options))
        SkippedSeriesWarning.issue(skipped)
        return result

    async def complete(self, dialogue: Dialogue[Answer]) -> Answer:
        outcome: Outcome | None = None
        while not isinstance(step := await asyncio.to_thread(_advance, dialogue, outcome), _End):
            if not isinstance(step, Call):
                await asyncio.sleep(step)
                continue
            try:
                outcome = await self._http.request(**step._asdict())
            except httpx.RequestError as error:
                outcome = error
        return step.answer

    async def aclose(self) -> None:
        await self._http.aclose()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()
