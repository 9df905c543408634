"""A bound on the bytes that front ends hold, applied before a body is read or a reply's memory is taken."""

from evenstep.errors import QueueFullError
from evenstep.metrics.shared import SharedMetrics
from evenstep.plan.settings import Settings

SMALL_BYTES = 2**18
"""A request within this, packed input and output together, crosses inside a message and is coded on the loop."""
_OVERHEAD_BYTES = 2**13
_FULL = "too many bytes are waiting; retry shortly"


class Admission:
    """The byte budgets: one for large requests over all front ends, and one for small, so bulk cannot starve them."""

    def __init__(self, settings: Settings, metrics: SharedMetrics) -> None:
        self._metrics = metrics
        self._limit = int(settings.max_queue_bytes)
        self._small_limit = self._limit // settings.front_ends
        self._small = self._large = 0

    def grow(self, held: int, wanted: int) -> None:
        """Enlarge one request's share. A request that is alone is never refused, or it could never run."""
        if wanted <= SMALL_BYTES:
            others = self._small - (held and held + _OVERHEAD_BYTES)
            if others and others + wanted > self._small_limit:
                raise QueueFullError(_FULL)
            self._small = others + wanted + _OVERHEAD_BYTES
            return
        others = int(self._metrics.total("held_bytes")) - (held if held > SMALL_BYTES else 0)
        if others and others + wanted > self._limit:
            raise QueueFullError(_FULL)
        self.release(held)
        self._add_large(wanted)

    def release(self, held: int) -> None:
        if held > SMALL_BYTES:
            self._add_large(-held)
        elif held:
            self._small -= held + _OVERHEAD_BYTES

    def _add_large(self, size: int) -> None:
        self._large += size
        self._metrics.set("held_bytes", self._large)
