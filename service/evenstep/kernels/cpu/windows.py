"""Features that depend on a cell and those before it."""

import numpy as np

from evenstep.core.arrays import Array
from evenstep.kernels.cpu.launch import cells_of, finite_or_nan, inlined, kernel, locate, locate_after, unsigned
from evenstep.kernels.device import Pointwise, Rolling


@kernel(ns_per_cell=1.5, allocates=False)
def pointwise(first: int, last: int, series: Array, column: Array, kind: int, a: float, b: float, out: Array) -> None:
    index = locate(series, first)[0]
    for tile in range(first, last):
        index, start, stop = locate_after(series, index, tile)
        whole = cells_of(series[index], column)
        results = cells_of(series[index], out)[start:stop]
        cells = whole[start:stop]
        if kind == Pointwise.LOG1P:
            for i in range(len(cells)):
                results[i] = np.log1p(cells[i]) if cells[i] > -1 else np.nan
        elif kind == Pointwise.SCALE:
            for i in range(len(cells)):
                results[i] = finite_or_nan((cells[i] - a) / b)
        else:
            unknown = min(max(int(a) - start, 0), len(cells))
            results[:unknown] = np.nan
            earlier = whole[max(start - int(a), 0) :]
            cells = cells[unknown:]
            results = results[unknown:]
            for i in range(len(cells)):
                results[i] = earlier[i] if kind == Pointwise.LAG else finite_or_nan(cells[i] - earlier[i])


@inlined
def _combine(kind: int, a: float, b: float) -> float:
    """Join two parts of a window. NaN in either gives NaN."""
    if kind == Rolling.MIN:
        return a if (a < b) | (a != a) else b
    if kind == Rolling.MAX:
        return a if (a > b) | (a != a) else b
    return a + b


@inlined
def _roll(kind: int, cells: Array, start: int, stop: int, window: int, squares: Array, results: Array) -> None:
    share = 1 / window
    end = start
    for block in range(start, stop, window):
        pivot = cells[block] if kind == Rolling.MEAN or kind == Rolling.STD else 0.0
        end = min(block + window, len(cells))
        if block == 0:  # only its last cell has a whole window
            results[:end] = np.nan
            if end == window:
                results[end - 1] = cells[0] - pivot
            if kind == Rolling.STD:
                squares[:end] = 0.0
        else:
            part = cells[block] - pivot
            part_squares = 0.0
            for back in range(1, window + 1):
                at = unsigned(block + window - back)
                if back > block + window - end:
                    results[at] = part
                    if kind == Rolling.STD:
                        squares[at] = part_squares
                value = cells[unsigned(block - back)] - pivot
                part = _combine(kind, part, value)
                part_squares += value * value

        part = cells[block] - pivot
        part_squares = 0.0
        for cell in range(block, end):
            at = unsigned(cell)
            value = cells[at] - pivot
            part = _combine(kind, part, value)
            part_squares += value * value
            result = _combine(kind, results[at], part)
            if kind == Rolling.MEAN:
                result = finite_or_nan(pivot + result / window)
            elif kind == Rolling.STD:
                result = squares[at] + part_squares - result * result * share
            results[at] = result
    if kind == Rolling.STD:
        deviations = results[start:end]
        for i in range(len(deviations)):
            deviations[i] = finite_or_nan(np.sqrt((0.0 if deviations[i] < 0 else deviations[i]) / (window - 1)))


@kernel(ns_per_cell=2.5, allocates=False)
def rolling(
    first: int, last: int, series: Array, column: Array, kind: int, window: int, all_squares: Array, out: Array
) -> None:
    """Cut the series into blocks of one window. Each window is then a block's end and the next block's start.

    Nothing is ever subtracted, so a spike leaves no trace once it is out of the window, and the cost does not
    grow with the window. Sums are taken from the block's first value, which all its windows contain.
    """
    index = locate(series, first)[0]
    for tile in range(first, last):
        index, start, stop = locate_after(series, index, tile)
        s = series[index]
        cells = cells_of(s, column)
        results = cells_of(s, out)
        squares = cells_of(s, all_squares)
        start = (start + window - 1) // window * window
        # With the kind a constant, each call compiles to loops of its own.
        if kind == Rolling.MEAN:
            _roll(Rolling.MEAN, cells, start, stop, window, squares, results)
        elif kind == Rolling.STD:
            _roll(Rolling.STD, cells, start, stop, window, squares, results)
        elif kind == Rolling.MIN:
            _roll(Rolling.MIN, cells, start, stop, window, squares, results)
        else:
            _roll(Rolling.MAX, cells, start, stop, window, squares, results)


@inlined
def _ewm_step(mean: float, weight: float, value: float, decay: float) -> tuple[float, float]:
    weight *= decay
    if value != value:
        return mean, weight
    return value if weight == 0 else mean + (value - mean) * (1 / (weight + 1)), weight + 1


@kernel(ns_per_cell=2, allocates=False)
def ewm(first: int, last: int, series: Array, column: Array, decay: float, out: Array) -> None:
    """Each cell waits for the one before, so two series take turns. An odd one out is paired with itself."""
    for index in range(first, last, 2):
        one = series[index]
        other = series[min(index + 1, last - 1)]
        cells, results = cells_of(one, column), cells_of(one, out)
        other_cells, other_results = cells_of(other, column), cells_of(other, out)
        mean, weight = np.nan, 0.0
        other_mean, other_weight = np.nan, 0.0
        for i in range(max(len(cells), len(other_cells))):
            if i < len(cells):
                mean, weight = _ewm_step(mean, weight, cells[i], decay)
                results[i] = finite_or_nan(mean)
            if i < len(other_cells):
                other_mean, other_weight = _ewm_step(other_mean, other_weight, other_cells[i], decay)
                other_results[i] = finite_or_nan(other_mean)
