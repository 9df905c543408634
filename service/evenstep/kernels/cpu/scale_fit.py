"""One forecast of a series, on the plain or the logarithmic scale: effects, spikes, seasons, then smoothing."""

import math
from typing import NamedTuple

import numpy as np

from evenstep.core.arrays import Array
from evenstep.kernels.constants import EXACT, GROWTH_SPANS
from evenstep.kernels.cpu.bands import past_errors, spread_at
from evenstep.kernels.cpu.history import History, phase_at, reach_of
from evenstep.kernels.cpu.launch import internal
from evenstep.kernels.cpu.profiles import remove_seasons
from evenstep.kernels.cpu.regression import Regressors, add_effects, fit_effects, used_covariates
from evenstep.kernels.cpu.smoothing import NEAR, average_next, mean_trend, skip_seasons, smooth, start_smoothers, weigh
from evenstep.kernels.cpu.spikes import trim_spikes


class ScaleFit(NamedTuple):
    """What a fit found, in the units of its scale."""

    log_error: float
    near: float
    """The leading smoother's RMS error a cell ahead."""
    rise: float
    """How far the trend moves within the reach."""
    has_season: bool
    has_long_season: bool
    covariates: int
    """As `used_covariates` gives them."""


@internal
def fit_scale(
    history: History,
    regressors: Regressors,
    values: Array,
    in_logs: bool,
    is_intermittent: bool,
    horizon: int,
    centres: Array,
    spreads: Array,
) -> ScaleFit:
    """Forecast the horizon's last cells from `values`, which this overwrites."""
    effects = fit_effects(history, regressors, values)
    add_effects(regressors, effects, -1.0, in_logs, 0, values)
    if not is_intermittent:
        trim_spikes(history, values)
    profile = np.zeros(history.season)
    long_profile = np.zeros(history.long_season)
    of_season, of_long_season = remove_seasons(history, values, profile, long_profile)
    parameters = of_season + of_long_season
    for effect in effects:
        parameters += effect != 0

    smoothers = start_smoothers(history, values)
    smooth(history, values, smoothers)
    best, log_error = weigh(history, smoothers.state, in_logs, is_intermittent)
    near = smoothers.state[NEAR + best]
    rise = mean_trend(smoothers.state) * reach_of(history)
    furthest = history.gap + horizon
    errors = past_errors(history, values, best, in_logs, furthest)

    skipped = history.gap // history.season
    if skipped:
        skip_seasons(smoothers, skipped)
    first_lead = furthest - len(centres) + 1
    for lead in range(skipped * history.season + 1, furthest + 1):
        t = len(values) - 1 + lead
        phase = phase_at(history, t, history.season)
        centre, variance = average_next(smoothers.state, smoothers.by_phase[phase])
        if lead < first_lead:
            continue
        growth = centre - values[-1]
        if in_logs and growth > 0 and near > EXACT and lead > GROWTH_SPANS * len(values):
            compounded = growth * GROWTH_SPANS * len(values) / lead
            centre = values[-1] + compounded + math.log1p(growth - compounded)
        centres[lead - first_lead] = centre + profile[phase] + long_profile[phase_at(history, t, history.long_season)]
        spreads[lead - first_lead] = spread_at(history, errors, near, parameters, lead, variance)
    add_effects(regressors, effects, 1.0, in_logs, len(values) - 1 + first_lead, centres)
    return ScaleFit(log_error, near, rise, of_season > 0, of_long_season > 0, used_covariates(regressors, effects))
