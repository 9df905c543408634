"""InfluxDB's line protocol: `measurement,tag=x field=1.5,other=2i 1700000000`. Each numeric field is a series.

As in InfluxDB, a backslash outside a string escapes only a space, a comma or an equals sign, and is otherwise itself.
"""

import codecs
import re
from array import array

import numpy as np

from evenstep.core.bounded_cache import BoundedCache
from evenstep.core.budget import charge
from evenstep.core.instants import DAY, EARLIEST, FIRST_YEAR, HOUR, LAST_YEAR, LATEST, MICROSECOND, MINUTE, UNITS
from evenstep.core.limits import MAX_ID_LENGTH
from evenstep.errors import BodyTooLargeError, Code, InvalidInputError, MalformedBodyError, quote, suggestion
from evenstep.formats.labelled_ids import OUTPUT_PREFIX, labelled_id
from evenstep.formats.samples import Write, check_sample_count, group_samples, number_series

_PRECISIONS = UNITS | {"n": 1, "u": MICROSECOND, "m": MINUTE, "h": HOUR}  # those added are of InfluxDB 1
_CACHE_BYTES = 64 * 2**20
_MOST_ID_BYTES = 256 * 2**20
_BYTES_PER_SAMPLE = 120
_SAMPLES_PER_CHECKPOINT = 512
_LEFT_OUT = ""  # in place of an id, which is never empty
_RECENT = 3650 * DAY

_KEY = rb"(?:[^ ,=\\\n]++|\\[ ,=]?+)++"
_TAG_VALUE = rb"(?:[^ ,\\\n]++|\\[ ,=]?+)++"
_MEASUREMENT = rb"(?:[^ ,\\\n]++|\\[ ,]?+)++"
_SERIES = rb"%b(?:,%b=%b)*+" % (_MEASUREMENT, _KEY, _TAG_VALUE)
_STRING = rb'"(?:[^"\\]++|\\(?s:.))*+"'
_FLOAT = rb"[+-]?+(?:(?:\d++\.?+\d*+|\.\d++)(?:[eE][+-]?+\d++)?+|(?i:nan|inf(?:inity)?+))"
_TRUE = rb"true|True|TRUE|t|T"
_FALSE = rb"false|False|FALSE|f|F"
_FIELD = rb"%b=(?:-?+\d++i|\d++u|%b|%b|%b|%b)" % (_KEY, _FLOAT, _STRING, _TRUE, _FALSE)
_FIELDS = rb"%b(?:,%b)*+" % (_FIELD, _FIELD)
_BLANK = rb"(?:\s++|#[^\n]*+)*+"

_match_line = re.compile(
    rb"%b(?:(%b) ++(%b)(?: ++(-?\d{1,19}))?[ \t\r]*+(?:\n|\Z)|\Z)" % (_BLANK, _SERIES, _FIELDS)
).match
_match_blank = re.compile(_BLANK).match
_match_series = re.compile(rb"%b ++" % _SERIES).match
_match_fields = re.compile(rb"(?:%b,)*+(%b(?= ))?" % (_FIELD, _FIELD)).match
_match_measurement = re.compile(_MEASUREMENT).match
_find_tags = re.compile(rb",(%b)=(%b)" % (_KEY, _TAG_VALUE)).findall
_find_fields = re.compile(rb"(%b)=(?:%b|([^,]++)),?" % (_KEY, _STRING)).finditer
_unescape_key = re.compile(rb"\\([ ,=])").sub
_unescape_measurement = re.compile(rb"\\([ ,])").sub
_BOOLEANS = dict.fromkeys(_TRUE.split(b"|"), 1.0) | dict.fromkeys(_FALSE.split(b"|"), 0.0)


class _BadLineError(Exception):
    def __init__(self, cause: str, code: Code) -> None:
        self.cause = cause
        self.code = code


def precision_unit(precision: str | None) -> int | None:
    """In nanoseconds."""
    if not precision:
        return None
    if precision not in _PRECISIONS:
        detail = f"option 'precision': {quote(precision)} is not known; {suggestion(precision, UNITS)}"
        raise InvalidInputError(detail, code="invalid_option", option="precision")
    return _PRECISIONS[precision]


