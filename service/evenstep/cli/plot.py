"""A picture of the first few series: readings, filled cells, anomalies and forecasts."""

import warnings
from dataclasses import dataclass
from itertools import islice, product
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure

from evenstep.core.arrays import Array
from evenstep.core.readings import Readings
from evenstep.core.table import Result
from evenstep.errors import InvalidInputError

_MAX_PANELS = 6
_HISTORY_PER_HORIZON = 8
_GRID = "#0072b2"
_READING = "#555555"
_FILLED = "#e69f00"
_ANOMALY = "#d01c1c"
_FORECAST = "#009e73"


@dataclass(frozen=True, slots=True)
class _Rows:
    """One series' rows."""

    times: Array
    columns: dict[str, Array]

    def between(self, start: np.datetime64, end: np.datetime64) -> "_Rows":
        rows = slice(*self.times.searchsorted([start, end]))
        return _Rows(self.times[rows], {name: column[rows] for name, column in self.columns.items()})


def draw(path: Path, readings: Readings, grid: Result, result: Result) -> None:
    values = [name for name in grid.dtypes if f"{name}_imputed" in grid.dtypes]
    ids = [name for name in readings.ids if name not in (result.errors or ())]
    panels = list(islice(product(ids, values), _MAX_PANELS))
    if not panels:
        raise InvalidInputError("there is no series to draw", code="no_readings")
    # Ids are plain text: do not parse dollar signs as math, or warn of glyphs that the font lacks.
    with matplotlib.rc_context({"text.parse_math": False}), warnings.catch_warnings(action="ignore"):
        figure = Figure(figsize=(12, 1 + 2.2 * len(panels)), layout="constrained")
        for axes, (series, value) in zip(figure.subplots(len(panels), squeeze=False)[:, 0], panels, strict=True):
            _draw_panel(axes, value, _readings_of(readings, series), _rows_of(grid, series), _rows_of(result, series))
            axes.set_title(value if ids == ["0"] else f"{series[:80]}: {value}", loc="left", fontsize=10)
        handles = {artist.get_label(): artist for axes in figure.axes for artist in axes.get_legend_handles_labels()[0]}
        figure.legend(handles=list(handles.values()), loc="outside upper right", ncols=len(handles), frameon=False)
        total = len(ids) * len(values)
        label = "UTC"
        if total > len(panels):
            label += f" (the first {len(panels)} of {total:,} panels)"
        figure.supxlabel(label, fontsize=9)
        try:
            figure.savefig(path, dpi=110)
        except ValueError as error:
            raise InvalidInputError(f"--plot: {error}", code="invalid_option", option="plot") from None


def _readings_of(readings: Readings, series: str) -> _Rows:
    index = readings.ids.index(series)
    rows = slice(*readings.offsets[index : index + 2])
    columns = {name: column[rows] for name, column in zip(readings.columns, readings.values, strict=True)}
    return _Rows(readings.times[rows].view("M8[ns]"), columns)


def _rows_of(result: Result, series: str) -> _Rows:
    table = next(table for piece in result.pieces if series in (table := piece()).ids)
    index = table.ids.index(series)
    rows = slice(*table.offsets[index : index + 2])
    return _Rows(table.times[rows].view("M8[ns]"), {name: column[rows] for name, column in table.columns.items()})


def _draw_panel(axes: Any, value: str, readings: _Rows, grid: _Rows, result: _Rows) -> None:
    forecast = result.columns.get(f"{value}_forecast")
    if len(grid.times) > 1:
        shown = len(grid.times) if forecast is None else _HISTORY_PER_HORIZON * max(len(forecast), 12)
        span = grid.times[-shown:][0], grid.times[-1] + np.diff(grid.times).max()
        readings = readings.between(*span)
        grid = grid.between(*span)
    cells = grid.columns[value]
    imputed = grid.columns[f"{value}_imputed"]
    size = 4 if len(grid.times) < 500 else 1.5
    axes.plot(grid.times, cells, color=_GRID, linewidth=0.8, label="grid")
    if value in readings.columns:
        axes.plot(readings.times, readings.columns[value], ".", color=_READING, markersize=size, label="reading")
    axes.plot(
        grid.times[imputed], cells[imputed], "o", color=_FILLED, markersize=size, markeredgewidth=0, label="filled"
    )

    if (flags := result.columns.get(f"{value}_anomaly")) is not None:
        rows = np.isin(grid.times, result.times[flags])
        axes.plot(grid.times[rows], cells[rows], "o", color=_ANOMALY, fillstyle="none", markersize=8, label="anomaly")
    if forecast is not None:
        prefix = f"{value}_q"
        bands = {
            float(name[len(prefix) :]): band for name, band in result.columns.items() if name.startswith(prefix + "0.")
        }
        levels = sorted(bands)
        for low, high in zip(levels[: len(levels) // 2], reversed(levels), strict=False):
            style = {"color": _FORECAST, "alpha": 0.2, "linewidth": 0, "label": f"q{low} to q{high}"}
            axes.fill_between(result.times, bands[low], bands[high], **style)
        axes.plot(result.times, forecast, color=_FORECAST, label="forecast")
    locator = AutoDateLocator()
    axes.xaxis.set_major_locator(locator)
    axes.xaxis.set_major_formatter(ConciseDateFormatter(locator))
    axes.spines[["top", "right"]].set_visible(False)
