"""Noticing rows that were probably meant as future covariates, in a forecast that names none."""

import warnings
from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from evenstep.core.readings import Readings
from evenstep.errors import EmptyTargetWarning
from evenstep.plan.covariates import last_rows
from evenstep.plan.query import Query


class EmptyTargets(NamedTuple):
    """Rows that end at least half of a request's series, and in which some columns are empty."""

    rows: int
    """How many, typically."""
    empty: list[str]
    others: list[str]

    def advice(self, spell: Callable[[Iterable[str]], str] = ",".join) -> str:
        rows = "the last row has" if self.rows == 1 else f"the last {self.rows} rows have"
        cure = f"set future_columns={spell(self.others)}" if self.others else "name their covariates in future_columns"
        return f"{rows} no {spell(self.empty)}, but count as history; to forecast those rows, {cure}"


def find_empty_targets(readings: Readings, query: Query) -> EmptyTargets | None:
    if query.options.future_columns or query.grid.end is not None or not (len(readings.times) and readings.values):
        return None
    stops = readings.offsets[1:]
    empty = []
    others = []
    rows = 0
    for index, (name, column) in enumerate(zip(readings.columns, readings.values, strict=True)):
        if 2 * np.count_nonzero(np.isnan(column[stops - 1])) < len(stops):
            others.append(name)
            continue
        last = last_rows(readings, [index])
        trailing = (stops - 1 - last)[(last >= 0) & (last < stops - 1)]
        if 2 * len(trailing) >= len(stops):
            empty.append(name)
            rows = rows or int(np.median(trailing))
    is_likely = rows > 1 or (rows and others)
    return (
        EmptyTargets(rows, empty, others) if is_likely and "future_columns" in query.pipeline.option_names() else None
    )


def warn_of_empty_targets(readings: Readings, query: Query) -> None:
    """For a caller of `transform` or a client, who sees no header. Only the clearest cases are worth a warning."""
    found = find_empty_targets(readings, query)
    if found and found.rows > 1 and (found.others or readings.ignored):
        warnings.warn(EmptyTargetWarning(found.advice()), stacklevel=3)
