"""One cell's readings to one number. Each takes a series' readings and the range of them that is in the cell.

Each gives the count of usable readings too. A reading that is not finite is ignored, as if its row were absent.
"""

import numpy as np

from evenstep.core.arrays import Array
from evenstep.kernels.constants import OPPOSITE, RADIANS_PER_DEGREE
from evenstep.kernels.cpu.angles import round_angle, wrap_angle
from evenstep.kernels.cpu.launch import finite_or_nan, inlined, internal, unsigned
from evenstep.kernels.cpu.quantile import quantile
from evenstep.kernels.device import Agg


@internal
def usable_before(values: Array, at: int) -> int:
    """The last usable reading before this one, or -1."""
    at -= 1
    while at >= 0 and not np.isfinite(values[at]):
        at -= 1
    return at


@internal
def usable_from(values: Array, at: int) -> int:
    """The first usable reading from this one on, or the number of readings."""
    while at < len(values) and not np.isfinite(values[at]):
        at += 1
    return at


@internal
def rise(values: Array, at: int) -> float:
    """A counter's rise since its previous reading. A drop of over a tenth is a reset."""
    before = usable_before(values, at)
    if before < 0:
        return 0.0
    value: float = values[at]
    previous: float = values[before]
    return value if (previous - value) * 10 > abs(previous) else value - previous


@inlined
def _add(total: float, lost: float, term: float) -> tuple[float, float]:
    """Neumaier's summation: the new total, and what rounding has lost from it so far."""
    summed = total + term
    return summed, lost + ((total - summed) + term if abs(total) >= abs(term) else (term - summed) + total)


@internal
def summarise(values: Array, start: int, stop: int, agg: int) -> tuple[int, float]:
    """For every agg but the two below."""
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
        total, lost = _add(total, lost, rise(values, at) if agg == Agg.INCREASE else value)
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


@internal
def time_mean(times: Array, values: Array, start: int, stop: int, opens: int, closes: int) -> tuple[int, float]:
    """Over the part of [opens, closes) in which some reading held."""
    count = 0
    last = -1
    total = 0.0
    lost = 0.0
    duration = 0.0
    low, high = np.inf, -np.inf
    for at in range(start, stop):
        if not np.isfinite(values[at]):
            continue
        before = usable_before(values, at)
        held = float(unsigned(times[at] - max(times[before], opens))) if before >= 0 else 0.0
        if held > 0:
            total, lost = _add(total, lost, values[before] * held)
            duration += held
            low, high = min(low, values[before]), max(high, values[before])
        count += 1
        last = at
    if count == 0:
        return count, np.nan
    value = values[last]
    if low >= value >= high:  # equal readings keep their exact value
        return count, value
    held = float(unsigned(closes - times[last]))
    return count, finite_or_nan((total + lost + value * held) / (duration + held))


@internal
def circular_mean(values: Array, start: int, stop: int) -> tuple[int, float]:
    """The direction of the sum of unit vectors. NaN if they cancel."""
    count = 0
    east = 0.0
    north = 0.0
    low, high = np.inf, -np.inf
    for at in range(start, stop):
        if not np.isfinite(values[at]):
            continue
        angle = wrap_angle(values[at])
        count += 1
        east += np.sin(angle * RADIANS_PER_DEGREE)
        north += np.cos(angle * RADIANS_PER_DEGREE)
        low, high = min(low, angle), max(high, angle)
    if low == high:
        return count, low
    if np.sqrt(east * east + north * north) <= OPPOSITE * count:
        return count, np.nan
    return count, round_angle(np.arctan2(east, north) / RADIANS_PER_DEGREE)
