"""The packed forms that cross between processes and between host and device.

A `Batch` (input) and a `Frame` (output) are each views of one contiguous buffer, so each crosses in one copy.
Each buffer is a row of strips, one for each column. Merging is concatenation and splitting is slicing, strip by
strip. No names travel with them.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Final, NamedTuple

import numpy as np

from evenstep.series.arrays import Array

TILE: Final = 256
"""Kernels share out work in tiles of this many cells of one series, so a long series occupies every core."""

_COUNTS = ("readings", "cells", "tiles", "edges", "rows")
_STARTS = ("reading_at", "cell_at", "tile_at", "edge_at", "row_at")
SERIES: Final = np.dtype(
    [(name, np.int64) for name in (*_COUNTS, *_STARTS, "first_edge", "step", "max_gap", "season")]
    + [("threshold", np.float64)],
    align=True,
)
"""What differs between series travels as data, so that unlike requests share a batch.

Cell `c` takes the readings from `first_edge + c * step`; with a step of 0 its edges are listed instead.
`rows` is how many of the series' last rows are returned. Every series has at least one tile.
"""
_SERIES_WORDS = SERIES.itemsize // 8
_STARTS_AT = slice(len(_COUNTS), len(_COUNTS) + len(_STARTS))


class Extent(NamedTuple):
    """The totals of some series."""

    series: int
    readings: int
    cells: int
    tiles: int
    edges: int
    rows: int

    @classmethod
    def of(cls, series: Array) -> "Extent":
        return cls(len(series), *np.add.reduce(_words(series)[:, : len(_COUNTS)]).tolist())

    @classmethod
    def total(cls, extents: Iterable["Extent"]) -> "Extent":
        return cls(*map(sum, zip(*extents, strict=True)))


class Widths(NamedTuple):
    """How many columns each section has. These are the same for all that share a batch."""

    values: int
    given: int
    notes: int
    numbers: int
    flags: int

    def batch_bytes(self, extent: Extent) -> int:
        words = extent.series * _SERIES_WORDS + extent.edges + extent.cells * self.given
        return 8 * (words + extent.readings * (1 + self.values))

    def frame_bytes(self, extent: Extent) -> int:
        return 8 * (extent.series * self.notes + extent.rows * self.numbers) + extent.rows * self.flags


def _section(buffer: Array, at: int, dtype: Any, *shape: int) -> Array:
    if isinstance(buffer, np.ndarray | bytearray):
        return np.ndarray(shape, dtype, buffer, at)
    if dtype is SERIES:  # CuPy has no records
        shape, dtype = (shape[0] * SERIES.itemsize,), np.uint8
    return type(buffer)(shape, dtype, buffer.data + at)


def _words(series: Array) -> Array:
    return np.ndarray((len(series), _SERIES_WORDS), np.int64, series)  # `view` checks a record type in Python


@dataclass(slots=True)
class Batch:
    extent: Extent
    series: Array
    """SERIES records on the host. On a GPU, their bytes."""
    edges: Array
    given: Array
    """[given, cells]: columns that are already on the grid, such as the hour of day."""
    times: Array
    values: Array
    """[values, readings]"""
    host_series: Array = None
    """The SERIES records where the host can read them, for sizing a model's work. Set by `index`."""

    @classmethod
    def over(cls, buffer: Array, extent: Extent, widths: Widths) -> "Batch":
        """View a byte array of `widths.batch_bytes(extent)`."""
        edges_at = extent.series * SERIES.itemsize
        given_at = edges_at + 8 * extent.edges
        times_at = given_at + 8 * extent.cells * widths.given
        return cls(
            extent,
            _section(buffer, 0, SERIES, extent.series),
            _section(buffer, edges_at, np.int64, extent.edges),
            _section(buffer, given_at, np.float64, widths.given, extent.cells),
            _section(buffer, times_at, np.int64, extent.readings),
            _section(buffer, times_at + 8 * extent.readings, np.float64, widths.values, extent.readings),
        )

    def describe(self, series: Array) -> None:
        _words(self.series)[:] = _words(series)

    def index(self) -> None:
        """Record where each series starts in each section."""
        self.host_series, words = self.series, _words(self.series)
        words[0, _STARTS_AT] = 0
        if len(words) > 1:
            np.add.accumulate(words[:-1, : len(_COUNTS)], out=words[1:, _STARTS_AT])


@dataclass(slots=True)
class Frame:
    notes: Array
    """[notes, series]: each value column's count of empty cells, then whatever the model reports."""
    numbers: Array
    """[numbers, rows], NaN where null."""
    flags: Array
    """[flags, rows]"""

    @classmethod
    def over(cls, buffer: Array, extent: Extent, widths: Widths) -> "Frame":
        numbers_at = 8 * extent.series * widths.notes
        flags_at = numbers_at + 8 * extent.rows * widths.numbers
        return cls(
            _section(buffer, 0, np.int64, widths.notes, extent.series),
            _section(buffer, numbers_at, np.float64, widths.numbers, extent.rows),
            _section(buffer, flags_at, np.bool_, widths.flags, extent.rows),
        )
