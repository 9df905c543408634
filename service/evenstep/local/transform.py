"""`evenstep.transform`: the service's own kernels, on a dataframe, in the caller's process."""

import os
import sys
from typing import Any, cast

from narwhals.dependencies import is_polars_lazyframe

from evenstep.backfill.extra import require_dask
from evenstep.core.limits import NO_LIMITS
from evenstep.core.options import Options
from evenstep.core.readings import Faults
from evenstep.errors import InvalidInputError, SkippedSeriesWarning, quote
from evenstep.formats.arrow_reply import to_arrow
from evenstep.formats.dataframes import Frame, as_table, frame_columns, frame_like, library_of
from evenstep.formats.long_table import read_table
from evenstep.local.engine import local_engine
from evenstep.local.portable import PortableQuery
from evenstep.plan.empty_targets import warn_of_empty_targets
from evenstep.plan.job import plan_job
from evenstep.plan.query import make_query


def transform(
    frame: Frame,
    pipeline: str = "preprocess",
    *,
    config: str | os.PathLike[str] | None = None,
    model: bool | str | os.PathLike[str] = True,
    device: str | None = None,
    **options: Any,
) -> Frame:
    """Run a pipeline on a long table, and return the same kind of table.

    Args:
        frame: A pandas, polars, pyarrow or cuDF table. A pandas index that is named or holds times is a column.
            A Series is taken as a table of one column. A Dask frame gives a lazy one. A polars LazyFrame and a
            pyarrow Dataset are read into memory, and give a LazyFrame and a Table.
        pipeline: A built-in pipeline, or one from `config`.
        config: A TOML file of pipelines.
        model: The hub name or folder of a Chronos model for the `forecast` pipeline, as for `serve --model`.
            False stops before the pipeline's model, giving training data that matches serving.
        device: "cpu" or "cuda[:N]". By default, where the frame is; for a Dask frame, each worker's GPU if it has one.
        **options: As in a request's query string. Lists may be lists, and `agg`, `fill` and `features` dicts.

    Raises:
        InvalidInputError: The data or an option is bad. It is a ValueError.
    """
    chronos = None if isinstance(model, bool) else forecast_model(model, pipeline)
    requested = {name: value for name, value in options.items() if value is not None}
    if _is_dask(frame):
        require_dask("a Dask frame")
        from evenstep.local.dask_frames import transform_lazily

        portable, query = PortableQuery.of(pipeline, config, chronos or bool(model), device, requested)
        return cast(Frame, transform_lazily(frame, portable, query))

    table = None if _is_unread(frame) else as_table(frame)
    on_gpu = table is not None and library_of(table).is_cudf()
    local = local_engine(config, device or ("cuda" if on_gpu else "cpu"), chronos)
    chosen = local.config.pipeline(pipeline)
    query = make_query(chosen if model else chosen.without_model(), requested)
    collected: Any = frame
    if table is None:
        table = collected = _collected(frame, query.options)
    faults = Faults(query.options.on_error == "skip")
    result = None
    if on_gpu:
        from evenstep.local.cudf_frames import transform_on_gpu

        result = transform_on_gpu(table, local, query, faults)
    if result is None:
        readings = read_table(frame_columns(table), query.options, faults)
        warn_of_empty_targets(readings, query)
        job = plan_job(readings, query, NO_LIMITS, faults)
        result = frame_like(collected, to_arrow(local.run(job)), readings.source)
    SkippedSeriesWarning.issue(faults.errors)
    return cast(Frame, result.lazy() if is_polars_lazyframe(frame) else result)


def _is_dask(frame: object) -> bool:
    dask = sys.modules.get("dask.dataframe")
    return dask is not None and isinstance(frame, dask.DataFrame | dask.Series)


def _is_unread(frame: object) -> bool:
    """Whether it is a polars LazyFrame or a pyarrow Dataset."""
    datasets = sys.modules.get("pyarrow.dataset")
    return is_polars_lazyframe(frame) or bool(datasets and isinstance(frame, datasets.Dataset | datasets.Scanner))


def _collected(frame: Any, options: Options) -> Any:
    if is_polars_lazyframe(frame):
        return frame.collect()
    from evenstep.local.datasets import read_dataset

    return read_dataset(frame, options)


def forecast_model(model: object, pipeline: str) -> str:
    """The name of the model that replaces the `forecast` pipeline's. It is refused where it would have no effect."""
    if not isinstance(model, str | os.PathLike) or not os.fspath(model).strip():
        detail = f"option 'model': {quote(model)} is not the hub name or folder of a Chronos model"
        raise InvalidInputError(detail, code="invalid_option", option="model")
    if pipeline != "forecast":
        detail = f"option 'model' chooses the model of pipeline 'forecast', not of {quote(pipeline)}"
        raise InvalidInputError(detail, code="inapplicable_option", option="model")
    return str(os.fspath(model))
