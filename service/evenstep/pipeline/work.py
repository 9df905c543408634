"""What an engine is given, and what it reports."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

import msgspec
import numpy as np
from msgspec.structs import replace

from evenstep.pipeline.job import Job
from evenstep.series.arrays import Array
from evenstep.series.batch import SERIES, Batch, Extent, Frame, Widths


class Work(msgspec.Struct, eq=False, gc=False):
    """Some series of one request as a packed batch, and the packed frame to which their result goes."""

    extent: Extent
    widths: Widths
    source: Array
    target: Array
    pinned: bool = False
    owner: Any = None
    resident: tuple[Array, Array] | None = None
    """The times and values, if they are already on the GPU. The extent then counts no readings."""
    within: tuple[Extent, Extent] | None = None
    """If the buffers hold more series than these: the extent of those before them, and of all."""

    @classmethod
    def allocate(cls, extent: Extent, widths: Widths, empty: Any = np.empty) -> "Work":
        sizes = widths.batch_bytes(extent), widths.frame_bytes(extent)
        return cls(extent, widths, empty(sizes[0], np.uint8), empty(sizes[1], np.uint8))

    @classmethod
    def of(cls, job: Job, part: slice, empty: Any = np.empty) -> "Work":
        work = cls.allocate(job.extent(part), job.layout.recipe.widths, empty)
        job.pack(part, work.batch)
        return work

    @property
    def batch(self) -> Batch:
        return Batch.over(self.source, self.extent, self.widths)

    @property
    def out(self) -> Frame:
        return Frame.over(self.target, self.extent, self.widths)

    def halves(self) -> list["Work"]:
        series, middle = series_of([self]), self.extent.series // 2
        head, tail = Extent.of(series[:middle]), Extent.of(series[middle:])
        residents: list[Any] = [None, None]
        if self.resident:
            times, values = self.resident
            residents = [(times[rows], values[:, rows]) for rows in (slice(head.readings), slice(head.readings, None))]
            head, tail = head._replace(readings=0), tail._replace(readings=0)
        before, whole = self.within or (Extent(0, 0, 0, 0, 0, 0), self.extent)
        return [
            replace(self, extent=extent, within=(start, whole), resident=resident)
            for extent, start, resident in zip(
                (head, tail), (before, Extent.total([before, head])), residents, strict=True
            )
        ]


def total_extent(works: Sequence[Work]) -> Extent:
    return works[0].extent if len(works) == 1 else Extent.total([work.extent for work in works])


def series_of(works: Sequence[Work]) -> Array:
    """A copy of their SERIES records."""
    records, size = [], SERIES.itemsize
    for work in works:
        start = size * work.within[0].series if work.within else 0
        records.append(work.source[start : start + size * work.extent.series])
    return np.frombuffer(b"".join(records), SERIES)


@dataclass(slots=True)
class Report:
    device: str
    extent: Extent
    stage_seconds: dict[str, float]
    empty_cells: int
    transfer_bytes: dict[str, int] = field(default_factory=dict)
    peak_gpu_bytes: int = 0


class Run(Protocol):
    """A batch that has been launched."""

    def done(self) -> bool: ...

    def finish(self) -> Report:
        """Wait until every work's frame is written."""
