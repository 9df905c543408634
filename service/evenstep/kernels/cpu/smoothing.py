"""Seasonal exponential smoothing: a level, a damped trend, a season and two fading residuals.

Every candidate is run over a series, and the one with the least back-test error forecasts it.
"""

import math

import numpy as np

from evenstep.core.arrays import Array
from evenstep.kernels.constants import CANDIDATES, FEWEST_READINGS, FIT_CELLS, FIT_SEASONS, MOST_ORIGINS, TIE
from evenstep.kernels.cpu.launch import cells_of, compiled, kernel
from evenstep.kernels.cpu.quantile import extremes
from evenstep.kernels.cpu.seasons import next_shift, shift_at, shifts_of

_PHI = 2
_RHO = 4
_CARRY = 5
_LEVEL, _TREND, _RESIDUAL, _SEASONAL, _ECHO = range(5)
_SPAN_WITHOUT_SEASON = 8


@compiled
def _survey(y: Array, season: int) -> tuple[int, int, float]:
    """How many readings there are, how many repeat a phase, and the mean slope between equal phases."""
    readings = 0
    repeats = 0
    rise = 0.0
    run = 0
    for phase in range(min(season, len(y))):
        first = -1
        last = -1
        for t in range(phase, len(y), season):
            if y[t] == y[t]:
                readings += 1
                repeats += first >= 0
                first = t if first < 0 else first
                last = t
        if last > first:
            rise += y[last] - y[first]
            run += last - first
    return readings, repeats, rise / max(run, 1)


@compiled
def _phase(shifts: Array, start: int, t: int, season: int) -> int:
    """Of `y[t]`. Here and below, `start` is the cell of `y[0]`."""
    return (t + shift_at(shifts, start + t) - shift_at(shifts, start)) % season


@compiled
def _smooth(
    y: Array, shifts: Array, start: int, drift: float, candidate: Array, seasonal: Array, echo: Array, trace: Array
) -> tuple[float, float]:
    """One candidate's RMS error a cell ahead and mean error up to a season ahead. Fills `trace` unless it is empty."""
    alpha, beta, phi, gamma, rho, carry = candidate
    season = len(seasonal)
    if season == 1:
        gamma = 0.0
        carry = 0.0
    seasonal[:] = np.nan  # until the phase has had a reading
    echo[:] = 0.0
    level = 0.0
    trend = drift if phi > 0 else 0.0
    residual = 0.0
    # A copy that is left to run without data.
    far_level = level
    far_trend = trend
    far_residual = residual
    span = season if season > 1 else _SPAN_WITHOUT_SEASON
    near = 0.0
    far = 0.0
    scored = 0
    seen = 0
    phase = 0
    lap = 1
    due = len(y) % span
    jump = next_shift(shifts, start) - start
    for t in range(len(y)):
        if t == jump:
            phase = _phase(shifts, start, t, season)
            jump = next_shift(shifts, start + t) - start
        if t == due:  # these restarts fall on the phase of the real forecast
            far_level = level
            far_trend = trend
            far_residual = residual
            due += span
        if lap > 1:
            trend *= phi
            far_trend *= phi
        level += trend
        far_level += far_trend
        residual *= rho
        far_residual *= rho
        s = seasonal[phase]
        e = carry * echo[phase]
        if y[t] == y[t]:
            if s == s:
                near += (y[t] - s - e - level - residual) ** 2
                far += abs(y[t] - s - e - far_level - far_residual)
                scored += 1
            else:
                s = y[t] - level if gamma > 0 else 0.0
            seen += 1
            error = y[t] - s - level
            gain = max(alpha, 1 / seen)  # a running mean at first, so the start soon fades
            rest = (1 - gain) * error
            share = max(gamma, 1 / lap) if gamma > 0 else 0.0
            level += gain * error
            trend += alpha * beta * error
            residual = rest - e
            s += share * rest
            e = (1 - share) * rest
        seasonal[phase] = s
        echo[phase] = e
        if len(trace):
            state = trace[t]
            state[_LEVEL] = level
            state[_TREND] = trend
            state[_RESIDUAL] = residual
            state[_SEASONAL] = s
            state[_ECHO] = e
        phase += 1
        if phase == season:
            phase = 0
            lap += 1
    return math.sqrt(near / scored), far / scored


