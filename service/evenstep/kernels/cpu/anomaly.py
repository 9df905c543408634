"""Anomalies from the past alone: a window unlike any before it, a bad prediction, or a value out of range.

Window sums are built by doubling and never by subtraction, so a spike leaves no residue in later cells.
"""

import numpy as np

from evenstep.core.arrays import Array
from evenstep.core.batch import TILE
from evenstep.kernels.constants import (
    ERROR_GAIN,
    HISTORY,
    LEAST_USUAL,
    MEMORY,
    QUIET,
    RANGE_GAIN,
    ROUNDING,
    SIGMAS,
    TIE,
    WARM_UP,
    WINDOW,
)
from evenstep.kernels.cpu.launch import cells_of, compiled, finite_or_nan, kernel, locate

# What `match_windows` finds for each cell. CHANGE predicts the step to the next cell.
_DISTANCE, _LOW, _HIGH, _CHANGE = range(4)
_HALO = WINDOW - 1
_DOUBLINGS = WINDOW.bit_length() - 1


@kernel(ns_per_cell=2)
def hold_readings(
    first: int, last: int, series: Array, column: Array, imputed: Array, held: Array, observed: Array, warm_from: Array
) -> None:
    """Repeat the last reading over gaps, whatever the fill: a linear one would leak the future."""
    for index in range(first, last):
        s = series[index]
        latest = np.nan
        count = 0
        warm_from[index] = s.cells
        for at in range(s.cell_at, s.cell_at + s.cells):
            observed[at] = not imputed[at] and np.isfinite(column[at])
            if observed[at]:
                latest = column[at]
                count += 1
                if count == WARM_UP:
                    warm_from[index] = at - s.cell_at + 1
            held[at] = latest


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
def _follow(x: Array, observed: Array, cell: int, lag: int, squares: float) -> tuple[float, float]:
    """A match's distance, and the next change: what followed the match, weighted by how well the match fits."""
    count = 0.0
    shift = 0.0
    miss = 0.0
    jitter = 0.0
    for t in range(cell - _HALO, cell + 1):
        count += observed[t]
        shift += observed[t] * (x[t] - x[t - lag])
    if count == 0:
        return np.nan, 0.0
    shift /= count
    for t in range(cell - _HALO, cell + 1):
        miss += observed[t] * (x[t] - x[t - lag] - shift) ** 2
        jitter += observed[t] * (x[t] - x[t - 1]) ** 2
    trust = jitter / (jitter + miss) if miss > 0 else 1.0
    return np.sqrt(squares / count), trust * (x[cell + 1 - lag] - x[cell] + shift)


@kernel(ns_per_cell=500)
def match_windows(first: int, last: int, series: Array, held: Array, all_observed: Array, all_found: Array) -> None:
    past = np.empty(HISTORY + _HALO + TILE)
    weights = np.empty(_HALO + TILE)
    sums = np.empty((_DOUBLINGS + 1, _HALO + TILE))
    best = np.empty(TILE)
    matches = np.empty(TILE, np.int64)
    lows = np.empty(TILE)
    highs = np.empty(TILE)
    for tile in range(first, last):
        index, start, stop = locate(series, tile)
        s = series[index]
        size = stop - start
        lags = min(HISTORY, stop)
        x = cells_of(s, held)
        observed = cells_of(s, all_observed)
        found = cells_of(s, all_found)
        for t in range(start - _HALO - lags, stop):
            past[t - start + _HALO + HISTORY] = x[t] if t >= 0 else np.nan  # NaN loses every comparison
        for t in range(start - _HALO, stop):
            weights[t - start + _HALO] = t >= 0 and observed[t]
        _search(past, weights, size, lags, sums, best, matches)

        lows[:] = np.inf
        highs[:] = -np.inf
        for lag in range(1, lags + 1):
            then = past[HISTORY + _HALO - lag :]
            for i in range(size):
                lows[i] = then[i] if then[i] < lows[i] else lows[i]
                highs[i] = then[i] if then[i] > highs[i] else highs[i]
        for i in range(size):
            row = found[start + i]
            row[_LOW] = lows[i]
            row[_HIGH] = highs[i]
            row[_DISTANCE] = np.nan
            row[_CHANGE] = 0.0
            if matches[i]:
                row[_DISTANCE], row[_CHANGE] = _follow(x, observed, start + i, matches[i], best[i])


