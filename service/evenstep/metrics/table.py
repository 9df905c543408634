"""Metrics as a table of numbers, with a row for each process.

A process writes only its own row, so no lock is needed, and a metric's value is the sum over rows. A replacement
takes over its predecessor's row, so counters carry on across restarts.
"""

from bisect import bisect_left
from collections.abc import Sequence
from typing import Any

from evenstep.core.arrays import Floats
from evenstep.metrics.families import ROLES, Family

SUPERVISOR_ROW, WORKER_ROW, SECOND_WORKER_ROW, STREAMS_ROW, FIRST_FRONT_END_ROW = range(5)
WORKER_ROWS = WORKER_ROW, SECOND_WORKER_ROW
"""Two workers run during a reload, so each new one takes the row that the serving one does not have."""

Key = tuple[str, ...]
"""A family's name, then its label values."""


def role_of(row: int) -> str:
    supervisor, worker, stream_process, front_end = ROLES
    if row in WORKER_ROWS:
        return worker
    return {SUPERVISOR_ROW: supervisor, STREAMS_ROW: stream_process}.get(row, front_end)


class TableColumns:
    """Where each series of some families lies in a row."""

    def __init__(self, families: Sequence[Family]) -> None:
        self.places: dict[Key, tuple[int, tuple[float, ...]]] = {}
        """Each series' first column, and its buckets."""
        self.width = 0
        for family in families:
            for labels in family.series:
                self.places[family.name, *labels] = self.width, family.buckets
                self.width += family.width


class MetricsTable:
    """One process's view of a table: it writes its own row, and reads them all."""

    def __init__(self, columns: TableColumns, numbers: Floats, row: int) -> None:
        self._places = columns.places
        self._numbers = numbers
        self._rows: list[Any] = [each.data for each in numbers]  # memoryviews index faster than NumPy
        self._own = self._rows[row]

    def add(self, key: Key, amount: float = 1) -> None:
        self._own[self._places[key][0]] += amount

    def set(self, name: str, value: float, row: int | None = None) -> None:
        """`row` is for the supervisor, to clear what a dead process left."""
        (self._own if row is None else self._rows[row])[self._places[name,][0]] = value

    def set_series(self, key: Key, value: float) -> None:
        self._own[self._places[key][0]] = value

    def observe(self, key: Key, value: float, times: int = 1) -> None:
        at, buckets = self._places[key]
        self._own[at + bisect_left(buckets, value)] += times
        self._own[at + len(buckets) + 1] += value * times

    def total(self, name: str) -> float:
        return float(self._numbers[:, self._places[name,][0]].sum())

    def of_worker(self, name: str) -> float:
        """The greater of the two workers' values."""
        return max(self.of_row(name, row) for row in WORKER_ROWS)

    def of_row(self, name: str, row: int) -> float:
        return float(self._rows[row][self._places[name,][0]])

    def totals(self, family: Family) -> dict[tuple[str, ...], list[float]]:
        """By label values, each series' numbers, summed over the processes."""
        first = self._places[family.name, *family.series[0]][0]
        numbers = self._numbers[:, first : first + len(family.series) * family.width]
        sums = numbers.sum(axis=0) if family.is_summed else numbers.max(axis=0)
        return dict(zip(family.series, sums.reshape(-1, family.width).tolist(), strict=True))
