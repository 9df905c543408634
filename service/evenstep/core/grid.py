"""Each series' grid, planned from its first and last time alone, so that its cost is known before it exists."""

from dataclasses import dataclass

import numpy as np

from evenstep.core.arrays import Array, Ints, Mask, progressions, ranges
from evenstep.core.cadence import steps_for
from evenstep.core.instants import DAY, EARLIEST, HOUR, LATEST, MINUTE, SECOND, WEEK
from evenstep.core.readings import SeriesSummary
from evenstep.core.steps import FIXED, MONTHS, UNIT_LENGTHS, WEEKS, Step
from evenstep.core.zones import Clock

_FIRST_MONDAY = 4 * DAY
_UNIT_LENGTHS = np.array(UNIT_LENGTHS)
_CYCLES = np.array([DAY, 7, 52, 12])  # by a step's unit, in that unit
_NO_CALENDAR = np.empty(0, np.int64)
_MOST_CELLS = np.uint64(2**60)
_LAST_DAY = np.iinfo(np.int64).max // DAY - 3


@dataclass(frozen=True, slots=True)
class GridSpec:
    """The grid that a request asks for."""

    step: Step | None = None
    """None lets each series find its own."""
    zone: str = "UTC"
    nearest: bool = False
    start: int | None = None
    end: int | None = None
    horizon: int = 0
    """Cells past the end that need a time too."""


