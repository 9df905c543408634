"""Value columns to float64. What is missing becomes NaN or stays infinite; what is unclear is refused."""

import math
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from evenstep.core.arrays import Floats, Mask
from evenstep.errors import InvalidInputError, quote
from evenstep.formats.columns import (
    Column,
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
    value_type,
)
from evenstep.formats.rows import Rows

MISSING = r"|null|#?n/a|na|unavailable|unknown|[+-]?(?:nan|inf|infinity)"


def _style(mark: str, separator: str) -> str:
    groups = "|".join(rf"(?:{between}\d{{3}})+" for between in (separator, " ", "'", "\u2019"))
    whole = rf"\d+|[1-9]\d{{0,2}}(?:{groups})"
    return rf"[+-]?(?:(?:{whole})(?:{mark}\d*)?|{mark}\d+)(?:e[+-]?\d+)?"


_STYLES = {"point": _style(r"\.", ","), "comma": _style(",", r"\.")}
NUMBER = "|".join(_STYLES.values())
_JSON_NUMBERS = list[float | None]


def read_numbers(
    columns: dict[str, Column], rows: Rows, decimal: str | None, *, semicolons: bool = False, hint: str = ""
) -> dict[str, Floats]:
    """`semicolons` separate the fields of files from places that write a decimal comma, so there 1.234 is unclear."""
    numbers: dict[str, Floats] = {}
    texts: dict[str, Column] = {}
    for name, column in columns.items():
        if isinstance(column, list):
            column = _from_json(name, column, rows)
        if isinstance(column, np.ndarray):
            numbers[name] = column
        elif is_text(value_type(column)):
            texts[name] = column
        elif is_number(value_type(column)) or pa.types.is_null(column.type):
            numbers[name] = _to_floats(plain(column))
        else:
            raise InvalidInputError(
                f"column {quote(name)} holds {value_type(column)}, not numbers", code="invalid_number", column=name
            )
    if texts:
        clean = _read_clean(texts) if decimal == "point" or not (decimal or semicolons) else None
        numbers |= clean or _read_styled(texts, rows, decimal, semicolons, hint)
    return {name: numbers[name] for name in columns}


def _to_floats(column: Column) -> Floats:
    if pa.types.is_decimal(column.type):  # Arrow's direct cast can miss the nearest float
        column = column.cast(pa.large_string())
    return np.asarray(to_numpy(column.cast(pa.float64(), safe=False)), np.float64)


def _not_a_number(name: str, column: Column, row: int) -> str:
    return f"{quote(cell(column, row))} in column {quote(name)} is not a number"


def plain_numbers(values: list[Any]) -> Floats | None:
    """None unless every value is a number or null. NumPy alone would take `true` and "2" as well."""
    try:
        return np.array(msgspec.convert(values, _JSON_NUMBERS), np.float64)
    except msgspec.ValidationError:
        return None


def _from_json(name: str, values: list[Any], rows: Rows) -> Floats | pa.Array:
    if (numbers := plain_numbers(values)) is not None:
        return numbers
    if set(map(type, values)) <= {str, type(None)}:
        return pa.array(values, pa.large_string())
    # Among true numbers, the only text allowed is a word for "missing".
    texts = pa.array([value if isinstance(value, str) else None for value in values], pa.large_string())
    bad = ~matches(tidy(texts), MISSING) | np.array([isinstance(value, bool | list | dict) for value in values])
    rows.reject(bad, lambda row: _not_a_number(name, values, row), "invalid_number", name)
    largest = float(np.finfo(np.float64).max)
    return np.array([v if type(v) in (int, float) and abs(v) <= largest else math.nan for v in values], np.float64)


def _read_clean(texts: dict[str, Column]) -> dict[str, Floats] | None:
    """The usual case: plain numbers and the commonest words for missing."""
    numbers = {}
    for name, column in texts.items():
        if pa.types.is_dictionary(column.type) or pa.types.is_string_view(column.type):
            return None
        parsed = cast(column, pa.float64())
        if parsed is None:
            missing = pc.is_in(column, pa.array(["", "NA", "N/A", "null", "unavailable", "unknown"], column.type))
            parsed = cast(pc.if_else(missing, pa.scalar(None, column.type), column), pa.float64())
        if parsed is None:
            return None
        numbers[name] = to_numpy(parsed)
    return numbers


class _Spellings:
    """One column's distinct texts, and which decimal mark each of them fits."""

    def __init__(self, column: Column) -> None:
        values, self.rows = distinct(column)
        self.texts = tidy(values)
        self.missing = matches(self.texts, MISSING)
        self.fits = {mark: matches(self.texts, pattern) for mark, pattern in _STYLES.items()}
        point, comma = self.fits.values()
        self.votes = {"point": int((point & ~comma)[self.rows].sum()), "comma": int((comma & ~point)[self.rows].sum())}
        self.unclear = {sign: point & comma & to_mask(pc.match_substring(self.texts, sign)) for sign in ".,"}

    def read(self, mark: str) -> tuple[Floats, Mask]:
        texts = pc.if_else(pa.array(self.fits[mark]), self.texts, pa.scalar(None, self.texts.type))
        texts = pc.replace_substring_regex(texts, "[ '\u2019,]" if mark == "point" else "[ '\u2019.]", "")
        numbers = to_numpy(pc.replace_substring(texts, ",", ".").cast(pa.float64()))
        return numbers[self.rows], ~(self.fits[mark] | self.missing)[self.rows]


def _read_styled(
    texts: dict[str, Column], rows: Rows, decimal: str | None, semicolons: bool, hint: str
) -> dict[str, Floats]:
    spellings = {name: _Spellings(column) for name, column in texts.items()}
    proven = {mark for each in spellings.values() for mark, votes in each.votes.items() if votes}
    numbers = {}
    for name, each in spellings.items():
        mark = decimal or _decimal_mark(each, proven, semicolons)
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
        numbers[name], bad = each.read(mark)
        rows.reject(bad, lambda row: _not_a_number(name, texts[name], row) + hint, "invalid_number", name)  # noqa: B023  (called at once)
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
