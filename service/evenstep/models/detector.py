"""The model behind `anomaly`: which kernels run, and their scratch memory."""

import numpy as np

from evenstep.core.arrays import Array
from evenstep.core.batch import TILE, Batch, BatchShape, OutputBuffer
from evenstep.core.reasons import Reason
from evenstep.kernels.constants import BLOCK, HISTORY, MATCHED_BEFORE
from evenstep.kernels.device import Device, Found, Measure
from evenstep.models.detector_states import DetectorStates, Page
from evenstep.models.model import Call, Model, Sensitivity
from evenstep.models.partial_cells import hide_partial_cells, restore_partial_cells

_SCRATCH_BYTES_PER_CELL = 8 * (2 + len(Found)) + 4 * len(Reason)
_SCRATCH_BYTES_PER_TILE = 16 * len(Measure) * TILE // BLOCK
_SERIES_OWN = -1.0  # as a threshold
_SECONDS_PER_CELL = 200e-9
_SECONDS_PER_COMPARISON = 0.5e-9
_SECONDS_PER_STEP = 15e-6
_SECONDS_TO_COMPILE = 1.0


class Detector(Model):
    """A model that scores each cell against the series' past, and flags the onset of an event."""

    def __init__(self, device: Device) -> None:
        self._device = device
        self._states = DetectorStates(device)
        self._has_run: set[bool] = set()
        """Whether it has rebuilt a state, and stepped one. A service with no streams never compiles those kernels."""

    def scratch_bytes(self, shape: BatchShape, series: Array, call: Call) -> int:
        if call.state and not call.state.rebuilds:
            return 0
        return _SCRATCH_BYTES_PER_CELL * shape.cells + _SCRATCH_BYTES_PER_TILE * shape.tiles

    def cpu_seconds(self, shape: BatchShape, series: Array, call: Call) -> float:
        if call.state and call.state.rebuilds not in self._has_run:
            return _SECONDS_TO_COMPILE  # which keeps it off the thread that runs short batches
        if call.state and not call.state.rebuilds:
            return len(call.inputs) * _SECONDS_PER_STEP * shape.rows
        cells = shape.cells / shape.series
        history = min(cells, HISTORY)
        matched = min(cells, shape.rows / shape.series + MATCHED_BEFORE)
        comparisons = history * (1 - history / cells / 2) * matched * shape.series if cells else 0
        return len(call.inputs) * (_SECONDS_PER_CELL * shape.cells + _SECONDS_PER_COMPARISON * comparisons)

    def run(self, batch: Batch, call: Call, grid: OutputBuffer, out: OutputBuffer) -> None:
        """For a stream, the model's series statistic is 1 where a step found no state that leads up to the rows."""
        if call.state is None:
            self._score_all(batch, call, grid, out, None)
            return
        out.series_stats[0] = 0
        if call.state.slots == 0:
            self._states.free(call.state.key)
            return
        score = self._score_all if call.state.rebuilds else self._step
        score(batch, call, grid, out, self._states.page(call.state, len(call.inputs)))
        self._has_run.add(call.state.rebuilds)

    def _score_all(self, batch: Batch, call: Call, grid: OutputBuffer, out: OutputBuffer, page: Page | None) -> None:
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
            hidden = self._hide_partial_cell(batch, call, index, column)
            device.over_series("hold_readings", batch, column, imputed, held, latest, warm_from)
            restore_partial_cells(device, batch, hidden, column)

            device.over_tiles("match_windows", batch, held, latest, found)
            device.over_tiles("average_windows", batch, held, latest, found)
            device.over_tiles("summarise_blocks", batch, batch.edges, held, latest, found, summaries)

            past = batch.edges, held, imputed, latest, found, summaries, warm_from
            settings = _settings(sensitivity, call)
            device.over_tiles("score_anomalies", batch, *past, *settings, scores, call.explains, numbers, shape.cells)
            device.over_tiles("flag_onsets", batch, scores, settings[0], out.flags[index], call.explains, numbers[-1])
            if page:
                kept = _column_of(page, index)
                device.over_series("save_state", batch, batch.edges, held, latest, found, summaries, scores, *kept)

    def _step(self, batch: Batch, call: Call, grid: OutputBuffer, out: OutputBuffer, page: Page) -> None:
        for index, sensitivity in zip(call.inputs, call.sensitivities, strict=True):
            column = grid.numbers[index]
            cells = batch.edges, column, grid.flags[index]
            outputs = out.numbers[5 * index : 5 * (index + 1)], batch.shape.cells, out.flags[index], out.series_stats[0]
            hidden = self._hide_partial_cell(batch, call, index, column)
            arguments = *cells, *_column_of(page, index), *_settings(sensitivity, call), *outputs
            self._device.over_series("step_detector", batch, *arguments)
            restore_partial_cells(self._device, batch, hidden, column)

    def _hide_partial_cell(self, batch: Batch, call: Call, index: int, column: Array) -> list[Array]:
        # The first cell is in the warm-up, and has no score.
        hidden = hide_partial_cells(self._device, batch, call, index, column, first_too=False)
        if hidden and call.state:
            # A stream takes only its last cell again, so it would never learn from an earlier one that is hidden.
            xp = self._device.xp
            last_cells = xp.asarray(batch.host_series["cells"] - 1).reshape(-1, 1, 1)
            earlier = [xp.where(each[:, :, :1] == last_cells, -1.0, each) for each in hidden]
            restore_partial_cells(self._device, batch, earlier, column)
        return hidden


def _settings(sensitivity: Sensitivity, call: Call) -> tuple[float, int, float, float]:
    threshold = _SERIES_OWN if sensitivity.threshold is None else float(sensitivity.threshold)
    return threshold, sensitivity.direction, float(sensitivity.min_change), float(call.silence)


def _column_of(page: Page, index: int) -> tuple[Array, Array, Array, int]:
    return page.states[index], page.rings[index], page.observed[index], page.rings.shape[2]
