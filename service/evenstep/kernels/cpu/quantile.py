"""Quantiles without sorting or scratch memory, in at most 64 passes whatever the data.

Floats are compared as integers of the same order. Each pass halves the range that holds the wanted rank, then
shrinks it to values that occur, so ordinary data needs about log2(n) passes.
"""

import numpy as np

from evenstep.core.arrays import Array
from evenstep.kernels.cpu.launch import inlined, internal

_HIGHEST = np.iinfo(np.int64).max
_LOWEST = np.iinfo(np.int64).min
_EXPONENT = 0x7FF0_0000_0000_0000


@inlined
def _reorder(bits: int) -> int:
    """Between a float's bits and its rank order, in either direction."""
    return bits ^ ((bits >> 63) & _HIGHEST)


@inlined
def _value(key: int) -> float:
    return float(np.int64(_reorder(key)).view(np.float64))


@internal
def _bounds(bits: Array) -> tuple[int, int, int]:
    count = 0
    low = _HIGHEST
    high = _LOWEST
    for i in range(len(bits)):
        key = _reorder(bits[i])
        finite = (bits[i] & _EXPONENT) != _EXPONENT
        count += finite
        low, high = min(low, key if finite else _HIGHEST), max(high, key if finite else _LOWEST)
    return count, low, high


@internal
def extremes(values: Array) -> tuple[int, float, float]:
    """How many values are finite, and the least and greatest of them. Integer comparisons vectorise."""
    count, low, high = _bounds(values.view(np.int64))
    return (count, _value(low), _value(high)) if count else (count, np.inf, -np.inf)


@internal
def _split(bits: Array, pivot: int) -> tuple[int, int, int]:
    """How many finite values are at most the pivot, the largest of them, and the smallest of the others."""
    count = 0
    below = _LOWEST
    above = _HIGHEST
    for i in range(len(bits)):
        key = _reorder(bits[i])
        finite = (bits[i] & _EXPONENT) != _EXPONENT
        low, high = finite & (key <= pivot), finite & (key > pivot)
        count += low
        below = max(below, key if low else _LOWEST)
        above = min(above, key if high else _HIGHEST)
    return count, below, above


@internal
def quantile(values: Array, level: float) -> float:
    """Linear between ranks, skipping values that are not finite; NaN if none is."""
    bits = values.view(np.int64)
    count, low, high = _bounds(bits)
    if count == 0:
        return np.nan
    position = (count - 1) * level
    rank = int(position)
    while low < high:
        at_most, below, above = _split(bits, (low & high) + ((low ^ high) >> 1))
        if at_most > rank:
            high = below
        else:
            low = above
    at_most, _, above = _split(bits, low)
    if at_most > rank + 1 or position == rank:
        return _value(low)
    return _value(low) * (1 - (position - rank)) + _value(above) * (position - rank)
