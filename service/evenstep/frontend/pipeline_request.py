"""A pipeline request's whole life, whichever route it came by."""

import asyncio
from typing import Protocol

from evenstep.core.batch import OutputBuffer
from evenstep.core.limits import Limits
from evenstep.core.readings import Faults, Readings
from evenstep.formats.single_series import SingleSeries
from evenstep.frontend.admission import SMALL_BYTES
from evenstep.frontend.context import AnyJob, Reply, RequestContext
from evenstep.plan.job import plan_job
from evenstep.plan.query import Query
from evenstep.plan.single_series import as_readings, plan_single_series

_MOST_VALUES_PLANNED_ON_THE_LOOP = 2**15
_ID_BYTES_PER_NUMBER_BYTE = 16  # ids are copied, which is that much cheaper than formatting numbers


class Codec(Protocol):
    """How one route reads a request and writes its reply."""

    query: Query
    faults: Faults
    """These two are set by the time that `decode` returns."""

    async def decode(self, body: bytes) -> Readings | SingleSeries: ...

    def encode(self, job: AnyJob, outputs: list[OutputBuffer]) -> Reply: ...


async def run_pipeline_request(context: RequestContext, codec: Codec) -> None:
    front_end = context.front_end

    # Decode: from the body to flat arrays of times and values.
    readings = await codec.decode(await context.read_body())

    # Plan: find each series' grid, and check the limits before any cell exists.
    job = await _plan(readings, codec.query, front_end.limits, codec.faults)
    del readings  # so that a large job can free them once it is packed

    # Admit: cut the job into slices that each fit in a batch, and reserve the memory for its input and output.
    packing = job.packing(front_end.policy)
    size = packing.input_bytes + packing.output_bytes
    context.reserve(size)

    # Wait: the worker merges the slices with other requests' into batches, and runs them.
    outputs = await context.run(job, packing)

    # Encode: add names and times. A large reply is encoded on a thread, and sent in parts.
    if size + job.id_bytes() // _ID_BYTES_PER_NUMBER_BYTE <= SMALL_BYTES:
        context.send(codec.encode(job, outputs))
    else:
        await context.stream(await asyncio.to_thread(codec.encode, job, outputs))


async def _plan(readings: Readings | SingleSeries, query: Query, limits: Limits, faults: Faults) -> AnyJob:
    if isinstance(readings, SingleSeries):
        if job := plan_single_series(readings, query, limits):
            return job
        readings = as_readings(readings, limits)
    if (len(readings.times) + len(readings.ids)) * len(readings.columns) <= _MOST_VALUES_PLANNED_ON_THE_LOOP:
        return plan_job(readings, query, limits, faults)
    return await asyncio.to_thread(plan_job, readings, query, limits, faults)
