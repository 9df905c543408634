"""The forecaster that needs no download. docs/forecast-method.md describes it."""

import math

import numpy as np

from evenstep.core.arrays import Array
from evenstep.core.batch import Batch, BatchShape, OutputBuffer
from evenstep.core.threads import usable_cores
from evenstep.kernels.constants import (
    CANDIDATE_COUNT,
    FIT_CELLS,
    FIT_LONG_SEASONS,
    FIT_SEASONS,
    MOST_HOLIDAYS,
    ROW_FIELDS,
    SCRATCH_PER_CELL,
    SEASON_CODE,
)
from evenstep.kernels.device import Device, Trait
from evenstep.models.forecaster import ForecasterSpec, outputs_of
from evenstep.models.model import Call, Model
from evenstep.models.partial_cells import hide_partial_cells

_SECONDS_PER_FITTED_CELL = 200e-9
_SECONDS_PER_REGRESSOR = 15e-9  # for each fitted cell
_SECONDS_PER_ROW = 60e-9


class ForecastSpec(ForecasterSpec):
    """The `forecast` kind."""

    def describe(self, codes: tuple[int, ...], covariates: tuple[str, ...]) -> str:
        traits, season_code, used = codes
        if traits & Trait.REPEATED:
            return "last reading repeated"
        if traits & Trait.CONSTANT:
            return "constant"
        parts = ["intermittent demand"] if traits & Trait.INTERMITTENT else []
        parts.append(f"{_names(traits, Trait.RISING, Trait.FALLING) or 'no'} trend")
        long_season, season = divmod(season_code, SEASON_CODE)
        if season and long_season:
            parts.append(f"seasons {season} and {long_season}")
        else:
            parts.append(f"season {season or long_season}" if season_code else "no season")
        parts.append(_names(traits, Trait.ADDITIVE, Trait.MULTIPLICATIVE))
        with_effect = [name for bit, name in enumerate(covariates) if used >> bit & 1]
        without = [name for bit, name in enumerate(covariates) if not used >> bit & 1]
        clauses = [", ".join(parts)]
        if with_effect:
            clauses.append(f"with {', '.join(with_effect)}")
        if without:
            clauses.append(f"no effect found for {', '.join(without)}")
        return "; ".join(clauses)

    def load(self, device: Device) -> Model:
        return Smoothing(device)


def _names(traits: int, *among: Trait) -> str:
    return " and ".join(trait.name.lower() for trait in among if traits & trait)


def _is_angle(call: Call, index: int) -> bool:
    """A column that is derived from an angle has it as a source too, but is no angle."""
    return any(source.column == index and source.agg == "circular_mean" for source in call.sources[index])


def _covariate_rows(call: Call) -> tuple[int, ...]:
    return call.future if call.holidays is None else (*call.future, call.holidays, call.holidays + 1)


def _regressors(call: Call) -> int:
    return 2 * len(call.future) + (0 if call.holidays is None else 1 + MOST_HOLIDAYS)


def _fitted_cells(series: Array) -> Array:
    spans = np.maximum(FIT_SEASONS * series["season"], FIT_LONG_SEASONS * series["long_season"])
    return np.minimum(series["cells"], spans.clip(min=FIT_CELLS))


def _scratch_sizes(series: int, cells: int, longest_season: int, regressors: int) -> tuple[int, int]:
    """In numbers, to fit so many series at once: the candidates' states for each phase, and the rest."""
    states = 2 * CANDIDATE_COUNT * min(series * longest_season, cells // 2)
    rows = regressors + 1 if regressors else 0
    return states, (SCRATCH_PER_CELL + 2 * rows) * cells + series * rows**2


class Smoothing(Model):
    """A model that forecasts each series by regression, seasonal profiles and an average of exponential smoothers."""

    def __init__(self, device: Device) -> None:
        self._device = device

    def scratch_bytes(self, shape: BatchShape, series: Array, call: Call) -> int:
        at_once = shape.series
        cells = shape.cells
        if self._device.name == "cpu":  # each thread fits one series at a time
            at_once = min(at_once, usable_cores())
            cells = min(cells, at_once * int(_fitted_cells(series).max())) if cells > FIT_CELLS else cells
        sizes = _scratch_sizes(at_once, cells, int(series["season"].max()), _regressors(call))
        return 8 * (sum(sizes) + len(_covariate_rows(call)) * shape.cells + ROW_FIELDS * shape.rows)

    def cpu_seconds(self, shape: BatchShape, series: Array, call: Call) -> float:
        fitted = int(_fitted_cells(series).sum()) if shape.cells > FIT_CELLS else shape.cells
        per_cell = _SECONDS_PER_FITTED_CELL + _SECONDS_PER_REGRESSOR * _regressors(call)
        return len(call.inputs) * (per_cell * fitted + _SECONDS_PER_ROW * shape.rows)

    def run(self, batch: Batch, call: Call, grid: OutputBuffer, out: OutputBuffer) -> None:
        device = self._device
        shape = batch.shape
        longest_season = 0
        sizes = 0, 0  # the CPU's kernel allocates its own
        if device.name != "cpu":
            longest_season = int(batch.host_series["season"].max())
            sizes = _scratch_sizes(shape.series, shape.cells, longest_season, _regressors(call))
        scratch = longest_season, *(device.xp.empty(size) for size in sizes)
        numbers = _covariate_rows(call)
        columns = device.xp.empty((len(numbers), shape.cells))
        for row, number in enumerate(numbers):
            columns[row] = grid.numbers[number]
        covariates = columns, len(call.future), call.holidays is not None, shape.cells
        rows = device.xp.empty((shape.rows, ROW_FIELDS))

        for position, (index, zero_filled) in enumerate(zip(call.inputs, call.zero_filled, strict=True)):
            hide_partial_cells(device, batch, call, index, grid.numbers[index])  # the grid is not returned
            is_angle = _is_angle(call, index)
            target = batch.edges, grid.numbers[index], grid.flags[index], zero_filled, is_angle
            forecasts, codes = outputs_of(call, out, position)
            results = rows, call.explains, shape.rows, codes
            device.over_series("fit_and_forecast", batch, *target, *covariates, *scratch, *results)
            for number, level in enumerate((0.5, *call.quantiles)):
                # A logistic distribution's quantile, in mean absolute errors. Its tails suit real data.
                errors = math.log(level / (1 - level)) / math.log(4)
                device.over_series("forecast_quantile", batch, rows, errors, is_angle, forecasts[number])
