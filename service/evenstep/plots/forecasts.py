"""Drawing a forecast with its bands, or each window of a back-test."""

from typing import Any

import numpy as np

from evenstep.core.arrays import Array
from evenstep.plan.backtest import CUTOFF
from evenstep.plan.forecast_columns import quantile_levels
from evenstep.plots import colours
from evenstep.plots.rows import Rows

_HISTORY_PER_HORIZON = 5
_FEWEST_CELLS = 96
_MOST_MARKED_CUTOFFS = 30


def shown_history(grid: Rows, result: Rows) -> Rows:
    """The recent past. For a back-test it goes on through the windows, as what really happened."""
    if len(result.times) == 0:
        return grid
    first = grid.times.searchsorted(result.times.min())
    windows = _windows(result)
    start = max(first - max(_HISTORY_PER_HORIZON * len(windows[-1].times), _FEWEST_CELLS), 0)
    return grid.take(
        slice(start, grid.times.searchsorted(result.times.max(), "right") if CUTOFF in result.columns else first)
    )


def draw_forecast(axes: Any, value: str, column: str, result: Rows) -> None:
    """`column` is the forecast of `value`."""
    if len(result.times) == 0:
        return
    windows = _apart(_windows(result))
    times = np.concatenate([np.append(window.times, window.times[-1]) for window in windows])

    def joined(name: str) -> Array:
        """With a null after each window, which breaks the line."""
        return np.concatenate([np.append(window.columns[name], np.nan) for window in windows])

    is_one_cell = len(times) == 2 * len(windows)
    bands = quantile_levels(result.columns).get(value, {})
    levels = sorted(bands)
    for low, high in zip(levels[: len(levels) // 2], reversed(levels), strict=False):
        style = {"color": colours.MODEL, "alpha": 0.25, "label": f"q{low} to q{high}"}
        if is_one_cell:
            axes.vlines(times, joined(bands[low]), joined(bands[high]), linewidth=4, **style)
        else:
            axes.fill_between(times, joined(bands[low]), joined(bands[high]), linewidth=0, **style)
    axes.plot(times, joined(column), "." if is_one_cell else "-", color=colours.MODEL, linewidth=1.4, label="forecast")
    if CUTOFF in result.columns and not is_one_cell and len(windows) <= _MOST_MARKED_CUTOFFS:
        for window in windows:
            axes.axvline(window.columns[CUTOFF][0], color=colours.READING, linestyle=":", linewidth=0.8, label="cutoff")


def draw_scores(axes: Any, value: str, ids: list[str], errors: Array, naive_errors: Array) -> None:
    places = np.arange(len(ids))
    axes.barh(places - 0.2, errors, 0.4, color=colours.MODEL, label="forecast")
    axes.barh(places + 0.2, naive_errors, 0.4, color=colours.READING, alpha=0.5, label="naive forecast")
    axes.set_yticks(places, [name[:40] for name in ids])
    axes.invert_yaxis()
    axes.set_title(f"{value}: mean absolute error", loc="left", fontsize=10)


def _windows(result: Rows) -> list[Rows]:
    if CUTOFF not in result.columns:
        return [result]
    order = result.columns[CUTOFF].argsort(kind="stable")
    cutoffs = result.columns[CUTOFF][order]
    return [result.take(rows) for rows in np.split(order, np.flatnonzero(cutoffs[1:] != cutoffs[:-1]) + 1)]


def _apart(windows: list[Rows]) -> list[Rows]:
    """The last window, and going back each that overlaps none already taken."""
    kept = windows[-1:]
    for window in reversed(windows[:-1]):
        if window.times[-1] < kept[-1].times[0]:
            kept.append(window)
    return kept[::-1]
