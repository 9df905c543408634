"""The readings of some series that have no names, and the few things that a stream does with them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from evenstep.core.arrays import Floats, Ints, Mask, offsets_of, ranges

_EARLIEST, _LATEST = -(2**63), 2**63 - 1


@dataclass
class Ragged:
    """Series `i` owns rows `offsets[i]:offsets[i + 1]`, sorted by time, with ties in the order sent."""

    offsets: Ints
    times: Ints
    values: Floats
    """[columns, rows], NaN where missing."""

    @classmethod
    def empty(cls, series: int, columns: int) -> "Ragged":
        return cls(np.zeros(series + 1, np.int64), np.empty(0, np.int64), np.empty((columns, 0)))

    @classmethod
    def from_rows(cls, series: int, pieces: Sequence[tuple[Ints, Ints, Floats]]) -> "Ragged":
        """From pieces of (each row's series, times, values), in the order sent."""
        owners, times, values = (np.concatenate(each, axis=-1) for each in zip(*pieces, strict=True))
        order = owners.argsort(kind="stable")
        result = cls(offsets_of(np.bincount(owners, minlength=series)), times[order], values)
        falls = np.flatnonzero(result.times[1:] < result.times[:-1]) + 1
        if np.any(owners[order[falls]] == owners[order[falls - 1]]):
            order = np.lexsort((times, owners))
            result.times = times[order]
        result.values = values.take(order, axis=1)
        return result

    @classmethod
    def concatenate(cls, parts: Sequence["Ragged"]) -> "Ragged":
        if len(parts) == 1:
            return parts[0]
        offsets = offsets_of(np.concatenate([part.counts for part in parts]))
        return cls(offsets, np.concatenate([p.times for p in parts]), np.concatenate([p.values for p in parts], axis=1))

    def __len__(self) -> int:
        return len(self.offsets) - 1

    @cached_property
    def counts(self) -> Ints:
        return self.offsets[1:] - self.offsets[:-1]

    @cached_property
    def owners(self) -> Ints:
        """Each row's series."""
        return np.arange(len(self)).repeat(self.counts)

    @cached_property
    def _has_rows_for_all(self) -> bool:
        return bool(self.counts.all())

    def rows(self) -> tuple[Ints, Ints, Floats]:
        return self.owners, self.times, self.values

    def firsts(self, by_row: Ints, otherwise: Ints | int) -> Ints:
        """Each series' first item of an array with one for each row."""
        return self._at(by_row, self.offsets[:-1], otherwise)

    def lasts(self, by_row: Ints, otherwise: Ints | int) -> Ints:
        return self._at(by_row, self.offsets[1:] - 1, otherwise)

    def _at(self, by_row: Ints, rows: Ints, otherwise: Ints | int) -> Ints:
        if self._has_rows_for_all:
            return by_row[rows]
        return np.where(self.counts > 0, by_row.take(rows, mode="clip") if len(by_row) else 0, otherwise)

    def count(self, rows: Mask) -> Ints:
        """How many of these rows each series has."""
        return np.bincount(self.owners[rows], minlength=len(self))

    def select(self, series: Ints) -> "Ragged":
        counts = self.counts[series]
        rows = ranges(self.offsets[series], counts)
        return Ragged(offsets_of(counts), self.times[rows], self.values.take(rows, axis=1))

    def where(self, rows: Mask) -> "Ragged":
        if rows.all():
            return self
        kept = np.flatnonzero(rows)
        return Ragged(kept.searchsorted(self.offsets), self.times[kept], self.values.take(kept, axis=1))

    def merged(self, later: "Ragged") -> "Ragged":
        """With more readings of the same series."""
        if not len(self.times) or not len(later.times):
            return self if len(self.times) else later
        if np.any(later.firsts(later.times, _LATEST) < self.lasts(self.times, _EARLIEST)):
            return Ragged.from_rows(len(self), [self.rows(), later.rows()])
        size = len(self.times) + len(later.times)
        both = Ragged(self.offsets + later.offsets, np.empty(size, np.int64), np.empty((len(self.values), size)))
        for part, others_before in (self, later.offsets[:-1]), (later, self.offsets[1:]):
            rows = np.arange(len(part.times)) + others_before.repeat(part.counts)
            for target, source in zip((both.times, *both.values), (part.times, *part.values), strict=True):
                target[rows] = source
        return both

    def from_cell(self, cells: Ints, starts: Ints, cells_before: int) -> "Ragged":
        """Each series' rows from a cell on, and for each column its last so many cells with a value before that.

        `cells` has each row's.
        """
        kept = cells >= starts[self.owners]
        if kept.all():
            return self
        is_old = ~kept
        for column in self.values if cells_before else ():
            rows = np.flatnonzero(is_old & ~np.isnan(column))
            owners = self.owners[rows]
            own_cells = cells[rows]
            ranks = offsets_of(own_cells[1:] != own_cells[:-1])[: len(rows)]  # compared only within a series
            last_ranks = np.zeros(len(self), np.int64)
            last_ranks[owners] = ranks
            kept[rows[last_ranks[owners] - ranks < cells_before]] = True
        return self.where(kept)

    def without_held(self, held: "Ragged") -> tuple["Ragged", Mask]:
        """Null each value at a time for which `held` has one in that column. Also gives the rows that add nothing."""
        adds_nothing = np.zeros(len(self.times), np.bool_)
        rows = np.flatnonzero(self.times <= held.lasts(held.times, _EARLIEST)[self.owners])
        if not len(rows):
            return self, adds_nothing
        owners = np.concatenate([held.owners, self.owners[rows]])
        times = np.concatenate([held.times, self.times[rows]])
        order = np.lexsort((times, owners))
        groups = np.empty(len(order), np.int64)
        groups[order] = np.cumsum((np.diff(owners[order], prepend=-1) != 0) | (np.diff(times[order], prepend=0) != 0))
        held_groups, own_groups = np.split(groups, [len(held.times)])

        values = self.values.copy()
        for column, held_column in zip(values, held.values, strict=True):
            column[rows[np.isin(own_groups, held_groups[~np.isnan(held_column)])]] = np.nan
        adds_nothing[rows] = np.isin(own_groups, held_groups) & np.isnan(values[:, rows]).all(axis=0)
        return Ragged(self.offsets, self.times, values), adds_nothing
