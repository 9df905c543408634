"""The absolute z-score over the whole series."""

from typing import ClassVar

from evenstep.core.arrays import Array
from evenstep.core.batch import Batch, BatchShape, OutputBuffer
from evenstep.core.names import per_column
from evenstep.core.options import Options
from evenstep.kernels.device import Device, Scaling
from evenstep.kernels.ops import moment_scales
from evenstep.models.model import Call, Columns, Model, ModelSpec, OutputSchema, Sensitivity
from evenstep.models.partial_cells import hide_partial_cells, restore_partial_cells

_THRESHOLD = 2.0
_SECONDS_PER_CELL = 3e-9


class OutliersSpec(ModelSpec):
    """The `outliers` kind."""

    defaults: ClassVar = {"threshold": _THRESHOLD}

    def output_schema(self, columns: Columns, options: Options) -> OutputSchema:
        thresholds = []
        if isinstance(options.threshold, dict):
            thresholds = per_column("threshold", options.threshold, columns.values, _THRESHOLD)
        call = Call(columns.value_indices, sources=columns.sources, sensitivities=tuple(map(Sensitivity, thresholds)))
        return OutputSchema(call, columns.suffixed("score"), columns.suffixed("anomaly"))

    def load(self, device: Device) -> Model:
        return Outliers(device)


class Outliers(Model):
    """A model that scores each cell by its distance from the series' mean, in deviations."""

    def __init__(self, device: Device) -> None:
        self._device = device

    def cpu_seconds(self, shape: BatchShape, series: Array, call: Call) -> float:
        return len(call.inputs) * _SECONDS_PER_CELL * shape.cells

    def run(self, batch: Batch, call: Call, grid: OutputBuffer, out: OutputBuffer) -> None:
        for index in call.inputs:
            column = grid.numbers[index]
            imputed = grid.flags[index]
            hidden = hide_partial_cells(self._device, batch, call, index, column)
            scales = moment_scales(self._device, batch, column, Scaling.ZSCORE)
            self._device.over_tiles(
                "score_outliers", batch, column, imputed, scales, out.numbers[index], out.flags[index]
            )
            if call.sensitivities:
                out.flags[index] = (out.numbers[index] > call.sensitivities[index].threshold) & ~imputed
            restore_partial_cells(self._device, batch, hidden, column)
