"""Forecasts that need cells past their history: for future covariates, for holidays, or for a back-test's actuals.

Each forecast is then a window: a history and a horizon on one grid, packed as a series of its own. A back-test has
several for each series. The kernels grid a window's history from the readings up to its cutoff alone.
"""

from dataclasses import dataclass

import numpy as np

from evenstep.core.arrays import Array, Ints, first_from
from evenstep.core.batch import NO_BOUND
from evenstep.core.budget import charge
from evenstep.core.grid import Grid
from evenstep.core.limits import Limits
from evenstep.core.options import Options
from evenstep.core.readings import Faults, Readings
from evenstep.errors import InvalidInputError
from evenstep.plan.layout import Layout

_CELLS_PER_WINDOW = 64  # what its record and its plan cost, however short it is


@dataclass(slots=True)
class Windows:
    """A job's windows, in order of series and then of time. Every array has an item for each window."""

    per_series: int
    grid: Grid
    """Of the history and the horizon together."""
    horizons: Ints
    first_readings: Ints
    """Where its series starts among the job's readings."""
    readings: Ints
    history_readings: Ints
    history_ends: Ints
    """As `end` in a SERIES record."""

    @property
    def history_cells(self) -> Ints:
        return self.grid.cells - self.horizons


def plan_windows(
    readings: Readings, grid: Grid, horizons: Ints, layout: Layout, options: Options, limits: Limits, faults: Faults
) -> Windows | None:
    """From each series' grid of history and its horizon. None if a series was skipped."""
    counts = np.diff(readings.offsets)
    if options.backtest is None:
        end = NO_BOUND if grid.spec.end is None else grid.spec.end + (grid.spec.snap == "end")
        whole = grid.repeated(1, grid.cells + horizons)
        return Windows(1, whole, horizons, readings.offsets[:-1], counts, counts, np.full(len(counts), end))

    count = options.backtest
    strides = np.full_like(horizons, options.backtest_step) if options.backtest_step else horizons
    held_out = horizons + (count - 1) * strides
    if not _has_enough_history(readings.ids, grid, held_out, layout, faults):
        return None
    rows = count * (grid.cells - (count - 1) / 2 * strides)
    costs = rows * layout.cells_per_row + count * (layout.cells_per_series + _CELLS_PER_WINDOW)
    if not _is_within_limit(readings.ids, costs, count, limits, faults):
        return None
    charge(8 * _CELLS_PER_WINDOW * count * len(counts))

    cells = (grid.cells[:, None] - strides[:, None] * np.arange(count - 1, -1, -1)).ravel()
    whole = grid.repeated(count, cells)
    horizons = horizons.repeat(count)
    starts = readings.offsets[:-1].repeat(count)
    stops = readings.offsets[1:].repeat(count)

    def edge_before(cell: Ints) -> Ints:
        return whole.edges(cell, np.ones_like(cell))

    cutoffs = edge_before(cells - horizons)
    seen = first_from(readings.times, starts, stops, cutoffs)
    # One reading more shows that the last cell is not cut short.
    kept = np.minimum(first_from(readings.times, seen, stops, edge_before(cells)) + 1, stops) - starts
    values = kept.reshape(-1, count).sum(axis=1) * (1 + len(readings.columns))
    if not _is_within_limit(readings.ids, values, count, limits, faults):
        return None

    # A request whose readings stop short of the cutoff would need `end` to reach it.
    stops_short = first_from(readings.times, starts, seen, edge_before(cells - horizons - 1)) == seen
    ends = np.where(stops_short | (grid.spec.end is not None), cutoffs, NO_BOUND)
    return Windows(count, whole, horizons, starts, kept, seen - starts, ends)


def _has_enough_history(ids: list[str], grid: Grid, held_out: Ints, layout: Layout, faults: Faults) -> bool:
    needed = layout.window_cells or 1
    short = np.flatnonzero(grid.cells - held_out < needed).tolist()
    for index in short:
        cause = (
            f"the back-test forecasts its last {held_out[index]:,} cells and needs {needed:,} before those, but it has "
            f"{grid.cells[index]:,} in all; lower backtest, backtest_step or horizon, or set on_error=skip"
        )
        faults.add(ids[index], cause, "short_history", option="backtest")
    return not short


def _is_within_limit(ids: list[str], costs: Array, count: int, limits: Limits, faults: Faults) -> bool:
    too_large = np.flatnonzero(costs > limits.max_cells).tolist()
    for index in too_large:
        cause = (
            f"its {count:,} windows take {costs[index]:,.0f} cells, which pass the limit of {limits.max_cells:,}; "
            "lower backtest, or set start"
        )
        faults.add(ids[index], cause, "too_many_cells", option="backtest")
    if not too_large and costs.sum() > limits.max_cells:
        raise InvalidInputError(
            f"{count:,} windows of each series take {costs.sum():,.0f} cells, which pass the limit of "
            f"{limits.max_cells:,}; lower backtest, or send fewer series at a time",
            code="too_many_cells",
            option="backtest",
        )
    return not too_large
