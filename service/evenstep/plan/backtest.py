"""A back-test's reply: each series' windows one after another, or for `only=scores` one row of their errors."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from evenstep.core.arrays import Array, Floats, Ints
from evenstep.core.table import Table

CUTOFF = "cutoff"
SCORES = ("mae", "rmse", "mase", "smape", "pinball", "coverage", "naive_mae")
ACTUAL_NUMBERS = 3
"""The number columns that a back-test adds for each target: the actual value, the naive forecast and MASE's scale."""


class Scored(NamedTuple):
    """A target of a back-test, and which of the `OutputBuffer`'s number columns are its."""

    name: str
    actual: int
    forecast: int
    quantiles: dict[float, int]


def score_table(rows: Table, numbers: Floats, scored: list[Scored]) -> Table:
    """One row for each series that has `rows`, at the time of its last. `numbers` are those rows' outputs."""
    counts = np.diff(rows.offsets)
    last_rows = rows.offsets[1:][counts > 0] - 1
    series = np.arange(len(last_rows)).repeat(counts[counts > 0])
    columns = {name: column[last_rows] for name, column in rows.columns.items()}
    with np.errstate(all="ignore"):
        for target in scored:
            for score, values in zip(SCORES, _scores(numbers, target, series, len(last_rows)), strict=True):
                columns[f"{target.name}_{score}"] = np.where(np.isfinite(values), values, np.nan)
    offsets = last_rows.searchsorted(rows.offsets)
    return Table(rows.ids, rows.steps, offsets, rows.times[last_rows], columns)


def _scores(numbers: Floats, target: Scored, series: Ints, count: int) -> Iterator[Floats]:
    """In the order of SCORES. Each is a mean over the cells that have both an actual value and a forecast."""
    actual, naive, scale = numbers[target.actual : target.actual + ACTUAL_NUMBERS]
    forecast = numbers[target.forecast]
    error = abs(actual - forecast)

    def mean(values: Array) -> Floats:
        known = ~np.isnan(error) & ~np.isnan(values)
        return np.bincount(series[known], values[known], count) / np.bincount(series[known], minlength=count)

    yield mean(error)
    yield np.sqrt(mean(error**2))
    yield mean(np.where(scale > 0, error / scale, np.nan))
    yield mean(np.where(error > 0, 2 * error / (abs(actual) + abs(forecast)), 0.0))

    misses = {level: actual - numbers[row] for level, row in target.quantiles.items()}
    losses = [np.maximum(level * miss, (level - 1) * miss) for level, miss in misses.items()]
    yield mean(np.mean(losses, axis=0)) if losses else np.full(count, np.nan)
    if len(misses) > 1:
        yield mean((misses[min(misses)] >= 0) & (misses[max(misses)] <= 0))
    else:
        yield np.full(count, np.nan)
    yield mean(abs(actual - naive))
