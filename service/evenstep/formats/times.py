"""Time columns to nanoseconds: typed timestamps, epoch numbers and text."""

import contextlib
import re
import struct
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from evenstep.core.arrays import Ints
from evenstep.core.budget import charge
from evenstep.core.instants import DAY, FIRST_YEAR, HOUR, LAST_YEAR
from evenstep.core.options import Options
from evenstep.core.zones import Clock
from evenstep.errors import InvalidInputError, quote
from evenstep.formats.columns import (
    Column,
    as_text,
    cast,
    cell,
    distinct,
    is_number,
    is_text,
    matches,
    plain,
    tidy,
    value_type,
)
from evenstep.formats.digit_dates import is_digit_dates, refuse_spreadsheet_numbers
from evenstep.formats.intervals import has_tight_intervals, interval_starts, read_by_its_start
from evenstep.formats.rows import Rows
from evenstep.formats.stated_zones import zone_in_name, zone_of_type, zone_with_offsets
from evenstep.formats.time_text import SpelledTimes, parse_spelled_times
from evenstep.formats.typed_times import Kind, Times, classified, from_epoch, from_typed, within_range
from evenstep.formats.usual_instants import usual_instant

_UNIT_NAMES = {Kind.S: "seconds", Kind.MS: "milliseconds", Kind.US: "microseconds", Kind.NS: "nanoseconds"}
_ZONED = pa.timestamp("ns", "UTC")
_LOCAL = pa.timestamp("ns")
_has_offset = re.compile(r":.*[Z+-]").search
_is_midnight = re.compile(r".{10}[T ]00:00(?::00(?:\.0*)?)?[Z+-].*").fullmatch
_may_start_day = re.compile(r".{10}[T ]0[01]:00(?::00(?:\.0*)?)?[Z+-].*").fullmatch
_SPACED_OFFSET = re.compile(r"(:\d\d(?:\.\d+)?) (\d\d(?::?\d\d)?)$")
_LONGEST_TIME = 100
_BYTES_PER_SPELLED_ROW = 48
_BYTES_PER_SPELLING = 48
_FEW = 64
_EPOCH = r"[+-]?\d+(?:[.,]\d*)?(?:e[+-]?\d+)?"


class TimeInput(NamedTuple):
    """A table's times as one column."""

    name: str
    column: Column
    parts: dict[str, tuple[str, Column]] | None = None
    """If it was joined from several columns: the part that each holds, and the column."""


def parse_times(time: TimeInput, options: Options, *, from_text: bool = False) -> Times:
    ns, kinds, zone, _ = _parse(time.name, time.column, options, from_text)
    named = zone_in_name(time.name)
    if named is None or not np.any(kinds == Kind.LOCAL):
        return Times(ns, kinds, zone, options.zone)
    if (ns[:_FEW] % DAY).any() or (ns % DAY).any():
        return Times(ns, kinds, zone if named == "UTC" else named, named)
    # Dates stay the days that they name.
    return Times(ns, kinds, None if named == "UTC" else named, options.tz or named)


def check_times(time: TimeInput, times: Times, rows: Rows) -> None:
    """Fault each series that has a bad time, or times in several units."""
    name, column, parts = time
    first_column = next(iter(parts)) if parts else name
    kinds = times.kinds
    if isinstance(kinds, int):
        return
    rows.reject(
        kinds < Kind.LOCAL,
        lambda row: explain_bad_time(cell(column, row), kinds[row], f" in column {quote(name)}"),
        "invalid_time",
        first_column,
    )

    units = np.maximum(kinds, Kind.ZONED)
    series = rows.series()
    first_rows = np.zeros(len(rows.ids), np.int64)
    first_rows[series[::-1]] = np.arange(len(series))[::-1]
    first_of = first_rows[series]

    def written(row: int) -> str:
        return f"{quote(cell(column, row))} is {_UNIT_NAMES.get(kinds[row], 'a date')}"

    mixed = (units != units[first_of]) & (kinds >= Kind.LOCAL)
    rows.reject(
        mixed,
        lambda row: f"time units are mixed: {written(row)}, but {written(int(first_of[row]))}",
        "ambiguous_time",
        first_column,
    )


def clean_times(name: str, column: Column, options: Options) -> Ints | None:
    """None unless every time is good, of one kind, and needs or states no zone."""
    ns, kinds, zone, _ = _parse(name, column, options, from_text=False)
    return ns if isinstance(kinds, int) and not zone and (kinds != Kind.LOCAL or options.zone == "UTC") else None


def read_time_option(name: str, text: str, options: Options) -> int:
    # An offset's plus sign arrives as a space unless the sender escaped it.
    text = _SPACED_OFFSET.sub(r"\1+\2", text) if " " in text else text
    if (instant := usual_instant(text, options.time_unit)) is not None:
        return instant
    ns, kinds, *_ = _parse(name, [text], options, from_text=False)
    kind = np.ravel(kinds)[0]
    if kind < Kind.LOCAL:
        detail = f"option {quote(name)}: {explain_bad_time(text, kind, '')}"
        raise InvalidInputError(detail, code="invalid_option", option=name)
    if kind == Kind.LOCAL:
        ns = Clock.covering(options.zone, ns).to_instants(ns, np.zeros(1, np.int64))
    return int(ns[0])


