"""Which kernels a batch runs. A recipe holds no names, and its bytes are the key by which requests are merged."""

from collections.abc import Callable
from functools import lru_cache

import msgspec
import numpy as np

from evenstep.core.batch import Batch, BatchShape, OutputBuffer, Widths
from evenstep.core.features import Feature
from evenstep.kernels import ops
from evenstep.kernels.device import Device
from evenstep.models.model import Call, Model
from evenstep.plan.expressions import Expression, evaluate

_SCRATCH_BYTES_PER_TILE = 96


class Recipe(msgspec.Struct, frozen=True, array_like=True):
    """The grid's number columns are the values, the derived columns, the features and the given ones, in order."""

    pipeline: str
    values: tuple[tuple[str, str], ...]
    """Each value column's agg and fill."""
    edges: bool
    derived: tuple[Expression, ...]
    features: tuple[tuple[int, Feature], ...]
    call: Call | None
    widths: Widths

    @property
    def value_count(self) -> int:
        """How many columns have an `imputed` flag."""
        return len(self.values) + len(self.derived)

    @property
    def preprocessed(self) -> int:
        return self.value_count + len(self.features) + self.widths.calendar

    def key(self) -> bytes:
        return msgspec.msgpack.encode(self)

    def device_bytes(self, shape: BatchShape) -> int:
        """An upper estimate of what `compute` holds at once, the model's scratch aside."""
        widths = self.widths
        temporaries = max((len(expression) for expression in self.derived), default=0) + bool(self.features)
        grid = 0 if self._returns_whole_grid(shape) else 8 * max(self.preprocessed, widths.numbers) + widths.flags
        scratch = shape.cells * (grid + self.value_count + 8 * temporaries) + shape.tiles * _SCRATCH_BYTES_PER_TILE
        return widths.batch_bytes(shape) + widths.output_bytes(shape) + scratch

    def _returns_whole_grid(self, shape: BatchShape) -> bool:
        return (self.call is None or self.call.rows == "grid") and shape.rows == shape.cells

    def compute(
        self, device: Device, model: Model | None, batch: Batch, out: OutputBuffer, preprocessed: Callable[[], object]
    ) -> None:
        """Launch everything from readings to returned rows. `preprocessed` is called between the two stages."""
        rows = self.call.rows if self.call else "grid"
        grid = out
        if not self._returns_whole_grid(batch.shape):
            numbers, flags = (
                (len(out.numbers), len(out.flags)) if rows == "grid" else (self.preprocessed, self.value_count)
            )
            empty, cells = device.xp.empty, batch.shape.cells
            grid = OutputBuffer(out.series_stats, empty((numbers, cells)), empty((flags, cells), np.bool_))

        self._preprocess(device, batch, grid)
        preprocessed()
        if model and self.call:
            frame = grid if rows == "grid" else out
            numbers, flags = (0, 0) if rows == "future" else (self.preprocessed, self.value_count)
            outputs = OutputBuffer(out.series_stats[len(self.values) :], frame.numbers[numbers:], frame.flags[flags:])
            model.run(batch, self.call, grid, outputs)
        if grid is not out and rows != "future":
            ops.keep_last_rows(device, batch, grid, out)

    def _preprocess(self, device: Device, batch: Batch, grid: OutputBuffer) -> None:
        for index, (agg, fill) in enumerate(self.values):
            ops.grid_column(device, batch, index, grid, agg=agg, fill=fill, edges=self.edges)
        for index, expression in enumerate(self.derived, len(self.values)):
            evaluate(device.xp, expression, grid.numbers, grid.flags, index)
        for index, (source, feature) in enumerate(self.features, self.value_count):
            ops.add_feature(device, batch, feature, grid.numbers[source], grid.numbers[index])
        if self.widths.calendar:
            grid.numbers[self.preprocessed - self.widths.calendar : self.preprocessed] = batch.calendar


@lru_cache(maxsize=256)
def recipe_for(key: bytes) -> Recipe:
    return msgspec.msgpack.decode(key, type=Recipe)
