"""The built-in forecaster's kernels. docs/forecast-method.md describes the method.

A series is forecast twice: as it is, where seasons and effects add, and in logarithms, where they multiply. A quantile
is a weighted mean of the two forecasts' quantiles.
"""

import math

import numpy as np

from evenstep.core.arrays import Array
from evenstep.kernels.constants import (
    CHANCE_FIT,
    EXACT,
    FEWEST_READINGS,
    LEAST_LOG_RANGE,
    LEAST_SPREAD,
    LOG_OFFSET,
    MOST_LOG_ZEROS,
    ROUNDING,
    SCALE_EVIDENCE,
    SCALE_MARGIN,
    SEASON_CODE,
    SURE_REPEATS,
    VISIBLE_TREND,
    WIDEST_TURN,
)
from evenstep.kernels.cpu.angles import round_angle
from evenstep.kernels.cpu.history import History, history_of, recency, unwrap
from evenstep.kernels.cpu.launch import boolean, cells_of, finite_or_nan, internal, kernel
from evenstep.kernels.cpu.quantile import extremes
from evenstep.kernels.cpu.regression import Regressors, regressors_of
from evenstep.kernels.cpu.scale_fit import ScaleFit, fit_scale
from evenstep.kernels.cpu.seasons import shifts_of
from evenstep.kernels.device import Trait

# A row's fields. Spreads are mean absolute errors. The logarithmic one is relative to that scale's part of the centre.
_CENTRE, _SPREAD, _LOG_PART, _LOG_SPREAD, _FLOOR = range(5)


@internal
def _repeat_last(history: History, is_angle: bool, horizon: int, out: Array) -> None:
    """A random walk from one or two readings. It moves by their difference, or by the size of the only one."""
    first, last = history.values[0], history.values[-1]
    error = abs(last - first)
    if history.readings == 1:
        error = 90.0 if is_angle else abs(first)
    for row in range(len(out)):
        out[row, _CENTRE] = last
        out[row, _SPREAD] = error * math.sqrt(history.gap + horizon - len(out) + row + 1)
        out[row, _FLOOR] = 0.0 if min(first, last) >= 0 and not is_angle else -np.inf


@internal
def _take_logs(values: Array, offset: float, logs: Array) -> float:
    """Gives their weighted mean, which turns an error on this scale into one in the series' units."""
    total = 0.0
    total_weight = 0.0
    for t in range(len(values)):
        logs[t] = math.log(values[t] + offset)
        if values[t] == values[t]:
            total += recency(t, len(values)) * logs[t]
            total_weight += recency(t, len(values))
    return total / total_weight


@internal
def _log_weight(advantage: float, readings: int) -> float:
    """Half, unless one scale's errors are clearly smaller: the mean of the two is usually better than either."""
    log_odds = math.copysign(max(abs(advantage) - SCALE_MARGIN, 0.0), advantage) * SCALE_EVIDENCE * math.sqrt(readings)
    return 1 / (1 + math.exp(-log_odds)) if log_odds > -30 else 0.0


@internal
def _codes(history: History, plain: ScaleFit, in_logs: ScaleFit, weight: float) -> tuple[int, int, int]:
    """`x_model`'s codes: traits, seasons and covariates. A scale with under a tenth of the weight is left out."""
    first = plain if weight < 0.9 else in_logs
    second = in_logs if weight > 0.1 else plain
    leading = in_logs if weight > 0.5 else plain
    traits = (Trait.ADDITIVE.value if weight < 0.9 else 0) | (Trait.MULTIPLICATIVE.value if weight > 0.1 else 0)
    if abs(leading.rise) > VISIBLE_TREND * leading.near + EXACT:
        traits |= Trait.RISING.value if leading.rise > 0 else Trait.FALLING.value
    season = history.season if first.has_season or second.has_season else 0
    long_season = history.long_season if first.has_long_season or second.has_long_season else 0
    return traits, season + SEASON_CODE * long_season, first.covariates | second.covariates