@compiled
def _error(x: Array, found: Array, cell: int) -> float:
    """The lesser of the prediction's error and the step, so that predicting an old spike again is no error."""
    step = x[cell] - x[cell - 1]
    return float(min(abs(step - found[cell - 1, _CHANGE]), abs(step)))


@compiled
def _usual(x: Array, observed: Array, found: Array, start: int, size: int, recent: Array, totals: Array) -> None:
    """For a tile's cells, the count, sum and squares of recent distances, and the largest recent error.

    Recent ends a window ago, so that an event is not compared with itself.
    """
    oldest = start - WINDOW - MEMORY + 1
    for i in range(size + MEMORY - 1):
        t = oldest + i
        known = t >= 0 and observed[t] and found[t, _DISTANCE] >= 0
        distance = found[t, _DISTANCE] if known else 0.0
        recent[0, i] = known
        recent[1, i] = distance
        recent[2, i] = distance * distance
        recent[3, i] = _error(x, found, t) if known else 0.0
    totals[:] = 0.0
    for shift in range(max(0, -oldest - size), MEMORY):
        for kind in range(3):
            terms = recent[kind, shift:]
            total = totals[kind]
            for i in range(size):
                total[i] += terms[i]
        errors = recent[3, shift:]
        worst = totals[3]
        for i in range(size):
            worst[i] = errors[i] if errors[i] > worst[i] else worst[i]


@kernel(ns_per_cell=100)
def score_anomalies(
    first: int,
    last: int,
    series: Array,
    held: Array,
    all_observed: Array,
    all_found: Array,
    warm_from: Array,
    out_scores: Array,
    out_expected: Array,
) -> None:
    recent = np.empty((4, TILE + MEMORY))
    totals = np.empty((4, TILE))
    for tile in range(first, last):
        index, start, stop = locate(series, tile)
        s = series[index]
        x = cells_of(s, held)
        observed = cells_of(s, all_observed)
        found = cells_of(s, all_found)
        scores = cells_of(s, out_scores)
        expected = cells_of(s, out_expected)
        if stop > warm_from[index]:
            _usual(x, observed, found, start, stop - start, recent, totals)
        for t in range(start, stop):
            if t < warm_from[index]:
                scores[t] = np.nan
                expected[t] = np.nan
                continue
            distance = found[t, _DISTANCE]
            low = found[t, _LOW]
            high = found[t, _HIGH]
            top = max(high, x[t])
            bottom = min(low, x[t])
            score = 0.0
            if observed[t] and top - bottom > ROUNDING * max(abs(top), abs(bottom)):
                score = RANGE_GAIN * max(0.0, x[t] - high, low - x[t]) / (top - bottom)
                least = LEAST_USUAL * (top - bottom)
                count, total, squares, worst = totals[:, t - start]
                if count >= WINDOW and distance >= 0:
                    mean = total / count
                    deviation = np.sqrt(squares / count - 0.999 * (mean * mean))  # 0.999 bounds the cancellation
                    score = max(score, distance / max(mean + SIGMAS * deviation, least))
                    if observed[t - 1]:
                        score = max(score, ERROR_GAIN * _error(x, found, t) / max(worst, least))
            scores[t] = finite_or_nan(score)
            expected[t] = finite_or_nan(x[t - 1] + found[t - 1, _CHANGE])


@kernel(ns_per_cell=1)
def flag_onsets(first: int, last: int, series: Array, all_scores: Array, out: Array) -> None:
    for index in range(first, last):
        s = series[index]
        scores = cells_of(s, all_scores)
        flags = cells_of(s, out)
        quiet_until = 0
        for t in range(len(scores)):
            flags[t] = scores[t] > s.threshold * TIE and t >= quiet_until
            if flags[t]:
                quiet_until = t + 1 + QUIET
