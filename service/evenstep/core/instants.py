"""Times are int64 nanoseconds since the Unix epoch, in UTC."""

from typing import Final

import numpy as np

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


def rfc3339(instant: int) -> str:
    text = str(np.datetime64(int(instant), "ns"))
    return text.rstrip("0").rstrip(".") + "Z"


def year_of(instant: int) -> int:
    return int(np.datetime64(int(instant) // DAY, "D").astype("datetime64[Y]").astype(np.int64)) + 1970
