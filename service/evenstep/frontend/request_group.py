"""Lone series that arrive in one turn of the loop go to the worker as one message and one packed batch.

The worker has a single core for all front ends, and would otherwise spend it on each request's bookkeeping.
Nothing waits for company here. A convoy leaves the queue when the last of its clients has left. If it fails, its
requests take the general path one by one, so that a fault stays with the request that caused it.
"""

import asyncio
from dataclasses import dataclass, field
from time import monotonic
from typing import NamedTuple

from evenstep.core.batch import BatchShape, OutputBuffer
from evenstep.core.limits import BatchPolicy
from evenstep.errors import UnavailableError, error_from
from evenstep.frontend.worker_connection import WorkerLink
from evenstep.ipc.messages import Done, Failed, Message, Submit
from evenstep.plan.single_series import SingleSeriesJob, pack_together, part_frame

_MOST_REQUESTS, _MOST_CELLS = 256, 2**18


class Arrival(NamedTuple):
    done: Done
    frame: OutputBuffer
    """One request's own."""


@dataclass(slots=True)
class _Convoy:
    number: int
    request_id: bytes
    low: bool
    jobs: list[SingleSeriesJob] = field(default_factory=list)
    arrivals: list[asyncio.Future[Arrival | None]] = field(default_factory=list)
    cells: int = 0

    def submit(self) -> Submit:
        slices, key = [(BatchShape.total([job.shape for job in self.jobs]), self.cells)], self.jobs[0].key
        payload = pack_together(self.jobs)
        return Submit(self.number, self.request_id, key, slices, self.low, monotonic(), payload, 0, len(self.jobs))

    def arrive(self, answer: Message) -> None:
        frames = part_frame(answer.payload, self.jobs) if isinstance(answer, Done) else []
        for index, arrival in enumerate(self.arrivals):
            if arrival.cancelled():
                continue
            if isinstance(answer, Failed) and len(self.jobs) == 1:
                arrival.set_exception(error_from(answer.status, {"detail": answer.detail}))
            else:
                arrival.set_result(Arrival(answer, frames[index]) if isinstance(answer, Done) else None)


class Convoys:
    def __init__(self, link: WorkerLink, policy: BatchPolicy) -> None:
        self._link, self._loop = link, asyncio.get_running_loop()
        self._most_requests = min(_MOST_REQUESTS, policy.max_series, policy.max_requests)
        self._most_cells = min(_MOST_CELLS, policy.max_cells)
        self._forming: dict[tuple[bytes, bool], _Convoy] = {}

    async def run(self, job: SingleSeriesJob, request_id: bytes, *, low: bool) -> Arrival | None:
        """None if the request must go again, alone."""
        convoy = self._forming.get(lane := (job.key, low))
        if convoy and (len(convoy.jobs) == self._most_requests or convoy.cells + job.cost > self._most_cells):
            self._send(convoy)
            convoy = None
        if convoy is None:
            if not self._forming:
                self._loop.call_soon(self._send_all)
            convoy = self._forming[lane] = _Convoy(self._link.new_number(), request_id, low)
        convoy.jobs.append(job)
        convoy.arrivals.append(self._loop.create_future())
        convoy.cells += job.cost
        try:
            return await convoy.arrivals[-1]
        except asyncio.CancelledError:
            if all(each.cancelled() for each in convoy.arrivals):
                self._link.cancel(convoy.number)
            raise

    def _send_all(self) -> None:
        convoys, self._forming = self._forming, {}
        for convoy in convoys.values():
            self._send(convoy)

    def _send(self, convoy: _Convoy) -> None:
        try:
            self._link.send(convoy.number, convoy.submit(), convoy.arrive)
        except UnavailableError as error:
            convoy.arrive(Failed(convoy.number, error.status, str(error)))
