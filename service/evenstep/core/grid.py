"""Each series' grid, planned from its first and last time alone, so that its cost is known before it exists."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from evenstep.core.arrays import Array, Ints, Mask, groups, offsets_of, progressions, ranges
from evenstep.core.calendars import Calendar
from evenstep.core.grid_spec import GridSpec, Steps
from evenstep.core.instants import DAY, EARLIEST, HOUR, LATEST, MINUTE, SECOND, WEEK
from evenstep.core.readings import SeriesSummary
from evenstep.core.steps import BUSINESS_DAYS, FIXED, MONTHS, UNIT_LENGTHS, Step
from evenstep.core.zones import Clock, offsets_during

_UNIT_LENGTHS = np.array(UNIT_LENGTHS)
_CYCLES = np.array([DAY, 7, 52, 12, 5])  # by a step's unit, in that unit
_MOST_CELLS = np.uint64(2**60)
_DAYS_IN_YEAR = 365
_LONGEST_HOLIDAY = 30 * DAY


class CalendarSeries(NamedTuple):
    """A calendar, and the series whose cells are among its cells."""

    calendar: Calendar
    members: Ints
    """In order."""
    first_numbers: Ints
    """The calendar's number for each member's first cell."""


@dataclass(slots=True)
class Grid:
    """Each series' cells. Cell `c` of series `i` is labelled `origins[i] + c * widths[i]`.

    Where cells differ in length the width and the origin are 0, and the labels come from one of the `calendars`.
    """

    spec: GridSpec
    units: Ints
    sizes: Ints
    nearest: Mask
    origins: Ints
    widths: Ints
    cells: Ints
    calendars: list[CalendarSeries]
    """Of the series whose cells differ in length, and of those whose season a clock change shifts."""
    lookback: int = 0
    """Cells before the first whose season shifts are wanted too, by a model that has kept them."""

    def step_names(self, series: slice) -> list[str]:
        if self.spec.step is not None:
            return [str(self.spec.step)] * len(self.units[series])
        steps = list(zip(self.units[series].tolist(), self.sizes[series].tolist(), strict=True))
        names = {step: str(Step(*step)) for step in set(steps)}
        # Half a year that was found is 6mo, and not 2q.
        names |= {(unit, size): f"{size}mo" for unit, size in names if unit == MONTHS and size != 3 and size % 12}
        return [names[step] for step in steps]

    def labels(self, series: slice, first_cells: Ints, counts: Ints) -> Ints:
        widths = self.widths[series]
        if not self.calendars:
            return progressions(self.origins[series] + first_cells * widths, widths, counts)
        listed = list(self.listed(series))
        if len(listed) == 1 and len(listed[0].members) == len(widths):
            return listed[0].calendar.starts(ranges(listed[0].first_numbers + first_cells, counts))
        labels = progressions(self.origins[series] + first_cells * widths, widths, counts)
        offsets = offsets_of(counts)
        for calendar, members, first_numbers in listed:
            numbers = ranges(first_numbers + first_cells[members], counts[members])
            labels[ranges(offsets[members], counts[members])] = calendar.starts(numbers)
        return labels

    def first_edges(self) -> Ints:
        """Where the first cell starts to take readings, for series of even cells."""
        if self.spec.snap == "end":
            return self.origins + 1
        return self.origins - self.widths // 2 * self.nearest if np.count_nonzero(self.nearest) else self.origins

    def edges(self, first_cells: Ints, counts: Ints) -> Ints:
        """As `labels` for every series, but where each cell starts to take readings."""
        edges = progressions(self.first_edges() + first_cells * self.widths, self.widths, counts)
        offsets = offsets_of(counts)
        for calendar, members, first_numbers in self.listed(slice(None)):
            numbers = ranges(first_numbers + first_cells[members], counts[members])
            edges[ranges(offsets[members], counts[members])] = self.calendar_edges(calendar, members[0], numbers)
        return edges

    def calendar_edges(self, calendar: Calendar, series: int, numbers: Ints) -> Ints:
        """Where these cells of a series' calendar start to take readings."""
        edges = calendar.midpoints(numbers) if self.nearest[series] else calendar.starts(numbers)
        if self.spec.snap == "end":  # kernels take [edge, edge)
            edges += 1
        return edges

    def repeated(self, count: int, cells: Ints) -> "Grid":
        """Each series `count` times in a row, with these numbers of cells. They include any that were future cells."""
        calendars = [
            CalendarSeries(calendar, (count * members[:, None] + np.arange(count)).ravel(), first_numbers.repeat(count))
            for calendar, members, first_numbers in self.calendars
        ]
        units, sizes, origins, widths = np.repeat([self.units, self.sizes, self.origins, self.widths], count, axis=1)
        spec = replace(self.spec, horizon=0)
        return Grid(spec, units, sizes, self.nearest.repeat(count), origins, widths, cells, calendars)

    def calendars_of(self, series: slice) -> Iterator[CalendarSeries]:
        """Those that these series use, with members counted from the first of the series."""
        start, stop, _ = series.indices(len(self.cells))
        for calendar, members, first_numbers in self.calendars:
            part = slice(*members.searchsorted([start, stop]).tolist())
            if part.start < part.stop:
                yield CalendarSeries(calendar, members[part] - start, first_numbers[part])

    def listed(self, series: slice) -> Iterator[CalendarSeries]:
        """As `calendars_of`, for only the series whose cells differ in length."""
        widths = self.widths[series]
        return (each for each in self.calendars_of(series) if widths[each.members[0]] == 0)

    def cells_before(self, instant: int) -> Ints:
        """How many of each series' labels precede this time, were its grid to go on for ever."""
        ahead = (instant - 1 - self.origins).view(np.uint64)  # unsigned, as centuries wrap around
        passed = np.minimum(ahead // np.maximum(self.widths, 1).view(np.uint64), _MOST_CELLS).view(np.int64)
        counts: Ints = (passed + 1) * (self.origins < instant)
        for calendar, members, first_numbers in self.listed(slice(None)):
            counts[members] = np.maximum(calendar.numbers(np.array([instant - 1])) + 1 - first_numbers, 0)
        return counts

    def overruns(self) -> Mask:
        """The series whose future cells lie past the last time that can be written."""
        ends = self.origins + self.widths * (self.cells + float(self.spec.horizon))
        for calendar, members, first_numbers in self.listed(slice(None)):
            ends[members] = calendar.starts(first_numbers + self.cells[members] + self.spec.horizon - 1)
        return np.asarray(ends > LATEST)

    def seasons(self) -> Ints:
        """Cells in the cycle that each series' step suggests, or 1 if the step does not divide it."""
        cycles = _CYCLES[self.units]
        cycles[(self.units == FIXED) & (self.sizes < MINUTE)] = HOUR
        cycles[(self.units == FIXED) & (self.sizes >= DAY)] = WEEK
        divides = (cycles % self.sizes == 0) & ((self.units != FIXED) | (self.sizes >= SECOND))
        return np.where(divides, cycles // self.sizes, 1)

    def long_seasons(self, seasons: Ints) -> Ints:
        """Given `seasons`: the week where the season is a day, the year for a step of a day, and else 0."""
        lengths = self.sizes * _UNIT_LENGTHS[self.units]
        has_daily_season = (self.units == FIXED) & (seasons > 1) & (seasons * lengths == DAY)
        return np.where((lengths == DAY) & (seasons == 7), _DAYS_IN_YEAR, 7 * seasons * has_daily_season)


def even_cells(
    first: Array, last: Array, phases: Array, widths: Array, nearest: Array, spec: GridSpec
) -> tuple[Array, Array, Array]:
    """The first and last cell's numbers and the first one's label, for one series' ints or many series' arrays."""
    # Bounds round outward whatever the snap; readings go to the cell that takes them.
    edges = phases + 1 if spec.snap == "end" else phases - widths // 2 * nearest
    first_cell = (first - (edges if spec.start is None else phases)) // widths
    last_cell = (last - (edges if spec.end is None else phases)) // widths
    return first_cell, last_cell, first_cell * widths + phases


def steady_offset(spec: GridSpec, width: int, first: int, last: int) -> int | None:
    """The zone's offset near these times. None if a clock change may bend cells of this width, or shift a season."""
    margin = 2 * width + SECOND
    since = max(min(first, last) - margin, EARLIEST)
    until = min(max(first, last) + margin + spec.horizon * width, LATEST)
    offset, *later = offsets_during(spec.zone, since, until)
    if later and (spec.is_seasonal or any((each - offset) % width for each in later)):
        return None
    return offset


def plan_grid(summary: SeriesSummary, spec: GridSpec, found: Steps | None) -> Grid:
    """`found` is each series' own step, if the request gives none."""
    count = len(summary.ids)
    first = summary.first if spec.start is None else np.full(count, spec.start)
    last = summary.last if spec.end is None else np.full(count, spec.end - 1)
    if found:
        return _plan_each(first, last, spec, found)

    assert spec.step is not None
    unit, size = spec.step
    width = spec.step.length
    nearest = spec.snap == "nearest"
    phase = 0 if unit == MONTHS else spec.phases(unit, width)
    units, sizes, widths = np.array([[unit], [size], [width]]).repeat(count, axis=1)
    all_nearest = np.ones(count, np.bool_) if nearest else np.zeros(count, np.bool_)
    offset = None if unit >= MONTHS else 0
    if offset == 0 and count and spec.zone != "UTC" and spec.follows_clock(unit, size):
        offset = steady_offset(spec, width, first.item(first.argmin()), last.item(last.argmax()))
    if offset is None:
        return _plan_each(first, last, spec, Steps(units, sizes, np.full(count, phase), all_nearest))
    # The commonest case: all series lie on one even grid.
    first_cell, last_cell, origins = even_cells(first, last, (phase - offset) % width, width, nearest, spec)
    return Grid(spec, units, sizes, all_nearest, origins, widths, _count(first_cell, last_cell), [])


def _plan_each(first: Ints, last: Ints, spec: GridSpec, steps: Steps) -> Grid:
    units, sizes, phases, nearest = steps
    widths = sizes * _UNIT_LENGTHS[units]
    listed = units >= MONTHS
    in_calendar = listed
    if len(units) and (spec.zone != "UTC" or np.count_nonzero(listed)):
        since, until = _reach(first, last, units, widths, spec.horizon)
        clock = Clock.between(spec.zone, since.min(), until.max())
        if spec.zone != "UTC":
            follows = spec.follows_clock(units, sizes)
            phases = (phases - follows * clock.offsets_at(first)) % widths
            listed = listed | (follows & clock.breaks_step(since, until, widths))
            in_calendar = listed | (follows & clock.changes_between(since, until)) if spec.is_seasonal else listed

    first_cell, last_cell, origins = even_cells(first, last, phases, widths, nearest, spec)
    calendars = []
    chosen = in_calendar.nonzero()[0]
    if len(chosen):
        for group in groups(*(each[chosen] for each in (*steps, listed))):
            members = chosen[group]
            one = members[0]
            calendar = spec.calendar(clock, Step(units.item(one), sizes.item(one)), steps.phases.item(one))
            if listed[one]:
                first_cell[members] = _numbers(calendar, first[members], nearest[one], spec, spec.start)
                last_cell[members] = _numbers(calendar, last[members], nearest[one], spec, spec.end)
                calendars.append(CalendarSeries(calendar, members, first_cell[members]))
            else:
                calendars.append(CalendarSeries(calendar, members, calendar.numbers(origins[members])))
        origins[listed] = 0
        widths[listed] = 0

    return Grid(spec, units, sizes, nearest, origins, widths, _count(first_cell, last_cell), calendars)


def _count(first_cell: Ints, last_cell: Ints) -> Ints:
    spanned = np.minimum((last_cell - first_cell).view(np.uint64), _MOST_CELLS).view(np.int64)
    return np.asarray((spanned + 1) * (last_cell >= first_cell))


def _reach(first: Ints, last: Ints, units: Ints, widths: Ints, horizon: int) -> tuple[Ints, Ints]:
    """Times that enclose each series' cells, its future cells and a cell to either side."""
    slack = np.where(units == BUSINESS_DAYS, _LONGEST_HOLIDAY + horizon * float(DAY), 0.0) + 2.0 * widths
    since = np.maximum(np.minimum(first, last) - slack, EARLIEST)
    until = np.minimum(last + slack + widths * float(horizon), LATEST)
    return since.astype(np.int64), np.maximum(until.astype(np.int64), first)


def _numbers(calendar: Calendar, times: Ints, nearest: bool, spec: GridSpec, bound: int | None) -> Ints:
    """The cell that takes a reading at each time, or if there is a `bound`, the cell that the time lies in."""
    if bound is None and nearest:
        return calendar.nearest(times)
    return calendar.numbers(times - 1 if bound is None and spec.snap == "end" else times)
