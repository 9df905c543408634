"""A series' first and last cell, where its readings cover only part of them.

Such a cell is null while a model runs, and gets its value back afterwards.
"""

import numpy as np

from evenstep.core.arrays import Array
from evenstep.core.batch import NO_BOUND
from evenstep.kernels.constants import COMPARED_CELLS, COMPARED_GAPS, CYCLIC_CELL_HOURS, UNCOVERED_PARTS
from evenstep.kernels.cpu.aggregate import edge_of, first_from
from evenstep.kernels.cpu.launch import cells_of, internal, kernel, unsigned
from evenstep.kernels.cpu.summaries import usable_before, usable_from
from evenstep.kernels.device import Agg

_HOUR = 3_600_000_000_000

# `inward` is 1 at a series' first cell and -1 at its last.


@internal
def _reading_beyond(s: Array, edges: Array, times: Array, values: Array, at: int, inward: int) -> int:
    """The first usable reading inward of the boundary before reading `at`. -1 unless it lies on the grid."""
    at = usable_from(values, at) if inward > 0 else usable_before(values, at)
    on_grid = 0 <= at < len(times) and edge_of(s, edges, 0) <= times[at] < edge_of(s, edges, s.cells)
    return at if on_grid else -1


@internal
def _cell_at(s: Array, edges: Array, time: int) -> int:
    if s.step:
        return int(np.int64(unsigned(time - s.first_edge) // unsigned(s.step)))
    return first_from(edges[s.edge_at : s.edge_at + s.cells], time + 1) - 1


@internal
def _uncovered(s: Array, edges: Array, cell: int, time: int, inward: int) -> int:
    """From a time to the nearest instant that is outward of its cell."""
    return time - edge_of(s, edges, cell) + 1 if inward > 0 else edge_of(s, edges, cell + 1) - time


@internal
def _misses_readings(
    s: Array, edges: Array, times: Array, values: Array, at: int, inward: int, uncovered: int, usual: int
) -> bool:
    """Whether the cadence near reading `at` would have put another reading in the part that is uncovered.

    That part must also pass the `usual` one by half a gap, and by as much as the gaps within a cell vary. So a quiet
    spell among events at random times does not count.
    """
    gaps = np.empty(COMPARED_GAPS, np.int64)
    count = 0
    shortest = 0
    longest = 0
    while count < COMPARED_GAPS:
        time = times[at]
        at = _reading_beyond(s, edges, times, values, first_from(times, time + (inward > 0)), inward)
        if at < 0:
            break
        gap = abs(times[at] - time)
        gaps[count] = gap
        count += 1
        if _cell_at(s, edges, times[at]) == _cell_at(s, edges, time):
            shortest = min(shortest, gap) if shortest else gap
            longest = max(longest, gap)
    bound = min(uncovered, 2 * (uncovered - usual - (longest - shortest)))
    shorter = 0
    for i in range(count):
        shorter += gaps[i] < bound
    return longest > 0 and 2 * shorter > count


@internal
def _partial_cell(s: Array, edges: Array, times: Array, values: Array, agg: int, zero_filled: bool, inward: int) -> int:
    """The partly covered cell at one end of a series, or -1. At least one cell is always left."""
    fewest_others = 2 if inward > 0 else 1
    if s.cells <= fewest_others:
        return -1
    cell = 0 if inward > 0 else s.cells - 1
    width = edge_of(s, edges, cell + 1) - edge_of(s, edges, cell)
    if agg != Agg.SUM and agg != Agg.COUNT and agg != Agg.INCREASE and width < CYCLIC_CELL_HOURS * _HOUR:
        return -1
    outermost = usable_from(values, 0) if inward > 0 else usable_before(values, len(values))
    has_readings = 0 <= outermost < len(values)
    lacks_rise = agg == Agg.INCREASE and inward > 0  # the first reading has none before it to rise from

    # Where no reading means zero, the request's bound says how far the data reaches.
    bound = s.start if inward > 0 else s.end
    if zero_filled and bound != NO_BOUND and not lacks_rise:
        if inward > 0 and not (has_readings and times[outermost] < bound):
            return cell if bound - edge_of(s, edges, 0) > width // UNCOVERED_PARTS else -1
        if inward < 0 and not (has_readings and times[outermost] >= bound):
            return cell if edge_of(s, edges, s.cells) - bound > width // UNCOVERED_PARTS else -1

    at = _reading_beyond(s, edges, times, values, outermost + (inward < 0), inward) if has_readings else -1
    if at < 0:
        return -1
    cell = _cell_at(s, edges, times[at])
    uncovered = _uncovered(s, edges, cell, times[at], inward)
    # The most that the next cells leave uncovered at the same side, as a shop's days do after it closes.
    usual = 0
    others = 0
    other = cell
    while others < COMPARED_CELLS and (usual < uncovered or others < fewest_others):
        boundary = first_from(times, edge_of(s, edges, other + (inward > 0)))
        reading = _reading_beyond(s, edges, times, values, boundary, inward)
        if reading < 0:
            break
        other = _cell_at(s, edges, times[reading])
        usual = max(usual, _uncovered(s, edges, other, times[reading], inward))
        others += 1
    if others < fewest_others:
        return -1
    if lacks_rise or (usual < uncovered and _misses_readings(s, edges, times, values, at, inward, uncovered, usual)):
        return cell
    return -1


@kernel(ns_per_cell=0.2)
def hide_partial_cells(
    first: int,
    last: int,
    series: Array,
    edges: Array,
    all_times: Array,
    all_values: Array,
    agg: int,
    zero_filled: bool,
    first_too: bool,
    column: Array,
    out_hidden: Array,
) -> None:
    """`out_hidden` is [series, the first and last end, the cell or -1 and its value]."""
    for index in range(first, last):
        s = series[index]
        times = all_times[s.reading_at : s.reading_at + s.readings]
        values = all_values[s.reading_at : s.reading_at + s.readings]
        cells = cells_of(s, column)
        for end in range(2):
            cell = _partial_cell(s, edges, times, values, agg, zero_filled, 1 - 2 * end) if end or first_too else -1
            out_hidden[index, end, 0] = cell
            if cell >= 0:
                out_hidden[index, end, 1] = cells[cell]
                cells[cell] = np.nan


@kernel(ns_per_cell=0.01)
def restore_partial_cells(first: int, last: int, series: Array, hidden: Array, column: Array) -> None:
    for index in range(first, last):
        for end in range(1, -1, -1):
            if hidden[index, end, 0] >= 0:
                column[series[index].cell_at + int(hidden[index, end, 0])] = hidden[index, end, 1]
