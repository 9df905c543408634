"""The steps that every pipeline request takes, whichever route it came by: read, run, reply."""

import asyncio
from collections.abc import AsyncIterator, Iterator
from time import monotonic, perf_counter
from typing import Self

import numpy as np

from evenstep.core.arrays import Array
from evenstep.core.batch import Batch, OutputBuffer
from evenstep.core.table import Result
from evenstep.core.threads import parallel_map
from evenstep.errors import QueueFullError, UnavailableError
from evenstep.formats.media import Chunk
from evenstep.frontend.admission import SMALL_BYTES
from evenstep.frontend.front_end import FrontEnd
from evenstep.frontend.segments import Segment
from evenstep.frontend.worker_connection import WORKER_LOST
from evenstep.http.request import HttpRequest
from evenstep.ipc.messages import Done, Submit, lay_out_slices
from evenstep.plan.config import Pipeline
from evenstep.plan.job import Job
from evenstep.plan.packing import cut_slices
from evenstep.plan.query import Query
from evenstep.plan.single_series import SingleSeriesJob

_HAND_OVER_BYTES = 4 * 2**20
_NOTHING_TO_RUN = Done(0, bytearray(), 0.0, 0.0, 0, "cpu")
_HEADERS = b"%bserver-timing: decode;dur=%.3f, queue;dur=%.3f, compute;dur=%.3f\r\nx-batch-size: %d\r\nx-device: %b\r\n"


