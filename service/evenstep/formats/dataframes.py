"""Dataframes of any library, to columns and back. The client uses this too, so it imports no kernels."""

import contextlib
from typing import Any, TypeVar, cast

import narwhals.stable.v2 as nw
import pyarrow as pa

from evenstep.formats.columns import Column, is_number
from evenstep.formats.long_table import by_name

Frame = TypeVar("Frame")


def library_of(frame: Any) -> nw.Implementation:
    return cast(nw.Implementation, nw.from_native(frame, eager_only=True).implementation)


def frame_like(frame: Frame, table: pa.Table) -> Frame:
    backend: Any = library_of(frame)
    return cast(Frame, nw.from_arrow(table, backend=backend).to_native())


def frame_columns(frame: Any) -> dict[str, Column]:
    source = nw.from_native(frame, eager_only=True)
    if not source.implementation.is_pandas_like():
        table = source.to_arrow()
        return by_name(table.column_names, table.columns)
    frame = with_index_as_columns(source.to_native())
    return by_name([str(name) for name in frame.columns], (_pandas_column(frame[name]) for name in frame.columns))


def with_index_as_columns(frame: Any) -> Any:
    if any(name is not None and name not in frame.columns for name in frame.index.names) or _holds_times(frame.index):
        return frame.reset_index()
    return frame


def _holds_times(index: Any) -> bool:
    return str(index.dtype).startswith(("datetime", "period", "timestamp"))


def _pandas_column(series: Any) -> Column:
    if hasattr(series, "to_arrow"):
        return series.to_arrow()
    if str(series.dtype).startswith("period"):
        series = series.dt.start_time
    with contextlib.suppress(pa.ArrowException, OverflowError):
        column = pa.array(series, from_pandas=True)
        if series.dtype != object or not is_number(column.type):  # among objects, Arrow takes True for 1.0
            return column
    # Mixed objects are judged one by one, as JSON's values are.
    objects = series.astype(object).where(series.notna(), None)
    values = (value.item() if hasattr(value, "item") else value for value in objects)
    return [value if value is None or isinstance(value, str | int | float) else str(value) for value in values]
