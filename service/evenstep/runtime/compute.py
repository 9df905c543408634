"""A recipe as a sequence of kernel launches, the same on every device."""

from collections.abc import Callable
from types import ModuleType

import numpy as np

from evenstep.core.arrays import Array
from evenstep.core.batch import Batch, BatchShape, OutputBuffer
from evenstep.kernels import ops
from evenstep.kernels.device import Device
from evenstep.models.model import Model
from evenstep.plan.expressions import Expression, columns_of
from evenstep.plan.recipe import Recipe

_SCRATCH_BYTES_PER_TILE = 96
_SECONDS_PER_PASS = 10e-6
_SECONDS_PER_OUTPUT = 2e-6
_SECONDS_PER_VALUE = 2e-9


def compute(
    recipe: Recipe,
    device: Device,
    model: Model | None,
    batch: Batch,
    out: OutputBuffer,
    on_preprocessed: Callable[[], object],
) -> None:
    """Launch everything from readings to returned rows. `on_preprocessed` is called before the model's launches."""
    rows = recipe.call.rows if recipe.call else "grid"
    grid = out if _returns_whole_grid(recipe, batch.shape) else _scratch_grid(recipe, device, batch, out)
    _preprocess(recipe, device, batch, grid)
    on_preprocessed()
    if model and recipe.call:
        target = grid if rows == "grid" else out
        numbers = target.numbers if rows == "future" else target.numbers[recipe.grid_column_count :]
        flags = target.flags if rows == "future" else target.flags[recipe.value_count :]
        model.run(batch, recipe.call, grid, OutputBuffer(out.series_stats[len(recipe.values) :], numbers, flags))
    if grid is not out and rows != "future":
        ops.keep_last_rows(device, batch, grid, out)


def device_bytes(recipe: Recipe, shape: BatchShape) -> int:
    """An upper estimate of what `compute` holds at once, apart from the model's scratch memory."""
    widths = recipe.widths
    # A column's grid or a feature may need one temporary column, and an expression one for each term.
    temporaries = max(map(len, recipe.derived), default=0) + 1
    bytes_per_cell = recipe.value_count + 8 * temporaries
    if not _returns_whole_grid(recipe, shape):
        bytes_per_cell += 8 * max(recipe.grid_column_count, widths.numbers) + widths.flags
    scratch = shape.cells * bytes_per_cell + shape.tiles * _SCRATCH_BYTES_PER_TILE
    return widths.input_bytes(shape) + widths.output_bytes(shape) + scratch


def preprocess_cpu_seconds(recipe: Recipe, shape: BatchShape) -> float:
    """A rough estimate, for one core."""
    passes = len(recipe.values) + len(recipe.features) + sum(map(len, recipe.derived))
    values = passes * shape.cells + len(recipe.values) * shape.readings
    return _SECONDS_PER_PASS * passes + _SECONDS_PER_OUTPUT * recipe.widths.numbers + _SECONDS_PER_VALUE * values


def _returns_whole_grid(recipe: Recipe, shape: BatchShape) -> bool:
    return (recipe.call is None or recipe.call.rows == "grid") and shape.rows == shape.cells


def _scratch_grid(recipe: Recipe, device: Device, batch: Batch, out: OutputBuffer) -> OutputBuffer:
    """Room for every cell, with the model's columns too if it writes every cell."""
    with_model = recipe.call is None or recipe.call.rows == "grid"
    numbers = len(out.numbers) if with_model else recipe.grid_column_count
    flags = len(out.flags) if with_model else recipe.value_count
    cells = batch.shape.cells
    return OutputBuffer(out.series_stats, device.xp.empty((numbers, cells)), device.xp.empty((flags, cells), np.bool_))


def _preprocess(recipe: Recipe, device: Device, batch: Batch, grid: OutputBuffer) -> None:
    for index, (agg, fill) in enumerate(recipe.values):
        ops.grid_column(device, batch, index, grid, agg=agg, fill=fill, edges=recipe.edges)
    for index, expression in enumerate(recipe.derived, len(recipe.values)):
        _derive(device.xp, expression, grid, index)
    for index, (source, feature) in enumerate(recipe.features, recipe.value_count):
        ops.add_feature(device, batch, feature, grid.numbers[source], grid.numbers[index])
    if recipe.widths.calendar:
        grid.numbers[recipe.grid_column_count - recipe.widths.calendar : recipe.grid_column_count] = batch.calendar


def _derive(xp: ModuleType, expression: Expression, grid: OutputBuffer, target: int) -> None:
    """Write column `target`. It is null or imputed wherever an input is."""
    stack: list[Array] = []
    with np.errstate(all="ignore"):
        for operation, operand in expression:
            if operation == "column":
                stack.append(grid.numbers[int(operand)])
            elif operation == "number":
                stack.append(operand)
            else:
                arguments = [stack.pop() for _ in range(getattr(np, operation).nin)][::-1]
                constant = all(isinstance(argument, float) for argument in arguments)
                result = getattr(np if constant else xp, operation)(*arguments)
                stack.append(float(result) if constant else result)
    known = xp.isfinite(stack[0])
    grid.flags[target] = False
    for source in columns_of(expression):
        known &= xp.isfinite(grid.numbers[int(source)])  # NaN ** 0 is 1
        grid.flags[target] |= grid.flags[int(source)]
    grid.numbers[target] = xp.where(known, stack[0], np.nan)
