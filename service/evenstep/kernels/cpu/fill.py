"""Filling the cells that have no reading."""

import numpy as np

from evenstep.core.arrays import Array
from evenstep.core.batch import TILE
from evenstep.kernels.cpu.aggregate import EARLIER, EMPTY_COUNT, FIRST_SEEN, HAS_LATER, LAST_SEEN, SKIPPED
from evenstep.kernels.cpu.angles import along_arc
from evenstep.kernels.cpu.launch import (
    cells_of,
    finite_or_nan,
    inlined,
    internal,
    kernel,
    locate,
    locate_after,
    uncounted,
    unsigned,
)
from evenstep.kernels.device import Agg, Fill


@internal
def _seen_beyond(s: Array, seen: Array, tile: int, direction: int) -> int:
    """The nearest observed cell in the series' earlier (-1) or later (+1) tiles, or else just off the grid."""
    for other in range(tile + direction, s.tile_at - 1 if direction < 0 else s.tile_at + s.tiles, direction):
        if seen[other, LAST_SEEN] >= 0:
            return int(seen[other, LAST_SEEN if direction < 0 else FIRST_SEEN])
    return -1 if direction < 0 else int(s.cells)


@inlined
def _list_gaps(imputed: Array, start: int, following: int, gaps: Array, afters: Array) -> int:
    """List a tile's empty cells, and the observed cell after each, without a branch. Gives their number."""
    count = 0
    for i in range(len(imputed)):
        gaps[unsigned(count)] = start + i
        count += imputed[i]
    later = start + len(imputed)
    after = following
    for gap in range(count - 1, -1, -1):
        cell = gaps[unsigned(gap)]
        after = after if cell + 1 == later else cell + 1
        afters[unsigned(gap)] = after
        later = cell
    return count


@inlined
def _line_at(cells: Array, before: int, cell: int, after: int) -> float:
    low = cells[unsigned(before)]
    return finite_or_nan(low + (cells[unsigned(after)] - low) / (after - before) * (cell - before))


@uncounted
def _interpolate(cells: Array, gaps: Array, afters: Array, start: int, before: int, max_gap: int) -> None:
    """The common case in a loop of its own: a linear fill, with an observed cell to both sides of every gap."""
    cell = start - 1
    for gap in range(len(gaps)):
        before = before if gaps[gap] == cell + 1 else gaps[gap] - 1
        cell = gaps[gap]
        if afters[gap] - before - 1 <= max_gap:
            cells[unsigned(cell)] = _line_at(cells, before, cell, afters[gap])


@internal
def _end_gaps(
    cells: Array, imputed: Array, rises: Array, start: int, stop: int, before: int, max_leading_gap: int, max_gap: int
) -> None:
    """Leave each cell that ends a filled gap only its own share of the rise over that gap."""
    for cell in range(start, stop):
        if not imputed[cell]:
            if 0 < cell - before - 1 <= (max_gap if before >= 0 else max_leading_gap):
                cells[cell] = finite_or_nan(cells[cell] - rises[cell] + rises[cell] / (cell - before))
            before = cell


@kernel(ns_per_cell=1)
def fill_gaps(
    first: int,
    last: int,
    series: Array,
    seen: Array,
    from_readings: bool,
    all_carried: Array,
    outside: Array,
    all_imputed: Array,
    agg: int,
    fill: int,
    edges: bool,
    out: Array,
    out_empty_counts: Array,
) -> None:
    gaps = np.empty(TILE, np.int64)
    afters = np.empty(TILE, np.int64)
    previous = -1
    following = -1
    index = locate(series, first)[0]
    for tile in range(first, last):
        index, start, stop = locate_after(series, index, tile)
        s = series[index]
        if start == 0:
            out_empty_counts[index] = seen[tile : tile + s.tiles, EMPTY_COUNT].sum()
        if fill == Fill.NONE and not edges:
            continue
        # Both carry over from tile to tile, so a long gap is searched once and not once a tile.
        if tile == first or start == 0:
            previous = _seen_beyond(s, seen, tile, -1)
            following = -1
        if following < stop:
            following = _seen_beyond(s, seen, tile, 1)

        before = previous
        previous = max(previous, seen[tile, LAST_SEEN])
        if seen[tile, EMPTY_COUNT] == 0 and fill != Fill.SHARE_RISE:
            continue

        cells = cells_of(s, out)
        imputed = cells_of(s, all_imputed)
        max_gap = s.max_gap
        earlier = outside[3 * index + EARLIER] if from_readings else np.nan
        has_earlier = earlier == earlier
        has_later = from_readings and outside[3 * index + HAS_LATER] != 0
        # A leading gap that is filled from a reading before the grid starts at that reading.
        max_leading_gap = max_gap - int(outside[3 * index + SKIPPED]) if has_earlier else max_gap
        if fill == Fill.SHARE_RISE:
            rises = cells_of(s, all_carried)
            _end_gaps(cells, imputed, rises, start, stop, before, max_leading_gap if has_earlier else 0, max_gap)

        gap_count = _list_gaps(imputed[start:stop], start, following, gaps, afters)
        if fill == Fill.LINEAR and (before >= 0 or not imputed[start]) and afters[gap_count - 1] < len(cells):
            _interpolate(cells, gaps[:gap_count], afters, start, before, max_gap)
            continue
        cell = start - 1
        for gap in range(gap_count):
            before = before if gaps[gap] == cell + 1 else gaps[gap] - 1
            cell = gaps[gap]
            after = afters[gap]
            has_before = before >= 0
            has_after = after < len(cells)
            if after - before - 1 > (max_gap if has_before else max_leading_gap):
                continue
            if fill == Fill.ZERO:
                cells[cell] = 0.0
            elif has_before and has_after and fill == Fill.LINEAR:
                cells[cell] = _line_at(cells, before, cell, after)
            elif has_before and fill == Fill.FFILL:
                cells[cell] = cells[before]
            elif has_before and has_after and fill == Fill.ARC:
                cells[cell] = along_arc(cells[before], cells[after], (cell - before) / (after - before))
            elif (has_before or has_earlier) and has_after and fill == Fill.SHARE_RISE:
                cells[cell] = finite_or_nan(all_carried[s.cell_at + after] / (after - before))
            elif (has_before or has_earlier) and (
                fill == Fill.HOLD or (fill == Fill.HOLD_BETWEEN and (has_after or has_later))
            ):
                reading = all_carried[s.cell_at + before] if has_before else earlier
                cells[cell] = 0.0 if agg == Agg.INCREASE else reading
            elif edges and has_before != has_after:
                cells[cell] = 0.0 if agg == Agg.INCREASE else cells[before if has_before else after]
