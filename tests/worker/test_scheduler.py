import socket
from collections import deque

from evenstep.batching.batcher import QueueEntry, Slice
from evenstep.core.limits import BatchPolicy
from evenstep.metrics.shared import WORKER_ROW, SharedMetrics
from evenstep.worker.scheduler import Scheduler


def test_while_a_batch_runs_it_reads_on_and_gives_the_next():
    backlog, (near, far) = Scheduler(BatchPolicy(), SharedMetrics([], 1, WORKER_ROW)), socket.socketpair()
    backlog.poller.add_reader(
        near.fileno(), lambda: backlog.offer(QueueEntry("k", deque([Slice(1, 1, near.recv(9))]), 1))
    )
    looks = []

    def is_done():
        looks.append(None)
        if len(looks) == 3:
            far.send(b"next")
        return len(looks) == 9

    with near, far:
        assert (backlog.take(unless=is_done).items, len(looks)) == ([b"next"], 3)
        assert (backlog.take(unless=is_done), len(looks)) == (None, 9)
