"""One pipeline request's state, and the steps that touch the client or the worker."""

import asyncio
from collections.abc import Iterable, Iterator
from time import monotonic, perf_counter
from typing import Self

import msgspec

from evenstep.core.batch import OutputBuffer
from evenstep.errors import QueueFullError
from evenstep.frontend.admission import SMALL_BYTES, Reservation
from evenstep.frontend.front_end import FrontEnd
from evenstep.frontend.generation import version_header
from evenstep.frontend.offload import on_thread
from evenstep.http.request import HttpRequest
from evenstep.http.writer import Chunk
from evenstep.ipc.messages import Done, Submit
from evenstep.ipc.shared_memory import Segment
from evenstep.ipc.worker_connection import WorkerConnection
from evenstep.plan.config import Pipeline
from evenstep.plan.job import Job
from evenstep.plan.packing import Packing
from evenstep.plan.query import Query
from evenstep.plan.single_series import SingleSeriesJob
from evenstep.streams.calls import Append, Appended

AnyJob = Job | SingleSeriesJob

PART_BYTES = 4 * 2**20
_FEW_REQUESTS = 8
_NOTHING_RAN = Done(0, bytearray(), 0.0, 0.0, 0, "cpu")
_HEADERS = b"%bserver-timing: decode;dur=%.3f, queue;dur=%.3f, compute;dur=%.3f\r\nx-batch-size: %d\r\nx-device: %b\r\n"


class Reply(msgspec.Struct, gc=False):
    """A successful reply's header lines, and its body, which may be encoded as it is iterated."""

    headers: bytes
    chunks: Iterable[Chunk]


