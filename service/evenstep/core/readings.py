"""Decoded input: the one form that every format is read into."""

from dataclasses import dataclass, field

import numpy as np

from evenstep.core.arrays import Floats, Ints, Mask, offsets_of
from evenstep.core.cadence import median_gaps
from evenstep.errors import Code, EvenstepError, InvalidInputError, quote


@dataclass(slots=True)
class SeriesSummary:
    """All that planning needs to know of some readings, wherever they are held."""

    ids: list[str]
    columns: tuple[str, ...]
    counts: Ints
    first: Ints
    last: Ints
    gaps: tuple[Ints, Mask] | None
    """What `median_gaps` gives, if the step is to be found."""


@dataclass(slots=True)
class Readings:
    """Series `i` owns rows `offsets[i]:offsets[i + 1]`, sorted by time, with ties in the order sent.

    A value that is not finite is missing.
    """

    ids: list[str]
    columns: tuple[str, ...]
    offsets: Ints
    times: Ints
    values: list[Floats]

    def summary(self, *, with_gaps: bool) -> SeriesSummary:
        starts, ends = self.offsets[:-1], self.offsets[1:]
        times = self.times if len(self.times) else np.zeros(1, np.int64)
        first, last = times.take(starts, mode="clip"), times.take(ends - 1, mode="clip")
        gaps = median_gaps(self.times, self.offsets) if with_gaps else None
        return SeriesSummary(self.ids, self.columns, ends - starts, first, last, gaps)

    def without(self, faults: "Faults") -> "Readings":
        if not faults.errors:
            return self
        kept, counts = np.array([name not in faults.errors for name in self.ids], bool), np.diff(self.offsets)
        rows = np.repeat(kept, counts)
        ids = [name for name in self.ids if name not in faults.errors]
        values = [column[rows] for column in self.values]
        return Readings(ids, self.columns, offsets_of(counts[kept]), self.times[rows], values)


@dataclass(slots=True)
class Faults:
    """Series that cannot be answered. The first one fails the request, unless it asked to skip them."""

    skip: bool = False
    errors: dict[str, EvenstepError] = field(default_factory=dict)
    """By id, the first error of each series that is skipped."""

    def add(
        self,
        series: str,
        cause: str,
        code: Code = "invalid_input",
        *,
        row: int | None = None,
        column: str | None = None,
    ) -> None:
        detail = f"series {quote(series)}{'' if row is None else f', row {row}'}: {cause}"
        error = InvalidInputError(detail, code=code, series=series, row=row, column=column)
        if not self.skip:
            raise error
        self.errors.setdefault(series, error)
