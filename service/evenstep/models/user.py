"""What the kinds for a user's own model share: a window of each series goes in, and rows come out."""

import math
from abc import abstractmethod
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self

import numpy as np
from pydantic import AfterValidator, Field, PlainValidator, ValidationInfo, model_validator

from evenstep.core.arrays import Array
from evenstep.core.batch import Batch, BatchShape, OutputBuffer
from evenstep.core.budget import checkpoint
from evenstep.core.names import Names
from evenstep.core.options import MAX_HORIZON, Options
from evenstep.errors import ModelError, SetupError, quote
from evenstep.kernels.device import Device
from evenstep.models.model import Call, Columns, Model, ModelSpec, OutputSchema

Predict = Callable[[Array, tuple[int, ...]], Array]
"""From [series, window, inputs], and the expected shape, to an array on the same device."""

# The most that `returns = "each"` gives a model in one call. Its own memory grows with the rows.
_CHUNK_NUMBERS = 2**22
_CHUNK_ROWS = 2**14


def _beside_the_config(path: Path, info: ValidationInfo) -> Path:
    assert info.context is not None
    return Path(info.context["folder"], path)


def _missing(value: object) -> str | float:
    if isinstance(value, int | float) and not isinstance(value, bool):
        return float(value)
    if value not in ("error", "nan"):
        raise ValueError(f'should be "error", "nan" or a number (got {quote(value)})')
    return str(value)


class UserSpec(ModelSpec):
    """The keys that every kind of user's model takes."""

    stays_on_one_device: ClassVar = True
    dtype: ClassVar[type] = np.float32
    """Of its windows and outputs. The CUDA kernels take only float32."""

    window: int = Field(ge=1, le=2**24)
    inputs: tuple[str, ...] = Field(min_length=1)
    outputs: tuple[str, ...] = Field(min_length=1)
    returns: Literal["last", "each", "window", "future"] = "last"
    horizon: int | None = Field(None, ge=1, le=MAX_HORIZON)
    missing: Annotated[str | float, PlainValidator(_missing)] = "error"
    device: Literal["cpu"] | None = None

    @model_validator(mode="after")
    def _horizon_goes_with_future(self) -> Self:
        if (self.horizon is None) == (self.returns == "future"):
            raise ValueError('returns = "future" and horizon go together')
        return self

    def input_names(self) -> tuple[str, ...]:
        return self.inputs

    def fixed_options(self) -> dict[str, Any]:
        return {} if self.horizon is None else {"horizon": self.horizon}

    def wants_gpu(self, *, insisted: bool) -> bool:
        return self.device is None

    def output_schema(self, columns: Columns, options: Options) -> OutputSchema:
        known = Names(columns.names)
        inputs = tuple(columns.names.index(known.find(name, "model.inputs")) for name in self.inputs)
        if self.returns == "each":
            return OutputSchema(Call(inputs), list(self.outputs), [], self.window * len(inputs))
        length = self.horizon or (self.window if self.returns == "window" else 1)
        call = Call(inputs, "future" if self.returns == "future" else "last", length)
        return OutputSchema(call, list(self.outputs), [], self.window * len(inputs), self.missing == "error")

    def load(self, device: Device) -> Model:
        return UserModel(self, device, self._load(device))

    @abstractmethod
    def _load(self, device: Device) -> Predict: ...


class FileSpec(UserSpec):
    """A user's model that is exported to a file."""

    trial_advice: ClassVar = "export it for float32 [series, window, inputs], with the first dimension dynamic"

    path: Annotated[Path, AfterValidator(_beside_the_config)]

    def files(self) -> list[Path]:
        return [self.path]

    def _existing_path(self) -> Path:
        """Checked at load, because the config also describes training data before its model exists."""
        if not self.path.is_file():
            raise SetupError(f"model.path: there is no file {self.path}")
        return self.path


