"""The model behind `anomaly`: which kernels run, and their scratch memory."""

import numpy as np

from evenstep.core.arrays import Array
from evenstep.core.batch import TILE, Batch, BatchShape, OutputBuffer
from evenstep.core.reasons import Reason
from evenstep.kernels.constants import BLOCK, HISTORY, MATCHED_BEFORE
from evenstep.kernels.device import Device, Found, Measure
from evenstep.models.model import Call, Model
from evenstep.models.partial_cells import hide_partial_cells, restore_partial_cells

_SCRATCH_BYTES_PER_CELL = 8 * (2 + len(Found)) + 4 * len(Reason)
_SCRATCH_BYTES_PER_TILE = 16 * len(Measure) * TILE // BLOCK
_SERIES_OWN = -1.0  # as a threshold
_SECONDS_PER_CELL = 200e-9
_SECONDS_PER_COMPARISON = 1.2e-9


class Detector(Model):
    """A model that scores each cell against the series' past, and flags the onset of an event."""

    def __init__(self, device: Device) -> None:
        self._device = device

    def scratch_bytes(self, shape: BatchShape, series: Array, call: Call) -> int:
        return _SCRATCH_BYTES_PER_CELL * shape.cells + _SCRATCH_BYTES_PER_TILE * shape.tiles

    def cpu_seconds(self, shape: BatchShape, series: Array, call: Call) -> float:
        cells = shape.cells / shape.series
        history = min(cells, HISTORY)
        matched = min(cells, shape.rows / shape.series + MATCHED_BEFORE)
        comparisons = history * (1 - history / cells / 2) * matched * shape.series if cells else 0
        return len(call.inputs) * (_SECONDS_PER_CELL * shape.cells + _SECONDS_PER_COMPARISON * comparisons)

    def run(self, batch: Batch, call: Call, grid: OutputBuffer, out: OutputBuffer) -> None:
        device = self._device
        empty = device.xp.empty
        shape = batch.shape
        held = empty(shape.cells)
        latest = empty(shape.cells, np.int64)
        found = empty((shape.cells, len(Found)))
        summaries = empty((shape.tiles * TILE // BLOCK, len(Measure), 2))
        scores = empty((shape.cells, len(Reason)), np.float32)
        warm_from = empty(shape.series, np.int64)
        outputs = 5 if call.explains else 2
        for index, sensitivity in zip(call.inputs, call.sensitivities, strict=True):
            column = grid.numbers[index]
            imputed = grid.flags[index]
            numbers = out.numbers[outputs * index : outputs * (index + 1)]
            # The first cell is in the warm-up, and has no score.
            hidden = hide_partial_cells(device, batch, call, index, column, first_too=False)
            device.over_series("hold_readings", batch, column, imputed, held, latest, warm_from)
            restore_partial_cells(device, batch, hidden, column)

            device.over_tiles("match_windows", batch, held, latest, found)
            device.over_tiles("average_windows", batch, held, latest, found)
            device.over_tiles("summarise_blocks", batch, batch.edges, held, latest, found, summaries)

            threshold = _SERIES_OWN if sensitivity.threshold is None else float(sensitivity.threshold)
            past = batch.edges, held, imputed, latest, found, summaries, warm_from
            settings = threshold, sensitivity.direction, float(sensitivity.min_change), float(call.silence)
            device.over_tiles("score_anomalies", batch, *past, *settings, scores, call.explains, numbers, shape.cells)
            device.over_tiles("flag_onsets", batch, scores, threshold, out.flags[index], call.explains, numbers[-1])
