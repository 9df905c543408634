"""The detector's search: for each cell, the earlier window that is most like the one ending there.

Window sums are built by doubling and never by subtraction, so a spike leaves no residue in later cells.
"""

import numpy as np

from evenstep.core.arrays import Array
from evenstep.core.batch import TILE
from evenstep.kernels.constants import HISTORY, MATCHED_BEFORE, TIE, WARM_UP, WINDOW
from evenstep.kernels.cpu.launch import cells_of, inlined, kernel, locate, uncounted, unsigned
from evenstep.kernels.cpu.vectors import LANES, Vector, add, any_less, broadcast, load, multiply, store, subtract
from evenstep.kernels.device import Found

_DISTANCE = int(Found.DISTANCE)
_CHANGE = int(Found.CHANGE)
_HALO = WINDOW - 1
_PARTS = WINDOW // 8
_GROUP = 8  # cells that skip a lag together
_MARGIN = 12  # rows before a tile's first sums, which those read
assert _PARTS == 4, "the sums are written out for this window"
assert (HISTORY - WINDOW) % LANES == 0, "the last lags fill a vector"


@kernel(ns_per_cell=2)
def hold_readings(
    first: int, last: int, series: Array, column: Array, imputed: Array, held: Array, latest: Array, warm_from: Array
) -> None:
    """Repeat the last reading over gaps, whatever the fill: a linear one would leak the future.

    `latest` is the cell of that reading, or -1.
    """
    for index in range(first, last):
        s = series[index]
        value = np.nan
        cell = -1
        count = 0
        warm_from[index] = s.cells
        for t in range(s.cells):
            at = s.cell_at + t
            if not imputed[at] and np.isfinite(column[at]):
                value = column[at]
                cell = t
                count += 1
                if count == WARM_UP:
                    warm_from[index] = t + 1
            held[at] = value
            latest[at] = cell


@uncounted
def _term(now: Array, weights: Array, then: Array, i: int) -> Vector:
    """One cell's part in the distances at LANES lags, of which the longest comes first."""
    difference = subtract(broadcast(now[unsigned(i)]), load(then, i))
    return multiply(broadcast(weights[unsigned(i)]), multiply(difference, difference))


@uncounted
def _sum_of_four(now: Array, weights: Array, then: Array, i: int) -> Vector:
    first = add(_term(now, weights, then, i), _term(now, weights, then, i + 1))
    return add(first, add(_term(now, weights, then, i + 2), _term(now, weights, then, i + 3)))


@inlined
def _sum_of_eight(now: Array, weights: Array, then: Array, i: int) -> Vector:
    return add(_sum_of_four(now, weights, then, i), _sum_of_four(now, weights, then, i + 4))


@uncounted
def _search(past: Array, weights: Array, size: int, lags: int, sums: Array, best: Array, matches: Array) -> None:
    """For a tile's cells, the least squared distance from the window ending there to an earlier one.

    The windows of a group of cells share 24 terms. At most lags those alone sum to more than any of the group's best
    distances, and the rest need not be added. TIE is far more than the rounding of that sum.
    """
    now = past[HISTORY:]
    fours, sixteens, totals, bounds = sums[0], sums[1], sums[2], sums[3]
    bounds[:size] = np.inf
    best[:] = 0.0  # nothing is closer for the cells that fill the last group
    best[:size] = np.inf
    matches[:] = 0
    for longest in range(WINDOW, lags + 1, LANES):
        then = past[HISTORY - longest :]
        second = _sum_of_eight(now, weights, then, _GROUP)
        third = _sum_of_eight(now, weights, then, 2 * _GROUP)
        term = pair = earlier_pair = broadcast(0.0)
        summed = 0
        for group in range(0, size, _GROUP):
            first, second, third = second, third, _sum_of_eight(now, weights, then, group + 3 * _GROUP)
            if not any_less(add(add(first, second), third), broadcast(bounds[unsigned(group)])):
                continue
            bound = 0.0
            # Sums that reach before the group's first window are stale, and none of its totals reads them.
            for i in range(max(summed, group), group + _GROUP + _HALO):
                term, earlier_term = _term(now, weights, then, i), term
                four = add(earlier_pair, add(earlier_term, term))
                pair, earlier_pair = add(earlier_term, term), pair
                at = (i + _MARGIN) * LANES
                store(fours, at, four)
                older = add(load(fours, at - 12 * LANES), load(fours, at - 8 * LANES))
                sixteen = add(older, add(load(fours, at - 4 * LANES), four))
                store(sixteens, at, sixteen)
                if i < group + _HALO:
                    continue
                cell = unsigned(i - _HALO)
                total = add(load(sixteens, at - 16 * LANES), sixteen)
                if any_less(total, broadcast(best[cell])):
                    store(totals, 0, total)
                    for lag in range(max(longest - LANES + 1, WINDOW), longest + 1):  # no overlap with the window
                        if totals[unsigned(longest - lag)] * TIE < best[cell]:
                            best[cell] = totals[unsigned(longest - lag)]
                            matches[cell] = lag
                bound = max(bound, best[cell])
            bounds[unsigned(group)] = bound
            summed = group + _GROUP + _HALO


