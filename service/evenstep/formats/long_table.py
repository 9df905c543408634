"""A table to readings. Every format but JSON's lists of series comes through here."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from evenstep.core.arrays import Floats, Ints
from evenstep.core.budget import charge, checkpoint
from evenstep.core.limits import check_column_count
from evenstep.core.names import fold
from evenstep.core.options import Options
from evenstep.core.readings import Faults, Readings
from evenstep.core.steps import FIXED
from evenstep.errors import InvalidInputError, quote
from evenstep.formats.changed_days import with_counted_hours, with_repeated_ends
from evenstep.formats.column_names import ID_NAMES, TIME_NAMES, names_an_annotation, time_part
from evenstep.formats.columns import Column, is_number, is_text, take, value_type, without_runs
from evenstep.formats.content import all_match
from evenstep.formats.hidden_series import (
    choose_id,
    refuse_hidden_labels,
    refuse_numbered_series,
    refuse_remarks_as_id,
    refuse_unfinished_time,
    several_series,
    splitting_numbers,
)
from evenstep.formats.ids import reject_missing_ids, rows_by_id, without_id
from evenstep.formats.input_schema import describe_input
from evenstep.formats.numbers import read_numbers
from evenstep.formats.roles import Roles, adds_up, find_roles, is_lettered
from evenstep.formats.rows import Rows, count_from_one, no_readings
from evenstep.formats.time_parts import join_time_parts
from evenstep.formats.timeline import Labels, Timeline
from evenstep.formats.times import TimeInput, check_times, parse_times
from evenstep.formats.typed_times import Times
from evenstep.formats.wide_table import date_columns, melt

_BYTES_PER_ROW = 16  # beside its values: its time, and what is noted of it on the way


@dataclass(frozen=True, slots=True)
class TextSource:
    """What a table that was read from text remembers of that."""

    semicolons: bool
    number: Callable[[int], int]


def by_name(names: list[str], columns: Iterable[Column]) -> dict[str, Column]:
    check_column_count(len(names))
    table: dict[str, Column] = {}
    for name, column in zip(names, columns, strict=True):
        if name in table:
            raise InvalidInputError(f"two columns are named {quote(name)}", code="duplicate_column", column=name)
        checkpoint()
        table[name] = column
    return table


def read_table(
    columns: dict[str, Column], options: Options, faults: Faults, text: TextSource | None = None
) -> Readings:
    return read_with_roles(columns, options, faults, text)[0]


def read_with_roles(
    columns: dict[str, Column], options: Options, faults: Faults, text: TextSource | None = None
) -> tuple[Readings, Roles]:
    """Also gives the roles that the columns turned out to have."""
    if not columns:
        raise no_readings()
    length = len(next(iter(columns.values())))
    lists = sum(isinstance(column, list) for column in columns.values())  # each is held until its numbers are read
    charge(length * (_BYTES_PER_ROW + 8 * (len(columns) + lists)))
    columns = {name: without_runs(column) for name, column in columns.items()}
    if length == 0:
        return _read_empty(columns, options, faults)
    from_text = text is not None
    number = text.number if text else count_from_one
    if dates := date_columns(columns, options, from_text=from_text):
        columns, roles = melt(columns, dates, options, from_text=from_text)
        return _read(columns, roles, options, faults, text, lambda row: number(row // len(dates)))
    return _read(columns, find_roles(columns, options, from_text=from_text), options, faults, text, number)


def _read(
    columns: dict[str, Column],
    roles: Roles,
    options: Options,
    faults: Faults,
    text: TextSource | None,
    number: Callable[[int], int],
) -> tuple[Readings, Roles]:
    """The rows settle what names and types left open: which column is the id, and whether an hour is in the time."""

    def rows_of(ids: tuple[str, ...]) -> Rows:
        rows = rows_by_id({name: columns[name] for name in ids}, len(time.column), faults, trim=text is not None)
        rows.number = number
        return rows

    time = time_input(columns, roles.time, options)
    times = parse_times(time, options, from_text=text is not None)
    possible_ids = roles.possible_ids()
    if roles.candidates:
        roles = _with_id(roles, choose_id(columns, roles, times.ns))
    rows = rows_of(roles.ids)
    if options.id_column is None and _is_sparse_note(roles.ids, rows, times.ns):
        roles = replace(roles, ids=(), ignored=(*roles.ids, *roles.ignored))
        rows = rows_of(())
    reject_missing_ids(rows, roles.ids)
    if roles.hour and (clock := clock_parts(columns, roles, roles.hour, Timeline(rows.series(), times.ns))):
        for part in clock:
            roles = _with_part(roles, part, options)
        time = time_input(columns, roles.time, for_found_hours(options))
        times = parse_times(time, options, from_text=text is not None)
    times = with_counted_hours(time, times, options)
    check_times(time, times, rows)
    if options.id_column is None and len(roles.ids) == 1:
        refuse_remarks_as_id(roles.ids[0], rows, times.ns)
    splitting = splitting_numbers(columns, roles, rows, times.ns)
    if splitting and not roles.ids and is_lettered(columns[splitting]):
        values_left = tuple(name for name in roles.values if name != splitting)
        roles = replace(roles, ids=(splitting,), values=values_left, numbered=())
        return _read(columns, roles, options, faults, text, number)
    if roles.left_over and options.id_column is None:
        refuse_hidden_labels(columns, roles, Timeline(rows.series(), times.ns))

    hint = "" if options.value_columns else "; if the column is no value, set value_columns or id_column"
    values = {name: columns[name] for name in roles.values}
    numbers = read_numbers(values, rows, options, semicolons=bool(text and text.semicolons), hint=hint)
    if not roles.ids and options.id_column is None and not options.value_columns:
        refuse_numbered_series(numbers, times.ns)
    if splitting and not adds_up(options):
        raise several_series(splitting, roles.ids)
    if not options.time_column and len(numbers) > 1 and time_part(roles.time[0]) == "year" and not adds_up(options):
        refuse_unfinished_time(roles, Timeline(rows.series(), times.ns))
    # Apart from the numbers, so that their words do not send those down the slow path.
    numbers |= read_numbers({name: columns[name] for name in roles.booleans}, rows, options, hint=hint)

    readings = _gather(columns, roles, rows, time, times, numbers, options)
    readings.possible_ids = possible_ids
    return readings, roles


def _gather(
    columns: dict[str, Column],
    roles: Roles,
    rows: Rows,
    time: TimeInput,
    times: Times,
    numbers: dict[str, Floats],
    options: Options,
) -> Readings:
    placed = with_repeated_ends(times, rows, options)
    readings = rows.gather(placed.ns, placed.is_local(), placed.local_zone, numbers)
    readings.zone = times.zone
    readings.ignored = roles.ignored
    if options.schema == "input":
        first_rows = rows.first_rows()
        ids = {name: take(columns[name], first_rows) for name in roles.ids}
        readings.source = describe_input(ids, rows.ids, time, times, readings, options)
    return readings


def time_input(columns: dict[str, Column], names: tuple[str, ...], options: Options) -> TimeInput:
    parts = {name: columns[name] for name in names}
    first, *others = parts.values()
    # A client that has joined the parts itself sends whole times in the first column, and the others with no type.
    if all(not isinstance(other, list) and pa.types.is_null(other.type) for other in others):
        return TimeInput(names[0], first)
    texts, kinds = join_time_parts(parts, options)
    return TimeInput(" and ".join(names), texts, {name: (kinds[name], parts[name]) for name in names})


def for_found_hours(options: Options) -> Options:
    """In cells of whole days it does not matter whether an hour starts or ends its interval."""
    by_day = options.step and options.step.unit != FIXED and options.snap is None
    return options.model_copy(update={"snap": "floor"}) if by_day else options


def _with_id(roles: Roles, ids: tuple[str, ...]) -> Roles:
    return replace(
        roles,
        ids=ids,
        left_over={name: content for name, content in roles.left_over.items() if name not in ids},
        booleans=tuple(name for name in roles.booleans if name not in ids),
        ignored=tuple(name for name in roles.ignored if name not in ids),
    )


def clock_parts(columns: dict[str, Column], roles: Roles, hour: str, timeline: Timeline) -> list[str]:
    """The hour and any minute, if rows of one date differ in them."""
    minutes = [name for name in columns if time_part(name) == "minute" and name not in roles.ids]
    parts = [hour, *(name for name in minutes[:1] if all_match(columns[name], r"[0-5]?\d(?:\.0)?"))]
    return parts if any(timeline.ties_differ_in(Labels.of(columns[name])) for name in parts) else []


def _with_part(roles: Roles, part: str, options: Options) -> Roles:
    """The part stays a value too, as it is in a table with one row a day, unless the reply names it as a time."""
    values = tuple(name for name in roles.values if name != part or options.schema != "input")
    left_over = {name: content for name, content in roles.left_over.items() if name != part}
    ignored = tuple(name for name in roles.ignored if name != part)
    return replace(roles, time=(*roles.time, part), values=values or roles.values, left_over=left_over, ignored=ignored)


def _is_sparse_note(ids: tuple[str, ...], rows: Rows, times: Ints) -> bool:
    """Whether the only text column is mostly blank, in a table whose times never repeat."""
    blank = without_id(rows)
    if blank is None or 2 * np.count_nonzero(blank) < len(blank) or fold(ids[0]) in ID_NAMES:
        return False
    return len(np.unique(times)) == len(times)


def _read_empty(columns: dict[str, Column], options: Options, faults: Faults) -> tuple[Readings, Roles]:
    """With no values to judge by, text is taken for labels if any column has a type of number, and else for numbers."""
    kinds = {name: pa.null() if isinstance(column, list) else value_type(column) for name, column in columns.items()}
    has_numbers = any(is_number(kind) for name, kind in kinds.items() if fold(name) not in TIME_NAMES | ID_NAMES)
    one_row = {
        name: pa.array(["label"]) if has_numbers and (is_text(kind) or pa.types.is_null(kind)) else pa.nulls(1, kind)
        for name, kind in kinds.items()
    }
    roles = find_roles(one_row, options, from_text=False)
    if roles.candidates:
        roles = _with_id(roles, tuple(name for name in roles.candidates if not names_an_annotation(name))[:1])
    rows = Rows.of_entries([], [], faults)
    time = TimeInput(roles.time[0], columns[roles.time[0]])
    if len(roles.time) > 1:
        parts = [time_part(name) or ("clock" if at else "date") for at, name in enumerate(roles.time)]
        time = time._replace(parts={name: (part, columns[name]) for name, part in zip(roles.time, parts, strict=True)})
    numbers = {name: np.empty(0) for name in (*roles.values, *roles.booleans)}
    return _gather(columns, roles, rows, time, parse_times(time, options), numbers, options), roles
