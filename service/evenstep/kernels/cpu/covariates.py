"""From a covariate's column of the grid to the dense float32 tensor that a neural model takes."""

import numpy as np

from evenstep.core.arrays import Array
from evenstep.kernels.cpu.launch import inlined, kernel
from evenstep.kernels.cpu.seasons import cell_in_place, shift_at, shifts_of


@inlined
def _value(s: Array, shifts: Array, column: Array, cells: int, place: int) -> float:
    """Places count as in `fill_context`, from the end of the history. The covariate has so many `cells`."""
    cell = place
    if len(shifts) and place >= 0:
        cell = cell_in_place(shifts, cells, place + shift_at(shifts, s.cells - 1) - shift_at(shifts, cells - 1))
    return float(column[s.cell_at + cell]) if 0 <= cell < cells else np.nan


@kernel(ns_per_cell=2)
def fill_covariate(
    first: int,
    last: int,
    series: Array,
    edges: Array,
    column: Array,
    is_future: bool,
    position: int,
    _covariates: int,
    length: int,
    ahead: int,
    out: Array,
) -> None:
    """One covariate of [series, covariates, length + ahead], scaled so that its history lies in [-1, 1]."""
    for index in range(first, last):
        s = series[index]
        shifts = shifts_of(s, edges)
        start = s.cells - length
        low = np.inf
        high = -np.inf
        for row in range(length):
            value = _value(s, shifts, column, s.cells, start + row)
            if value == value:
                low = min(low, value)
                high = max(high, value)
        centre = low / 2 + high / 2
        unit = high / 2 - low / 2
        for row in range(length + ahead):
            cells = s.cells + s.horizon if is_future and row >= length else s.cells
            out[index, position, row] = (_value(s, shifts, column, cells, start + row) - centre) / (unit or 1.0)
