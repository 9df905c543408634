"""Time columns to nanoseconds: typed timestamps, epoch numbers and text."""

import contextlib
import re
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from evenstep.core.arrays import Array, Ints, Mask
from evenstep.core.instants import DAY, EARLIEST, FIRST_YEAR, LAST_YEAR, LATEST, MICROSECOND, UNITS
from evenstep.core.names import fold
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
    to_mask,
    to_numpy,
    value_type,
)
from evenstep.formats.rows import Rows
from evenstep.formats.time_text import parse_spelled_times

Kind = IntEnum("Kind", "UNREADABLE OUT_OF_RANGE LOCAL ZONED S MS US NS")

_UNIT_NAMES = {Kind.S: "seconds", Kind.MS: "milliseconds", Kind.US: "microseconds", Kind.NS: "nanoseconds"}
_UNIT_BOUNDS = np.array([1e11, 1e14, 1e17])
_UNIT_SIZES = np.array(list(UNITS.values()))
_ZONED = pa.timestamp("ns", "UTC")
_LOCAL = pa.timestamp("ns")
_has_offset = re.compile(r":.*[Z+-]").search
_EPOCH = r"[+-]?\d+(?:[.,]\d*)?(?:e[+-]?\d+)?"

_MONTH = r"(?:19|20)\d\d(?:0[1-9]|1[0-2])"
_DIGIT_DATE = re.compile(rf"{_MONTH}(?:0[1-9]|[12]\d|3[01])(?:(?:[01]\d|2[0-3])(?:[0-5]\d){{1,2}})?")
_DIGIT_PERIOD = re.compile(rf"{_DIGIT_DATE.pattern}|{_MONTH}|(?:1[7-9]|2[01])\d\d")
_SPREADSHEET_DAYS = (10_000, 80_000)  # 1927 to 2119


class Times(NamedTuple):
    """A parsed time column: nanoseconds, and how each row was written."""

    ns: Ints
    kinds: Array
    """One Kind for all rows, or an array of them."""


def read_times(
    name: str, column: Column, rows: Rows, options: Options, *, from_text: bool = False
) -> tuple[Ints, Mask | bool]:
    """Each row's time, and whether it is a wall-clock time that `tz` has yet to place."""
    ns, kinds = _parse(name, column, options, from_text)
    if isinstance(kinds, int):
        return ns, kinds == Kind.LOCAL
    rows.reject(
        kinds < Kind.LOCAL,
        lambda row: _explain(cell(column, row), kinds[row], f" in column {quote(name)}"),
        "invalid_time",
        name,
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
        name,
    )
    return ns, kinds == Kind.LOCAL


def clean_times(name: str, column: Column, options: Options) -> Ints | None:
    """None unless every time is good, of one kind, and needs no zone's rules."""
    ns, kinds = _parse(name, column, options, from_text=False)
    return ns if isinstance(kinds, int) and (kinds != Kind.LOCAL or options.zone == "UTC") else None


def epoch_unit(ticks: Array) -> str:
    """The one unit that these numbers' magnitude tells."""
    low, high = int(ticks.min()), int(ticks.max())
    least, most = (list(UNITS)[unit] for unit in _unit_range(low, high))
    if least != most:
        raise InvalidInputError(
            f"time units are mixed, {least} and {most}, between {low} and {high}; set time_unit",
            code="ambiguous_time",
            column="timestamps",
            option="time_unit",
        )
    return least


def _unit_range(low: float, high: float) -> list[int]:
    units: list[int] = _UNIT_BOUNDS.searchsorted([max(low, -high, 0.0), max(-low, high, 0.0)], "right").tolist()
    return units


