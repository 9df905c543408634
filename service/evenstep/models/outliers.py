"""The absolute z-score over the whole series."""

from evenstep.core.batch import Batch, OutputBuffer
from evenstep.kernels.device import Device, Scaling
from evenstep.kernels.ops import moment_scales
from evenstep.models.model import Call, Model


class Outliers(Model):
    def __init__(self, device: Device) -> None:
        self._device = device

    def run(self, batch: Batch, call: Call, grid: OutputBuffer, out: OutputBuffer) -> None:
        for index in call.inputs:
            column, imputed = grid.numbers[index], grid.flags[index]
            scales = moment_scales(self._device, batch, column, Scaling.ZSCORE)
            self._device.over_tiles(
                "score_outliers", batch, column, imputed, scales, out.numbers[index], out.flags[index]
            )
