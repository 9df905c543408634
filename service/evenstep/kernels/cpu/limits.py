"""How large each of the detector's measures may be in a block, from the summaries of the blocks before it.

It takes medians over blocks, and the second highest peak, so one event changes no limit. A second one does.
"""

import numpy as np

from evenstep.core.arrays import Array
from evenstep.kernels import constants as c
from evenstep.kernels.cpu.launch import internal, uncounted
from evenstep.kernels.cpu.measures import (
    DRIFT,
    JUMP,
    LAST,
    MATCHED,
    MEASURE_COUNT,
    NOISE,
    RUN,
    SHAPE,
    SHIFT,
    VALUE,
    insert_in_order,
)

# The columns of the table of limits. The row of VALUE holds the range instead.
LIMIT, TAIL_LIMIT, CAUTIOUS_MEAN = range(3)
LOW, HIGH, LEAST = range(3)


@uncounted
def _median(values: Array, ranked: Array) -> float:
    count = 0
    for value in values:
        if value == value:
            insert_in_order(ranked, count, value)
            count += 1
    return float(ranked[(count - 1) // 2] + ranked[count // 2]) / 2 if count else np.nan


@uncounted
def _two_highest(peaks: Array, reach: int) -> tuple[int, float, float]:
    """How many blocks have a peak; the highest; and the highest of those further than `reach` from that one."""
    count = 0
    top = 0
    second = np.inf
    for at in range(len(peaks)):
        if peaks[at] == peaks[at]:
            top = at if count == 0 or peaks[at] > peaks[top] else top
            second = min(second, peaks[at])
            count += 1
    if count == 0:
        return 0, np.nan, np.nan
    for at in range(len(peaks)):
        if abs(at - top) > reach and peaks[at] > second:
            second = peaks[at]
    return count, peaks[top], second


@internal
def _range(summaries: Array, ranked: Array) -> tuple[float, float]:
    _, high, next_high = _two_highest(summaries[:, VALUE, 1], 1)
    _, depth, next_depth = _two_highest(summaries[:, VALUE, 0], 1)
    # In a few blocks of a trend, the next highest can lie at or below the next lowest.
    spans = np.empty(len(summaries))
    for at in range(len(spans)):
        spans[at] = summaries[at, VALUE, 1] + summaries[at, VALUE, 0]
    wild = c.WILD_RANGES * max(abs(next_high + next_depth), _median(spans, ranked))
    return -(next_depth if depth - next_depth > wild else depth), next_high if high - next_high > wild else high


@internal
def _without_wild_blocks(summaries: Array, ranked: Array) -> Array:
    """A copy. A code such as 9999 would otherwise be usual from its second time."""
    steps = summaries[:, LAST, 1]
    wild = c.WILD_PEAKS * _median(steps[-c.USUAL_BLOCKS :], ranked)
    kept = summaries.copy()
    if wild > 0 and (steps > wild).sum() <= c.MOST_WILD_BLOCKS:
        for at in range(len(steps)):
            if steps[at] > wild:
                kept[at] = np.nan
    return kept


@internal
def find_limits(summaries: Array, block: int, season: int, limits: Array) -> None:
    """Fill `limits`, a row for each measure, from `summaries` that end with the block before this one.

    A limit is NaN while too few blocks have that measure.
    """
    ranked = np.empty(c.USUAL_BLOCKS)
    summaries = _without_wild_blocks(summaries[-c.USUAL_BLOCKS - 1 :], ranked)
    seasoned = block - 2 - (season + c.SHIFT_GAP + 2 * c.WINDOW) // c.BLOCK
    block = len(summaries)
    low, high = _range(summaries[max(block - c.USUAL_BLOCKS, 0) : block], ranked)
    least = max(c.LEAST_LIMIT * (high - low), c.ROUNDING * max(abs(low), abs(high)))
    limits[:] = np.nan
    limits[VALUE, LOW] = low
    limits[VALUE, HIGH] = high
    limits[VALUE, LEAST] = least
    error = np.inf
    usual_shift = _median(summaries[: max(block - 1, 0), SHIFT, 1], ranked)
    for measure in range(MEASURE_COUNT - 1):
        # A measure over windows leaves out the last block, so that an event is not compared with its own start.
        stop = max(block - 1, 0) if SHAPE <= measure <= NOISE else block
        start = max(stop - (c.MATCHED_BLOCKS if measure == MATCHED or measure == SHAPE else c.USUAL_BLOCKS), 0)
        if JUMP <= measure <= SHIFT and seasoned >= c.FEWEST_SEASONED:
            start = max(start, stop - seasoned)
        means = summaries[start:stop, measure, 0]
        peaks = summaries[start:stop, measure, 1]
        count, highest, second = _two_highest(peaks, 4 if measure == DRIFT else 2 if measure == SHIFT else 1)
        if count < (8 if measure == DRIFT else 3 if measure == RUN else 2):
            continue
        caution = 1 + c.SHORT_HISTORY_BLOCKS / count
        peak = min(highest, c.PEAK_MARGIN * second)
        if measure < SHAPE:
            mean = _median(means, ranked)
            usual_peak = _median(peaks, ranked)
            heaviness = max(usual_peak / mean / c.NORMAL_TAIL, 1.0) if mean > 0 else 1.0
            cube = heaviness * heaviness * heaviness
            normal = c.SPIKE_MEANS * mean
            tail = max(normal, min(normal * min(cube * cube * heaviness, c.MOST_TAIL_GAIN), c.TAIL_PEAKS * second))
            limit = max(tail, c.SPIKE_PEAKS * peak)
            limits[measure, TAIL_LIMIT] = max(tail * caution, least)
            limits[measure, CAUTIOUS_MEAN] = mean * caution
            error = min(error, max(mean, c.LEAST_ERROR * usual_peak))
        elif measure == SHAPE:
            limit = max(c.SHAPE_MEANS * _median(means, ranked), c.SHAPE_PEAKS * peak, c.SHAPE_ERRORS * error)
            # Where nothing predicts better than the last reading, the series wanders, to levels that have no match.
            if usual_shift > 0 and limits[LAST, CAUTIOUS_MEAN] <= np.nanmin(limits[:SHAPE, CAUTIOUS_MEAN]):
                limit = max(limit, c.SHAPE_SHIFTS * usual_shift)
        elif measure == NOISE:
            limit = max(c.NOISE_MEANS * _median(means, ranked), c.NOISE_PEAKS * peak, error / 2)
        elif measure == DRIFT:
            limit = max(c.DRIFT_MEANS * error, c.DRIFT_PEAKS * peak)
        elif measure == RUN:
            limits[RUN, LIMIT] = max(c.FEWEST_STUCK, c.STUCK_PEAKS * min(highest, 2 * second + 2) * caution)
            continue
        else:
            limit = max((c.JUMP_MEANS if measure == JUMP else c.SHIFT_MEANS) * error, c.SHIFT_PEAKS * peak)
        limits[measure, LIMIT] = max(limit * caution, least)
