"""Having the worker compute a stream's rows."""

import asyncio
import secrets
from collections.abc import Awaitable, Callable, Iterator
from time import monotonic

import numpy as np

from evenstep.core.arrays import Ints, groups, offsets_of, ranges
from evenstep.core.batch import OutputBuffer
from evenstep.core.limits import BatchPolicy
from evenstep.errors import ModelError
from evenstep.ipc.messages import Done, Submit
from evenstep.ipc.worker_connection import WorkerConnection, worker_lost
from evenstep.models.model import StateRef
from evenstep.plan.job import Job
from evenstep.plan.packing import Packing
from evenstep.streams.jobs import RowRanges, make_job
from evenstep.streams.plan import Plan
from evenstep.streams.ragged import Ragged

PAGE_SLOTS = 8192
"""The worker's states grow a page at a time, so that growing never needs room for two copies of them all."""
MOST_STEPS = 200
"""For more new cells than this, it is quicker to run the detector over a series' history."""
_JOB_CELLS = 2**20
_CELLS_A_STEP = 16  # in cost
_JOBS_AT_ONCE = 3
_MOST_CELLS_PACKED_ON_THE_LOOP = 2**17
_ONE_SLICE = BatchPolicy(max_series=PAGE_SLOTS, max_cells=2**62)

Source = Callable[[Ints], Awaitable[Ragged]]
"""From some series' positions among those being scored, their readings."""


class Scorer:
    """Runs one stream's jobs. A caller waits for one call to end before it makes the next."""

    def __init__(self, plan: Plan, stream: int, worker: Callable[[], WorkerConnection]) -> None:
        self._plan = plan
        self._stream = stream
        self._worker = worker
        self._epoch = secrets.randbits(62)
        self._pages: set[int] = set()
        self._crashed_starts: dict[int, int] = {}
        """By slot, the first cell of its last job on which a worker died."""
        self.device = "cpu"
        """Where the last job ran."""

    async def score(self, wanted: RowRanges, has_state: np.ndarray, tails: Source, histories: Source) -> OutputBuffer:
        """The rows of every series, in order. The detector steps on from a state where it has one."""
        widths = self._plan.layout.recipe.widths
        counts = wanted.counts
        offsets = offsets_of(counts)
        out = OutputBuffer(
            np.zeros(len(counts), np.bool_),  # whether the worker found a state stale
            np.empty((widths.numbers, offsets[-1])),
            np.empty((widths.flags, offsets[-1]), np.bool_),
        )
        if not self._plan.ring_cells:
            await self._run(wanted, np.flatnonzero(counts), tails, offsets, out, rebuilds=False)
            return out
        steps = has_state & (counts <= MOST_STEPS)
        await self._run(wanted, np.flatnonzero(steps & (counts > 0)), tails, offsets, out, rebuilds=False)
        rebuilt = np.flatnonzero((~steps | out.series_stats) & (counts > 0))
        await self._run(wanted, rebuilt, histories, offsets, out, rebuilds=True)
        return out

    async def free_states(self) -> None:
        """The job that says so needs a series, so it has one empty cell."""
        zero = np.zeros(1, np.int64)
        wanted = RowRanges(zero, zero, zero, zero + 1)
        readings = Ragged.empty(1, len(self._plan.columns))
        while self._pages:
            state = StateRef((self._stream, self._pages.pop()), self._epoch, 0, self._plan.ring_cells, False)
            await self._submit(*self._pack(wanted, readings, state))

    async def _run(
        self, wanted: RowRanges, chosen: Ints, source: Source, offsets: Ints, out: OutputBuffer, *, rebuilds: bool
    ) -> None:
        if not len(chosen):
            return
        jobs = self._cut(wanted, chosen, rebuilds=rebuilds)
        errors: list[Exception] = []

        async def run_jobs() -> None:
            try:
                while not errors and (job := next(jobs, None)):
                    await self._run_job(wanted, *job, source, offsets, out)
            except Exception as error:
                errors.append(error)

        # None is cancelled when another fails, since it could still write to a state after the next call has begun.
        await asyncio.gather(*(run_jobs() for _ in range(_JOBS_AT_ONCE)))
        if errors:
            raise errors[0]

    def _cut(self, wanted: RowRanges, chosen: Ints, *, rebuilds: bool) -> Iterator[tuple[Ints, StateRef | None]]:
        plan = self._plan
        lookback = np.minimum(wanted.start - wanted.first, (plan.history if rebuilds else plan.tail).cells)
        costs = lookback + wanted.counts * (_CELLS_A_STEP if plan.ring_cells and not rebuilds else 1)
        for group in groups(wanted.slots[chosen] // PAGE_SLOTS):
            members = chosen[group]
            state = None
            if plan.ring_cells:
                page, highest = divmod(int(wanted.slots[members].max()), PAGE_SLOTS)
                self._pages.add(page)
                state = StateRef(
                    (self._stream, page), self._epoch, 1 << highest.bit_length(), plan.ring_cells, rebuilds
                )
            cuts = np.flatnonzero(np.diff(costs[members].cumsum() * len(plan.values) // _JOB_CELLS)) + 1
            for positions in np.split(members, cuts):
                yield positions, state

    async def _run_job(
        self,
        wanted: RowRanges,
        positions: Ints,
        state: StateRef | None,
        source: Source,
        offsets: Ints,
        out: OutputBuffer,
    ) -> None:
        own = wanted[positions]
        readings = await source(positions)
        if len(readings.times) + own.counts.sum() > _MOST_CELLS_PACKED_ON_THE_LOOP:
            packed = await asyncio.to_thread(self._pack, own, readings, state)
        else:
            packed = self._pack(own, readings, state)
        del readings
        try:
            output = await self._submit(*packed)
        except ModelError as error:
            if error.code == "worker_crashed" and not self._crashed_again(own):
                raise worker_lost() from None
            raise
        if positions[-1] - positions[0] == len(positions) - 1:
            rows: slice | Ints = slice(offsets[positions[0]], offsets[positions[-1] + 1])
        else:
            rows = ranges(offsets[positions], own.counts)
        out.numbers[:, rows] = output.numbers
        out.flags[:, rows] = output.flags
        if state:
            out.series_stats[positions] = output.series_stats[-1]

    def _crashed_again(self, wanted: RowRanges) -> bool:
        """A worker may be killed from outside. So cells are left unscored only if one dies on them twice."""
        starts = dict(zip(wanted.slots.tolist(), wanted.start.tolist(), strict=True))
        is_again = not starts.items().isdisjoint(self._crashed_starts.items())
        self._crashed_starts |= starts
        return is_again

    def _pack(self, wanted: RowRanges, readings: Ragged, state: StateRef | None) -> tuple[Packing, bytearray]:
        return pack(make_job(self._plan, wanted, readings, state, wanted.slots % PAGE_SLOTS))

    async def _submit(self, packing: Packing, payload: bytearray) -> OutputBuffer:
        done = await submit(self._worker(), packing, payload)
        self.device = done.device
        (output,) = packing.split(np.frombuffer(done.payload, np.uint8))
        return output


def pack(job: Job) -> tuple[Packing, bytearray]:
    packing = job.packing(_ONE_SLICE)
    return packing, packing.packed(job)


async def submit(worker: WorkerConnection, packing: Packing, payload: bytearray) -> Done:
    done = await worker.call(Submit(worker.new_number(), b"stream", packing, False, monotonic(), payload))
    assert isinstance(done, Done)
    return done
