"""What a back-test's forecasts are compared with: the actual values, and a forecast that repeats the last season."""

import numpy as np

from evenstep.core.arrays import Array
from evenstep.kernels.cpu.launch import finite_or_nan, inlined, kernel


@inlined
def _reading(column: Array, imputed: Array, zero_filled: bool, at: int) -> float:
    return float(column[at]) if zero_filled or not imputed[at] else np.nan


@kernel(ns_per_cell=2)
def backtest_rows(
    first: int,
    last: int,
    series: Array,
    history: Array,
    history_imputed: Array,
    actual: Array,
    actual_imputed: Array,
    zero_filled: bool,
    _rows: int,
    out: Array,
) -> None:
    """[3, rows]: the actual value, the naive forecast, and that forecast's mean absolute error within the history.

    The naive forecast is the latest reading a whole number of seasons earlier, or else the last reading.
    A history that is no longer than its season has none.
    """
    for index in range(first, last):
        s = series[index]
        season = s.season if s.cells > s.season else 1
        total = 0.0
        count = 0
        latest = np.nan
        for cell in range(s.cells):
            value = _reading(history, history_imputed, zero_filled, s.cell_at + cell)
            latest = value if value == value else latest
            if cell >= season:
                change = abs(value - _reading(history, history_imputed, zero_filled, s.cell_at + cell - season))
                if change == change:
                    total += change
                    count += 1
        for row in range(s.rows):
            naive = np.nan
            cell = s.cells - season + row % season
            while cell >= 0 and naive != naive:
                naive = _reading(history, history_imputed, zero_filled, s.cell_at + cell)
                cell -= season
            out[0, s.row_at + row] = _reading(actual, actual_imputed, zero_filled, s.cell_at + s.cells + row)
            out[1, s.row_at + row] = naive if naive == naive else latest
            out[2, s.row_at + row] = finite_or_nan(total / count) if count else np.nan
