"""Each series' open readings and the few closed ones that its next rows read, in memory."""

import numpy as np

from evenstep.core.arrays import Ints, offsets_of, ranges
from evenstep.streams.ragged import Ragged


class Tails:
    """Ragged rows by slot. A new tail goes at the end, so that an append costs only what it touches."""

    def __init__(self, columns: int) -> None:
        self._starts = np.zeros(0, np.int64)
        self._counts = np.zeros(0, np.int64)
        self._times = np.empty(0, np.int64)
        self._values = np.empty((columns, 0))
        self._used = 0

    def get(self, slots: Ints) -> Ragged:
        self._make_slots(slots)
        counts = self._counts[slots]
        rows = ranges(self._starts[slots], counts)
        return Ragged(offsets_of(counts), self._times[rows], self._values.take(rows, axis=1))

    def put(self, slots: Ints, tails: Ragged) -> None:
        self.clear(slots)
        size = len(tails.times)
        if self._used + size > len(self._times):
            self._compact(size)
        self._starts[slots] = self._used + tails.offsets[:-1]
        self._counts[slots] = tails.counts
        self._write(tails)

    def clear(self, slots: Ints) -> None:
        self._make_slots(slots)
        self._counts[slots] = 0

    def _write(self, tails: Ragged) -> None:
        rows = slice(self._used, self._used + len(tails.times))
        self._times[rows] = tails.times
        self._values[:, rows] = tails.values
        self._used = rows.stop

    def _compact(self, more: int) -> None:
        live = self.get(np.arange(len(self._counts)))
        size = 2 * (len(live.times) + more) + len(self._counts)
        self._times = np.empty(size, np.int64)
        self._values = np.empty((len(self._values), size))
        self._starts = live.offsets[:-1].copy()
        self._used = 0
        self._write(live)

    def _make_slots(self, slots: Ints) -> None:
        missing = slots.max(initial=-1) + 1 - len(self._counts)
        if missing > 0:
            self._starts = np.pad(self._starts, (0, missing + len(self._counts) // 4))
            self._counts = np.pad(self._counts, (0, missing + len(self._counts) // 4))
