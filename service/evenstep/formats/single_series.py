"""The commonest body, one clean series as JSON, read without the fixed costs of the general reader.

Nothing here words an error. Whatever is bad or unusual gives None, and the general reader takes it.
"""

import math
import struct

import msgspec
import numpy as np

from evenstep.core.arrays import Ints
from evenstep.core.instants import EARLIEST, LATEST, MILLISECOND, SECOND
from evenstep.core.limits import MAX_ID_LENGTH
from evenstep.core.options import Options
from evenstep.formats.rows import DEFAULT_ID
from evenstep.formats.times import clean_times

_DIGITS_TO_ZERO = bytes.maketrans(b"123456789", b"0" * 9)
_WHOLE_SECONDS = b'"0000-00-00T00:00:00Z"'
_PUNCTUATION = [(at, bytes([mark])) for at, mark in enumerate(_WHOLE_SECONDS, 1) if mark != ord("0")]
_SECONDS = np.dtype("M8[s]")
_EPOCH_UNITS = {b"0" * 10: SECOND, b"0" * 13: MILLISECOND}
_FIRST_DIGIT_HOUR = b"1900010100"  # from here on, ten digits may be a date and an hour


class _Series(msgspec.Struct, gc=False, forbid_unknown_fields=True):
    id: str | int = DEFAULT_ID
    timestamps: msgspec.Raw = msgspec.Raw()
    values: list[float | None] | dict[str, list[float | None]] | None = None


class _Document(_Series, gc=False, forbid_unknown_fields=True):
    series: tuple[_Series] | msgspec.UnsetType = msgspec.UNSET


_DOCUMENT = msgspec.json.Decoder(_Document)
_LIST = msgspec.json.Decoder(list[int | float | str])


class SingleSeries(msgspec.Struct, gc=False):
    """One clean series, as the fast decoder gives it."""

    id: str
    columns: tuple[str, ...]
    times: Ints
    """Not empty, and in order."""
    values: list[bytes]
    """Float64"""


def read_single_series(body: bytes, options: Options) -> SingleSeries | None:
    if options.missing_values or options.value_columns or options.schema == "input":
        return None
    try:
        document = _DOCUMENT.decode(body)
        series = document if document.series is msgspec.UNSET else document.series[0]
        name = str(series.id)
        columns = series.values if isinstance(series.values, dict) else {"value": series.values}
        count = len(next(iter(columns.values()), None) or ())
        ticks, unit = _ticks(bytes(series.timestamps), count, options)
        if ticks is None or not 0 < len(ticks) == count or np.count_nonzero(ticks[1:] < ticks[:-1]):
            return None
        values = [_packed(column or [], count) for column in columns.values()]
    except (ValueError, RecursionError, struct.error):  # msgspec's errors among them
        return None
    if len(name) > MAX_ID_LENGTH or ticks.item(0) * unit < EARLIEST or ticks.item(-1) * unit > LATEST:
        return None
    return SingleSeries(name, tuple(columns), ticks * unit, values)


def _packed(numbers: list[float | None], count: int) -> bytes:
    try:
        return struct.pack(f"{count}d", *numbers)
    except struct.error:
        return struct.pack(f"{count}d", *[math.nan if number is None else number for number in numbers])


def _ticks(text: bytes, count: int, options: Options) -> tuple[Ints | None, int]:
    """A JSON list of times, and their unit. Whole seconds in ISO 8601 are read without a Python object for any."""
    first = text[1:24].partition(b",")[0].translate(_DIGITS_TO_ZERO)
    stride = len(first) + (2 if text[len(first) + 2 : len(first) + 3] == b" " else 1)
    if first == _WHOLE_SECONDS and text[:1] == b"[" and len(text) == stride * (count - 1) + len(first) + 2:
        for at, mark in _PUNCTUATION:  # NumPy checks the digits between
            if text[at::stride] != mark * count:
                break
        else:
            return np.ndarray(count, "S19", text, 2, (stride,)).astype(_SECONDS).view(np.int64), SECOND
    elif first in _EPOCH_UNITS and options.time_unit is None and text[1:11] < _FIRST_DIGIT_HOUR:
        shape = b"[%b%b]" % ((first + b", ")[:stride] * (count - 1), first)
        if text.translate(_DIGITS_TO_ZERO) == shape:
            return np.frombuffer(struct.pack(f"{count}q", *_LIST.decode(text)), np.int64), _EPOCH_UNITS[first]
    return clean_times("timestamps", _LIST.decode(text), options), 1
