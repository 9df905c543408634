"""The bounded micro-batcher. It is passed the time, and is asked for a batch only when one could start.

Rules:
- Only requests with the same key share a batch. The key whose first request was enqueued earliest runs next.
- After each of its slices a request is enqueued again, behind all that have arrived. A low-priority request counts
  as enqueued `LOW_PRIORITY_DELAY_S` later, so it yields but does not starve.
- A batch is scheduled when it is full (`size`), when its first request has waited `max_wait_s` (`timeout`), or, in
  adaptive mode, when holding it would gain nothing (`idle`).
- The queue is full at `max_requests`, at `max_bytes`, or when the work in it would take `max_backlog_s`, since work
  that can only finish past its deadline is wasted. That estimate uses the faster of a key's last two batches, so
  that one stalled batch refuses no request.

The bound on queue wait: a request starts within `max_wait_s` of its arrival, plus the batches already running,
plus at most one batch for each request enqueued before it. There are fewer than `max_requests` of those.
"""

from collections import OrderedDict, deque
from collections.abc import Hashable
from typing import Generic, Literal, NamedTuple, TypeVar

import msgspec

from evenstep.core.limits import BatchPolicy

Item = TypeVar("Item")
Trigger = Literal["size", "timeout", "idle"]

LOW_PRIORITY_DELAY_S = 0.25
_MOST_TIMED_KEYS = 1024


class QueuedSlice(msgspec.Struct, Generic[Item], gc=False):
    """The part of a request that goes into one batch, with its size."""

    series: int
    cells: int
    item: Item


class QueueEntry(msgspec.Struct, Generic[Item], eq=False, gc=False):
    """A waiting request. It holds its place and its bytes until its last slice is taken."""

    key: Hashable
    slices: deque[QueuedSlice[Item]]
    bytes: int
    low: bool = False
    requests: int = 1
    """More than one for a group of requests."""
    arrived_s: float = 0.0
    enqueued_s: float = 0.0


class ScheduledBatch(NamedTuple, Generic[Item]):
    """The slices that run next, and why they run now."""

    items: list[Item]
    trigger: Trigger
    key: Hashable
    cells: int


class _Speed(NamedTuple):
    batch_s: float = 0.0
    seconds_per_cell: float = 0.0


class _Queue(Generic[Item]):
    """The entries of one key and priority, in order, and the totals of their next slices."""

    def __init__(self) -> None:
        self.entries: OrderedDict[QueueEntry[Item], None] = OrderedDict()
        self.requests = self.series = self.cells = 0
        self.speed = _Speed()
        self.backlog_s = 0.0

    @property
    def first(self) -> QueueEntry[Item]:
        return next(iter(self.entries))


