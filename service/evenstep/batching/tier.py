"""One tier's queues, and which batch comes from them next.

Rules:
- Only requests with the same key share a batch. The key whose first request was enqueued earliest runs next.
- After each of its slices a request is enqueued again, behind all that have arrived. A low-priority request counts
  as enqueued `LOW_PRIORITY_DELAY_S` later, so it yields but does not starve.
- A batch is scheduled when it is full (`size`), when its first request has waited `max_wait_s` (`timeout`), or, in
  adaptive mode, when holding it would gain nothing (`idle`).

The bound on queue wait: a request starts within `max_wait_s` of its arrival, plus the batches of its tier that are
running, plus at most one batch for each request enqueued there before it. There are fewer than `max_requests` of those.
"""

from collections import OrderedDict, deque
from collections.abc import Hashable
from typing import Generic, Literal, NamedTuple, TypeVar

import msgspec

from evenstep.batching.backlog import BacklogEstimate
from evenstep.core.limits import BatchPolicy

Item = TypeVar("Item")
Trigger = Literal["size", "timeout", "idle"]
TierKey = int | str
"""One of the three shared tiers, or the name of a pipeline that has a tier of its own."""

LOW_PRIORITY_DELAY_S = 0.25


class QueuedSlice(msgspec.Struct, Generic[Item], gc=False):
    """The part of a request that goes into one batch, with its size."""

    series: int
    cells: int
    item: Item
    seconds: float = 0.0
    """How long it is expected to take, as far as that is known before it runs."""


class QueueEntry(msgspec.Struct, Generic[Item], eq=False, gc=False):
    """A waiting request. It holds its place and its bytes until its last slice is taken."""

    key: Hashable
    slices: deque[QueuedSlice[Item]]
    bytes: int
    low: bool = False
    requests: int = 1
    """More than one for a group of requests."""
    pipeline: str = ""
    tier: TierKey = 0
    seconds: float = 0.0
    """The total of its slices'."""
    arrived_s: float = 0.0
    enqueued_s: float = 0.0


class ScheduledBatch(NamedTuple, Generic[Item]):
    """The slices that run next, and why they run now."""

    items: list[Item]
    trigger: Trigger
    pipeline: str
    tier: TierKey
    cells: int
    seconds: float


class _Queue(Generic[Item]):
    """The entries of one key and priority, in order, and the totals of their next slices."""

    def __init__(self) -> None:
        self.entries: OrderedDict[QueueEntry[Item], None] = OrderedDict()
        self.requests = self.series = self.cells = 0

    @property
    def first(self) -> QueueEntry[Item]:
        return next(iter(self.entries))


class Tier(Generic[Item]):
    """The waiting requests whose batches run one after another. It takes all that it is given."""

    def __init__(self, policy: BatchPolicy, max_batch_s: float) -> None:
        self._policy = policy
        self._max_batch_s = max_batch_s
        self._queues: dict[tuple[Hashable, bool], _Queue[Item]] = {}
        self._last_batch_requests = 1
        self.last_batch_s = 0.0
        self.backlog = BacklogEstimate()
        self.depth = 0
        self.bytes = 0

    def enqueue(self, entry: QueueEntry[Item], now_s: float) -> None:
        queue = self._queues.get((entry.key, entry.low))
        if queue is None:
            queue = self._queues[entry.key, entry.low] = _Queue()
        entry.enqueued_s = now_s + LOW_PRIORITY_DELAY_S if entry.low else now_s
        queue.entries[entry] = None
        self._count(queue, entry, 1)

    def cancel(self, entry: QueueEntry[Item]) -> None:
        queue = self._queues.get((entry.key, entry.low))
        if queue and entry in queue.entries:
            self._dequeue(queue, entry)

    def due_s(self) -> float | None:
        return min((self._due(queue)[0] for queue in self._queues.values()), default=None)

    def next_enqueued_s(self, now_s: float) -> float | None:
        """When the first request of the batch that `take` would give was enqueued."""
        due = self._next_due(now_s)
        return due[0].first.enqueued_s if due else None

    def take(self, now_s: float) -> ScheduledBatch[Item] | None:
        if (due := self._next_due(now_s)) is None:
            return None
        queue, trigger = due
        policy = self._policy
        taken: list[QueueEntry[Item]] = []
        series = cells = 0
        seconds = 0.0
        for entry in queue.entries:
            first = entry.slices[0]
            if taken and (
                series + first.series > policy.max_series
                or cells + first.cells > policy.max_cells
                or seconds + first.seconds > self._max_batch_s
            ):
                break
            series += first.series
            cells += first.cells
            seconds += first.seconds
            taken.append(entry)
        items = []
        for entry in taken:
            self._dequeue(queue, entry)
            first = entry.slices.popleft()
            entry.seconds -= first.seconds
            items.append(first.item)
            if entry.slices:
                self.enqueue(entry, now_s)
        self._last_batch_requests = sum(entry.requests for entry in taken)
        return ScheduledBatch(items, trigger, taken[0].pipeline, taken[0].tier, cells, seconds)

    def _next_due(self, now_s: float) -> tuple[_Queue[Item], Trigger] | None:
        chosen = None
        for queue in self._queues.values():
            due_s, trigger = self._due(queue)
            if due_s <= now_s and (chosen is None or queue.first.enqueued_s < chosen[0].first.enqueued_s):
                chosen = queue, trigger
        return chosen

    def _due(self, queue: _Queue[Item]) -> tuple[float, Trigger]:
        policy = self._policy
        first = queue.first
        if queue.series >= policy.max_series or queue.cells >= policy.max_cells or len(first.slices) > 1:
            return first.arrived_s, "size"
        if policy.adaptive:
            # Expect as many requests as the last batch had. Waiting for them saves one batch, so is worth no more.
            if queue.requests >= self._last_batch_requests:
                return first.arrived_s, "idle"
            if self.last_batch_s < policy.max_wait_s:
                return first.arrived_s + self.last_batch_s, "idle"
        return first.arrived_s + policy.max_wait_s, "timeout"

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
        self.backlog.count(entry.pipeline, sign * entry.requests, sign * first.cells, sign * entry.seconds)
