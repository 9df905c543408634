"""How often each series reports, measured with NumPy or CuPy alike, and the step that this suggests."""

from collections.abc import Iterator
from functools import lru_cache
from types import ModuleType

import numpy as np

from evenstep.core.arrays import Array, Ints, Mask
from evenstep.core.instants import DAY, HOUR, LONGEST_STEP_YEARS, MILLISECOND, MINUTE, SECOND, WEEK
from evenstep.core.steps import DAYS, FIXED, WEEKS, Step

SHORTEST_MONTH = 28 * DAY - DAY // 2
"""A median gap of this or more may be a number of months."""

_ROUND_STEPS = np.array(
    [size * MILLISECOND for size in (1, 2, 5, 10, 20, 50, 100, 200, 500)]
    + [size * unit for unit in (SECOND, MINUTE) for size in (1, 2, 5, 10, 15, 20, 30)]
    + [size * HOUR for size in (1, 2, 3, 4, 6, 12)]
    + [DAY, WEEK]
)
_ROUND_STEP_BOUNDS = np.sqrt(_ROUND_STEPS[:-1].astype(float) * _ROUND_STEPS[1:]).astype(np.int64)
_LONGEST_GAP = 2**61
_CACHED_TIMES = 2**16  # a matrix of this many stays in a core's cache through every pass over it


