"""A result with its names and times, ready to be written in any format."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Final

import numpy as np
from numpy.typing import NDArray

from evenstep.core.arrays import Ints, Mask, offsets_of
from evenstep.core.source import Source
from evenstep.errors import EvenstepError

TEXT: Final = np.object_
"""The dtype of a column of a few words. Its rows share those `str` objects, and None is null."""
TIME: Final = np.datetime64
"""The dtype of a column of times, in nanoseconds, that a reply writes as it does the rows' own. NaT is null."""


@dataclass(slots=True)
class Table:
    """A piece of a result that holds whole series. Series `i` owns rows `offsets[i]:offsets[i + 1]`; NaN is null."""

    ids: list[str]
    steps: list[str]
    offsets: Ints
    times: Ints
    columns: dict[str, NDArray[Any]]

    def where(self, rows: Mask) -> "Table":
        columns = {name: column[rows] for name, column in self.columns.items()}
        offsets = np.flatnonzero(rows).searchsorted(self.offsets).astype(np.int64)
        return Table(self.ids, self.steps, offsets, self.times[rows], columns)

    def last_rows(self, count: int | None, since: int | None) -> Mask:
        """The rows that are among their series' last `count`, and not before `since`."""
        kept = np.ones(len(self.times), np.bool_) if since is None else self.times >= since
        if count is not None:
            kept &= self.offsets[1:].repeat(np.diff(self.offsets)) - np.arange(len(kept)) <= count
        return kept

    def only(self, series: Mask) -> "Table":
        counts = np.diff(self.offsets)
        kept = np.flatnonzero(series)
        table = self.where(np.repeat(series, counts))
        ids = [self.ids[i] for i in kept]
        steps = [self.steps[i] for i in kept]
        return Table(ids, steps, offsets_of(counts[kept]), table.times, table.columns)


@dataclass(slots=True)
class Result:
    """One long table in pieces, each built on demand so that a large reply is never whole in memory twice."""

    dtypes: dict[str, type]
    rows: int
    """At most this many."""
    pieces: list[Callable[[], Table]]
    errors: dict[str, EvenstepError] | None
    """Skipped series' errors by id. None unless the request asked to skip."""
    source: Source | None = None
    """For `schema=input`, the input's id and time columns, which the reply then has too."""

    def names_of(self, dtype: type) -> list[str]:
        return [name for name, each in self.dtypes.items() if each is dtype]
