"""A front end's connection to the stream process, which is started when it is first wanted."""

import asyncio
import contextlib
import pickle
from collections.abc import Callable
from itertools import count
from pathlib import Path
from typing import Any, cast

from evenstep.errors import EvenstepError, UnavailableError
from evenstep.ipc.channel import Channel
from evenstep.ipc.messages import Cancel, Failed, Loaded, Message, StreamAnswer, StreamCall
from evenstep.streams.calls import Answer, Call, Create, ListStreams, ScrapeService, unknown_stream
from evenstep.streams.store.folder import Folder

_LONGEST_SCRAPE_S = 3.0


class StreamConnection:
    """Sends calls and routes their answers. A call that finds no stream process waits for one."""

    def __init__(self, data_dir: Path) -> None:
        self.is_starting = False
        """Whether the service started with streams, and they have yet to be loaded."""
        self._folder = Folder(data_dir)
        self._ask_supervisor: Callable[[], None] = lambda: None
        self._channel: Channel | None = None
        self._connecting: set[asyncio.Future[None]] = set()
        self._waiters: dict[int, asyncio.Future[StreamAnswer | Failed]] = {}
        self._numbers = count(1)

    def start(self, ask_supervisor: Callable[[], None], *, is_configured: bool) -> None:
        self._ask_supervisor = ask_supervisor
        self.is_starting = is_configured or self._folder.is_in_use()
        if self.is_starting:
            ask_supervisor()

    def connect(self, descriptor: int) -> None:
        if self._channel:
            self._channel.close()
        self._channel = Channel(descriptor, self._receive, self._on_close)
        for waiter in self._connecting:
            if not waiter.done():
                waiter.set_result(None)

    def give_up(self, cause: str) -> None:
        self.is_starting = False
        for waiter in self._connecting:
            if not waiter.done():
                waiter.set_exception(UnavailableError(f"streams are unavailable: {cause}"))

    async def call(self, call: Call[Answer]) -> Answer:
        if self._channel is None and not (self.is_starting or isinstance(call, Create) or self._folder.is_in_use()):
            return cast(Answer, _answer_without_streams(call))
        while self._channel is None:
            await self._wait_for_process()
        number = next(self._numbers)
        waiter = self._waiters[number] = asyncio.get_running_loop().create_future()
        self._channel.send([StreamCall(number, pickle.dumps(call, protocol=5))])
        try:
            answer = await waiter
        finally:
            if self._waiters.pop(number, None) and self._channel:
                self._channel.send([Cancel(number)])
        if isinstance(answer, Failed):
            raise answer.error()
        return cast(Answer, pickle.loads(answer.payload))

    async def metrics(self) -> bytes:
        """The others are worth having without these."""
        if self._channel:
            with contextlib.suppress(TimeoutError, EvenstepError):
                return await asyncio.wait_for(self.call(ScrapeService()), _LONGEST_SCRAPE_S)
        return b""

    async def _wait_for_process(self) -> None:
        waiter: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._connecting.add(waiter)
        self._ask_supervisor()
        try:
            await waiter
        finally:
            self._connecting.remove(waiter)

    def _receive(self, messages: list[Message]) -> None:
        for message in messages:
            if isinstance(message, StreamAnswer | Failed):
                self._answer(message)
            elif isinstance(message, Loaded):
                self.is_starting = False

    def _answer(self, answer: StreamAnswer | Failed) -> None:
        waiter = self._waiters.pop(answer.number, None)
        if waiter and not waiter.done():
            waiter.set_result(answer)

    def _on_close(self) -> None:
        self._channel = None
        error = UnavailableError("the stream process was lost and is being replaced; retry shortly")
        for number in list(self._waiters):
            self._answer(Failed.of(number, error))


def _answer_without_streams(call: Any) -> object:
    if isinstance(call, ListStreams):
        return {"streams": [], "warnings": []}
    raise unknown_stream(call.stream, [])
