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
from evenstep.core.names import Names
from evenstep.core.options import MAX_HORIZON, Options
from evenstep.errors import ModelError, SetupError, quote
from evenstep.kernels.device import Device
from evenstep.models.model import Call, Columns, Model, ModelSpec, OutputSchema

Predict = Callable[[Array, tuple[int, ...]], Array]
"""From float32 [series, window, inputs], and the expected shape, to an array on the same device."""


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

    window: int = Field(ge=1, le=2**24)
    inputs: tuple[str, ...] = Field(min_length=1)
    outputs: tuple[str, ...] = Field(min_length=1)
    returns: Literal["last", "window", "future"] = "last"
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
    """A model that hands each series' last cells to a user's function or network."""

    def __init__(self, spec: UserSpec, device: Device, predict: Predict) -> None:
        self._spec = spec
        self._device = device
        self._predict = predict
        # Under "error" the series is refused later; until then pad with zeros, so that the model sees no NaN.
        self._missing = {"error": 0.0, "nan": math.nan}[spec.missing] if isinstance(spec.missing, str) else spec.missing

    def scratch_bytes(self, shape: BatchShape, series: Array, call: Call) -> int:
        per_series = self._spec.window * len(call.inputs) + call.length * len(self._spec.outputs)
        return 4 * per_series * shape.series

    def run(self, batch: Batch, call: Call, grid: OutputBuffer, out: OutputBuffer) -> None:
        spec = self._spec
        device = self._device
        xp = self._device.xp
        count = batch.shape.series
        inputs = len(call.inputs)
        outputs = len(spec.outputs)
        windows = xp.empty((count, spec.window, inputs), np.float32)
        first_nulls = out.series_stats[0] if spec.missing == "error" else xp.empty(count, np.int64)
        for position, index in enumerate(call.inputs):
            column = grid.numbers[index]
            device.over_series(
                "fill_window", batch, column, position, inputs, spec.window, self._missing, windows, first_nulls
            )

        expected = (count, outputs) if spec.returns == "last" else (count, call.length, outputs)
        result = self._predict(windows, expected)
        if result.shape != expected:
            raise ModelError(
                f'the model gave shape {list(result.shape)} for {list(windows.shape)}, but returns = "{spec.returns}" '
                f"with these outputs needs {list(expected)}"
            )
        rows = xp.array(result, np.float32, order="C").reshape(count, call.length, outputs)
        no_scales = xp.empty((0, 2))
        sizes = call.length, call.length, outputs
        device.over_series(
            "place_rows", batch, batch.edges, rows, *sizes, False, no_scales, batch.shape.rows, out.numbers
        )
