"""The few rows of a table that show how its columns are written.

The readers infer some things from a whole column: the order of day and month, the decimal mark, whether hours count
from 0 or 1, whether digits are dates, and the zone of local midnights. Every output partition reads all tables'
evidence before its own rows, so each infers what one reader of all the rows would.
"""

import re
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from evenstep.core.arrays import Ints
from evenstep.core.instants import DAY
from evenstep.core.options import Options
from evenstep.formats.columns import Column, cast, distinct, is_number, is_text, matches, plain, replaced, to_mask
from evenstep.formats.roles import Roles
from evenstep.formats.stated_zones import zone_in_name
from evenstep.formats.typed_times import from_typed

_SPREAD_ROWS = 32
_SAMPLED_NUMBERS = 4096
_FEW_TIMES = 64
_MOST_HOURS = 26
_DAY_START = r"[^:]*(?:0[01]:00[:.,0]*(?: ?[a-zA-Z+-].*)?)?"
_MAY_STATE_ZONE = r".*(?:01:00|:.*[a-zA-Z+-]).*"
_CLOCK_OR_EPOCH = r"\d\d?:\d\d[:.,\d]*|\d{9,}[.,\d]*"
_ISO_TYPES = (pa.timestamp("ns"), pa.timestamp("ns", "UTC"))


def evidence_rows(table: pa.Table, roles: Roles, options: Options) -> Ints:
    """In order, and starting with the table's first two."""
    rows = [np.arange(min(len(table), 2)), _spread(len(table), _SPREAD_ROWS)]
    for name in roles.time:
        rows.extend(_time_rows(name, table[name], is_part=len(roles.time) > 1))
    if len(roles.time) > 1 and options.zone != "UTC":
        rows.extend(_hour_rows([table[name] for name in roles.time]))
    rows.extend(_number_rows(table[name]) for name in roles.values if _holds_text(table[name]))
    return np.unique(np.concatenate(rows))


def _holds_text(column: Column) -> bool:
    return is_text(getattr(column.type, "value_type", column.type))


def _spread(length: int, count: int) -> Ints:
    return np.linspace(0, length - 1, min(length, count)).astype(np.int64)


def keys_of(columns: list[Column], length: int) -> tuple[Ints, int]:
    """A number for each row that tells its values in these columns, and a bound on those numbers."""
    if not columns:
        return np.zeros(length, np.int64), 1
    values, keys = _distinct(columns[0])
    for column in columns[1:]:
        others, codes = _distinct(column)
        values, keys = distinct(pa.array(keys * len(others) + codes))
    return keys, len(values)


def _distinct(column: Column) -> tuple[pa.Array, Ints]:
    return distinct(column.cast(pa.binary(16)) if isinstance(column.type, pa.UuidType) else column)


def first_of_each(codes: Ints, count: int) -> Ints:
    """The first row of each code, of those below `count` that occur."""
    first = np.full(count, -1)
    first[codes[::-1]] = np.arange(len(codes))[::-1]
    return first[first >= 0]


def one_of_each(column: Column) -> Ints:
    """The first row of each distinct value."""
    return first_of_each(*keys_of([column], len(column)))


def _time_rows(name: str, column: Column, *, is_part: bool) -> Iterator[Ints]:
    if _holds_text(column):
        yield from _text_time_rows(column)
    elif is_number(column.type):
        yield _extreme_rows(column)
        if is_part and len(rows := one_of_each(column)) <= _FEW_TIMES:
            yield rows
    elif pa.types.is_timestamp(column.type) and zone_in_name(name):
        yield np.flatnonzero(from_typed(column).ns % DAY)[:1]


def _extreme_rows(numbers: Column) -> Ints:
    rows = np.array([pc.index(numbers, extreme).as_py() for extreme in pc.min_max(numbers).values()])
    return np.asarray(rows[rows >= 0])


def _text_time_rows(column: Column) -> Iterator[Ints]:
    if not pa.types.is_dictionary(column.type):
        # Nothing is inferred from plain ISO 8601 but whether all of it is at the start of a day.
        sampled = column.take(_spread(len(column), _SPREAD_ROWS)).combine_chunks()
        if not matches(sampled, _DAY_START).all() and any(cast(column, kind) is not None for kind in _ISO_TYPES):
            return
        if len(str(column[0].as_py())) > 2 and (numbers := cast(column, pa.float64())) is not None:
            yield _extreme_rows(numbers)
            return
    values, codes = distinct(column)
    rows = first_of_each(codes, len(values))
    texts = values.take(codes[rows]).fill_null("")
    starts_day = matches(texts, _DAY_START)
    if len(rows) <= _FEW_TIMES or (starts_day.all() and matches(texts, _MAY_STATE_ZONE).any()):
        yield rows
        return
    yield rows[~starts_day][:1]
    dates = replaced(texts, _CLOCK_OR_EPOCH, "")
    firsts = one_of_each(dates)
    shapes = [re.sub(r"\d{1,9}", _number_class, date) for date in dates.take(firsts).to_pylist()]
    yield rows[firsts[one_of_each(pa.array(shapes, pa.string()))]]


def _number_class(digits: re.Match[str]) -> str:
    """Whether the number could be a month, only a day, or neither."""
    return "m" if int(digits[0]) <= 12 else "d" if int(digits[0]) <= 31 else "n" * len(digits[0])


def _hour_rows(parts: list[Column]) -> Iterator[Ints]:
    """Each date and hour number, since a day on which the clock changes is read by how many numbers it has."""
    if len(distinct(parts[-1])[0]) <= _MOST_HOURS:
        yield first_of_each(*keys_of(parts, len(parts[0])))


def _number_rows(column: Column) -> Ints:
    """One row for each arrangement of digits and marks in a sample, and in a sample of the rows with a comma."""
    if pa.types.is_dictionary(column.type):
        column = plain(column)
    commas = np.flatnonzero(to_mask(pc.match_substring(column, ",")))
    rows = np.concatenate([_spread(len(column), _SAMPLED_NUMBERS), commas[_spread(len(commas), _SAMPLED_NUMBERS)]])
    shapes = replaced(column.take(rows).combine_chunks(), r"\B\d|[1-9]", "9")  # a leading 0 rules out thousands
    return np.asarray(rows[one_of_each(shapes)])
