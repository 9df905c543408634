"""Readings to cells: aggregate and mark, then fill."""

import numpy as np

from evenstep.core.arrays import Array
from evenstep.core.batch import TILE
from evenstep.kernels.cpu.launch import cells_of, compiled, finite_or_nan, inlined, kernel, locate, unsigned
from evenstep.kernels.cpu.quantile import quantile
from evenstep.kernels.device import Agg, Fill

# What `aggregate` records of each tile, for `fill_gaps` to look across tiles. A cell is -1 if there is none.
_FIRST_SEEN, _LAST_SEEN, _EMPTY_COUNT = range(3)
_JUST_UNDER_ONE = 1 - 2.0**-40


@inlined
def _edge(s: Array, edges: Array, cell: int) -> int:
    return s.first_edge + cell * s.step if s.step else edges[s.edge_at + cell]  # type: ignore[no-any-return]


@compiled
def _first_from(times: Array, edge: int) -> int:
    low, high = 0, len(times)
    while low < high:
        middle = (low + high) // 2
        if times[middle] < edge:
            low = middle + 1
        else:
            high = middle
    return low


@compiled
def _change(values: Array, earliest: int, at: int) -> float:
    """A counter's rise since its previous reading. A drop of over a tenth is a reset."""
    value: float = values[at]
    for before in range(at - 1, earliest - 1, -1):
        previous: float = values[before]
        if np.isfinite(previous):
            return value if (previous - value) * 10 > abs(previous) else value - previous
    return 0.0


@compiled
def _summarise(values: Array, earliest: int, start: int, stop: int, agg: int) -> tuple[int, float]:
    """The number of usable readings in a cell, and their aggregate."""
    count = 0
    total = 0.0
    lost = 0.0
    low = np.inf
    high = -np.inf
    first = np.nan
    last = np.nan
    for at in range(start, stop):
        value = values[at]
        if not np.isfinite(value):
            continue
        if count == 0:
            first = value
        count += 1
        low = min(low, value)
        high = max(high, value)
        last = value
        term = _change(values, earliest, at) if agg == Agg.INCREASE else value
        summed = total + term  # Neumaier's summation
        lost += (total - summed) + term if abs(total) >= abs(term) else (term - summed) + total
        total = summed
    total = finite_or_nan(total + lost)
    if agg == Agg.COUNT:
        return count, float(count)
    if count == 0:
        return count, np.nan
    if agg == Agg.MEAN:
        return count, low if low == high else total / count  # equal readings keep their exact value
    if agg == Agg.MEDIAN:
        return count, quantile(values[start:stop], np.float64(0.5))
    if agg == Agg.MIN or agg == Agg.MAX:
        return count, low if agg == Agg.MIN else high
    if agg == Agg.FIRST or agg == Agg.LAST:
        return count, first if agg == Agg.FIRST else last
    return count, total


@inlined
def _cell_of(time: int, origin: int, step: int) -> int:
    """Within a tile. Dividing integers is slow, so take an estimate that is right or one short, and correct it."""
    elapsed = unsigned(time - origin)  # unsigned, as centuries wrap around
    cell = np.int64(elapsed * (_JUST_UNDER_ONE / step))
    return int(cell + (elapsed - unsigned(cell * step) >= unsigned(step)))


@compiled
def _place_single_readings(times: Array, values: Array, origin: int, step: int, cells: Array, imputed: Array) -> int:
    """The common case in a loop of its own. Stops at the first reading that may share its cell; gives its index."""
    cell = _cell_of(times[0], origin, step)
    for at in range(len(times) - 1):
        following = _cell_of(times[at + 1], origin, step)
        if following == cell:
            return at
        value = finite_or_nan(values[at])
        cells[unsigned(cell)] = value
        imputed[unsigned(cell)] = value != value
        cell = following
    return len(times) - 1


