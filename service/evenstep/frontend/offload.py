"""Where a request's decoding and planning run: on the event loop only while they prove small, and else on a thread."""

import asyncio
from collections.abc import Callable
from time import thread_time
from typing import TypeVar, TypeVarTuple

from evenstep.core.budget import Budget, budget
from evenstep.frontend.admission import SMALL_BYTES

Arguments = TypeVarTuple("Arguments")
Result = TypeVar("Result")

_LONGEST_ON_LOOP_S = 0.01  # of CPU time. A small body takes a few milliseconds at most


async def on_thread(reservation: Budget, function: Callable[[*Arguments], Result], *arguments: *Arguments) -> Result:
    """What the function charges is reserved, and it stops at its next checkpoint once the request has ended."""
    token = budget.set(reservation)
    try:
        return await asyncio.to_thread(function, *arguments)
    finally:
        budget.reset(token)


async def on_loop_if_small(
    reservation: Budget, function: Callable[[*Arguments], Result], *arguments: *Arguments
) -> Result:
    """A short input can stand for much work. If it turns out to, the function is started again on a thread."""
    token = budget.set(_LoopBudget())
    try:
        return function(*arguments)
    except _TooLargeForLoopError:
        pass
    finally:
        budget.reset(token)
    return await on_thread(reservation, function, *arguments)


class _TooLargeForLoopError(BaseException):
    pass


class _LoopBudget:
    def __init__(self) -> None:
        self._until_s = thread_time() + _LONGEST_ON_LOOP_S

    def charge(self, size: int) -> None:
        if size > SMALL_BYTES:
            raise _TooLargeForLoopError
        self.checkpoint()

    def checkpoint(self) -> None:
        if thread_time() > self._until_s:
            raise _TooLargeForLoopError
