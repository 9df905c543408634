"""Exponential smoothing with a level, a damped trend, a change of season and two fading residuals.

All candidates run side by side, one to a vector lane. Each is weighted by its errors, and none is chosen: an average
of near-equals forecasts better than the one that happened to fit best.
"""

import math
from typing import NamedTuple

import numpy as np

from evenstep.core.arrays import Array
from evenstep.kernels.constants import (
    CANDIDATE_COUNT,
    CANDIDATES,
    EVIDENCE,
    EVIDENCE_POWER,
    EXACT,
    FAR_SHARE,
    INTERMITTENT_EVIDENCE,
    SLOPE_T_SQUARED,
)
from evenstep.kernels.cpu.history import History, phases_of, reach_of, recency
from evenstep.kernels.cpu.launch import inlined, internal, reordered

# `Smoothers.state` is one flat array with a row for each of these, so the compiler can see that rows do not overlap.
_ROWS = range(0, 16 * CANDIDATE_COUNT, CANDIDATE_COUNT)
ALPHA, BETA, PHI, GAMMA, RHO, CARRY, LEVEL, TREND, RESIDUAL = _ROWS[:9]
_FAR_LEVEL, _FAR_TREND, _FAR_RESIDUAL, NEAR, _FAR, _WEIGHT, _FORECAST = _ROWS[9:]
ECHO = CANDIDATE_COUNT
_DRIFT = 6  # columns of CANDIDATES
_LOG_PRIOR = 7


class Smoothers(NamedTuple):
    """Every candidate's parameters and state."""

    state: Array
    by_phase: Array
    """For each phase, a row of changes to the season and a row of echoes: the residuals of a season ago."""


@internal
def _slopes(values: Array) -> tuple[float, float]:
    """By least squares, which suits noise about a line, and from end to end, which suits a random walk.

    Both are shrunk by what noise explains of the first, or a few scattered readings would make a trend.
    """
    count = 0
    times = 0.0
    total = 0.0
    for t in range(len(values)):
        if values[t] == values[t]:
            count += 1
            times += t
            total += values[t]
    middle = times / count
    mean = total / count
    rise = 0.0
    run = 0.0
    squares = 0.0
    for t in range(len(values)):
        if values[t] == values[t]:
            rise += (t - middle) * (values[t] - mean)
            run += (t - middle) ** 2
            squares += (values[t] - mean) ** 2
    explained = rise * rise / run
    noise = SLOPE_T_SQUARED * max(squares - explained, 0.0) / max(count - 3, 1)
    kept = 1 - noise / explained if explained > noise else 0.0
    return kept * rise / run, kept * (values[-1] - values[0]) / (len(values) - 1)


@internal
def start_smoothers(history: History, values: Array) -> Smoothers:
    """At the first cell."""
    state = np.zeros(_FORECAST + CANDIDATE_COUNT)
    fitted_slope, overall_slope = _slopes(values)
    for c in range(CANDIDATE_COUNT):
        for parameter in range(_DRIFT):
            state[parameter * CANDIDATE_COUNT + c] = CANDIDATES[c, parameter]
        if history.season == 1:
            state[GAMMA + c] = 0.0
            state[CARRY + c] = 0.0
        state[LEVEL + c] = values[0]
        state[TREND + c] = CANDIDATES[c, _DRIFT] * (fitted_slope + state[ALPHA + c] * (overall_slope - fitted_slope))
    return Smoothers(state, np.zeros((history.season, 2 * CANDIDATE_COUNT)))


@inlined
def predict(state: Array, seasonal: Array, c: int) -> float:
    """Move a candidate on by one cell, and give its forecast of that cell."""
    state[TREND + c] *= state[PHI + c]
    state[LEVEL + c] += state[TREND + c]
    state[RESIDUAL + c] *= state[RHO + c]
    seasonal[ECHO + c] *= state[CARRY + c]
    return float(state[LEVEL + c] + state[RESIDUAL + c] + seasonal[c] + seasonal[ECHO + c])


@inlined
def correct(state: Array, seasonal: Array, c: int, value: float, least_gain: float) -> None:
    """`least_gain` makes the level a running mean at first, so that its start soon fades."""
    error = value - seasonal[c] - state[LEVEL + c]
    gain = state[ALPHA + c] if state[ALPHA + c] > least_gain else least_gain
    rest = (1 - gain) * error
    state[LEVEL + c] += gain * error
    state[TREND + c] += state[ALPHA + c] * state[BETA + c] * error
    state[RESIDUAL + c] = rest - seasonal[ECHO + c]
    seasonal[c] += state[GAMMA + c] * rest
    seasonal[ECHO + c] = (1 - state[GAMMA + c]) * rest


