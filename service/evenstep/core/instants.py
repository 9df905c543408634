"""Times are int64 nanoseconds since the Unix epoch, in UTC."""

from datetime import date
from typing import Final

import numpy as np

from evenstep.core.arrays import Ints

MICROSECOND: Final = 1_000
MILLISECOND: Final = 1_000 * MICROSECOND
SECOND: Final = 1_000 * MILLISECOND
MINUTE: Final = 60 * SECOND
HOUR: Final = 60 * MINUTE
DAY: Final = 24 * HOUR
WEEK: Final = 7 * DAY
UNITS: Final = {"s": SECOND, "ms": MILLISECOND, "us": MICROSECOND, "ns": 1}

# int64 holds 1677 to 2262. The margin keeps the edges of the longest step from overflowing.
FIRST_YEAR: Final = 1690
LAST_YEAR: Final = 2249
EARLIEST: Final = int(np.datetime64(str(FIRST_YEAR), "ns").astype(np.int64))
LATEST: Final = int(np.datetime64(str(LAST_YEAR + 1), "ns").astype(np.int64)) - 1
LONGEST_STEP_YEARS: Final = 10

_EPOCH_ORDINAL = date(1970, 1, 1).toordinal()
_FEWEST_FOR_A_TABLE = 1000


def rfc3339(instant: int) -> str:
    text = str(np.datetime64(int(instant), "ns"))
    return text.rstrip("0").rstrip(".") + "Z"


def year_of(instant: int) -> int:
    return date.fromordinal(_EPOCH_ORDINAL + int(instant) // DAY).year


def months_of(days: Ints) -> Ints:
    """From days since 1970 to months since 1970."""
    return _converted(days, "M8[D]", "M8[M]")


def first_days(months: Ints) -> Ints:
    """From months since 1970 to days since 1970."""
    return _converted(months, "M8[M]", "M8[D]")


def _converted(numbers: Ints, source: str, target: str) -> Ints:
    if numbers.size > _FEWEST_FOR_A_TABLE:
        low, high = numbers.min(), numbers.max()
        if 2 * (high - low) < numbers.size:  # a look-up is several times as fast as a conversion
            table = np.arange(low, high + 1).view(source).astype(target).view(np.int64)
            return np.asarray(table[numbers - low])
    return numbers.view(source).astype(target).view(np.int64)
