"""Intervals written in a time column, such as "2026-01-31 10:00 - 11:00". An interval is read as its start."""

import re

import pyarrow as pa

from evenstep.errors import InvalidInputError, quote
from evenstep.formats.columns import Column, replaced, sample
from evenstep.formats.dates import DATE
from evenstep.formats.time_text import UNTIL

_CLOCK = r"\d\d?:\d\d(?::\d\d)?"
_FORMS = (
    rf"^({DATE}.*?)(?:{UNTIL}){DATE}.*$",
    r"^(\d{4}-\d\d-\d\d[^/]*)/(?:\d{4}-|p).*$",
    rf"^(.*{_CLOCK})(?:{UNTIL}){_CLOCK}$",
    rf"^(.*{_CLOCK} ?[ap]m)(?:{UNTIL}){_CLOCK} ?[ap]m$",
)
_TIGHT = re.compile(r"(.*[ tT])(\d\d?):(\d\d)-(\d\d?):(\d\d)\s*", re.ASCII)
_has_separator = re.compile(rf"{UNTIL}|/(?:\d{{4}}-|p)").search
_LONGEST_INTERVAL = 100


def read_by_its_start(name: str) -> InvalidInputError:
    return InvalidInputError(
        f"the intervals that end in column {quote(name)} are read by their starts; leave out snap=end",
        code="inapplicable_option",
        column=name,
        option="snap",
    )


def has_tight_intervals(column: Column, first: str) -> bool:
    """Whether "10:00-10:30" is an interval, not a time with an offset: each ends as long after its start."""
    if "-" not in first[-6:] or not _TIGHT.fullmatch(first):
        return False
    found = (_TIGHT.fullmatch(text[:_LONGEST_INTERVAL]) for text in sample(column) if text)
    spans = {(60 * int(each[2]) + int(each[3]), 60 * int(each[4]) + int(each[5])) for each in found if each}
    return len(spans) > 1 and len({(end - start) % 1440 for start, end in spans}) == 1


def interval_starts(texts: pa.Array, tight: bool) -> pa.Array | None:
    """From tidied text. None unless the first ones are intervals."""
    if tight:
        return replaced(texts, r"-\d\d?:\d\d$", "")
    if not any(_has_separator(text[:_LONGEST_INTERVAL]) for text in texts[:2].to_pylist()):
        return None
    starts = texts
    for form in _FORMS:
        starts = replaced(starts, form, r"\1")
    return None if starts.equals(texts) else starts