@compiled
def _weights(candidate: Array, season: int, lead: int) -> tuple[float, float, float]:
    """How much of the trend, the residual and the echo a forecast this far ahead holds."""
    phi = candidate[_PHI]
    carry = candidate[_CARRY] if season > 1 else 0.0
    of_trend = float(lead) if phi == 1 else phi * (1 - phi ** float(lead)) / (1 - phi)
    return of_trend, candidate[_RHO] ** float(lead), carry ** float((lead + season - 1) // season)


@compiled
def _backtest(y: Array, shifts: Array, start: int, season: int, trace: Array, winner: Array, lead: int) -> float:
    """The mean absolute error of past forecasts this far ahead; 0 if there are none."""
    of_trend, of_residual, of_echo = _weights(winner, season, lead)
    stride = (len(y) - season) // MOST_ORIGINS + 1
    while math.gcd(stride, season) > 1:  # visit every phase
        stride += 1
    total = 0.0
    count = 0
    back = -lead % season
    for t in range(len(y) - 1 - lead, season - 2, -stride):
        if len(shifts) and shift_at(shifts, start + t - back) != shift_at(shifts, start + t + lead):
            continue  # the two cells differ in phase
        error = y[t + lead] - trace[t, _LEVEL] - of_trend * trace[t, _TREND] - of_residual * trace[t, _RESIDUAL]
        error -= trace[t - back, _SEASONAL] + of_echo * trace[t - back, _ECHO]
        if error == error:
            total += abs(error)
            count += 1
    return total / max(count, 1)


@compiled
def _readings(cells: Array, imputed: Array, zero_filled: bool, season: int) -> tuple[Array, int]:
    """The span to fit, from reading to reading with NaN between, and how many cells follow it."""
    end = len(cells)
    while end > 0 and not (np.isfinite(cells[end - 1]) and (zero_filled or not imputed[end - 1])):
        end -= 1
    start = max(0, end - max(FIT_CELLS, FIT_SEASONS * season))
    while start < end and not (np.isfinite(cells[start]) and (zero_filled or not imputed[start])):
        start += 1
    y = np.empty(end - start)
    for t in range(start, end):
        y[t - start] = cells[t] if zero_filled or not imputed[t] else np.nan
    return y, len(cells) - end


@compiled
def _repeat_last(y: Array, gap: int, horizon: int, out: Array) -> None:
    """A random walk from one or two readings. It moves by their difference, or by the size of the only one."""
    error = abs(y[-1] - y[0]) if len(y) > 1 else abs(y[0])
    for row in range(len(out)):
        out[row, 0] = y[-1]
        out[row, 1] = error * math.sqrt(gap + horizon - len(out) + row + 1)
        out[row, 2] = 0.0 if min(y[0], y[-1]) >= 0 else -np.inf


@compiled
def _forecast(
    cells: Array, imputed: Array, zero_filled: bool, shifts: Array, season: int, horizon: int, out: Array
) -> None:
    y, gap = _readings(cells, imputed, zero_filled, season)
    readings, repeats, drift = _survey(y, season)
    if len(y) < 2 * season or 4 * repeats < readings:
        season = min(season, 1)  # a plain 1 would have Numba compile the callees again
        y, gap = _readings(cells, imputed, zero_filled, season)
        readings, repeats, drift = _survey(y, season)
    if readings == 0:
        out[:] = np.nan
        return
    if readings < FEWEST_READINGS:
        _repeat_last(y, gap, horizon, out)
        return
    start = len(cells) - gap - len(y)
    if season == 1:
        shifts = shifts[:0]
    # Absolute errors are least for a forecast of 0 if most cells are 0, so intermittent demand goes by squared ones.
    is_intermittent = zero_filled and 2 * np.count_nonzero(y == 0) > readings
    # Fit changes in units of the largest, so that neither level nor scale costs any digits.
    base = y[0]
    _, low, high = extremes(y)
    unit = max(high - base, base - low)
    for t in range(len(y)):
        y[t] = (y[t] - base) / (unit or 1.0)
    drift /= unit or 1.0
    exact = TIE - 1

    seasonal = np.empty(season)
    echo = np.empty(season)
    trace = np.empty((len(y), 5))
    scores = np.empty(len(CANDIDATES))
    least = np.inf
    chosen = 0
    for number in range(len(CANDIDATES)):
        near, far = _smooth(y, shifts, start, drift, CANDIDATES[number], seasonal, echo, trace[:0])
        if is_intermittent:
            far = near
        # A trend is penalised, the more so on little data.
        penalty = 1.025 + 5 / repeats if CANDIDATES[number, _PHI] > 0 and near > exact else 1.0
        scores[number] = penalty * math.sqrt(max(near, exact)) * math.sqrt(max(far, exact))
        least = scores[number] if scores[number] < least else least
    while chosen < len(CANDIDATES) - 1 and not scores[chosen] <= least * TIE:
        chosen += 1
    winner = CANDIDATES[chosen]
    near, _ = _smooth(y, shifts, start, drift, winner, seasonal, echo, trace)
    for phase in range(1, season):  # a phase that never had a reading borrows from the one before
        seasonal[phase] = seasonal[phase] if seasonal[phase] == seasonal[phase] else seasonal[phase - 1]
    floor = 0.0 if low >= 0 and not (winner[_PHI] > 0 and near <= exact) else -np.inf  # an exact line may cross 0

    spreads = np.empty(max(1, min(gap + horizon, (len(y) - season) // 2)))
    for i in range(len(spreads)):
        spread = _backtest(y, shifts, start, season, trace, winner, i + 1)
        if i:
            spreads[i] = max(spread, spreads[i - 1])
        else:
            spreads[i] = spread if spread > exact else near  # the stride can miss every error of a sparse series
    for row in range(len(out)):
        lead = gap + horizon - len(out) + row + 1
        phase = _phase(shifts, start, len(y) + lead - 1, season)
        of_trend, of_residual, of_echo = _weights(winner, season, lead)
        change = trace[-1, _LEVEL] + of_trend * trace[-1, _TREND] + of_residual * trace[-1, _RESIDUAL]
        # Past the back-test's reach, grow as a random walk. On little data the winner's own errors are too small.
        spread = spreads[min(lead, len(spreads)) - 1] * math.sqrt(max(1.0, lead / len(spreads))) * (1 + 2 / repeats)
        out[row, 0] = base + unit * (change + seasonal[phase] + of_echo * echo[phase])
        out[row, 1] = unit * spread
        out[row, 2] = floor


@kernel(ns_per_cell=500)
def smooth_and_forecast(
    first: int,
    last: int,
    series: Array,
    edges: Array,
    column: Array,
    imputed: Array,
    zero_filled: bool,
    horizon: int,
    _longest_season: int,
    _states: Array,
    _scratch: Array,
    out: Array,
) -> None:
    """Each returned row's centre, mean absolute error and floor. Only the GPU needs the scratch arrays."""
    for index in range(first, last):
        s = series[index]
        rows = out[s.row_at : s.row_at + s.rows]
        _forecast(cells_of(s, column), cells_of(s, imputed), zero_filled, shifts_of(s, edges), s.season, horizon, rows)


@kernel(ns_per_cell=0.1)
def forecast_quantile(first: int, last: int, series: Array, rows: Array, errors: float, out: Array) -> None:
    """The quantile that lies this many mean absolute errors from the centre."""
    for index in range(first, last):
        for row in range(series[index].row_at, series[index].row_at + series[index].rows):
            value = rows[row, 0] + errors * rows[row, 1]
            out[row] = max(value, rows[row, 2]) if np.isfinite(value) else np.nan
