"""A front end's requests to the supervisor to reload."""

import asyncio
from collections.abc import Callable
from itertools import count
from typing import Any

from evenstep.ipc.messages import Failed, Message, Reload, Reloaded


class ReloadCalls:
    """Asks the supervisor to reload, and routes its answers."""

    def __init__(self) -> None:
        self.send: Callable[[list[Message]], None] = lambda _: None
        """Set once the supervisor is connected."""
        self._numbers = count(1)
        self._waiters: dict[int, asyncio.Future[Reloaded | Failed]] = {}

    async def call(self, pipeline: str = "") -> dict[str, Any]:
        number = next(self._numbers)
        waiter: asyncio.Future[Reloaded | Failed] = asyncio.get_running_loop().create_future()
        self._waiters[number] = waiter
        self.send([Reload(number, pipeline)])
        answer = await waiter
        if isinstance(answer, Failed):
            raise answer.error()
        return answer.document

    def answer(self, answer: Reloaded | Failed) -> None:
        waiter = self._waiters.pop(answer.number)
        if not waiter.cancelled():
            waiter.set_result(answer)