def read_line_protocol(body: bytes, unit: int | None, now: int) -> Write:
    """A line with no time gets `now`. One bad line refuses the whole body."""
    names: list[str] = []
    times = array("q")
    values = array("d")
    id_of = _cache.get
    position = len(codecs.BOM_UTF8) if body.startswith(codecs.BOM_UTF8) else 0
    fields_read = 0
    id_bytes = 0
    try:
        while position < len(body):
            if not (line := _match_line(body, position)):
                raise _BadLineError(_syntax_fault(body, position), "malformed_body")
            series, fields, time_text = line.groups()
            if series is None:
                break
            time = _time(int(time_text), unit, now) if time_text else now
            for field in _find_fields(fields):
                key, text = field.groups()
                if text and (name := id_of((series, key))):
                    names.append(name)
                    times.append(time)
                    values.append(_BOOLEANS[text] if text in _BOOLEANS else float(text.rstrip(b"iu")))
                    id_bytes += len(name)
                fields_read += 1
                if fields_read % _SAMPLES_PER_CHECKPOINT == 0:
                    _check_size(len(body), len(names), id_bytes)
            position = line.end()
    except _BadLineError as error:
        number = body.count(b"\n", 0, _line_start(body, position)) + 1
        raise MalformedBodyError(f"line {number}: {error.cause}", code=error.code, row=number) from None
    _check_size(len(body), len(names), id_bytes)
    ids, numbers = number_series(names)
    return Write(group_samples(ids, numbers, np.array(times, np.int64), np.array(values, np.float64)), [], [])


def _check_size(body_bytes: int, samples: int, id_bytes: int) -> None:
    """Each field's id repeats its line's tags, so ids can be far longer than the body."""
    check_sample_count(samples)
    if id_bytes > _MOST_ID_BYTES:
        raise BodyTooLargeError(
            f"the samples' ids are over the limit of {_MOST_ID_BYTES:,} bytes; send smaller batches"
        )
    charge(body_bytes + id_bytes + _BYTES_PER_SAMPLE * samples)


def _time(number: int, unit: int | None, now: int) -> int:
    if unit is None and number < _RECENT:
        # As nanoseconds, which is the default, every reading would fall in one cell of 1970.
        for name, size in UNITS.items():
            if now - _RECENT < number * size < now + DAY:
                cause = f"the time {number} is in 1970 as nanoseconds; add precision={name} to the URL"
                raise _BadLineError(cause, "ambiguous_time")
    time = number * (unit or 1)
    if not EARLIEST <= time <= LATEST:
        cause = f"the time {number} is outside the years {FIRST_YEAR} to {LAST_YEAR}; check `precision`"
        raise _BadLineError(cause, "invalid_time")
    return time


def _series_id(key: tuple[bytes, bytes]) -> str:
    series, field = key
    too_long = _BadLineError(f"a series' id is over the limit of {MAX_ID_LENGTH} characters", "invalid_id")
    if len(series) + len(field) > 4 * MAX_ID_LENGTH:  # a character has up to four bytes
        raise too_long
    measurement = _match_measurement(series)
    assert measurement
    try:
        name = _unescape_measurement(rb"\1", measurement[0]).decode() + "_" + _text(field)
        tags = [(_text(tag), _text(value)) for tag, value in _find_tags(series, measurement.end())]
    except UnicodeDecodeError:
        raise _BadLineError("a name or a tag is not UTF-8", "wrong_charset") from None
    if len(dict(tags)) < len(tags):
        raise _BadLineError("it has a tag twice", "invalid_id")
    series_id = labelled_id(name, tags)
    if len(series_id) > MAX_ID_LENGTH:
        raise too_long
    return _LEFT_OUT if OUTPUT_PREFIX in name else series_id


def _text(escaped: bytes) -> str:
    return (_unescape_key(rb"\1", escaped) if b"\\" in escaped else escaped).decode()


_cache = BoundedCache(_series_id, lambda key, series_id: len(key[0]) + len(key[1]) + len(series_id), _CACHE_BYTES)


def _line_start(body: bytes, position: int) -> int:
    """Past blank lines and comments."""
    blank = _match_blank(body, position)
    assert blank
    return blank.end()


def _syntax_fault(body: bytes, position: int) -> str:
    def text_at(start: int) -> str:
        return quote(body[start : start + 256].partition(b"\n")[0].decode(errors="replace").strip())

    start = _line_start(body, position)
    if not (series := _match_series(body, start)):
        return f"{text_at(start)} is not of the form measurement,tag=x field=1.5 TIME"
    fields = _match_fields(body, series.end())
    assert fields
    if fields[1]:
        return f"the time {text_at(fields.end())} is not a whole number of up to 19 digits"
    return f"{text_at(fields.end())} is not a field with a number, a boolean or a quoted string"
