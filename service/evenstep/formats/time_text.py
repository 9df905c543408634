"""Times written as text, when Arrow's strict ISO 8601 parser has refused the column."""

import re
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from evenstep.core.arrays import Ints, Mask
from evenstep.core.budget import charge
from evenstep.core.instants import HOUR, MINUTE, SECOND
from evenstep.formats.checkpoints import with_checkpoints
from evenstep.formats.columns import distinct, extracted, replaced, to_mask, to_numpy
from evenstep.formats.dates import DATE, days_since_epoch

CLOCK = (
    r"(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d)(?:[.,](?P<fraction>\d{1,9})\d*)?)?"
    r"(?: ?(?P<half>[ap])\.?m\.?)? ?"
    "(?P<zone>[a-z(~\u2013+-].*)?"
)
_BEFORE_CLOCK = r"(?:t|,? +|_| at | - )"
UNTIL = " +(?:-|\u2013|\u2014|~|to|bis) +|\u2013"
"""What stands between the ends of an interval."""
DIGIT_MONTH = r"(?:19|20)\d\d(?:0[1-9]|1[0-2])"
_DIGIT_DAY = rf"{DIGIT_MONTH}(?:0[1-9]|[12]\d|3[01])"
DIGIT_DATE = rf"{_DIGIT_DAY}(?:(?:[01]\d|2[0-3])(?:[0-5]\d){{1,2}}|2400(?:00)?)?"
DIGIT_HOUR = rf"{_DIGIT_DAY}(?:[01]\d|2[0-4])"
_BASIC_FORMS = (
    (r"^(\d{4})(\d\d)(\d\d)t?(\d\d)(\d\d)(\d\d)", r"\1-\2-\3t\4:\5:\6"),
    (r"^(\d{4})(\d\d)(\d\d)[t:]?(\d\d)(\d\d)", r"\1-\2-\3t\4:\5"),
    (r"^(\d{4})(\d\d)(\d\d)t?(\d\d)(z?)$", r"\1-\2-\3t\4:00\5"),
    (r"^(\d{4})(\d\d)(\d\d)($| )", r"\1-\2-\3\4"),
    (r"^(\d{4})(\d\d)$", r"\1-\2"),
    (r"^(\d{4})$", r"\1-01"),
    (r"^(\d{4}-\d\d-\d\d[t ]\d\d)($|[z+-])", r"\1:00\2"),
)
TIME = rf"{DATE}(?:{_BEFORE_CLOCK}\d\d?(?:[:z+-].*)?|(?:{UNTIL}|/){DATE})?|\d{{8}}t\d{{4}}.*"
# Abbreviations that name one offset each, in hours.
_ABBREVIATIONS = {"wet": 0, "west": 1, "cet": 1, "mez": 1, "cest": 2, "mesz": 2, "eet": 2, "eest": 3}
_BYTES_PER_TEXT = 200  # its fields, as text and as numbers
_BYTES_PER_DATE = 400  # its text and its match, as Python objects
_ZONE = re.compile(
    r"(?:z|utc|gmt)? ?(?:([+-])([01]?\d|2[0-3])(?::?([0-5]\d))?(?: [a-z]{3,5}| ?[\[(].*[\])])?)?", re.ASCII
)


class SpelledTimes(NamedTuple):
    """Texts' wall-clock times, and their offsets from UTC."""

    days: Ints
    """Since the epoch."""
    clock: Ints
    offsets: Ints
    zoned: Mask
    readable: Mask


def parse_spelled_times(texts: pa.Array, dayfirst: bool | None) -> SpelledTimes:
    """From tidied text."""
    charge(_BYTES_PER_TEXT * len(texts) + 5 * texts.nbytes)
    for pattern, replacement in _BASIC_FORMS:
        texts = replaced(texts, pattern, replacement)
    parts = extracted(texts, rf"(?s)^(?P<date>.*?)(?:{_BEFORE_CLOCK}{CLOCK})?$")

    dates, date_of = distinct(parts.field("date"))
    charge(_BYTES_PER_DATE * len(dates))
    days = days_since_epoch(dates.to_pylist(), dayfirst)
    zones, zone_of = distinct(parts.field("zone"))
    offsets = [_offset(zone) for zone in with_checkpoints(zones.to_pylist())]
    readable = np.array([day is not None for day in days], bool)[date_of]
    readable &= np.array([offset is not None for offset in offsets], bool)[zone_of]

    hour, minute, second = (_digits(pc.ascii_lpad(parts.field(name), 1, "0")) for name in ("hour", "minute", "second"))
    morning, afternoon = (to_mask(pc.equal(parts.field("half"), half)) for half in "ap")
    readable &= ~(morning | afternoon) | (hour <= 12)
    hour = np.where(morning | afternoon, hour % 12 + 12 * afternoon, hour)
    # Meters write the end of a day as 24:00, and a leap second is second 60.
    readable &= ((hour < 24) & (minute < 60) & (second <= 60)) | ((hour == 24) & (minute == 0) & (second == 0))
    clock = hour * HOUR + minute * MINUTE + second * SECOND + _digits(pc.ascii_rpad(parts.field("fraction"), 9, "0"))
    shifts = np.array([offset or 0 for offset in offsets], np.int64)[zone_of]
    zoned = to_mask(pc.not_equal(zones, ""))[zone_of]
    return SpelledTimes(np.array([day or 0 for day in days], np.int64)[date_of], clock, shifts, zoned, readable)


def _digits(texts: pa.Array) -> Ints:
    return np.asarray(to_numpy(texts.cast(pa.int64())))


def _offset(zone: str) -> int | None:
    """None for an abbreviation such as CST or IST, each of which names several zones."""
    if zone.startswith("(") and zone.endswith(")") and zone != "()":
        zone = zone[1:-1]
    if zone in _ABBREVIATIONS:
        return _ABBREVIATIONS[zone] * HOUR
    match = _ZONE.fullmatch(zone)
    if match is None:
        return None
    return (int(match[2] or 0) * HOUR + int(match[3] or 0) * MINUTE) * (-1 if match[1] == "-" else 1)
