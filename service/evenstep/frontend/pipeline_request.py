"""A pipeline request's whole life, whichever route it came by."""

from typing import Protocol

from evenstep.core.batch import OutputBuffer
from evenstep.core.readings import Faults, Readings
from evenstep.formats.single_series import SingleSeries
from evenstep.frontend.admission import SMALL_BYTES
from evenstep.frontend.context import PART_BYTES, AnyJob, Reply, RequestContext
from evenstep.frontend.offload import on_loop_if_small, on_thread
from evenstep.plan.job import Job, plan_job
from evenstep.plan.query import Query
from evenstep.plan.single_series import as_readings, plan_single_series

_MOST_VALUES_PLANNED_ON_THE_LOOP = 2**15
_SCRATCH_BYTES_PER_CELL = 16
_BYTES_PER_COLUMN = 512  # starting a column takes as long as formatting so many bytes of numbers
_TEXT_BYTES_PER_NUMBER_BYTE = 16  # names are copied, which is that much cheaper than formatting numbers


class Codec(Protocol):
    """How one route reads a request and writes its reply."""

    query: Query
    faults: Faults
    """These two are set by the time that `decode` returns."""

    async def decode(self, body: bytes) -> Readings | SingleSeries: ...

    def encode(self, job: AnyJob, outputs: list[OutputBuffer]) -> Reply: ...


async def run_pipeline_request(context: RequestContext, codec: Codec) -> None:
    # Decode: from the body to flat arrays of times and values.
    readings = await codec.decode(await context.read_body())

    # Plan: find each series' grid, and check the limits before any cell exists.
    limits = context.front_end.limits
    single = plan_single_series(readings, codec.query, limits) if isinstance(readings, SingleSeries) else None
    job = single or await _plan(context, codec, readings)
    del readings  # so that a large job can free them once it is packed

    # Admit: cut the job into slices that each fit in a batch, and reserve the memory for running it and replying.
    packing = job.packing(context.front_end.policy)
    packed_bytes = packing.input_bytes + packing.output_bytes
    text_bytes = job.text_bytes()
    scratch_bytes = _SCRATCH_BYTES_PER_CELL * max(packing.costs, default=0)
    context.reservation.charge(packed_bytes + scratch_bytes + min(text_bytes, 2 * PART_BYTES))

    # Wait: the worker merges the slices with other requests' into batches, and runs them.
    outputs = await context.run(job, packing)

    # Encode: add names and times. A large reply is encoded on a thread, and sent in parts.
    column_bytes = _BYTES_PER_COLUMN * packing.widths.numbers
    if packed_bytes + column_bytes + text_bytes // _TEXT_BYTES_PER_NUMBER_BYTE <= SMALL_BYTES:
        reply = codec.encode(job, outputs)
        if single and context.is_under_load:
            await context.let_others_catch_up()
        context.send(reply)
    else:
        await context.stream(await on_thread(context.reservation, codec.encode, job, outputs))
    if context.request.unsent_bytes:  # the request's memory counts until its client has taken the reply
        await context.request.drain()


async def _plan(context: RequestContext, codec: Codec, readings: Readings | SingleSeries) -> Job:
    limits = context.front_end.limits
    if isinstance(readings, SingleSeries):
        readings = as_readings(readings, limits)
    values = (len(readings.times) + len(readings.ids)) * len(readings.columns)
    run = on_loop_if_small if values <= _MOST_VALUES_PLANNED_ON_THE_LOOP else on_thread
    return await run(context.reservation, plan_job, readings, codec.query, limits, codec.faults)
