"""Between the ragged grid and the dense tensors that models take and give. On a GPU those are float32."""

import numpy as np

from evenstep.core.arrays import Array
from evenstep.kernels.cpu.launch import cells_of, finite_or_nan, inlined, kernel, locate
from evenstep.kernels.cpu.seasons import cell_in_place, shift_at, shifts_of


@kernel(ns_per_cell=1)
def fill_window(
    first: int,
    last: int,
    series: Array,
    column: Array,
    position: int,
    _inputs: int,
    window: int,
    missing: float,
    out: Array,
    out_first_null: Array,
) -> None:
    """One input of [series, window, inputs]: each series' last cells, with `missing` for nulls and padding."""
    for index in range(first, last):
        cells = cells_of(series[index], column)
        any_null = False
        for row in range(window):
            cell = len(cells) - window + row
            out[index, row, position] = cells[cell] if cell >= 0 else np.nan
            if not np.isfinite(out[index, row, position]):  # after the store, in which it may overflow
                any_null = True
                out[index, row, position] = missing
        earlier = out_first_null[index] if position else 0
        out_first_null[index] = earlier or (position + 1) * any_null


@kernel(ns_per_cell=1)
def fill_history(
    first: int,
    last: int,
    series: Array,
    column: Array,
    position: int,
    _inputs: int,
    window: int,
    out: Array,
    out_starts: Array,
    out_cells: Array,
) -> None:
    """One input of [cells, inputs]: each series' returned cells, after the `window - 1` that come before them.

    Places before a series' first cell are not written. For each returned row, `out_starts` is where its window starts
    in `out`, and `out_cells` is its cell in the batch.
    """
    for tile in range(first, last):
        index, start, stop = locate(series, tile)
        s = series[index]
        dropped = s.cells - s.rows
        for cell in range(max(start, dropped - (window - 1)), stop):
            row = s.row_at + cell - dropped
            window_start = row + index * (window - 1)
            out[window_start + window - 1, position] = column[s.cell_at + cell]
            if cell >= dropped:
                out_starts[row] = window_start
                out_cells[row] = s.cell_at + cell


@inlined
def _reading(cells: Array, imputed: Array, zero_filled: bool, shifts: Array, place: int) -> float:
    cell = cell_in_place(shifts, len(cells), place) if len(shifts) else place
    return float(cells[cell]) if cell >= 0 and (zero_filled or not imputed[cell]) else np.nan


@kernel(ns_per_cell=2)
def fill_context(
    first: int,
    last: int,
    series: Array,
    edges: Array,
    column: Array,
    all_imputed: Array,
    zero_filled: bool,
    length: int,
    out: Array,
    out_scales: Array,
) -> None:
    """[series, length] of the last readings in [-1, 1], NaN elsewhere. Float32 could not hold a large level.

    If `zero_filled`, the zeros in empty cells count as readings. Cells are spaced by the season, so an hour that the
    clock skips is a gap, and one that it repeats appears once.
    """
    readings = np.empty(length)
    for index in range(first, last):
        cells = cells_of(series[index], column)
        imputed = cells_of(series[index], all_imputed)
        shifts = shifts_of(series[index], edges)
        start = len(cells) - length
        low = np.inf
        high = -np.inf
        for row in range(length):
            value = _reading(cells, imputed, zero_filled, shifts, start + row) if start + row >= 0 else np.nan
            readings[row] = value
            if value == value:
                low = min(low, value)
                high = max(high, value)
        centre = low / 2 + high / 2  # NaN if there is no reading
        unit = high / 2 - low / 2
        for row in range(length):
            out[index, row] = (readings[row] - centre) / (unit or 1.0)
        out_scales[index, 0] = centre
        out_scales[index, 1] = unit


@kernel(ns_per_cell=0.5)
def place_rows(
    first: int,
    last: int,
    series: Array,
    edges: Array,
    tensor: Array,
    length: int,
    horizon: int,
    outputs: int,
    from_context: bool,
    scales: Array,
    _rows: int,
    out: Array,
) -> None:
    """From [series, length, outputs] to each series' returned rows, which end at `horizon`.

    If the tensor was predicted `from_context`, they end at the series' own horizon. This then undoes the scale and the
    spacing of `fill_context`, and a context with no negative reading gets no negative row.
    """
    for index in range(first, last):
        s = series[index]
        centre = scales[index, 0] if from_context else 0.0
        unit = scales[index, 1] if from_context else 1.0
        floor = 0.0 if from_context and centre >= unit else -np.inf
        shifts = shifts_of(s, edges)
        for row in range(s.rows):
            place = (s.horizon if from_context else horizon) - s.rows + row
            if from_context and len(shifts):
                place += shift_at(shifts, s.cells + place) - shift_at(shifts, s.cells - 1)
                place = min(max(place, 0), length - 1)
            for output in range(outputs):
                value = finite_or_nan(centre + unit * tensor[index, place, output])
                out[output, s.row_at + row] = floor if value < floor else value
