"""What the user's own models share: a window of each series goes in, and rows come out."""

import math
from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from evenstep.core.arrays import Array
from evenstep.core.batch import Batch, BatchShape, OutputBuffer
from evenstep.errors import ModelError
from evenstep.kernels.device import Device
from evenstep.models.model import Call, Model

if TYPE_CHECKING:
    from evenstep.models.user_specs import UserSpec

Predict = Callable[[Array, tuple[int, ...]], Array]
"""From float32 [series, window, inputs], and the shape that is due, to an array on the same device."""


class UserModel(Model):
    def __init__(self, spec: "UserSpec", device: Device, predict: Predict) -> None:
        self._spec, self._device, self._predict = spec, device, predict
        # Under "error" the series is refused afterwards, and meanwhile zeros keep the model calm.
        self._missing = {"error": 0.0, "nan": math.nan}[spec.missing] if isinstance(spec.missing, str) else spec.missing

    def scratch_bytes(self, shape: BatchShape, series: Array, call: Call) -> int:
        per_series = self._spec.window * len(call.inputs) + call.length * len(self._spec.outputs)
        return 4 * per_series * shape.series

    def run(self, batch: Batch, call: Call, grid: OutputBuffer, out: OutputBuffer) -> None:
        spec, device, xp = self._spec, self._device, self._device.xp
        count, inputs, outputs = batch.shape.series, len(call.inputs), len(spec.outputs)
        windows = xp.empty((count, spec.window, inputs), np.float32)
        first_nulls = out.series_stats[0] if spec.missing == "error" else xp.empty(count, np.int64)
        for position, index in enumerate(call.inputs):
            place = position, inputs, spec.window
            device.over_series("fill_window", batch, grid.numbers[index], *place, self._missing, windows, first_nulls)

        due = (count, outputs) if spec.returns == "last" else (count, call.length, outputs)
        result = self._predict(windows, due)
        if result.shape != due:
            raise ModelError(
                f'the model gave shape {list(result.shape)} for {list(windows.shape)}, but returns = "{spec.returns}" '
                f"with these outputs needs {list(due)}"
            )
        rows = xp.array(result, np.float32, order="C").reshape(count, call.length, outputs)
        unscaled = False, xp.empty((0, 2))
        device.over_series("place_rows", batch, rows, call.length, outputs, *unscaled, batch.shape.rows, out.numbers)