def read_time_option(name: str, text: str, options: Options) -> int:
    # An offset's plus sign arrives as a space unless the sender escaped it.
    text = re.sub(r"(:\d\d(?:\.\d+)?) (\d\d(?::?\d\d)?)$", r"\1+\2", text)
    ns, kinds = _parse(name, [text], options, from_text=False)
    kind = np.ravel(kinds)[0]
    if kind < Kind.LOCAL:
        raise InvalidInputError(f"option {quote(name)}: {_explain(text, kind, '')}", code="invalid_option", option=name)
    if kind == Kind.LOCAL:
        ns = Clock.covering(options.zone, ns).to_instants(ns, np.zeros(1, np.int64))
    return int(ns[0])


def _explain(value: object, kind: int, place: str) -> str:
    if value is None or str(value).strip() in ("", "NaT"):
        return f"the time{place} is missing"
    if kind == Kind.OUT_OF_RANGE:
        return f"{quote(value)}{place} lies outside the years {FIRST_YEAR} to {LAST_YEAR}"
    return f"{quote(value)}{place} is not a time; write ISO 8601, such as 2026-01-31T10:00:00Z, or an epoch number"


def _parse(name: str, column: Column, options: Options, from_text: bool) -> Times:
    if isinstance(column, list):
        column = _to_arrow(column)
    if len(column) == 0:
        return Times(np.empty(0, np.int64), Kind.ZONED)
    kind = value_type(column)
    if pa.types.is_timestamp(kind) or pa.types.is_date(kind):
        return _from_typed(plain(column))
    if is_number(kind):
        column = plain(column)
        if options.time_unit or not _is_digit_dates(name, column):
            return _from_epoch(column, options.time_unit)
        column = column.cast(pa.string())
    elif pa.types.is_null(kind):
        column = column.cast(pa.string())
    elif not is_text(kind):
        raise InvalidInputError(
            f"column {quote(name)} holds {kind}, not times; name the right one with time_column",
            code="invalid_time",
            column=name,
        )
    elif (clean := _from_clean_text(column)) is not None:
        return clean
    return _from_any_text(name, column, options, from_text)


def _to_arrow(values: list[Any]) -> pa.Array:
    types = {type(values[0])} if values and isinstance(values[0], str) else set(map(type, values))
    with contextlib.suppress(pa.ArrowException, OverflowError):
        if types <= {str, int, float}:
            return pa.array(values, pa.string() if str in types else pa.float64() if float in types else pa.int64())
    return as_text(values)


def _classified(ns: Ints, kinds: Array, in_range: Mask | bool, readable: Mask | bool) -> Times:
    if in_range is True and readable is True:
        return Times(ns, kinds)
    kinds = np.where(readable, np.where(in_range, kinds, Kind.OUT_OF_RANGE), Kind.UNREADABLE)
    return Times(np.where(kinds >= Kind.LOCAL, ns, 0), np.broadcast_to(kinds, len(ns)))


