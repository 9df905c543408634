"""The detector that uses only the past."""

import numpy as np

from evenstep.core.arrays import Array
from evenstep.core.batch import Batch, BatchShape, OutputBuffer
from evenstep.kernels.device import Device
from evenstep.models.model import Call, Model

_SCRATCH_BYTES_PER_CELL = 8 + 1 + 4 * 8


class Anomaly(Model):
    def __init__(self, device: Device) -> None:
        self._device = device

    def scratch_bytes(self, shape: BatchShape, series: Array, call: Call) -> int:
        return _SCRATCH_BYTES_PER_CELL * shape.cells

    def run(self, batch: Batch, call: Call, grid: OutputBuffer, out: OutputBuffer) -> None:
        device, empty, cells = self._device, self._device.xp.empty, batch.shape.cells
        held, observed, found = empty(cells), empty(cells, np.bool_), empty((cells, 4))
        warm_from = empty(batch.shape.series, np.int64)
        for index in call.inputs:
            scores, expected = out.numbers[2 * index], out.numbers[2 * index + 1]
            device.over_series(
                "hold_readings", batch, grid.numbers[index], grid.flags[index], held, observed, warm_from
            )
            device.over_tiles("match_windows", batch, held, observed, found)
            device.over_tiles("score_anomalies", batch, held, observed, found, warm_from, scores, expected)
            device.over_series("flag_onsets", batch, scores, out.flags[index])
