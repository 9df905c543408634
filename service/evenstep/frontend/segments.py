"""Shared memory for large requests. Touching and pinning new pages costs more than the work, so it is reused."""

import asyncio

from evenstep.ipc.shared_memory import Segment
from evenstep.metrics.shared import SharedMetrics

_KEPT_FOR_S = 30.0
_MOST_KEPT = 16


class SegmentPool:
    """The segments that are not in use, each kept for a while."""

    def __init__(self, metrics: SharedMetrics, most_spare_bytes: int) -> None:
        self._metrics = metrics
        self._most_spare_bytes = most_spare_bytes
        self._spare: dict[Segment, asyncio.TimerHandle] = {}

    async def take(self, size: int) -> Segment:
        fitting = [segment for segment in self._spare if size <= segment.bytes.size <= 4 * size]
        if not fitting:
            return await asyncio.to_thread(Segment, size)
        segment = min(fitting, key=lambda segment: segment.bytes.size)
        self._remove(segment)
        return segment

    def release(self, segment: Segment) -> None:
        """Only for a segment that no process can still write to. Any other is simply dropped."""
        self._spare[segment] = asyncio.get_running_loop().call_later(_KEPT_FOR_S, self._remove, segment)
        self._publish()
        while self._spare and (
            len(self._spare) > _MOST_KEPT or self._metrics.total("spare_bytes") > self._most_spare_bytes
        ):
            self._remove(next(iter(self._spare)))

    def _remove(self, segment: Segment) -> None:
        self._spare.pop(segment).cancel()
        self._publish()

    def _publish(self) -> None:
        self._metrics.set("spare_bytes", sum(segment.bytes.size for segment in self._spare))
