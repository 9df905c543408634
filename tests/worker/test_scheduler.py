import socket
from collections import deque

from evenstep.batching.tier import QueuedSlice, QueueEntry
from evenstep.core.limits import BatchPolicy
from evenstep.metrics.table import WORKER_ROW
from evenstep.worker.scheduler import Scheduler
from tests.support.metrics import metrics_for


def test_while_a_batch_runs_it_reads_on_and_gives_the_next():
    scheduler = Scheduler(BatchPolicy(), metrics_for([WORKER_ROW])[1])
    near, far = socket.socketpair()
    checks = []

    def receive():
        scheduler.offer(QueueEntry("k", deque([QueuedSlice(1, 1, near.recv(9))]), 1))

    def is_done():
        checks.append(None)
        if len(checks) == 3:
            far.send(b"next")
        return len(checks) == 9

    scheduler.poller.add_reader(near.fileno(), receive)
    with near, far:
        assert (scheduler.take(unless=is_done).items, len(checks)) == ([b"next"], 3)
        assert (scheduler.take(unless=is_done), len(checks)) == (None, 9)
