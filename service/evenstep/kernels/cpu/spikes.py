"""Lone wild readings, which would otherwise come back in each season of a forecast and widen its band."""

from evenstep.core.arrays import Array
from evenstep.kernels.constants import MOST_WANDER, SLIPPING_SEASON, SPIKE_SEASONS, SPIKE_STEPS, TIE
from evenstep.kernels.cpu.history import History
from evenstep.kernels.cpu.launch import internal
from evenstep.kernels.cpu.seasons import shift_at


@internal
def _mean_change(values: Array, lag: int) -> float:
    total = 0.0
    count = 0
    for t in range(lag, len(values)):
        change = abs(values[t] - values[t - lag])
        if change == change:
            total += change
            count += 1
    return total / count


@internal
def _trimmed(history: History, values: Array, t: int, margin: float) -> float:
    """The value at `t`, unless it passes both its neighbours and its phase in the nearest seasons by the margin."""
    sign = 1.0 if values[t] > values[t - 1] else -1.0
    least = sign * values[t] - margin
    before = sign * values[t - 1]
    after = sign * values[t + 1] if t + 1 < len(values) else before
    if not (before < least and after < least):
        return float(values[t])
    bound = max(before, after)
    at = history.start + t
    for season in (history.season, history.long_season):
        slip = int(season >= SLIPPING_SEASON)
        for distance in range(-SPIKE_SEASONS * season, SPIKE_SEASONS * season + 1, season):
            if season == 1 or distance == 0:
                continue
            in_phase = t + distance + shift_at(history.shifts, at) - shift_at(history.shifts, at + distance)
            for other in range(max(in_phase - slip, 0), min(in_phase + slip + 1, len(values))):
                if sign * values[other] > bound:
                    bound = sign * values[other]
    return float(sign * bound if bound < least else values[t])


@internal
def trim_spikes(history: History, values: Array) -> None:
    """The margin counts the spikes too, so frequent ones stay. So does the last value of a series that wanders or
    grows, where it more likely starts a new level."""
    untrimmed = values.copy()
    margin = SPIKE_STEPS * TIE * _mean_change(untrimmed, 1)
    past = untrimmed[:-1]
    is_level = _mean_change(past, 2 * history.season) < MOST_WANDER * _mean_change(past, history.season)
    for t in range(1, len(past) + is_level):
        values[t] = _trimmed(history, untrimmed, t, margin)
