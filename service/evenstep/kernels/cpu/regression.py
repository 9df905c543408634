"""The effects of covariates and holidays: a regression whose errors have a season and a wandering level.

The target and each regressor lose their season, their slope and an exponentially smoothed level. What is left is
nearly independent from cell to cell, so least squares is efficient on it and its t-statistics can be trusted.
Regressors enter one at a time, the most telling first, for as long as they are significant.

The regressors are, in order: each covariate; being a holiday; each covariate's square, for a response that bends, as
load does with temperature; and each holiday's departure from the others.
"""

import math
from typing import NamedTuple

import numpy as np

from evenstep.core.arrays import Array
from evenstep.kernels.constants import (
    COLLINEAR,
    EXACT,
    FIT_LONG_SEASONS,
    LEAST_T_SQUARED,
    MOST_HOLIDAYS,
    WHITENINGS,
)
from evenstep.kernels.cpu.history import History, has_nested_seasons, phases_of, reach_of
from evenstep.kernels.cpu.launch import boolean, internal, reordered
from evenstep.kernels.cpu.profiles import detrend

_LOW, _RANGE, _MEAN, _LAST = range(4)


class Regressors(NamedTuple):
    """What a series' regressors are made from."""

    columns: Array
    """The batch's covariates and then, with holidays, each cell's share of holidays and which holiday it has."""
    at: int
    """Where `t` = 0 lies in them."""
    length: int
    """Of the history."""
    scales: Array
    """For each covariate: its least value, range and mean share of that range at the readings, and its last value."""
    kinds: Array
    """The holidays of the history, latest first."""
    main: int
    """How many regressors are covariates or being a holiday. The others only refine these."""
    total: int


@internal
def _scale(history: History, column: Array, scale: Array) -> None:
    low = np.inf
    high = -np.inf
    scale[_LAST] = np.nan
    for t in range(len(column)):
        if column[t] == column[t]:
            scale[_LAST] = column[t]
            if t < len(history.values) and history.values[t] == history.values[t]:
                low = min(low, column[t])
                high = max(high, column[t])
    total = 0.0
    count = 0
    for t in range(len(history.values)):
        if column[t] == column[t] and history.values[t] == history.values[t]:
            total += (column[t] - low) / (high - low)
            count += 1
    scale[_LOW] = low
    scale[_RANGE] = high - low
    scale[_MEAN] = total / count  # NaN for a covariate that is constant or absent


@internal
def regressors_of(history: History, columns: Array, has_holidays: bool, cell_at: int, horizon: int) -> Regressors:
    at = cell_at + history.start
    length = len(history.values)
    scales = np.empty((len(columns) - 2 * has_holidays, 4))
    for k in range(len(scales)):
        _scale(history, columns[k, at : at + length + history.gap + horizon], scales[k])
    kinds = np.zeros(MOST_HOLIDAYS)
    found = 0
    for t in range(length - 1 if has_holidays else -1, -1, -1):
        kind = columns[-1, at + t]
        is_new = kind > 0 and found < MOST_HOLIDAYS
        for known in range(found if is_new else 0):
            is_new &= kinds[known] != kind
        if is_new:
            kinds[found] = kind
            found += 1
    main = len(scales) + has_holidays
    return Regressors(columns, at, length, scales, kinds, main, main + len(scales) + found)


@internal
def _add(regressors: Regressors, j: int, factor: float, in_logs: bool, first: int, out: Array) -> None:
    """Add a multiple of regressor `j` to `out`, which starts at `t` = `first`."""
    columns = regressors.columns
    at = regressors.at + first
    covariates = len(regressors.scales)
    is_main = j < regressors.main
    k = j if is_main else j - regressors.main
    if k >= covariates:
        for i in range(len(out)):
            if columns[-2, at + i] > 0 and (is_main or columns[-1, at + i] == regressors.kinds[k - covariates]):
                out[i] += factor * columns[-2, at + i]
        return
    low, extent, mean, last = regressors.scales[k]
    if np.isnan(mean):
        return
    for i in range(len(out)):
        value = columns[k, at + i]
        if value != value and first + i >= regressors.length:
            value = last
        share = (value - low) / extent if value == value else mean
        if in_logs:  # far outside what was seen, the effect would compound without bound
            share = min(max(share, -1.0), 2.0)
        seen = min(max(share, 0.0), 1.0) - mean  # outside that, a square goes on along its tangent
        out[i] += factor * (share - mean if is_main else seen * (2 * (share - mean) - seen))


@internal
def add_effects(regressors: Regressors, effects: Array, sign: float, in_logs: bool, first: int, out: Array) -> None:
    for j in range(regressors.total):
        if effects[j]:
            _add(regressors, j, sign * effects[j], in_logs, first, out)


