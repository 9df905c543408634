"""Cells that differ in length. Each calendar numbers its cells by arithmetic, so a span costs nothing to count."""

from abc import ABC, abstractmethod

import numpy as np

from evenstep.core.arrays import Ints
from evenstep.core.instants import DAY, first_days, months_of
from evenstep.core.zones import Clock

_LAST_DAY = np.iinfo(np.int64).max // DAY - 3
_MONDAY_DAYS_BEFORE_EPOCH = 3
_NO_SHIFTS = np.empty(0, np.int64)


class Calendar(ABC):
    """A division of time into cells with consecutive numbers. It is right for the years that its clock covers."""

    @abstractmethod
    def numbers(self, instants: Ints) -> Ints:
        """The cell that each instant lies in."""

    @abstractmethod
    def _starts(self, numbers: Ints) -> Ints: ...

    def starts(self, numbers: Ints) -> Ints:
        """Each cell's first instant."""
        if numbers.size > 2:
            low, high = numbers.min(), numbers.max()
            if 2 * (high - low) < numbers.size:  # many series share these cells
                return np.asarray(self._starts(np.arange(low, high + 1))[numbers - low])
        return self._starts(numbers)

    def nearest(self, instants: Ints) -> Ints:
        """The cell whose start is closest to each instant. A tie goes to the later one."""
        numbers = self.numbers(instants)
        return numbers + (instants >= self.midpoints(numbers + 1))

    def midpoints(self, numbers: Ints) -> Ints:
        """Halfway from the start of the cell before to the start of each cell."""
        starts = self.starts(numbers)
        return starts - (starts - self.starts(numbers - 1)) // 2

    def season_shifts(self) -> tuple[Ints, Ints]:
        """The cells at which the wall clock or the week jumps, and how many cells ahead it is from each on."""
        return _NO_SHIFTS, _NO_SHIFTS


class ClockCalendar(Calendar):
    """Cells that start whenever the wall clock shows `phase` plus a multiple of `length`.

    A start that the clock skips is replaced by the moment of the skip. A start that it repeats opens a second cell
    only if cells are no longer than the repeat.
    """

    def __init__(self, clock: Clock, length: int, phase: int) -> None:
        self._length = length
        self._changes = clock.changes[:-1]
        # The arrays below have an item for each period between changes.
        self._offsets = clock.offsets[:-1] - phase
        last_before = (self._changes - 1 + self._offsets[:-1]) // length
        first_after, past_start = np.divmod(self._changes + self._offsets[1:], length)
        jump = first_after - last_before
        put_back = -np.diff(self._offsets)
        added = np.where(put_back > length, (past_start == 0) - jump, -np.maximum(jump - 1, 0))
        added = np.where(put_back % length == 0, put_back // length, added)
        self._added = np.concatenate([[0], added.cumsum()])
        self._last_earlier = np.concatenate([[np.iinfo(np.int64).min], last_before + self._added[:-1]])
        self._opens = np.concatenate([[np.iinfo(np.int64).min], self._changes])
        self._range = (-_LAST_DAY * DAY - phase) // length + 1, (_LAST_DAY * DAY - phase) // length

    def numbers(self, instants: Ints) -> Ints:
        period = self._changes.searchsorted(instants, "right")
        numbers = (instants + self._offsets[period]) // self._length + self._added[period]
        return np.asarray(np.maximum(numbers, self._last_earlier[period]))

    def _starts(self, numbers: Ints) -> Ints:
        period = self._last_earlier[1:].searchsorted(numbers)
        multiples = np.minimum(np.maximum(numbers - self._added[period], self._range[0]), self._range[1])
        return np.asarray(np.maximum(multiples * self._length - self._offsets[period], self._opens[period]))

    def season_shifts(self) -> tuple[Ints, Ints]:
        jumps = np.flatnonzero(np.diff(self._added)) + 1
        return self._last_earlier[jumps] + 1, -self._added[jumps]


class _DateCalendar(Calendar):
    """Cells that start on certain local dates, at one time of day."""

    def __init__(self, clock: Clock, time_of_day: int) -> None:
        self._clock = clock
        self._time_of_day = time_of_day

    @abstractmethod
    def _first_days(self, numbers: Ints) -> Ints: ...

    @abstractmethod
    def _numbers_of_days(self, days: Ints) -> Ints: ...

    def numbers(self, instants: Ints) -> Ints:
        days = (self._clock.latest_local(instants) - self._time_of_day) // DAY
        return self._numbers_of_days(days)

    def _starts(self, numbers: Ints) -> Ints:
        days = np.minimum(np.maximum(self._first_days(numbers), -_LAST_DAY), _LAST_DAY - 1)
        return self._clock.first_instant(days * DAY + self._time_of_day)


class MonthCalendar(_DateCalendar):
    """Cells of `size` months, one of which starts `into_month` nanoseconds into month `month` since 1970.

    In a month that is too short for that, a cell starts on the last day.
    """

    def __init__(self, clock: Clock, size: int, month: int, into_month: int) -> None:
        super().__init__(clock, into_month % DAY)
        self._size = size
        self._month = month
        self._day = into_month // DAY

    def _first_days(self, numbers: Ints) -> Ints:
        months = numbers * self._size + self._month
        days = first_days(months)
        return np.minimum(days + self._day, first_days(months + 1) - 1) if self._day else days

    def _numbers_of_days(self, days: Ints) -> Ints:
        numbers = (months_of(days) - self._month) // self._size
        return numbers - (days < self._first_days(numbers)) if self._day else numbers


class BusinessCalendar(_DateCalendar):
    """A cell for each day from Monday to Friday that is not among `holidays`, which are days since 1970."""

    def __init__(self, clock: Clock, holidays: Ints, time_of_day: int) -> None:
        super().__init__(clock, time_of_day)
        self._holidays = _weekday_numbers(holidays[(holidays + _MONDAY_DAYS_BEFORE_EPOCH) % 7 < 5])
        self._cells_after_holidays = self._holidays - np.arange(len(self._holidays))

    def _first_days(self, numbers: Ints) -> Ints:
        weeks, weekdays = np.divmod(numbers + self._cells_after_holidays.searchsorted(numbers, "right"), 5)
        return np.asarray(7 * weeks + weekdays - _MONDAY_DAYS_BEFORE_EPOCH)

    def _numbers_of_days(self, days: Ints) -> Ints:
        numbers = _weekday_numbers(days)
        return numbers - self._holidays.searchsorted(numbers, "right")

    def season_shifts(self) -> tuple[Ints, Ints]:
        return self._cells_after_holidays, np.arange(len(self._holidays)) + 1


def _weekday_numbers(days: Ints) -> Ints:
    """A count of days that leaves out weekends, which have the number of the Friday before."""
    weeks, weekdays = np.divmod(days + _MONDAY_DAYS_BEFORE_EPOCH, 7)
    return np.asarray(5 * weeks + np.minimum(weekdays, 4))
