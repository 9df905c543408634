"""Small jobs that reach a front end in one iteration of its loop go to the worker as one job, in one message.

The worker has a single core for all front ends, and would otherwise spend it on each request's bookkeeping. No
request is delayed to fill a group. A group is dropped from the queue when the last of its clients has left. If it
fails or is refused, each request is sent again alone, so that a fault stays with the request that caused it.
"""

import asyncio
from functools import partial
from time import monotonic

import msgspec
import numpy as np

from evenstep.core.batch import OutputBuffer
from evenstep.core.limits import BatchPolicy
from evenstep.errors import QueueFullError
from evenstep.ipc.messages import Answer, Done, Failed, Submit
from evenstep.ipc.worker_connection import WorkerConnection
from evenstep.plan.packing import JobGroup, Packable, Packing

_MOST_REQUESTS = 256
_MOST_CELLS = 2**18
_MOST_CELLS_A_MEMBER = 2**12  # a larger job could hold up the others, and gains little from a group

JobResult = tuple[Done, list[OutputBuffer]]


class _Member(msgspec.Struct, eq=False):
    job: Packable
    packing: Packing
    request_id: bytes
    result: asyncio.Future[JobResult]
    group: "RequestGroup | None" = None


class RequestGroup:
    """Requests of one recipe and priority, which the worker sees as one."""

    def __init__(self, worker: WorkerConnection, *, low: bool, is_retry: bool = False) -> None:
        self.members: list[_Member] = []
        self.series = 0
        self.cells = 0
        self._worker = worker
        self._low = low
        self._is_retry = is_retry
        self._number = worker.new_number()
        self._jobs: JobGroup | None = None

    def add(self, member: _Member) -> None:
        member.group = self
        self.members.append(member)

    def send(self) -> None:
        first = self.members[0]
        job = first.job
        packing = first.packing
        if len(self.members) > 1:
            job = self._jobs = JobGroup([each.job for each in self.members], [each.packing for each in self.members])
            packing = job.packing
        submit = Submit(
            number=self._number,
            request_id=first.request_id,
            packing=packing,
            low=self._low,
            sent_s=monotonic(),
            payload=packing.packed(job),
            requests=len(self.members),
            is_retry=self._is_retry,
        )
        self._worker.send(submit, partial(self._on_answer, packing))

    def cancel_if_abandoned(self) -> None:
        if all(member.result.cancelled() for member in self.members):
            self._worker.cancel(self._number)

    def _on_answer(self, packing: Packing, answer: Answer) -> None:
        if isinstance(answer, Failed):
            self._on_failure(answer)
            return
        assert isinstance(answer, Done)
        outputs = packing.split(np.frombuffer(answer.payload, np.uint8))
        for member, own in zip(self.members, self._jobs.split(outputs) if self._jobs else [outputs], strict=True):
            member.group = None  # breaks the reference cycle
            if not member.result.cancelled():
                member.result.set_result((answer, own))

    def _on_failure(self, failure: Failed) -> None:
        for member in self.members:
            member.group = None
            if member.result.cancelled():
                continue
            if len(self.members) == 1:
                member.result.set_exception(failure.error())
            else:
                alone = RequestGroup(self._worker, low=self._low, is_retry=failure.status != QueueFullError.status)
                alone.add(member)
                alone.send()


class RequestGroups:
    """The groups that are forming in this iteration of the loop."""

    def __init__(self, policy: BatchPolicy) -> None:
        self._loop = asyncio.get_running_loop()
        self._most_requests = min(_MOST_REQUESTS, policy.max_requests)
        self._most_series = policy.max_series
        self._most_cells = min(_MOST_CELLS, policy.max_cells)
        self._open: dict[tuple[bytes, bool], RequestGroup] = {}
        """Those that still take members."""
        self._unsent: list[RequestGroup] = []

    async def run(
        self, worker: WorkerConnection, job: Packable, packing: Packing, request_id: bytes, *, low: bool
    ) -> JobResult:
        member = _Member(job, packing, request_id, self._loop.create_future())
        self._group_for(worker, packing, low).add(member)
        try:
            return await member.result
        except asyncio.CancelledError:
            if member.group:
                member.group.cancel_if_abandoned()
            raise

    def _group_for(self, worker: WorkerConnection, packing: Packing, low: bool) -> RequestGroup:
        if len(packing.shapes) > 1 or packing.costs[0] > _MOST_CELLS_A_MEMBER:
            return self._new_group(worker, low)
        series = packing.shapes[0].series
        cells = packing.costs[0]
        group = self._open.get((packing.key, low))
        if (
            group is None
            or len(group.members) == self._most_requests
            or group.series + series > self._most_series
            or group.cells + cells > self._most_cells
        ):
            group = self._open[packing.key, low] = self._new_group(worker, low)
        group.series += series
        group.cells += cells
        return group

    def _new_group(self, worker: WorkerConnection, low: bool) -> RequestGroup:
        if not self._unsent:
            self._loop.call_soon(self._send_all)
        self._unsent.append(RequestGroup(worker, low=low))
        return self._unsent[-1]

    def _send_all(self) -> None:
        groups = self._unsent
        self._unsent = []
        self._open.clear()
        for group in groups:
            group.send()
