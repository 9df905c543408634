"""Merging packed buffers and parting them again. It is compiled, because the worker does it twice for each part."""

from collections.abc import Sequence
from functools import lru_cache
from itertools import chain

import numpy as np

from evenstep.core.arrays import Array, Ints
from evenstep.core.batch import SERIES, BatchShape, Widths
from evenstep.kernels.cpu.launch import compiled
from evenstep.runtime.batch_slice import BatchSlice

_SERIES, _READINGS, _CELLS, _, _EDGES, _ROWS = range(len(BatchShape._fields))
_OWN, _BEFORE, _IN_BUFFER = range(3)


@lru_cache(maxsize=256)
def _strips(widths: Widths) -> tuple[Ints, Ints]:
    """For each strip of a batch and of a frame: which of an extent's counts it follows, and its bytes for each."""
    batch = [(_SERIES, SERIES.itemsize), (_EDGES, 8), *[(_CELLS, 8)] * widths.calendar]
    batch += [(_READINGS, 8)] * (1 + widths.values)
    frame = [(_SERIES, 8)] * widths.series_stats + [(_ROWS, 8)] * widths.numbers + [(_ROWS, 1)] * widths.flags
    return np.array(batch), np.array(frame)


class Merge:
    """Where each part's strips lie in its own buffers, and in those of the whole."""

    def __init__(self, whole: BatchSlice, parts: Sequence[BatchSlice]) -> None:
        self._whole, self._parts = whole, parts
        shapes = np.fromiter(chain.from_iterable([part.shape for part in parts]), np.int64).reshape(len(parts), -1)
        self._extents = np.stack([shapes, np.zeros_like(shapes), shapes])
        for index, part in enumerate(parts):
            if part.within:
                self._extents[_BEFORE:, index] = part.within

    def gather(self) -> None:
        moves, whole = _moves(self._extents, _strips(self._whole.widths)[0]), self._whole.source
        for index, part in enumerate(self._parts):
            _copy(part.source, whole, moves, index, 0)

    def scatter(self) -> None:
        moves, whole = _moves(self._extents, _strips(self._whole.widths)[1]), self._whole.target
        for index, part in enumerate(self._parts):
            _copy(whole, part.target, moves, index, 1)


@compiled
def _moves(shapes: Ints, strips: Ints) -> Ints:
    """[parts, strips]: its place in the part, its place in the whole, and its size."""
    count = shapes.shape[1]
    moves, in_part, in_whole = np.empty((count, len(strips), 3), np.int64), np.zeros(count, np.int64), 0
    for strip in range(len(strips)):
        field, unit = strips[strip, 0], strips[strip, 1]
        for part in range(count):
            size = unit * shapes[_OWN, part, field]
            moves[part, strip, 0] = in_part[part] + unit * shapes[_BEFORE, part, field]
            moves[part, strip, 1], moves[part, strip, 2] = in_whole, size
            in_part[part] += unit * shapes[_IN_BUFFER, part, field]
            in_whole += size
    return moves


@compiled
def _copy(source: Array, target: Array, moves: Ints, part: int, side: int) -> None:
    """`side` is 0 if the source is the part, and 1 if it is the whole."""
    for move in moves[part]:
        taken, put = source[move[side] :][: move[2]], target[move[1 - side] :][: move[2]]
        for at in range(min(len(taken), len(put))):
            put[at] = taken[at]
