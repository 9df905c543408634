"""A season's profile: classical decomposition, and then a Wiener filter.

The mean of each phase holds noise as well as the season. So the profile is split into bands, from cell-to-cell detail
to its broadest wave, and each band is shrunk by the share of it that the noise in that band explains. A clear season
is kept whole, a smooth one loses its jitter, and one that is not there vanishes.
"""

import math

import numpy as np

from evenstep.core.arrays import Array
from evenstep.kernels.constants import BACKFITS, EXACT, LEAST_NESTED_EVIDENCE, LEAST_SEASON_EVIDENCE
from evenstep.kernels.cpu.history import History, has_nested_seasons, phases_of
from evenstep.kernels.cpu.launch import boolean, internal, reordered, unsigned


@internal
def detrend(values: Array, phases: Array, means: Array, rest: Array) -> None:
    """Fit a mean for each phase and one slope, by least squares. A phase without a reading gets NaN."""
    counts = np.zeros(len(means))
    times = np.zeros(len(means))
    means[:] = 0.0
    for t in range(len(values)):
        if values[t] == values[t]:
            counts[phases[t]] += 1
            times[phases[t]] += t
            means[phases[t]] += values[t]
    for phase in range(len(means)):
        times[phase] /= counts[phase]
        means[phase] /= counts[phase]
    rise = 0.0
    run = 0.0
    for t in range(len(values)):
        if values[t] == values[t]:
            rise += (t - times[phases[t]]) * (values[t] - means[phases[t]])
            run += (t - times[phases[t]]) ** 2
    slope = rise / run if run > 0 else 0.0
    for phase in range(len(means)):
        means[phase] -= slope * times[phase]
    for t in range(len(values)):
        rest[t] = values[t] - means[phases[t]] - slope * t


@internal
def _remove_moving_mean(rest: Array, half_width: int) -> None:
    sums = np.zeros(len(rest) + 1)
    counts = np.zeros(len(rest) + 1)
    total = 0.0
    count = 0
    for t in range(len(rest)):
        if rest[t] == rest[t]:
            total += rest[t]
            count += 1
        sums[t + 1] = total
        counts[t + 1] = count
    for t in range(len(rest)):
        start, stop = unsigned(max(t - half_width, 0)), unsigned(min(t + half_width + 1, len(rest)))
        rest[t] -= (sums[stop] - sums[start]) / (counts[stop] - counts[start])


@internal
def _move_means(rest: Array, phases: Array, profile: Array) -> float:
    """Move each phase's mean from `rest` to `profile`, with more weight on later cells. Gaps in `rest` become 0.

    Gives the variance of such a mean, for each unit of the sum of squares that is left.
    """
    sums = np.zeros((len(profile), 4))
    for t in range(len(rest)):
        if rest[t] == rest[t]:
            weight = t + 1.0
            sums[phases[t], 0] += weight * rest[t]
            sums[phases[t], 1] += weight
            sums[phases[t], 2] += weight * weight
            sums[phases[t], 3] += 1
    variance = 0.0
    seen = 0
    readings = 0.0
    for phase in range(len(profile)):
        if sums[phase, 3]:
            sums[phase, 0] /= sums[phase, 1]
            profile[phase] += sums[phase, 0]
            variance += sums[phase, 2] / sums[phase, 1] ** 2
            readings += sums[phase, 3]
            seen += 1
    for t in range(len(rest)):
        rest[t] = rest[t] - sums[phases[t], 0] if rest[t] == rest[t] else 0.0
    return variance / seen / max(readings - seen, 1.0)


@reordered
def _squared_distance(first: Array, second: Array) -> float:
    total = 0.0
    for i in range(len(first)):
        total += (first[i] - second[i]) ** 2
    return total


@internal
def _blur(values: Array, width: int, blurred: Array) -> float:
    """Average each value with those `width` to either side, round the ends. Gives the sum of squares that this removes.

    A width of 0 removes everything.
    """
    count = len(values)
    for i in range(count):
        before = unsigned(i - width if i >= width else i - width + count)
        after = unsigned(i + width if i + width < count else i + width - count)
        blurred[i] = 0.5 * values[i] + 0.25 * (values[before] + values[after]) if width else 0.0
    return _squared_distance(values, blurred)


@internal
def _shrink(profile: Array, rest: Array, variance: float, is_nested: bool) -> float:
    """Shrink each band, and give how many free parameters are left.

    A season `is_nested` if it is made of whole shorter ones, as a week is of days. If some days differ in shape they
    also differ in level, though slow noise such as the weather may hide that. So no band of it is dropped by itself.
    """
    season = len(profile)
    smooth = profile.copy()
    smoother = np.empty(season)
    blurred_rest = np.empty(len(rest))
    profile[:] = 0.0
    parameters = 0.0
    evidence = 0.0
    width = 1
    while True:
        is_last = 4 * width >= season
        signal = _blur(smooth, 0 if is_last else width, smoother) / season
        noise = _blur(rest, 0 if is_last else width, blurred_rest) * variance
        freedom = season / width - 1 if is_last else season / (2 * width)
        if signal > EXACT**2:
            ratio = signal / max(noise, EXACT**4)
            evidence += freedom * (ratio - 1 - math.log(ratio)) if ratio > 1 else 0.0
            # A band with few degrees of freedom exceeds its noise by chance more easily.
            kept = ratio / (ratio + 1) if is_nested else max(1 - (1 + 0.5 / math.sqrt(freedom)) / ratio, 0.0)
            parameters += kept * freedom
            for phase in range(season):
                profile[phase] += kept * (smooth[phase] - smoother[phase])
        if is_last:
            break
        smooth, smoother = smoother, smooth
        rest, blurred_rest = blurred_rest, rest
        width *= 2
    if evidence < (LEAST_NESTED_EVIDENCE if is_nested else LEAST_SEASON_EVIDENCE):
        profile[:] = 0.0
        return 0.0
    return parameters


@internal
def _refit(values: Array, phases: Array, profile: Array, is_nested: bool) -> float:
    """Put a profile back into `values`, fit it again and take it out. Gives its free parameters."""
    if len(profile) == 1:
        return 0.0
    for t in range(len(values)):
        values[t] += profile[phases[t]]
    rest = np.empty(len(values))
    detrend(values, phases, profile, rest)
    _remove_moving_mean(rest, len(profile) // 2)
    variance = _move_means(rest, phases, profile)
    total = 0.0
    for phase in range(len(profile)):
        if np.isnan(profile[phase]):  # never phase 0, which is that of the first reading
            profile[phase] = profile[phase - 1]
        total += profile[phase]
    for phase in range(len(profile)):
        profile[phase] -= total / len(profile)
    parameters = _shrink(profile, rest, variance, is_nested)
    for t in range(len(values)):
        values[t] -= profile[phases[t]]
    return parameters


@internal
def remove_seasons(history: History, values: Array, profile: Array, long_profile: Array) -> tuple[float, float]:
    """Fit both profiles, which must start as zeros, and subtract them. Gives the free parameters of each."""
    phases = phases_of(history, history.season)
    long_phases = phases_of(history, history.long_season)
    parameters = 0.0
    long_parameters = 0.0
    is_nested = has_nested_seasons(history)
    for _ in range(1 if is_nested or min(history.season, history.long_season) == 1 else BACKFITS):
        parameters = _refit(values, phases, profile, boolean(False))
        long_parameters = _refit(values, long_phases, long_profile, is_nested)
    return parameters, long_parameters
