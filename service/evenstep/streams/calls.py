"""What a front end can ask of the stream process. Each call's type parameter is the type of its answer."""

from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any, Generic, NamedTuple, TypeVar

import msgspec

from evenstep.core.readings import Readings
from evenstep.core.table import Table
from evenstep.errors import EvenstepError, UnknownStreamError, quote, suggestion

Answer = TypeVar("Answer")
Document = dict[str, Any]


class Call(Generic[Answer]):
    """A call, which is pickled to cross between our own processes."""


class Rows(NamedTuple):
    """A table and its columns' types."""

    dtypes: dict[str, type]
    table: Table


@dataclass(slots=True)
class Appended:
    """What became of an append's readings. All that are not counted or refused here are on disk."""

    late: int = 0
    repeated: int = 0
    refused: dict[str, EvenstepError] = field(default_factory=dict)
    device: str = "cpu"
    version: str = ""
    """Of the pipeline that scored them."""
    rows: Rows | None = None
    """For the series that were not refused, in order. Its `ids` and `steps` are left for the caller to fill."""


class _Ids(list[str]):
    """Pickled as MessagePack. Pickle notes every object that it meets, which costs several times as much."""

    def __reduce__(self) -> tuple[Any, ...]:
        return _decode_ids, (msgspec.msgpack.encode(self),)


@lru_cache(maxsize=1)
def _decode_ids(encoded: bytes) -> list[str]:
    """A sender often repeats its ids. Its appends then share one list, so nothing may change that."""
    return msgspec.msgpack.decode(encoded, type=list[str])


@dataclass(slots=True)
class Append(Call[Appended]):
    """Store readings, and score the cells that they close."""

    stream: str
    readings: Readings
    ended: list[str] = field(default_factory=list)
    """The ids whose sender has said that no more will come."""
    reply: dict[str, Any] | None = None
    """The options that choose the reply's rows and columns. None if it has no rows."""
    close: bool = False
    refuses_whole: bool = False
    """Whether one series that is refused fails the append. If there is a reply, all of them always do."""

    def __post_init__(self) -> None:
        self.readings = replace(self.readings, ids=_Ids(self.readings.ids))


class Settled(NamedTuple):
    """What a request on a stream starts from."""

    pipeline: str
    options: dict[str, Any]
    """Those of its pipeline that it sets."""
    zone: str | None


@dataclass(slots=True)
class GetOptions(Call[Settled]):
    """A stream's pipeline and its options."""

    stream: str


@dataclass(slots=True)
class Create(Call[tuple[bool, Document]]):
    """Gives whether the stream is new, and its description."""

    stream: str
    options: dict[str, str]


@dataclass(slots=True)
class Delete(Call[None]):
    """Some series, or with no ids the stream."""

    stream: str
    ids: list[str]


@dataclass(slots=True)
class Describe(Call[Document]):
    """One stream's options and size."""

    stream: str


@dataclass(slots=True)
class ListStreams(Call[Document]):
    """Every stream's description."""


@dataclass(slots=True)
class ListSeries(Call[Document]):
    """A page of series, in order of id."""

    stream: str
    search: str
    after: str | None
    limit: int


@dataclass(slots=True)
class ListEvents(Call[Rows]):
    """The events of some series, or with no ids of all."""

    stream: str
    ids: list[str]
    since: int | None
    only_open: bool
    limit: int | None = None
    """Only so many, those that started last."""


@dataclass(slots=True)
class ReadHistory(Call[Readings]):
    """The kept readings of some series, or with no ids of all."""

    stream: str
    ids: list[str]


@dataclass(slots=True)
class ScrapeStream(Call[bytes]):
    """Each series' latest row, in Prometheus' text format."""

    stream: str


@dataclass(slots=True)
class ScrapeService(Call[bytes]):
    """The stream process's own metrics."""


def unknown_stream(name: str, known: list[str]) -> UnknownStreamError:
    advice = suggestion(name, known) if known else f"create it with PUT /v1/streams/{name}?step=1min"
    return UnknownStreamError(f"there is no stream {quote(name)}; {advice}")
