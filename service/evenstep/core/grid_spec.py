"""What a request says about its grid, and what follows from that for a given step."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from evenstep.core.arrays import Array, Ints, Mask
from evenstep.core.calendars import BusinessCalendar, Calendar, ClockCalendar, MonthCalendar
from evenstep.core.holidays import holidays_in
from evenstep.core.instants import DAY, first_days, months_of
from evenstep.core.steps import BUSINESS_DAYS, FIXED, MONTHS, WEEKS, Step
from evenstep.core.zones import Clock, offset_at

FIRST_MONDAY = 4 * DAY


class Steps(NamedTuple):
    """Each series' step, and how its cells are aligned."""

    units: Ints
    sizes: Ints
    phases: Ints
    """A cell starts this long after 1970, by the wall clock if the step follows it. In months, for a step in months."""
    nearest: Mask
    """Whether readings go to the nearest label."""


@dataclass(frozen=True, slots=True)
class GridSpec:
    """The grid that a request asks for."""

    step: Step | None = None
    """None lets each series find its own."""
    zone: str = "UTC"
    snap: Literal["floor", "nearest", "end"] | None = None
    start: int | None = None
    end: int | None = None
    origin: int | None = None
    """A time at which a cell starts."""
    is_unanchored: bool = True
    """Whether the request gives no origin, neither a time nor the epoch."""
    holidays: str | None = None
    is_seasonal: bool = False
    """Whether a model reads each series' season, which clock changes and holidays shift."""
    horizon: int = 0
    """Cells past the end that need a time too."""

    def follows_clock(self, units: Array, sizes: Array) -> Array:
        """Whether cells are counted by the wall clock and not in UTC. For ints or arrays."""
        return (units != FIXED) | ((DAY % sizes == 0) & self.is_unanchored)

    def phases(self, units: Array, lengths: Array) -> Array:
        """As in `Steps`, for steps that are not in months. For ints or arrays."""
        if self.origin is None:
            return (units == WEEKS) * FIRST_MONDAY
        return (self.origin + (units != FIXED) * offset_at(self.zone, self.origin)) % lengths

    def calendar(self, clock: Clock, step: Step, phase: int) -> Calendar:
        if step.unit == MONTHS:
            return self.month_calendar(clock, step.size, phase)
        if step.unit == BUSINESS_DAYS:
            holidays = holidays_in(self.holidays, clock.years) if self.holidays else np.empty(0, np.int64)
            return BusinessCalendar(clock, holidays, self._local_origin() % DAY)
        return ClockCalendar(clock, step.length, phase)

    def month_calendar(self, clock: Clock, size: int, phase: int) -> MonthCalendar:
        if self.origin is None:
            return MonthCalendar(clock, size, phase, 0)
        local = self._local_origin()
        month = months_of(np.array([local // DAY]))
        return MonthCalendar(clock, size, month.item(), local - first_days(month).item() * DAY)

    def _local_origin(self) -> int:
        return 0 if self.origin is None else self.origin + offset_at(self.zone, self.origin)
