"""The load generator: requests sent for a set time, from other processes."""

import contextlib
import multiprocessing
import subprocess
import sys
from dataclasses import dataclass, replace
from multiprocessing.connection import Connection
from pathlib import Path
from time import monotonic
from typing import Self

import numpy as np

from loadtest.support.sender import UNANSWERED, UNSENT, Load, Record

__all__ = ["UNANSWERED", "UNSENT", "Load", "Outcomes", "Traffic"]
_HEAD_START_S = 0.02


@dataclass(frozen=True)
class Outcomes:
    """The results of a load, with a row for every request that was due. An abandoned one finishes when abandoned."""

    finished_s: np.ndarray
    latency_s: np.ndarray
    """From when the request was due, so that a slow reply cannot hide the requests that it delayed."""
    status: np.ndarray
    """HTTP's, or UNANSWERED or UNSENT."""
    late_s: np.ndarray
    """How long after each arrival the generator handled it. Empty in a closed loop."""
    starved: int
    """Arrivals that found every connection in use."""
    cpu_shares: list[float]
    """Of one core, for each process."""
    samples: list[tuple[int, bytes]]
    """A request's place in the pool, and its whole reply."""

    @classmethod
    def of(cls, records: list[Record]) -> Self:
        due_s, finished_s, status, late_s = (
            np.concatenate([getattr(record, name) for record in records])
            for name in ("due_s", "finished_s", "status", "late_s")
        )
        starved = sum(r.starved for r in records)
        shares = [r.cpu_s / r.elapsed_s for r in records]
        samples = [sample for record in records for sample in record.samples]
        return cls(finished_s, finished_s - due_s, status, late_s, starved, shares, samples)

    def successes_per_second(self, start_s: float, end_s: float) -> float:
        within = (self.status == 200) & (self.finished_s >= start_s) & (self.finished_s < end_s)
        return float(within.sum() / (end_s - start_s))

    def counts(self) -> dict[int, int]:
        return {int(status): int((self.status == status).sum()) for status in np.unique(self.status)}


def start_child(module: str, stack: contextlib.ExitStack) -> Connection:
    """Run a module's `main` in a subprocess. multiprocessing would import the parent's main module there too."""
    parent_end, child_end = multiprocessing.Pipe()
    with child_end:
        child = subprocess.Popen(
            [sys.executable, "-c", f"from {module} import main; main()", str(child_end.fileno())],
            cwd=Path(__file__).parents[2],
            pass_fds=[child_end.fileno()],
            process_group=0,  # so that only the parent gets Ctrl-C
        )
    stack.enter_context(parent_end)
    stack.enter_context(child)
    stack.callback(child.kill)
    return parent_end


class Traffic:
    """A load in progress. It starts once every process is connected, at `start` on the monotonic clock."""

    def __init__(self, load: Load, processes: int = 1) -> None:
        processes = min(processes, load.connections)
        self._outcomes: Outcomes | None = None
        with contextlib.ExitStack() as stack:
            self._senders = [start_child("loadtest.support.sender", stack) for _ in range(processes)]
            for seed, sender in enumerate(self._senders):
                connections, samples = (len(range(seed, n, processes)) for n in (load.connections, load.samples))
                rate = load.rate and load.rate * connections / load.connections
                sender.send((replace(load, connections=connections, rate=rate, samples=samples), seed))
            for sender in self._senders:
                if error := sender.recv():
                    raise error
            self.start = monotonic() + _HEAD_START_S
            for sender in self._senders:
                sender.send(self.start)
            self._children = stack.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error: type[BaseException] | None, *_: object) -> None:
        with self._children:
            if error is None:
                self.outcomes()

    def done(self) -> bool:
        return self._outcomes is not None or all(sender.poll() for sender in self._senders)

    def outcomes(self) -> Outcomes:
        if self._outcomes is None:
            self._outcomes = Outcomes.of([sender.recv() for sender in self._senders])
        return self._outcomes
