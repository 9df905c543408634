"""Preprocessing steps as sequences of kernels, written once for both devices.

A column here is one float64 per cell of the batch. Every step writes each cell of its output, finite or NaN.
"""

from functools import cache

import numpy as np

from evenstep.core.arrays import Array
from evenstep.core.batch import Batch, OutputBuffer
from evenstep.core.features import Feature
from evenstep.kernels.device import Agg, Device, Fill, Pointwise, Rolling, Scaling

_FILL_FOR_AGG = {
    # A counter that is held does not rise. Repeating a cell would count its rise twice.
    ("increase", "ffill"): Fill.HOLD,
    ("increase", "linear"): Fill.SHARE_RISE,
    # A reading holds until the next one, so it is the time mean of each cell between them.
    ("time_mean", "linear"): Fill.HOLD_BETWEEN,
    ("circular_mean", "linear"): Fill.ARC,
}
_FILLS_FROM_READINGS = (Fill.HOLD, Fill.HOLD_BETWEEN, Fill.SHARE_RISE)


@cache
def _grid_codes(agg: str, fill: str, edges: bool) -> tuple[int, int, bool, bool]:
    """The three as the kernels take them, and whether that fill works from the readings."""
    if agg == "count":  # an empty cell's count is known
        fill = "none"
        edges = False
    method = _FILL_FOR_AGG.get((agg, fill)) or Fill[fill.upper()]
    return int(Agg[agg.upper()]), int(method), edges, method in _FILLS_FROM_READINGS


def grid_column(
    device: Device, batch: Batch, index: int, out: OutputBuffer, *, agg: str, fill: str, edges: bool
) -> None:
    """Put one value column on the grid, mark its empty cells, and fill them."""
    agg_code, fill_code, edges, from_readings = _grid_codes(agg, fill, edges)
    cells = out.numbers[index]
    imputed = out.flags[index]
    seen = device.xp.empty((batch.shape.tiles, 3), np.int64)
    # What such a fill needs of the readings: a number for each cell, and three for each series. Other fills touch
    # neither array, so any of the right type will do.
    carried = device.xp.empty(batch.shape.cells) if from_readings else cells
    outside = device.xp.empty(3 * batch.shape.series) if from_readings else cells
    summaries = seen, from_readings, carried, outside

    readings = batch.edges, batch.times, batch.values[index]
    device.over_tiles("aggregate", batch, *readings, agg_code, cells, imputed, *summaries)
    empty_counts = out.series_stats[index]
    device.over_tiles("fill_gaps", batch, *summaries, imputed, agg_code, fill_code, edges, cells, empty_counts)


def moment_scales(device: Device, batch: Batch, column: Array, scaling: Scaling) -> Array:
    """Per series, the four numbers with which `rescale` and `score_outliers` standardise a column."""
    moments = device.xp.empty((batch.shape.tiles, 5))
    scales = device.xp.empty((batch.shape.series, 4))
    device.over_tiles("tile_moments", batch, column, moments)
    device.over_series("merge_moments", batch, moments, int(scaling), scales)
    return scales


def add_feature(device: Device, batch: Batch, feature: Feature, column: Array, out: Array) -> None:
    match feature:
        case Feature("zscore" | "minmax" as name):
            device.over_tiles(
                "rescale", batch, column, moment_scales(device, batch, column, Scaling[name.upper()]), out
            )
        case Feature("robust"):
            scales = device.xp.empty((batch.shape.series, 4))
            device.over_series("quartile_scales", batch, column, scales)
            device.over_tiles("rescale", batch, column, scales, out)
        case Feature("ewm", (span,)):
            device.over_series("ewm", batch, column, 1 - 2 / (span + 1), out)
        case Feature(name, (window,)) if name.startswith("rolling_"):
            kind = Rolling[name.removeprefix("rolling_").upper()]
            squares = device.xp.empty(batch.shape.cells if kind is Rolling.STD else 0)
            device.over_tiles("rolling", batch, column, kind.value, int(window), squares, out)
        case Feature(name, arguments):
            first, second = (*arguments, 1.0, 1.0)[:2]
            device.over_tiles("pointwise", batch, column, Pointwise[name.upper()].value, first, second, out)


def keep_last_rows(device: Device, batch: Batch, grid: OutputBuffer, out: OutputBuffer) -> None:
    """Copy the rows that each series returns, so that the rest never leave the device."""
    sizes = len(grid.numbers), len(grid.flags), batch.shape.cells, batch.shape.rows
    device.over_tiles("keep_last_rows", batch, grid.numbers, grid.flags, *sizes, out.numbers, out.flags)
