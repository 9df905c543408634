"""`evenstep.transform`: the service's own kernels, on a dataframe, in the caller's process."""

import os
from typing import Any, cast

from evenstep.core.limits import NO_LIMITS
from evenstep.core.readings import Faults
from evenstep.errors import SkippedSeriesWarning
from evenstep.formats.arrow_reply import to_arrow
from evenstep.formats.dataframes import Frame, frame_columns, frame_like, library_of, with_index_as_columns
from evenstep.formats.long_table import read_table
from evenstep.local.engine import local_engine
from evenstep.plan.job import plan_job
from evenstep.plan.query import make_query


def transform(
    frame: Frame,
    pipeline: str = "preprocess",
    *,
    config: str | os.PathLike[str] | None = None,
    model: bool = True,
    device: str | None = None,
    **options: Any,
) -> Frame:
    """Run a pipeline on a long table, and return the same kind of table.

    Args:
        frame: A pandas, polars, pyarrow or cuDF table. A pandas index that is named or holds times is a column.
        pipeline: A built-in pipeline, or one from `config`.
        config: A TOML file of pipelines.
        model: False stops before the pipeline's model, giving training data that matches serving.
        device: "cpu" or "cuda[:N]". By default, where the frame is.
        **options: As in a request's query string. Lists may be lists, and `agg`, `fill` and `features` dicts.

    Raises:
        InvalidInputError: The data or an option is bad. It is a ValueError.
    """
    on_gpu = library_of(frame).is_cudf()
    local = local_engine(config, device or ("cuda" if on_gpu else "cpu"))
    chosen = local.config.pipeline(pipeline)
    query = make_query(chosen if model else chosen.without_model(), {k: v for k, v in options.items() if v is not None})
    faults = Faults(query.options.on_error == "skip")
    result = None
    if on_gpu:
        from evenstep.local.cudf_frames import transform_on_gpu

        result = transform_on_gpu(with_index_as_columns(frame), local, query, faults)
    if result is None:
        readings = read_table(frame_columns(frame), query.options, faults)
        result = frame_like(frame, to_arrow(local.run(plan_job(readings, query, NO_LIMITS, faults))))
    SkippedSeriesWarning.issue(faults.errors)
    return cast(Frame, result)
