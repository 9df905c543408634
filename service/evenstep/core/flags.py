"""A result's flags, whether it has a row for each cell or for each event."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from evenstep.core.arrays import Array, Floats
from evenstep.core.table import TEXT, Result, Table


class Flags(NamedTuple):
    """The flags of one column of one series."""

    times: Array
    scores: Floats
    """NaN where the result has none."""
    reasons: Array
    """None where the result has none."""

    @property
    def peak(self) -> float:
        return float(np.fmax.reduce(self.scores, initial=0))


def flag_columns(result: Result) -> list[str]:
    """The value columns that have a column of flags in this result."""
    return [name.removesuffix("_anomaly") for name in result.names_of(np.bool_) if name.endswith("_anomaly")]


def find_flags(result: Result) -> dict[tuple[str, str], Flags]:
    """By id and value column, for those that have any."""
    found = {}
    for table in (piece() for piece in result.pieces):
        for value, rows, score_name, reason_name in _flagged_rows(result, table):
            scores = table.columns[score_name][rows] if score_name in table.columns else np.full(len(rows), np.nan)
            reasons = table.columns[reason_name][rows] if reason_name in table.columns else np.full(len(rows), None)
            offsets = rows.searchsorted(table.offsets)
            for index in np.flatnonzero(np.diff(offsets)):
                part = slice(*offsets[index : index + 2])
                times = table.times[rows[part]].view("M8[ns]")
                found[table.ids[index], value] = Flags(times, scores[part], reasons[part])
    return found


def _flagged_rows(result: Result, table: Table) -> Iterator[tuple[str, Array, str, str]]:
    """Each value column, its flagged rows, and the names of its scores and reasons."""
    if result.dtypes.get("column") is TEXT:
        for value in dict.fromkeys(table.columns["column"]):
            yield value, np.flatnonzero(table.columns["column"] == value), "score", "reason"
    for value in flag_columns(result):
        yield value, np.flatnonzero(table.columns[f"{value}_anomaly"]), f"{value}_score", f"{value}_reason"