@inlined
def _predict_far(state: Array, seasonal: Array, c: int) -> float:
    """The same as `predict`, which must come first, for a copy that is left to run without readings."""
    state[_FAR_TREND + c] *= state[PHI + c]
    state[_FAR_LEVEL + c] += state[_FAR_TREND + c]
    state[_FAR_RESIDUAL + c] *= state[RHO + c]
    return float(state[_FAR_LEVEL + c] + state[_FAR_RESIDUAL + c] + seasonal[c] + seasonal[ECHO + c])


@internal
def smooth(history: History, values: Array, smoothers: Smoothers) -> None:
    """Run to the last cell. Leaves each candidate's RMS error a cell ahead, and its mean error up to its reach."""
    state, by_phase = smoothers
    phases = phases_of(history, history.season)
    reach = reach_of(history)
    restart = 1
    seen = 1
    total_weight = 0.0
    for t in range(1, len(values)):
        if t == restart:  # after the first, these fall on the phase of the real forecast
            for i in range(3 * CANDIDATE_COUNT):
                state[_FAR_LEVEL + i] = state[LEVEL + i]
            restart += (len(values) - t - 1) % reach + 1
        seasonal = by_phase[phases[t]]
        value = values[t]
        if value != value:
            for c in range(CANDIDATE_COUNT):
                predict(state, seasonal, c)
                _predict_far(state, seasonal, c)
            continue
        seen += 1
        weight = recency(t, len(values))
        total_weight += weight
        for c in range(CANDIDATE_COUNT):
            state[NEAR + c] += weight * (value - predict(state, seasonal, c)) ** 2
            state[_FAR + c] += weight * abs(value - _predict_far(state, seasonal, c))
            correct(state, seasonal, c, value, 1 / seen)
    for c in range(CANDIDATE_COUNT):
        state[NEAR + c] = math.sqrt(state[NEAR + c] / total_weight)
        state[_FAR + c] /= total_weight


@internal
def weigh(history: History, state: Array, in_logs: bool, is_intermittent: bool) -> tuple[int, float]:
    """Set the weights. Gives the candidate with the greatest, and the weighted mean of the logarithms of the errors."""
    evidence = EVIDENCE * history.readings**EVIDENCE_POWER * (INTERMITTENT_EVIDENCE if is_intermittent else 1.0)
    log_errors = np.empty(CANDIDATE_COUNT)
    most = -np.inf
    for c in range(CANDIDATE_COUNT):
        # If most cells are 0, so is the forecast with the least absolute error. Squared errors find the mean.
        far = state[NEAR + c] if is_intermittent else state[_FAR + c]
        log_errors[c] = (1 - FAR_SHARE) * math.log(max(state[NEAR + c], EXACT)) + FAR_SHARE * math.log(max(far, EXACT))
        state[_WEIGHT + c] = CANDIDATES[c, _LOG_PRIOR + in_logs] - evidence * log_errors[c]
        most = max(most, state[_WEIGHT + c])
    best = -1
    total = 0.0
    for c in range(CANDIDATE_COUNT):
        state[_WEIGHT + c] = math.exp(state[_WEIGHT + c] - most)
        total += state[_WEIGHT + c]
        if best < 0 and state[_WEIGHT + c] > 1 - 1e-6:  # so that rounding settles no tie
            best = c
    log_error = 0.0
    for c in range(CANDIDATE_COUNT):
        state[_WEIGHT + c] /= total
        log_error += state[_WEIGHT + c] * log_errors[c]
    return max(best, 0), log_error


@internal
def mean_trend(state: Array) -> float:
    trend = 0.0
    for c in range(CANDIDATE_COUNT):
        trend += state[_WEIGHT + c] * state[TREND + c]
    return trend


@internal
def skip_seasons(smoothers: Smoothers, count: int) -> None:
    """Move every candidate on by whole seasons without readings, at once."""
    state, by_phase = smoothers
    cells = float(count * len(by_phase))
    for c in range(CANDIDATE_COUNT):
        phi = state[PHI + c]
        state[LEVEL + c] += state[TREND + c] * (cells if phi == 1 else phi * (1 - phi**cells) / (1 - phi))
        state[TREND + c] *= phi**cells
        state[RESIDUAL + c] *= state[RHO + c] ** cells
        of_echo = state[CARRY + c] ** float(count)
        for phase in range(len(by_phase)):
            by_phase[phase, ECHO + c] *= of_echo


@internal
def average_next(state: Array, seasonal: Array) -> tuple[float, float]:
    """Move every candidate on by one cell. Gives the weighted mean and variance of their forecasts."""
    for c in range(CANDIDATE_COUNT):
        state[_FORECAST + c] = predict(state, seasonal, c)
    return _weighted_moments(state)


@reordered
def _weighted_moments(state: Array) -> tuple[float, float]:
    mean = 0.0
    for c in range(CANDIDATE_COUNT):
        mean += state[_WEIGHT + c] * state[_FORECAST + c]
    variance = 0.0
    for c in range(CANDIDATE_COUNT):
        variance += state[_WEIGHT + c] * (state[_FORECAST + c] - mean) ** 2
    return mean, variance
