"""`step=auto`: each series' own step, where its cells start, and whether its clock jitters."""

import numpy as np

from evenstep.core.arrays import Array, Ints, Mask, groups
from evenstep.core.cadence import SHORTEST_MONTH, drift, lengths_for, series_rows, steps_of
from evenstep.core.calendars import MonthCalendar
from evenstep.core.grid_spec import FIRST_MONDAY, GridSpec, Steps
from evenstep.core.instants import DAY, HOUR, LONGEST_STEP_YEARS, first_days, months_of
from evenstep.core.readings import Readings, SeriesSummary
from evenstep.core.steps import FIXED, MEAN_MONTH, MONTHS, WEEKS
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
    medians, regular, early, late = summary.gaps.copy()
    lengths = lengths_for(medians, regular != 0)
    first = summary.first
    is_long = medians >= SHORTEST_MONTH
    if spec.zone == "UTC" and not np.count_nonzero(is_long):
        return _aligned(first, early, late, lengths, spec)

    clock = Clock.covering(spec.zone, np.concatenate([first, summary.last]))
    # The summary's drift is in UTC, which serves unless a clock change moves the labels.
    needs_times = is_long
    if len(clock.changes) > 1:
        is_local = (lengths >= SHORTEST_DAY) | spec.follows_clock(FIXED, lengths)
        needs_times = is_long | (is_local & clock.breaks_step(first, summary.last, lengths))
    if np.count_nonzero(needs_times) and not len(readings.times):
        return None

    in_months = []
    for members, rows in series_rows(readings.times, readings.offsets, is_long.nonzero()[0]):
        found = _find_months(rows, medians[members], clock, spec)
        is_found = found.sizes > 0
        in_months.append((members[is_found], [each[is_found] for each in found]))
        needs_times[members[is_found]] = False
    for members, rows in series_rows(readings.times, readings.offsets, needs_times.nonzero()[0]):
        measured = members[:1] if (rows == rows[0]).all() else members  # series often share their dates
        wall = clock.to_local(rows[: len(measured)])
        lengths[members] = _wall_clock_lengths(wall, medians[measured], lengths[measured])
        early[members], late[members] = drift(wall, lengths[measured]) * _follows_clock(lengths[measured], spec)

    steps = _aligned(first + clock.offsets_at(first) * _follows_clock(lengths, spec), early, late, lengths, spec)
    for members, fields in in_months:
        for whole, part in zip(steps, fields, strict=True):
            whole[members] = part
    return steps


def _follows_clock(lengths: Ints, spec: GridSpec) -> Array:
    return (lengths % DAY == 0) | spec.follows_clock(FIXED, lengths)


def _aligned(first: Ints, early: Ints, late: Ints, lengths: Ints, spec: GridSpec) -> Steps:
    """Steps of these lengths. `first` is by the wall clock where the step follows it."""
    units, sizes = steps_of(lengths)
    phases = spec.phases(units, lengths)
    if spec.is_unanchored and np.count_nonzero(weekly := units == WEEKS):
        phases = np.where(weekly, week_phases(first, early, late, lengths, spec), phases)
    if spec.snap is None:
        return Steps(units, sizes, phases, has_jitter(first - phases, early, late, lengths))
    return Steps(units, sizes, phases, np.full(len(units), spec.snap == "nearest"))


def has_jitter(first: Array, early: Array, late: Array, lengths: Array) -> Array:
    """Whether every reading is near a multiple of the length, and some before it. For ints or arrays.

    If none is before its label, `floor` gives the same cells as `nearest`. In cells of whole days, readings that are
    all before their labels are dated at the day's end, as by 23:59:59, and keep their dates.
    """
    tolerance = lengths // JITTER_PARTS
    offset = (first + tolerance) % lengths - tolerance
    earliest = offset + early
    latest = offset + late
    return (earliest < 0) & (earliest >= -tolerance) & (latest <= tolerance) & ((latest >= 0) | (lengths % DAY != 0))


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
    candidates = np.where(medians >= SHORTEST_DAY, _whole_days(medians), medians)
    tried = (candidates != lengths).nonzero()[0]
    if len(tried):
        candidates = candidates[tried]
        fits_days = (DAY % candidates == 0) | ((candidates % DAY == 0) & (candidates <= _MOST_MONTHS * MEAN_MONTH))
        exact = fits_days & _is_regular(wall[tried], candidates)
        lengths[tried[exact]] = candidates[exact]
    return lengths


