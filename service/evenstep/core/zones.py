"""Time zones, for whole arrays. The rules come from zoneinfo alone, so every path agrees on them.

A zone is an IANA name, or a fixed offset such as "+05:30".
"""

from dataclasses import dataclass
from datetime import UTC, datetime, tzinfo
from functools import cache, lru_cache
from zoneinfo import ZoneInfo, available_timezones

import numpy as np

from evenstep.core.arrays import Ints, Mask, groups
from evenstep.core.budget import checkpoint
from evenstep.core.instants import DAY, SECOND, year_of
from evenstep.errors import quote, suggestion

_DAY_SECONDS = DAY // SECOND
_NEVER = np.iinfo(np.int64).max - 2 * DAY
_SPAN_BITS = 47  # 39 hours
_FEWEST_FOR_A_TABLE = 10_000


@cache
def _zone_names() -> dict[str, str]:
    return {name.casefold(): name for name in sorted(available_timezones() - {"localtime"})}


def zone_name(text: str) -> str:
    if text.casefold() == "utc":
        return "UTC"
    if text.casefold() not in _zone_names():
        raise ValueError(f"{quote(text)} is not an IANA time zone; {suggestion(text, _zone_names().values())}")
    return _zone_names()[text.casefold()]


def offset_at(zone: str, instant: int) -> int:
    """How far the zone's clock is ahead of UTC."""
    return _offset_seconds(zone, instant // SECOND) * SECOND


@lru_cache(maxsize=1024)
def zone_rules(zone: str) -> tzinfo | None:
    return datetime.strptime(zone, "%z").tzinfo if zone[0] in "+-" else ZoneInfo(zone)


def _offset_seconds(zone: str, second: int) -> int:
    offset = datetime.fromtimestamp(second, zone_rules(zone)).utcoffset()
    return int(offset.total_seconds()) if offset else 0


def _new_year(year: int) -> int:
    return int(datetime(year, 1, 1, tzinfo=UTC).timestamp())


@lru_cache(maxsize=4096)
def _changes_in(zone: str, year: int) -> list[tuple[int, int]]:
    """(second, new offset) for each clock change. zoneinfo does not list them, so probe daily and bisect."""
    checkpoint()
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
    years: range

    @classmethod
    def covering(cls, zone: str, times: Ints) -> "Clock":
        first, last = (int(times.min()), int(times.max())) if len(times) else (0, 0)
        return cls.between(zone, first, last)

    @classmethod
    def between(cls, zone: str, first: int, last: int) -> "Clock":
        return _clock(zone, year_of(int(first) - 2 * DAY), year_of(int(last) + 2 * DAY))

    def offsets_at(self, instants: Ints) -> Ints:
        if instants.size < _FEWEST_FOR_A_TABLE:
            return self.offsets[self.changes.searchsorted(instants, "right")]
        # A look-up by the time's high bits is several times as fast as a search. Only times near a change need that.
        spans = instants >> _SPAN_BITS
        first, last = spans.min(), spans.max()
        spans -= first
        periods = self.changes.searchsorted(np.arange(first, last + 2) << _SPAN_BITS, "right")
        offsets: Ints = np.where(periods[1:] == periods[:-1], self.offsets[periods[:-1]], _NEVER).take(spans)
        near = offsets == _NEVER
        offsets[near] = self.offsets[self.changes.searchsorted(instants[near], "right")]
        return offsets

    def to_local(self, instants: Ints) -> Ints:
        return instants + (self.offsets_at(instants) if len(self.changes) > 1 else self.offsets.item(0))

    def latest_local(self, instants: Ints) -> Ints:
        """The latest time that the wall clock has shown by each instant. In a repeated hour, that hour's end."""
        if len(self.changes) == 1:
            return self.to_local(instants)
        period = self.changes.searchsorted(instants, "right")
        shown = np.concatenate([[-_NEVER], self.changes - 1 + self.offsets[:-1]])
        return np.asarray(np.maximum(instants + self.offsets[period], shown[period]))

    def changes_between(self, first: Ints, last: Ints) -> Mask:
        """Whether the clock changes within each span."""
        return np.asarray(self.changes.searchsorted(first, "right") < self.changes.searchsorted(last, "right"))

    def breaks_step(self, first: Ints, last: Ints, lengths: Ints) -> Mask:
        """Whether the clock changes within each span by other than a multiple of its length."""
        start, stop = self.changes.searchsorted(first, "right"), self.changes.searchsorted(last, "right")
        breaks = np.zeros(len(first), np.bool_)
        changing = (start < stop).nonzero()[0]
        for group in groups(lengths[changing]):
            members = changing[group]
            uneven = np.flatnonzero((self.offsets[1:] - self.offsets[:-1]) % lengths[members[0]])
            breaks[members] = uneven.searchsorted(start[members]) < uneven.searchsorted(stop[members])
        return breaks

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


def offsets_during(zone: str, first: int, last: int) -> list[int]:
    """The offset at the first of these times, and after each clock change up to the last."""
    clock = Clock.between(zone, first, last)
    start, stop = clock.changes.searchsorted((first, last), "right").tolist()
    offsets: list[int] = clock.offsets[start : stop + 1].tolist()
    return offsets


@lru_cache(maxsize=256)
def _clock(zone: str, first_year: int, last_year: int) -> Clock:
    years = range(first_year, last_year + 1)
    is_fixed = zone == "UTC" or zone[0] in "+-"
    changes = [] if is_fixed else [change for year in years for change in _changes_in(zone, year)]
    offsets = [_offset_seconds(zone, _new_year(first_year))] + [offset for _, offset in changes]
    # A last change that alters nothing gives every time a next change.
    return Clock(
        np.array([second * SECOND for second, _ in changes] + [_NEVER], np.int64),
        np.array(offsets + offsets[-1:], np.int64) * SECOND,
        years,
    )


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
