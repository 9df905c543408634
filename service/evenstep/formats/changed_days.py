"""Times that markets and meters write on the days of a clock change, and that no clock shows."""

import numpy as np
import pyarrow.compute as pc

from evenstep.core.arrays import Ints
from evenstep.core.budget import charge
from evenstep.core.instants import DAY, HOUR
from evenstep.core.options import Options
from evenstep.core.zones import Clock
from evenstep.formats.columns import to_numpy
from evenstep.formats.rows import Rows
from evenstep.formats.stated_zones import first_instant
from evenstep.formats.times import TimeInput, parse_times
from evenstep.formats.typed_times import Kind, Times

_HOURS = 26
_BYTES_PER_ROW = 120
_DATE_AND_HOUR = r"^(?P<date>.*) (?P<hour>[01]?\d|2[0-5]):00$"


def with_counted_hours(time: TimeInput, times: Times, options: Options) -> Times:
    """A day of 23 or 25 hours that has as many different hour numbers takes them in order, whichever they are."""
    last_part = list(time.parts.values())[-1][0] if time.parts else ""
    if not last_part.startswith("hour") or times.local_zone == "UTC" or len(times.ns) == 0:
        return times
    charge(_BYTES_PER_ROW * len(times.ns))
    texts = time.column.combine_chunks() if hasattr(time.column, "chunks") else time.column
    parts = pc.extract_regex(texts, _DATE_AND_HOUR)
    matched = np.flatnonzero(to_numpy(parts.is_valid()))
    if len(matched) == 0:
        return times
    parts = parts.take(matched)
    dates = parse_times(TimeInput("date", parts.field("date")), options)
    is_date = np.broadcast_to(dates.kinds == Kind.LOCAL, len(matched))
    days, day_of = np.unique(np.where(is_date, dates.ns, 0), return_inverse=True)
    hours = to_numpy(parts.field("hour").cast("int64"))

    present = np.zeros((len(days), _HOURS), np.int8)
    present[day_of, hours] = 1
    midnights = first_instant(times.local_zone, days)
    lengths = first_instant(times.local_zone, days + DAY) - midnights
    chosen = is_date & ((lengths != DAY) & (lengths == present.sum(axis=1) * HOUR))[day_of]
    if not chosen.any():
        return times
    ends_hour = last_part == "hour_ending" and options.snap == "end"
    elapsed = present.cumsum(axis=1)[day_of[chosen], hours[chosen]] - (0 if ends_hour else 1)
    return _with_instants(times, matched[chosen], midnights[day_of[chosen]] + elapsed * HOUR)


def with_repeated_ends(times: Times, rows: Rows, options: Options) -> Times:
    """Where 02:00 to 03:00 repeats, times that end their intervals may show 03:00 twice. The first is the change."""
    if options.snap != "end" or times.local_zone == "UTC" or not np.any(times.is_local()) or len(times.ns) == 0:
        return times
    clock = Clock.covering(times.local_zone, times.ns)
    put_back = np.flatnonzero(np.diff(clock.offsets) < 0)
    ends = clock.changes[put_back] + clock.offsets[put_back]
    found = np.flatnonzero(np.isin(times.ns, ends) & times.is_local())
    if len(found) < 2:
        return times
    series = rows.series()
    change = ends.searchsorted(times.ns[found])
    _, first, counts = np.unique(series[found] * len(ends) + change, return_index=True, return_counts=True)
    _, last = np.unique((series[found] * len(ends) + change)[::-1], return_index=True)
    last = len(found) - 1 - last

    last_rows = np.zeros(len(rows.ids), np.int64)
    last_rows[series] = np.arange(len(series))
    is_newest_first = times.ns[rows.first_rows()] > times.ns[last_rows]
    earlier = np.where(is_newest_first[series[found[first]]], last, first)[counts == 2]
    return _with_instants(times, found[earlier], clock.changes[put_back][change[earlier]])


def _with_instants(times: Times, rows: Ints, instants: Ints) -> Times:
    ns = times.ns.copy()
    kinds = np.array(np.broadcast_to(times.kinds, len(ns)))
    ns[rows] = instants
    kinds[rows] = Kind.ZONED
    return times._replace(ns=ns, kinds=kinds)
