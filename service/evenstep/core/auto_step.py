"""`step=auto`: each series' own step, where its cells start, and whether its clock jitters."""

import numpy as np

from evenstep.core.arrays import Array, Ints, Mask, groups
from evenstep.core.cadence import SHORTEST_MONTH, drift, lengths_for, series_rows, steps_of
from evenstep.core.calendars import MonthCalendar
from evenstep.core.grid_spec import FIRST_MONDAY, GridSpec, Steps
from evenstep.core.instants import DAY, HOUR, LONGEST_STEP_YEARS, first_days, months_of
from evenstep.core.readings import Readings, SeriesSummary
from evenstep.core.steps import MEAN_MONTH, MONTHS, WEEKS
from evenstep.core.zones import Clock

SHORTEST_DAY = 22 * HOUR
JITTER_PARTS = 20
"""A reading within a twentieth of a step of a label is meant for that label."""

_MOST_WEEKDAY_SPREAD = 2 * DAY
_MONTH_END_DAYS = 4  # a month's last business day is among its last four
_MONTH_SLACK = 4 * DAY
_MOST_MONTHS = 12 * LONGEST_STEP_YEARS
_MONTHS_BY_GAP_DAYS = np.zeros(368, np.int64)
_MONTHS_BY_GAP_DAYS[28:32] = 1
_MONTHS_BY_GAP_DAYS[89:93] = 3
_MONTHS_BY_GAP_DAYS[365:367] = 12


def find_steps(readings: Readings, summary: SeriesSummary, spec: GridSpec) -> Steps | None:
    """None if the summary is not enough, and the readings' times are not on the host."""
    assert summary.gaps is not None
    medians, regular, early, late = summary.gaps
    lengths = lengths_for(medians, regular != 0)
    long = (medians >= SHORTEST_MONTH).nonzero()[0]
    has_times = len(readings.times) > 0
    if len(long) and not has_times:
        return None

    first = summary.first
    clock = None
    if spec.zone != "UTC" or len(long):
        clock = Clock.covering(spec.zone, np.concatenate([first, summary.last]))
    if clock and spec.zone != "UTC":
        local = (spec.follows_clock(*steps_of(lengths)) | (lengths >= SHORTEST_DAY)) & (medians > 0)
        crossing = np.flatnonzero(local & clock.breaks_step(first, summary.last, lengths))
        if len(crossing) and not has_times:
            return None
        early = early.copy()
        late = late.copy()
        for members, rows in series_rows(readings.times, readings.offsets, crossing):
            wall = clock.to_local(rows)
            lengths[members] = _wall_clock_lengths(wall, medians[members], lengths[members])
            follows = spec.follows_clock(*steps_of(lengths[members]))
            early[members], late[members] = np.where(follows, drift(wall, lengths[members]), 0)
        first = np.where(spec.follows_clock(*steps_of(lengths)), clock.to_local(first), first)

    units, sizes = steps_of(lengths)
    phases = spec.phases(units, lengths)
    if spec.is_unanchored and np.count_nonzero(weekly := units == WEEKS):
        phases = np.where(weekly, week_phases(first, early, late, lengths, spec), phases)
    nearest = np.full(len(units), spec.snap == "nearest")
    if spec.snap is None:
        nearest = has_jitter(first - phases, early, late, lengths)
    steps = Steps(units, sizes, phases, nearest)

    if clock and len(long):
        for members, rows in series_rows(readings.times, readings.offsets, long):
            _find_months(steps, members, rows, medians[members], lengths[members], clock, spec)
    return steps


def has_jitter(first: Array, early: Array, late: Array, lengths: Array) -> Array:
    """Whether every reading is near a multiple of the length, and some before it. For ints or arrays.

    If none is before its label, `floor` gives the same cells as `nearest`.
    """
    tolerance = lengths // JITTER_PARTS
    offset = (first + tolerance) % lengths - tolerance
    earliest = offset + early
    return (earliest < 0) & (earliest >= -tolerance) & (offset + late <= tolerance)


