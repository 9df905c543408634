"""Having the worker decode a large Parquet body with cuDF. Only a summary comes back, from which the job is planned."""

import numpy as np

from evenstep.core.readings import Readings
from evenstep.core.threads import parallel_map
from evenstep.formats.cudf_tables import plain_roles, stated_zone
from evenstep.formats.parquet_body import ParquetBody
from evenstep.frontend.context import RequestContext
from evenstep.frontend.offload import on_thread
from evenstep.ipc.messages import DecodeParquet, ParquetDecoded
from evenstep.ipc.shared_memory import Segment
from evenstep.plan.cudf_summary import CudfSummary
from evenstep.plan.query import Query

_COPY_BYTES = 2**23


async def decode_with_cudf(context: RequestContext, body: bytes, query: Query) -> Readings | None:
    """None if the host should decode it. Else the worker holds the readings until the request is run or cancelled."""
    front_end = context.front_end
    ready = context.generation.require_worker().ready
    if ready is None or query.pipeline.name not in ready.decodes_parquet_for:
        return None
    parquet = await on_thread(context.reservation, ParquetBody, body, front_end.limits)
    if parquet.rows < front_end.settings.gpu_parquet_rows:
        return None
    roles = await on_thread(context.reservation, plain_roles, parquet.schema, query.options)
    if roles is None:
        return None

    segment = await front_end.segments.take(len(body))
    await on_thread(context.reservation, _copy_body, segment, body)
    worker, number = context.worker_call()
    call = DecodeParquet(
        number=number,
        pipeline=query.pipeline.name,
        segment=segment.number,
        size=len(body),
        id=next(iter(roles.ids), None),
        time=roles.time[0],
        values=list(roles.values),
        with_gaps=query.grid.step is None,
        rows=parquet.rows,
        low=context.low,
    )
    answer = await worker.call(call, segment)
    front_end.segments.release(segment)
    assert isinstance(answer, ParquetDecoded)
    summary = answer.summary(roles.values)
    readings = CudfSummary(summary, stated_zone(parquet.schema, roles)) if summary else None
    if readings is None or await on_thread(context.reservation, readings.needs_host, query, front_end.limits):
        context.cancel_call()
        return None
    readings.ignored = roles.ignored
    context.decoded_by_worker = True
    return readings


def _copy_body(segment: Segment, body: bytes) -> None:
    source = np.frombuffer(body, np.uint8)
    target = segment.bytes[: len(body)]
    parts = [slice(start, start + _COPY_BYTES) for start in range(0, len(body), _COPY_BYTES)]
    parallel_map(lambda part: np.copyto(target[part], source[part]), parts)