class UserModel(Model):
    """A model that hands windows of cells to a user's function or network.

    The call says which: each series' last, or for the rows of the grid, the one that ends at each returned row.
    """

    def __init__(self, spec: UserSpec, device: Device, predict: Predict) -> None:
        self._spec = spec
        self._device = device
        self._predict = predict
        # Under "error" the series is refused later; until then pad with zeros, so that the model sees no NaN.
        self._missing = {"error": 0.0, "nan": math.nan}[spec.missing] if isinstance(spec.missing, str) else spec.missing
        self._number_bytes = np.dtype(spec.dtype).itemsize
        self._chunk_rows = min(max(_CHUNK_NUMBERS // (spec.window * len(spec.inputs)), 1), _CHUNK_ROWS)

    def scratch_bytes(self, shape: BatchShape, series: Array, call: Call) -> int:
        spec = self._spec
        if call.rows != "grid":
            per_series = spec.window * len(call.inputs) + call.length * len(spec.outputs)
            return self._number_bytes * per_series * shape.series
        bytes_per_cell = len(call.inputs) * (self._number_bytes + 2) + 16  # with its masks and indexes
        cells = self._history_cells(shape) + min(shape.rows, self._chunk_rows) * spec.window
        return cells * bytes_per_cell + 48 * shape.rows

    def run(self, batch: Batch, call: Call, grid: OutputBuffer, out: OutputBuffer) -> None:
        if call.rows != "grid":
            self._run_last_windows(batch, call, grid, out)
        elif batch.shape.rows:
            self._run_each_window(batch, call, grid, out)

    def _run_last_windows(self, batch: Batch, call: Call, grid: OutputBuffer, out: OutputBuffer) -> None:
        spec = self._spec
        device = self._device
        xp = self._device.xp
        count = batch.shape.series
        inputs = len(call.inputs)
        windows = xp.empty((count, spec.window, inputs), spec.dtype)
        first_nulls = out.series_stats[0] if spec.missing == "error" else xp.empty(count, np.int64)
        for position, index in enumerate(call.inputs):
            column = grid.numbers[index]
            device.over_series(
                "fill_window", batch, column, position, inputs, spec.window, self._missing, windows, first_nulls
            )

        if spec.returns == "last":
            rows = self._predictions(windows).reshape(count, 1, -1)
        else:
            rows = self._predictions(windows, call.length)
        no_scales = xp.empty((0, 2))
        sizes = call.length, call.length, len(spec.outputs)
        device.over_series(
            "place_rows", batch, batch.edges, rows, *sizes, False, no_scales, batch.shape.rows, out.numbers
        )

    def _run_each_window(self, batch: Batch, call: Call, grid: OutputBuffer, out: OutputBuffer) -> None:
        """Windows overlap, and all of them would take `window` times the grid's memory, so they are made in chunks.

        Under `missing = "error"` an incomplete window is left out, and its row's outputs are null.
        """
        spec = self._spec
        xp = self._device.xp
        inputs = len(call.inputs)
        history = xp.full((self._history_cells(batch.shape), inputs), np.nan, spec.dtype)
        starts = xp.empty(batch.shape.rows, np.int64)
        cells = xp.empty(batch.shape.rows, np.int64)
        for position, index in enumerate(call.inputs):
            column = grid.numbers[index]
            self._device.over_tiles(
                "fill_history", batch, column, position, inputs, spec.window, history, starts, cells
            )
        is_null = ~xp.isfinite(history)
        xp.copyto(history, self._missing, where=is_null)

        if spec.missing == "error":
            out.numbers[:, cells] = np.nan
            has_null = is_null.any(axis=1)
            nulls_so_far = xp.cumsum(has_null)
            is_complete = (nulls_so_far[starts + (spec.window - 1)] == nulls_so_far[starts]) & ~has_null[starts]
            complete = xp.flatnonzero(is_complete)
            if len(complete) == 0:  # so that a trial batch checks the model's shapes, however long the window
                self._predictions(history[None, : spec.window].copy())
            starts = starts[complete]
            cells = cells[complete]

        steps = xp.arange(spec.window)
        for at in range(0, len(starts), self._chunk_rows):
            checkpoint()
            chunk = slice(at, at + self._chunk_rows)
            rows = self._predictions(history.take(starts[chunk, None] + steps, axis=0))
            out.numbers[:, cells[chunk]] = xp.where(xp.isfinite(rows), rows, np.nan).astype(np.float64).T

    def _history_cells(self, shape: BatchShape) -> int:
        return shape.rows + shape.series * (self._spec.window - 1)

    def _predictions(self, windows: Array, *rows: int) -> Array:
        """[windows, *rows, outputs]. A model with one output may leave out the last dimension."""
        spec = self._spec
        expected = (len(windows), *rows, len(spec.outputs))
        result = self._predict(windows, expected)
        if expected not in (result.shape, (*result.shape, 1)):
            raise ModelError(
                f'the model gave shape {list(result.shape)} for {list(windows.shape)}, but returns = "{spec.returns}" '
                f"with these outputs needs {list(expected)}"
            )
        return self._device.xp.array(result, spec.dtype, order="C").reshape(expected)
