"""Value columns to float64. What is missing becomes NaN or stays infinite; what is unclear is refused."""

import contextlib
import math
from collections.abc import Iterator
from itertools import islice
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from evenstep.core.arrays import Floats, Ints, Mask
from evenstep.core.budget import charge, checkpoint
from evenstep.core.names import fold
from evenstep.core.options import Options
from evenstep.errors import InvalidInputError, quote
from evenstep.formats.checkpoints import with_checkpoints
from evenstep.formats.columns import (
    Column,
    as_text,
    cast,
    cell,
    distinct,
    is_number,
    is_text,
    plain,
    stacked,
    tidy,
    to_numpy,
    value_type,
)
from evenstep.formats.number_text import is_missing
from evenstep.formats.rows import Rows
from evenstep.formats.spelled_numbers import (
    FIRST_UNIT,
    NO_FORM,
    NO_READING,
    PLAIN,
    STATE,
    SpelledColumn,
    spelled_columns,
    states_of,
)

_COMMONEST_MISSING = ["", "NA", "N/A", "null", "unavailable", "unknown"]
_COVARIATE_HINT = "; a covariate holds numbers, or yes and no, so give each category a column of its own"
_ROWS_A_GROUP = 2**13
_MOST_COLUMNS_A_GROUP = 128
_FEW_CODES = 16
_BYTES_PER_MIXED_VALUE = 100
_BYTES_PER_SPELLED_ROW = 24


class _JsonNumbers(msgspec.Struct, array_like=True, gc=False):
    """msgspec keeps what it learns of a struct's types, but studies a bare `list[...]` on every call."""

    values: list[float | None]


def read_numbers(
    columns: dict[str, Column], rows: Rows, options: Options, *, semicolons: bool = False, hint: str = ""
) -> dict[str, Floats]:
    """`semicolons` separate the fields of files from places that write a decimal comma, so there 1.234 is unclear."""
    numbers: dict[str, Floats] = {}
    texts: dict[str, Column] = {}
    for name, column in columns.items():
        checkpoint()
        if isinstance(column, list):
            column = _from_json(name, column, rows, options)
        if isinstance(column, np.ndarray):
            numbers[name] = column.astype(np.float64, copy=False)
        elif is_text(kind := value_type(column)):
            texts[name] = _with_whole_words(column) if _is_covariate(name, options) else column
        elif is_number(kind) or pa.types.is_null(kind) or pa.types.is_boolean(kind):
            numbers[name] = _to_floats(plain(column))
        else:
            raise InvalidInputError(
                f"column {quote(name)} holds {str(kind)[:80]}, not numbers", code="invalid_number", column=name
            )
    if texts:
        has_points = options.decimal == "point" or not (options.decimal or semicolons)
        clean = _read_clean(texts, options) if has_points else None
        numbers |= clean or _read_styled(texts, rows, options, semicolons, hint)
    if options.missing_values:
        codes = _missing_codes(options.missing_values)
        return {name: _without_missing(numbers[name], codes) for name in columns}
    return {name: numbers[name] for name in columns}


def _is_covariate(name: str, options: Options) -> bool:
    return any(fold(name) == fold(each) for each in options.covariates)


def _with_whole_words(column: Column) -> Column:
    """Y and N are yes and no in a covariate. In a column of no stated role they might be labels."""
    texts, rows = distinct(column)
    for word in ("yes", "no"):
        texts = pc.replace_substring_regex(texts.cast(pa.large_string()), rf"(?i)^\s*{word[0]}\s*$", word)
    return pa.DictionaryArray.from_arrays(rows, texts)


def _missing_codes(missing_values: tuple[str, ...]) -> Floats:
    """Those that are numbers, in order."""
    codes = []
    for text in with_checkpoints(missing_values):
        with contextlib.suppress(ValueError):
            codes.append(float(text))
    with np.errstate(over="ignore"):  # a code such as -999.9 may have been stored as a float32
        rounded = np.array(codes).astype(np.float32)
    return np.unique(np.concatenate([codes, rounded[rounded % 1 != 0], rounded[abs(rounded) > 1e19]]))


def _without_missing(numbers: Floats, codes: Floats) -> Floats:
    checkpoint()
    if len(codes) <= _FEW_CODES:
        return np.where(np.isin(numbers, codes), np.nan, numbers)
    # `isin` would sort the codes again for each column.
    return np.where(codes.take(codes.searchsorted(numbers), mode="clip") == numbers, np.nan, numbers)


def _to_floats(column: Column) -> Floats:
    if pa.types.is_decimal(column.type):  # Arrow's direct cast can miss the nearest float
        column = column.cast(pa.large_string())
    return np.asarray(to_numpy(column.cast(pa.float64(), safe=False)), np.float64)


def plain_numbers(values: list[Any]) -> Floats | None:
    """None unless every value is a number or null. NumPy alone would take `true` and "2" as well."""
    try:
        return np.fromiter(msgspec.convert((values,), _JsonNumbers).values, np.float64, len(values))
    except msgspec.ValidationError:
        return None


