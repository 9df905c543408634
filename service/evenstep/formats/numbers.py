"""Value columns to float64. What is missing becomes NaN or stays infinite; what is unclear is refused."""

import contextlib
import math
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from evenstep.core.arrays import Floats, Ints, Mask
from evenstep.core.options import Options
from evenstep.errors import InvalidInputError, quote
from evenstep.formats.columns import (
    Column,
    as_text,
    cast,
    cell,
    distinct,
    is_number,
    is_text,
    matches,
    plain,
    tidy,
    to_mask,
    to_numpy,
    trim,
    value_type,
)
from evenstep.formats.number_text import AMOUNT, MARKS, MISSING, STATES, STYLES, is_missing, with_leading_minus
from evenstep.formats.rows import Rows

_JSON_NUMBERS = list[float | None]
_COMMONEST_MISSING = ["", "NA", "N/A", "null", "unavailable", "unknown"]
_NO_READING = f"{MISSING}|{MARKS}"
# How a value is written. Each unit has a form of its own, from _FIRST_UNIT on.
_PLAIN, _STATE, _FIRST_UNIT = range(3)
_NO_FORM = np.iinfo(np.int64).max


def read_numbers(
    columns: dict[str, Column], rows: Rows, options: Options, *, semicolons: bool = False, hint: str = ""
) -> dict[str, Floats]:
    """`semicolons` separate the fields of files from places that write a decimal comma, so there 1.234 is unclear."""
    numbers: dict[str, Floats] = {}
    texts: dict[str, Column] = {}
    for name, column in columns.items():
        if isinstance(column, list):
            column = _from_json(name, column, rows, options)
        if isinstance(column, np.ndarray):
            numbers[name] = column.astype(np.float64, copy=False)
        elif is_text(kind := value_type(column)):
            texts[name] = column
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
        return {name: _without_missing(numbers[name], options.missing_values) for name in columns}
    return {name: numbers[name] for name in columns}


def _without_missing(numbers: Floats, missing_values: tuple[str, ...]) -> Floats:
    codes = []
    for text in missing_values:
        with contextlib.suppress(ValueError):
            codes.append(float(text))
    with np.errstate(over="ignore"):  # a code such as -999.9 may have been stored as a float32
        rounded = np.array(codes).astype(np.float32)
    return np.where(
        np.isin(numbers, [*codes, *rounded[rounded % 1 != 0], *rounded[abs(rounded) > 1e19]]), np.nan, numbers
    )


def _to_floats(column: Column) -> Floats:
    if pa.types.is_decimal(column.type):  # Arrow's direct cast can miss the nearest float
        column = column.cast(pa.large_string())
    return np.asarray(to_numpy(column.cast(pa.float64(), safe=False)), np.float64)


def plain_numbers(values: list[Any]) -> Floats | None:
    """None unless every value is a number or null. NumPy alone would take `true` and "2" as well."""
    try:
        return np.array(msgspec.convert(values, _JSON_NUMBERS), np.float64)
    except msgspec.ValidationError:
        return None


def _from_json(name: str, values: list[Any], rows: Rows, options: Options) -> Floats | pa.Array:
    if (numbers := plain_numbers(values)) is not None:
        return numbers
    if set(map(type, values)) <= {str, type(None)}:
        return pa.array(values, pa.large_string())
    # Among true numbers, the only text allowed is a word for a state or for "missing".
    typed = np.array([type(value) in (int, float) for value in values])
    texts = tidy(as_text([None if type(value) in (int, float) else value for value in values]))
    states = _states(texts)
    missing = is_missing(texts, options.missing_values, _NO_READING)
    states[missing] = np.nan
    largest = float(np.finfo(np.float64).max)
    numbers = np.array([v if type(v) in (int, float) and abs(v) <= largest else math.nan for v in values], np.float64)
    forms = np.select([np.isfinite(numbers), states == states], [_PLAIN, _STATE], _NO_FORM)
    _reject(name, values, rows, ~missing & (states != states), forms, "")
    return np.where(typed, numbers, states)


def _states(texts: pa.Array) -> Floats:
    """1 or 0 for a word such as on or off, else NaN."""
    found = pc.index_in(texts, pa.array(list(STATES), texts.type))
    return np.array(to_numpy(pa.array(STATES.values()).take(found)))


def _reject(name: str, column: Column, rows: Rows, unreadable: Mask, forms: Ints | None, hint: str) -> None:
    """A series holds plain numbers, or states, or amounts in one unit."""
    mixed = np.zeros_like(unreadable)
    if forms is not None:
        series = rows.series()
        least = np.full(len(rows.ids), _NO_FORM)
        np.minimum.at(least, series, forms)
        mixed = (forms != _NO_FORM) & (forms != least[series])

    def cause(row: int) -> str:
        place = f"{quote(cell(column, row))} in column {quote(name)}"
        if forms is not None and mixed[row] and forms[row] >= _FIRST_UNIT:
            return f"{place} is not in the unit of the series' other values"
        return f"{place} is not a number; if it means no reading, add it to missing_values{hint}"

    rows.reject(unreadable | mixed, cause, "invalid_number", name)


