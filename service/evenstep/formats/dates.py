"""Dates as people spell them. Only a column's distinct dates come here, so plain Python is fast enough."""

import re
from datetime import date
from itertools import pairwise

from evenstep.errors import InvalidInputError, quote
from evenstep.formats.checkpoints import with_checkpoints

_MONTHS = "january february march april may june july august september october november december".split()  # noqa: SIM905
_MONTH_NUMBERS = {name[:length]: number for number, name in enumerate(_MONTHS, 1) for length in (3, 4, len(name))}
_MONTH = f"(?:{'|'.join(_MONTH_NUMBERS)})"
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? +)?"
_DAY = r"(?P<day>\d\d?)(?:st|nd|rd|th)?"
_YEAR = r"(?P<year>\d{4}|\d\d)"
_SPELLINGS = (
    rf"(?P<year>\d{{4}})[-/. ] ?(?P<month>\d\d?|{_MONTH})[-/. ] ?(?P<day>\d\d?)\.?",
    rf"(?P<first>\d\d?)(?P<mark>[-/.]) ?(?P<second>\d\d?)[-/.] ?{_YEAR}",
    rf"{_DAY}\.?[-/ ]?(?P<month>{_MONTH})\.?,?[-/ ]?{_YEAR}",
    rf"(?P<month>{_MONTH})\.?[-/ ]{_DAY},?[-/ ]{_YEAR}",
    rf"(?P<year>\d{{4}})[-/ ](?P<month>\d\d?|{_MONTH})",
    rf"(?P<month>\d\d?|{_MONTH})[-/ ](?P<year>\d{{4}})",
    r"(?P<year>\d{4})[- ]?q(?P<quarter>[1-4])",
    r"q(?P<quarter>[1-4])[- ](?P<year>\d{4})",
    r"(?P<year>\d{4})-?w(?P<week>\d\d)",
)
_DAY_OF_YEAR = r"(?P<year>\d{4})-d(?P<ordinal>\d{1,3})"  # as `time_parts` joins a year and its day
_SHORT_MONTH = rf"(?P<month>{_MONTH})[-'](?P<year>\d\d)"
_LOOSE_SPELLINGS = (_SHORT_MONTH, r"(?P<year>\d{4})[- ]?m(?P<month>\d\d?)", r"(?P<year>\d{4}) \[yr\d{4}\]")
_PATTERNS = [re.compile(_WEEKDAY + spelling, re.ASCII) for spelling in (*_SPELLINGS, _DAY_OF_YEAR, *_LOOSE_SPELLINGS)]
LOOSE_PERIOD = "|".join(re.sub(r"\?P<\w+>", "?:", spelling) for spelling in _LOOSE_SPELLINGS)
"""Periods such as Jan-26, which are also names of contracts. They are the time only if nothing else is."""
DATE = _WEEKDAY + "(?:" + "|".join(re.sub(r"\?P<\w+>", "?:", spelling) for spelling in _SPELLINGS) + ")"

_EPOCH = date(1970, 1, 1).toordinal()
_FIRST_SHORT_YEAR = 1940


def days_since_epoch(texts: list[str], dayfirst: bool | None) -> list[int | None]:
    """None for text that is no date. The order of day and month is inferred from all the dates together."""
    found = [
        next(filter(None, (pattern.fullmatch(text) for pattern in _PATTERNS)), None) for text in with_checkpoints(texts)
    ]
    _refuse_days_without_year([match for match in found if match and match.re.pattern.endswith(_SHORT_MONTH)])
    if dayfirst is None:
        dayfirst = _infer_dayfirst([match for match in found if match and "first" in match.re.groupindex])
    return [match and _days(match.groupdict(), dayfirst) for match in with_checkpoints(found)]


def _refuse_days_without_year(dates: list[re.Match[str]]) -> None:
    """Jan-26 is a month if the next date is mostly in another month."""
    if 2 * sum(one["month"] == following["month"] for one, following in pairwise(dates)) >= max(len(dates) - 1, 1):
        raise InvalidInputError(
            f"{quote(dates[0][0])} could be a month or a day; write the year with four digits", code="ambiguous_time"
        )


def _infer_dayfirst(dates: list[re.Match[str]]) -> bool:
    for match in dates:
        if match["mark"] == "-" and len(match["year"]) == 2:
            raise InvalidInputError(
                f"{quote(match[0])} could start with its year; if it ends with it, set dayfirst",
                code="ambiguous_time",
                option="dayfirst",
            )
    day_first = next(
        (m[0] for m in with_checkpoints(dates) if int(m["first"]) > 12 and _days(m.groupdict(), True) is not None), None
    )
    day_second = next(
        (m[0] for m in with_checkpoints(dates) if int(m["second"]) > 12 and _days(m.groupdict(), False) is not None),
        None,
    )
    if day_first and day_second:
        raise InvalidInputError(
            f"{quote(day_first)} has its day first but {quote(day_second)} its month; mend one, or set dayfirst",
            code="ambiguous_time",
            option="dayfirst",
        )
    unclear = next(
        (m[0] for m in with_checkpoints(dates) if int(m["first"]) != int(m["second"]) and _is_date_both_ways(m)), None
    )
    if unclear and not (day_first or day_second):
        raise InvalidInputError(
            f"{quote(unclear)} could have its day or its month first; set dayfirst=true or false",
            code="ambiguous_time",
            option="dayfirst",
        )
    return bool(day_first)


def _is_date_both_ways(match: re.Match[str]) -> bool:
    return all(_days(match.groupdict(), dayfirst) is not None for dayfirst in (True, False))


def _days(parts: dict[str, str], dayfirst: bool) -> int | None:
    year = int(parts["year"])
    month = parts.get("month", "1")
    day = parts.get("day", "1")
    if len(parts["year"]) == 2:
        year = _FIRST_SHORT_YEAR + (year - _FIRST_SHORT_YEAR) % 100
    if "first" in parts:
        day, month = (parts["first"], parts["second"]) if dayfirst else (parts["second"], parts["first"])
    try:
        if "ordinal" in parts:
            ordinal = date(year, 1, 1).toordinal() + int(parts["ordinal"]) - 1
            return ordinal - _EPOCH if date.fromordinal(ordinal).year == year else None
        if "week" in parts:
            return date.fromisocalendar(year, int(parts["week"]), 1).toordinal() - _EPOCH
        number = 3 * int(parts["quarter"]) - 2 if "quarter" in parts else _MONTH_NUMBERS.get(month) or int(month)
        return date(year, number, int(day)).toordinal() - _EPOCH
    except ValueError:
        return None
