"""A stream's cells, which have the same numbers in all its series and appends."""

from dataclasses import replace
from time import time_ns

import numpy as np

from evenstep.core.arrays import Ints
from evenstep.core.calendars import Calendar
from evenstep.core.grid import CalendarSeries, Grid
from evenstep.core.grid_spec import GridSpec
from evenstep.core.instants import DAY
from evenstep.core.steps import MONTHS
from evenstep.core.zones import Clock

EARLIEST_YEAR = 1900
EARLIEST_READING = int(np.datetime64(str(EARLIEST_YEAR), "ns").astype(np.int64))
_MARGIN = 25 * 366 * DAY  # two of the longest steps


class Cells:
    """The grid that a request with the stream's options would have. Numbers last only as long as this object."""

    def __init__(self, spec: GridSpec) -> None:
        assert spec.step is not None
        self.spec = spec
        self.step = spec.step
        unit = spec.step.unit
        self._width = spec.step.length
        self._phase = 0 if unit == MONTHS else int(spec.phases(unit, self._width))
        self._calendar: Calendar | None = None
        if unit >= MONTHS or (spec.zone != "UTC" and spec.follows_clock(*spec.step)):
            clock = Clock.between(spec.zone, EARLIEST_READING - _MARGIN, time_ns() + _MARGIN)
            self._calendar = spec.calendar(clock, spec.step, self._phase)

    @property
    def is_even(self) -> bool:
        return self._calendar is None

    def of(self, times: Ints) -> Ints:
        """The cell that takes a reading at each time."""
        if self._calendar is None:
            return (times - self._first_edge()) // self._width
        if self.spec.snap == "nearest":
            return self._calendar.nearest(times)
        return self._calendar.numbers(times - 1 if self.spec.snap == "end" else times)

    def labels(self, numbers: Ints) -> Ints:
        return numbers * self._width + self._phase if self._calendar is None else self._calendar.starts(numbers)

    def edges(self, numbers: Ints) -> Ints:
        """The first time that each cell takes."""
        if self._calendar is None:
            return numbers * self._width + self._first_edge()
        if self.spec.snap == "nearest":
            return self._calendar.midpoints(numbers)
        return self._calendar.starts(numbers) + (self.spec.snap == "end")

    def grid(self, first_cells: Ints, counts: Ints, *, is_seasonal: bool, lookback: int) -> Grid:
        series = len(counts)
        units, sizes = np.array(self.step).reshape(2, 1).repeat(series, axis=1)
        nearest = np.full(series, self.spec.snap == "nearest")
        spec = replace(self.spec, is_seasonal=is_seasonal)
        if self._calendar is None:
            return Grid(spec, units, sizes, nearest, self.labels(first_cells), np.full(series, self._width), counts, [])
        zeros = np.zeros(series, np.int64)
        calendars = [CalendarSeries(self._calendar, np.arange(series), first_cells)]
        return Grid(spec, units, sizes, nearest, zeros, zeros, counts, calendars, lookback=lookback)

    def _first_edge(self) -> int:
        if self.spec.snap == "nearest":
            return self._phase - self._width // 2
        return self._phase + (self.spec.snap == "end")