class Batcher(Generic[Item]):
    """A bounded queue that gives batches in place of single requests."""

    def __init__(self, policy: BatchPolicy) -> None:
        self._policy = policy
        self._queues: dict[tuple[Hashable, bool], _Queue[Item]] = {}
        self._last_speeds: dict[Hashable, _Speed] = {}
        self._last_batch_requests = 1
        self._last_batch_s = 0.0
        self._backlog_s = 0.0
        self.depth = 0
        self.bytes = 0

    @property
    def full(self) -> bool:
        return self.depth >= self._policy.max_requests or self._backlog_s > self._policy.max_backlog_s

    def offer(self, entry: QueueEntry[Item], now_s: float) -> bool:
        """False if the queue is full. An empty queue takes a request of any size, or it could never run."""
        policy = self._policy
        fits = self.depth + entry.requests <= policy.max_requests and self.bytes + entry.bytes <= policy.max_bytes
        if self.full or (self.depth and not fits):
            return False
        entry.arrived_s = now_s
        self._enqueue(entry, now_s)
        return True

    def cancel(self, entry: QueueEntry[Item]) -> None:
        """Drop what is left of a request, if anything is."""
        queue = self._queues.get((entry.key, entry.low))
        if queue and entry in queue.entries:
            self._dequeue(queue, entry)

    def batch_took(self, key: Hashable, cells: int, seconds: float) -> None:
        self._last_batch_s = seconds
        earlier = self._last_speeds.pop(key, _Speed())
        latest = self._last_speeds[key] = _Speed(seconds, seconds / max(cells, 1))
        if len(self._last_speeds) > _MOST_TIMED_KEYS:
            del self._last_speeds[next(iter(self._last_speeds))]
        for low in (False, True):
            if queue := self._queues.get((key, low)):
                queue.speed = _Speed(*map(min, earlier, latest))
                self._estimate_backlog(queue)

    def due_s(self) -> float | None:
        """The earliest time at which `take` gives a batch if nothing more arrives."""
        return min((self._due(queue)[0] for queue in self._queues.values()), default=None)

    def take(self, now_s: float) -> ScheduledBatch[Item] | None:
        due = [queue for queue in self._queues.values() if self._due(queue)[0] <= now_s]
        if not due:
            return None
        policy = self._policy
        queue = min(due, key=lambda queue: queue.first.enqueued_s)
        trigger = self._due(queue)[1]

        taken: list[QueueEntry[Item]] = []
        series = cells = 0
        for entry in queue.entries:
            first = entry.slices[0]
            if taken and (series + first.series > policy.max_series or cells + first.cells > policy.max_cells):
                break
            series += first.series
            cells += first.cells
            taken.append(entry)
        items = []
        for entry in taken:
            self._dequeue(queue, entry)
            items.append(entry.slices.popleft().item)
            if entry.slices:
                self._enqueue(entry, now_s)
        self._last_batch_requests = sum(entry.requests for entry in taken)
        return ScheduledBatch(items, trigger, taken[0].key, cells)

    def _due(self, queue: _Queue[Item]) -> tuple[float, Trigger]:
        policy = self._policy
        first = queue.first
        if queue.series >= policy.max_series or queue.cells >= policy.max_cells or len(first.slices) > 1:
            return first.arrived_s, "size"
        if policy.adaptive:
            # Expect as many requests as the last batch had. Waiting for them saves one batch, so is worth no more.
            if queue.requests >= self._last_batch_requests:
                return first.arrived_s, "idle"
            if self._last_batch_s < policy.max_wait_s:
                return first.arrived_s + self._last_batch_s, "idle"
        return first.arrived_s + policy.max_wait_s, "timeout"

    def _enqueue(self, entry: QueueEntry[Item], now_s: float) -> None:
        queue = self._queues.get((entry.key, entry.low))
        if queue is None:
            queue = self._queues[entry.key, entry.low] = _Queue()
        entry.enqueued_s = now_s + LOW_PRIORITY_DELAY_S if entry.low else now_s
        queue.entries[entry] = None
        self._count(queue, entry, 1)

    def _dequeue(self, queue: _Queue[Item], entry: QueueEntry[Item]) -> None:
        del queue.entries[entry]
        self._count(queue, entry, -1)
        if not queue.entries:
            del self._queues[entry.key, entry.low]

    def _count(self, queue: _Queue[Item], entry: QueueEntry[Item], sign: int) -> None:
        first = entry.slices[0]
        queue.series += sign * first.series
        queue.cells += sign * first.cells
        queue.requests += sign * entry.requests
        self.depth += sign * entry.requests
        self.bytes += sign * entry.bytes
        self._estimate_backlog(queue)

    def _estimate_backlog(self, queue: _Queue[Item]) -> None:
        # A small batch's time is mostly overhead, so no request is taken to need more than a whole batch did.
        estimate_s = min(queue.cells * queue.speed.seconds_per_cell, queue.requests * queue.speed.batch_s)
        self._backlog_s = self._backlog_s + estimate_s - queue.backlog_s if self.depth else 0.0
        queue.backlog_s = estimate_s
