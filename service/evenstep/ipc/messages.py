"""What the processes say to each other. A request has one number, and each call under it gets exactly one answer."""

import msgspec
import numpy as np

from evenstep.core.batch import BatchShape, Widths
from evenstep.core.readings import SeriesSummary


class _Message(msgspec.Struct, array_like=True, tag=True, gc=False):
    pass


class Link(_Message):
    """Supervisor to child, with a descriptor: one end of a socket between a front end and the worker."""


class Ready(_Message):
    """Worker to supervisor once it is warm, and to each front end as it is linked. Front end to supervisor."""

    pid: int
    device: str = ""
    decodes_parquet_for: tuple[str, ...] = ()
    """The pipelines whose Parquet bodies it can decode on the GPU."""


class StartFailed(_Message):
    cause: str


class Drain(_Message):
    """Supervisor to front end: fail readiness, finish and exit."""


class Attach(_Message):
    """With a descriptor: shared memory in which large requests will arrive and their results leave."""

    segment: int
    size: int


class Detach(_Message):
    segment: int


class Submit(_Message):
    number: int
    request_id: bytes
    key: bytes
    slices: list[tuple[BatchShape, int]]
    """Each slice's extent and its cost in cells."""
    low: bool
    sent_s: float
    payload: bytearray
    """The packed batches, unless they lie in a segment."""
    segment: int = 0
    requests: int = 1
    """More than one for a convoy, which the worker handles as one."""


class Decode(_Message):
    """Decode the Parquet file in a segment on the GPU, and hold the readings for the `Submit` of this number."""

    number: int
    pipeline: str
    segment: int
    size: int
    id: str | None
    time: str
    values: list[str]
    with_gaps: bool
    rows: int = 0
    """By the footer, on which the body was admitted."""
    low: bool = False


class Decoded(_Message):
    number: int
    ids: list[str]
    """Empty if the body is left to the host."""
    numbers: bytes
    """Int64 rows of counts, first and last times, and perhaps median gaps and whether they are regular."""

    @classmethod
    def of(cls, number: int, summary: SeriesSummary | None) -> "Decoded":
        if summary is None:
            return cls(number, [], b"")
        return cls(
            number,
            summary.ids,
            np.stack([summary.counts, summary.first, summary.last, *(summary.gaps or ())]).tobytes(),
        )

    def summary(self, columns: tuple[str, ...]) -> SeriesSummary | None:
        if not self.ids:
            return None
        counts, first, last, *gaps = np.frombuffer(self.numbers, np.int64).reshape(-1, len(self.ids))
        return SeriesSummary(self.ids, columns, counts, first, last, (gaps[0], gaps[1] != 0) if gaps else None)


class Cancel(_Message):
    number: int


class Done(_Message):
    number: int
    payload: bytearray
    """The packed frames, unless they lie in the segment."""
    queue_s: float
    compute_s: float
    batch_size: int
    device: str


class Failed(_Message):
    number: int
    status: int
    detail: str


Message = Link | Ready | StartFailed | Drain | Attach | Detach | Submit | Decode | Decoded | Cancel | Done | Failed


def regions(sizes: list[int]) -> list[slice]:
    """Where buffers of these sizes lie when packed end to end, each starting on a whole word."""
    places, at = [], 0
    for size in sizes:
        places.append(slice(at, at + size))
        at += -(-size // 8) * 8
    return places


def lay_out_slices(shapes: list[BatchShape], widths: Widths) -> tuple[list[slice], list[slice]]:
    """The regions of a request's batches, and of its frames. In a segment the frames follow the batches."""
    return regions([widths.batch_bytes(e) for e in shapes]), regions([widths.output_bytes(e) for e in shapes])
