"""From one column's flags and reasons to its events."""

from typing import NamedTuple

import numpy as np

from evenstep.core.arrays import Floats, Ints, Mask
from evenstep.core.reasons import Reason

REACH = 8
"""In rows: how far apart an event's abnormal rows may be, and how long a spike may take to prove a shift or noise.

So whether a flag starts an event depends on this many rows before it.
"""
OPEN = -1


class Events(NamedTuple):
    """One column's events, in order."""

    starts: Ints
    stops: Ints
    """The row after the last abnormal one, or OPEN while the event may go on."""
    reasons: Ints
    peaks: Floats


def find_events(offsets: Ints, flags: Mask, reasons: Floats, scores: Floats) -> Events:
    """Series `i` owns rows `offsets[i]:offsets[i + 1]`. A normal row's reason is 0."""
    rows = np.flatnonzero(flags | (reasons != 0))
    series = offsets.searchsorted(rows, "right") - 1
    # The abnormal rows fall into runs. Those that begin with a flag are events.
    flagged = np.flatnonzero(flags[rows])
    flag_reasons = reasons[rows[flagged]].astype(np.int64)
    begins = (np.diff(rows, prepend=0) > REACH) | (np.diff(series, prepend=-1) != 0)
    begins[flagged] = ~_continues_spike(rows[flagged], series[flagged], flag_reasons)
    firsts = np.flatnonzero(begins)
    lasts = np.append(firsts, len(rows))[1:] - 1
    peaks = np.fmax.reduceat(scores[rows], firsts)

    is_event = flags[rows[firsts]]
    firsts = firsts[is_event]
    lasts = lasts[is_event]
    event_reasons = flag_reasons[flagged.searchsorted(lasts, "right") - 1]
    stops = rows[lasts] + 1
    rows_after = offsets[series[lasts] + 1] - stops
    is_over = rows_after >= np.where(event_reasons == Reason.SPIKE, 1, REACH)
    return Events(rows[firsts], np.where(is_over, stops, OPEN), event_reasons, peaks[is_event])


def _continues_spike(rows: Ints, series: Ints, reasons: Ints) -> Mask:
    """Which of these flags rename a spike. At its first row, a shift or noise cannot be told from one."""
    can_continue = (reasons == Reason.SHIFT) | (reasons == Reason.NOISE)
    other = np.maximum.accumulate(np.where(can_continue, 0, np.arange(len(rows))))  # the latest flag of another kind
    after_spike = (reasons[other] == Reason.SPIKE) & (series[other] == series) & (rows - rows[other] <= REACH)
    return np.asarray(can_continue & after_spike)
