"""Local times in the hour that a clock repeats, when an append is too short to show which pass it belongs to."""

import numpy as np

from evenstep.core.arrays import Ints
from evenstep.core.instants import MINUTE
from evenstep.core.zones import Clock
from evenstep.streams.ragged import Ragged

_CLOCK_SKEW = MINUTE


def in_right_pass(readings: Ragged, zone: str, newest: Ints, now: int) -> Ragged:
    """Such times are read as the first pass. Move a series' to the second, if its past and the clock both say so.

    `newest` has the time of each series' latest stored reading. One sign alone would also fit a retry, or a sender
    that is catching up.
    """
    clock = Clock.covering(zone, readings.times)
    oldest = readings.firsts(readings.times, now)
    following = clock.changes.searchsorted(oldest, "right")
    changes = clock.changes[following]
    shifts = clock.offsets[following] - clock.offsets[following + 1]
    moves = oldest >= changes - shifts
    if not moves.any():
        return readings

    owners = readings.owners
    is_first_pass = readings.times < changes[owners]
    moves &= readings.count(~is_first_pass & (readings.times < (changes + shifts)[owners])) == 0
    last = readings.where(is_first_pass).lasts(readings.times[is_first_pass], now)
    moves &= newest >= last + shifts // 2
    moves &= (last + shifts > now - shifts // 2) & (last + shifts <= now + _CLOCK_SKEW)
    times = readings.times + np.where(is_first_pass & moves[owners], shifts[owners], 0)
    return Ragged(readings.offsets, times, readings.values)
