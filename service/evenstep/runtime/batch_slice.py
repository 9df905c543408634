"""What a device is given to run: slices of packed jobs."""

from collections.abc import Callable, Sequence
from typing import Any, ClassVar, Self

import msgspec
import numpy as np
from msgspec.structs import replace

from evenstep.core.arrays import Array
from evenstep.core.batch import SERIES, Batch, BatchShape, OutputBuffer, Widths
from evenstep.plan.packing import Packing

Allocator = Callable[[int, type[np.uint8]], Array]
"""`np.empty`, or its like for another kind of memory."""


class BatchSlice(msgspec.Struct, eq=False, gc=False):
    """Some series of one request: the bytes of their `Batch`, and those that their `OutputBuffer` is written to."""

    only_device: ClassVar[str | None] = None
    """Set by a subclass whose slices run on that device alone, and in a batch of their own."""

    shape: BatchShape
    widths: Widths
    input: Array
    output: Array
    pinned: bool = False
    """Whether a GPU can copy straight from and to both buffers."""
    request: Any = None
    """The caller's record of whose it is."""
    within: tuple[BatchShape, BatchShape] | None = None
    """If the buffers hold more series than these: the shape of those before them, and of all."""

    @classmethod
    def allocate(cls, shape: BatchShape, widths: Widths, empty: Allocator = np.empty) -> Self:
        return cls(
            shape, widths, empty(widths.input_bytes(shape), np.uint8), empty(widths.output_bytes(shape), np.uint8)
        )

    def batch(self) -> Batch:
        return Batch.over(self.input, self.shape, self.widths)

    def output_buffer(self) -> OutputBuffer:
        return OutputBuffer.over(self.output, self.shape, self.widths)

    def halves(self) -> tuple[Self, Self]:
        """Two slices over the same buffers."""
        return self._split_after(BatchShape.of(series_of([self])[: self.shape.series // 2]))

    def _split_after(self, head: BatchShape) -> tuple[Self, Self]:
        tail = BatchShape(*(total - part for total, part in zip(self.shape, head, strict=True)))
        before, whole = self.within or (BatchShape(), self.shape)
        return (
            replace(self, shape=head, within=(before, whole)),
            replace(self, shape=tail, within=(BatchShape.total([before, head]), whole)),
        )


Slicer = Callable[[Packing, Array, Array, bool], Sequence[BatchSlice]]
"""`batch_slices`, or a function that gives a subclass."""


def batch_slices(packing: Packing, input_buffer: Array, output_buffer: Array, pinned: bool) -> list[BatchSlice]:
    regions = zip(packing.shapes, packing.inputs(input_buffer), packing.outputs(output_buffer), strict=True)
    return [BatchSlice(shape, packing.widths, source, target, pinned) for shape, source, target in regions]


def total_shape(slices: Sequence[BatchSlice]) -> BatchShape:
    return slices[0].shape if len(slices) == 1 else BatchShape.total([each.shape for each in slices])


def series_of(slices: Sequence[BatchSlice]) -> Array:
    """A copy of their SERIES records."""
    records = []
    for each in slices:
        start = SERIES.itemsize * each.within[0].series if each.within else 0
        records.append(each.input[start : start + SERIES.itemsize * each.shape.series])
    return np.frombuffer(b"".join(records), SERIES)
