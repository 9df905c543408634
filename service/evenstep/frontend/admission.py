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
        held_large = held if held > SMALL_BYTES else 0
        if held and not held_large:
            self._small -= held + _OVERHEAD_BYTES
        if wanted > SMALL_BYTES:
            others = self._metrics.total("held_bytes") - held_large
            is_admitted = not others or others + wanted <= self._limit
            self._add_large(wanted * is_admitted - held_large)
            return is_admitted
        if held_large:
            self._add_large(-held_large)
        if self._small and self._small + wanted > self._small_limit:
            return False
        self._small += wanted and wanted + _OVERHEAD_BYTES
        return True

    def _add_large(self, size: int) -> None:
        self._large += size
        self._metrics.set("held_bytes", self._large)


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
            if self._is_released:
                raise AbandonedError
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
