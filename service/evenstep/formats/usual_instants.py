"""One RFC 3339 time or epoch number, as a poller sends in `since`, read without the fixed costs of a column."""

import re
from datetime import UTC, datetime, timedelta

from evenstep.core.instants import DAY, EARLIEST, LATEST, MICROSECOND, SECOND, UNITS

_RFC_3339 = re.compile(
    r"(\d{4}-\d\d-\d\d[T ](?:[01]\d|2[0-3]):\d\d:\d\d)(?:\.(\d{1,9}))?(Z|[+-](?:[01]\d|2[0-3]):[0-5]\d)", re.ASCII
)
# No date in digits has one of these lengths.
_EPOCH_NUMBER = re.compile(r"([1-9]\d{9}(?:\d{3}){0,3})(\.\d{1,9})?", re.ASCII)
_UNIT_BY_DIGITS = {10: "s", 13: "ms", 16: "us", 19: "ns"}
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_ONE_SECOND = timedelta(seconds=1)


def usual_instant(text: str, time_unit: str | None) -> int | None:
    """None for any other spelling, and for a time near or past the ends of the supported years."""
    if found := _RFC_3339.fullmatch(text):
        try:
            seconds = (datetime.fromisoformat(found[1] + found[3]) - _EPOCH) // _ONE_SECOND
        except ValueError:
            return None
        instant = seconds * SECOND + int((found[2] or "").ljust(9, "0"))
    elif found := _EPOCH_NUMBER.fullmatch(text):
        size = UNITS[time_unit or _UNIT_BY_DIGITS[len(found[1])]]
        whole, fraction = divmod(float(text) if found[2] else int(text), 1)
        instant = int(whole) * size + round(fraction * size / MICROSECOND) * MICROSECOND
    else:
        return None
    return instant if EARLIEST + DAY <= instant <= LATEST - DAY else None
