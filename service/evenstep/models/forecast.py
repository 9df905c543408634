"""The forecaster that needs no download: exponential smoothing, with bands from its own back-test errors."""

import math
from typing import ClassVar

from evenstep.core.arrays import Array
from evenstep.core.batch import Batch, BatchShape, OutputBuffer
from evenstep.core.options import Options
from evenstep.kernels.constants import CANDIDATE_COUNT, FIT_CELLS, FIT_SEASONS, SCRATCH_PER_CELL
from evenstep.kernels.device import Device
from evenstep.models.model import Call, Columns, Model, ModelSpec, OutputSchema
from evenstep.models.partial_cells import hide_partial_cells

_SECONDS_PER_FITTED_CELL = 600e-9
_SECONDS_PER_ROW = 50e-9


class ForecastSpec(ModelSpec):
    """The `forecast` kind."""

    defaults: ClassVar = {"horizon": 24, "quantiles": "0.1,0.9", "season": None}

    def output_schema(self, columns: Columns, options: Options) -> OutputSchema:
        quantiles = options.quantiles or ()
        zero_filled = tuple(fill == "zero" for fill in columns.fills)
        call = Call(columns.value_indices, "future", options.horizon or 0, quantiles, zero_filled, columns.sources)
        return OutputSchema(call, columns.suffixed("forecast", *(f"q{level}" for level in quantiles)), [])

    def load(self, device: Device) -> Model:
        return Smoothing(device)


class Smoothing(Model):
    """A model that forecasts each series with the best of a fixed set of exponential smoothers."""

    def __init__(self, device: Device) -> None:
        self._device = device

    def _scratch_sizes(self, shape: BatchShape, longest_season: int) -> tuple[int, int]:
        """A GPU runs every series and candidate at once. A CPU thread runs one, and keeps its own state."""
        if self._device.name == "cpu":
            return 0, 0
        phases = min(shape.series * longest_season, shape.cells // 2)
        return 2 * CANDIDATE_COUNT * phases, SCRATCH_PER_CELL * shape.cells

    def scratch_bytes(self, shape: BatchShape, series: Array, call: Call) -> int:
        return 8 * (sum(self._scratch_sizes(shape, int(series["season"].max()))) + 3 * shape.rows)

    def cpu_seconds(self, shape: BatchShape, series: Array, call: Call) -> float:
        fitted = shape.cells
        if fitted > FIT_CELLS:
            fitted = int(series["cells"].clip(max=(FIT_SEASONS * series["season"]).clip(min=FIT_CELLS)).sum())
        return len(call.inputs) * (_SECONDS_PER_FITTED_CELL * fitted + _SECONDS_PER_ROW * shape.rows)

    def run(self, batch: Batch, call: Call, grid: OutputBuffer, out: OutputBuffer) -> None:
        device = self._device
        longest_season = int(batch.host_series["season"].max())
        scratch = [device.xp.empty(size) for size in self._scratch_sizes(batch.shape, longest_season)]
        rows = device.xp.empty((batch.shape.rows, 3))
        levels = (0.5, *call.quantiles)
        for index, zero_filled in zip(call.inputs, call.zero_filled, strict=True):
            hide_partial_cells(device, batch, call, index, grid.numbers[index])  # the grid is not returned
            column = batch.edges, grid.numbers[index], grid.flags[index], zero_filled
            device.over_series("smooth_and_forecast", batch, *column, call.length, longest_season, *scratch, rows)
            for position, level in enumerate(levels, index * len(levels)):
                # A logistic distribution's quantile, in mean absolute errors. Its tails suit real data.
                errors = math.log(level / (1 - level)) / math.log(4)
                device.over_series("forecast_quantile", batch, rows, errors, out.numbers[position])
