"""Times that are not text: timestamps, dates and epoch numbers. Also the form that all parsed times take."""

from enum import IntEnum
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from evenstep.core.arrays import Array, Ints, Mask
from evenstep.core.instants import DAY, EARLIEST, LATEST, MICROSECOND, UNITS
from evenstep.core.threads import parallel_ranges
from evenstep.errors import InvalidInputError
from evenstep.formats.columns import ROWS_A_THREAD, Column, to_mask, to_numpy

Kind = IntEnum("Kind", "UNREADABLE OUT_OF_RANGE LOCAL ZONED S MS US NS")

_FEW = 2048
_UNIT_BOUNDS = np.array([1e11, 1e14, 1e17])
_UNIT_SIZES = np.array(list(UNITS.values()))


class Times(NamedTuple):
    """A parsed time column: nanoseconds, and how each row was written."""

    ns: Ints
    kinds: Array
    """One Kind for all rows, or an array of them."""
    zone: str | None = None
    """As `Readings.zone`."""
    local_zone: str = "UTC"
    """Where the wall-clock times are."""

    def is_local(self) -> Mask | bool:
        """Which are wall-clock times, that `local_zone` has yet to place."""
        local: Mask | bool = self.kinds == Kind.LOCAL
        return local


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


def classified(ns: Ints, kinds: Array, in_range: Mask | bool, readable: Mask | bool) -> Times:
    if in_range is True and readable is True:
        return Times(ns, kinds)
    kinds = np.where(readable, np.where(in_range, kinds, Kind.OUT_OF_RANGE), Kind.UNREADABLE)
    return Times(np.where(kinds >= Kind.LOCAL, ns, 0), np.broadcast_to(kinds, len(ns)))


def _extremes(numbers: Array) -> tuple[float, float]:
    if len(numbers) > _FEW:
        parts = parallel_ranges(lambda part: (numbers[part].min(), numbers[part].max()), len(numbers), ROWS_A_THREAD)
        return min(least for least, _ in parts), max(most for _, most in parts)
    # These have a quarter of the fixed cost, but may copy the array.
    return numbers[numbers.argmin()], numbers[numbers.argmax()]


def within_range(ticks: Array, size: Array) -> Mask | bool:
    low, high = -(-EARLIEST // size), LATEST // size
    if not isinstance(size, np.ndarray):
        least, most = _extremes(ticks)
        if low <= least and most <= high:
            return True
    return np.asarray((low <= ticks) & (ticks <= high))


def from_typed(column: Column, zone: str | None = None) -> Times:
    stamps = to_numpy(column)
    unit = np.datetime_data(stamps.dtype)[0]
    ticks = stamps.view(np.int64)
    size = DAY if unit == "D" else UNITS[unit]
    kind = Kind.ZONED if getattr(column.type, "tz", None) else Kind.LOCAL
    readable = ~np.isnat(stamps) if column.null_count else True
    times = classified(ticks if size == 1 else ticks * size, kind, within_range(ticks, size), readable)
    return times._replace(zone=zone) if zone else times


def from_epoch(column: Column, unit: str | None) -> Times:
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
        least, most = _unit_range(*map(float, _extremes(numbers)))
        units = least if least == most else _UNIT_BOUNDS.searchsorted(np.abs(numbers.astype(float)), "right")
    size = _UNIT_SIZES[units]
    in_range = within_range(numbers, size)
    if numbers.dtype.kind != "f":
        return classified(numbers * size, Kind.S + units, in_range, readable)
    # Near today a float holds a quarter of a microsecond, so finer digits are noise.
    whole, fraction = np.divmod(np.where(in_range, numbers, 0), 1)
    ns = whole.astype(np.int64) * size + np.rint(fraction * size / MICROSECOND).astype(np.int64) * MICROSECOND
    return classified(ns, Kind.S + units, in_range, readable)
