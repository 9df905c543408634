"""Having the worker decode a large Parquet body. The readings stay on its GPU, and the job is planned here as ever."""

import asyncio

import numpy as np

from evenstep.core.readings import Faults
from evenstep.core.threads import parallel_map
from evenstep.formats.cudf_tables import plain_roles
from evenstep.formats.parquet_body import ParquetBody
from evenstep.frontend.front_end import FrontEnd
from evenstep.frontend.segments import Segment
from evenstep.ipc.messages import Decode, Decoded
from evenstep.plan.job import Job, plan_summary
from evenstep.plan.query import Query

_COPY_BYTES = 2**23


async def plan_on_gpu(front_end: FrontEnd, number: int, body: bytes, query: Query) -> Job | None:
    """None if the host should decode it. Else the worker holds the readings until `number` is run or cancelled."""
    link, limits = front_end.link, front_end.limits
    if query.pipeline.name not in link.require_worker().decodes_parquet_for:
        return None
    parquet = await asyncio.to_thread(ParquetBody, body, limits)
    if parquet.rows < front_end.settings.gpu_parquet_rows:
        return None
    roles = await asyncio.to_thread(plain_roles, parquet.schema, query.options)
    if roles is None:
        return None

    segment = await front_end.segments.take(len(body))
    await asyncio.to_thread(_fill, segment, body)
    request = Decode(
        number,
        query.pipeline.name,
        segment.number,
        len(body),
        next(iter(roles.ids), None),
        roles.time[0],
        list(roles.values),
        query.grid.step is None,
        parquet.rows,
        query.options.priority == "low",
    )
    decoded = await link.call(number, request, segment)
    front_end.segments.give_back(segment)
    assert isinstance(decoded, Decoded)
    summary, faults = decoded.summary(roles.values), Faults(query.options.on_error == "skip")
    job = await asyncio.to_thread(plan_summary, summary, query, limits, faults) if summary else None
    if job is None:
        link.cancel(number)
    return job


def _fill(segment: Segment, body: bytes) -> None:
    source, target = np.frombuffer(body, np.uint8), segment.bytes[: len(body)]
    parts = [slice(start, start + _COPY_BYTES) for start in range(0, len(body), _COPY_BYTES)]
    parallel_map(lambda part: np.copyto(target[part], source[part]), parts)
