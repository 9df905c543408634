"""Copying the returned rows from the grid to the output."""

from evenstep.core.arrays import Array
from evenstep.kernels.cpu.launch import kernel, locate


@kernel(ns_per_cell=1)
def keep_last_rows(
    first: int,
    last: int,
    series: Array,
    numbers: Array,
    flags: Array,
    number_count: int,
    flag_count: int,
    _cells: int,
    _rows: int,
    out_numbers: Array,
    out_flags: Array,
) -> None:
    for tile in range(first, last):
        index, start, stop = locate(series, tile)
        s = series[index]
        dropped = s.cells - s.rows
        for cell in range(max(start, dropped), stop):
            source = s.cell_at + cell
            target = s.row_at + cell - dropped
            for column in range(number_count):
                out_numbers[column, target] = numbers[column, source]
            for column in range(flag_count):
                out_flags[column, target] = flags[column, source]