@dataclass(slots=True)
class Grid:
    """Each series' cells. Cell `c` of series `i` is labelled `origins[i] + c * widths[i]`.

    Where cells differ in length the width is 0, and the label is `calendar[origins[i] + c]`.
    """

    spec: GridSpec
    units: Ints
    sizes: Ints
    origins: Ints
    widths: Ints
    cells: Ints
    calendar: Ints

    def step_names(self, series: slice) -> list[str]:
        steps = list(zip(self.units[series].tolist(), self.sizes[series].tolist(), strict=True))
        names = {step: str(Step(*step)) for step in set(steps)}
        return [names[step] for step in steps]

    def labels(self, series: slice, first_cells: Ints, counts: Ints) -> Ints:
        origins = self.origins[series]
        widths = self.widths[series]
        strides = np.maximum(widths, 1)
        labels = progressions(origins + first_cells * strides, strides, counts)
        if len(self.calendar):
            listed = np.repeat(widths == 0, counts)
            labels[listed] = self.calendar[labels[listed]]
        return labels

    def first_edges(self) -> Ints:
        """Where the first cell starts to take readings, for series of even cells."""
        return self.origins - self.widths // 2 if self.spec.nearest else self.origins

    def edge_counts(self) -> Ints:
        return np.where(self.widths == 0, self.cells + 1, 0)

    def listed_edges(self, series: slice) -> Ints:
        """Every edge of the series whose cells differ in length."""
        index = ranges(self.origins[series], self.edge_counts()[series])
        edges: Ints = self.calendar[index]
        return edges - (edges - self.calendar[index - 1]) // 2 if self.spec.nearest else edges

    def cells_before(self, instant: int) -> Ints:
        """How many of each series' labels precede this time, were its grid to go on for ever."""
        ahead = (instant - 1 - self.origins).view(np.uint64)  # unsigned, as centuries wrap around
        passed = np.minimum(ahead // np.maximum(self.widths, 1).view(np.uint64), _MOST_CELLS).view(np.int64)
        counts: Ints = (passed + 1) * (self.origins < instant)
        listed = np.flatnonzero(self.widths == 0)
        if len(listed):
            rows = self.cells[listed] + self.spec.horizon
            early = self.calendar[ranges(self.origins[listed], rows)] < instant
            counts[listed] = np.bincount(np.repeat(np.arange(len(listed)), rows)[early], minlength=len(listed))
        return counts

    def overruns(self) -> Mask:
        """The series whose future cells lie past the last time that can be written."""
        ends = self.labels(slice(None), self.cells, np.ones_like(self.cells))
        return np.asarray(ends + self.sizes * _UNIT_LENGTHS[self.units] * float(self.spec.horizon) > LATEST)

    def seasons(self) -> Ints:
        """Cells in the cycle that each series' step suggests, or 1 if the step does not divide it."""
        cycles = _CYCLES[self.units]
        cycles[(self.units == FIXED) & (self.sizes < MINUTE)] = HOUR
        cycles[(self.units == FIXED) & (self.sizes >= DAY)] = WEEK
        divides = (cycles % self.sizes == 0) & ((self.units != FIXED) | (self.sizes >= SECOND))
        return np.where(divides, cycles // self.sizes, 1)


def even_cells(first: Array, last: Array, units: Array, widths: Array, spec: GridSpec) -> tuple[Array, Array, Array]:
    """The first and last cell's numbers and the first one's label, for one series' ints or many series' arrays."""
    shift = (units == WEEKS) * _FIRST_MONDAY
    # Bounds round outward whatever the snap; readings go to the cell that takes them.
    first_cell = (first - shift + widths // 2 if spec.nearest and spec.start is None else first - shift) // widths
    last_cell = (last - shift + widths // 2 if spec.nearest and spec.end is None else last - shift) // widths
    return first_cell, last_cell, first_cell * widths + shift


def plan_grid(summary: SeriesSummary, spec: GridSpec) -> Grid:
    count = len(summary.ids)
    if spec.step is None:
        assert summary.gaps is not None
        units, sizes = steps_for(*summary.gaps)
    else:
        units, sizes = np.array(spec.step)[:, None].repeat(count, axis=1)
    first = summary.first if spec.start is None else np.full(count, spec.start)
    last = summary.last if spec.end is None else np.full(count, spec.end - 1)
    widths = sizes * _UNIT_LENGTHS[units]
    first_cell, last_cell, origins = even_cells(first, last, units, widths, spec)
    grid = Grid(spec, units, sizes, origins, widths, last_cell, _NO_CALENDAR)

    snap_first = spec.nearest and spec.start is None
    snap_last = spec.nearest and spec.end is None
    uneven = units == MONTHS if spec.zone == "UTC" else units != FIXED
    for step in set(zip(units[uneven].tolist(), sizes[uneven].tolist(), strict=True)):
        members = (units == step[0]) & (sizes == step[1])
        starts = _calendar(Step(*step), spec, np.concatenate([first[members], last[members]]))
        middles = starts[1:] - np.diff(starts) // 2
        first_cell[members] = (middles if snap_first else starts[1:]).searchsorted(first[members], "right")
        last_cell[members] = (middles if snap_last else starts[1:]).searchsorted(last[members], "right")
        grid.origins[members] = len(grid.calendar) + first_cell[members]
        widths[members] = 0
        grid.calendar = np.concatenate([grid.calendar, starts])

    spanned = np.minimum((last_cell - first_cell).view(np.uint64), _MOST_CELLS).view(np.int64)
    grid.cells = (spanned + 1) * (last_cell >= first_cell)
    return grid


def _calendar(step: Step, spec: GridSpec, times: Ints) -> Ints:
    """The first instant of each cell, from before the earliest of these times to past the latest."""
    days = np.array([times.min(), times.max()]) // DAY + (-1, 1)
    if step.unit == MONTHS:
        first, last = days.astype("M8[D]").astype("M8[M]").view(np.int64) // step.size
        months = np.arange(first - 1, last + 3 + spec.horizon) * step.size
        first_days = months.view("M8[M]").astype("M8[D]").view(np.int64)
    else:
        length, shift = (step.size * WEEK // DAY, _FIRST_MONDAY // DAY) if step.unit == WEEKS else (step.size, 0)
        first, last = (days - shift) // length
        first_days = np.arange(first - 1, last + 4 + spec.horizon) * length + shift
    local = first_days.clip(-_LAST_DAY, _LAST_DAY) * DAY
    # A day that the zone skipped starts when the next one does, and is no cell.
    return np.unique(Clock.covering(spec.zone, local.clip(EARLIEST, LATEST)).first_instant(local))
