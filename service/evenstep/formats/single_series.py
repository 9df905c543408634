"""The commonest body, one clean series as JSON, read without the fixed costs of the general reader.

Nothing here words an error. Whatever is bad or unusual gives None, and the general reader takes it.
"""

import math
import struct

import msgspec
import numpy as np

from evenstep.core.arrays import Ints
from evenstep.core.instants import EARLIEST, LATEST, MICROSECOND, MILLISECOND, SECOND
from evenstep.core.limits import MAX_ID_LENGTH
from evenstep.core.options import Options
from evenstep.formats.iso_lists import DIGITS_TO_ZERO, microseconds
from evenstep.formats.rows import DEFAULT_ID
from evenstep.formats.times import clean_times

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
        if ticks is None or not 0 < len(ticks) == count or True in (ticks[1:] < ticks[:-1]).tobytes():
            return None
        values = [_packed(column or [], count) for column in columns.values()]
    except (ValueError, RecursionError, struct.error):  # msgspec's errors among them
        return None
    if len(name) > MAX_ID_LENGTH or ticks.item(0) * unit < EARLIEST or ticks.item(-1) * unit > LATEST:
        return None
    return SingleSeries(name, tuple(columns), ticks * unit, values)


def _packed(numbers: list[float | None], count: int) -> bytes:
    pack = struct.Struct(f"{count}d").pack  # `struct.pack` would copy the list once more
    try:
        return pack(*numbers)
    except struct.error:
        return pack(*[math.nan if number is None else number for number in numbers])


def _ticks(text: bytes, count: int, options: Options) -> tuple[Ints | None, int]:
    """A JSON list of times, and their unit."""
    if text[1:2] == b'"':
        if (ticks := microseconds(text, count, is_utc=options.zone == "UTC")) is not None:
            return ticks, MICROSECOND
    elif options.time_unit is None and text[1:11] < _FIRST_DIGIT_HOUR:
        first = text[1:15].partition(b",")[0].translate(DIGITS_TO_ZERO)
        separator = b", " if text[len(first) + 2 : len(first) + 3] == b" " else b","
        shape = b"[%b%b]" % ((first + separator) * (count - 1), first)
        if first in _EPOCH_UNITS and text.translate(DIGITS_TO_ZERO) == shape:
            return np.frombuffer(struct.pack(f"{count}q", *_LIST.decode(text)), np.int64), _EPOCH_UNITS[first]
    return clean_times("timestamps", _LIST.decode(text), options), 1
