"""`evenstep.plot`: a picture from a dataframe, and the dataframe that a pipeline made of it."""

import os
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from evenstep.core.arrays import Array
from evenstep.core.options import Options, parse_options
from evenstep.core.readings import Faults, Readings
from evenstep.core.table import TEXT, TIME, Result, Table
from evenstep.errors import InvalidInputError, quote, suggestion
from evenstep.formats.columns import Column, is_number
from evenstep.formats.dataframes import frame_columns
from evenstep.formats.long_table import read_table, read_with_roles
from evenstep.formats.roles import Roles
from evenstep.models.model import needing
from evenstep.plan.backtest import CUTOFF
from evenstep.plots.history import grid_behind

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_ENGINE_CHOICES = ("model", "device")
_ROW_NUMBER = "\0row"


def plot(
    frame: Any,
    result: Any,
    *,
    ids: str | int | Iterable[str | int] | None = None,
    path: str | os.PathLike[str] | None = None,
    **options: Any,
) -> "Figure":
    """Draw a pipeline's result beside the readings that it came from, and return the matplotlib figure.

    Args:
        frame: The table that was given to `transform` or to a client.
        result: What came back, from any pipeline.
        ids: The series to draw. By default up to six panels, the flagged ones first.
        path: Also save the picture here. Its ending picks the format.
        **options: Those that made the result. Only the ones that say how to read and grid `frame` matter.

    Raises:
        InvalidInputError: A table or an option is bad, or the tables have no series in common.
    """
    with needing("evenstep.plot", "plot"):
        from evenstep.plots.figure import make_figure, make_score_figure, save, scored_columns

    requested = {name: value for name, value in options.items() if value is not None and name not in _ENGINE_CHOICES}
    asked = parse_options(requested)
    readings, roles = read_with_roles(frame_columns(frame), asked, Faults(skip=True))
    outputs = _read_result(frame_columns(result), roles, asked, readings.zone)
    chosen = _chosen_ids(ids, readings, outputs)
    if scored_columns(outputs):
        figure = make_score_figure(outputs, chosen)
    else:
        readings = _drawn_readings(readings, outputs, chosen)
        grid, query = grid_behind(outputs, readings, requested)
        figure = make_figure(readings, grid, outputs, query, chosen)
    if path is not None:
        save(figure, path, "path")
    return figure


def _read_result(columns: dict[str, Column], roles: Roles, options: Options, zone: str | None) -> Result:
    """With either `schema`. The reader orders the row numbers, and the other columns follow those."""
    keys = (roles.ids, roles.time)
    if not columns.keys() >= {*roles.ids, *roles.time} or list(columns)[:2] == ["id", "timestamp"]:
        keys = (("id",), ("timestamp",))
    if not columns.keys() >= {*keys[0], *keys[1]}:
        raise InvalidInputError("the result lacks its id or its time column", code="missing_column")
    settings = {"tz": options.tz or zone, "dayfirst": options.dayfirst, "time_unit": options.time_unit}

    def read(id_names: tuple[str, ...], time_names: tuple[str, ...]) -> Readings:
        table = {name: columns[name] for name in (*id_names, *time_names)}
        table[_ROW_NUMBER] = pa.array(np.arange(len(columns[time_names[0]])))
        named = {"id_column": id_names, "time_column": time_names, "value_columns": (_ROW_NUMBER,)}
        return read_table(table, Options().model_copy(update=settings | named), Faults())

    rows = read(*keys)
    order = rows.values[0].astype(np.int64)
    arrays: dict[str, Array] = {}
    for name in (name for name in columns if name not in (*keys[0], *keys[1])):
        if name == CUTOFF and not any(each.endswith("_imputed") for each in columns):
            cutoffs = read((), (CUTOFF,))
            arrays[name] = cutoffs.times[cutoffs.values[0].argsort()][order].view("M8[ns]")
        else:
            arrays[name] = _as_array(columns[name])[order]
    dtypes = {name: TIME if array.dtype.kind == "M" else array.dtype.type for name, array in arrays.items()}
    table = Table(rows.ids, [""] * len(rows.ids), rows.offsets, rows.times, arrays)
    return Result(dtypes, len(order), [lambda: table], None)


def _as_array(column: Column) -> Array:
    column = pa.array(column) if isinstance(column, list) else column
    if pa.types.is_boolean(column.type):
        return np.asarray(column.fill_null(False))
    return (
        np.asarray(column.cast(pa.float64(), safe=False))
        if is_number(column.type)
        else np.array(column.to_pylist(), TEXT)
    )


def _chosen_ids(ids: str | int | Iterable[str | int] | None, readings: Readings, result: Result) -> list[str] | None:
    known = dict.fromkeys(readings.ids)
    in_result = result.pieces[0]().ids
    if in_result and known.keys().isdisjoint(in_result):
        detail = f"the result's series, such as {quote(in_result[0])}, are not in the frame; pass the same id_column"
        raise InvalidInputError(detail, code="invalid_id", option="id_column")
    if ids is None:
        return None
    chosen = list(dict.fromkeys(map(str, ids if isinstance(ids, Iterable) and not isinstance(ids, str) else [ids])))
    for name in chosen:
        if name not in known:
            detail = f"option 'ids': there is no series {quote(name)}; {suggestion(name, known)}"
            raise InvalidInputError(detail, code="invalid_option", option="ids")
    return chosen


def _drawn_readings(readings: Readings, result: Result, chosen: list[str] | None) -> Readings:
    """Those of the series that the result has. If it has none, as when nothing was flagged, all."""
    kept = set(chosen or result.pieces[0]().ids or readings.ids)
    return readings.only(np.array([name in kept for name in readings.ids], bool))
