"""A batch's `edges` section: for each series its listed edges, if it has any, and then its season's shifts."""

from collections.abc import Iterator

import numpy as np

from evenstep.core.arrays import Ints, offsets_of, ranges
from evenstep.core.grid import CalendarSeries, Grid
from evenstep.core.instants import DAY
from evenstep.core.steps import BUSINESS_DAYS, FIXED


def edge_counts(grid: Grid, seasons: Ints) -> Ints:
    counts = np.where(grid.widths == 0, grid.cells + 1, 0)
    for each, _, shift_counts in _shifts(grid, slice(None), seasons):
        counts[each.members] += 2 * shift_counts
    return counts


def edges_section(grid: Grid, series: slice, counts: Ints, seasons: Ints) -> Ints:
    """`counts` and `seasons` are of these series alone."""
    offsets = offsets_of(counts)
    section = np.empty(offsets[-1], np.int64)
    cells = grid.cells[series]
    for calendar, members, first_numbers in grid.listed(series):
        numbers = ranges(first_numbers, cells[members] + 1)
        edges = grid.calendar_edges(calendar, (series.start or 0) + members[0], numbers)
        if len(edges) == len(section):
            return edges
        section[ranges(offsets[members], cells[members] + 1)] = edges

    for (calendar, members, first_numbers), first_shifts, shift_counts in _shifts(grid, series, seasons):
        numbers, shifts = calendar.season_shifts()
        chosen = ranges(first_shifts, shift_counts)
        at_first_cell = np.concatenate([[0], shifts])[first_shifts]
        ends = offsets[members + 1]
        section[ranges(ends - 2 * shift_counts, shift_counts)] = numbers[chosen] - first_numbers.repeat(shift_counts)
        section[ranges(ends - shift_counts, shift_counts)] = shifts[chosen] - at_first_cell.repeat(shift_counts)
    return section


def _shifts(grid: Grid, series: slice, seasons: Ints) -> Iterator[tuple[CalendarSeries, Ints, Ints]]:
    """For each member of each calendar: the first of the calendar's shifts that it spans, and how many it does."""
    if not grid.spec.is_seasonal:
        return
    for each in grid.calendars_of(series):
        unit = grid.units[series][each.members[0]]
        size = grid.sizes[series][each.members[0]]
        if unit not in (FIXED, BUSINESS_DAYS):
            continue
        # Only a season of whole days, or for business days of whole weeks, is tied to the calendar.
        is_tied = seasons[each.members] % (DAY // size if unit == FIXED else 5) == 0
        numbers, _ = each.calendar.season_shifts()
        first = numbers.searchsorted(each.first_numbers - grid.lookback, "right")
        stop = numbers.searchsorted(each.first_numbers + grid.cells[series][each.members] + grid.spec.horizon)
        yield each, first, np.where(is_tied, np.maximum(stop - first, 0), 0)
