"""The user's own models, as the config describes them."""

from abc import abstractmethod
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal, Self

from pydantic import AfterValidator, Field, PlainValidator, ValidationInfo, model_validator

from evenstep.core.names import Names
from evenstep.core.options import MAX_HORIZON, Options
from evenstep.errors import SetupError, quote
from evenstep.kernels.device import Device
from evenstep.models.model import Call, Columns, Model, ModelSpec, OutputSchema, needing, torch_wants_gpu

if TYPE_CHECKING:
    from evenstep.models.user import Predict


def _beside_the_config(path: Path, info: ValidationInfo) -> Path:
    assert info.context is not None
    return Path(info.context["folder"], path)


def _missing(value: object) -> str | float:
    if isinstance(value, int | float) and not isinstance(value, bool):
        return float(value)
    if value not in ("error", "nan"):
        raise ValueError(f'should be "error", "nan" or a number (got {quote(value)})')
    return str(value)


def _existing(path: Path) -> Path:
    """Checked at load, because the config also describes training data before its model exists."""
    if not path.is_file():
        raise SetupError(f"model.path: there is no file {path}")
    return path


_File = Annotated[Path, AfterValidator(_beside_the_config)]


class UserSpec(ModelSpec):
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
        from evenstep.models.user import UserModel

        return UserModel(self, device, self._load(device))

    @abstractmethod
    def _load(self, device: Device) -> "Predict": ...


class PythonSpec(UserSpec):
    trial_advice: ClassVar = 'on a GPU the function gets a CuPy array, unless its table says device = "cpu"'

    entry: str = Field(pattern=r"^[\w.]+:\w+$")
    _folder: Path

    def model_post_init(self, context: Any) -> None:
        self._folder = context["folder"]

    def _load(self, device: Device) -> "Predict":
        from evenstep.models.user_python import load_function

        return load_function(self.entry, self._folder, device)


class TorchSpec(UserSpec):
    trial_advice: ClassVar = "export it for float32 [series, window, inputs], with the first dimension dynamic"

    path: _File

    def wants_gpu(self, *, insisted: bool) -> bool:
        return self.device is None and torch_wants_gpu("torch", insisted=insisted)

    def _load(self, device: Device) -> "Predict":
        with needing("a torch model", "torch"):
            from evenstep.models.user_torch import load_archive
        return load_archive(_existing(self.path), device)


class OnnxSpec(UserSpec):
    trial_advice: ClassVar = TorchSpec.trial_advice

    path: _File

    def wants_gpu(self, *, insisted: bool) -> bool:
        with needing("an ONNX model", "onnx"):
            from evenstep.models.user_onnx import has_cuda_provider
        return self.device is None and (insisted or has_cuda_provider())

    def _load(self, device: Device) -> "Predict":
        with needing("an ONNX model", "onnx"):
            from evenstep.models.user_onnx import load_session
        return load_session(_existing(self.path), device)
