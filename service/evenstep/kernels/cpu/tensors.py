"""Between the ragged grid and the dense float32 tensors that neural models take and give."""

import numpy as np

from evenstep.core.arrays import Array
from evenstep.kernels.constants import FEWEST_READINGS
from evenstep.kernels.cpu.launch import cells_of, finite_or_nan, kernel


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
            value = np.float32(cells[cell] if cell >= 0 else np.nan)
            any_null |= not np.isfinite(value)
            out[index, row, position] = value if np.isfinite(value) else missing
        earlier = out_first_null[index] if position else 0
        out_first_null[index] = earlier or (position + 1) * any_null


@kernel(ns_per_cell=2)
def fill_context(
    first: int,
    last: int,
    series: Array,
    column: Array,
    all_imputed: Array,
    zero_filled: bool,
    length: int,
    out: Array,
    out_scales: Array,
) -> None:
    """[series, length] of the last readings in [-1, 1], NaN elsewhere. Float32 could not hold a large level.

    If `zero_filled`, the zeros in empty cells count as readings.
    """
    for index in range(first, last):
        cells = cells_of(series[index], column)
        imputed = cells_of(series[index], all_imputed)
        start = len(cells) - length
        count = 0
        low = np.inf
        high = -np.inf
        for cell in range(max(start, 0), len(cells)):
            if (zero_filled or not imputed[cell]) and np.isfinite(cells[cell]):
                count += 1
                low = min(low, cells[cell])
                high = max(high, cells[cell])
        centre = low / 2 + high / 2 if count >= FEWEST_READINGS else np.nan
        unit = high / 2 - low / 2
        for cell in range(start, len(cells)):
            known = cell >= 0 and (zero_filled or not imputed[cell])
            out[index, cell - start] = (cells[cell] - centre) / (unit or 1.0) if known else np.nan
        out_scales[index, 0] = centre
        out_scales[index, 1] = unit


@kernel(ns_per_cell=0.5)
def place_rows(
    first: int,
    last: int,
    series: Array,
    tensor: Array,
    length: int,
    outputs: int,
    scaled: bool,
    scales: Array,
    _rows: int,
    out: Array,
) -> None:
    """From [series, length, outputs] to each series' returned rows, undoing `fill_context` if `scaled`."""
    for index in range(first, last):
        s = series[index]
        centre = scales[index, 0] if scaled else 0.0
        unit = scales[index, 1] if scaled else 1.0
        for output in range(outputs):
            for row in range(s.rows):
                out[output, s.row_at + row] = finite_or_nan(
                    centre + unit * tensor[index, length - s.rows + row, output]
                )
