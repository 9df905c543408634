"""Columns that tell series apart, though no name or option says so. Reading on without them would mix the series."""

from collections.abc import Iterable
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from evenstep.core.arrays import Floats, Ints, Mask
from evenstep.core.budget import charge, checkpoint
from evenstep.errors import InvalidInputError, quote
from evenstep.formats.checkpoints import with_checkpoints
from evenstep.formats.column_names import (
    names_a_key,
    names_a_name,
    names_a_quantity,
    names_a_subject,
    names_a_unit,
    names_an_annotation,
)
from evenstep.formats.columns import Column, as_text, distinct, is_text, to_mask
from evenstep.formats.content import Content, all_match
from evenstep.formats.roles import Roles, several_ids

_FEWEST_TIMES = 2
_BYTES_PER_ROW = 48
_SAMPLED_ROWS = 10_000
_MEASURE = (
    r".*[%°/].*|[kmg]?(?:wh?|va|var|varh|v|a|pa|bar|hz|j)|[cfk]|deg.*|celsius"
    r"|[cmk]?m[23³]?|[mk]?g|l|pp[mb]|rpm|psi|percent"
)
_LABELS = (Content.TEXT, Content.DIGITS, Content.MAYBE_NUMBER, Content.BINARY)


class Labels(NamedTuple):
    """A column as a number for each row, equal where the rows' values are."""

    codes: Ints
    size: int
    """How many different values there are."""
    blank: Mask

    @classmethod
    def of(cls, column: Column) -> "Labels":
        charge(_BYTES_PER_ROW * len(column))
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
        charge(_BYTES_PER_ROW * len(times))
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
        return self._is_listed_in_turn(keys) or self._is_read_nearly_together(keys)

    def _is_listed_in_turn(self, keys: Ints) -> bool:
        """Whether each label's rows are together in the table, yet their times interleave."""
        if isinstance(self._order, slice):
            return False
        runs = keys[np.flatnonzero(np.diff(keys, prepend=-1))]
        interleave = 2 * len(runs) <= len(keys) and len(runs) <= np.count_nonzero(np.diff(keys[self._order]))
        return bool(interleave and len(np.unique(runs)) == len(runs))

    def _is_read_nearly_together(self, keys: Ints) -> bool:
        """Whether another label often follows far sooner than the gaps until a label's own next row would suggest."""
        keys = keys[self._order][:_SAMPLED_ROWS]
        times = self._times[self._order][:_SAMPLED_ROWS].astype(float)
        by_label = np.argsort(keys, kind="stable")
        recurs = np.diff(keys[by_label]) == 0
        rows = by_label[:-1][recurs]
        next_rows = by_label[1:][recurs]
        if 2 * len(rows) < len(keys):
            return False
        usual_gaps = (times[next_rows] - times[rows]) / (next_rows - rows)
        return bool((3 * (times[rows + 1] - times[rows]) < usual_gaps).mean() >= 0.4)


