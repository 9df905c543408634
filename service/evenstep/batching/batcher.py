"""The bounded micro-batcher. It is passed the time, and is asked for a batch only when one could start.

Rules:
- A request belongs to one of three tiers, by how long one of its slices is expected to take. The tiers run side by
  side, so a short request never waits for a long batch. Each of the longer two runs one batch at a time.
- A pipeline whose model runs on the CPU at an unknown cost has a tier of its own, which runs one batch at a time. Its
  next batch starts after the short requests that came during its last, in case that one kept them from running.
- The queue is full at `max_requests` or `max_bytes`, over all tiers.
- A request is also refused if the work ahead of it, in its tier and the shorter ones, would take `max_backlog_s`,
  since work that can only finish past its deadline is wasted. So long requests cannot shut out short ones.
  A pipeline's own tier counts only for that pipeline.
- With nothing ahead of it, a request of any size is taken, or it could never run.
"""

import math
from bisect import bisect_left
from typing import Generic

from evenstep.batching.tier import Item, QueueEntry, ScheduledBatch, Tier, TierKey
from evenstep.core.limits import BatchPolicy

SHORT, MEDIUM, LONG = TIERS = range(3)
_LONGEST_SLICE_S = (0.002, 0.1)
"""In the short and the medium tier."""
# Short requests merge as far as the policy allows. A long one runs alone, so that it stops when its client leaves.
_LONGEST_BATCH_S = (math.inf, _LONGEST_SLICE_S[MEDIUM], 0.0)


def tier_for(slice_s: float) -> int:
    return bisect_left(_LONGEST_SLICE_S, slice_s)


class Batcher(Generic[Item]):
    """A bounded queue that gives batches in place of single requests."""

    def __init__(self, policy: BatchPolicy) -> None:
        self._policy = policy
        self._tiers: dict[TierKey, Tier[Item]] = {key: Tier(policy, _LONGEST_BATCH_S[key]) for key in TIERS}
        self._running_s: dict[TierKey, float] = {}
        """By tier, how long its running batch was expected to take. The short tier is never listed."""
        self._waiting_pipelines: set[str] = set()
        """Those whose own tier holds requests."""
        self._free_since_s: dict[TierKey, float] = {}
        """For a pipeline's tier: when a batch was first asked for, after its last one."""
        self.depth = 0
        self.bytes = 0

    @property
    def full(self) -> bool:
        """Whether any request would be refused."""
        return (
            self.depth >= self._policy.max_requests or self._tiers[SHORT].backlog.seconds > self._policy.max_backlog_s
        )

    def offer(self, entry: QueueEntry[Item], now_s: float) -> bool:
        """False if it is refused."""
        policy = self._policy
        depth = self.depth
        if depth and (depth + entry.requests > policy.max_requests or self.bytes + entry.bytes > policy.max_bytes):
            return False
        key = entry.tier
        if key not in self._tiers:
            self._tiers[key] = Tier(policy, math.inf)
        ahead_s = self._running_s.get(key, 0.0)
        for ahead in (key,) if isinstance(key, str) else TIERS[: key + 1]:
            ahead_s += self._tiers[ahead].backlog.seconds
        if ahead_s > policy.max_backlog_s:
            return False
        entry.arrived_s = now_s
        self._tiers[key].enqueue(entry, now_s)
        self.depth += entry.requests
        self.bytes += entry.bytes
        if isinstance(key, str):
            self._waiting_pipelines.add(key)
        return True

    def cancel(self, entry: QueueEntry[Item]) -> None:
        """Drop what is left of a request, if anything is."""
        if tier := self._tiers.get(entry.tier):
            depth = tier.depth
            size = tier.bytes
            tier.cancel(entry)
            self._count_removed(entry.tier, depth - tier.depth, size - tier.bytes)

    def due_s(self) -> float | None:
        """The earliest time at which `take` gives a batch if nothing more arrives or ends."""
        if not self.depth:
            return None
        keys = (*TIERS, *self._waiting_pipelines)
        times = (self._tiers[key].due_s() for key in keys if key not in self._running_s)
        return min((time for time in times if time is not None), default=None)

    def take(self, now_s: float) -> ScheduledBatch[Item] | None:
        """A batch of any but the short tier keeps its tier busy until `release`."""
        if not self.depth:
            return None
        for key in (LONG, MEDIUM):
            if self._tiers[key].depth and key not in self._running_s and (batch := self._take_from(key, now_s)):
                return batch
        return self._take_from(self._next_turn(now_s) if self._waiting_pipelines else SHORT, now_s)

    def release(self, tier: TierKey) -> None:
        del self._running_s[tier]
        self._free_since_s.pop(tier, None)

    def batch_took(self, batch: ScheduledBatch[Item], seconds: float) -> None:
        tier = self._tiers[batch.tier]
        tier.last_batch_s = seconds
        tier.backlog.batch_took(batch.pipeline, batch.cells, seconds)

    def _next_turn(self, now_s: float) -> TierKey:
        """The short tier or a pipeline's, whichever has waited longest."""
        chosen: TierKey = SHORT
        earliest_s = self._tiers[SHORT].next_enqueued_s(now_s)
        for key in self._waiting_pipelines:
            if key not in self._running_s and (enqueued_s := self._tiers[key].next_enqueued_s(now_s)) is not None:
                since_s = max(enqueued_s, self._free_since_s.setdefault(key, now_s))
                if earliest_s is None or since_s < earliest_s:
                    chosen = key
                    earliest_s = since_s
        return chosen

    def _take_from(self, key: TierKey, now_s: float) -> ScheduledBatch[Item] | None:
        tier = self._tiers[key]
        depth = tier.depth
        size = tier.bytes
        batch = tier.take(now_s)
        if batch:
            self._count_removed(key, depth - tier.depth, size - tier.bytes)
            if key != SHORT:
                self._running_s[key] = batch.seconds
        return batch

    def _count_removed(self, key: TierKey, requests: int, size: int) -> None:
        self.depth -= requests
        self.bytes -= size
        if isinstance(key, str) and not self._tiers[key].depth:
            self._waiting_pipelines.discard(key)
