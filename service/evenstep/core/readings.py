"""Decoded input: the one form that every format is read into."""

from dataclasses import dataclass, replace
from itertools import compress

import msgspec
import numpy as np

from evenstep.core.arrays import Floats, Ints, Mask, offsets_of
from evenstep.core.cadence import median_gaps
from evenstep.core.source import Source
from evenstep.errors import Code, EvenstepError, InvalidInputError, quote


@dataclass(slots=True)
class SeriesSummary:
    """Each series' id, size and span: all that planning needs, whether the readings are on the host or a GPU."""

    ids: list[str]
    columns: tuple[str, ...]
    counts: Ints
    first: Ints
    last: Ints
    gaps: Ints | None
    """What `median_gaps` gives, if the step is to be found."""
    zone: str | None = None
    """As `Readings.zone`."""


@dataclass(slots=True)
class Readings:
    """A request's readings, grouped by series.

    Series `i` owns rows `offsets[i]:offsets[i + 1]`, sorted by time, with ties in the order sent.
    A value that is not finite is missing.
    """

    ids: list[str]
    columns: tuple[str, ...]
    offsets: Ints
    times: Ints
    values: list[Floats]
    zone: str | None = None
    """The zone that the data states: an IANA name, or a fixed offset such as "+05:30". None for UTC or no zone."""
    ignored: tuple[str, ...] = ()
    """Columns that were left out without the user saying so."""
    source: Source | None = None
    """The input's id and time columns. Set only for `schema=input`."""
    possible_ids: tuple[str, ...] = ()
    """Columns among which the rows chose the id, so that other rows of the same source might give another."""
    local_zone: str | None = None
    """The zone that placed the times, if none had an offset and its clock changes."""

    def summary(self, *, with_gaps: bool) -> SeriesSummary:
        starts = self.offsets[:-1]
        ends = self.offsets[1:]
        times = self.times if len(self.times) else np.zeros(1, np.int64)
        first = times.take(starts, mode="clip")
        last = times.take(ends - 1, mode="clip")
        gaps = median_gaps(self.times, self.offsets) if with_gaps else None
        return SeriesSummary(self.ids, self.columns, ends - starts, first, last, gaps, self.zone)

    def without(self, faults: "Faults") -> "Readings":
        if not faults.errors:
            return self
        return self.only(np.array([name not in faults.errors for name in self.ids], bool))

    def only(self, kept: Mask) -> "Readings":
        counts = np.diff(self.offsets)
        rows = np.repeat(kept, counts)
        ids = list(compress(self.ids, kept.tolist()))
        values = [column[rows] for column in self.values]
        return replace(self, ids=ids, offsets=offsets_of(counts[kept]), times=self.times[rows], values=values)


class Faults(msgspec.Struct):
    """Series that cannot be answered. The first one fails the request, unless it asked to skip them."""

    skip: bool = False
    errors: dict[str, EvenstepError] = msgspec.field(default_factory=dict)
    """By id, the first error of each series that is skipped."""

    def add(
        self,
        series: str,
        cause: str,
        code: Code = "invalid_input",
        *,
        row: int | None = None,
        column: str | None = None,
        option: str | None = None,
    ) -> None:
        detail = f"series {quote(series)}{'' if row is None else f', row {row}'}: {cause}"
        error = InvalidInputError(detail, code=code, series=series, row=row, column=column, option=option)
        if not self.skip:
            raise error
        self.errors.setdefault(series, error)