class RequestContext:
    """What one request holds: a share of the memory budget, a place in the queue and a segment. `with` frees them."""

    def __init__(self, front_end: FrontEnd, request: HttpRequest, pipeline: Pipeline) -> None:
        self.front_end = front_end
        self.request = request
        self.pipeline = pipeline
        self.generation = front_end.generation
        self.reservation = Reservation(front_end.admission)
        self._metrics = front_end.metrics.pipeline(pipeline.name)
        self.is_under_load = request.connection.running_handlers > _FEW_REQUESTS
        self.low = False
        """Whether its priority is."""
        self.decoded_by_worker = False
        """If so, the worker has recorded the decode stage."""
        self._stage_began_s = 0.0
        self._decode_s = 0.0
        self._done = _NOTHING_RAN
        self._segment: Segment | None = None
        self._call: tuple[WorkerConnection, int] | None = None

    def __enter__(self) -> Self:
        self.generation.users += 1
        return self

    def __exit__(self, error: object, *_: object) -> None:
        self.reservation.release()
        if error:
            self.cancel_call()
        elif self._segment:  # after an error, the worker or a thread may still write to it
            self.front_end.segments.release(self._segment)
        self.generation.leave()

    def apply_deadline(self, query: Query) -> None:
        """Start the request's deadline, and take its priority."""
        longest_ms = self.front_end.settings.timeout_ms
        self.request.set_timeout(min(query.options.timeout_ms or longest_ms, longest_ms))
        self.low = query.options.priority == "low"

    async def let_others_catch_up(self) -> None:
        """Let the other ready requests run as far as this one has. The wait counts in no stage.

        A stage that runs for many requests in a row keeps its code in the CPU's caches.
        """
        self._stage_began_s -= perf_counter()
        await asyncio.sleep(0)
        self._stage_began_s += perf_counter()

    # Reading.

    async def read_body(self) -> bytes:
        """What is sure to be refused is refused first, so that its body is never held."""
        front_end = self.front_end
        front_end.limits.check_size(self.request.body.declared)
        if self.generation.require_worker().status("queue_full"):
            raise QueueFullError("the queue is full; retry shortly")
        body = await self.request.read(self._on_body_size)
        self._stage_began_s = perf_counter()
        return body

    def _on_body_size(self, size: int) -> None:
        if size != self.request.body.declared:
            self.front_end.limits.check_size(size)
        self.reservation.charge(size)

    # Running.

    async def run(self, job: AnyJob, packing: Packing) -> list[OutputBuffer]:
        """Pack the job and wait for the worker. A small job crosses in a message, and a large one in a segment."""
        if not packing.shapes:
            return []
        if packing.input_bytes + packing.output_bytes <= SMALL_BYTES and self._call is None:
            self._end_decoding()
            worker = self.generation.require_worker()
            self._done, outputs = await self.generation.groups.run(worker, job, packing, self.request.id, low=self.low)
        else:
            self._done, outputs = await self._run_in_segment(job, packing)
        self._stage_began_s = perf_counter()
        return outputs

    async def _run_in_segment(self, job: AnyJob, packing: Packing) -> tuple[Done, list[OutputBuffer]]:
        segment = self._segment = await self.front_end.segments.take(packing.input_bytes + packing.output_bytes)
        await on_thread(self.reservation, packing.pack, job, segment.bytes)
        job.free_readings()
        self._end_decoding()
        worker, number = self.worker_call()
        submit = Submit(number, self.request.id, packing, self.low, monotonic(), segment=segment.number)
        done = await worker.call(submit, segment)
        assert isinstance(done, Done)
        return done, packing.split(segment.bytes[packing.input_bytes :])

    async def append(self, call: Append) -> Appended:
        """As `run`, for the stream process."""
        self._end_decoding()
        began_s = perf_counter()
        appended = await self.front_end.streams.call(call)
        self._stage_began_s = perf_counter()
        self._done = Done(0, bytearray(), 0.0, self._stage_began_s - began_s, len(call.readings.ids), appended.device)
        self.request.added_headers += version_header(appended.version)
        return appended

    def worker_call(self) -> tuple[WorkerConnection, int]:
        """The worker and the number for this request's own calls. They stay the same until `cancel_call`."""
        if self._call is None:
            worker = self.generation.require_worker()
            self._call = worker, worker.new_number()
        return self._call

    def cancel_call(self) -> None:
        if self._call:
            worker, number = self._call
            worker.cancel(number)
            self._call = None

    def _end_decoding(self) -> None:
        self._decode_s = perf_counter() - self._stage_began_s
        if not self.decoded_by_worker:
            self._metrics.observe(("stage_seconds", "cpu", "decode"), self._decode_s)

    # Replying.

    def send(self, reply: Reply) -> None:
        body = b"".join(reply.chunks)
        self._metrics.observe(("stage_seconds", "cpu", "encode"), perf_counter() - self._stage_began_s)
        self.request.respond(200, self._with_timing(reply.headers), body)

    async def stream(self, reply: Reply) -> None:
        """Encode on a thread, a few megabytes at a time, each part while the one before is sent."""
        loop = asyncio.get_running_loop()
        chunks = iter(reply.chunks)
        encode_s = perf_counter() - self._stage_began_s
        self.request.start_response(200, self._with_timing(reply.headers))
        encoding = loop.run_in_executor(None, _next_part, chunks)
        try:
            while True:
                part, seconds = await encoding
                encode_s += seconds
                if not part:
                    break
                encoding = loop.run_in_executor(None, _next_part, chunks)
                await self.request.write(part)
        finally:
            encoding.cancel()
        self._metrics.observe(("stage_seconds", "cpu", "encode"), encode_s)
        self.request.end_response()

    def _with_timing(self, headers: bytes) -> bytes:
        done = self._done
        times_ms = self._decode_s * 1e3, done.queue_s * 1e3, done.compute_s * 1e3
        return _HEADERS % (headers, *times_ms, done.batch_size, done.device.encode())


def _next_part(chunks: Iterator[Chunk]) -> tuple[list[Chunk], float]:
    """The next few megabytes, and the seconds that they took to encode."""
    began_s = perf_counter()
    part = []
    size = 0
    while size < PART_BYTES and (chunk := next(chunks, None)) is not None:
        part.append(chunk)
        size += len(chunk)
    return part, perf_counter() - began_s
