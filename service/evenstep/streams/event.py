"""What a stream hands to its outputs: events, and the rows of closed cells."""

import math
from dataclasses import dataclass
from typing import NamedTuple

from evenstep.core.table import Table


@dataclass(slots=True)
class Event:
    """A stretch of abnormal cells in one column of a series, or a series that has stopped sending.

    `series`, `column` and `start` identify it. Its reason can change, as when a spike proves to be a shift, and one
    that has ended can open again within a few cells. Times are in nanoseconds.
    """

    series: str
    column: str
    start: int
    end: int | None
    """None while it lasts."""
    reason: str
    score: float
    """Its peak so far."""
    value: float = math.nan
    expected: float = math.nan
    lower: float = math.nan
    upper: float = math.nan
    """These four are of the cell that was flagged."""
    is_past: bool = False
    """Whether it had long ended when it was found, as in a history that is being loaded. Nobody is paged for that."""


class Rows(NamedTuple):
    """Rows of a stream's pipeline, with every column that it has."""

    table: Table
    values: list[str]
    """The value columns, derived ones included. Each `x` has `x_imputed`, and perhaps features such as `x_lag_1`."""
    is_scored: bool
    """Whether each also has `x_score`, `x_expected`, `x_lower`, `x_upper`, `x_reason` and `x_anomaly`."""
