"""The detector's measures of how a cell departs from its past, and their summary for each block of cells.

All are built on medians of three readings or lesser of two steps, so one wild reading moves only its own errors.
"""

import numpy as np

from evenstep.core.arrays import Array
from evenstep.core.batch import TILE
from evenstep.kernels.constants import (
    BLOCK,
    DRIFT_GAP,
    HISTORY,
    JUMP_GAP,
    LONGEST_BRIDGED,
    LONGEST_RUN,
    MOST_SEASONS,
    ROUNDING,
    SCORED_BEFORE,
    SHIFT_GAP,
    SHORT_WINDOW,
    USUAL_BLOCKS,
    WINDOW,
)
from evenstep.kernels.cpu.launch import cells_of, inlined, internal, kernel, locate, uncounted
from evenstep.kernels.cpu.seasons import shift_at, shifts_of
from evenstep.kernels.device import Found, Measure

SMOOTH, SEASONAL, LAST, MATCHED, SHAPE, JUMP, SHIFT, DRIFT, NOISE, RUN, VALUE = map(int, Measure)
READING, DISTANCE, CHANGE, SHORT_MEAN, MEAN, ROUGHNESS = map(int, Found)
MEASURE_COUNT = len(Measure)
_HALO = WINDOW - 1
_SUMMARISED_BEFORE = SCORED_BEFORE + (USUAL_BLOCKS + 2) * BLOCK
"""Cells before the first returned row whose blocks bear on its limits."""


@uncounted
def _reading_before(latest: Array, cell: int) -> int:
    return int(latest[cell - 1]) if cell > 0 else -1


@inlined
def _window_terms(x: Array, latest: Array, t: int) -> tuple[float, float, float, float]:
    """A cell's part in the sums of its windows: a median and its weight, then a step and its weight."""
    a = _reading_before(latest, t)
    b = _reading_before(latest, a)
    if latest[t] != t or b < 0 or t - b > WINDOW:
        return 0.0, 0.0, 0.0, 0.0
    median = max(min(x[t], x[a]), min(max(x[t], x[a]), x[b]))
    c = _reading_before(latest, b)
    if c < 0 or t - c > WINDOW:
        return median, 1.0, 0.0, 0.0
    return median, 1.0, min(abs(x[t] - x[a]), abs(x[b] - x[c])), 1.0


@inlined
def _mean(total: float, count: float, fewest: int) -> float:
    return total / count if count >= fewest else np.nan


