"""A recipe as a sequence of kernel launches, the same on every device."""

from collections.abc import Callable
from types import ModuleType

import numpy as np

from evenstep.core.arrays import Array
from evenstep.core.batch import Batch, BatchShape, OutputBuffer
from evenstep.kernels import ops
from evenstep.kernels.device import Device
from evenstep.models.model import Call, Model
from evenstep.models.partial_cells import hide_partial_cells, restore_partial_cells
from evenstep.plan.backtest import ACTUAL_NUMBERS
from evenstep.plan.expressions import Expression, columns_of
from evenstep.plan.recipe import Recipe
from evenstep.runtime.history import history_of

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
    if recipe.looks_ahead:
        batch = _preprocess_windows(recipe, device, batch, grid, out)
    else:
        _preprocess(recipe, device, batch, batch, grid)
    on_preprocessed()
    if model and recipe.call:
        target = grid if rows == "grid" else out
        numbers = target.numbers if rows == "future" else target.numbers[recipe.grid_column_count :]
        if recipe.backtest:
            numbers = numbers[: -ACTUAL_NUMBERS * len(recipe.backtest.inputs)]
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
    if recipe.backtest:
        bytes_per_cell += 9 * recipe.value_count
    scratch = shape.cells * bytes_per_cell + shape.tiles * _SCRATCH_BYTES_PER_TILE
    return widths.input_bytes(shape) + widths.output_bytes(shape) + scratch


def preprocess_cpu_seconds(recipe: Recipe, shape: BatchShape) -> float:
    """A rough estimate, for one core."""
    passes = len(recipe.values) + len(recipe.features) + sum(map(len, recipe.derived))
    if recipe.backtest:
        passes += 2 * len(recipe.values)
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


def _preprocess_windows(recipe: Recipe, device: Device, windows: Batch, grid: OutputBuffer, out: OutputBuffer) -> Batch:
    """Gives the batch of their histories. Over a horizon, only future covariates and the calendar are not null."""
    history = history_of(device, windows)
    grid.numbers.fill(np.nan)
    grid.flags.fill(True)
    _preprocess(recipe, device, history, windows, grid)
    if recipe.backtest:
        _add_actuals(recipe, recipe.backtest, device, history, windows, grid, out)
    return history


def _add_actuals(
    recipe: Recipe, call: Call, device: Device, history: Batch, windows: Batch, grid: OutputBuffer, out: OutputBuffer
) -> None:
    """Write a back-test's own columns, which are the last of `out`. The model never sees this second grid."""
    empty = device.xp.empty
    size = recipe.value_count, windows.shape.cells
    actuals = OutputBuffer(empty(out.series_stats.shape, np.int64), empty(size), empty(size, np.bool_))
    _grid_values(recipe, device, windows, windows, actuals)
    numbers = out.numbers[-ACTUAL_NUMBERS * len(call.inputs) :]
    for position, (index, zero_filled) in enumerate(zip(call.inputs, call.zero_filled, strict=True)):
        hide_partial_cells(device, windows, call, index, actuals.numbers[index], first_too=False)
        hidden = hide_partial_cells(device, history, call, index, grid.numbers[index])
        columns = grid.numbers[index], grid.flags[index], actuals.numbers[index], actuals.flags[index]
        target = numbers[ACTUAL_NUMBERS * position : ACTUAL_NUMBERS * (position + 1)]
        device.over_series("backtest_rows", history, *columns, zero_filled, history.shape.rows, target)
        restore_partial_cells(device, history, hidden, grid.numbers[index])


def _grid_values(recipe: Recipe, device: Device, batch: Batch, windows: Batch, grid: OutputBuffer) -> None:
    """Future covariates are put on the grid of `windows`, and the other columns on that of `batch`."""
    future = recipe.call.future if recipe.call else ()
    for index, (agg, fill) in enumerate(recipe.values):
        ops.grid_column(
            device, windows if index in future else batch, index, grid, agg=agg, fill=fill, edges=recipe.edges
        )
    for index, expression in enumerate(recipe.derived, len(recipe.values)):
        _derive(device.xp, expression, grid, index)


def _preprocess(recipe: Recipe, device: Device, batch: Batch, windows: Batch, grid: OutputBuffer) -> None:
    _grid_values(recipe, device, batch, windows, grid)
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
