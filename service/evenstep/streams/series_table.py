"""A stream's series: each id's slot, and by slot how far it has got."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from itertools import repeat
from typing import Any, Self

import numpy as np

from evenstep.core.arrays import Array, Floats, Ints, Mask
from evenstep.core.batch import OutputBuffer

NO_CELL = -(2**62)


@dataclass(slots=True)
class Progress:
    """How far some series have got. In memory `first` and `closed` are cells' numbers, and on disk their edges."""

    number: Ints
    """In the store. No other series ever has it. 0 marks a free slot."""
    first: Ints
    closed: Ints
    """The first cell that is not."""
    newest: Ints
    """The time of the latest reading."""
    sent: Ints
    """By the wall clock, when a reading was last stored."""
    ended: Mask
    """Whether its sender has said that no more will come."""

    @classmethod
    def empty(cls, count: int) -> Self:
        number, first, closed, newest, sent = np.zeros((5, count), np.int64)
        return cls(number, first, closed, newest, sent, np.zeros(count, np.bool_))

    def arrays(self) -> dict[str, Array]:
        return {name: getattr(self, name) for name in _PROGRESS_FIELDS}

    def __getitem__(self, index: Any) -> Self:
        return type(self)(*(each[index] for each in self.arrays().values()))

    def __setitem__(self, index: Any, other: Self) -> None:
        for own, new in zip(self.arrays().values(), other.arrays().values(), strict=True):
            own[index] = new


_PROGRESS_FIELDS = [each.name for each in fields(Progress)]


class SeriesTable:
    """Slots are dense, and are used again. The arrays may be longer than `ids`."""

    def __init__(self, numbers: int, flags: int) -> None:
        """With room for a row of so many of each."""
        self.ids: list[str] = []
        self.progress = Progress.empty(0)
        self.has_tail: Mask = np.zeros(0, np.bool_)
        self.has_state: Mask = np.zeros(0, np.bool_)
        """Whether the worker was left with the state that follows from its stored readings."""
        self.is_loaded: Mask = np.zeros(0, np.bool_)
        """Whether it has been scored since the worker started, or has nothing to score."""
        self.latest_cells: Ints = np.zeros(0, np.int64)
        self._latest_numbers: Floats = np.zeros((numbers, 0))
        self._latest_flags: Mask = np.zeros((flags, 0), np.bool_)
        self._slots: dict[str, int] = {}
        self._free: list[int] = []
        self._last_found: tuple[list[str], Ints] | None = None

    def __len__(self) -> int:
        return len(self._slots)

    def used(self) -> Ints:
        return np.flatnonzero(self.progress.number)

    def find(self, ids: Sequence[str]) -> Ints:
        """-1 for an id that is new."""
        return np.fromiter(map(self._slots.get, ids, repeat(-1)), np.int64, len(ids))

    def find_again(self, ids: list[str]) -> Ints:
        """As `find`, but quicker for the ids of the last call, which a sender often repeats. They must not change."""
        if self._last_found is None or self._last_found[0] != ids:
            self._last_found = ids, self.find(ids)
        return self._last_found[1].copy()

    def names(self, slots: Ints) -> list[str]:
        return list(map(self.ids.__getitem__, slots.tolist()))

    def spare_slots(self, count: int) -> Ints:
        """Those that `add` must be given next."""
        reused = self._free[: -count - 1 : -1]
        size = len(self.ids) + count - len(reused)
        if size > len(self.has_tail):
            self._grow(size + size // 4)
        return np.array([*reused, *range(len(self.ids), size)], np.int64)

    def add(self, ids: Sequence[str], slots: Ints) -> None:
        for name, slot in zip(ids, slots.tolist(), strict=True):
            if self._free:
                self.ids[self._free.pop()] = name
            else:
                self.ids.append(name)
            self._slots[name] = slot
            self._last_found = None
        self.has_tail[slots] = True
        self.is_loaded[slots] = True

    def remove(self, slots: Ints) -> None:
        for slot in slots.tolist():
            del self._slots[self.ids[slot]]
            self.ids[slot] = ""
            self._free.append(slot)
        self._last_found = None
        self.progress.number[slots] = 0
        self.has_state[slots] = False
        self.latest_cells[slots] = NO_CELL

    def set_latest(self, slots: Ints, cells: Ints, output: OutputBuffer, rows: Ints) -> None:
        self.latest_cells[slots] = cells
        columns = zip((*self._latest_numbers, *self._latest_flags), (*output.numbers, *output.flags), strict=True)
        for latest, column in columns:  # indexing both axes at once is slower
            latest[slots] = column[rows]

    def latest(self, slots: Ints) -> OutputBuffer:
        """Each one's last closed row."""
        return OutputBuffer(None, self._latest_numbers.take(slots, axis=1), self._latest_flags.take(slots, axis=1))

    def _grow(self, size: int) -> None:
        def grown(array: Array, value: int = 0) -> Array:
            widths = [(0, 0)] * (array.ndim - 1) + [(0, size - array.shape[-1])]
            return np.pad(array, widths, constant_values=value)

        self.progress = Progress(*map(grown, self.progress.arrays().values()))
        self.has_tail = grown(self.has_tail)
        self.has_state = grown(self.has_state)
        self.is_loaded = grown(self.is_loaded)
        self.latest_cells = grown(self.latest_cells, NO_CELL)
        self._latest_numbers = grown(self._latest_numbers)
        self._latest_flags = grown(self._latest_flags)