@uncounted
def _follow(x: Array, latest: Array, cell: int, lag: int, squares: float) -> tuple[float, float]:
    """A match's distance, and the next change: what followed the match, weighted by how well the match fits."""
    count = 0.0
    shift = 0.0
    miss = 0.0
    jitter = 0.0
    for t in range(cell - _HALO, cell + 1):
        count += latest[t] == t
        shift += (latest[t] == t) * (x[t] - x[t - lag])
    if count == 0:
        return np.nan, 0.0
    shift /= count
    for t in range(cell - _HALO, cell + 1):
        miss += (latest[t] == t) * (x[t] - x[t - lag] - shift) ** 2
        jitter += (latest[t] == t) * (x[t] - x[t - 1]) ** 2
    trust = jitter / (jitter + miss) if miss > 0 else 1.0
    return np.sqrt(squares / count), trust * (x[cell + 1 - lag] - x[cell] + shift)


@inlined
def _four_terms(now: Array, weights: Array, then: Array, at: int, i: int) -> float:
    a = weights[i] * (now[i] - then[at + i]) ** 2
    b = weights[i + 1] * (now[i + 1] - then[at + i + 1]) ** 2
    c = weights[i + 2] * (now[i + 2] - then[at + i + 2]) ** 2
    d = weights[i + 3] * (now[i + 3] - then[at + i + 3]) ** 2
    return float((a + b) + (c + d))


@uncounted
def _compare_eight(x: Array, latest: Array, start: int, then: Array, out: Array) -> None:
    """The eight cells from `start`, with each eight of `then`. As tuples, they stay in registers."""
    a = x[start:]
    now = a[0], a[1], a[2], a[3], a[4], a[5], a[6], a[7]
    b = latest[start:]
    weights = (
        1.0 * (b[0] == start),
        1.0 * (b[1] == start + 1),
        1.0 * (b[2] == start + 2),
        1.0 * (b[3] == start + 3),
        1.0 * (b[4] == start + 4),
        1.0 * (b[5] == start + 5),
        1.0 * (b[6] == start + 6),
        1.0 * (b[7] == start + 7),
    )
    for at in range(len(out)):
        out[at] = _four_terms(now, weights, then, at, 0) + _four_terms(now, weights, then, at, 4)


SCRATCH_FOR_ONE_CELL = _PARTS, HISTORY + 8


@uncounted
def match_window(x: Array, latest: Array, t: int, parts: Array) -> tuple[float, float]:
    """The distance and the change that `match_windows` finds, for one cell. The sums are added in the same order."""
    longest = min(HISTORY, t - _HALO)
    count = longest - _HALO
    if count < 1:
        return np.nan, np.nan
    for part in range(_PARTS):
        start = t - _HALO + 8 * part
        _compare_eight(x, latest, start, x[start - longest :], parts[part, :count])
    sums, second, third, fourth = parts[0], parts[1], parts[2], parts[3]
    for at in range(count):
        sums[at] = (sums[at] + second[at]) + (third[at] + fourth[at])
    best = np.inf
    match = 0
    for lag in range(WINDOW, longest + 1):
        total = sums[unsigned(longest - lag)]
        if total < best and total * TIE < best:
            best = total
            match = lag
    return _follow(x, latest, t, match, best) if match else (np.nan, np.nan)


@kernel(ns_per_cell=300)
def match_windows(first: int, last: int, series: Array, held: Array, all_latest: Array, all_found: Array) -> None:
    """The distance and the change are NaN with no match, and in cells too early to bear on the returned rows."""
    past = np.zeros(HISTORY + _HALO + TILE)
    weights = np.zeros(_HALO + TILE)
    sums = np.zeros((4, (_MARGIN + _HALO + TILE) * LANES))
    best = np.empty(TILE)
    matches = np.empty(TILE, np.int64)
    for tile in range(first, last):
        index, start, stop = locate(series, tile)
        s = series[index]
        distances = cells_of(s, all_found)[:, _DISTANCE]
        changes = cells_of(s, all_found)[:, _CHANGE]
        distances[start:stop] = np.nan
        changes[start:stop] = np.nan
        start = max(start, s.cells - s.rows - MATCHED_BEFORE)
        if start >= stop:
            continue
        lags = min(HISTORY, stop)
        x = cells_of(s, held)
        latest = cells_of(s, all_latest)
        for t in range(start - _HALO - lags, stop):
            past[t - start + _HALO + HISTORY] = x[t] if t >= 0 else np.nan  # NaN loses every comparison
        for t in range(start - _HALO, stop):
            weights[t - start + _HALO] = t >= 0 and latest[t] == t
        _search(past, weights, stop - start, lags, sums, best, matches)
        for t in range(start, stop):
            if matches[t - start]:
                distances[t], changes[t] = _follow(x, latest, t, matches[t - start], best[t - start])
