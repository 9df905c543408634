"""Refusing grids that are too large or too sparse, from their sizes alone, before any cell exists."""

import numpy as np

from evenstep.core.arrays import Mask
from evenstep.core.grid import Grid
from evenstep.core.instants import LAST_YEAR, rfc3339
from evenstep.core.limits import SPARSE_GRID_ROWS, SPARSE_ROWS_PER_READING, Limits
from evenstep.core.readings import Faults, SeriesSummary
from evenstep.errors import Code, InvalidInputError, quote
from evenstep.plan.layout import Layout

_SPARSE_ADVICE = "look for a stray time, or set a longer step or start and end"


def check_cell_limits(summary: SeriesSummary, grid: Grid, layout: Layout, limits: Limits, faults: Faults) -> bool:
    """False if a series was skipped. The request's own limits are then checked when it is planned without it."""
    skipped = len(faults.errors)
    rows = int(np.add.reduce(grid.cells, dtype=float))  # as a float, a stray time's rows cannot overflow
    _check_each_series(summary, grid, layout, limits, faults, rows)
    if len(faults.errors) > skipped:
        return False

    total = rows * layout.cells_per_row + len(grid.cells) * layout.cells_per_series
    if total > limits.max_cells:
        raise InvalidInputError(
            f"the request's {total:,} cells ({rows:,} rows {_span(summary, grid, slice(None))}) pass the limit of "
            f"{limits.max_cells:,}; send fewer series at a time",
            code="too_many_cells",
        )
    if rows > SPARSE_GRID_ROWS and rows > SPARSE_ROWS_PER_READING * (readings := int(summary.counts.sum())):
        longest = int(grid.cells.argmax())
        raise InvalidInputError(
            f"the request's {readings:,} readings would become {rows:,} rows, most in series "
            f"{quote(summary.ids[longest])}, {_span(summary, grid, slice(longest, longest + 1))}; {_SPARSE_ADVICE}",
            code="sparse_grid",
        )
    return True


def _check_each_series(
    summary: SeriesSummary, grid: Grid, layout: Layout, limits: Limits, faults: Faults, total_rows: int
) -> None:
    def refuse(bad: Mask, code: Code, cause: str) -> None:
        for index in bad.nonzero()[0].tolist():
            one = slice(index, index + 1)
            size = f"{grid.cells[index]:,} rows {_span(summary, grid, one)} at step {grid.step_names(one)[0]}"
            faults.add(summary.ids[index], cause.format(size=size, readings=summary.counts[index]), code)

    has_bounds = grid.spec.start is not None and grid.spec.end is not None
    if not has_bounds and np.count_nonzero(summary.counts) < len(summary.ids):
        refuse(summary.counts == 0, "no_readings", "it has no readings")
    most_rows = (limits.max_series_cells - layout.cells_per_series) // layout.cells_per_row
    if total_rows > min(most_rows, SPARSE_GRID_ROWS):
        sparse = grid.cells > np.maximum(SPARSE_GRID_ROWS, SPARSE_ROWS_PER_READING * summary.counts)
        refuse(sparse, "sparse_grid", "its {readings:,} readings would become {size}; " + _SPARSE_ADVICE)
        width = "1 column" if layout.cells_per_row == 1 else f"{layout.cells_per_row} columns"
        cause = f"{{size}}, in {width}, pass the limit of {limits.max_series_cells:,} cells a series"
        refuse(grid.cells > most_rows, "too_many_cells", cause)
    if grid.spec.horizon:
        refuse(grid.overruns(), "invalid_time", f"its future cells would lie past the year {LAST_YEAR}")


def _span(summary: SeriesSummary, grid: Grid, series: slice) -> str:
    first = summary.first[series].min() if grid.spec.start is None else grid.spec.start
    last = summary.last[series].max() if grid.spec.end is None else grid.spec.end
    return f"from {rfc3339(first)} to {rfc3339(last)}"
