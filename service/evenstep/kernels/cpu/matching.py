"""The detector's search: for each cell, the earlier window that is most like the one ending there.

Window sums are built by doubling and never by subtraction, so a spike leaves no residue in later cells.
"""

import numpy as np

from evenstep.core.arrays import Array
from evenstep.core.batch import TILE
from evenstep.kernels.constants import HISTORY, MATCHED_BEFORE, TIE, WARM_UP, WINDOW
from evenstep.kernels.cpu.launch import cells_of, compiled, kernel, locate
from evenstep.kernels.device import Found

_DISTANCE = int(Found.DISTANCE)
_CHANGE = int(Found.CHANGE)
_HALO = WINDOW - 1
_DOUBLINGS = WINDOW.bit_length() - 1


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


@compiled
def _search(past: Array, weights: Array, size: int, lags: int, sums: Array, best: Array, matches: Array) -> None:
    """For a tile's cells, the least squared distance from the window ending there to an earlier one."""
    now = past[HISTORY:]
    width = size + _HALO
    best[:] = np.inf
    matches[:] = 0
    for lag in range(WINDOW, lags + 1):  # a match may not overlap its window
        then = past[HISTORY - lag :]
        terms = sums[0]
        for i in range(width):
            terms[i] = weights[i] * (now[i] - then[i]) ** 2
        for level in range(_DOUBLINGS):
            left = sums[level]
            right = sums[level, 1 << level :]
            terms = sums[level + 1]
            for i in range(width - (2 << level) + 1):
                terms[i] = left[i] + right[i]
        for i in range(size):
            closer = terms[i] * TIE < best[i]
            best[i] = terms[i] if closer else best[i]
            matches[i] = lag if closer else matches[i]


@compiled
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


@kernel(ns_per_cell=500)
def match_windows(first: int, last: int, series: Array, held: Array, all_latest: Array, all_found: Array) -> None:
    """The distance and the change are NaN with no match, and in tiles too early to bear on the returned rows."""
    past = np.empty(HISTORY + _HALO + TILE)
    weights = np.empty(_HALO + TILE)
    sums = np.empty((_DOUBLINGS + 1, _HALO + TILE))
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