@kernel(ns_per_cell=2)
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
) -> None:
    passes_through = agg != Agg.COUNT and agg != Agg.INCREASE
    for tile in range(first, last):
        index, start, stop = locate(series, tile)
        s = series[index]
        times = all_times[s.reading_at : s.reading_at + s.readings]
        values = all_values[s.reading_at : s.reading_at + s.readings]
        cells = cells_of(s, out)[start:stop]
        imputed = cells_of(s, out_imputed)[start:stop]
        for i in range(len(cells)):
            cells[i] = 0.0 if agg == Agg.COUNT else np.nan
            imputed[i] = True
        earliest = _first_from(times, _edge(s, edges, 0)) if agg == Agg.INCREASE else 0
        origin = _edge(s, edges, start)
        step = s.step
        at = _first_from(times, origin)
        end = _first_from(times, _edge(s, edges, stop))

        # Walk the readings and not the cells: gaps fall at random, and each would be a mispredicted branch.
        while at < end:
            if step and passes_through:
                at += _place_single_readings(times[at:end], values[at:end], origin, step, cells, imputed)
            if step:
                cell = _cell_of(times[at], origin, step)
            else:
                cell = _first_from(edges[s.edge_at + start : s.edge_at + stop], times[at] + 1) - 1
            begin = at
            edge = _edge(s, edges, start + cell + 1)
            while at < end and times[unsigned(at)] < edge:
                at += 1
            count, cells[cell] = _summarise(values, earliest, begin, at, agg)
            imputed[cell] = count == 0

        empty = 0
        low = 0
        high = len(cells) - 1
        for i in range(len(cells)):
            empty += imputed[i]
        while empty < len(cells) and (imputed[low] or imputed[high]):
            low, high = low + imputed[low], high - imputed[high]
        seen[tile, _FIRST_SEEN], seen[tile, _LAST_SEEN] = (
            (start + low, start + high) if empty < len(cells) else (-1, -1)
        )
        seen[tile, _EMPTY_COUNT] = empty


@compiled
def _seen_beyond(s: Array, seen: Array, tile: int, direction: int) -> int:
    """The nearest observed cell in the series' earlier (-1) or later (+1) tiles, or else just off the grid."""
    for other in range(tile + direction, s.tile_at - 1 if direction < 0 else s.tile_at + s.tiles, direction):
        if seen[other, _LAST_SEEN] >= 0:
            return int(seen[other, _LAST_SEEN if direction < 0 else _FIRST_SEEN])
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


@kernel(ns_per_cell=1)
def fill_gaps(
    first: int,
    last: int,
    series: Array,
    seen: Array,
    all_imputed: Array,
    fill: int,
    edges: bool,
    out: Array,
    out_empty_counts: Array,
) -> None:
    gaps = np.empty(TILE, np.int64)
    afters = np.empty(TILE, np.int64)
    previous = -1
    following = -1
    for tile in range(first, last):
        index, start, stop = locate(series, tile)
        s = series[index]
        if start == 0:
            out_empty_counts[index] = seen[tile : tile + s.tiles, _EMPTY_COUNT].sum()
        if fill == Fill.NONE and not edges:
            continue
        # Both carry over from tile to tile, so a long gap is searched once and not once a tile.
        if tile == first or start == 0:
            previous = _seen_beyond(s, seen, tile, -1)
            following = -1
        if following < stop:
            following = _seen_beyond(s, seen, tile, 1)

        before = previous
        previous = max(previous, seen[tile, _LAST_SEEN])
        if seen[tile, _EMPTY_COUNT] == 0:
            continue

        cells = cells_of(s, out)
        max_gap = s.max_gap
        gap_count = _list_gaps(cells_of(s, all_imputed)[start:stop], start, following, gaps, afters)
        cell = start - 1
        for gap in range(gap_count):
            before = before if gaps[gap] == cell + 1 else gaps[gap] - 1
            cell = gaps[gap]
            after = afters[gap]
            has_before = before >= 0
            has_after = after < len(cells)
            if after - before - 1 > max_gap:
                continue
            if fill == Fill.ZERO:
                cells[cell] = 0.0
            elif has_before and has_after and fill == Fill.LINEAR:
                slope = (cells[after] - cells[before]) / (after - before)
                cells[cell] = finite_or_nan(cells[before] + slope * (cell - before))
            elif has_before and (fill == Fill.FFILL or (edges and not has_after)):
                cells[cell] = cells[before]
            elif edges and has_after and not has_before:
                cells[cell] = cells[after]
