"""The `chronos` kind."""

from pathlib import Path
from typing import Annotated, ClassVar, Literal

from pydantic import AfterValidator, ValidationInfo

from evenstep.core.options import Options
from evenstep.errors import InvalidInputError, quote
from evenstep.kernels.device import Device
from evenstep.models.chronos.families import FAMILY_NAMES, Family
from evenstep.models.forecaster import ForecasterSpec
from evenstep.models.model import Columns, Model, OutputSchema, needing
from evenstep.models.torch.spec import torch_wants_gpu

Precision = Literal["float32", "float16", "tf32", "bfloat16"]


def _folder_or_hub_name(name: str, info: ValidationInfo) -> str:
    assert info.context is not None
    folder = info.context["folder"] / name
    return str(folder) if folder.is_dir() else name


class ChronosSpec(ForecasterSpec):
    """A Chronos checkpoint, in a folder or on the hub.

    It fits no season but accepts `season`, so that `--model` breaks no client. Whether it takes covariates is known
    only once it is loaded, so it is the model that refuses them.
    """

    defaults: ClassVar = ForecasterSpec.defaults | {"past_columns": None}
    stays_on_one_device: ClassVar = True

    name: Annotated[str, AfterValidator(_folder_or_hub_name)]
    precision: Precision = "float32"

    def describe(self, codes: tuple[int, ...], covariates: tuple[str, ...]) -> str:
        name = FAMILY_NAMES[Family(codes[0])]
        return f"{name}, with {', '.join(covariates)}" if covariates else name

    def output_schema(self, columns: Columns, options: Options) -> OutputSchema:
        for index in columns.targets:
            if any(source.column == index and source.agg == "circular_mean" for source in columns.sources[index]):
                raise InvalidInputError(
                    f"option 'agg': Chronos cannot forecast column {quote(columns.names[index])} as an angle, since it "
                    "takes 359 and 1 to be far apart; the built-in forecaster can",
                    code="inapplicable_option",
                    option="agg",
                    column=columns.names[index],
                )
        return super().output_schema(columns, options)

    def files(self) -> list[Path]:
        folder = Path(self.name)
        if not folder.is_absolute():  # a hub name
            return []
        # Subfolders hold such things as a training run's checkpoints, which are not loaded.
        found = sorted(path for path in folder.glob("[!.]*") if path.is_file())
        return found or [folder / "config.json"]

    def wants_gpu(self, *, insisted: bool) -> bool:
        return torch_wants_gpu("chronos", insisted=insisted)

    def load(self, device: Device) -> Model:
        with needing("a Chronos model", "chronos"):
            from evenstep.models.chronos.networks import load_chronos
        return load_chronos(self.name, self.precision, device)
