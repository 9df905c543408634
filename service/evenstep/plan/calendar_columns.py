"""The columns of a batch that the host computes from the cells' labels."""

import numpy as np

from evenstep.core.arrays import Floats
from evenstep.core.grid import Grid
from evenstep.core.holidays import holiday_columns
from evenstep.core.instants import DAY, HOUR
from evenstep.core.zones import Clock
from evenstep.plan.recipe import Recipe

_MONDAY_HOURS_BEFORE_EPOCH = 72
_HOLIDAY_COLUMNS = 2


def calendar_columns(grid: Grid, series: slice, recipe: Recipe) -> list[Floats]:
    """Each cell's local hour and weekday, and then its holidays, as far as the recipe has them."""
    if not recipe.widths.calendar:
        return []
    local = _local_labels(grid, series, 0)
    columns = []
    has_holidays = recipe.call is not None and recipe.call.holidays is not None
    if recipe.widths.calendar > _HOLIDAY_COLUMNS * has_holidays:
        hours = local // HOUR + _MONDAY_HOURS_BEFORE_EPOCH
        days = hours // 24
        # NumPy divides by a constant several times as fast as it takes a remainder.
        columns += [(hours - 24 * days).astype(np.float64), (days - days // 7 * 7).astype(np.float64)]
    if has_holidays and grid.spec.holidays:
        days = local // DAY
        columns += holiday_columns(
            grid.spec.holidays, days, np.maximum(_local_labels(grid, series, 1) // DAY, days + 1)
        )
    return columns


def _local_labels(grid: Grid, series: slice, first_cell: int) -> np.ndarray:
    cells = grid.cells[series]
    labels = grid.labels(series, np.full_like(cells, first_cell), cells)
    return Clock.covering(grid.spec.zone, labels).to_local(labels)
