"""Each kind of model as the config names it. Front ends import this, so every `load` imports late."""

from typing import Annotated, ClassVar, Literal

from pydantic import AfterValidator, ValidationInfo

from evenstep.core.options import Options
from evenstep.kernels.device import Device
from evenstep.models.model import Call, Columns, Model, ModelSpec, OutputSchema, needing, torch_wants_gpu
from evenstep.models.user_specs import OnnxSpec, PythonSpec, TorchSpec


def _named(columns: Columns, *suffixes: str) -> list[str]:
    return [f"{name}_{suffix}" for name in columns.values for suffix in suffixes]


def _every_value(columns: Columns) -> tuple[int, ...]:
    return tuple(range(len(columns.values)))


def _folder_or_hub_name(name: str, info: ValidationInfo) -> str:
    assert info.context is not None
    return str(folder) if (folder := info.context["folder"] / name).is_dir() else name


class OutliersSpec(ModelSpec):
    defaults: ClassVar = {"threshold": 2.0}

    def output_schema(self, columns: Columns, options: Options) -> OutputSchema:
        return OutputSchema(Call(_every_value(columns)), _named(columns, "score"), _named(columns, "anomaly"))

    def load(self, device: Device) -> Model:
        from evenstep.models.outliers import Outliers

        return Outliers(device)


class AnomalySpec(ModelSpec):
    defaults: ClassVar = {"threshold": 1.5}

    def output_schema(self, columns: Columns, options: Options) -> OutputSchema:
        return OutputSchema(
            Call(_every_value(columns)), _named(columns, "score", "expected"), _named(columns, "anomaly")
        )

    def load(self, device: Device) -> Model:
        from evenstep.models.anomaly import Anomaly

        return Anomaly(device)


class ForecastSpec(ModelSpec):
    defaults: ClassVar = {"horizon": 24, "quantiles": "0.1,0.9", "season": None}

    def output_schema(self, columns: Columns, options: Options) -> OutputSchema:
        quantiles, zero_filled = options.quantiles or (), tuple(fill == "zero" for fill in columns.fills)
        call = Call(_every_value(columns), "future", options.horizon or 0, quantiles, zero_filled)
        return OutputSchema(call, _named(columns, "forecast", *(f"q{level}" for level in quantiles)), [])

    def load(self, device: Device) -> Model:
        from evenstep.models.smoothing import Smoothing

        return Smoothing(device)


class ChronosSpec(ForecastSpec):
    """It takes `season` too and has no use for it, so that `--model` breaks no client."""

    stays_on_one_device: ClassVar = True

    name: Annotated[str, AfterValidator(_folder_or_hub_name)]
    precision: Literal["float32", "tf32", "bfloat16"] = "float32"

    def wants_gpu(self, *, insisted: bool) -> bool:
        return torch_wants_gpu("chronos", insisted=insisted)

    def load(self, device: Device) -> Model:
        with needing("a Chronos model", "chronos"):
            from evenstep.models.chronos import load_chronos
        return load_chronos(self.name, self.precision, device)


KINDS: dict[str, type[ModelSpec]] = {
    "outliers": OutliersSpec,
    "anomaly": AnomalySpec,
    "forecast": ForecastSpec,
    "chronos": ChronosSpec,
    "torch": TorchSpec,
    "onnx": OnnxSpec,
    "python": PythonSpec,
}