def explain_bad_time(value: object, kind: int, place: str) -> str:
    if value is None or str(value).strip() in ("", "NaT"):
        return f"the time{place} is missing"
    if kind == Kind.OUT_OF_RANGE:
        return f"{quote(value)}{place} lies outside the years {FIRST_YEAR} to {LAST_YEAR}"
    return f"{quote(value)}{place} is not a time; write ISO 8601, such as 2026-01-31T10:00:00Z, or an epoch number"


def _parse(name: str, column: Column, options: Options, from_text: bool) -> Times:
    if isinstance(column, list):
        column = _to_arrow(column)
    if len(column) == 0:
        return Times(np.empty(0, np.int64), Kind.ZONED, zone_of_type(value_type(column)))
    kind = value_type(column)
    if is_text(kind):
        first = str(column[0].as_py())[:_LONGEST_TIME]
        tight = has_tight_intervals(column, first)
        clean = None if tight else _from_clean_text(column, first)
        return clean or _from_any_text(name, column, options, from_text, tight)
    if pa.types.is_timestamp(kind) or pa.types.is_date(kind):
        return from_typed(plain(column), zone_of_type(kind))
    if is_number(kind):
        column = plain(column)
        if options.time_unit or not is_digit_dates(name, column):
            return from_epoch(column, options.time_unit)
        column = column.cast(pa.string())
    elif pa.types.is_null(kind):
        column = column.cast(pa.string())
    else:
        raise InvalidInputError(
            f"column {quote(name)} holds {str(kind)[:80]}, not times; name the right one with time_column",
            code="invalid_time",
            column=name,
        )
    return _from_any_text(name, column, options, from_text)


def _to_arrow(values: list[Any]) -> pa.Array:
    types = {type(values[0])} if values and isinstance(values[0], str) else set(map(type, values))
    with contextlib.suppress(pa.ArrowException, OverflowError, struct.error):
        if types == {int}:  # several times as fast as Arrow's own conversion
            return pa.Array.from_buffers(
                pa.int64(), len(values), [None, pa.py_buffer(struct.pack(f"{len(values)}q", *values))]
            )
        if types <= {str, int, float}:
            return pa.array(values, pa.string() if str in types else pa.float64() if float in types else pa.int64())
    return as_text(values)


def _from_clean_text(column: Column, first: str) -> Times | None:
    if pa.types.is_dictionary(column.type):
        return None
    stamps = cast(column, _ZONED if _has_offset(first) else _LOCAL)
    if stamps is None:
        return None
    times = from_typed(stamps)
    # Arrow drops the offsets, which local midnights need.
    if _is_midnight(first):
        others = (str(column[row].as_py()) for row in (min(1, len(column) - 1), len(column) // 2, -1))
        if all(map(_may_start_day, others)) and (times.ns % DAY).any():
            return None
    return times


def _from_any_text(name: str, column: Column, options: Options, from_text: bool, tight: bool = False) -> Times:
    values, rows = distinct(column)
    charge(_BYTES_PER_SPELLED_ROW * len(rows) + _BYTES_PER_SPELLING * len(values) + 3 * values.nbytes)
    texts = tidy(values)
    if (starts := interval_starts(texts, tight)) is not None:
        if options.snap == "end":
            raise read_by_its_start(name)
        texts = starts
    ns = np.zeros(len(texts), np.int64)
    kinds = np.zeros(len(texts), np.int64)

    epoch = matches(texts, _EPOCH)
    if epoch.any() and not options.time_unit and is_digit_dates(name, texts.filter(epoch)):
        texts = pc.replace_substring_regex(texts, r"^(\d+)\.0$", r"\1")
        epoch[:] = False
    whole = epoch & matches(texts, r"-?\d{1,18}|-?[1-8]\d{18}")
    for part, kind in ((whole, pa.int64()), (epoch & ~whole, pa.float64())):
        if part.any():
            numbers = pc.replace_substring(texts.filter(part), ",", ".").cast(kind)
            ns[part], kinds[part], *_ = from_epoch(numbers, options.time_unit)
    if from_text and epoch.any() and not options.time_unit:
        refuse_spreadsheet_numbers(name, texts.filter(epoch), ns[epoch])

    zone = None
    if not epoch.all():
        try:
            spelled = parse_spelled_times(texts.filter(~epoch), options.dayfirst)
        except InvalidInputError as error:
            error.column = name
            raise
        ns[~epoch], kinds[~epoch], zone, _ = _from_spelled(spelled, options)
    return Times(ns[rows], kinds[rows], zone)


def _are_midnights(clocks: Ints) -> bool:
    """Some zones skip midnight once a year, so that day starts at 01:00."""
    others = clocks[clocks != 0]
    return bool((others == HOUR).all() and len(others) <= (len(clocks) + 362) // 365)


def _from_spelled(spelled: SpelledTimes, options: Options) -> Times:
    days, clock, offsets, zoned, readable = spelled
    in_range = within_range(days, DAY)
    local = days * DAY + clock
    good = readable & in_range
    zone = None
    if not options.tz and offsets[good].any() and zoned[good].all() and _are_midnights(clock[good] % DAY):
        zone = zone_with_offsets((local - offsets)[good], offsets[good])
        if zone is None:  # the midnights of several zones, whose days can be kept only as dates
            offsets = np.zeros_like(offsets)
    times = classified(local - offsets, np.where(zoned, Kind.ZONED, Kind.LOCAL), in_range, readable)
    return times._replace(zone=zone)
