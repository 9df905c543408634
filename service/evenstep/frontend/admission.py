"""The bound on the memory that requests hold. A request's share is raised before the memory is taken."""

import threading

from evenstep.core.budget import AbandonedError
from evenstep.errors import QueueFullError
from evenstep.metrics.shared import SharedMetrics
from evenstep.plan.settings import Settings

SMALL_BYTES = 2**18
"""A request within this is decoded and encoded on the loop, and crosses to the worker inside a message."""
_OVERHEAD_BYTES = 2**13


class Admission:
    """The byte budgets: one for large requests over all front ends, and one for small, so bulk cannot starve them."""

    def __init__(self, settings: Settings, metrics: SharedMetrics) -> None:
        self._metrics = metrics
        self._limit = int(settings.max_queue_bytes)
        self._small_limit = self._limit // settings.front_ends
        self._small = 0
        self._large = 0
        self.lock = threading.Lock()

    def resize(self, held: int, wanted: int) -> bool:
        """Exchange one share for another, with the lock held. If that is refused, the request is left with none.

        A request that is alone is never refused, or it could never run. Nor are the last two both, since the first of
        them gives up its share at once.
        """
        if wanted > SMALL_BYTES:
            others = self._metrics.total("held_bytes") - (held if held > SMALL_BYTES else 0)
            is_admitted = not others or others + wanted <= self._limit
        else:
            others = self._small - (held and held + _OVERHEAD_BYTES)
            is_admitted = not others or others + wanted <= self._small_limit
        if is_admitted:
            self._count(wanted, 1)
        self._count(held, -1)
        return is_admitted

    def _count(self, share: int, sign: int) -> None:
        if share > SMALL_BYTES:
            self._large += sign * share
            self._metrics.set("held_bytes", self._large)
        elif share:
            self._small += sign * (share + _OVERHEAD_BYTES)


class Reservation:
    """One request's share of the budget. It is also the `Budget` of the threads that work for that request."""

    __slots__ = ("_admission", "_held", "_is_released")

    def __init__(self, admission: Admission) -> None:
        self._admission = admission
        self._held = 0
        self._is_released = False

    def charge(self, size: int) -> None:
        """Raise the share to so many bytes, or refuse the request."""
        if size <= self._held:
            return
        with self._admission.lock:
            self.checkpoint()
            is_admitted = self._admission.resize(self._held, size)
            self._held = size if is_admitted else 0
        if not is_admitted:
            raise QueueFullError("too many bytes are waiting; retry shortly")

    def checkpoint(self) -> None:
        if self._is_released:
            raise AbandonedError

    def release(self) -> None:
        with self._admission.lock:
            self._admission.resize(self._held, 0)
            self._held = 0
            self._is_released = True
