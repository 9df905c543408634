"""The model behind `anomaly`: which kernels run, and their scratch memory."""

import numpy as np

from evenstep.core.arrays import Array
from evenstep.core.batch import Batch, BatchShape, OutputBuffer
from evenstep.kernels.constants import HISTORY
from evenstep.kernels.device import Device
from evenstep.models.model import Call, Model
from evenstep.models.partial_cells import hide_partial_cells, restore_partial_cells

_SCRATCH_BYTES_PER_CELL = 8 + 1 + 4 * 8
_SECONDS_PER_CELL = 300e-9
_SECONDS_PER_COMPARISON = 1.2e-9


class Detector(Model):
    """A model that scores each cell against the series' past, and flags the onset of an event."""

    def __init__(self, device: Device) -> None:
        self._device = device

    def scratch_bytes(self, shape: BatchShape, series: Array, call: Call) -> int:
        return _SCRATCH_BYTES_PER_CELL * shape.cells

    def cpu_seconds(self, shape: BatchShape, series: Array, call: Call) -> float:
        cells = shape.cells / shape.series
        searched = min(cells, HISTORY)
        comparisons = searched * (cells - searched / 2) * shape.series
        return len(call.inputs) * (_SECONDS_PER_CELL * shape.cells + _SECONDS_PER_COMPARISON * comparisons)

    def run(self, batch: Batch, call: Call, grid: OutputBuffer, out: OutputBuffer) -> None:
        device = self._device
        empty = self._device.xp.empty
        cells = batch.shape.cells
        held = empty(cells)
        observed = empty(cells, np.bool_)
        found = empty((cells, 4))
        warm_from = empty(batch.shape.series, np.int64)
        for index in call.inputs:
            scores = out.numbers[2 * index]
            expected = out.numbers[2 * index + 1]
            column = grid.numbers[index]
            # The first cell is in the warm-up, and has no score.
            hidden = hide_partial_cells(device, batch, call, index, column, first_too=False)
            device.over_series("hold_readings", batch, column, grid.flags[index], held, observed, warm_from)
            restore_partial_cells(device, batch, hidden, column)
            device.over_tiles("match_windows", batch, held, observed, found)
            device.over_tiles("score_anomalies", batch, held, observed, found, warm_from, scores, expected)
            device.over_series("flag_onsets", batch, scores, out.flags[index])
