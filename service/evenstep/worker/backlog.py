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

from evenstep.batching.batcher import Batcher, Cut, Policy, Ticket
from evenstep.metrics.board import Board
from evenstep.pipeline.recipe import Recipe
from evenstep.pipeline.work import Report, Work
from evenstep.threads import usable_cores
from evenstep.worker.channel import Channel
from evenstep.worker.messages import Submit
from evenstep.worker.poller import Poller

# A core that sleeps loses its caches, which costs a small request more than its work. With cores to spare, the
# executor keeps looking for a moment after each batch.
_STAY_AWAKE_S = 0.001 if usable_cores() >= 4 else 0.0

_STAND_IN_ROUNDS = 8


class Request(msgspec.Struct, eq=False, gc=False):
    """The owner of some `Work`. Their cycle ends when its ticket's slices are taken or dropped."""

    submit: Submit
    channel: Channel
    pending: dict[int, "Request | Chore"]
    """Its front end's unanswered requests."""
    recipe: Recipe
    ticket: "Ticket[Item]"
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
class Chore:
    """A request's work on the GPU that is no batch. It takes its turn in the queue, and runs alone."""

    number: int
    pipeline: str
    ticket: "Ticket[Item]"
    run: Callable[[], Report]


Item = Work | Chore


class Backlog:
    def __init__(self, policy: Policy, board: Board) -> None:
        self.poller, self._board = Poller(), board
        self._batcher: Batcher[Item] = Batcher(policy)
        self.turn = threading.RLock()

    def offer(self, ticket: Ticket[Item]) -> bool:
        """For a socket's callback, which already has the turn."""
        return self._batcher.offer(ticket, monotonic())

    def cancel(self, ticket: Ticket[Item]) -> None:
        with self.turn:
            self._batcher.cancel(ticket)
            ticket.slices.clear()

    def batch_took(self, cut: Cut[Item], seconds: float) -> None:
        with self.turn:
            self._batcher.batch_took(cut.key, cut.cells, seconds)

    def take(self, unless: Callable[[], bool] | None) -> Cut[Item] | None:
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
        self._board.set("queue_depth", self._batcher.depth)
        self._board.set("queue_full", self._batcher.full)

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
