"""`transform` for a cuDF frame: its values go from its columns to the kernels and back without leaving the GPU."""

from typing import Any

import cudf
import cupy
import pyarrow as pa

from evenstep.core.batch import OutputBuffer
from evenstep.core.limits import NO_LIMITS
from evenstep.core.readings import Faults
from evenstep.formats.cudf_tables import plain_roles, stated_zone
from evenstep.local.engine import LocalEngine
from evenstep.plan.cudf_summary import CudfSummary
from evenstep.plan.job import Job, plan_every_series
from evenstep.plan.query import Query
from evenstep.runtime.cudf_readings import gather_on_gpu
from evenstep.runtime.packed_job import PackedJob


def transform_on_gpu(frame: Any, local: LocalEngine, query: Query, faults: Faults) -> Any:
    """None if the frame must be read on the host."""
    gpu = local.engine.gpu
    if gpu is None or local.device_for(query) != "cuda":
        return None
    if query.options.explain or query.options.only == "events":  # text and events are made on the host
        return None
    if not all(isinstance(name, str) for name in frame.columns):
        return None
    categorical = {name: frame[name].cat.categories.dtype for name in frame.columns if frame[name].dtype == "category"}
    frame = frame.astype(categorical) if categorical else frame
    schema = frame.head(0).to_arrow(preserve_index=False).schema
    text_names = [
        field.name for field in schema if pa.types.is_string(field.type) or pa.types.is_large_string(field.type)
    ]
    roles = plain_roles(schema, query.options, {name: frame[name].unique().to_arrow() for name in text_names})
    if roles is None:
        return None

    columns = {name: frame[name].to_pylibcudf()[0] for name in (*roles.ids, *roles.time, *roles.values)}
    ids = columns[roles.ids[0]] if roles.ids else None
    values = {name: columns[name] for name in roles.values}
    cupy.cuda.Device().synchronize()  # the frame was made on another stream
    with local.lock, gpu.current():
        readings = gather_on_gpu(ids, columns[roles.time[0]], values, with_gaps=query.grid.step is None)
        if readings is None:
            return None
        job = plan_every_series(CudfSummary(readings.summary, stated_zone(schema, roles)), query, NO_LIMITS, faults)
        if job is None:
            return None
        # Marked as pinned, so that the output is copied straight to its buffer on the GPU.
        packed = PackedJob(job, pinned=True, slicer=readings.slices, empty_output=cupy.empty)
        (output,) = local.run_packed(packed, "cuda")
    return _to_frame(job, output)


def _to_frame(job: Job, output: OutputBuffer) -> Any:
    every_series = slice(0, len(job.series))
    job.fault_incomplete_windows(every_series, output.series_stats.get())
    rows = job.series["rows"]
    series = cupy.asarray(rows.cumsum()).searchsorted(cupy.arange(int(rows.sum())), "right")
    times = job.grid.labels(every_series, job.first_rows(every_series), rows).view("M8[ns]")
    columns = {
        "id": cudf.Series(job.summary.ids).take(series).reset_index(drop=True),
        "timestamp": cudf.Series(times).dt.tz_localize("UTC"),
    }
    for name, column in job.layout.columns(output).items():
        columns[name] = cudf.Series(column.copy(), nan_as_null=True)  # a view would keep every column's memory
    frame = cudf.DataFrame(columns)
    if job.query.options.only:
        frame = frame[cudf.Series(job.layout.flagged_rows(output))]
    if job.faults.errors:
        frame = frame[~frame["id"].isin(list(job.faults.errors))]
    return frame.reset_index(drop=True)
