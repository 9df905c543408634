"""What `schema=input` needs to know of the input."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    import pyarrow as pa


class TimeColumn(NamedTuple):
    """A column of the input that holds its times, or a part of them."""

    name: str
    type: "pa.DataType"
    spelling: str
    """A template such as "{day:02}.{month:02}.{year}", or the unit of epoch numbers."""


@dataclass(frozen=True, slots=True)
class Source:
    """The input's id and time columns, so that a reply can have the same ones and be joined back."""

    ids: dict[str, "pa.Array"]
    """The id columns, each with one value for each series."""
    positions: dict[str, int]
    """By id, a series' position in those."""
    times: tuple[TimeColumn, ...]
    zone: str
    """The zone of the time columns' wall clock."""
    grid_zone: str
    month_ends: dict[str, tuple[int, int]]
    """For each series dated at month ends: its first month since 1970, and the common divisor of its gaps in months."""
