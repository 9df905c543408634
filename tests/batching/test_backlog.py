import socket
from collections import deque

from evenstep.batching.batcher import Policy, Slice, Ticket
from evenstep.metrics.board import WORKER_ROW, Board
from evenstep.worker.backlog import Backlog


def test_while_a_batch_runs_it_reads_on_and_gives_the_next():
    backlog, (near, far) = Backlog(Policy(), Board([], 1, WORKER_ROW)), socket.socketpair()
    backlog.poller.add_reader(near.fileno(), lambda: backlog.offer(Ticket("k", deque([Slice(1, 1, near.recv(9))]), 1)))
    looks = []

    def is_done():
        looks.append(None)
        if len(looks) == 3:
            far.send(b"next")
        return len(looks) == 9

    with near, far:
        assert (backlog.take(unless=is_done).items, len(looks)) == ([b"next"], 3)
        assert (backlog.take(unless=is_done), len(looks)) == (None, 9)
