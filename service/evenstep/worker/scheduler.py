"""The batcher, fed from the sockets.

The executor reads them itself whenever it waits, because waking a second thread costs more than a small batch.
During a long batch a background thread reads them, so that requests are still counted, refused and cancelled.
"""

import math
import socket
import threading
from collections.abc import Callable
from time import monotonic

from evenstep.batching.batcher import Batcher
from evenstep.batching.tier import QueueEntry, ScheduledBatch, TierKey
from evenstep.core.limits import BatchPolicy
from evenstep.core.threads import usable_cores
from evenstep.ipc.poller import Poller
from evenstep.metrics.shared import SharedMetrics
from evenstep.worker.pending import QueueItem

# A core that sleeps loses its caches, which costs a small request more than its work. With cores to spare, the
# executor polls without sleeping for a moment after each batch.
_BUSY_POLL_S = 0.001 if usable_cores() >= 4 else 0.0
_BACKGROUND_POLLS = 8


class Scheduler:
    """The queue and the poller that fills it, under one lock. Socket callbacks run with that lock held."""

    def __init__(self, policy: BatchPolicy, metrics: SharedMetrics) -> None:
        self._batcher: Batcher[QueueItem] = Batcher(policy)
        self._metrics = metrics
        self.policy = policy
        self.poller = Poller()
        self.lock = threading.RLock()
        self.polled_s = -math.inf
        """When the executor last read the sockets."""
        self._is_woken = False
        self._wake_sender, self._wake_receiver = socket.socketpair()
        self.poller.add_reader(self._wake_receiver.fileno(), lambda: self._wake_receiver.recv(64))

    def offer(self, entry: QueueEntry[QueueItem]) -> bool:
        """For a socket's callback. False if the queue is full."""
        return self._batcher.offer(entry, monotonic())

    def cancel(self, entry: QueueEntry[QueueItem]) -> None:
        with self.lock:
            self._batcher.cancel(entry)
            entry.slices.clear()

    def batch_took(self, batch: ScheduledBatch[QueueItem], seconds: float) -> None:
        with self.lock:
            self._batcher.batch_took(batch, seconds)

    def release(self, tier: TierKey) -> None:
        with self.lock:
            self._batcher.release(tier)

    def wake(self) -> None:
        """Make `take` return, now or when it is next called. Any thread may call this."""
        self._is_woken = True
        self._wake_sender.send(b"\0")

    def take(self, unless: Callable[[], bool] | None) -> ScheduledBatch[QueueItem] | None:
        """Wait for a batch, for `wake`, or for `unless` to hold. A GPU cannot wake it, so with `unless` it spins."""
        with self.lock:
            sleep_from_s = math.inf if unless else monotonic() + _BUSY_POLL_S
            timeout_s: float | None = 0
            while not (self._is_woken or (unless and unless())):
                self.poller.poll(timeout_s)
                self.polled_s = now_s = monotonic()
                batch = self._batcher.take(now_s)
                self._publish_depth()
                if batch:
                    return batch
                if now_s >= sleep_from_s:
                    due_s = self._batcher.due_s()
                    timeout_s = None if due_s is None else max(due_s - now_s, 0)
            self._is_woken = False
            return None

    def poll_in_background(self) -> None:
        """Read the sockets, unless the executor is doing so."""
        if self.lock.acquire(blocking=False):
            try:
                for _ in range(_BACKGROUND_POLLS):
                    if not self.poller.poll(0):
                        break
                self._publish_depth()
            finally:
                self.lock.release()

    def _publish_depth(self) -> None:
        self._metrics.set("queue_depth", self._batcher.depth)
        self._metrics.set("queue_full", self._batcher.full)