def _read_clean(texts: dict[str, Column], options: Options) -> dict[str, Floats] | None:
    """The usual case: plain numbers and the commonest words for missing."""
    numbers = {}
    for name, column in texts.items():
        if pa.types.is_dictionary(column.type) or pa.types.is_string_view(column.type):
            return None
        parsed = cast(column, pa.float64())
        if parsed is None:
            missing = pc.is_in(column, pa.array([*_COMMONEST_MISSING, *options.missing_values], column.type))
            parsed = cast(pc.if_else(missing, pa.scalar(None, column.type), column), pa.float64())
        if parsed is None:
            return None
        numbers[name] = to_numpy(parsed)
    return numbers


class _Spellings:
    """One column's distinct texts: the form of each, and which decimal mark it fits."""

    def __init__(self, column: Column, missing_values: tuple[str, ...]) -> None:
        values, self.rows = distinct(column)
        self.texts = with_leading_minus(tidy(values))
        self.missing = is_missing(self.texts, missing_values, _NO_READING)
        self.states = np.where(self.missing, np.nan, _states(self.texts))
        self.forms = np.where(self.states == self.states, _STATE, _PLAIN)
        point, comma = self._fit()
        if not (point | comma).any():
            self._strip_units(values)
            point, comma = self._fit()
        self.fits = {"point": point, "comma": comma}
        self.forms[~(point | comma) & (self.forms != _STATE)] = _NO_FORM
        self.votes = {"point": int((point & ~comma)[self.rows].sum()), "comma": int((comma & ~point)[self.rows].sum())}
        self.unclear = {sign: point & comma & to_mask(pc.match_substring(self.texts, sign)) for sign in ".,"}

    def _fit(self) -> list[Mask]:
        return [matches(self.texts, pattern) & ~self.missing for pattern in STYLES.values()]

    def _strip_units(self, values: pa.Array) -> None:
        parts = pc.extract_regex(trim(values), f"(?i)^{AMOUNT}$")  # in the case as written: mW is not MW
        sign, before, number, after, close = (part.fill_null("") for part in parts.flatten())
        nothing = pa.scalar("", sign.type)
        units = pc.binary_join_element_wise(before, after, nothing)
        found = to_mask(pc.not_equal(units, "")) & (to_mask(pc.equal(sign, "(")) == to_mask(pc.equal(close, ")")))
        signed = pc.binary_join_element_wise(pc.replace_substring(sign, "(", "-"), pc.ascii_lower(number), nothing)
        self.texts = pc.if_else(pa.array(found), signed, self.texts)
        self.forms[found] = _FIRST_UNIT + distinct(units)[1][found]

    def read(self, mark: str) -> tuple[Floats, Mask, Ints | None]:
        """Each row's number, whether it is unreadable, and its form if there are several."""
        texts = pc.if_else(pa.array(self.fits[mark]), self.texts, pa.scalar(None, self.texts.type))
        texts = pc.replace_substring_regex(texts, "[ '\u2019,]" if mark == "point" else "[ '\u2019.]", "")
        is_state = self.forms == _STATE
        numbers = np.where(is_state, self.states, to_numpy(pc.replace_substring(texts, ",", ".").cast(pa.float64())))
        forms = self.forms[self.forms != _NO_FORM]
        unreadable = ~(self.fits[mark] | self.missing | is_state)
        return numbers[self.rows], unreadable[self.rows], self.forms[self.rows] if (forms != forms[:1]).any() else None


def _read_styled(
    texts: dict[str, Column], rows: Rows, options: Options, semicolons: bool, hint: str
) -> dict[str, Floats]:
    spellings = {name: _Spellings(column, options.missing_values) for name, column in texts.items()}
    proven = {mark for each in spellings.values() for mark, votes in each.votes.items() if votes}
    numbers = {}
    for name, each in spellings.items():
        mark = options.decimal or _decimal_mark(each, proven, semicolons)
        if mark is None:
            row = int((each.unclear["."] | each.unclear[","])[each.rows].argmax())
            raise InvalidInputError(
                f"row {rows.number(row)}: {quote(cell(texts[name], row))} in column {quote(name)} could hold a decimal "
                "mark or a thousands separator; set decimal=point or decimal=comma",
                code="ambiguous_number",
                row=rows.number(row),
                column=name,
                option="decimal",
            )
        numbers[name], unreadable, forms = each.read(mark)
        _reject(name, texts[name], rows, unreadable, forms, hint)
    return numbers


def _decimal_mark(column: _Spellings, proven_in_file: set[str], semicolons: bool) -> str | None:
    """By the column's own evidence, then the other columns', then custom. None if it matters and is unclear."""
    if any(column.votes.values()):
        return max(column.votes, key=column.votes.__getitem__)
    if len(proven_in_file) == 1:
        return next(iter(proven_in_file))
    if not column.unclear["."].any() and not column.unclear[","].any():
        return "point"
    if proven_in_file or column.unclear["." if semicolons else ","].any():
        return None
    return "comma" if semicolons else "point"
