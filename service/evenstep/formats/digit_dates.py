"""Numbers in a time column that are not epoch numbers: dates such as 20260131, years, and spreadsheets' days."""

import re
from functools import lru_cache
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from evenstep.core.arrays import Ints
from evenstep.core.instants import SECOND
from evenstep.core.names import fold
from evenstep.errors import InvalidInputError, quote
from evenstep.formats.column_names import time_part
from evenstep.formats.columns import Column, is_text, matches
from evenstep.formats.time_text import DIGIT_DATE, DIGIT_HOUR, DIGIT_MONTH

_YEAR = r"(?:1[7-9]|2[01])\d\d"
_PERIOD = f"{DIGIT_DATE}|{DIGIT_HOUR}|{DIGIT_MONTH}|{_YEAR}"
_TIME_OPTIONS = ("start", "end", "since", "origin")
_SPREADSHEET_DAYS = (10_000, 80_000)  # 1927 to 2119
_LONGEST_OTHER_DATE = 7
_DECIMAL_YEAR = rf"{_YEAR}(?:\.\d+)?"
_DATE_NAME = r"date(?!time)|datum|day|^ds$"


class _Form(NamedTuple):
    """A way to write dates in digits that is not read."""

    names: str
    """A pattern found in the column's name."""
    pattern: str
    meaning: str
    better: str


_WEEKS = _Form("week|wk", r"(?:19|20)\d\d(?:0[1-9]|[1-4]\d|5[0-3])", "a year and a week", "2026-W05")
_OTHER_DATES = (
    _Form(_DATE_NAME, r"(?:19|20)\d\d(?:[0-2]\d\d|3[0-6]\d)", "a year and a day of it", "2026-01-31"),
    _Form(_DATE_NAME, r"\d\d(?:0[1-9]|1[0-2])(?:0[1-9]|[12]\d|3[01])", "a date with a two-digit year", "2026-01-31"),
    _Form(r"^time$|date|year", _DECIMAL_YEAR, "a decimal year", "2026-01-31"),
)


@lru_cache(maxsize=256)
def _patterns(name: str, as_text: bool) -> tuple[re.Pattern[str], str | None]:
    """What every value must match, and what at least one must. A name such as "timestamp" speaks for epoch numbers."""
    if name in _TIME_OPTIONS:
        return re.compile(DIGIT_DATE), None
    if time_part(name) == "year":
        return re.compile(rf"{_PERIOD}|-?\d{{1,4}}(?:\.\d+)?"), None
    if name == "timestamps" and not as_text:
        return re.compile(f"{DIGIT_DATE}|{DIGIT_HOUR}"), None
    if "timestamp" in fold(name) and name != "timestamps":
        return re.compile(rf"{DIGIT_DATE}|{DIGIT_HOUR}|(?:19|20)\d\d"), None
    # Years beyond the supported ones are years too, and are refused as such.
    return re.compile(rf"{_PERIOD}|1\d{{3}}|22\d\d"), _PERIOD


def is_digit_dates(name: str, column: Column) -> bool:
    """Whether every value reads as a date, where as epoch numbers they would fall in the 1970s or 2030s.

    Refuses the dates in digits that are not read, which would pass for months or for seconds in January 1970.
    """
    first = str(column[0].as_py()).removesuffix(".0")
    if len(first.partition(".")[0]) > _LONGEST_OTHER_DATE:
        return _are_known_dates(name, column, first)
    _refuse_other_dates(name, column, first, (_WEEKS,))
    if _are_known_dates(name, column, first):
        return True
    _refuse_other_dates(name, column, first, _OTHER_DATES)
    return False


def _are_known_dates(name: str, column: Column, first: str) -> bool:
    every, some = _patterns(name[:100], is_text(column.type))
    if not every.fullmatch(first):
        return False
    texts = pc.unique(column.drop_null()).cast(pa.string())
    if len(texts) == 1 and len(first) == 10 and "timestamp" in fold(name):
        return False  # one epoch second in a hundred of the early 2030s looks like a date and hour
    if not matches(texts, rf"(?:{every.pattern})(?:\.0)?").all():
        return False
    return some is None or bool(matches(texts, rf"(?:{some})(?:\.0)?").any())


def _refuse_other_dates(name: str, column: Column, first: str, forms: tuple[_Form, ...]) -> None:
    for names, pattern, meaning, better in forms:
        if not re.fullmatch(pattern, first) or not re.search(names, fold(name[:100])):
            continue
        texts = pc.unique(column.drop_null()).cast(pa.string())
        if matches(texts, pattern).all():
            raise InvalidInputError(
                f"{quote(first)} in column {quote(name)} looks like {meaning}; write it like {better}, "
                "or set time_unit if these are epoch numbers",
                code="ambiguous_time",
                column=name,
                option="time_unit",
            )


def refuse_spreadsheet_numbers(name: str, texts: pa.Array, ns: Ints) -> None:
    if _SPREADSHEET_DAYS[0] <= ns.min() / SECOND and ns.max() / SECOND < _SPREADSHEET_DAYS[1]:
        cause = (
            "a spreadsheet's serial day number; format the column as dates, or set time_unit if these are epoch numbers"
        )
    elif matches(texts, r"\d[.,]\d{1,5}e\+\d\d").all():
        cause = "an epoch number that a spreadsheet has rounded; save it in full, or set time_unit"
    else:
        return
    raise InvalidInputError(
        f"{quote(texts[0].as_py())} in column {quote(name)} looks like {cause}",
        code="ambiguous_time",
        column=name,
        option="time_unit",
    )
