"""The devices and the loaded models, and which device runs a batch."""

import contextlib
import logging
import math
import re
from collections.abc import Sequence
from functools import cache
from typing import TYPE_CHECKING

from evenstep.core.batch import BatchShape
from evenstep.errors import SetupError, install_hint, quote
from evenstep.kernels.device import DEVICE_PATTERN
from evenstep.models.model import Model
from evenstep.plan.config import Config
from evenstep.plan.recipe import Recipe
from evenstep.runtime.batch_slice import BatchSlice, Run, series_of, total_shape
from evenstep.runtime.cpu_runner import CpuRunner

if TYPE_CHECKING:
    from evenstep.runtime.gpu_runner import GpuRunner

log = logging.getLogger(__name__)


class Engine:
    def __init__(
        self, config: Config, device: str = "cpu", vram_limit: int | None = None, *, owns_process: bool = False
    ) -> None:
        """An engine that `owns_process` may limit other libraries' memory, and prepares everything at load."""
        if not re.fullmatch(DEVICE_PATTERN, device):
            raise SetupError(f"device {quote(device)} is not auto, cpu or cuda[:N]")
        self.config, self.routes = config, device == "auto"
        self.cpu = CpuRunner()
        self.gpu = None if device == "cpu" else _open_gpu(device, vram_limit, owns_process)
        self.crossovers: dict[str, float] = {}
        """By pipeline, the size of batch from which the GPU is faster."""
        self.devices_for = cache(self._devices_for)
        self._models: dict[tuple[str, str], Model] = {}

    def _devices_for(self, pipeline: str) -> tuple[str, ...]:
        spec = self.config.pipelines[pipeline].model
        if self.gpu is None or (spec and not spec.wants_gpu(insisted=not self.routes)):
            return ("cpu",)
        return ("cpu", "cuda") if self.routes and not (spec and spec.stays_on_one_device) else ("cuda",)

    def route(self, recipe: Recipe, works: Sequence[BatchSlice]) -> str:
        devices = self.devices_for(recipe.pipeline)
        if len(devices) == 1 or works[0].resident:
            return devices[-1]
        return (
            "cuda" if size_of(recipe, total_shape(works)) >= self.crossovers.get(recipe.pipeline, math.inf) else "cpu"
        )

    def model(self, recipe: Recipe, device: str) -> Model | None:
        spec, key = self.config.pipelines[recipe.pipeline].model, (recipe.pipeline, device)
        if spec is None or recipe.call is None:
            return None
        if key not in self._models:
            gpu = self.gpu if device == "cuda" else None
            with gpu.current() if gpu else contextlib.nullcontext():
                self._models[key] = spec.load((gpu or self.cpu).device)
        return self._models[key]

    def bytes_needed(self, recipe: Recipe, works: Sequence[BatchSlice], device: str) -> int:
        shape, model = total_shape(works), self.model(recipe, device)
        scratch = model.scratch_bytes(shape, series_of(works), recipe.call) if model and recipe.call else 0
        return recipe.device_bytes(shape) + scratch

    def start(self, recipe: Recipe, works: Sequence[BatchSlice], device: str) -> Run:
        runner = self.gpu if device == "cuda" and self.gpu else self.cpu
        return runner.start(recipe, self.model(recipe, device), works)


def size_of(recipe: Recipe, shape: BatchShape) -> int:
    return max(shape.cells * recipe.preprocessed, shape.readings * len(recipe.values))


def _open_gpu(device: str, vram_limit: int | None, owns_process: bool) -> "GpuRunner | None":
    try:
        from evenstep.runtime.gpu_runner import GpuRunner

        return GpuRunner(int(device.partition(":")[2] or 0), vram_limit, owns_process=owns_process)
    except (ImportError, RuntimeError, SetupError) as error:
        cause = str(error).strip().splitlines()[0]
        if isinstance(error, ModuleNotFoundError):
            cause = install_hint("a GPU", "cuda13") + " (cuda12 for an older driver)"
        if device != "auto":
            raise SetupError(f"device {device} cannot be used: {cause}") from None
        log.info("running without a GPU", extra={"cause": cause})
        return None
