"""A picture of a few series, the flagged ones first: readings, filled cells, anomalies and forecasts."""

import warnings
from dataclasses import dataclass
from itertools import chain, islice, product
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter, date2num
from matplotlib.figure import Figure

from evenstep.cli.flags import Flags, find_flags
from evenstep.core.arrays import Array
from evenstep.core.instants import rfc3339
from evenstep.core.readings import Readings
from evenstep.core.table import Result
from evenstep.errors import InvalidInputError
from evenstep.plan.query import Query

_MAX_PANELS = 6
_HISTORY_PER_HORIZON = 8
_LABELS_ACROSS = 75  # so many upright labels fit side by side in a panel
_GRID = "#0072b2"
_READING = "#555555"
_FILLED = "#e69f00"
_ANOMALY = "#d01c1c"
_MODEL = "#009e73"


@dataclass(frozen=True, slots=True)
class _Rows:
    """One series' rows."""

    times: Array
    columns: dict[str, Array]

    def between(self, start: np.datetime64, end: np.datetime64) -> "_Rows":
        return self.take(slice(*self.times.searchsorted([start, end])))

    def take(self, rows: slice) -> "_Rows":
        return _Rows(self.times[rows], {name: column[rows] for name, column in self.columns.items()})

    def at(self, times: Array, name: str) -> Array:
        """A column's numbers at these times, and NaN at those that have no row."""
        numbers = np.full(len(times), np.nan)
        _, wanted, own = np.intersect1d(times, self.times, return_indices=True)
        numbers[wanted] = self.columns[name][own]
        return numbers


def draw(path: Path, readings: Readings, grid: Result, result: Result, query: Query) -> None:
    values = [name for name in grid.dtypes if f"{name}_imputed" in grid.dtypes]
    ids = [name for name in readings.ids if name not in (result.errors or ())]
    flags = {panel: each for panel, each in find_flags(result).items() if panel[1] in values}
    worst_first = sorted(flags, key=lambda panel: -flags[panel].peak)
    others = (panel for panel in product(ids, values) if panel not in flags)
    panels = list(islice(chain(worst_first, others), _MAX_PANELS))
    if not panels:
        raise InvalidInputError("there is no series to draw", code="no_readings")
    # Ids are plain text: do not parse dollar signs as math, or warn of glyphs that the font lacks.
    with matplotlib.rc_context({"text.parse_math": False}), warnings.catch_warnings(action="ignore"):
        figure = Figure(figsize=(12, 1 + 2.2 * len(panels)), layout="constrained")
        for axes, (series, value) in zip(figure.subplots(len(panels), squeeze=False)[:, 0], panels, strict=True):
            rows = _rows_of(result, series)
            cells = _shown_cells(_rows_of(grid, series), rows.columns.get(f"{value}_forecast"), query)
            _draw_panel(axes, value, _readings_of(readings, series), cells, rows)
            if (series, value) in flags:
                _draw_flags(axes, value, cells, flags[series, value])
            axes.set_title(value if ids == ["0"] else f"{series[:80]}: {value}", loc="left", fontsize=10)
        handles = {artist.get_label(): artist for axes in figure.axes for artist in axes.get_legend_handles_labels()[0]}
        figure.legend(handles=list(handles.values()), loc="outside upper right", ncols=len(handles), frameon=False)
        total = len(ids) * len(values)
        label = "UTC"
        if total > len(panels) and flags:
            label += f" ({len(panels)} of {total:,} panels; {len(flags):,} flagged, the highest score first)"
        elif total > len(panels):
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


def _shown_cells(grid: _Rows, forecast: Array | None, query: Query) -> _Rows:
    """The recent past of a forecast. Otherwise the range that was asked for."""
    if forecast is not None:
        return grid.take(slice(-_HISTORY_PER_HORIZON * max(len(forecast), 12), None))
    if query.since is not None:
        grid = grid.take(slice(grid.times.searchsorted(np.datetime64(query.since, "ns")), None))
    return grid.take(slice(-query.options.tail, None)) if query.options.tail else grid


