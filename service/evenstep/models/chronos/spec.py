"""The `chronos` kind."""

from pathlib import Path
from typing import Annotated, ClassVar, Literal

from pydantic import AfterValidator, ValidationInfo

from evenstep.kernels.device import Device
from evenstep.models.forecast import ForecastSpec
from evenstep.models.model import Model, needing
from evenstep.models.torch.spec import torch_wants_gpu


def _folder_or_hub_name(name: str, info: ValidationInfo) -> str:
    assert info.context is not None
    folder = info.context["folder"] / name
    return str(folder) if folder.is_dir() else name


class ChronosSpec(ForecastSpec):
    """A Chronos checkpoint, in a folder or on the hub.

    It fits no season but accepts `season`, so that `--model` breaks no client.
    """

    stays_on_one_device: ClassVar = True

    name: Annotated[str, AfterValidator(_folder_or_hub_name)]
    precision: Literal["float32", "tf32", "bfloat16"] = "float32"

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
