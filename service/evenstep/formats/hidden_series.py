"""Columns that tell series apart, though no name or option says so. Reading on without them would mix the series."""

from collections.abc import Iterable

import numpy as np
import pyarrow as pa

from evenstep.core.arrays import Floats, Ints
from evenstep.core.budget import charge, checkpoint
from evenstep.core.names import fold
from evenstep.core.readings import Readings
from evenstep.errors import InvalidInputError, listed, quote
from evenstep.formats.checkpoints import with_checkpoints
from evenstep.formats.column_names import (
    ID_NAMES,
    names_a_key,
    names_a_name,
    names_a_quantity,
    names_a_subject,
    names_a_unit,
    names_an_annotation,
)
from evenstep.formats.columns import Column
from evenstep.formats.content import Content, all_match
from evenstep.formats.roles import Roles, several_ids
from evenstep.formats.rows import Rows
from evenstep.formats.timeline import BYTES_PER_ROW, SAMPLED_ROWS, Labels, Timeline

_FEWEST_TIMES = 2
_FEWEST_REMARKS = 4
_MEASURE = (
    r".*[%°/].*|[kmg]?(?:wh?|va|var|varh|v|a|pa|bar|hz|j)|[cfk]|deg.*|celsius"
    r"|[cmk]?m[23³]?|[mk]?g|l|pp[mb]|rpm|psi|percent"
)
_LABELS = (Content.TEXT, Content.DIGITS, Content.MAYBE_NUMBER, Content.BINARY)


def choose_id(columns: dict[str, Column], roles: Roles, times: Ints) -> tuple[str, ...]:
    """Among `roles.candidates`. Empty if the table is one series."""
    charge(len(times) * (BYTES_PER_ROW + 9 * len(roles.candidates)))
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
    finest = max(rivals, key=lambda name: _fitness(name, labels[name]))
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


def _fitness(name: str, labels: Labels) -> tuple[int, bool, bool, bool]:
    return labels.size, not labels.blank.any(), names_a_key(name), not names_a_name(name)


def require_settled_id(readings: Readings) -> None:
    """For a stream, whose appends must all mean the same series by one id, whichever rows each holds."""
    if readings.possible_ids:
        raise several_ids(list(readings.possible_ids))


def splitting_numbers(columns: dict[str, Column], roles: Roles, rows: Rows, times: Ints) -> str | None:
    """The first of `roles.numbered` whose values recur and tell series apart."""
    for name in with_checkpoints(roles.numbered):
        labels = Labels.of(columns[name])
        if not 1 < labels.size <= len(times) // 2 or not labels.varies_within(series := rows.series()):
            continue
        if Timeline(series, times).is_split_by(labels):
            return name
    return None


def refuse_remarks_as_id(name: str, rows: Rows, times: Ints) -> None:
    """Text beside one unbroken series, such as its weather, is no id just because it is the only text.

    Series that are read in turns change label at nearly every row, and those read at random have uneven times.
    """
    runs = len(rows.run_series)
    comes_back = len(rows.ids) < runs and runs - 1 <= 0.8 * (len(times) - 1)
    never_recurs = len(rows.ids) == len(times) >= _FEWEST_REMARKS
    if not (comes_back or never_recurs) or not _is_monotonic(times[:SAMPLED_ROWS]):
        return
    if fold(name) in ID_NAMES or names_a_key(name) or names_a_subject(name) or not _is_monotonic(times):
        return
    gaps = np.diff(times[:SAMPLED_ROWS])
    if never_recurs or np.mean(gaps == np.sort(gaps)[len(gaps) // 2]) >= 0.8:
        raise several_ids([name])


def _is_monotonic(times: Ints) -> bool:
    return bool((times[1:] > times[:-1]).all() or (times[1:] < times[:-1]).all())


def refuse_unfinished_time(roles: Roles, timeline: Timeline) -> None:
    """For a time that was pieced together by names: rows that share it may differ in a part of another name."""
    if timeline.has_many_ties():
        raise InvalidInputError(
            f"many rows share their {listed(roles.time)}; set time_column to all the parts of the time, "
            "or to these to combine the rows",
            code="ambiguous_column",
            option="time_column",
        )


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
            raise _other_time(name, roles) if content is Content.TIME else several_series(name, roles.ids)


def _other_time(name: str, roles: Roles) -> InvalidInputError:
    """As when folders such as `date=2026-01-31` add a column beside the readings' own times."""
    return InvalidInputError(
        f"rows of one id and {listed(roles.time)} differ in column {quote(name)}; set time_column to {quote(name)} "
        f"if that is the time, or else id_column to {_option([*roles.ids, name])} to keep them apart, or to "
        f"{_option(roles.ids)} to combine them",
        code="ambiguous_column",
        column=name,
        option="id_column",
    )


def several_series(name: str, ids: tuple[str, ...]) -> InvalidInputError:
    return InvalidInputError(
        f"rows of one id differ in column {quote(name)}, as if they were several series; set id_column to "
        f"{_option([*ids, name])} to keep them apart, or to {_option(ids)} to combine them",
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
