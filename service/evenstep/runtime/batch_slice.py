"""What an engine is given, and what it reports."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

import msgspec
import numpy as np
from msgspec.structs import replace

from evenstep.core.arrays import Array
from evenstep.core.batch import SERIES, Batch, BatchShape, OutputBuffer, Widths
from evenstep.plan.job import Job


class BatchSlice(msgspec.Struct, eq=False, gc=False):
    """Some series of one request as a packed batch, and the packed frame to which their result goes."""

    shape: BatchShape
    widths: Widths
    source: Array
    target: Array
    pinned: bool = False
    owner: Any = None
    resident: tuple[Array, Array] | None = None
    """The times and values, if they are already on the GPU. The extent then counts no readings."""
    within: tuple[BatchShape, BatchShape] | None = None
    """If the buffers hold more series than these: the extent of those before them, and of all."""

    @classmethod
    def allocate(cls, shape: BatchShape, widths: Widths, empty: Any = np.empty) -> "BatchSlice":
        sizes = widths.batch_bytes(shape), widths.output_bytes(shape)
        return cls(shape, widths, empty(sizes[0], np.uint8), empty(sizes[1], np.uint8))

    @classmethod
    def of(cls, job: Job, part: slice, empty: Any = np.empty) -> "BatchSlice":
        work = cls.allocate(job.shape(part), job.layout.recipe.widths, empty)
        job.pack(part, work.batch)
        return work

    @property
    def batch(self) -> Batch:
        return Batch.over(self.source, self.shape, self.widths)

    @property
    def out(self) -> OutputBuffer:
        return OutputBuffer.over(self.target, self.shape, self.widths)

    def halves(self) -> list["BatchSlice"]:
        series, middle = series_of([self]), self.shape.series // 2
        head, tail = BatchShape.of(series[:middle]), BatchShape.of(series[middle:])
        residents: list[Any] = [None, None]
        if self.resident:
            times, values = self.resident
            residents = [(times[rows], values[:, rows]) for rows in (slice(head.readings), slice(head.readings, None))]
            head, tail = head._replace(readings=0), tail._replace(readings=0)
        before, whole = self.within or (BatchShape(0, 0, 0, 0, 0, 0), self.shape)
        return [
            replace(self, shape=shape, within=(start, whole), resident=resident)
            for shape, start, resident in zip(
                (head, tail), (before, BatchShape.total([before, head])), residents, strict=True
            )
        ]


def total_shape(works: Sequence[BatchSlice]) -> BatchShape:
    return works[0].shape if len(works) == 1 else BatchShape.total([work.shape for work in works])


def series_of(works: Sequence[BatchSlice]) -> Array:
    """A copy of their SERIES records."""
    records, size = [], SERIES.itemsize
    for work in works:
        start = size * work.within[0].series if work.within else 0
        records.append(work.source[start : start + size * work.shape.series])
    return np.frombuffer(b"".join(records), SERIES)


@dataclass(slots=True)
class BatchReport:
    device: str
    shape: BatchShape
    stage_seconds: dict[str, float]
    empty_cells: int
    transfer_bytes: dict[str, int] = field(default_factory=dict)
    peak_gpu_bytes: int = 0


class Run(Protocol):
    """A batch that has been launched."""

    def done(self) -> bool: ...

    def finish(self) -> BatchReport:
        """Wait until every work's frame is written."""