def choose_id(columns: dict[str, Column], roles: Roles, times: Ints) -> tuple[str, ...]:
    """Among `roles.candidates`. Empty if the table is one series."""
    charge(len(times) * (_BYTES_PER_ROW + 9 * len(roles.candidates)))
    labels = {name: Labels.of(columns[name]) for name in roles.candidates}
    one_series = np.zeros(len(times), np.int64)
    if len(labels) == 1:
        ((name, only),) = labels.items()
        if roles.left_over[name] is Content.SWITCH:
            is_id = Timeline(one_series, times).ties_differ_in(only)
        elif roles.left_over[name] in (Content.BINARY, Content.MAYBE_NUMBER):
            # One that differs in nearly every row is a key of rows, a payload or a value.
            is_id = 2 * only.size <= len(times) or times.min() == times.max()
        elif names_a_unit(name):  # or a unit of a plant
            is_id = only.size > 1 or not all_match(columns[name][:1], _MEASURE)
        else:
            is_id = only.size > 1 and Timeline(one_series, times).is_split_by(only)
        return (name,) if is_id else ()

    rivals = [
        name
        for name, each in with_checkpoints(labels.items())
        if roles.left_over[name] is not Content.SWITCH and not names_an_annotation(name) and not each.is_mostly_blank()
    ]
    rivals = [name for name in rivals if not names_a_unit(name)] or [name for name in rivals if labels[name].size > 1]
    if not rivals:
        return ()
    # Text that never recurs, beside an id that does, is said of single rows.
    recurring = [name for name in rivals if labels[name].size < len(times)]
    if recurring and len(times) > 2 and times.min() < times.max():
        rivals = recurring
    finest = max(rivals, key=lambda name: (labels[name].size, names_a_key(name), not names_a_name(name)))
    if any(labels[name].varies_within(labels[finest].codes) for name in rivals):
        raise several_ids(rivals)

    if labels[finest].size == 1 or names_a_key(finest) or names_a_subject(finest):
        return (finest,)
    coarser = [labels[name] for name in rivals if labels[name].size < labels[finest].size]
    is_code_and_name = len(rivals) > 1 and not coarser and labels[finest].size < len(times)
    series = max(coarser, key=lambda each: each.size).codes if coarser else one_series
    if is_code_and_name or Timeline(series, times).is_split_by(labels[finest]):
        return (finest,)
    raise several_ids(rivals)


def refuse_hidden_labels(columns: dict[str, Column], roles: Roles, timeline: Timeline) -> None:
    """No column may be left out of the id if rows of different series would then be combined."""
    for name, content in roles.left_over.items():
        checkpoint()
        if content not in _LABELS and not timeline.has_many_ties():
            continue
        try:
            labels = Labels.of(columns[name])
        except (pa.ArrowNotImplementedError, pa.ArrowTypeError):
            raise InvalidInputError(
                f"rows share an id and a time, and may differ in column {quote(name)}, which cannot be an id; "
                f"flatten it, or set id_column to {_option(roles.ids)} to combine them",
                code="ambiguous_column",
                column=name,
                option="id_column",
            ) from None
        if content not in _LABELS:
            hides = timeline.ties_differ_in(labels)
        elif names_a_quantity(name):
            hides = labels.varies_within(timeline.series, ~labels.blank)
        else:
            hides = labels.size > 1 and timeline.is_split_by(labels)
        if hides:
            raise InvalidInputError(
                f"rows of one id differ in column {quote(name)}, as if they were several series; set id_column to "
                f"{_option([*roles.ids, name])} to keep them apart, or to {_option(roles.ids)} to combine them",
                code="ambiguous_column",
                column=name,
                option="id_column",
            )


def _option(names: Iterable[str]) -> str:
    return quote(text) if (text := ",".join(names)) else "nothing (id_column=)"


def refuse_numbered_series(numbers: dict[str, Floats], times: Ints) -> None:
    """In a table with no id: whole numbers that recur from time to time, and never twice at one, are an id."""
    if len(numbers) < 2 or (times[1:] > times[:-1]).all():
        return
    instants, time_of = np.unique(times, return_inverse=True)
    if len(instants) < _FEWEST_TIMES or 4 * len(instants) > 3 * len(times):
        return
    for name, column in numbers.items():
        checkpoint()
        if (column == np.rint(column)).all():
            labels, label_of = np.unique(column, return_inverse=True)
            recurs = _FEWEST_TIMES * len(labels) <= len(times) and len(labels) <= 2 * np.bincount(time_of).max()
            if recurs and len(np.unique(time_of * len(labels) + label_of)) >= 0.95 * len(times):
                raise InvalidInputError(
                    f"rows of one time differ in column {quote(name)}, as if it numbered the series; set id_column "
                    f"to {quote(name)} to keep them apart, or to nothing (id_column=) to combine them",
                    code="ambiguous_column",
                    column=name,
                    option="id_column",
                )
