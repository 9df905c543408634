"""What a column's name says about its role."""

import re
from functools import lru_cache

from evenstep.core.names import fold

TIME_NAMES = frozenset({"timestamp", "time", "ds", "date", "datetime", "_time", "last_changed"})
ID_NAMES = frozenset({"id", "unique_id", "item_id", "series", "entity_id"})

_PARTS = {
    "year": r"year|yr|yyyy|yy|jahr",
    "quarter": r"quarter|qtr",
    "month": r"month|mo|mon|mm|mnth|monat",
    "week": r"week|wk",
    "day_of_year": r"doy|yday|day ?of ?year",
    "day": r"day|dy|dd|day ?of ?month",
    "hour_ending": r"he|(?:hour|hr) ?end(?:ing)?",
    "hour": r"(?:hour|hr|hh|stunde|heure|h?ora|hour ?of ?day|hour ?beginning)(?: (?:utc|gmt|local|[a-z]{1,2}[sde]t))?",
    "minute": r"minute|mi|mn",
    "second": r"second|sec|ss",
}
_find_part = re.compile("|".join(f"(?P<{part}>{pattern})" for part, pattern in _PARTS.items())).fullmatch
_QUALITY = (
    r"(?:dst|qc|qa)?flags?|quality|qual|qc|qa|valid|ok|good|checked|verified|estimated|questionable|substituted"
    r"|annotated"
)
_NOTE = r"notes?|comments?|remarks?|annotations?|description|message|status|attributes|bemerkung|kommentar"
_CALENDAR = r"weekday|dow|day ?of ?week|day(?: name)?|month(?: name)?|holiday"
_UNIT = r"units?|uom|einheit|currency|unit of measure(?:ment)?"
_QUANTITY = r"(?:field|measurement|measure|metric|variable|parameter|element|signal|indicator)(?: name)?"
_SUBJECT = r"site|sensor|host|device|meter|machine|asset|store|shop|location|product|item|customer"
_TIME_WORD = r"date|time|stamp|timestamp|tmstamp|datetime|datum|zeit|uhrzeit|zeitstempel|fecha|hora|yyyymmdd"
_LONGEST_NAME = 100


def _words(name: str) -> str:
    """Such as "start date" for "startDate" or "START_DATE"."""
    return _split(name[:_LONGEST_NAME])


@lru_cache(maxsize=1024)
def _split(name: str) -> str:
    return " ".join(re.findall(r"[^\W_]+", fold(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name))))


def _is(pattern: str, name: str) -> bool:
    return re.fullmatch(pattern, _words(name)) is not None


def _ends_with(pattern: str, name: str) -> bool:
    return _is(rf"(?:.* )?(?:{pattern})(?: code)?", name)


def time_part(name: str) -> str | None:
    """The part of a date or time that a column of this name holds."""
    found = _find_part(_words(name))
    return found.lastgroup if found else None


def names_a_time(name: str) -> bool:
    return _is(rf"(?:{_TIME_WORD})(?: (?:{_TIME_WORD}|utc|gmt|local|\d+))*", name)


def names_a_start(name: str) -> bool:
    return _is(r"(?:.* )?(?:start|from|begin|beginning|beginn|von)(?:date|time)?(?: .*)?", name)


def names_an_end(name: str) -> bool:
    return _is(r"(?:.* )?(?:end|ending|to|stop|until|ende|bis)(?:date|time)?(?: .*)?", name)


def names_a_row_index(name: str) -> bool:
    return fold(name) in ("", "unnamed: 0", "__index_level_0__")


def names_a_key(name: str) -> bool:
    return _ends_with(r"id|uuid|code|key|sku|ticker|symbol|tag|serial|station", name)


def names_a_subject(name: str) -> bool:
    """A thing that series are commonly kept for."""
    return _is(rf"(?:{_SUBJECT})(?: name)?", name)


def names_a_numbering(name: str) -> bool:
    """Numbers under such a name, such as "store_nbr", may label series."""
    return _is(rf"(?:.* )?(?:id|serial)|.* (?:nbr|no|num|number)|(?:{_SUBJECT}|station|stn|channel)(?:id)?|depth", name)


def names_a_name(name: str) -> bool:
    return _ends_with(r"name|label|title", name)


def names_a_quality(name: str) -> bool:
    return _ends_with(_QUALITY, name)


def names_an_annotation(name: str) -> bool:
    """A note, a quality flag or a weekday: said of a reading, not of a series."""
    return _ends_with(f"{_QUALITY}|{_NOTE}", name) or _is(_CALENDAR, name)


def names_a_unit(name: str) -> bool:
    return _is(_UNIT, name)


def names_a_quantity(name: str) -> bool:
    """What was measured, or its unit. Readings that differ in it can never be combined."""
    return _is(f"{_QUANTITY}|{_UNIT}", name)
