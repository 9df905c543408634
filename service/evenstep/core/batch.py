"""The packed forms that cross between processes and between host and device.

A `Batch` (input) and a `OutputBuffer` (output) are each views of one contiguous buffer, so each crosses in one copy.
Each buffer is a row of strips, one for each column. Merging is concatenation and splitting is slicing, strip by
strip. No names travel with them.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Final, NamedTuple

import numpy as np

from evenstep.core.arrays import Array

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


class BatchShape(NamedTuple):
    """The totals of some series."""

    series: int
    readings: int
    cells: int
    tiles: int
    edges: int
    rows: int

    @classmethod
    def of(cls, series: Array) -> "BatchShape":
        return cls(len(series), *np.add.reduce(_words(series)[:, : len(_COUNTS)]).tolist())

    @classmethod
    def total(cls, shapes: Iterable["BatchShape"]) -> "BatchShape":
        return cls(*map(sum, zip(*shapes, strict=True)))


class Widths(NamedTuple):
    """How many columns each section has. These are the same for all that share a batch."""

    values: int
    calendar: int
    series_stats: int
    numbers: int
    flags: int

    def batch_bytes(self, shape: BatchShape) -> int:
        words = shape.series * _SERIES_WORDS + shape.edges + shape.cells * self.calendar
        return 8 * (words + shape.readings * (1 + self.values))

    def output_bytes(self, shape: BatchShape) -> int:
        return 8 * (shape.series * self.series_stats + shape.rows * self.numbers) + shape.rows * self.flags


def _section(buffer: Array, at: int, dtype: Any, *dimensions: int) -> Array:
    if isinstance(buffer, np.ndarray | bytearray):
        return np.ndarray(dimensions, dtype, buffer, at)
    if dtype is SERIES:  # CuPy has no records
        dimensions, dtype = (dimensions[0] * SERIES.itemsize,), np.uint8
    return type(buffer)(dimensions, dtype, buffer.data + at)


def _words(series: Array) -> Array:
    return np.ndarray((len(series), _SERIES_WORDS), np.int64, series)  # `view` checks a record type in Python


@dataclass(slots=True)
class Batch:
    shape: BatchShape
    series: Array
    """SERIES records on the host. On a GPU, their bytes."""
    edges: Array
    calendar: Array
    """[given, cells]: columns that are already on the grid, such as the hour of day."""
    times: Array
    values: Array
    """[values, readings]"""
    host_series: Array = None
    """The SERIES records where the host can read them, for sizing a model's work. Set by `index`."""

    @classmethod
    def over(cls, buffer: Array, shape: BatchShape, widths: Widths) -> "Batch":
        """View a byte array of `widths.batch_bytes(extent)`."""
        edges_at = shape.series * SERIES.itemsize
        given_at = edges_at + 8 * shape.edges
        times_at = given_at + 8 * shape.cells * widths.calendar
        return cls(
            shape,
            _section(buffer, 0, SERIES, shape.series),
            _section(buffer, edges_at, np.int64, shape.edges),
            _section(buffer, given_at, np.float64, widths.calendar, shape.cells),
            _section(buffer, times_at, np.int64, shape.readings),
            _section(buffer, times_at + 8 * shape.readings, np.float64, widths.values, shape.readings),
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
class OutputBuffer:
    series_stats: Array
    """[notes, series]: each value column's count of empty cells, then whatever the model reports."""
    numbers: Array
    """[numbers, rows], NaN where null."""
    flags: Array
    """[flags, rows]"""

    @classmethod
    def over(cls, buffer: Array, shape: BatchShape, widths: Widths) -> "OutputBuffer":
        numbers_at = 8 * shape.series * widths.series_stats
        flags_at = numbers_at + 8 * shape.rows * widths.numbers
        return cls(
            _section(buffer, 0, np.int64, widths.series_stats, shape.series),
            _section(buffer, numbers_at, np.float64, widths.numbers, shape.rows),
            _section(buffer, flags_at, np.bool_, widths.flags, shape.rows),
        )