def _from_json(name: str, values: list[Any], rows: Rows, options: Options) -> Floats | pa.Array:
    if (numbers := plain_numbers(values)) is not None:
        return numbers
    if set(map(type, values)) <= {str, type(None)}:
        return pa.array(values, pa.large_string())
    # Among true numbers, the only text allowed is a word for a state or for "missing".
    charge(_BYTES_PER_MIXED_VALUE * len(values))
    typed = np.array([type(value) in (int, float) for value in with_checkpoints(values)])
    texts = tidy(as_text([None if type(value) in (int, float) else value for value in with_checkpoints(values)]))
    states = states_of(texts)
    missing = is_missing(texts, options.missing_values, NO_READING)
    states[missing] = np.nan
    largest = float(np.finfo(np.float64).max)
    numbers = np.array(
        [v if type(v) in (int, float) and abs(v) <= largest else math.nan for v in with_checkpoints(values)], np.float64
    )
    forms = np.select([np.isfinite(numbers), states == states], [PLAIN, STATE], NO_FORM)
    _reject(name, values, rows, ~missing & (states != states), forms, "")
    return np.where(typed, numbers, states)


def _reject(name: str, column: Column, rows: Rows, unreadable: Mask, forms: Ints | None, hint: str) -> None:
    """A series holds plain numbers, or states, or amounts in one unit."""
    mixed = np.zeros_like(unreadable)
    if forms is not None:
        series = rows.series()
        least = np.full(len(rows.ids), NO_FORM)
        np.minimum.at(least, series, forms)
        mixed = (forms != NO_FORM) & (forms != least[series])

    def cause(row: int) -> str:
        place = f"{quote(cell(column, row))} in column {quote(name)}"
        if forms is not None and mixed[row] and forms[row] >= FIRST_UNIT:
            return f"{place} is not in the unit of the series' other values"
        return f"{place} is not a number; if it means no reading, add it to missing_values{hint}"

    rows.reject(unreadable | mixed, cause, "invalid_number", name)


def _groups(columns: dict[str, Column]) -> Iterator[dict[str, Column]]:
    """Short columns are read several at a time, so that they share the fixed costs."""
    size = max(1, _ROWS_A_GROUP // max(1, len(next(iter(columns.values())))))
    items = iter(columns.items())
    while group := dict(islice(items, min(size, _MOST_COLUMNS_A_GROUP))):
        yield group


def _read_clean(texts: dict[str, Column], options: Options) -> dict[str, Floats] | None:
    """The usual case: plain numbers and the commonest words for missing."""
    if any(pa.types.is_dictionary(column.type) or pa.types.is_string_view(column.type) for column in texts.values()):
        return None
    numbers: dict[str, Floats] = {}
    for group in _groups(texts):
        column, *others = group.values()
        if others:
            column = stacked([each if each.type == column.type else each.cast(column.type) for each in group.values()])
        parsed = cast(column, pa.float64())
        if parsed is None:
            missing = pc.is_in(column, pa.array([*_COMMONEST_MISSING, *options.missing_values], column.type))
            parsed = cast(pc.if_else(missing, pa.scalar(None, column.type), column), pa.float64())
        if parsed is None:
            return None
        numbers.update(zip(group, to_numpy(parsed).reshape(len(group), -1), strict=True))
    return numbers


def _read_styled(
    texts: dict[str, Column], rows: Rows, options: Options, semicolons: bool, hint: str
) -> dict[str, Floats]:
    charge(_BYTES_PER_SPELLED_ROW * sum(map(len, texts.values())))
    spellings: dict[str, SpelledColumn] = {}
    for group in _groups(texts):
        spellings.update(zip(group, spelled_columns(list(group.values()), options.missing_values), strict=True))
    proven = {mark for each in spellings.values() for mark, votes in each.votes.items() if votes}
    numbers = {}
    for name, each in spellings.items():
        checkpoint()
        mark = options.decimal or _decimal_mark(each, proven, semicolons)
        if mark is None:
            row = int((each.unclear(".") | each.unclear(","))[each.rows].argmax())
            raise InvalidInputError(
                f"row {rows.number(row)}: {quote(cell(texts[name], row))} in column {quote(name)} could hold a decimal "
                "mark or a thousands separator; set decimal=point or decimal=comma",
                code="ambiguous_number",
                row=rows.number(row),
                column=name,
                option="decimal",
            )
        numbers[name], unreadable, forms = each.read(mark)
        _reject(name, texts[name], rows, unreadable, forms, _COVARIATE_HINT if _is_covariate(name, options) else hint)
    return numbers


def _decimal_mark(column: SpelledColumn, proven_in_file: set[str], semicolons: bool) -> str | None:
    """By the column's own evidence, then the other columns', then custom. None if it matters and is unclear."""
    if any(column.votes.values()):
        return max(column.votes, key=column.votes.__getitem__)
    if len(proven_in_file) == 1:
        return next(iter(proven_in_file))
    if not column.unclear(".").any() and not column.unclear(",").any():
        return "point"
    if proven_in_file or column.unclear("." if semicolons else ",").any():
        return None
    return "comma" if semicolons else "point"