class RequestContext:
    """Leaving its `with` gives up the request's share of memory and, on an error, its place in the queue."""

    _held = 0
    _began_s = _decode_s = _encode_s = 0.0
    _done = _NOTHING_TO_RUN
    _segment: Segment | None = None
    """What a large result lies in."""
    _low = False

    def __init__(self, front_end: FrontEnd, exchange: HttpRequest, pipeline: Pipeline) -> None:
        self.front_end, self.exchange, self.pipeline = front_end, exchange, pipeline
        self.number, self._worker = front_end.link.new_number(), front_end.link.worker

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error: object, *_: object) -> None:
        self.front_end.admission.release(self._held)
        if error and self._began_s:
            self.front_end.link.cancel(self.number)

    @property
    def is_large(self) -> bool:
        """Whether the result is, so that encoding it must not hold up the loop."""
        return self._segment is not None

    def hold(self, size: int) -> None:
        if size > self._held:
            self.front_end.admission.grow(self._held, size)
            self._held = size

    def _admit(self, size: int) -> None:
        self.front_end.limits.check_size(size)
        self.hold(size)

    async def read(self) -> bytes:
        front_end = self.front_end
        front_end.limits.check_size(self.exchange.body.declared)
        front_end.link.require_worker()
        if front_end.metrics.of_worker("queue_full"):
            raise QueueFullError("the queue is full; retry shortly")
        body = await self.exchange.read(self._admit)
        self._worker, self._began_s = front_end.link.worker, perf_counter()
        return body

    def obey(self, query: Query) -> None:
        """Take the request's priority, and start its deadline."""
        longest_ms, self._low = self.front_end.settings.timeout_ms, query.options.priority == "low"
        self.exchange.allow(min(query.options.timeout_ms or longest_ms, longest_ms))

    async def run(self, job: Job) -> Result:
        """Slice a job, pack it, wait, and view the frames that come back."""
        policy, resident, widths = self.front_end.policy, job.readings is None, job.layout.recipe.widths
        cuts = cut_slices(job.costs(), policy.max_series, policy.max_cells)
        if not cuts:  # every series was skipped
            return job.result([], [])
        parts = [part for part, _ in cuts]
        shapes = [job.shape(part)._replace(readings=0) if resident else job.shape(part) for part in parts]
        batches, frames = lay_out_slices(shapes, widths)
        size = batches[-1].stop + frames[-1].stop
        self.hold(size)

        def pack(buffer: Array) -> None:
            pieces = list(zip(parts, batches, shapes, strict=True))
            parallel_map(lambda p: job.pack(p[0], Batch.over(buffer[p[1]], p[2], widths)), pieces)
            job.readings = None

        # Long ids can make a large reply of a small result.
        if size + sum(shape.rows for shape in shapes) * max(map(len, job.summary.ids)) // 16 <= SMALL_BYTES:
            pack(np.frombuffer(payload := bytearray(batches[-1].stop), np.uint8))
        else:
            payload, self._segment = bytearray(), await self.front_end.segments.take(size)
            await asyncio.to_thread(lambda segment: pack(segment.bytes), self._segment)
        if resident and self.front_end.link.worker is not self._worker:  # which took the readings with it
            raise UnavailableError(WORKER_LOST)

        slices = [(shape, cells) for shape, (_, cells) in zip(shapes, cuts, strict=True)]
        self._decoded(here=not resident)
        place = self._segment.number if self._segment else 0
        submit = Submit(self.number, self.exchange.id, job.layout.key, slices, self._low, monotonic(), payload, place)
        done = await self.front_end.link.call(self.number, submit, self._segment)
        assert isinstance(done, Done)
        self._done, self._began_s = done, perf_counter()
        target = self._segment.bytes[batches[-1].stop :] if self._segment else np.frombuffer(done.payload, np.uint8)
        return job.result(
            parts, [OutputBuffer.over(target[at], e, widths) for at, e in zip(frames, shapes, strict=True)]
        )

    async def run_lone(self, job: SingleSeriesJob) -> bytes | None:
        """The reply's body, or None if the request must take the general path."""
        self.hold(job.size)
        self._decoded(here=True)
        arrival = await self.front_end.convoys.run(job, self.exchange.id, low=self._low)
        self._began_s = perf_counter()
        if arrival is None:
            return None
        self._done = arrival.done
        return job.reply(arrival.frame)

    def _decoded(self, *, here: bool) -> None:
        self._decode_s = perf_counter() - self._began_s
        if here:
            self.front_end.metrics.observe(("stage_seconds", self.pipeline.name, "cpu", "decode"), self._decode_s)

    def reply(self, headers: bytes, body: bytes) -> None:
        self._encoded(perf_counter() - self._began_s)
        self.exchange.reply(200, self._with_timing(headers), body)

    async def stream(self, headers: bytes, chunks: Iterator[Chunk]) -> None:
        """Reply with a result as it is encoded: a large one off the loop, a few megabytes at a time."""
        if self._segment is None:
            self.reply(headers, b"".join(chunks))
            return
        await self.exchange.stream(self._with_timing(headers), self._off_the_loop(chunks))
        self.front_end.segments.give_back(self._segment)

    async def _off_the_loop(self, chunks: Iterator[Chunk]) -> AsyncIterator[list[Chunk]]:
        def take() -> list[Chunk]:
            began, taken, size = perf_counter(), list[Chunk](), 0
            while size < _HAND_OVER_BYTES and (chunk := next(chunks, None)) is not None:
                taken.append(chunk)
                size += len(chunk)
            self._encode_s += perf_counter() - began
            return taken

        loop = asyncio.get_running_loop()
        ahead = loop.run_in_executor(None, take)
        try:
            while taken := await ahead:
                ahead = loop.run_in_executor(None, take)  # encoded while this part is sent
                yield taken
        finally:
            ahead.cancel()
        self._encoded(self._encode_s)

    def _encoded(self, seconds: float) -> None:
        self.front_end.metrics.observe(("stage_seconds", self.pipeline.name, "cpu", "encode"), seconds)

    def _with_timing(self, headers: bytes) -> bytes:
        done = self._done
        times_ms = self._decode_s * 1e3, done.queue_s * 1e3, done.compute_s * 1e3
        return _HEADERS % (headers, *times_ms, done.batch_size, done.device.encode())