def _within_range(ticks: Array, size: Array) -> Mask | bool:
    low, high = -(-EARLIEST // size), LATEST // size
    if not isinstance(size, np.ndarray) and low <= ticks.min() and ticks.max() <= high:
        return True
    return np.asarray((low <= ticks) & (ticks <= high))


def _from_typed(column: Column) -> Times:
    stamps = to_numpy(column)
    unit = np.datetime_data(stamps.dtype)[0]
    ticks = stamps.view(np.int64)
    size = DAY if unit == "D" else UNITS[unit]
    kind = Kind.ZONED if getattr(column.type, "tz", None) else Kind.LOCAL
    readable = ~np.isnat(stamps) if column.null_count else True
    return _classified(ticks if size == 1 else ticks * size, kind, _within_range(ticks, size), readable)


def _from_epoch(column: Column, unit: str | None) -> Times:
    readable: Mask | bool = True
    if column.null_count or not pa.types.is_integer(column.type):
        column = column if pa.types.is_integer(column.type) else column.cast(pa.float64())
        if not (finite := to_mask(pc.is_finite(column))).all():
            readable = finite
            column = pc.if_else(finite, column, pa.scalar(0, column.type))
    numbers = to_numpy(column)
    if numbers.dtype.kind != "f":
        numbers = (np.minimum(numbers, 2**63 - 1) if numbers.dtype == np.uint64 else numbers).astype(
            np.int64, copy=False
        )

    units: Array = list(UNITS).index(unit) if unit else None
    if units is None:
        least, most = _unit_range(float(numbers.min()), float(numbers.max()))
        units = least if least == most else _UNIT_BOUNDS.searchsorted(np.abs(numbers.astype(float)), "right")
    size = _UNIT_SIZES[units]
    in_range = _within_range(numbers, size)
    if numbers.dtype.kind != "f":
        return _classified(numbers * size, Kind.S + units, in_range, readable)
    # Near today a float holds a quarter of a microsecond, so finer digits are noise.
    whole, fraction = np.divmod(np.where(in_range, numbers, 0), 1)
    ns = whole.astype(np.int64) * size + np.rint(fraction * size / MICROSECOND).astype(np.int64) * MICROSECOND
    return _classified(ns, Kind.S + units, in_range, readable)


def _is_digit_dates(name: str, column: Column) -> bool:
    """Whether every value reads as 20260131 or the like, which as epoch numbers would all fall in the 1970s."""
    pattern = _DIGIT_DATE if "timestamp" in fold(name) or name in ("start", "end", "since") else _DIGIT_PERIOD
    if not pattern.fullmatch(str(column[0].as_py()).removesuffix(".0")):
        return False
    return bool(matches(column.drop_null().cast(pa.string()), pattern.pattern).all())


def _from_clean_text(column: Column) -> Times | None:
    if pa.types.is_dictionary(column.type):
        return None
    stamps = cast(column, _ZONED if _has_offset((column[0].as_py() or "")[:64]) else _LOCAL)
    return None if stamps is None else _from_typed(stamps)


def _from_any_text(name: str, column: Column, options: Options, from_text: bool) -> Times:
    values, rows = distinct(column)
    texts = tidy(values)
    ns = np.zeros(len(texts), np.int64)
    kinds = np.zeros(len(texts), np.int64)

    epoch = matches(texts, _EPOCH)
    if epoch.any() and not options.time_unit and _is_digit_dates(name, texts.filter(epoch)):
        epoch[:] = False
    whole = epoch & matches(texts, r"-?\d{1,18}|-?[1-8]\d{18}")
    for part, kind in ((whole, pa.int64()), (epoch & ~whole, pa.float64())):
        if part.any():
            numbers = pc.replace_substring(texts.filter(part), ",", ".").cast(kind)
            ns[part], kinds[part] = _from_epoch(numbers, options.time_unit)
    if from_text and epoch.any() and not options.time_unit:
        _refuse_spreadsheet_numbers(name, texts.filter(epoch), ns[epoch])

    if not epoch.all():
        try:
            days, clock, zoned, readable = parse_spelled_times(texts.filter(~epoch), options.dayfirst)
        except InvalidInputError as error:
            error.column = name
            raise
        in_range = _within_range(days, DAY)
        spelled = _classified(days * DAY + clock, np.where(zoned, Kind.ZONED, Kind.LOCAL), in_range, readable)
        ns[~epoch], kinds[~epoch] = spelled
    return Times(ns[rows], kinds[rows])


def _refuse_spreadsheet_numbers(name: str, texts: pa.Array, ns: Ints) -> None:
    place = f"{quote(texts[0].as_py())} in column {quote(name)}"
    if _SPREADSHEET_DAYS[0] <= ns.min() / UNITS["s"] and ns.max() / UNITS["s"] < _SPREADSHEET_DAYS[1]:
        raise InvalidInputError(
            f"{place} looks like a spreadsheet's serial day number; format the column as dates, "
            "or set time_unit if these are epoch numbers",
            code="ambiguous_time",
            column=name,
            option="time_unit",
        )
    if matches(texts, r"\d[.,]\d{1,5}e\+\d\d").all():
        raise InvalidInputError(
            f"{place} looks like an epoch number that a spreadsheet has rounded; save it in full, or set time_unit",
            code="ambiguous_time",
            column=name,
            option="time_unit",
        )
