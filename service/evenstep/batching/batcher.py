"""The bounded micro-batcher. It is passed the time, and is asked for a batch only when one could start.

Rules:
- Only requests with the same key share a batch. The key whose first request has the earliest turn runs next.
- A request's turn is its arrival. After each of its slices it takes a new turn, behind all that have arrived.
  A low-priority request's turn is `LOW_PRIORITY_DELAY_S` later, so it yields but does not starve.
- A batch is cut when it is full (`size`), when its first request has waited `max_wait_s` (`timeout`), or, in
  adaptive mode, when holding it would gain nothing (`idle`).
- The queue is full at `max_requests`, at `max_bytes`, or when the work ahead of a newcomer would take
  `max_backlog_s` at the pace of the last batches. Work that would only finish past its deadline is wasted.

The bound on queue wait: a request starts within `max_wait_s` of its arrival, plus the batches already running,
plus at most one batch for each request with an earlier turn. There are fewer than `max_requests` of those.
"""

from collections import OrderedDict, deque
from collections.abc import Hashable
from typing import Generic, Literal, NamedTuple, TypeVar

import msgspec

from evenstep.core.limits import BatchPolicy

Item = TypeVar("Item")
Trigger = Literal["size", "timeout", "idle"]

LOW_PRIORITY_DELAY_S = 0.25


class Slice(msgspec.Struct, Generic[Item], gc=False):
    series: int
    cells: int
    item: Item


class QueueEntry(msgspec.Struct, Generic[Item], eq=False, gc=False):
    """A waiting request. It holds its place and its bytes until its last slice is taken."""

    key: Hashable
    slices: deque[Slice[Item]]
    bytes: int
    low: bool = False
    requests: int = 1
    """How many it stands for."""
    arrived_s: float = 0.0
    turn_s: float = 0.0


class ScheduledBatch(NamedTuple, Generic[Item]):
    items: list[Item]
    trigger: Trigger
    key: Hashable
    cells: int


class _Lane(Generic[Item]):
    """The tickets of one key and priority, in turn, and the totals of their next slices."""

    def __init__(self) -> None:
        self.entries: OrderedDict[QueueEntry[Item], None] = OrderedDict()
        self.requests = self.series = self.cells = 0
        self.batch_s = self.seconds_per_cell = self.reckoned_s = 0.0

    @property
    def backlog_s(self) -> float:
        """A small batch's time is mostly overhead or a stall, so no request is taken to need more than it did."""
        return min(self.cells * self.seconds_per_cell, self.requests * self.batch_s)

    @property
    def first(self) -> QueueEntry[Item]:
        return next(iter(self.entries))


class Batcher(Generic[Item]):
    def __init__(self, policy: BatchPolicy) -> None:
        self._policy = policy
        self._lanes: dict[tuple[Hashable, bool], _Lane[Item]] = {}
        self.depth = self.bytes = 0
        self._company, self._batch_s, self._backlog_s = 1, 0.0, 0.0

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
        self._enter(entry, now_s)
        return True

    def cancel(self, entry: QueueEntry[Item]) -> None:
        """Drop what is left of a request, if anything is."""
        lane = self._lanes.get((entry.key, entry.low))
        if lane and entry in lane.entries:
            self._leave(lane, entry)

    def batch_took(self, key: Hashable, cells: int, seconds: float) -> None:
        self._batch_s, rate = seconds, seconds / max(cells, 1)
        for low in (False, True):
            if lane := self._lanes.get((key, low)):
                lane.batch_s, lane.seconds_per_cell = seconds, rate
                self._reckon(lane)

    def due_s(self) -> float | None:
        """The earliest time at which `take` gives a batch if nothing more arrives."""
        return min((self._due(lane)[0] for lane in self._lanes.values()), default=None)

    def take(self, now_s: float) -> ScheduledBatch[Item] | None:
        due = [lane for lane in self._lanes.values() if self._due(lane)[0] <= now_s]
        if not due:
            return None
        lane, policy = min(due, key=lambda lane: lane.first.turn_s), self._policy
        trigger = self._due(lane)[1]

        taken: list[QueueEntry[Item]] = []
        series = cells = 0
        for entry in lane.entries:
            first = entry.slices[0]
            if taken and (series + first.series > policy.max_series or cells + first.cells > policy.max_cells):
                break
            series, cells = series + first.series, cells + first.cells
            taken.append(entry)
        items = []
        for entry in taken:
            self._leave(lane, entry)
            items.append(entry.slices.popleft().item)
            if entry.slices:
                self._enter(entry, now_s)
        self._company = sum(entry.requests for entry in taken)
        return ScheduledBatch(items, trigger, taken[0].key, cells)

    def _due(self, lane: _Lane[Item]) -> tuple[float, Trigger]:
        policy, first = self._policy, lane.first
        if lane.series >= policy.max_series or lane.cells >= policy.max_cells or len(first.slices) > 1:
            return first.arrived_s, "size"
        if policy.adaptive:
            # Expect as much company as the last batch had. Waiting for it saves one batch, so is worth no more.
            if lane.requests >= self._company:
                return first.arrived_s, "idle"
            if self._batch_s < policy.max_wait_s:
                return first.arrived_s + self._batch_s, "idle"
        return first.arrived_s + policy.max_wait_s, "timeout"

    def _enter(self, entry: QueueEntry[Item], now_s: float) -> None:
        lane = self._lanes.get((entry.key, entry.low))
        if lane is None:
            lane = self._lanes[entry.key, entry.low] = _Lane()
        entry.turn_s = now_s + LOW_PRIORITY_DELAY_S * entry.low
        lane.entries[entry] = None
        self._count(lane, entry, 1)

    def _leave(self, lane: _Lane[Item], entry: QueueEntry[Item]) -> None:
        del lane.entries[entry]
        self._count(lane, entry, -1)
        if not lane.entries:
            del self._lanes[entry.key, entry.low]

    def _count(self, lane: _Lane[Item], entry: QueueEntry[Item], sign: int) -> None:
        first = entry.slices[0]
        lane.series += sign * first.series
        lane.cells += sign * first.cells
        lane.requests += sign * entry.requests
        self.depth += sign * entry.requests
        self.bytes += sign * entry.bytes
        self._reckon(lane)

    def _reckon(self, lane: _Lane[Item]) -> None:
        before, lane.reckoned_s = lane.reckoned_s, lane.backlog_s
        self._backlog_s = self._backlog_s + lane.reckoned_s - before if self.depth else 0.0
