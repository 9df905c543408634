"""`transform` for a cuDF frame: its values go from its columns to the kernels and back without leaving the GPU."""

from typing import Any

import cudf
import cupy
import numpy as np
import pyarrow as pa

from evenstep.core.batch import OutputBuffer
from evenstep.core.limits import NO_LIMITS
from evenstep.core.readings import Faults
from evenstep.formats.cudf_tables import plain_roles
from evenstep.local.engine import LocalEngine
from evenstep.plan.job import Job, plan_summary
from evenstep.plan.query import Query
from evenstep.runtime.batch_slice import BatchSlice
from evenstep.runtime.cudf_readings import ResidentReadings, gather_on_gpu


def transform_on_gpu(frame: Any, local: LocalEngine, query: Query, faults: Faults) -> Any:
    """None if the frame must be read on the host."""
    gpu = local.engine.gpu
    if gpu is None or local.device_for(query) != "cuda":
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
    ids, values = columns[roles.ids[0]] if roles.ids else None, {name: columns[name] for name in roles.values}
    cupy.cuda.Device().synchronize()  # the frame was made on another stream
    with local.turn, gpu.current():
        readings = gather_on_gpu(ids, columns[roles.time[0]], values, with_gaps=query.grid.step is None)
        job = plan_summary(readings.summary, query, NO_LIMITS, faults) if readings else None
        if readings is None or job is None:
            return None
        out = _run(local, job, readings)
    return _to_frame(job, out)


def _run(local: LocalEngine, job: Job, readings: ResidentReadings) -> OutputBuffer:
    assert local.engine.gpu is not None
    whole, recipe = slice(0, len(job.series)), job.layout.recipe
    source = np.empty(recipe.widths.batch_bytes(packed := job.shape(whole)._replace(readings=0)), np.uint8)
    target = cupy.empty(recipe.widths.output_bytes(packed), np.uint8)
    # As if pinned, so that both buffers are used where they are.
    work = BatchSlice(packed, recipe.widths, source, target, pinned=True, resident=readings.of(whole))
    job.pack(whole, work.batch)
    local.engine.start(recipe, [work], "cuda").finish()
    job.report_nulls(whole, work.out.series_stats.get())
    return work.out


def _to_frame(job: Job, out: OutputBuffer) -> Any:
    whole, rows = slice(0, len(job.series)), job.series["rows"]
    series = cupy.asarray(rows.cumsum()).searchsorted(cupy.arange(int(rows.sum())), "right")
    times = job.grid.labels(whole, job.first_rows(whole), rows).view("M8[ns]")
    columns = {
        "id": cudf.Series(job.summary.ids).take(series).reset_index(drop=True),
        "timestamp": cudf.Series(times).dt.tz_localize("UTC"),
    }
    for name, (dtype, row) in job.layout.outputs.items():
        columns[name] = cudf.Series(
            (out.flags if dtype is np.bool_ else out.numbers)[row].astype(dtype), nan_as_null=True
        )
    frame = cudf.DataFrame(columns)
    if job.query.options.only:
        frame = frame[cudf.Series(out.flags[job.layout.recipe.value_count :].any(axis=0))]
    if job.faults.errors:
        frame = frame[~frame["id"].isin(list(job.faults.errors))]
    return frame.reset_index(drop=True)