def _draw_panel(axes: Any, value: str, readings: _Rows, grid: _Rows, result: _Rows) -> None:
    forecast = result.columns.get(f"{value}_forecast")
    if len(grid.times) == 0:
        axes.text(0.5, 0.5, "no cells in this range", color=_READING, ha="center", transform=axes.transAxes)
        axes.set_axis_off()
        return
    longest_cell = np.diff(grid.times).max(initial=np.timedelta64(1, "ns"))
    readings = readings.between(grid.times[0], grid.times[-1] + longest_cell)
    cells = grid.columns[value]
    imputed = grid.columns[f"{value}_imputed"]
    size = 4 if len(grid.times) < 500 else 1.5
    axes.plot(grid.times, cells, color=_GRID, linewidth=0.8, label="grid")
    if value in readings.columns:
        axes.plot(readings.times, readings.columns[value], ".", color=_READING, markersize=size, label="reading")
    axes.plot(
        grid.times[imputed], cells[imputed], "o", color=_FILLED, markersize=size, markeredgewidth=0, label="filled"
    )

    if forecast is None:
        axes.update_datalim([(date2num(time), 0) for time in grid.times[[0, -1]]], updatey=False)  # null cells too
        axes.autoscale_view()
    if f"{value}_expected" in result.columns:
        axes.plot(grid.times, result.at(grid.times, f"{value}_expected"), color=_MODEL, linewidth=1, label="expected")
    if {f"{value}_lower", f"{value}_upper"} <= result.columns.keys():
        _draw_band(axes, grid.times, *(result.at(grid.times, f"{value}_{side}") for side in ("lower", "upper")))
    if forecast is not None:
        prefix = f"{value}_q"
        bands = {
            float(name[len(prefix) :]): band for name, band in result.columns.items() if name.startswith(prefix + "0.")
        }
        levels = sorted(bands)
        for low, high in zip(levels[: len(levels) // 2], reversed(levels), strict=False):
            style = {"color": _MODEL, "alpha": 0.2, "linewidth": 0, "label": f"q{low} to q{high}"}
            axes.fill_between(result.times, bands[low], bands[high], **style)
        axes.plot(result.times, forecast, color=_MODEL, label="forecast")
    locator = AutoDateLocator()
    axes.xaxis.set_major_locator(locator)
    # The formatter's own date is that of the last tick, which may be the day after all the cells.
    axes.xaxis.set_major_formatter(ConciseDateFormatter(locator, show_offset=False))
    axes.set_title(f"from {rfc3339(grid.times[0].astype(np.int64))}", loc="right", fontsize=9, color=_READING)
    axes.spines[["top", "right"]].set_visible(False)


def _draw_band(axes: Any, times: Array, lower: Array, upper: Array) -> None:
    """A side that has no bound, as under `direction`, runs to the edge of the panel."""
    has_band = np.isfinite(lower) | np.isfinite(upper)
    for side in (lower, upper):
        axes.plot(times, side, color=_MODEL, linewidth=0.4, alpha=0.5)
    bottom, top = axes.get_ylim()
    lower = np.where(np.isfinite(lower), lower, bottom)
    upper = np.where(np.isfinite(upper), upper, top)
    axes.fill_between(times, lower, upper, where=has_band, color=_MODEL, alpha=0.15, linewidth=0, label="band")
    axes.set_ylim(bottom, top)


def _draw_flags(axes: Any, value: str, grid: _Rows, flags: Flags) -> None:
    style = {"color": _ANOMALY, "fillstyle": "none", "markersize": 8, "label": "anomaly"}
    axes.plot(flags.times, grid.at(flags.times, value), "o", **style)

    # Flags that are too close for a label each share one.
    left, right = axes.get_xlim()
    labels: list[tuple[float, list[str]]] = []
    for place, reason in zip(date2num(flags.times), flags.reasons, strict=True):
        if reason is None:
            continue
        if not labels or place - labels[-1][0] > (right - left) / _LABELS_ACROSS:
            labels.append((place, []))
        labels[-1][1].append(reason)
    for place, reasons in labels:
        axes.axvline(place, color=_ANOMALY, linewidth=0.5, alpha=0.5, zorder=1)
        axes.annotate(
            ", ".join(dict.fromkeys(reasons)),
            (place, 1),
            xytext=(-5, -2),
            xycoords=axes.get_xaxis_transform(),
            textcoords="offset points",
            color=_ANOMALY,
            fontsize=8,
            rotation=90,
            ha="right",
            va="top",
            bbox={"facecolor": "white", "alpha": 0.8, "linewidth": 0, "pad": 1},
        )
