"""Tables with a row for each series and a column for each date."""

import re

import numpy as np
import pyarrow as pa

from evenstep.core.arrays import Ints
from evenstep.core.budget import charge
from evenstep.core.names import Names, fold
from evenstep.core.options import Options
from evenstep.errors import InvalidInputError, listed
from evenstep.formats.checkpoints import with_checkpoints
from evenstep.formats.column_names import (
    ID_NAMES,
    TIME_NAMES,
    names_a_key,
    names_a_name,
    names_a_row_index,
    names_an_annotation,
)
from evenstep.formats.columns import (
    Column,
    as_text,
    cell,
    distinct,
    is_binary,
    is_number,
    is_text,
    plain,
    stacked,
    value_type,
)
from evenstep.formats.content import Content, content_of
from evenstep.formats.dates import LOOSE_PERIOD
from evenstep.formats.roles import Roles, has_time_column
from evenstep.formats.time_text import DIGIT_DATE, DIGIT_MONTH, TIME
from evenstep.formats.timeline import Labels

_is_date = re.compile(rf"{TIME}|{LOOSE_PERIOD}|{DIGIT_DATE}|{DIGIT_MONTH}|(?:1[6-9]|2[01])\d\d").fullmatch
_has_digit = re.compile(r"\d").search
_LONGEST_DATE = 100
_BYTES_PER_CELL = 80  # its row, date and value, and the long table's reading
_FEWEST_DATES = 3
_TIME = "date"
_VALUE = "value"


def names_a_date(name: str) -> bool:
    return bool(_has_digit(name) and _is_date(name[:_LONGEST_DATE].strip().lower()))


def date_columns(columns: dict[str, Column], options: Options, *, from_text: bool) -> list[str]:
    """The columns that are named by dates, if there are several and no other column holds the time."""
    dates = [] if options.time_column else [name for name in with_checkpoints(columns) if names_a_date(name)]
    if len(dates) < 2:
        return []
    others = columns.keys() - dates
    rest = {name: column for name, column in columns.items() if name in others}
    if _has_row_for_each_series(rest, dates, from_text) or not has_time_column(rest, options, from_text=from_text):
        return dates
    return []


def _has_row_for_each_series(rest: dict[str, Column], dates: list[str], from_text: bool) -> bool:
    """Whether the first column is text that differs in every row. A date beside it, such as a launch, is no time."""
    if not rest or len(dates) < _FEWEST_DATES or any(fold(name) in TIME_NAMES for name in rest):
        return False
    first = next(iter(rest.values()))
    return content_of(first, from_text) is Content.TEXT and 1 < len(first) == Labels.of(first).size


def melt(
    columns: dict[str, Column], dates: list[str], options: Options, *, from_text: bool
) -> tuple[dict[str, Column], Roles]:
    """The long table, with each row's dates in turn, and its roles."""
    others = columns.keys() - dates
    labels = {name: column for name, column in columns.items() if name in others}
    length = len(columns[dates[0]])
    if options.id_column is None:
        ids = _find_id(labels, length, from_text)
    else:
        known = Names(labels)
        ids = tuple(known.find(name, "id_column", option="id_column") for name in options.id_column)
    time, value = (_unused(name, ids) for name in (_TIME, _VALUE))
    for name in options.value_columns or ():
        Names([value]).find(name, "value_columns", option="value_columns")

    charge(length * len(dates) * (_BYTES_PER_CELL + 16 * len(ids)))
    row_of, date_of = np.divmod(np.arange(length * len(dates)), len(dates))
    long = {name: _repeated(labels[name], row_of) for name in ids}
    long[time] = pa.DictionaryArray.from_arrays(date_of, dates)
    long[value] = _interleaved([columns[name] for name in dates], date_of * length + row_of)
    long_ids = set(ids)
    ignored = tuple(name for name in labels if name not in long_ids and not names_a_row_index(name))
    return long, Roles((time,), ids, (value,), {}, ignored=ignored)


def _unused(name: str, taken: tuple[str, ...]) -> str:
    return f"{name}_" if name in taken else name


def _find_id(labels: dict[str, Column], length: int, from_text: bool) -> tuple[str, ...]:
    """A column that differs in every row: one named as an id, or else of text, or else the only one."""
    contents = {name: content_of(column, from_text) for name, column in labels.items()}
    texts = (Content.TEXT, Content.DIGITS, Content.MAYBE_NUMBER, Content.BINARY)
    found = [name for name in labels if fold(name) in ID_NAMES and contents[name] is not Content.OTHER]
    found = found or [name for name in labels if contents[name] in texts and not names_an_annotation(name)]
    found = found or [
        name for name in labels if contents[name] is Content.NUMBER and (len(labels) == 1 or names_a_key(name))
    ]
    unique = [name for name in found if (each := Labels.of(labels[name])).size == length and not each.blank.any()]
    if unique:
        return (max(unique, key=lambda name: (names_a_key(name), not names_a_name(name))),)
    if length == 1:
        return ()
    raise InvalidInputError(
        f"the table has a column for each date, but no one column tells its rows apart; with id_column, name those "
        f"that do{f' among {listed(labels)}' if labels else ''}, or nothing (id_column=) to combine the rows",
        code="ambiguous_column",
        option="id_column",
    )


def _repeated(column: Column, rows: Ints) -> Column:
    """Text is repeated as a dictionary, so that a long id is not copied for each date."""
    if isinstance(column, list):
        column = as_text(column)
    if not isinstance(column.type, pa.UuidType) and (is_text(value_type(column)) or is_binary(value_type(column))):
        values, codes = distinct(column)
        return pa.DictionaryArray.from_arrays(codes[rows], values)
    return column if pa.types.is_nested(column.type) else column.take(rows)


def _interleaved(columns: list[Column], order: Ints) -> Column:
    if any(isinstance(column, list) for column in columns):
        values = [value for column in columns for value in (column if isinstance(column, list) else _as_json(column))]
        return [values[row] for row in with_checkpoints(order.tolist())]
    if all(is_number(value_type(column)) or pa.types.is_null(column.type) for column in columns):
        return stacked([plain(column).cast(pa.float64(), safe=False) for column in columns]).take(order)
    pairs = [distinct(column if is_text(value_type(column)) else as_text(_as_json(column))) for column in columns]
    starts = np.cumsum([0, *(len(values) for values, _ in pairs)])
    codes = np.concatenate([start + rows for start, (_, rows) in zip(starts, pairs, strict=False)])
    return pa.DictionaryArray.from_arrays(codes[order], pa.concat_arrays([values for values, _ in pairs]))


def _as_json(column: Column) -> list[object]:
    return [cell(column, row) for row in with_checkpoints(range(len(column)))]
