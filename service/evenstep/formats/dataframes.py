"""Dataframes of any library, to columns and back. The client uses this too, so it imports no kernels."""

import contextlib
from typing import Any, TypeVar, cast

import narwhals.stable.v2 as nw
import pyarrow as pa
from narwhals.dependencies import is_pandas_like_dataframe, is_pandas_like_series, is_polars_dataframe

from evenstep.core.source import Source
from evenstep.errors import InvalidInputError
from evenstep.formats.columns import Column, is_number
from evenstep.formats.long_table import by_name
from evenstep.formats.pandas_periods import with_period_starts

Frame = TypeVar("Frame")


def as_table(frame: Any) -> Any:
    """A pandas, polars, pyarrow or cuDF table, with any index that holds ids or times as columns."""
    if isinstance(frame, pa.RecordBatch):
        return pa.Table.from_batches([frame])
    if is_pandas_like_series(frame):
        frame = frame.to_frame("value" if frame.name is None else frame.name)
    if is_pandas_like_dataframe(frame):
        return with_index_as_columns(frame)
    if isinstance(frame, pa.Table) or is_polars_dataframe(frame):
        return frame
    try:
        return nw.from_native(frame, eager_only=True).to_native()
    except TypeError:
        advice = "; collect it first" if hasattr(frame, "collect") or hasattr(frame, "compute") else ""
        raise InvalidInputError(
            f"a {type(frame).__name__} is not a pandas, polars, pyarrow or cuDF table{advice}"
        ) from None


def library_of(frame: Any) -> nw.Implementation:
    if isinstance(frame, pa.Table | pa.RecordBatch):
        return nw.Implementation.PYARROW
    # Without its columns, since narwhals refuses two of one name in words of its own.
    table = frame.to_frame() if is_pandas_like_series(frame) else frame
    table = table.iloc[:0, :0] if is_pandas_like_dataframe(table) else as_table(table)
    return cast(nw.Implementation, nw.from_native(table, eager_only=True).implementation)


def frame_like(frame: Frame, table: pa.Table, source: Source | None = None) -> Frame:
    """With `source`, its columns get back the frame's own types, which Arrow may not have."""
    if isinstance(frame, pa.RecordBatch):
        return cast(Frame, pa.record_batch([column.combine_chunks() for column in table.columns], table.schema))
    backend: Any = library_of(frame)
    result = nw.from_arrow(table, backend=backend).to_native()
    if source and not isinstance(frame, pa.Table):
        result = _with_types_of(as_table(frame), result, source)
    return cast(Frame, result)


def _with_types_of(frame: Any, result: Any, source: Source) -> Any:
    ids = [name for name in source.ids if name in frame.columns]
    if is_polars_dataframe(frame):
        return result.cast({name: frame.schema[name] for name in ids if not frame.schema[name].is_object()})
    result = result.astype({name: frame[name].dtype for name in ids})
    for name in (column.name for column in source.times if column.name in frame.columns):
        if str(frame[name].dtype).startswith("period"):
            periods = result[name].dt.to_period(frame[name].dtype.freq)
            if (periods.dt.start_time == result[name]).all():
                result[name] = periods
    return result


def frame_columns(frame: Any) -> dict[str, Column]:
    frame = as_table(frame)
    if is_pandas_like_dataframe(frame):
        return by_name([str(name) for name in frame.columns], (_pandas_column(frame[name]) for name in frame.columns))
    if is_polars_dataframe(frame):
        return by_name(frame.columns, map(_polars_column, frame.get_columns()))
    table = frame if isinstance(frame, pa.Table) else nw.from_native(frame).to_arrow()
    return by_name(table.column_names, with_period_starts(table))


def with_index_as_columns(frame: Any) -> Any:
    by_name([str(name) for name in frame.columns], frame.columns)  # refuses two columns of one name
    index = frame.index
    levels = getattr(index, "levels", [index])
    is_named = any(name is not None and name not in frame.columns for name in index.names)
    if is_named or any(map(_holds_times, (*levels, frame.columns))):
        # A level that is also a column, as after `set_index(drop=False)`, need not become one.
        wanted = [level for level, name in enumerate(index.names) if name is None or name not in frame.columns]
        return frame.reset_index(level=wanted if index.nlevels > 1 else None) if wanted else frame
    return frame


def _holds_times(index: Any) -> bool:
    kind = getattr(index, "inferred_type", "") if index.dtype == object else str(index.dtype)
    return kind.startswith(("date", "period", "timestamp"))


def _polars_column(series: Any) -> Column:
    import polars as pl

    if series.dtype == pl.Object:
        return _as_json(series.to_list())
    if str(series.dtype) in ("Int128", "UInt128"):  # Arrow has no such type
        kinds = (pl.Int64, pl.Decimal(38, 0), pl.String)
        casts = (series.cast(kind, strict=False) for kind in kinds)
        series = next(each for each in casts if each.null_count() == series.null_count())
    return series.to_frame().to_arrow().column(0)


def _pandas_column(series: Any) -> Column:
    if hasattr(series, "to_arrow"):
        return series.to_arrow()
    if str(series.dtype).startswith("period"):
        series = series.dt.start_time
    with contextlib.suppress(pa.ArrowException, OverflowError, TypeError):
        column = pa.array(series, from_pandas=True)
        if series.dtype != object or not is_number(column.type):  # among objects, Arrow takes True for 1.0
            return column
    return _as_json(series.astype(object).where(series.notna(), None))


def _as_json(objects: Any) -> list[Any]:
    """Mixed objects are judged one by one, as JSON's values are."""
    values = (value.item() if hasattr(value, "item") and not hasattr(value, "__len__") else value for value in objects)
    return [value if value is None or isinstance(value, str | int | float) else str(value) for value in values]
