"""Ragged arrays: many series laid end to end, delimited by counts or offsets."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Ints: TypeAlias = NDArray[np.int64]
Floats: TypeAlias = NDArray[np.float64]
Mask: TypeAlias = NDArray[np.bool_]
Array: TypeAlias = Any
"""A NumPy or a CuPy array. CuPy is optional, so the two share no static type."""


def offsets_of(counts: Ints | list[int]) -> Ints:
    offsets = np.zeros(len(counts) + 1, np.int64)
    np.add.accumulate(counts, out=offsets[1:], dtype=np.int64)
    return offsets


def progressions(starts: Ints, strides: Ints, counts: Ints) -> Ints:
    """For each series, `count` numbers from `start` that rise by `stride`."""
    if len(counts) > 1 and not any(np.count_nonzero(each != each[0]) for each in (counts, starts, strides)):
        return np.tile(np.arange(counts[0]) * strides[0] + starts[0], len(counts))  # series often share one grid
    offsets = offsets_of(counts)
    # Both terms may wrap around 64 bits; their sum is right whenever it fits.
    numbers = np.arange(offsets[-1])
    numbers *= np.repeat(strides, counts) if np.count_nonzero(strides != strides[:1]) else strides[:1]
    numbers += np.repeat(starts - strides * offsets[:-1], counts)
    return numbers


def ranges(starts: Ints, counts: Ints) -> Ints:
    return progressions(starts, np.ones_like(starts), counts)


def first_from(times: Ints, starts: Ints, stops: Ints, bounds: Ints) -> Ints:
    """For each sorted run `times[start:stop]`, the index of its first time at or after `bound`, or else `stop`."""
    found = starts.copy()
    for bit in reversed(range(int((stops - starts).max(initial=0)).bit_length())):
        ahead = found + (1 << bit)
        found = np.where((ahead <= stops) & (times.take(ahead - 1, mode="clip") < bounds), ahead, found)
    return found


def groups(*keys: Array) -> list[Ints]:
    """The indexes of the items that agree in every key, a group at a time and each in order."""
    table = np.array(keys, np.int64)
    if not np.count_nonzero(table != table[:, :1]):
        return [np.arange(table.shape[1])] if table.size else []
    order = np.lexsort(table)
    table = table[:, order]
    return np.split(order, np.flatnonzero((table[:, 1:] != table[:, :-1]).any(axis=0)) + 1)
