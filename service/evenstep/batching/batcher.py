"""The bounded micro-batcher. It is passed the time, and is asked for a batch only when one could start.

Rules:
- A request belongs to one of three tiers, by how long one of its slices is expected to take. The tiers run side by
  side, so a short request never waits for a long batch. Each of the longer two runs one batch at a time.
- The queue is full at `max_requests` or `max_bytes`, over all tiers.
- A request is also refused if the work ahead of it, in its tier and the shorter ones, would take `max_backlog_s`,
  since work that can only finish past its deadline is wasted. So long requests cannot shut out short ones.
- With nothing ahead of it, a request of any size is taken, or it could never run.
"""

import math
from bisect import bisect_left
from typing import Generic

from evenstep.batching.tier import Item, QueueEntry, ScheduledBatch, Tier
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
        self._tiers = [Tier[Item](policy, longest_s) for longest_s in _LONGEST_BATCH_S]
        self._running_s: dict[int, float] = {}
        """By tier, how long its running batch was expected to take. The short tier is never listed."""

    @property
    def depth(self) -> int:
        short, medium, long = self._tiers
        return short.depth + medium.depth + long.depth

    @property
    def bytes(self) -> int:
        short, medium, long = self._tiers
        return short.bytes + medium.bytes + long.bytes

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
        ahead_s = self._running_s.get(entry.tier, 0.0)
        for tier in self._tiers[: entry.tier + 1]:
            ahead_s += tier.backlog.seconds
        if ahead_s > policy.max_backlog_s:
            return False
        entry.arrived_s = now_s
        self._tiers[entry.tier].enqueue(entry, now_s)
        return True

    def cancel(self, entry: QueueEntry[Item]) -> None:
        """Drop what is left of a request, if anything is."""
        self._tiers[entry.tier].cancel(entry)

    def due_s(self) -> float | None:
        """The earliest time at which `take` gives a batch if nothing more arrives or ends."""
        times = (self._tiers[tier].due_s() for tier in TIERS if tier not in self._running_s)
        return min((time for time in times if time is not None), default=None)

    def take(self, now_s: float) -> ScheduledBatch[Item] | None:
        """A medium or long batch keeps its tier busy until `release`."""
        for tier in (LONG, MEDIUM):
            if self._tiers[tier].depth and tier not in self._running_s and (batch := self._tiers[tier].take(now_s)):
                self._running_s[tier] = batch.seconds
                return batch
        return self._tiers[SHORT].take(now_s)

    def release(self, tier: int) -> None:
        del self._running_s[tier]

    def batch_took(self, batch: ScheduledBatch[Item], seconds: float) -> None:
        tier = self._tiers[batch.tier]
        tier.last_batch_s = seconds
        tier.backlog.batch_took(batch.pipeline, batch.cells, seconds)
