"""Covariates: which columns they are, where they end a series' history, and whether they cover its horizon."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from evenstep.core.arrays import Floats, Ints, Mask, first_from
from evenstep.core.grid import plan_grid
from evenstep.core.grid_spec import GridSpec, Steps
from evenstep.core.instants import rfc3339
from evenstep.core.options import DEFAULT_HORIZON, MAX_HORIZON, Options
from evenstep.core.readings import Faults, Readings, SeriesSummary
from evenstep.errors import listed, quote
from evenstep.plan.layout import Layout
from evenstep.plan.windows import Windows


def last_rows(readings: Readings, columns: Sequence[int]) -> Ints:
    """Each series' last row with a value in any of these columns, or -1."""
    present = np.zeros(len(readings.times), np.bool_)
    for index in columns:
        present |= np.isfinite(readings.values[index])
    rows = np.concatenate([[-1], np.flatnonzero(present)])
    last = rows[rows.searchsorted(readings.offsets[1:]) - 1]
    return np.where(last >= readings.offsets[:-1], last, -1)


def history_summary(readings: Readings, summary: SeriesSummary, layout: Layout) -> SeriesSummary:
    """The summary of each series up to the last reading of a target."""
    last = last_rows(readings, layout.read_targets)
    counts = np.where(last >= 0, last + 1 - readings.offsets[:-1], 0)
    times = summary.first.copy()
    times[last >= 0] = readings.times[last[last >= 0]]
    return replace(summary, counts=counts, last=times)


def covered_horizons(
    readings: Readings,
    history: SeriesSummary,
    spec: GridSpec,
    steps: Steps | None,
    layout: Layout,
    options: Options,
    faults: Faults,
) -> Ints:
    """How many cells each series' rows reach past its history. It is a fault if that is no horizon."""
    last = readings.summary(with_gaps=False).last
    covered = plan_grid(replace(history, last=last), replace(spec, end=None), steps)
    grid = plan_grid(history, spec, steps)
    horizons = covered.cells - grid.cells
    if options.backtest:
        horizons[horizons < 1] = DEFAULT_HORIZON
    name = readings.columns[layout.future_columns[0]]
    # A series with no readings is refused with the other limits.
    for index in np.flatnonzero((history.counts > 0) & ((horizons < 1) | (horizons > MAX_HORIZON))).tolist():
        if horizons[index] > MAX_HORIZON:
            cause = (
                f"its rows reach {horizons[index]:,} cells ahead, to {rfc3339(last[index])}, "
                f"but a forecast has at most {MAX_HORIZON:,}; set horizon"
            )
            faults.add(history.ids[index], cause, "invalid_option", option="horizon")
            continue
        after = f"the last reading, at {rfc3339(history.last[index])}" if spec.end is None else "end"
        cause = (
            f"column {quote(name)} has no value for a cell after {after}; add a row for each cell to forecast, "
            "with the covariates and an empty target, or set end to the first of them"
        )
        if len(layout.read_targets) > 1:
            targets = listed(readings.columns[at] for at in layout.read_targets)
            cause += f"; if {targets} are not all to be forecast, choose with value_columns"
        faults.add(history.ids[index], cause, "missing_covariate", column=name, option="future_columns")
    return horizons.clip(1, MAX_HORIZON)


def check_horizons(readings: Readings, windows: Windows, layout: Layout, options: Options, faults: Faults) -> None:
    """It is a fault if a future covariate has no value in a cell of a horizon."""
    horizon = _HorizonCells(readings, windows)
    needed = np.ones(len(horizon.windows), np.bool_)
    if options.backtest:  # a cell that the input skips has no row to hold its covariates
        needed &= np.any([horizon.have_value(readings.values[index]) for index in layout.read_targets], axis=0)
    can_fill = options.max_gap is None
    for index in layout.future_columns:
        name = readings.columns[index]
        fill = layout.recipe.values[index][1] if can_fill and index in layout.filled_covariates else "none"
        missing = np.flatnonzero(needed & ~horizon.have_value(readings.values[index], fill))
        if not len(missing):
            continue
        series, firsts = np.unique(horizon.windows[missing] // windows.per_series, return_index=True)
        labels = windows.grid.labels(slice(None), windows.history_cells, windows.horizons)[missing[firsts]]
        are_first = np.isin(missing[firsts], windows.horizons.cumsum() - windows.horizons)
        for each, label, is_first in zip(series.tolist(), labels.tolist(), are_first.tolist(), strict=True):
            cause = f"column {quote(name)} has no value for {rfc3339(label)}, which is to be forecast; supply it"
            if not options.backtest:
                cause += ", or set end to where the forecast should start" if is_first else ", or set a shorter horizon"
            if can_fill:
                cause += f", or say what a gap means, as with fill={name:.40}:ffill or fill={name:.40}:zero"
            faults.add(readings.ids[each], cause, "missing_covariate", column=name, option="future_columns")


class _HorizonCells:
    """The cells of every window's horizon, end to end, and the rows of readings that fall in each."""

    def __init__(self, readings: Readings, windows: Windows) -> None:
        counts = windows.horizons
        self.windows = np.arange(len(counts)).repeat(counts)
        """Each cell's window."""

        def rows_from(cells: Ints, counts: Ints) -> Ints:
            starts = windows.first_readings.repeat(counts)
            stops = starts + windows.readings.repeat(counts)
            return first_from(readings.times, starts, stops, windows.grid.edges(cells, counts))

        self._starts = rows_from(windows.history_cells, counts)
        self._stops = rows_from(windows.history_cells + 1, counts)
        self._window_starts = rows_from(np.zeros_like(counts), np.ones_like(counts))[self.windows]
        self._window_stops = self._stops[counts.cumsum() - 1][self.windows]

    def have_value(self, column: Floats, fill: str = "none") -> Mask:
        """Whether each cell has a reading of this column, or gets a value from `fill`."""
        seen = np.concatenate([[0], np.isfinite(column).cumsum()])
        has_own = seen[self._stops] > seen[self._starts]
        has_earlier = seen[self._starts] > seen[self._window_starts]
        has_later = seen[self._window_stops] > seen[self._stops]
        is_filled = {"none": False, "zero": True, "linear": has_earlier & has_later}.get(fill, has_earlier)
        return np.asarray(has_own | is_filled)
