"""`step=auto`: each series' own step, from the median gap between its distinct times."""

from functools import lru_cache
from types import ModuleType

import numpy as np

from evenstep.core.arrays import Array, Ints, Mask
from evenstep.core.instants import DAY, HOUR, LONGEST_STEP_YEARS, MILLISECOND, MINUTE, SECOND, WEEK
from evenstep.core.steps import DAYS, FIXED, MONTHS, WEEKS, Step

_ROUND_STEPS = np.array(
    [size * MILLISECOND for size in (1, 2, 5, 10, 20, 50, 100, 200, 500)]
    + [size * unit for unit in (SECOND, MINUTE) for size in (1, 2, 5, 10, 15, 20, 30)]
    + [size * HOUR for size in (1, 2, 3, 4, 6, 12)]
    + [DAY, WEEK]
)
_ROUND_STEP_BOUNDS = np.sqrt(_ROUND_STEPS[:-1].astype(float) * _ROUND_STEPS[1:])
_MONTHS_BY_GAP_DAYS = np.zeros(368, np.int64)
_MONTHS_BY_GAP_DAYS[28:32] = 1
_MONTHS_BY_GAP_DAYS[89:93] = 3
_MONTHS_BY_GAP_DAYS[365:367] = 12
_LONGEST_GAP = 2**61


def median_gaps(times: Array, offsets: Ints, xp: ModuleType = np) -> tuple[Array, Array]:
    """Each series' median gap (0 if it has none), and whether all its gaps are multiples of that."""
    counts = offsets[1:] - offsets[:-1]
    medians = xp.zeros(len(counts), np.int64)
    regular = xp.ones(len(counts), bool)
    # Series of like length become the rows of one matrix, so that one call sorts them all.
    size_classes = np.frexp(counts)[1]
    for size_class in set(size_classes[counts > 1].tolist()):
        members = np.flatnonzero(size_classes == size_class)
        first, last = xp.asarray(offsets[members]), xp.asarray(offsets[members + 1] - 1)
        rows = times[xp.minimum(first[:, None] + xp.arange(counts[members].max()), last[:, None])]
        gaps = rows[:, 1:] - rows[:, :-1]
        gaps = xp.minimum(gaps.view(np.uint64), np.uint64(_LONGEST_GAP)).view(np.int64)  # centuries wrap around
        gaps.sort(axis=1)

        width = gaps.shape[1]
        row = xp.arange(len(members))
        zeros = xp.minimum((gaps == 0).sum(axis=1), width - 1)  # repeats and padding
        median = (gaps[row, (zeros + width - 1) // 2] + gaps[row, (zeros + width) // 2]) // 2
        medians[xp.asarray(members)] = median
        regular[xp.asarray(members)] = ~(gaps % xp.maximum(median, 1)[:, None]).any(axis=1)
    return medians, regular


def single_series_step(times: Ints) -> Step | None:
    """What `median_gaps` and `steps_for` give one series, in a fifth of the time. None if it spans centuries."""
    if times.item(-1) - times.item(0) > _LONGEST_GAP:
        return None
    gaps = times[1:] - times[:-1]
    gaps.sort()
    gaps = gaps[gaps.searchsorted(1) :]
    if len(gaps) == 0:
        return _step_for(0, True)
    median = (gaps.item((len(gaps) - 1) // 2) + gaps.item(len(gaps) // 2)) // 2
    return _step_for(median, gaps.item(0) == median and not np.count_nonzero(gaps % median))


@lru_cache(maxsize=1024)
def _step_for(median: int, regular: bool) -> Step:
    units, sizes = steps_for(np.array([median]), np.array([regular]))
    return Step(units.item(), sizes.item())


def steps_for(medians: Ints, regular: Mask) -> tuple[Ints, Ints]:
    """Each series' step, as the unit and size of a `Step`."""
    rounded = _ROUND_STEPS[_ROUND_STEP_BOUNDS.searchsorted(medians)]
    length = np.where(regular & (medians <= LONGEST_STEP_YEARS * 365 * DAY), medians, rounded)
    length[medians == 0] = SECOND
    units, sizes = np.full_like(length, FIXED), length.copy()
    if length.max(initial=0) >= DAY:
        for unit, unit_length in ((DAYS, DAY), (WEEKS, WEEK)):
            whole = length % unit_length == 0
            units[whole] = unit
            sizes[whole] = length[whole] // unit_length
        months = _MONTHS_BY_GAP_DAYS.take((medians + DAY // 2) // DAY, mode="clip")
        units[months > 0] = MONTHS
        sizes[months > 0] = months[months > 0]
    return units, sizes
