"""Which series each input row belongs to: for naming a bad row, and for gathering rows into series."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from evenstep.core.arrays import Floats, Ints, Mask, offsets_of
from evenstep.core.budget import charge
from evenstep.core.limits import MAX_ID_LENGTH
from evenstep.core.readings import Faults, Readings
from evenstep.core.zones import Clock
from evenstep.errors import Code, InvalidInputError, quote
from evenstep.formats.checkpoints import with_checkpoints
from evenstep.formats.columns import mask_of

DEFAULT_ID = "0"
BYTES_PER_FAULT = 800


def count_from_one(row: int) -> int:
    return row + 1


def no_readings() -> InvalidInputError:
    return InvalidInputError("there are no readings", code="no_readings")


def check_id_length(name: str) -> None:
    if len(name) > MAX_ID_LENGTH:
        raise InvalidInputError(
            f"the id {quote(name)} is over the limit of {MAX_ID_LENGTH} characters", code="invalid_id"
        )


@dataclass(slots=True)
class Rows:
    """A body's rows, as runs of one id.

    Run `r` is rows `run_offsets[r]:run_offsets[r + 1]` of series `run_series[r]`.
    """

    ids: list[str]
    run_series: Ints
    run_offsets: Ints
    faults: Faults
    number: Callable[[int], int] = count_from_one
    """A row's number as its sender counts it."""

    def __post_init__(self) -> None:
        check_id_length(max(self.ids, key=len, default=""))

    @classmethod
    def of_entries(cls, ids: list[str], counts: list[int], faults: Faults) -> "Rows":
        """Entries that each list one id's readings, and count their rows from 1."""
        series: dict[str, int] = {}
        run_series = np.array([series.setdefault(name, len(series)) for name in ids], np.int64)
        offsets = offsets_of(counts)
        return cls(
            list(series),
            run_series,
            offsets,
            faults,
            lambda row: row + 1 - int(offsets[offsets.searchsorted(row, "right") - 1]),
        )

    def series(self) -> Ints:
        """Each row's series."""
        return np.repeat(self.run_series, np.diff(self.run_offsets))

    def first_rows(self) -> Ints:
        """Each series' first row."""
        return self.run_offsets[np.unique(self.run_series, return_index=True)[1]]

    def reject(self, bad: Mask, cause: Callable[[int], str], code: Code, column: str) -> None:
        """Fault each series at its first bad row."""
        rows = np.flatnonzero(bad)[: None if self.faults.skip else 1]
        if len(rows) == 0:
            return
        series = self.run_series[self.run_offsets.searchsorted(rows, "right") - 1]
        firsts = np.sort(np.unique(series, return_index=True)[1])
        charge(BYTES_PER_FAULT * min(len(self.faults.errors) + len(firsts), len(self.ids)))
        for index, row in with_checkpoints(zip(series[firsts].tolist(), rows[firsts].tolist(), strict=True)):
            if self.ids[index] not in self.faults.errors:  # only a series' first error is kept
                self.faults.add(self.ids[index], cause(row), code, row=self.number(row), column=column)

    def gather(self, times: Ints, local: Mask | bool, zone: str, values: dict[str, Floats]) -> Readings:
        """Group by series, resolve wall-clock times while the rows are still in the order sent, then sort."""
        offsets = self.run_offsets
        order = None
        reordered_bytes = len(times) * (32 + 16 * len(values))  # the order, and each column twice
        if len(self.run_series) > len(self.ids):
            charge(reordered_bytes)
            series = self.series()
            order = np.argsort(series.astype(np.min_scalar_type(len(self.ids))), kind="stable")
            offsets = offsets_of(np.bincount(series, minlength=len(self.ids)))
            times = times[order]
            local = local if isinstance(local, bool) else local[order]

        local_zone = None
        if zone != "UTC" and np.count_nonzero(local):
            charge(len(times) * (56 + 8 * len(values)))
            rows = slice(None) if isinstance(local, bool) else local
            times = times.copy()
            clock = Clock.covering(zone, times[rows])
            times[rows] = clock.to_instants(times[rows], _owners(offsets)[rows])
            local_zone = zone if len(clock.changes) > 1 and np.all(local) else None

        later = times[1:]
        steps_back = mask_of(lambda part: later[part] < times[part], len(later)).nonzero()[0] + 1
        if len(steps_back) and (offsets[offsets.searchsorted(steps_back)] != steps_back).any():
            charge(reordered_bytes)
            by_time = np.lexsort((times, _owners(offsets)))
            times = times[by_time]
            order = by_time if order is None else order[by_time]

        columns = [column if order is None else column[order] for column in values.values()]
        return Readings(self.ids, tuple(values), offsets, times, columns, local_zone=local_zone).without(self.faults)


def _owners(offsets: Ints) -> Ints:
    return np.repeat(np.arange(len(offsets) - 1), np.diff(offsets))
