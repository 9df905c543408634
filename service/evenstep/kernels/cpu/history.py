"""The part of a series that the forecaster fits, and the seasons that it is long enough for."""

import math
from typing import NamedTuple

import numpy as np

from evenstep.core.arrays import Array
from evenstep.kernels.constants import (
    FIT_CELLS,
    FIT_LONG_SEASONS,
    FIT_SEASONS,
    LONGEST_REACH,
    RADIANS_PER_DEGREE,
    SHORTEST_REACH,
    STEADY_TURN,
)
from evenstep.kernels.cpu.angles import wrap_angle
from evenstep.kernels.cpu.launch import inlined, internal
from evenstep.kernels.cpu.seasons import next_shift, shift_at


class History(NamedTuple):
    """The cells to fit. They run from a reading to a reading, and cell numbers `t` count from the first."""

    values: Array
    """NaN where there is no reading."""
    shifts: Array
    start: int
    """The series' cell at `t` = 0."""
    gap: int
    """How many cells of the series follow the last reading."""
    readings: int
    repeats: int
    """The readings whose phase of the season had one before. The others say nothing about errors."""
    season: int
    """1 for none."""
    long_season: int
    """1 for none."""


@internal
def has_nested_seasons(history: History) -> bool:
    return history.season > 1 and history.long_season % history.season == 0


@internal
def reach_of(history: History) -> int:
    """How many cells ahead a fit is judged."""
    if history.season > 1:
        return history.season
    return min(max(history.readings // 8, SHORTEST_REACH), LONGEST_REACH)


@inlined
def recency(t: int, length: int) -> float:
    """The weight of a cell's error in a score. The last counts three times as much as the first."""
    return t + 0.5 * length


@internal
def phase_at(history: History, t: int, season: int) -> int:
    return (t + shift_at(history.shifts, history.start + t) - shift_at(history.shifts, history.start)) % season


@internal
def phases_of(history: History, season: int) -> Array:
    phases = np.empty(len(history.values), np.uint32)
    phase = 0
    jump = 0
    for t in range(len(phases)):
        if t == jump:
            phase = phase_at(history, t, season)
            jump = next_shift(history.shifts, history.start + t) - history.start
        phases[t] = phase
        phase = phase + 1 if phase + 1 < season else 0
    return phases


@inlined
def _is_reading(cells: Array, imputed: Array, zero_filled: bool, cell: int) -> bool:
    return bool(np.isfinite(cells[cell]) and (zero_filled or not imputed[cell]))


@internal
def _repeats(values: Array, season: int) -> int:
    repeats = 0
    for phase in range(min(season, len(values))):
        readings = 0
        for t in range(phase, len(values), season):
            readings += values[t] == values[t]
        repeats += max(readings - 1, 0)
    return repeats


@internal
def _usable(values: Array, readings: int, season: int) -> int:
    """The season if it has come round twice, or else 1."""
    return season if season > 1 and len(values) >= 2 * season and 4 * _repeats(values, season) >= readings else 1


@internal
def history_of(
    cells: Array, imputed: Array, zero_filled: bool, shifts: Array, season: int, long_season: int
) -> History:
    end = len(cells)
    while end > 0 and not _is_reading(cells, imputed, zero_filled, end - 1):
        end -= 1
    start = max(0, end - max(FIT_CELLS, FIT_SEASONS * season, FIT_LONG_SEASONS * long_season))
    while start < end and not _is_reading(cells, imputed, zero_filled, start):
        start += 1
    values = np.empty(end - start)
    readings = 0
    for cell in range(start, end):
        is_reading = _is_reading(cells, imputed, zero_filled, cell)
        values[cell - start] = cells[cell] if is_reading else np.nan
        readings += is_reading
    season = _usable(values, readings, season)
    long_season = _usable(values, readings, long_season)
    return History(values, shifts, start, len(cells) - end, readings, _repeats(values, season), season, long_season)


@internal
def unwrap(angles: Array) -> None:
    """Add whole turns, so that the angles can be forecast as numbers.

    Angles that move steadily are followed round the circle. Others are put within half a turn of their mean.
    """
    east = 0.0
    north = 0.0
    is_steady = True
    last = angles[0]
    for angle in angles:
        if angle == angle:
            east += math.sin(angle * RADIANS_PER_DEGREE)
            north += math.cos(angle * RADIANS_PER_DEGREE)
            is_steady &= abs(wrap_angle(angle - last + 180) - 180) <= STEADY_TURN
            last = angle
    # Rounded, and off the whole degrees, so that rounding does not decide the side of an angle opposite the mean.
    nearby = angles[0] if is_steady else np.rint(math.atan2(east, north + 1e-6) / RADIANS_PER_DEGREE) + 0.25
    for t in range(len(angles)):
        if angles[t] == angles[t]:
            angles[t] += 360 * np.rint((nearby - angles[t]) / 360)
            if is_steady:
                nearby = angles[t]