def _whole_days(lengths: Ints) -> Ints:
    return (lengths + DAY // 2) // DAY * DAY


def _is_regular(rows: Ints, lengths: Ints) -> Mask:
    early, late = drift(rows, lengths)
    return np.asarray(early == late)


def _find_months(rows: Ints, medians: Ints, clock: Clock, spec: GridSpec) -> Steps:
    """A step in months for each row. Its size is 0 if the readings are not a whole number of months apart."""
    wall = clock.to_local(rows)
    days = wall // DAY
    months = months_of(days)
    day_of_month = days - first_days(months)
    latest_day = day_of_month.max(axis=1)

    lengths = _whole_days(medians)
    sizes = _MONTHS_BY_GAP_DAYS.take(lengths // DAY, mode="clip")
    # No more than three gaps in a row are of 28 days in a monthly series.
    unsure = ((sizes == 0) | ((lengths == 28 * DAY) & (days[:, -1] - days[:, 0] >= 4 * 28))).nonzero()[0]
    if len(unsure):
        is_last_day = months_of(days[unsure] + 1) != months[unsure]
        same_day = ((day_of_month[unsure] == latest_day[unsure, None]) | is_last_day).all(axis=1)
        common = np.gcd.reduce(months[unsure] - months[unsure, :1], axis=1)
        rounded = (medians[unsure] + MEAN_MONTH // 2) // MEAN_MONTH
        is_near = abs(medians[unsure] - rounded * MEAN_MONTH) <= _MONTH_SLACK
        is_near &= ~_is_regular(wall[unsure], lengths[unsure]) & ~_is_regular(rows[unsure], medians[unsure])
        sizes[unsure] = np.where(same_day, common, np.where(is_near, rounded, 0))
        sizes[sizes > _MOST_MONTHS] = 0

    phases = np.zeros_like(sizes)
    if spec.is_unanchored and sizes.max() > 1:
        # A date at the end of a month ends its cell. Failing that, the readings' own month starts one.
        for starts in (months, months_of(days + _MONTH_END_DAYS)) if latest_day.any() else (months,):
            remainders = starts % np.maximum(sizes, 1)[:, None]
            agree = remainders.min(axis=1) == remainders.max(axis=1)
            phases[agree] = remainders[agree, 0]

    nearest = np.full(len(rows), spec.snap == "nearest")
    if spec.snap is None and (spec.origin is not None or latest_day.any()):  # else none is before its label
        found = sizes.nonzero()[0]
        for group in groups(sizes[found], phases[found]):
            chosen = found[group]
            size = sizes.item(chosen[0])
            calendar = spec.month_calendar(clock, size, phases.item(chosen[0]))
            nearest[chosen] = _has_month_jitter(rows[chosen], calendar, size)
    return Steps(np.full(len(rows), MONTHS), sizes, phases, nearest)


def _has_month_jitter(rows: Ints, calendar: MonthCalendar, size: int) -> Mask:
    """Readings that are all before their labels are dated at month ends, which is not jitter."""
    offsets = rows - calendar.starts(calendar.nearest(rows))
    earliest, latest = offsets.min(axis=1), offsets.max(axis=1)
    tolerance = size * MEAN_MONTH // JITTER_PARTS
    return np.asarray((-tolerance <= earliest) & (earliest < 0) & (latest >= 0) & (latest <= tolerance))
