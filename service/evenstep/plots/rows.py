"""One series of the readings or of a result."""

from dataclasses import dataclass

import numpy as np

from evenstep.core.arrays import Array
from evenstep.core.readings import Readings
from evenstep.core.table import Result


@dataclass(frozen=True, slots=True)
class Rows:
    """One series' rows."""

    times: Array
    columns: dict[str, Array]

    def between(self, start: np.datetime64, end: np.datetime64) -> "Rows":
        return self.take(slice(*self.times.searchsorted([start, end])))

    def take(self, rows: slice | Array) -> "Rows":
        return Rows(self.times[rows], {name: column[rows] for name, column in self.columns.items()})

    def at(self, times: Array, name: str) -> Array:
        """A column's numbers at these times, and NaN at those that have no row."""
        numbers = np.full(len(times), np.nan)
        _, wanted, own = np.intersect1d(times, self.times, return_indices=True)
        numbers[wanted] = self.columns[name][own]
        return numbers


def readings_of(readings: Readings, series: str) -> Rows:
    index = readings.ids.index(series)
    rows = slice(*readings.offsets[index : index + 2])
    columns = {name: column[rows] for name, column in zip(readings.columns, readings.values, strict=True)}
    return Rows(readings.times[rows].view("M8[ns]"), columns)


def rows_of(result: Result, series: str) -> Rows:
    table = next((table for piece in result.pieces if series in (table := piece()).ids), None)
    if table is None:
        return Rows(np.empty(0, "M8[ns]"), {name: np.empty(0) for name in result.dtypes})
    index = table.ids.index(series)
    rows = slice(*table.offsets[index : index + 2])
    return Rows(table.times[rows].view("M8[ns]"), {name: column[rows] for name, column in table.columns.items()})