def week_phases(first: Array, early: Array, late: Array, lengths: Array, spec: GridSpec) -> Array:
    """The midnight before the readings' own weekday, or Monday's if they have none. For ints or arrays."""
    earliest = (first + early) // DAY * DAY
    latest = (first + late) // DAY * DAY
    straddles = has_jitter(first - latest, early, late, lengths) & (spec.snap in (None, "nearest"))
    midnight = earliest + straddles * (latest - earliest)
    has_weekday = late - early <= _MOST_WEEKDAY_SPREAD
    return (FIRST_MONDAY + has_weekday * (midnight - FIRST_MONDAY)) % lengths


def _wall_clock_lengths(wall: Ints, medians: Ints, lengths: Ints) -> Ints:
    """A clock change makes a series irregular in UTC. Where it is regular by the wall clock, take that step."""
    candidates = np.where(medians >= SHORTEST_DAY, (medians + DAY // 2) // DAY * DAY, medians)
    fits_days = (DAY % candidates == 0) | (candidates % DAY == 0)
    tried = np.flatnonzero(fits_days & (candidates != lengths) & (candidates <= _MOST_MONTHS * MEAN_MONTH))
    early, late = drift(wall[tried], candidates[tried])
    exact = tried[early == late]
    lengths[exact] = candidates[exact]
    return lengths


def _find_months(
    steps: Steps, members: Ints, rows: Ints, medians: Ints, lengths: Ints, clock: Clock, spec: GridSpec
) -> None:
    """Rewrite the steps of those members whose readings are a whole number of months apart."""
    days = clock.to_local(rows) // DAY
    months = months_of(days)
    day_of_month = days - first_days(months)
    latest_day = day_of_month.max(axis=1)

    sizes = _MONTHS_BY_GAP_DAYS.take((medians + DAY // 2) // DAY, mode="clip")
    sizes[(lengths == 28 * DAY) & (days[:, -1] - days[:, 0] >= 4 * 28)] = 0  # 13 periods a year
    other = np.flatnonzero(sizes == 0)
    if len(other):
        is_last_day = months_of(days[other] + 1) != months[other]
        same_day = ((day_of_month[other] == latest_day[other, None]) | is_last_day).all(axis=1)
        common = np.gcd.reduce(months[other] - months[other, :1], axis=1)
        rounded = (medians[other] + MEAN_MONTH // 2) // MEAN_MONTH
        is_irregular = lengths[other] < SHORTEST_MONTH  # its length was rounded to a week
        is_near = is_irregular & (abs(medians[other] - rounded * MEAN_MONTH) <= _MONTH_SLACK)
        sizes[other] = np.where(same_day, common, np.where(is_near, rounded, 0))
        sizes[sizes > _MOST_MONTHS] = 0

    found = sizes > 0
    sizes[~found] = 1
    phases = np.zeros_like(sizes)
    if spec.is_unanchored and sizes.max() > 1:
        # A date at the end of a month ends its cell. Failing that, the readings' own month starts one.
        for starts in (months, months_of(days + _MONTH_END_DAYS)):
            remainders = starts % sizes[:, None]
            agree = remainders.min(axis=1) == remainders.max(axis=1)
            phases[agree] = remainders[agree, 0]

    nearest = np.full(len(members), spec.snap == "nearest")
    if spec.snap is None:
        may_be_early = np.flatnonzero(found & ((latest_day > 0) | (spec.origin is not None)))
        for group in groups(sizes[may_be_early], phases[may_be_early]):
            chosen = may_be_early[group]
            calendar = spec.month_calendar(clock, sizes.item(chosen[0]), phases.item(chosen[0]))
            nearest[chosen] = _has_month_jitter(rows[chosen], calendar, sizes.item(chosen[0]))

    members = members[found]
    steps.units[members] = MONTHS
    steps.sizes[members] = sizes[found]
    steps.phases[members] = phases[found]
    steps.nearest[members] = nearest[found]


def _has_month_jitter(rows: Ints, calendar: MonthCalendar, size: int) -> Mask:
    """Readings that are all before their labels are dated at month ends, which is not jitter."""
    offsets = rows - calendar.starts(calendar.nearest(rows))
    earliest, latest = offsets.min(axis=1), offsets.max(axis=1)
    tolerance = size * MEAN_MONTH // JITTER_PARTS
    return np.asarray((-tolerance <= earliest) & (earliest < 0) & (latest >= 0) & (latest <= tolerance))
