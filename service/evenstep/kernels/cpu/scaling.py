"""Standardising by a whole series' statistics.

A scale is (low, span, centre, spread), and a value `x` becomes `((x / 2 - low) / span - centre) / spread`.
Moments are taken after mapping to [0, 1], so a large level costs no digits and no square overflows.
Halving first keeps the span itself finite.
"""

import numpy as np

from evenstep.core.arrays import Array
from evenstep.core.batch import TILE
from evenstep.kernels.cpu.launch import cells_of, finite_or_nan, inlined, kernel, locate, locate_after, reordered
from evenstep.kernels.cpu.quantile import extremes, quantile
from evenstep.kernels.device import Scaling

_COUNT, _LOW, _HIGH, _MEAN, _SQUARES = range(5)


@reordered
def _sums(values: Array) -> tuple[float, float]:
    total = 0.0
    squares = 0.0
    for i in range(len(values)):
        total += values[i]
        squares += values[i] * values[i]
    return total, squares


@kernel(ns_per_cell=1)
def tile_moments(first: int, last: int, series: Array, column: Array, moments: Array) -> None:
    units = np.empty(TILE)
    index = locate(series, first)[0]
    for tile in range(first, last):
        index, start, stop = locate_after(series, index, tile)
        cells = cells_of(series[index], column)[start:stop]
        count, low, high = extremes(cells)
        low, high = low / 2, high / 2
        for i in range(len(cells)):
            units[i] = (cells[i] / 2 - low) / (high - low) if (cells[i] == cells[i]) & (high > low) else 0.0
        total, squares = _sums(units[: len(cells)])
        mean = total / max(count, 1)
        moments[tile, _COUNT] = count
        moments[tile, _LOW] = low
        moments[tile, _HIGH] = high
        moments[tile, _MEAN] = mean
        moments[tile, _SQUARES] = squares - total * mean


@kernel(ns_per_cell=0.05, allocates=False)
def merge_moments(first: int, last: int, series: Array, moments: Array, scaling: int, scales: Array) -> None:
    for index in range(first, last):
        tiles = moments[series[index].tile_at : series[index].tile_at + series[index].tiles]
        count = 0.0
        low = np.inf
        high = -np.inf
        for tile in tiles:
            count += tile[_COUNT]
            low = min(low, tile[_LOW])
            high = max(high, tile[_HIGH])
        span = max(high - low, 0.0)
        centre = 0.0
        spread = 1.0
        if span > 0 and scaling == Scaling.ZSCORE:
            squares = 0.0
            for tile in tiles:
                if tile[_COUNT] > 0:
                    centre += tile[_COUNT] / count * _tile_mean(tile, low, span)
            for tile in tiles:
                if tile[_COUNT] > 0:
                    squares += tile[_SQUARES] * ((tile[_HIGH] - tile[_LOW]) / span) ** 2
                    squares += tile[_COUNT] * (_tile_mean(tile, low, span) - centre) ** 2
            spread = np.sqrt(squares / (count - 1))
        scales[index, 0] = low
        scales[index, 1] = span
        scales[index, 2] = centre
        scales[index, 3] = spread


@inlined
def _tile_mean(tile: Array, low: float, span: float) -> float:
    return float((tile[_LOW] - low) / span + tile[_MEAN] * ((tile[_HIGH] - tile[_LOW]) / span))


@kernel(ns_per_cell=20)
def quartile_scales(first: int, last: int, series: Array, column: Array, scales: Array) -> None:
    for index in range(first, last):
        cells = cells_of(series[index], column)
        scales[index, 0] = quantile(cells, np.float64(0.5)) / 2
        scales[index, 1] = quantile(cells, np.float64(0.75)) / 2 - quantile(cells, np.float64(0.25)) / 2
        scales[index, 2] = 0.0
        scales[index, 3] = 1.0


@inlined
def _rescale(cells: Array, scale: Array, out: Array) -> None:
    low = scale[0]
    span = scale[1]
    centre = scale[2]
    spread = scale[3]
    for i in range(len(cells)):
        out[i] = finite_or_nan(((cells[i] / 2 - low) / span - centre) / spread) if span > 0 else cells[i] - cells[i]


@kernel(ns_per_cell=1, allocates=False)
def rescale(first: int, last: int, series: Array, column: Array, scales: Array, out: Array) -> None:
    index = locate(series, first)[0]
    for tile in range(first, last):
        index, start, stop = locate_after(series, index, tile)
        s = series[index]
        _rescale(cells_of(s, column)[start:stop], scales[index], cells_of(s, out)[start:stop])


@kernel(ns_per_cell=1.2, allocates=False)
def score_outliers(
    first: int,
    last: int,
    series: Array,
    column: Array,
    all_imputed: Array,
    scales: Array,
    out_scores: Array,
    out_flags: Array,
) -> None:
    index = locate(series, first)[0]
    for tile in range(first, last):
        index, start, stop = locate_after(series, index, tile)
        s = series[index]
        scores = cells_of(s, out_scores)[start:stop]
        flags = cells_of(s, out_flags)[start:stop]
        imputed = cells_of(s, all_imputed)[start:stop]
        threshold = s.threshold
        _rescale(cells_of(s, column)[start:stop], scales[index], scores)
        for i in range(len(scores)):
            scores[i] = abs(scores[i])
            flags[i] = (scores[i] > threshold) & (not imputed[i])
