"""Concatenating slices into one batch, and splitting its output. Compiled, as the worker does both for each slice."""

from collections.abc import Sequence
from functools import lru_cache
from itertools import chain

import numpy as np

from evenstep.core.arrays import Array, Ints
from evenstep.core.batch import SERIES, BatchShape, Widths
from evenstep.kernels.cpu.launch import compiled
from evenstep.runtime.batch_slice import Allocator, BatchSlice, total_shape

_SERIES, _READINGS, _CELLS, _TILES, _EDGES, _ROWS = range(len(BatchShape._fields))
_OWN, _BEFORE, _IN_BUFFER = range(3)
_AT_IN_SLICE, _AT_IN_WHOLE, _SIZE = range(3)


class Concatenation:
    """A copy of some slices' inputs as one slice, `whole`. Once that has run, `split` gives each its output."""

    def __init__(self, slices: Sequence[BatchSlice], empty: Allocator = np.empty) -> None:
        self._slices = slices
        self.whole = BatchSlice.allocate(total_shape(slices), slices[0].widths, empty)
        own = np.fromiter(chain.from_iterable([each.shape for each in slices]), np.int64).reshape(len(slices), -1)
        self._shapes = np.stack([own, np.zeros_like(own), own])
        for index, each in enumerate(slices):
            if each.within:
                self._shapes[_BEFORE:, index] = each.within

        moves = _moves(self._shapes, _input_sections(self.whole.widths))
        for index, each in enumerate(slices):
            _copy(each.input, self.whole.input, moves, index, _AT_IN_SLICE, _AT_IN_WHOLE)

    def split(self) -> None:
        moves = _moves(self._shapes, _output_sections(self.whole.widths))
        for index, each in enumerate(self._slices):
            _copy(self.whole.output, each.output, moves, index, _AT_IN_WHOLE, _AT_IN_SLICE)


@lru_cache(maxsize=256)
def _input_sections(widths: Widths) -> Ints:
    """For each section: which of a shape's counts is its length, and the bytes of one item."""
    calendar = [(_CELLS, 8)] * widths.calendar
    readings = [(_READINGS, 8)] * (1 + widths.values)
    return np.array([(_SERIES, SERIES.itemsize), (_EDGES, 8), *calendar, *readings])


@lru_cache(maxsize=256)
def _output_sections(widths: Widths) -> Ints:
    return np.array([(_SERIES, 8)] * widths.series_stats + [(_ROWS, 8)] * widths.numbers + [(_ROWS, 1)] * widths.flags)


@compiled
def _moves(shapes: Ints, sections: Ints) -> Ints:
    """[slices, sections, 3]: where the bytes lie in the slice's buffer and in the whole's, and how many they are."""
    count = shapes.shape[1]
    moves = np.empty((count, len(sections), 3), np.int64)
    section_at = np.zeros(count, np.int64)
    whole_at = 0
    for section in range(len(sections)):
        field = sections[section, 0]
        item_bytes = sections[section, 1]
        for index in range(count):
            size = item_bytes * shapes[_OWN, index, field]
            moves[index, section, _AT_IN_SLICE] = section_at[index] + item_bytes * shapes[_BEFORE, index, field]
            moves[index, section, _AT_IN_WHOLE] = whole_at
            moves[index, section, _SIZE] = size
            section_at[index] += item_bytes * shapes[_IN_BUFFER, index, field]
            whole_at += size
    return moves


@compiled
def _copy(source: Array, target: Array, moves: Ints, index: int, source_at: int, target_at: int) -> None:
    for move in moves[index]:
        read = source[move[source_at] :][: move[_SIZE]]
        written = target[move[target_at] :][: move[_SIZE]]
        for at in range(min(len(read), len(written))):
            written[at] = read[at]
