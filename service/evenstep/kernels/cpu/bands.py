"""How far a forecast may be off, from the errors that the leading smoother made at each lead within the history."""

import math

import numpy as np

from evenstep.core.arrays import Array
from evenstep.kernels.constants import DISAGREEMENT, LEAST_REPEATS, MOST_ORIGINS, PAST_ERROR_SHARE, STARTING_PARAMETERS
from evenstep.kernels.cpu.history import History, phases_of
from evenstep.kernels.cpu.launch import internal, unsigned
from evenstep.kernels.cpu.seasons import shift_at
from evenstep.kernels.cpu.smoothing import (
    CARRY,
    ECHO,
    LEVEL,
    PHI,
    RESIDUAL,
    RHO,
    TREND,
    Smoothers,
    correct,
    predict,
    start_smoothers,
)

_LEVEL, _TREND, _RESIDUAL, _SEASONAL, _ECHO, _SCALE = range(6)


@internal
def _trace(history: History, values: Array, smoothers: Smoothers, c: int, in_logs: bool) -> Array:
    """One candidate's state after each cell, and what an error made from there would come to at the last level."""
    state, by_phase = smoothers
    phases = phases_of(history, history.season)
    trace = np.empty((len(values), 6))
    seen = 1
    for t in range(len(values)):
        seasonal = by_phase[phases[t]]
        if t > 0:
            predict(state, seasonal, c)
            if values[t] == values[t]:
                seen += 1
                correct(state, seasonal, c, values[t], 1 / seen)
        trace[t, _LEVEL] = state[LEVEL + c]
        trace[t, _TREND] = state[TREND + c]
        trace[t, _RESIDUAL] = state[RESIDUAL + c]
        trace[t, _SEASONAL] = seasonal[c]
        trace[t, _ECHO] = seasonal[ECHO + c]
    for t in range(len(values)):
        # As with counts, errors grow about as the root of the level. So relative ones shrink as a series grows.
        below = trace[t, _LEVEL] - state[LEVEL + c]
        trace[t, _SCALE] = math.exp(below / 2) if in_logs and below < 0 else 1.0
    return trace


@internal
def past_errors(history: History, values: Array, c: int, in_logs: bool, furthest: int) -> Array:
    """Candidate `c`'s mean absolute error at each lead that the history can test, up to `furthest`. It never falls."""
    smoothers = start_smoothers(history, values)
    trace = _trace(history, values, smoothers, c, in_logs)
    season = history.season
    shifts = history.shifts
    stride = (len(values) - season) // MOST_ORIGINS + 1
    while math.gcd(stride, season) > 1:  # visit every phase
        stride += 1
    errors = np.empty(max(1, min(furthest, (len(values) - season) // 2)))
    of_trend = 0.0
    of_residual = 1.0
    of_echo = 1.0
    largest = 0.0
    for lead in range(1, len(errors) + 1):
        back = -lead % season
        of_trend = smoothers.state[PHI + c] * (1 + of_trend)
        of_residual *= smoothers.state[RHO + c]
        if back == season - 1:
            of_echo *= smoothers.state[CARRY + c]
        total = 0.0
        total_weight = 0
        for t in range(len(values) - 1 - lead, season - 2, -stride):
            if len(shifts) and shift_at(shifts, history.start + t - back) != shift_at(shifts, history.start + t + lead):
                continue  # the two cells differ in phase
            origin = unsigned(t)
            same_phase = unsigned(t - back)
            error = values[unsigned(t + lead)] - trace[origin, _LEVEL] - of_trend * trace[origin, _TREND]
            error -= of_residual * trace[origin, _RESIDUAL]
            error -= trace[same_phase, _SEASONAL] + of_echo * trace[same_phase, _ECHO]
            if error == error:
                total += (t + lead) * abs(error) * trace[origin, _SCALE]
                total_weight += t + lead
        largest = max(largest, total / max(total_weight, 1))
        errors[lead - 1] = largest
    return errors


@internal
def spread_at(history: History, errors: Array, near: float, parameters: float, lead: int, variance: float) -> float:
    """The mean absolute error to expect. `near` is the RMS error a cell ahead, and `variance` that among smoothers."""
    # Origins are sampled, and may miss every error of a sparse series. Past the last lead, grow as a random walk.
    error = max(errors[min(lead, len(errors)) - 1], near / 4) * math.sqrt(max(1.0, lead / len(errors)))
    # Past errors are too small by what was fitted to the same cells, the slope above all.
    optimism = (STARTING_PARAMETERS + min(lead, history.repeats)) / max(history.repeats, LEAST_REPEATS)
    optimism += parameters / history.readings
    return math.sqrt((PAST_ERROR_SHARE * (1 + optimism) * error) ** 2 + DISAGREEMENT**2 * variance)