@internal
def _forecast(
    history: History, regressors: Regressors, zero_filled: bool, is_angle: bool, horizon: int, out: Array
) -> tuple[int, int, int]:
    """Fill the rows, and give `x_model`'s codes."""
    values = history.values
    _, low, high = extremes(values)
    zeros = 0
    mean = 0.0
    for value in values:
        zeros += value == 0
        mean += value / history.readings if value == value else 0.0
    is_amount = low >= 0 and not is_angle
    is_intermittent = (zero_filled or is_amount) and 2 * zeros > history.readings

    # Fit changes in units of the largest, so that neither level nor scale costs any digits.
    base = values[0]
    unit = max(high - base, base - low)
    scaled = np.empty(len(values))
    for t in range(len(values)):
        scaled[t] = (values[t] - base) / (unit or 1.0)
    centres, spreads, log_centres, log_spreads = np.zeros((4, len(out)))
    plain = fit_scale(history, regressors, scaled, boolean(False), is_intermittent, horizon, centres, spreads)

    in_logs = plain
    weight = 0.0
    offset = LOG_OFFSET * mean if zeros else 0.0
    is_exact = plain.near <= EXACT
    if (
        is_amount
        and not is_exact
        and high - low > LEAST_LOG_RANGE * high
        and zeros <= MOST_LOG_ZEROS * history.readings
    ):
        mean_log = _take_logs(values, offset, scaled)
        in_logs = fit_scale(
            history, regressors, scaled, boolean(True), is_intermittent, horizon, log_centres, log_spreads
        )
        weight = _log_weight(plain.log_error + math.log(unit) - in_logs.log_error - mean_log, history.readings)
    # The centre in logarithms is a median. Sales and counts get summed, so theirs is raised to a mean.
    to_mean = 1 + in_logs.near**2 / 2 if zero_filled or zeros else 1.0

    may_cross_zero = is_exact and plain.rise < -EXACT and history.repeats >= SURE_REPEATS
    floor = 0.0 if is_amount and not may_cross_zero else -np.inf
    least_spread = unit * max(LEAST_SPREAD, CHANCE_FIT ** float(history.repeats))
    for row in range(len(out)):
        log_part = weight * max(math.exp(log_centres[row]) * to_mean, offset) if weight else 0.0
        centre = base + unit * centres[row]
        centre = (1 - weight) * (floor if centre < floor else centre) + (log_part - weight * offset)
        out[row, _CENTRE] = centre
        out[row, _SPREAD] = (1 - weight) * unit * spreads[row]
        out[row, _LOG_PART] = log_part
        out[row, _LOG_SPREAD] = log_spreads[row] if weight else 0.0
        out[row, _FLOOR] = floor
        if unit:  # only a constant has a band of no width
            least = max(least_spread, ROUNDING * abs(centre))
            out[row, _SPREAD] = max(out[row, _SPREAD], least - log_part * log_spreads[row])
    if not unit:
        return Trait.CONSTANT.value, 0, 0
    traits, seasons, covariates = _codes(history, plain, in_logs, weight)
    return traits | (Trait.INTERMITTENT.value if is_intermittent else 0), seasons, covariates


@kernel(ns_per_cell=400)
def fit_and_forecast(
    first: int,
    last: int,
    series: Array,
    edges: Array,
    column: Array,
    imputed: Array,
    zero_filled: bool,
    is_angle: bool,
    covariates: Array,
    _covariate_count: int,
    has_holidays: bool,
    _cell_count: int,
    _longest_season: int,
    _states: Array,
    _scratch: Array,
    out: Array,
    explains: bool,
    _row_count: int,
    codes: Array,
) -> None:
    """The fields of each returned row, and its codes if it `explains`. Only the GPU needs the sizes and the scratch."""
    for index in range(first, last):
        s = series[index]
        rows = out[s.row_at : s.row_at + s.rows]
        rows[:] = 0.0
        cells = cells_of(s, column)
        history = history_of(cells, cells_of(s, imputed), zero_filled, shifts_of(s, edges), s.season, s.long_season)
        if is_angle and history.readings:
            unwrap(history.values)
        model = Trait.REPEATED.value, 0, 0
        if history.readings >= FEWEST_READINGS:
            regressors = regressors_of(history, covariates, has_holidays, s.cell_at, s.horizon)
            model = _forecast(history, regressors, zero_filled, is_angle, s.horizon, rows)
        elif history.readings:
            _repeat_last(history, is_angle, s.horizon, rows)
        else:
            rows[:] = np.nan
        for row in range(s.row_at, s.row_at + s.rows if explains else 0):
            codes[0, row] = model[0] if history.readings else np.nan
            codes[1, row] = model[1]
            codes[2, row] = model[2]


@kernel(ns_per_cell=0.1)
def forecast_quantile(
    first: int, last: int, series: Array, rows: Array, errors: float, is_angle: bool, out: Array
) -> None:
    """The quantile that lies this many mean absolute errors from the centre."""
    for index in range(first, last):
        for row in range(series[index].row_at, series[index].row_at + series[index].rows):
            # exp(asinh(x)) - 1: as exp(x) - 1 for a small x, but a wide band does not explode.
            x = errors * rows[row, _LOG_SPREAD]
            move = errors * rows[row, _SPREAD] + rows[row, _LOG_PART] * (x + x * x / (1 + math.sqrt(1 + x * x)))
            value = finite_or_nan(rows[row, _CENTRE] + move)
            if is_angle:
                value = round_angle(rows[row, _CENTRE] + min(max(move, -WIDEST_TURN), WIDEST_TURN))
            out[row] = rows[row, _FLOOR] if value < rows[row, _FLOOR] else value
