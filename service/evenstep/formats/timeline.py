"""A column as labels, and how those lie along the times of a table's series."""

from functools import cached_property
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from evenstep.core.arrays import Ints, Mask
from evenstep.core.budget import charge, checkpoint
from evenstep.core.instants import MINUTE
from evenstep.formats.columns import Column, as_text, distinct, is_text, to_mask

BYTES_PER_ROW = 48
SAMPLED_ROWS = 10_000
_SLOWEST_POLL = 5 * MINUTE


class Labels(NamedTuple):
    """A column as a number for each row, equal where the rows' values are."""

    codes: Ints
    size: int
    """How many different values there are."""
    blank: Mask

    @classmethod
    def of(cls, column: Column) -> "Labels":
        charge(BYTES_PER_ROW * len(column))
        if isinstance(column, list):
            column = as_text(column)
        values, rows = distinct(column.cast(pa.binary(16)) if isinstance(column.type, pa.UuidType) else column)
        blank = to_mask(values.is_null())
        codes = rows
        if is_text(values.type):
            values = pc.utf8_trim_whitespace(values.fill_null("") if values.null_count else values)
            blank = to_mask(pc.equal(values, ""))
            trimmed, trimmed_of = distinct(values)
            if len(trimmed) < len(values):
                codes = trimmed_of[rows]
        return cls(codes, int(np.count_nonzero(np.bincount(codes))), blank[rows])

    def is_mostly_blank(self) -> bool:
        return bool(2 * np.count_nonzero(self.blank) >= len(self.blank))

    def varies_within(self, series: Ints, rows: Mask | slice = slice(None)) -> bool:
        checkpoint()
        codes = self.codes[rows]
        one_of = np.zeros(series.max() + 1, np.int64)
        one_of[series[rows]] = codes
        return bool((one_of[series[rows]] != codes).any())


class Timeline:
    """A table's rows in order of series and time."""

    def __init__(self, series: Ints, times: Ints) -> None:
        charge(BYTES_PER_ROW * len(times))
        self.series = series
        self._times = times
        steps = np.diff(series)
        is_sorted = ((steps > 0) | ((steps == 0) & (times[1:] >= times[:-1]))).all()
        self._order: Ints | slice = slice(None) if is_sorted else np.lexsort((times, series))
        self._same_series = (steps if is_sorted else np.diff(series[self._order])) == 0

    @cached_property
    def ties(self) -> Mask:
        """Where a row has the series and time of the next."""
        times = self._times[self._order]
        return np.asarray(self._same_series & (times[1:] == times[:-1]))

    def has_many_ties(self, among: Mask | bool = True) -> bool:
        return bool(4 * np.count_nonzero(self.ties & among) >= len(self._times))

    def ties_differ_in(self, labels: Labels) -> bool:
        return self.has_many_ties(np.diff(labels.codes[self._order]) != 0)

    def is_split_by(self, labels: Labels) -> bool:
        """Whether the labels are series side by side: read together, or nearly so, or listed one after another."""
        codes = labels.codes[self._order]
        changes = self._same_series & (codes[1:] != codes[:-1])
        if self.has_many_ties(changes):
            return True
        if 4 * np.count_nonzero(changes) < len(codes):
            return False

        keys = self.series * (labels.codes.max() + 1) + labels.codes
        return self._is_listed_in_turn(keys) or self._is_read_nearly_together(keys) or self._is_polled(keys)

    def _is_polled(self, keys: Ints) -> bool:
        """Whether the first series' labels come round in one order, too fast for shifts, tariffs or weekdays."""
        series = self.series[self._order][:SAMPLED_ROWS]
        count = np.count_nonzero(series == series[0])
        keys = keys[self._order][:count]
        cycle = len(np.unique(keys))
        if cycle < 2 or count < 3 * cycle or (keys[cycle:] == keys[:-cycle]).mean() < 0.9:
            return False
        return bool(np.median(np.diff(self._times[self._order][:count])) <= _SLOWEST_POLL)

    def _is_listed_in_turn(self, keys: Ints) -> bool:
        """Whether each label's rows are together in the table, yet their times interleave."""
        if isinstance(self._order, slice):
            return False
        runs = keys[np.flatnonzero(np.diff(keys, prepend=-1))]
        interleave = 2 * len(runs) <= len(keys) and len(runs) <= np.count_nonzero(np.diff(keys[self._order]))
        return bool(interleave and len(np.unique(runs)) == len(runs))

    def _is_read_nearly_together(self, keys: Ints) -> bool:
        """Whether another label often follows far sooner than the gaps until a label's own next row would suggest."""
        keys = keys[self._order][:SAMPLED_ROWS]
        times = self._times[self._order][:SAMPLED_ROWS].astype(float)
        by_label = np.argsort(keys, kind="stable")
        recurs = np.diff(keys[by_label]) == 0
        rows = by_label[:-1][recurs]
        next_rows = by_label[1:][recurs]
        if 2 * len(rows) < len(keys):
            return False
        usual_gaps = (times[next_rows] - times[rows]) / (next_rows - rows)
        return bool((3 * (times[rows + 1] - times[rows]) < usual_gaps).mean() >= 0.4)
