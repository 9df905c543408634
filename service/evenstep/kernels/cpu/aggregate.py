"""Readings to cells: combine those of each cell, and mark the cells that have none."""

import numpy as np

from evenstep.core.arrays import Array
from evenstep.core.batch import TILE
from evenstep.kernels.cpu.angles import wrap_angle
from evenstep.kernels.cpu.launch import (
    cells_of,
    finite_or_nan,
    inlined,
    internal,
    kernel,
    locate,
    locate_after,
    unsigned,
)
from evenstep.kernels.cpu.summaries import circular_mean, rise, summarise, time_mean, usable_before, usable_from
from evenstep.kernels.device import Agg

# What `aggregate` records of each tile, for `fill_gaps` to look across tiles. A cell is -1 if there is none.
FIRST_SEEN, LAST_SEEN, EMPTY_COUNT = range(3)
# And of each series: the last reading before the grid, or NaN; the number of empty cells between that and the grid;
# and whether there is a reading after the grid.
EARLIER, SKIPPED, HAS_LATER = range(3)
_MOST_SKIPPED = 2**60
_JUST_UNDER_ONE = 1 - 2.0**-40
_LONGEST_SIGNED_STEP = (2**63 - 1) // TILE


@inlined
def edge_of(s: Array, edges: Array, cell: int) -> int:
    return s.first_edge + cell * s.step if s.step else edges[s.edge_at + cell]  # type: ignore[no-any-return]


@internal
def first_from(times: Array, edge: int) -> int:
    low, high = 0, len(times)
    while low < high:
        middle = (low + high) // 2
        if times[middle] < edge:
            low = middle + 1
        else:
            high = middle
    return low


@inlined
def _cell_of(elapsed: int, step: int) -> int:
    """Within a tile. Dividing integers is slow, so take an estimate that is right or one short, and correct it."""
    cell = np.int64(elapsed * (_JUST_UNDER_ONE / step))
    return int(cell + (unsigned(elapsed) - unsigned(cell * step) >= unsigned(step)))


@internal
def _place_single_readings(
    times: Array, values: Array, opens: int, closes: int, step: int, cells: Array, imputed: Array
) -> int:
    """The common case in a loop of its own. Gives the first reading that shares its cell, or is past the tile."""
    previous = -1
    for at in range(len(times)):
        if times[at] >= closes:
            return at
        cell = _cell_of(times[at] - opens, step)
        if cell == previous:
            return at - 1
        value = finite_or_nan(values[at])
        cells[unsigned(cell)] = value
        imputed[unsigned(cell)] = value != value
        previous = cell
    return len(times)


@internal
def _carry(
    s: Array, edges: Array, times: Array, values: Array, agg: int, start: int, imputed: Array, out: Array
) -> None:
    """Record what a tile's cells give to the gaps beside them.

    A counter gives its first reading's rise to the gap before. Any other cell gives its last reading to the gap after.
    """
    for i in range(len(imputed)):
        neighbour = i - 1 if agg == Agg.INCREASE else i + 1
        if imputed[i] or (0 <= neighbour < len(imputed) and not imputed[neighbour]):
            continue
        cell = start + i
        if agg == Agg.INCREASE:
            carried = rise(values, usable_from(values, first_from(times, edge_of(s, edges, cell))))
        else:
            carried = values[usable_before(values, first_from(times, edge_of(s, edges, cell + 1)))]
        out[s.cell_at + cell] = wrap_angle(carried) if agg == Agg.CIRCULAR_MEAN else carried


