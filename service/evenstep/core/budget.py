"""How code deep inside a decoder or a kernel launcher tells its caller what it is about to spend.

The caller sets `budget` for the current context, which `asyncio.to_thread` passes on. With none set, as in
`transform`, these calls do nothing.
"""

from contextvars import ContextVar
from typing import Protocol


class AbandonedError(BaseException):
    """Nobody waits for this work any more. Like a task's cancellation, `except Exception` does not catch it."""


class Budget(Protocol):
    """What one request, or one batch, may spend. Any thread may call it."""

    def charge(self, size: int) -> None: ...

    def checkpoint(self) -> None: ...


budget: ContextVar[Budget | None] = ContextVar("budget", default=None)


def charge(size: int) -> None:
    """Call before the request comes to need this many bytes. It raises if they cannot be had, and is a checkpoint."""
    if current := budget.get():
        current.charge(size)


def checkpoint() -> None:
    """Call every few milliseconds of work. It raises `AbandonedError` if the work is no longer wanted."""
    if current := budget.get():
        current.checkpoint()
