"""From some series' readings to an ordinary job for the rows of their newly closed cells."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from evenstep.core.arrays import Ints
from evenstep.core.readings import Faults, Readings, SeriesSummary
from evenstep.kernels.constants import BLOCK
from evenstep.models.model import StateRef
from evenstep.plan.job import Job, series_records
from evenstep.streams.cells import Cells
from evenstep.streams.plan import Plan
from evenstep.streams.ragged import Ragged


@dataclass(slots=True)
class RowRanges:
    """Some series, and the cells from `start` to `stop` that each wants rows for."""

    slots: Ints
    first: Ints
    """Each series' very first cell."""
    start: Ints
    stop: Ints

    @property
    def counts(self) -> Ints:
        return self.stop - self.start

    def __getitem__(self, index: Any) -> Self:
        return type(self)(self.slots[index], self.first[index], self.start[index], self.stop[index])


def make_job(plan: Plan, wanted: RowRanges, readings: Ragged, state: StateRef | None, slots: Ints) -> Job:
    """`readings` must hold the plan's `tail` before each start, or its `history` if the state is being rebuilt.

    Readings of open cells are passed on too. They lie past the grid, and tell that its last cell is complete.
    """
    rebuilds = state is not None and state.rebuilds
    span = plan.history if rebuilds else plan.tail
    starts = np.maximum(wanted.start - span.cells, wanted.first)
    if rebuilds:
        readings = readings.from_cell(plan.cells.of(readings.times), starts, span.cells_before)
    times, starts = _shorten_gaps(plan.cells, readings, starts, plan.tail.cells + plan.tail.cells_before + 1)
    if rebuilds:  # the detector's blocks count from the series' first cell
        starts -= (starts - wanted.first) % BLOCK

    lookback = plan.ring_cells if state and not rebuilds else 0
    grid = plan.cells.grid(starts, wanted.stop - starts, is_seasonal=state is not None, lookback=lookback)
    ids = [""] * len(starts)
    summary = SeriesSummary(ids, plan.columns, readings.counts, starts, starts, None)
    series = series_records(summary, grid, wanted.counts, plan.query)
    series["slot"] = slots
    layout = plan.with_state(state) if state else plan.layout
    named = Readings(ids, plan.columns, readings.offsets, times, list(readings.values))
    return Job(plan.query, layout, summary, grid, series, wanted.counts, Faults(), named)


def _shorten_gaps(cells: Cells, readings: Ragged, starts: Ints, longest: int) -> tuple[Ints, Ints]:
    """Move the readings from before `starts` forward, so that none of their gaps is longer than can make a difference.

    A column that has been empty for a year then costs no more than any other. Gives the times, and each series' first
    cell with those readings in it.
    """
    numbers = cells.of(readings.times)
    oldest = np.minimum(readings.firsts(numbers, starts), starts)
    if np.all(starts - oldest <= longest):
        return readings.times, oldest

    owners = readings.owners
    following = np.minimum(np.append(numbers[1:], 0), starts[owners])
    has_rows = readings.counts > 0
    following[readings.offsets[1:][has_rows] - 1] = starts[has_rows]
    excess = np.maximum(following - numbers - longest, 0)
    totals = np.cumsum(excess)
    moves = readings.lasts(totals, 0)[owners] - totals + excess
    rows = np.flatnonzero(moves)
    moved = numbers[rows] + moves[rows]
    times = readings.times.copy()
    times[rows] = np.minimum(times[rows] - cells.edges(numbers[rows]) + cells.edges(moved), cells.edges(moved + 1) - 1)
    return times, np.minimum(readings.firsts(numbers + moves, starts), starts)
