"""A JSON list of ISO 8601 times that are all spelled alike, read without a Python object for any."""

import re
from functools import lru_cache

import msgspec
import numpy as np

from evenstep.core.arrays import Array, Ints
from evenstep.core.instants import MICROSECOND, MINUTE

DIGITS_TO_ZERO = bytes.maketrans(b"123456789", b"0" * 9)
_FIRST_ITEM = re.compile(rb'\["(0000-00-00(?:(?=")|[T ]00:00(?::00(?:\.(0{1,6}))?)?))(Z|[+-]00:00|)"(, ?|\])')
_is_offset = re.compile(rb"[+-](?:[01]\d|2[0-3]):[0-5]\d").fullmatch
_HOUR_AND_MINUTE = slice(13, 18)
_LONGEST_START = len(b'["2026-01-31T10:00:00.000000+00:00", ')
_MICROSECONDS = np.dtype("M8[us]")
# For more, NumPy releases the GIL, and a time such as 30 February then crashes the process.
_MOST_TIMES_A_CAST = 500


class _Spelling(msgspec.Struct, gc=False):
    stride: int
    extra_bytes: int
    """A list's length beyond a stride for each item."""
    marks: list[tuple[int, bytes]]
    """The bytes that every item has, by their place in the first. NumPy checks the digits between."""
    decimals: range
    """Their places. NumPy would take a shorter fraction with a zone after it."""
    time_type: np.dtype
    """Of an item without its quotes and zone."""
    zone: slice
    """Its place in the first item."""


def microseconds(text: bytes, count: int, *, is_utc: bool) -> Ints | None:
    """None unless there are so many, all at one offset or, if `is_utc`, with none. A bad date raises ValueError."""
    spelling = _spelling(text[:_LONGEST_START].translate(DIGITS_TO_ZERO))
    if spelling is None or not ((zone := text[spelling.zone]) or is_utc):
        return None
    stride = spelling.stride
    if len(text) != stride * count + spelling.extra_bytes:
        return None
    for at, mark in spelling.marks:
        if text[at::stride] != mark * count:
            return None
    for at in spelling.decimals:
        if not text[at::stride].isdigit():
            return None
    times = np.ndarray(count, spelling.time_type, text, 2, (stride,))
    if zone in (b"", b"Z"):
        return _parsed(times)
    if not _is_offset(zone) or text.count(zone + b'"') != count:
        return None
    minutes = 60 * int(zone[:3]) + int(zone[:1] + zone[4:])
    if minutes and text[_HOUR_AND_MINUTE] == b"00:00":  # local midnights state a zone
        return None
    return _parsed(times) - minutes * (MINUTE // MICROSECOND)


def _parsed(times: Array) -> Ints:
    if len(times) <= _MOST_TIMES_A_CAST:
        ticks: Ints = times.astype(_MICROSECONDS).view(np.int64)
        return ticks
    starts = range(0, len(times), _MOST_TIMES_A_CAST)
    return np.concatenate([_parsed(times[start : start + _MOST_TIMES_A_CAST]) for start in starts])


@lru_cache(maxsize=64)
def _spelling(start: bytes) -> _Spelling | None:
    found = _FIRST_ITEM.match(start)
    if found is None:
        return None
    time, *_, separator = found.groups()
    return _Spelling(
        stride=found.end() - 1,
        extra_bytes=len(b"[]") - len(separator),
        marks=[(at, start[at : at + 1]) for at in range(1, found.start(4)) if start[at] != ord("0")],
        decimals=range(*found.span(2)),
        time_type=np.dtype(f"S{len(time)}"),
        zone=slice(*found.span(3)),
    )
