"""The devices, the pipelines that are loaded on them, and which device runs a batch."""

import contextlib
import logging
import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np

from evenstep.core.batch import SERIES, BatchShape
from evenstep.core.threads import usable_cores
from evenstep.errors import SetupError, UnavailableError, install_hint, quote
from evenstep.kernels.device import DEVICE_PATTERN
from evenstep.models.model import Model
from evenstep.plan.config import Pipeline
from evenstep.plan.recipe import Recipe
from evenstep.runtime.batch_slice import BatchSlice, series_of, total_shape
from evenstep.runtime.compute import device_bytes, preprocess_cpu_seconds
from evenstep.runtime.cpu_runner import CpuRunner
from evenstep.runtime.running_batch import RunningBatch

if TYPE_CHECKING:
    from evenstep.runtime.gpu_runner import GpuRunner

log = logging.getLogger(__name__)


@dataclass(slots=True)
class _LoadedPipeline:
    pipeline: Pipeline
    devices: tuple[str, ...] = ()
    """Found on first use, as that may import the model's library."""
    models: dict[str, Model] = field(default_factory=dict)
    """By device, loaded on first use."""
    crossover: float = math.inf


class Engine:
    """Runs batches of its pipelines, and refuses one that was planned for another version."""

    def __init__(
        self,
        pipelines: Iterable[Pipeline],
        device: str = "cpu",
        vram_limit: int | None = None,
        *,
        owns_process: bool = False,
    ) -> None:
        """An engine that `owns_process` may limit other libraries' memory, and prepares everything at load."""
        if not re.fullmatch(DEVICE_PATTERN, device):
            raise SetupError(f"device {quote(device)} is not auto, cpu or cuda[:N]")
        self._chooses_device = device == "auto"
        self.cpu = CpuRunner()
        self.gpu = None if device == "cpu" else _open_gpu(device, vram_limit, owns_process)
        self._loaded = {(pipeline.name, pipeline.version): _LoadedPipeline(pipeline) for pipeline in pipelines}

    @property
    def pipelines(self) -> list[Pipeline]:
        return [loaded.pipeline for loaded in self._loaded.values()]

    def devices_for(self, pipeline: Pipeline) -> tuple[str, ...]:
        """Where its batches may run. The GPU comes last."""
        return self._devices(self._find(pipeline.name, pipeline.version))

    def set_crossover(self, pipeline: Pipeline, size: float) -> None:
        """Batches of this `routing_size` and more will go to the GPU."""
        self._find(pipeline.name, pipeline.version).crossover = size

    def route(self, recipe: Recipe, slices: Sequence[BatchSlice]) -> str:
        loaded = self._find(recipe.pipeline, recipe.version)
        devices = self._devices(loaded)
        if len(devices) == 1 or slices[0].only_device:
            return slices[0].only_device or devices[0]
        if recipe.call and recipe.call.state:  # the state lives on one device
            return devices[-1]
        return "cuda" if routing_size(recipe, total_shape(slices)) >= loaded.crossover else "cpu"

    def can_use_cpu(self, recipe: Recipe, slices: Sequence[BatchSlice]) -> bool:
        if slices[0].only_device or (recipe.call and recipe.call.state):
            return False
        return "cpu" in self._devices(self._find(recipe.pipeline, recipe.version))

    def bytes_needed(self, recipe: Recipe, slices: Sequence[BatchSlice], device: str) -> int:
        shape = total_shape(slices)
        model = self._model(recipe, device)
        scratch = model.scratch_bytes(shape, series_of(slices), recipe.call) if model and recipe.call else 0
        return device_bytes(recipe, shape) + scratch

    def expected_seconds(self, recipe: Recipe, each: BatchSlice) -> float | None:
        """On all cores. 0 if it will run on the GPU, and None if on the CPU by a model whose cost is not known."""
        if self.route(recipe, [each]) == "cuda":
            return 0.0
        seconds = preprocess_cpu_seconds(recipe, each.shape)
        if recipe.call and (model := self._model(recipe, "cpu")):
            model_s = model.cpu_seconds(each.shape, np.ndarray(each.shape.series, SERIES, each.input), recipe.call)
            if model_s is None:
                return None
            seconds += model_s
        return seconds / usable_cores()

    def start(self, recipe: Recipe, slices: Sequence[BatchSlice], device: str) -> RunningBatch:
        runner = self.gpu if device == "cuda" and self.gpu else self.cpu
        return runner.start(recipe, self._model(recipe, device), slices)

    def _find(self, name: str, version: str) -> _LoadedPipeline:
        loaded = self._loaded.get((name, version))
        if loaded is None:
            detail = f"pipeline {quote(name)} was replaced or removed while this request waited; retry it"
            raise UnavailableError(detail, code="pipeline_replaced")
        return loaded

    def _devices(self, loaded: _LoadedPipeline) -> tuple[str, ...]:
        if not loaded.devices:
            spec = loaded.pipeline.model
            if self.gpu is None or (spec and not spec.wants_gpu(insisted=not self._chooses_device)):
                loaded.devices = ("cpu",)
            elif self._chooses_device and not (spec and spec.stays_on_one_device):
                loaded.devices = ("cpu", "cuda")
            else:
                loaded.devices = ("cuda",)
        return loaded.devices

    def _model(self, recipe: Recipe, device: str) -> Model | None:
        if recipe.call is None:
            return None
        loaded = self._find(recipe.pipeline, recipe.version)
        if device not in loaded.models:
            assert loaded.pipeline.model is not None
            gpu = self.gpu if device == "cuda" else None
            with gpu.current() if gpu else contextlib.nullcontext():
                loaded.models[device] = loaded.pipeline.model.load((gpu or self.cpu).device)
        return loaded.models[device]


def routing_size(recipe: Recipe, shape: BatchShape) -> int:
    return max(
        shape.cells * recipe.grid_column_count, shape.readings * len(recipe.values), shape.rows * recipe.widths.numbers
    )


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
