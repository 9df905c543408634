"""One timer for all of a connection's time limits."""

import asyncio
import math
from collections.abc import Callable

_SHORTEST_DELAY_S = 0.001


class Timer:
    """Calls back when a limit passes. The loop's timer is moved only if a new limit comes sooner, which is rare."""

    def __init__(self, on_timeout: Callable[[], None]) -> None:
        self._on_timeout = on_timeout
        self._loop = asyncio.get_running_loop()
        self._handle: asyncio.TimerHandle | None = None
        self._limit_s = math.inf
        self._scheduled_s = math.inf

    def set(self, seconds: float) -> None:
        """Replace the limit."""
        self._limit_s = self._loop.time() + seconds
        if self._limit_s < self._scheduled_s:
            self._schedule()

    def stop(self) -> None:
        """For good: `set` has no effect after this."""
        self._scheduled_s = -math.inf
        if self._handle:
            self._handle.cancel()

    def _schedule(self) -> None:
        if self._handle:
            self._handle.cancel()
        self._scheduled_s = self._limit_s
        self._handle = self._loop.call_later(max(self._limit_s - self._loop.time(), _SHORTEST_DELAY_S), self._fire)

    def _fire(self) -> None:
        self._scheduled_s = math.inf
        if self._limit_s > self._loop.time():
            self._schedule()
        else:
            self._on_timeout()