@internal
def _look_outside(s: Array, edges: Array, times: Array, values: Array, agg: int, out: Array) -> None:
    opens = edge_of(s, edges, 0)
    before = usable_before(values, first_from(times, opens))
    out[EARLIER] = np.nan
    out[SKIPPED] = 0
    out[HAS_LATER] = usable_from(values, first_from(times, edge_of(s, edges, s.cells))) < len(values)
    if before >= 0 and s.cells > 0:
        # Calendar cells before the grid are not listed, so take them to be as long as the longer of its first two.
        width = edge_of(s, edges, 1) - opens
        if s.cells > 1:
            width = max(width, edge_of(s, edges, 2) - edge_of(s, edges, 1))
        out[EARLIER] = wrap_angle(values[before]) if agg == Agg.CIRCULAR_MEAN else values[before]
        out[SKIPPED] = min(unsigned(opens - 1 - times[before]) // unsigned(width), unsigned(_MOST_SKIPPED))


@kernel(ns_per_cell=2, allocates=False)
def aggregate(
    first: int,
    last: int,
    series: Array,
    edges: Array,
    all_times: Array,
    all_values: Array,
    agg: int,
    out: Array,
    out_imputed: Array,
    seen: Array,
    from_readings: bool,
    out_carried: Array,
    out_outside: Array,
) -> None:
    """The last two arrays are written only for a fill that works `from_readings`."""
    # Whether a cell's only reading is its value.
    passes_through = agg != Agg.COUNT and agg != Agg.INCREASE and agg != Agg.TIME_MEAN and agg != Agg.CIRCULAR_MEAN
    at = 0
    index = locate(series, first)[0]
    for tile in range(first, last):
        index, start, stop = locate_after(series, index, tile)
        s = series[index]
        times = all_times[s.reading_at : s.reading_at + s.readings]
        values = all_values[s.reading_at : s.reading_at + s.readings]
        cells = cells_of(s, out)[start:stop]
        imputed = cells_of(s, out_imputed)[start:stop]
        for i in range(len(cells)):
            cells[i] = 0.0 if agg == Agg.COUNT else np.nan
            imputed[i] = True
        opens = edge_of(s, edges, start)
        closes = edge_of(s, edges, stop)
        step = s.step
        # A search waits for memory that is not cached yet, so a tile goes on from the one before where it can.
        if start == 0 or tile == first:
            at = first_from(times, opens) if len(times) and times[0] < opens else 0

        # Walk the readings and not the cells: gaps fall at random, and each would be a mispredicted branch.
        while True:
            if passes_through and 0 < step <= _LONGEST_SIGNED_STEP:
                at += _place_single_readings(times[at:], values[at:], opens, closes, step, cells, imputed)
            if at == len(times) or times[at] >= closes:
                break
            if step:
                cell = _cell_of(unsigned(times[at] - opens), step)  # unsigned, as centuries wrap around
            else:
                cell = first_from(edges[s.edge_at + start : s.edge_at + stop], times[at] + 1) - 1
            begin = at
            edge = edge_of(s, edges, start + cell + 1)
            while at < len(times) and times[unsigned(at)] < edge:
                at += 1
            if agg == Agg.TIME_MEAN:
                count, cells[cell] = time_mean(times, values, begin, at, edge_of(s, edges, start + cell), edge)
            elif agg == Agg.CIRCULAR_MEAN:
                count, cells[cell] = circular_mean(values, begin, at)
            else:
                count, cells[cell] = summarise(values, begin, at, agg)
            imputed[cell] = count == 0

        empty = 0
        low = 0
        high = len(cells) - 1
        for i in range(len(cells)):
            empty += imputed[i]
        while empty < len(cells) and (imputed[low] or imputed[high]):
            low, high = low + imputed[low], high - imputed[high]
        seen[tile, FIRST_SEEN] = start + low if empty < len(cells) else -1
        seen[tile, LAST_SEEN] = start + high if empty < len(cells) else -1
        seen[tile, EMPTY_COUNT] = empty

    if not from_readings:
        return
    index = locate(series, first)[0]
    for tile in range(first, last):
        index, start, stop = locate_after(series, index, tile)
        s = series[index]
        times = all_times[s.reading_at : s.reading_at + s.readings]
        values = all_values[s.reading_at : s.reading_at + s.readings]
        _carry(s, edges, times, values, agg, start, cells_of(s, out_imputed)[start:stop], out_carried)
        if start == 0:
            _look_outside(s, edges, times, values, agg, out_outside[3 * index :])