def median_gaps(times: Array, offsets: Ints, xp: ModuleType = np) -> Array:
    """[4, series]: the median gap between distinct times, or 0; whether it divides every gap; and the two of `drift`.

    The drift is from the step that `lengths_for` gives. It is left at 0 if the step may be in months.
    """
    if xp is np and len(offsets) == 2 and (single := single_series_gap(times)):
        median, regular = single
        early, late = 0, 0
        if not regular and median < SHORTEST_MONTH:
            early, late = single_series_drift(times, single_series_step(median, regular).length)
        return np.array([[median], [regular], [early], [late]], np.int64)

    found = xp.zeros((4, len(offsets) - 1), np.int64)
    found[1] = 1
    for members, rows in series_rows(times, offsets, np.flatnonzero(offsets[1:] - offsets[:-1] > 1), xp):
        gaps = (rows[:, 1:] - rows[:, :-1]).view(np.uint64)  # unsigned, as centuries wrap around
        gaps.sort(axis=1)
        width = gaps.shape[1]
        zeros = xp.minimum((gaps == 0).sum(axis=1), width - 1)  # repeats and padding
        places = xp.stack([zeros, (zeros + width - 1) // 2, (zeros + width) // 2])
        shortest, low, high = xp.minimum(gaps[xp.arange(len(members)), places], np.uint64(_LONGEST_GAP))
        median = (low + high) // np.uint64(2)

        regular = shortest == median
        has_long_gaps = xp.flatnonzero(regular & (gaps[:, -1] != median))
        if len(has_long_gaps):
            regular[has_long_gaps] = ~(gaps[has_long_gaps, width // 2 :] % median[has_long_gaps][:, None]).any(axis=1)
        del gaps
        indexes = xp.asarray(members)
        found[0, indexes] = median.view(np.int64)
        found[1, indexes] = regular.astype(np.int64)

        irregular = xp.flatnonzero(~regular & (median < np.uint64(SHORTEST_MONTH)))
        if len(irregular):
            lengths = _round_lengths(median.view(np.int64)[irregular], xp)
            early, late = drift(rows if len(irregular) == len(rows) else rows[irregular], lengths)
            found[2, indexes[irregular]] = early
            found[3, indexes[irregular]] = late
    return found


def series_rows(times: Array, offsets: Ints, chosen: Ints, xp: ModuleType = np) -> Iterator[tuple[Ints, Array]]:
    """The chosen series in groups of like length, each group's times as the read-only rows of one matrix.

    A row is padded with its last time.
    """
    if len(chosen) == 1:
        yield chosen, times[None, offsets.item(chosen[0]) : offsets.item(chosen[0] + 1)]
        return
    size_classes = np.frexp(offsets[chosen + 1] - offsets[chosen])[1]
    for size_class in set(size_classes.tolist()):
        group = chosen[size_classes == size_class]
        most = max(1, _CACHED_TIMES >> size_class) if xp is np else len(group)
        for at in range(0, len(group), most):
            members = group[at : at + most]
            yield members, _padded(times, offsets[members], offsets[members + 1], xp)


def _padded(times: Array, starts: Ints, stops: Ints, xp: ModuleType) -> Array:
    counts = stops - starts
    width = int(counts.max())
    if stops[-1] - starts[0] == counts.sum() == width * len(counts):
        return times[starts.item(0) : stops.item(-1)].reshape(-1, width)
    indexes = xp.asarray(starts)[:, None] + xp.arange(width)
    xp.minimum(indexes, xp.asarray(stops - 1)[:, None], out=indexes)
    return times.take(indexes)


def drift(rows: Array, lengths: Array) -> tuple[Array, Array]:
    """How far each row's earliest and latest time lies from a whole number of `lengths` after its first."""
    halves = lengths // 2
    divisors = lengths.view(np.uint64)[:, None]
    elapsed = (rows - (rows[:, 0] - halves)[:, None]).view(np.uint64)  # unsigned, as centuries wrap around
    # NumPy divides by a constant several times as fast as it takes a remainder.
    whole = elapsed // divisors
    whole *= divisors
    elapsed -= whole
    remainders = elapsed.view(np.int64)
    return remainders.min(axis=1) - halves, remainders.max(axis=1) - halves


def lengths_for(medians: Ints, regular: Mask) -> Ints:
    """Each series' step in nanoseconds, unless it turns out to be in months."""
    lengths = np.where(regular & (medians <= LONGEST_STEP_YEARS * 365 * DAY), medians, _round_lengths(medians))
    lengths[medians == 0] = SECOND
    return lengths


def steps_of(lengths: Ints) -> tuple[Ints, Ints]:
    """The unit and size of the `Step` of each length."""
    units = np.full_like(lengths, FIXED)
    sizes = lengths.copy()
    if lengths.max(initial=0) >= DAY:
        for unit, unit_length in ((DAYS, DAY), (WEEKS, WEEK)):
            whole = lengths % unit_length == 0
            units[whole] = unit
            sizes[whole] = lengths[whole] // unit_length
    return units, sizes


def _round_lengths(medians: Array, xp: ModuleType = np) -> Array:
    return xp.asarray(_ROUND_STEPS)[xp.searchsorted(xp.asarray(_ROUND_STEP_BOUNDS), medians)]


# The same for one series, in Python's integers, which takes a fifth of the time.


def single_series_gap(times: Ints) -> tuple[int, bool] | None:
    """The median gap, and whether it divides every gap. None if the series is empty or its gaps may overflow."""
    if not len(times) or times.item(-1) - times.item(0) > _LONGEST_GAP:
        return None
    gaps = times[1:] - times[:-1]
    gaps.sort()
    if len(gaps) and gaps.item(0) == 0:
        gaps = gaps[gaps.searchsorted(1) :]
    if len(gaps) == 0:
        return 0, True
    median = (gaps.item((len(gaps) - 1) // 2) + gaps.item(len(gaps) // 2)) // 2
    if gaps.item(0) != median:
        return median, False
    return median, gaps.item(-1) == median or not np.count_nonzero(gaps[len(gaps) // 2 :] % median)


@lru_cache(maxsize=1024)
def single_series_step(median: int, regular: bool) -> Step:
    units, sizes = steps_of(lengths_for(np.array([median]), np.array([regular])))
    return Step(units.item(), sizes.item())


def single_series_drift(times: Ints, length: int) -> tuple[int, int]:
    half = length // 2
    remainders = times - (times.item(0) - half)
    remainders %= length
    return remainders.item(remainders.argmin()) - half, remainders.item(remainders.argmax()) - half
