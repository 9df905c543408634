"""The packed forms that cross between processes, and between host and device.

A `Batch` (input) and an `OutputBuffer` are each a view of one contiguous buffer, so each crosses in one copy. A
buffer is a row of sections, one for each column. Batches are concatenated and outputs split section by section.
Neither holds any names.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Final, NamedTuple

import msgspec
import numpy as np

from evenstep.core.arrays import Array

TILE: Final = 256
"""Kernels share out work in tiles of this many cells of one series, so a long series occupies every core."""

_COUNTS = ("readings", "cells", "tiles", "edges", "rows")
_STARTS = ("reading_at", "cell_at", "tile_at", "edge_at", "row_at")
_SETTINGS = ("first_edge", "step", "max_gap", "season", "long_season", "start", "end", "horizon", "slot")
_OF_WINDOWS = ("history_readings", "history_end", "cells_ahead")
SERIES: Final = np.dtype(
    [(name, np.int64) for name in (*_COUNTS, *_STARTS, *_SETTINGS, *_OF_WINDOWS)] + [("threshold", np.float64)],
    align=True,
)
"""One series' record. What differs between series is data, so that requests with different options share a batch.

Cell `c` takes the readings from `first_edge + c * step`; with a step of 0 its edges are listed instead.
`rows` is how many of the series' last rows are returned. Every series has at least one tile.
`start` and `end` are the request's, as edges, or NO_BOUND. `long_season` is 0 or a second, longer season.
`slot` is where a stream's series keeps its model's state.

A forecast's rows end `horizon` cells past its history. If its recipe `looks_ahead`, the packed `cells` include those.
The model then gets a copy of the record that ends with the history: its `readings` and `end` are `history_readings` and
`history_end`, and `cells_ahead` counts the cells that it leaves out.

The rest of a series' `edges` are its season's shifts: the N cells at which a clock change or a holiday makes the season
jump, and then for each, how many cells the season is ahead from there on.
"""
NO_BOUND: Final = -(2**63) + 1
_SERIES_WORDS = SERIES.itemsize // 8
_STARTS_AT = slice(len(_COUNTS), len(_COUNTS) + len(_STARTS))


def tile_counts(cells: Array) -> Array:
    return np.maximum((cells + (TILE - 1)) // TILE, 1)


class BatchShape(NamedTuple):
    """How many series a batch has, and the totals of their counts."""

    series: int = 0
    readings: int = 0
    cells: int = 0
    tiles: int = 0
    edges: int = 0
    rows: int = 0

    @classmethod
    def of(cls, series: Array) -> "BatchShape":
        """From SERIES records."""
        return cls(len(series), *np.add.reduce(_words(series)[:, : len(_COUNTS)]).tolist())

    @classmethod
    def total(cls, shapes: Iterable["BatchShape"]) -> "BatchShape":
        return cls(*map(sum, zip(*shapes, strict=True)))


class Widths(NamedTuple):
    """How many columns of each kind a batch and its output have. Requests that share a batch have the same."""

    values: int
    calendar: int
    series_stats: int
    numbers: int
    flags: int

    def input_bytes(self, shape: BatchShape) -> int:
        words = shape.series * _SERIES_WORDS + shape.edges + shape.cells * self.calendar
        return 8 * (words + shape.readings * (1 + self.values))

    def output_bytes(self, shape: BatchShape) -> int:
        return 8 * (shape.series * self.series_stats + shape.rows * self.numbers) + shape.rows * self.flags


def _view(buffer: Array, at: int, dtype: Any, *dimensions: int) -> Array:
    if isinstance(buffer, np.ndarray):
        return np.ndarray(dimensions, dtype, buffer, at)
    if dtype is SERIES:  # CuPy has no record types
        return type(buffer)((dimensions[0] * SERIES.itemsize,), np.uint8, buffer.data + at)
    return type(buffer)(dimensions, dtype, buffer.data + at)


def _words(series: Array) -> Array:
    return np.ndarray((len(series), _SERIES_WORDS), np.int64, series)  # `view` checks a record type in Python


@dataclass(slots=True)
class Batch:
    """The kernels' input: many series' records and readings, end to end. The fields are in the buffer's order."""

    shape: BatchShape
    series: Array
    """SERIES records on the host. On a GPU, their bytes."""
    edges: Array
    calendar: Array
    """[calendar columns, cells]: columns that the host computes, such as the hour of day."""
    times: Array
    values: Array
    """[value columns, readings]"""
    host_series: Array = None
    """The SERIES records where the host can read them, for sizing a model's work. Set by `fill_starts`."""

    @classmethod
    def over(cls, buffer: Array, shape: BatchShape, widths: Widths) -> "Batch":
        """View a byte array of `widths.input_bytes(shape)`."""
        edges_at = shape.series * SERIES.itemsize
        calendar_at = edges_at + 8 * shape.edges
        times_at = calendar_at + 8 * shape.cells * widths.calendar
        return cls(
            shape,
            _view(buffer, 0, SERIES, shape.series),
            _view(buffer, edges_at, np.int64, shape.edges),
            _view(buffer, calendar_at, np.float64, widths.calendar, shape.cells),
            _view(buffer, times_at, np.int64, shape.readings),
            _view(buffer, times_at + 8 * shape.readings, np.float64, widths.values, shape.readings),
        )

    def fill_starts(self) -> None:
        """Write into each record where its series starts in each section."""
        self.host_series = self.series
        words = _words(self.series)
        words[0, _STARTS_AT] = 0
        if len(words) > 1:
            np.add.accumulate(words[:-1, : len(_COUNTS)], out=words[1:, _STARTS_AT])


class OutputBuffer(msgspec.Struct, gc=False):
    """The kernels' output: many series' rows, end to end. The fields are in the buffer's order."""

    series_stats: Array
    """[stats, series]: each value column's count of empty cells, then whatever the model reports."""
    numbers: Array
    """[number columns, rows], NaN where null."""
    flags: Array
    """[flag columns, rows]"""

    @classmethod
    def over(cls, buffer: Array, shape: BatchShape, widths: Widths) -> "OutputBuffer":
        """View a byte array of `widths.output_bytes(shape)`."""
        numbers_at = 8 * shape.series * widths.series_stats
        flags_at = numbers_at + 8 * shape.rows * widths.numbers
        return cls(
            _view(buffer, 0, np.int64, widths.series_stats, shape.series),
            _view(buffer, numbers_at, np.float64, widths.numbers, shape.rows),
            _view(buffer, flags_at, np.bool_, widths.flags, shape.rows),
        )

    def split(self, shapes: Iterable[BatchShape]) -> list["OutputBuffer"]:
        """A view for each of the batches that were concatenated to give this."""
        parts = []
        series = rows = slice(0, 0)
        for shape in shapes:
            series = slice(series.stop, series.stop + shape.series)
            rows = slice(rows.stop, rows.stop + shape.rows)
            parts.append(OutputBuffer(self.series_stats[:, series], self.numbers[:, rows], self.flags[:, rows]))
        return parts