@internal
def used_covariates(regressors: Regressors, effects: Array) -> int:
    """A bit for each covariate that has an effect, and the next for holidays."""
    bits = 0
    for j in range(regressors.total):
        if effects[j]:
            bits |= 1 << min(j if j < regressors.main else j - regressors.main, len(regressors.scales))
    return bits


@internal
def _whiten(values: Array, gain: float, out: Array) -> float:
    """The errors of a smoothed level, with 0 in gaps. Gives their correlation from one to the next."""
    level = values[0]
    seen = 0
    last = 0.0
    products = 0.0
    squares = 0.0
    for t in range(len(values)):
        out[t] = 0.0
        if values[t] == values[t]:
            seen += 1
            error = values[t] - level
            level += max(gain, 1 / seen) * error
            products += last * error
            squares += error * error
            last = error
            out[t] = error
    return min(max(products / squares, 0.0), 0.95) if squares > 0 else 0.0


@reordered
def _cross_products(rows: Array, products: Array) -> None:
    for i in range(len(rows)):
        for j in range(i + 1):
            total = 0.0
            for t in range(rows.shape[1]):
                total += rows[i, t] * rows[j, t]
            products[i, j] = total
            products[j, i] = total


@internal
def _select(products: Array, correlations: Array, main: int, freedom: int, effects: Array) -> float:
    """Forward selection, by elimination in `products`, whose last row is the target's. Gives a penalised error."""
    target = len(effects)
    rounding = 1e-12 * products[target, target] + EXACT**2 * freedom
    least = np.empty(target)  # of a regressor's own variance; infinite once it has entered
    inflations = np.empty(target)  # of the variance of its effect, by what correlation is left
    for j in range(target):
        least[j] = COLLINEAR * max(products[j, j], 1.0)
        inflations[j] = (1 + correlations[j] * correlations[target]) / (1 - correlations[j] * correlations[target])
        effects[j] = 0.0
    order = np.empty(target, np.int64)
    count = 0
    while 3 * (count + 1) <= freedom:
        best = -1
        most = rounding
        for j in range(target):
            if products[j, j] > least[j]:
                explained = products[j, target] ** 2 / products[j, j]
                merit = explained / inflations[j] / (1 if j < main else 2)
                left = (products[target, target] - explained) / (freedom - count - 1)
                if merit > most * (1 + 1e-6) and merit > LEAST_T_SQUARED * left:
                    best = j
                    most = merit
        if best < 0:
            break
        least[best] = np.inf
        order[count] = best
        count += 1
        for i in range(target + 1):
            if i == target or least[i] < np.inf:
                factor = products[i, best] / products[best, best]
                for j in range(target + 1):
                    products[i, j] -= factor * products[best, j]
    squares = max(products[target, target], 0.0)
    for step in range(count - 1, -1, -1):
        j = order[step]
        t_squared = products[j, target] ** 2 / products[j, j] / inflations[j] * (freedom - count) / squares
        total = products[j, target] * (1 - 1 / t_squared)  # the shrinkage with the least expected error
        for later in order[step + 1 : count]:
            total -= products[j, later] * effects[later]
        effects[j] = total / products[j, j]
    return max(squares, rounding) * math.exp(LEAST_T_SQUARED * count / max(freedom, 1))


@internal
def fit_effects(history: History, regressors: Regressors, values: Array) -> Array:
    """A coefficient for each regressor, which is 0 for those left out."""
    total = regressors.total
    effects = np.zeros(total)
    if total == 0:
        return effects
    # Means for each phase of a long season would take in the holidays, unless that season came round often.
    season = history.season
    if has_nested_seasons(history) and history.readings >= FIT_LONG_SEASONS * history.long_season:
        season = history.long_season
    freedom = history.repeats - (season - history.season) - 1
    phases = phases_of(history, season)
    means = np.empty(season)
    rows = np.empty((total + 1, len(values)))
    for j in range(total):
        for t in range(len(values)):
            rows[j, t] = 0 * values[t]  # NaN in the gaps
        _add(regressors, j, 1.0, boolean(False), 0, rows[j])
        detrend(rows[j], phases, means, rows[j])
    detrend(values, phases, means, rows[total])

    whitened = np.empty_like(rows)
    correlations = np.empty(total + 1)
    products = np.empty((total + 1, total + 1))
    trial = np.empty(total)
    least = np.inf
    gain = min(4 / reach_of(history), 1.0)  # a faster level would hide the effects that last as far as the reach
    for _ in range(WHITENINGS):
        for j in range(total + 1):
            correlations[j] = _whiten(rows[j], gain, whitened[j])
        _cross_products(whitened, products)
        error = _select(products, correlations, regressors.main, freedom, trial)
        if error * (1 + 1e-6) < least:
            least = error
            effects, trial = trial, effects
        gain /= 4
    return effects