@inlined
def _store_means(x: Array, latest: Array, found: Array, t: int, sums: tuple[float, float, float, float]) -> None:
    found[t, READING] = x[t] if latest[t] == t else np.nan
    found[t, MEAN] = _mean(sums[0], sums[1], WINDOW // 2) if t > WINDOW else np.nan
    found[t, ROUGHNESS] = _mean(sums[2], sums[3], WINDOW // 2)


@uncounted
def average_window(x: Array, latest: Array, found: Array, t: int) -> None:
    """What `average_windows` finds, for one cell."""
    sums = 0.0, 0.0, 0.0, 0.0
    for lag in range(WINDOW):
        if lag <= t:
            terms = _window_terms(x, latest, t - lag)
            sums = sums[0] + terms[0], sums[1] + terms[1], sums[2] + terms[2], sums[3] + terms[3]
        if lag == SHORT_WINDOW - 1:
            found[t, SHORT_MEAN] = _mean(sums[0], sums[1], lag)
    _store_means(x, latest, found, t, sums)


@kernel(ns_per_cell=40)
def average_windows(first: int, last: int, series: Array, held: Array, all_latest: Array, all_found: Array) -> None:
    """Each mean is NaN unless its window lies on the grid, and most of its cells have readings."""
    terms = np.empty((4, _HALO + TILE))
    sums = np.empty((4, TILE))
    for tile in range(first, last):
        index, start, stop = locate(series, tile)
        s = series[index]
        x = cells_of(s, held)
        latest = cells_of(s, all_latest)
        found = cells_of(s, all_found)
        terms[:] = 0.0
        for t in range(max(start - _HALO, 0), stop):
            at = t - start + _HALO
            terms[0, at], terms[1, at], terms[2, at], terms[3, at] = _window_terms(x, latest, t)
        sums[:] = 0.0
        for lag in range(WINDOW):
            for kind in range(4):
                total = sums[kind]
                earlier = terms[kind, _HALO - lag :]
                for i in range(stop - start):
                    total[i] += earlier[i]
            if lag == SHORT_WINDOW - 1:
                for i in range(stop - start):
                    found[start + i, SHORT_MEAN] = _mean(sums[0, i], sums[1, i], lag)
        for i in range(stop - start):
            _store_means(x, latest, found, start + i, (sums[0, i], sums[1, i], sums[2, i], sums[3, i]))


@uncounted
def insert_in_order(ranked: Array, count: int, value: float) -> None:
    """Among the first `count`, which are in order."""
    for at in range(count):  # with no early exit, which the CPU would mispredict
        other = ranked[at]
        ranked[at] = min(other, value)
        value = max(value, other)
    ranked[count] = value


@uncounted
def _move(found: Array, near: int, t: int, gap: int) -> float:
    """From the mean `gap` cells back to this cell's reading or mean, as `near` says."""
    return float(found[t, near] - found[t - gap, MEAN]) if t >= gap else np.nan


@uncounted
def _spans_clock_change(shifts: Array, t: int, gap: int) -> bool:
    return len(shifts) > 0 and shift_at(shifts, t) != shift_at(shifts, t - gap - WINDOW)


@inlined
def season_period(season: int, gap: int) -> int:
    """Whole seasons, so that the windows of a move and of the one that it is compared with do not overlap."""
    return (gap + WINDOW + season - 1) // season * season


@inlined
def earlier_cell(shifts: Array, period: int, t: int, back: int) -> int:
    """The cell at this time of the season, so many periods back. -1 if that is too far."""
    then = t - back * period
    if then < 0 or (back > 3 and back * period > HISTORY):
        return -1
    return max(min(then + shift_at(shifts, t) - shift_at(shifts, then), t - 1), 0) if len(shifts) else then


@uncounted
def _rank_earlier_moves(found: Array, shifts: Array, season: int, near: int, t: int, gap: int, ranked: Array) -> int:
    """Put in order the moves at this time of past seasons. Gives how many are known."""
    period = season_period(season, gap)
    count = 0
    for back in range(1, MOST_SEASONS + 1):
        then = earlier_cell(shifts, period, t, back)
        if then < 0:
            break
        if _spans_clock_change(shifts, then, gap):
            continue
        move = _move(found, near, then, gap)
        if move == move:
            insert_in_order(ranked, count, move)
            count += 1
    return count


@uncounted
def predict(
    x: Array, latest: Array, found: Array, shifts: Array, season: int, t: int, predictor: int, ranked: Array
) -> float:
    """From the cells before this one. NaN if they do not allow it."""
    if t < 1 or t - latest[t - 1] > LONGEST_BRIDGED:
        return np.nan
    if predictor >= LAST:
        return float(x[t - 1] + (found[t - 1, CHANGE] if predictor == MATCHED else 0.0))
    if t <= WINDOW:
        return np.nan
    mean = found[t - 1, MEAN]
    if predictor == SMOOTH:  # the middle of the window's medians lies 17.5 cells back
        return float(mean + (mean - found[t - 1 - WINDOW, MEAN]) * ((WINDOW + 3) / (2 * WINDOW)))
    if season == 1 or _spans_clock_change(shifts, t, 1):
        return np.nan
    count = _rank_earlier_moves(found, shifts, season, READING, t, 1, ranked)
    if count < 3:
        return np.nan
    left_out = (count + 1) // 4  # at each end
    total = 0.0
    for at in range(left_out, count - left_out):
        total += ranked[at]
    return float(mean + total / (count - 2 * left_out))


@uncounted
def _nearer(a: float, b: float) -> float:
    return a if abs(a) < abs(b) else b


@uncounted
def departure(found: Array, shifts: Array, season: int, near: int, t: int, gap: int, ranked: Array) -> float:
    """How far a mean has moved from the one `gap` cells back, beyond its median move at this time of past seasons.

    With under three seasons a fault in one cannot be outvoted, so it is taken from the nearer of two guesses.
    """
    move = _move(found, near, t, gap)
    if move != move or _spans_clock_change(shifts, t, gap):
        return np.nan
    count = _rank_earlier_moves(found, shifts, season, near, t, gap, ranked)
    if count > 1:
        return _nearer(move - ranked[(count - 1) // 2], move - ranked[count // 2])
    if count == 1:
        return _nearer(move, move - ranked[0])
    # With no season yet, a short trend may go on. A long one cannot be told from the cycle.
    return _nearer(move, move - _move(found, near, t - gap, gap)) if gap < DRIFT_GAP else np.nan


@uncounted
def is_repeat(x: Array, t: int) -> bool:
    return bool(t > 0 and abs(x[t] - x[t - 1]) <= ROUNDING * abs(x[t]))


@uncounted
def repeats(x: Array, latest: Array, t: int) -> int:
    """How many readings in a row, up to the one in this cell, equal the one before them."""
    count = 0
    while count < LONGEST_RUN and is_repeat(x, t):
        count += 1
        t = latest[t - 1]
    return count


@internal
def measure_cells(
    x: Array, latest: Array, found: Array, shifts: Array, season: int, start: int, stop: int, out: Array
) -> None:
    """[cell from start, measure]: NaN where it cannot be taken. RUN is the length of a run that has just ended."""
    ranked = np.empty(MOST_SEASONS)
    out[:] = np.nan
    for t in range(start, stop):
        if latest[t] != t:
            continue
        i = t - start
        for predictor in range(SHAPE):
            out[i, predictor] = x[t] - predict(x, latest, found, shifts, season, t, predictor, ranked)
        out[i, SHAPE] = found[t, DISTANCE]
        out[i, JUMP] = departure(found, shifts, season, SHORT_MEAN, t, JUMP_GAP, ranked)
        out[i, SHIFT] = departure(found, shifts, season, MEAN, t, SHIFT_GAP, ranked)
        out[i, DRIFT] = departure(found, shifts, season, MEAN, t, DRIFT_GAP, ranked)
        out[i, NOISE] = found[t, ROUGHNESS]
        out[i, VALUE] = x[t]
        before = _reading_before(latest, t)
        if before >= 0 and not is_repeat(x, t):
            out[i, RUN] = repeats(x, latest, before)


NO_TOTALS = 0.0, 0.0, np.inf, -np.inf
"""One measure over some cells: how many have it, their sum, the lowest and the highest."""
Totals = tuple[float, float, float, float]


@inlined
def add_to_totals(totals: Totals, measures: Array, i: int, measure: int) -> Totals:
    size = measures[i, measure] if measure == VALUE else abs(measures[i, measure])
    if not abs(size) < np.inf:
        return totals
    count, total, low, high = totals
    # Predicting an old spike again would make one wild reading count as two.
    peak = min(size, abs(measures[i, LAST])) if measure == MATCHED else size
    return count + 1, total + size, min(low, size), max(high, peak)


@inlined
def summary_of(totals: Totals, measure: int) -> tuple[float, float]:
    """Its mean size and its peak, or NaN. Of VALUE, the negated lowest and the highest."""
    count, total, low, high = totals
    if count == 0:
        return np.nan, np.nan
    return -low if measure == VALUE else total / count, high


@kernel(ns_per_cell=100)
def summarise_blocks(
    first: int, last: int, series: Array, edges: Array, held: Array, all_latest: Array, all_found: Array, out: Array
) -> None:
    """`out` is [block, measure, mean or peak]. It is NaN in tiles too early to bear on the returned rows."""
    measures = np.empty((TILE, MEASURE_COUNT))
    for tile in range(first, last):
        index, start, stop = locate(series, tile)
        s = series[index]
        if stop <= s.cells - s.rows - _SUMMARISED_BEFORE:
            out[tile * (TILE // BLOCK) : (tile + 1) * (TILE // BLOCK)] = np.nan
            continue
        past = cells_of(s, held), cells_of(s, all_latest), cells_of(s, all_found)
        measure_cells(*past, shifts_of(s, edges), max(s.season, 1), start, stop, measures)
        for block in range(TILE // BLOCK):
            for measure in range(MEASURE_COUNT):
                totals = NO_TOTALS
                for i in range(block * BLOCK, (block + 1) * BLOCK):
                    totals = add_to_totals(totals, measures, i, measure)
                at = tile * (TILE // BLOCK) + block
                out[at, measure, 0], out[at, measure, 1] = summary_of(totals, measure)
