"""Time zones, for whole arrays. The rules come from zoneinfo alone, so every path agrees on them."""

from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cache, lru_cache
from zoneinfo import ZoneInfo, available_timezones

import numpy as np

from evenstep.core.arrays import Ints
from evenstep.core.instants import DAY, SECOND, year_of
from evenstep.errors import quote, suggestion

_DAY_SECONDS = DAY // SECOND
_NEVER = np.iinfo(np.int64).max - 2 * DAY


@cache
def _zone_names() -> dict[str, str]:
    return {name.casefold(): name for name in sorted(available_timezones() - {"localtime"})}


def zone_name(text: str) -> str:
    if text.casefold() == "utc":
        return "UTC"
    if text.casefold() not in _zone_names():
        raise ValueError(f"{quote(text)} is not an IANA time zone; {suggestion(text, _zone_names().values())}")
    return _zone_names()[text.casefold()]


def _offset_seconds(zone: str, second: int) -> int:
    offset = datetime.fromtimestamp(second, ZoneInfo(zone)).utcoffset()
    return int(offset.total_seconds()) if offset else 0


def _new_year(year: int) -> int:
    return int(datetime(year, 1, 1, tzinfo=UTC).timestamp())


@lru_cache(maxsize=4096)
def _changes_in(zone: str, year: int) -> list[tuple[int, int]]:
    """(second, new offset) for each clock change. zoneinfo does not list them, so probe daily and bisect."""
    changes = []
    offset = _offset_seconds(zone, _new_year(year))
    for day in range(_new_year(year), _new_year(year + 1), _DAY_SECONDS):
        before = day
        after = day + _DAY_SECONDS
        if _offset_seconds(zone, after) == offset:
            continue
        while after - before > 1:
            middle = (before + after) // 2
            if _offset_seconds(zone, middle) == offset:
                before = middle
            else:
                after = middle
        offset = _offset_seconds(zone, after)
        changes.append((after, offset))
    return changes


@dataclass(frozen=True, slots=True)
class Clock:
    """One zone's clock changes over some years. `offsets[i]` holds until `changes[i]`."""

    changes: Ints
    offsets: Ints

    @classmethod
    def covering(cls, zone: str, times: Ints) -> "Clock":
        first, last = (int(times.min()), int(times.max())) if len(times) else (0, 0)
        years = range(year_of(first - 2 * DAY), year_of(last + 2 * DAY) + 1)
        changes = [] if zone == "UTC" else [change for year in years for change in _changes_in(zone, year)]
        offsets = [_offset_seconds(zone, _new_year(years[0]))] + [offset for _, offset in changes]
        # A last change that alters nothing gives every time a next change.
        return cls(
            np.array([second * SECOND for second, _ in changes] + [_NEVER], np.int64),
            np.array(offsets + offsets[-1:], np.int64) * SECOND,
        )

    def to_local(self, instants: Ints) -> Ints:
        return instants + self.offsets[self.changes.searchsorted(instants, "right")]

    def next_change(self, local: Ints) -> Ints:
        """The first change that is not wholly behind each wall-clock time."""
        over = self.changes + np.maximum(self.offsets[:-1], self.offsets[1:])
        return over.searchsorted(local, "right").astype(np.int64, copy=False)

    def first_instant(self, local: Ints) -> Ints:
        """When the wall clock first shows this time or a later one."""
        change = self.next_change(local)
        return np.asarray(np.minimum(local - self.offsets[change], self.changes[change]))

    def to_instants(self, local: Ints, series: Ints) -> Ints:
        """Resolve wall-clock times that are grouped by series and in the order sent.

        A skipped time moves forward by the length of the skip. A repeated one is settled by row order.
        """
        change = self.next_change(local)
        repeated = np.flatnonzero(local >= (self.changes + self.offsets[1:])[change])
        if len(repeated):
            change[repeated] += _is_second_pass(local, series, repeated, change[repeated])
        instants: Ints = local - self.offsets[change]
        return instants


def _is_second_pass(local: Ints, series: Ints, rows: Ints, change: Ints) -> Ints:
    """For the `rows` in a repeated hour: 1 where the clock had already been put back."""
    order = np.lexsort((change, series[rows]))
    rows = rows[order]
    change = change[order]
    opens = np.r_[True, (np.diff(series[rows]) != 0) | (np.diff(change) != 0)]
    group = np.cumsum(opens) - 1
    first = np.flatnonzero(opens)
    last = np.r_[first[1:], len(rows)] - 1

    # The rows on either side of the hour tell whether the series runs newest first. If so, read it backwards.
    above = np.maximum(rows[first] - 1, 0)
    below = np.minimum(rows[last] + 1, len(local) - 1)
    newest_first = (series[above] == series[rows[first]]) & (local[above] > local[rows[first]])
    newest_first |= (series[below] == series[rows[last]]) & (local[below] < local[rows[last]])
    position = np.arange(len(rows))
    oldest_first = np.where(newest_first[group], (first + last)[group] - position, position)
    rise = np.diff(local[rows[oldest_first]], prepend=0)

    # The second pass starts where time steps back. If it never does, each time's repeat belongs to it.
    steps_back = np.cumsum(~opens & (rise < 0))
    steps_back -= steps_back[first][group]
    second = np.where(steps_back[last][group] > 0, steps_back > 0, ~opens & (rise == 0))
    result = np.empty(len(rows), np.int64)
    result[order[oldest_first]] = second
    return result
