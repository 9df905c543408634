"""How long the waiting work would take.

For each pipeline that is the greater of two figures: what its requests were expected to take when they arrived, and
what they would take at the speed of its recent batches. The second covers a GPU and a user's model, whose cost is not
known beforehand. It uses the faster of the last two batches, so that one stalled batch refuses no request.
"""

from typing import NamedTuple

import msgspec


class _Speed(NamedTuple):
    batch_s: float = 0.0
    seconds_per_cell: float = 0.0


class _Waiting(msgspec.Struct, gc=False):
    """One pipeline's totals. Its speed is unknown until a batch ends while they wait."""

    requests: int = 0
    cells: int = 0
    expected_s: float = 0.0
    speed: _Speed = _Speed()
    seconds: float = 0.0


class BacklogEstimate:
    """Keeps `seconds` up to date as requests come and go."""

    def __init__(self) -> None:
        self.seconds = 0.0
        self._waiting: dict[str, _Waiting] = {}
        self._last_speeds: dict[str, _Speed] = {}

    def count(self, pipeline: str, requests: int, cells: int, expected_s: float) -> None:
        """Add these, or with negative numbers take them away."""
        waiting = self._waiting.get(pipeline)
        if waiting is None:
            waiting = self._waiting[pipeline] = _Waiting()
        waiting.requests += requests
        waiting.cells += cells
        waiting.expected_s += expected_s
        self._update(waiting)
        if waiting.requests == 0:
            del self._waiting[pipeline]
            if not self._waiting:  # so that rounding errors cannot add up
                self.seconds = 0.0

    def batch_took(self, pipeline: str, cells: int, seconds: float) -> None:
        earlier = self._last_speeds.get(pipeline, _Speed())
        latest = self._last_speeds[pipeline] = _Speed(seconds, seconds / max(cells, 1))
        if waiting := self._waiting.get(pipeline):
            waiting.speed = _Speed(*map(min, earlier, latest))
            self._update(waiting)

    def _update(self, waiting: _Waiting) -> None:
        # A small batch's time is mostly overhead, so no request is taken to need more than a whole batch did.
        measured_s = min(waiting.cells * waiting.speed.seconds_per_cell, waiting.requests * waiting.speed.batch_s)
        seconds = max(waiting.expected_s, measured_s)
        self.seconds += seconds - waiting.seconds
        waiting.seconds = seconds
