"""Deciding that a child has hung. There is no clock or I/O here.

Only the time that the supervisor has watched is counted, so a container that is paused and resumed loses nothing.
"""

from typing import NamedTuple


class Allowance(NamedTuple):
    """How long a child may go without a heartbeat. Time for which it waits for a core or the disk is not counted."""

    blocked_s: float
    """With every thread asleep or stopped."""
    computing_s: float
    """While it uses a core, as in a long garbage collection."""


WORKER_ALLOWANCE = Allowance(blocked_s=3, computing_s=60)
FRONT_END_ALLOWANCE = Allowance(blocked_s=30, computing_s=120)  # one huge JSON value can hold its GIL for seconds


class HangDetector:
    """One child's time without progress. Each call covers the `elapsed_s` since the one before."""

    def __init__(self, allowance: Allowance, batch_timeout_s: float) -> None:
        self._allowance = allowance
        self._batch_timeout_s = batch_timeout_s
        self._batch_since_s = 0.0
        self._batch_s = 0.0
        self._heartbeat: object = None
        self._blocked_s = 0.0
        self._computing_s = 0.0

    def batch_has_hung(self, elapsed_s: float, running_since_s: float) -> bool:
        """While a batch runs, its timeout is the only limit, because a model may hold the GIL."""
        self._heartbeat = None
        self._batch_s = self._batch_s + elapsed_s if running_since_s == self._batch_since_s else 0.0
        self._batch_since_s = running_since_s
        return self._batch_s > self._batch_timeout_s

    def has_progressed(self, heartbeat: object) -> bool:
        """`heartbeat` is any value that changes while the child is well."""
        if heartbeat == self._heartbeat:
            return False
        self._heartbeat = heartbeat
        self._blocked_s = 0.0
        self._computing_s = 0.0
        return True

    def is_stuck(self, elapsed_s: float, cpu_s: float, *, blocked: bool) -> bool:
        """For a child that has not progressed, and has used `cpu_s` in this time."""
        self._computing_s += min(cpu_s, elapsed_s)
        if blocked:
            self._blocked_s += max(elapsed_s - cpu_s, 0)
        return self._blocked_s > self._allowance.blocked_s or self._computing_s > self._allowance.computing_s
