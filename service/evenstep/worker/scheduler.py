"""The batcher, fed from the sockets.

The executor reads them itself whenever it waits, because waking a second thread costs more than a small batch.
During a long batch another thread stands in, so that requests are still counted, refused and cancelled.
"""

import math
import threading
from collections.abc import Callable
from dataclasses import dataclass
from time import monotonic
from typing import Any

import msgspec

from evenstep.batching.batcher import Batcher, QueueEntry, ScheduledBatch
from evenstep.core.limits import BatchPolicy
from evenstep.core.threads import usable_cores
from evenstep.ipc.channel import Channel
from evenstep.ipc.messages import Submit
from evenstep.ipc.poller import Poller
from evenstep.metrics.shared import SharedMetrics
from evenstep.plan.recipe import Recipe
from evenstep.runtime.batch_slice import BatchReport, BatchSlice

# A core that sleeps loses its caches, which costs a small request more than its work. With cores to spare, the
# executor keeps looking for a moment after each batch.
_STAY_AWAKE_S = 0.001 if usable_cores() >= 4 else 0.0

_STAND_IN_ROUNDS = 8


class Request(msgspec.Struct, eq=False, gc=False):
    """The owner of some `BatchSlice`. Their cycle ends when its ticket's slices are taken or dropped."""

    submit: Submit
    channel: Channel
    pending: dict[int, "Request | DecodeTask"]
    """Its front end's unanswered requests."""
    recipe: Recipe
    entry: "QueueEntry[Item]"
    works_left: int
    holds: Any
    """The segment, which must stay mapped and pinned while the GPU may still copy to it."""
    reply: bytearray = bytearray()
    started_s: float = 0.0
    batch_size: int = 0
    device: str = ""

    @property
    def number(self) -> int:
        return self.submit.number

    @property
    def wanted(self) -> bool:
        return self.submit.number in self.pending

    def claim(self) -> bool:
        """Take the duty of answering. False if the request was cancelled or has been answered."""
        return self.pending.pop(self.submit.number, None) is not None


@dataclass(slots=True, eq=False)
class DecodeTask:
    """A request's work on the GPU that is no batch. It takes its turn in the queue, and runs alone."""

    number: int
    pipeline: str
    entry: "QueueEntry[Item]"
    run: Callable[[], BatchReport]


Item = BatchSlice | DecodeTask


class Scheduler:
    def __init__(self, policy: BatchPolicy, metrics: SharedMetrics) -> None:
        self.poller, self._metrics = Poller(), metrics
        self._batcher: Batcher[Item] = Batcher(policy)
        self.turn = threading.RLock()

    def offer(self, entry: QueueEntry[Item]) -> bool:
        """For a socket's callback, which already has the turn."""
        return self._batcher.offer(entry, monotonic())

    def cancel(self, entry: QueueEntry[Item]) -> None:
        with self.turn:
            self._batcher.cancel(entry)
            entry.slices.clear()

    def batch_took(self, cut: ScheduledBatch[Item], seconds: float) -> None:
        with self.turn:
            self._batcher.batch_took(cut.key, cut.cells, seconds)

    def take(self, unless: Callable[[], bool] | None) -> ScheduledBatch[Item] | None:
        """Wait for a batch, or for `unless` to hold. A GPU cannot wake the poller, so it is asked without pause."""
        with self.turn:
            awake_until = math.inf if unless else monotonic() + _STAY_AWAKE_S
            timeout_s: float | None = 0
            while not (unless and unless()):
                self.poller.poll(timeout_s)
                cut = self._batcher.take(now := monotonic())
                self._publish()
                if cut:
                    return cut
                if now >= awake_until:
                    due = self._batcher.due_s()
                    timeout_s = None if due is None else max(due - now, 0)
            return None

    def _publish(self) -> None:
        self._metrics.set("queue_depth", self._batcher.depth)
        self._metrics.set("queue_full", self._batcher.full)

    def stand_in(self) -> None:
        """Read the sockets in the executor's place, if it is busy."""
        if self.turn.acquire(blocking=False):
            try:
                for _ in range(_STAND_IN_ROUNDS):
                    if not self.poller.poll(0):
                        break
                self._publish()
            finally:
                self.turn.release()
