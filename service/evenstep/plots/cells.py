"""Drawing a column's cells, and what a detector says of them."""

from typing import Any

import numpy as np
from matplotlib.dates import date2num

from evenstep.core.arrays import Array
from evenstep.core.flags import Flags
from evenstep.plots import colours
from evenstep.plots.rows import Rows

_LABELS_ACROSS = 75  # so many upright labels fit side by side in a panel


def draw_cells(axes: Any, value: str, grid: Rows, readings: Rows | None, label: str) -> None:
    cells = grid.columns[value]
    imputed = grid.columns[f"{value}_imputed"]
    size = 4 if len(grid.times) < 500 else 1.5
    axes.plot(grid.times, cells, color=colours.GRID, linewidth=0.8, label=label)
    if readings and value in readings.columns:
        longest_cell = np.diff(grid.times).max(initial=np.timedelta64(1, "ns"))
        readings = readings.between(grid.times[0], grid.times[-1] + longest_cell)
        axes.plot(readings.times, readings.columns[value], ".", color=colours.READING, markersize=size, label="reading")
    if imputed.any():
        style = {"color": colours.FILLED, "markersize": size, "markeredgewidth": 0, "label": "filled"}
        axes.plot(grid.times[imputed], cells[imputed], "o", **style)
    axes.update_datalim([(date2num(time), 0) for time in grid.times[[0, -1]]], updatey=False)  # null cells too
    axes.autoscale_view()


def draw_expectation(axes: Any, value: str, grid: Rows, result: Rows) -> None:
    if f"{value}_expected" in result.columns:
        expected = result.at(grid.times, f"{value}_expected")
        axes.plot(grid.times, expected, color=colours.MODEL, linewidth=1, label="expected")
    if {f"{value}_lower", f"{value}_upper"} <= result.columns.keys():
        _draw_band(axes, grid.times, *(result.at(grid.times, f"{value}_{side}") for side in ("lower", "upper")))


def _draw_band(axes: Any, times: Array, lower: Array, upper: Array) -> None:
    """A side that has no bound, as under `direction`, runs to the edge of the panel."""
    has_band = np.isfinite(lower) | np.isfinite(upper)
    for side in (lower, upper):
        axes.plot(times, side, color=colours.MODEL, linewidth=0.4, alpha=0.5)
    bottom, top = axes.get_ylim()
    lower = np.where(np.isfinite(lower), lower, bottom)
    upper = np.where(np.isfinite(upper), upper, top)
    axes.fill_between(times, lower, upper, where=has_band, color=colours.MODEL, alpha=0.15, linewidth=0, label="band")
    axes.set_ylim(bottom, top)


def draw_flags(axes: Any, value: str, grid: Rows, flags: Flags) -> None:
    style = {"color": colours.ANOMALY, "fillstyle": "none", "markersize": 8, "label": "anomaly"}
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
        axes.axvline(place, color=colours.ANOMALY, linewidth=0.5, alpha=0.5, zorder=1)
        axes.annotate(
            ", ".join(dict.fromkeys(reasons)),
            (place, 1),
            xytext=(-5, -2),
            xycoords=axes.get_xaxis_transform(),
            textcoords="offset points",
            color=colours.ANOMALY,
            fontsize=8,
            rotation=90,
            ha="right",
            va="top",
            bbox={"facecolor": "white", "alpha": 0.8, "linewidth": 0, "pad": 1},
        )
