"""The detector's search: for each cell, the earlier window that is most like the one ending there.

Window sums are built by doubling and never by subtraction, so a spike leaves no residue in later cells.
"""

import numpy as np

from evenstep.core.arrays import Array
from evenstep.core.batch import TILE
from evenstep.kernels.constants import HISTORY, MATCHED_BEFORE, TIE, WARM_UP, WINDOW
from evenstep.kernels.cpu.launch import cells_of, inlined, kernel, locate, uncounted, unsigned
from evenstep.kernels.device import Found

_DISTANCE = int(Found.DISTANCE)
_CHANGE = int(Found.CHANGE)
_HALO = WINDOW - 1
_PARTS = WINDOW // 8
assert _PARTS == 4, "the sums are written out for this window"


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


@inlined
def _sum_of_four(terms: Array, at: int, stride: int) -> float:
    return float((terms[at] + terms[at + stride]) + (terms[at + 2 * stride] + terms[at + 3 * stride]))


@uncounted
def _search(past: Array, weights: Array, size: int, lags: int, sums: Array, best: Array, matches: Array) -> None:
    """For a tile's cells, the least squared distance from the window ending there to an earlier one."""
    now = past[HISTORY:]
    width = size + _HALO
    terms, of_four, of_sixteen = sums[0], sums[1], sums[2]
    best[:] = np.inf
    matches[:] = 0
    for lag in range(WINDOW, lags + 1):  # a match may not overlap its window
        then = past[HISTORY - lag :]
        for i in range(width):
            terms[i] = weights[i] * (now[i] - then[i]) ** 2
        for i in range(width - 3):
            of_four[i] = _sum_of_four(terms, i, 1)
        for i in range(width - 15):
            of_sixteen[i] = _sum_of_four(of_four, i, 4)
        closer_cells = 0
        for i in range(size):
            closer_cells += (of_sixteen[i] + of_sixteen[i + 16]) * TIE < best[i]
        if not closer_cells:  # as for most lags. The loop below needs masked stores, which are slow on AMD
            continue
        for i in range(size):
            total = of_sixteen[i] + of_sixteen[i + 16]
            closer = total * TIE < best[i]
            best[i] = total if closer else best[i]
            matches[i] = lag if closer else matches[i]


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


@kernel(ns_per_cell=500)
def match_windows(first: int, last: int, series: Array, held: Array, all_latest: Array, all_found: Array) -> None:
    """The distance and the change are NaN with no match, and in tiles too early to bear on the returned rows."""
    past = np.empty(HISTORY + _HALO + TILE)
    weights = np.empty(_HALO + TILE)
    sums = np.empty((3, _HALO + TILE))
    best = np.empty(TILE)
    matches = np.empty(TILE, np.int64)
    for tile in range(first, last):
        index, start, stop = locate(series, tile)
        s = series[index]
        distances = cells_of(s, all_found)[:, _DISTANCE]
        changes = cells_of(s, all_found)[:, _CHANGE]
        distances[start:stop] = np.nan
        changes[start:stop] = np.nan
        if stop <= s.cells - s.rows - MATCHED_BEFORE:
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
