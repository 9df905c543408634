"""What the processes say to each other. A request has one number, and each call under it gets exactly one answer."""

from typing import Any, Self

import msgspec
import numpy as np

from evenstep.core.readings import SeriesSummary
from evenstep.errors import EvenstepError, error_from
from evenstep.plan.packing import Packing


class _Message(msgspec.Struct, array_like=True, tag=True, gc=False):
    pass


class Ready(_Message):
    """Child to supervisor: it has started."""

    pid: int
    device: str = ""
    decodes_parquet_for: tuple[str, ...] = ()
    """The pipelines whose Parquet bodies the worker can decode with cuDF."""


class Connect(_Message):
    """Supervisor to child, with a descriptor: one end of a socket between the worker and a process that calls it."""

    worker: Ready
    metrics_row: int
    """The worker's."""
    config: bytes = b""
    """Pickled, if the worker has another than the caller. The caller lets its calls to the old worker end."""


class Switched(_Message):
    """Child to supervisor: its new calls use the config of the last `Connect`."""

    failed_streams: dict[str, str] = {}
    """Those that cannot work with it, and why."""


class CheckStreams(_Message):
    """Supervisor to the stream process, before a reload. The answer is `StreamsChecked`."""

    config: bytes
    """Pickled."""


class StreamsChecked(_Message):
    """Stream process to supervisor: the working streams that the config would break, and why."""

    failed_streams: dict[str, str]


class Reload(_Message):
    """Front end to supervisor. The answer is `Reloaded` or `Failed`."""

    number: int
    pipeline: str
    """The only one to reload, or empty for all."""


class Reloaded(_Message):
    """Supervisor to front end: the reply to a reload."""

    number: int
    document: dict[str, Any]


class Loading(_Message):
    """Worker to supervisor, as it starts: the pipeline to blame if it now hangs or dies, or empty for none."""

    pipeline: str


class ReleaseCaches(_Message):
    """Supervisor to worker: give back the GPU memory that is not in use, since another worker is starting."""


class ConnectStreams(_Message):
    """Supervisor to child, with a descriptor: one end of a socket between a front end and the stream process."""


class WantStreams(_Message):
    """Front end to supervisor: start the stream process, unless it is running."""


class Loaded(_Message):
    """Stream process to front end: the worker has been given every series that was stored."""


class StreamCall(_Message):
    """Front end to stream process. The answer is `StreamAnswer` or `Failed`."""

    number: int
    payload: bytes
    """One of `streams/calls.py`, pickled."""


class StreamAnswer(_Message):
    """Stream process to front end: a call's answer, pickled."""

    number: int
    payload: bytes


class StartFailed(_Message):
    """A child to the supervisor, before it exits. That of the stream process is passed on to the front ends."""

    cause: str


class Drain(_Message):
    """Supervisor to child: fail readiness, finish and exit. A worker exits once its callers have all left."""


class Attach(_Message):
    """Front end to worker, with a descriptor: shared memory in which large requests will arrive and leave."""

    segment: int


class Detach(_Message):
    """Front end to worker: this segment will not be used again."""

    segment: int


class Submit(_Message):
    """Front end to worker: run this packed job. The answer is `Done` or `Failed`."""

    number: int
    request_id: bytes
    packing: Packing
    low: bool
    sent_s: float
    payload: bytearray = bytearray()
    """The input buffer, unless it lies in a segment."""
    segment: int = 0
    """If not 0, this segment holds the input buffer and then the output buffer."""
    requests: int = 1
    """More than one for a group, which the worker handles as one request."""
    is_retry: bool = False
    """Whether it has run before in a group that failed, so that its queue wait is already counted."""


class DecodeParquet(_Message):
    """Front end to worker: decode the file in a segment with cuDF, for the `Submit` of this number that follows."""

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


class ParquetDecoded(_Message):
    """Worker to front end: the summary of the decoded readings."""

    number: int
    ids: list[str]
    """Empty if the front end should decode the body itself."""
    numbers: bytes
    """Int64 rows of counts, first and last times, and perhaps the rows of `median_gaps`."""

    @classmethod
    def of(cls, number: int, summary: SeriesSummary | None) -> Self:
        if summary is None:
            return cls(number, [], b"")
        gaps = () if summary.gaps is None else summary.gaps
        rows = np.stack([summary.counts, summary.first, summary.last, *gaps])
        return cls(number, summary.ids, rows.tobytes())

    def summary(self, columns: tuple[str, ...]) -> SeriesSummary | None:
        if not self.ids:
            return None
        counts, first, last, *gaps = np.frombuffer(self.numbers, np.int64).reshape(-1, len(self.ids))
        return SeriesSummary(self.ids, columns, counts, first, last, np.array(gaps) if gaps else None)


class Cancel(_Message):
    """Front end to worker: nobody waits for this request any more. There is no answer."""

    number: int


class Done(_Message):
    """Worker to front end: every slice of a `Submit` has run."""

    number: int
    payload: bytearray
    """The output buffer, unless it lies in the segment."""
    queue_s: float
    compute_s: float
    batch_size: int
    device: str


class Failed(_Message):
    """Worker to front end: a request was refused, or its model failed."""

    number: int
    status: int
    fields: dict[str, Any]

    @classmethod
    def of(cls, number: int, error: EvenstepError) -> Self:
        return cls(number, error.status, error.fields())

    def error(self) -> EvenstepError:
        return error_from(self.status, self.fields)


Answer = Done | ParquetDecoded | Failed
_OfStreams = ConnectStreams | WantStreams | Loaded | StreamCall | StreamAnswer
_OfReloads = Reload | Reloaded | CheckStreams | StreamsChecked | Switched | Loading | ReleaseCaches
_OfCalls = Attach | Detach | Submit | DecodeParquet | Cancel | Answer
Message = Connect | Ready | StartFailed | Drain | _OfCalls | _OfStreams | _OfReloads
