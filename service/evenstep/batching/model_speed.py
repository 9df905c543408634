"""Whether a CPU model of unknown cost can be run without handing its batch to another thread.

The hand-over costs a quick model more than its work. A slow model that is not handed over holds up every pipeline.
"""

import math

from evenstep.core.batch import BatchShape

QUICK_S = 0.005
STALL_S = 0.1
DISTRUST_S = 300.0


class ModelSpeed:
    """Predicts a batch's time from the batch before, taking it to grow at most in proportion to its size."""

    def __init__(self) -> None:
        self._shape = BatchShape()
        self._seconds = math.inf
        self._trusted_from_s = -math.inf

    def is_quick(self, shape: BatchShape, now_s: float) -> bool:
        return now_s >= self._trusted_from_s and self._predicted_s(shape) <= QUICK_S

    def record(self, shape: BatchShape, started_s: float, ended_s: float) -> None:
        seconds = ended_s - started_s
        if seconds > STALL_S and self._predicted_s(shape) <= QUICK_S:  # its time depends on more than the size
            self._trusted_from_s = ended_s + DISTRUST_S
        self._shape = shape
        self._seconds = seconds

    def _predicted_s(self, shape: BatchShape) -> float:
        last = self._shape
        growth = max(shape.series / (last.series or 1), shape.cells / (last.cells or 1), shape.rows / (last.rows or 1))
        return self._seconds * max(growth, 1)
