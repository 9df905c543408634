"""The worker's metrics and status."""

import contextlib
import math
from collections.abc import Sequence
from time import monotonic
from typing import Any

from evenstep.metrics.shared import SharedMetrics
from evenstep.plan.recipe import Recipe
from evenstep.runtime.batch_slice import BatchReport
from evenstep.runtime.engine import Engine


class Recorder:
    def __init__(self, metrics: SharedMetrics, engine: Engine) -> None:
        self._metrics, self._gpu = metrics, engine.gpu
        self._busy_since = 0.0
        self._nvml: Any = None
        self._earlier_high_water = metrics.of_worker("gpu_memory_high_water_bytes")
        metrics.set("running_alone", 0)
        if self._gpu:
            metrics.set("gpu_memory_limit_bytes", self._gpu.memory.limit)
            self.memory()
            self.sample_utilization()
            metrics.set("has_gpu", 1)

    def running(self, since_s: Sequence[float], alone: int) -> None:
        """Publish what is running, so that a hang can be noticed and a crash laid at the right request's door."""
        now = monotonic()
        if self._busy_since:
            self._metrics.add(("worker_busy_seconds_total",), now - self._busy_since)
        self._busy_since = now if since_s else 0.0
        self._metrics.set("running_since", min(since_s, default=0.0))
        self._metrics.set("running_alone", alone)

    def waited(self, recipe: Recipe, seconds: float, requests: int) -> None:
        self._metrics.observe(("queue_wait_seconds", recipe.pipeline), seconds, requests)

    def split(self, reason: str) -> None:
        self._metrics.add(("batch_splits_total", reason))

    def batch(self, recipe: Recipe, trigger: str, report: BatchReport) -> None:
        metrics, pipeline = self._metrics, recipe.pipeline
        metrics.add(("batches_total", pipeline, report.device, trigger))
        metrics.observe(("batch_size", pipeline), report.shape.series)
        metrics.add(("cells_total", "true"), report.empty_cells)
        metrics.add(("cells_total", "false"), report.shape.cells * len(recipe.values) - report.empty_cells)
        self.stages(pipeline, report)
        if report.device == "cuda":
            metrics.observe(("batch_gpu_memory_bytes", pipeline), report.peak_gpu_bytes)

    def stages(self, pipeline: str, report: BatchReport) -> None:
        for stage, seconds in report.stage_seconds.items():
            self._metrics.observe(("stage_seconds", pipeline, report.device, stage), seconds)
        for direction, size in report.transfer_bytes.items():
            self._metrics.add(("transfers_total", direction))
            self._metrics.add(("transfer_bytes_total", direction), size)
        if report.device == "cuda":
            self.memory()

    def memory(self) -> None:
        if self._gpu:
            self._metrics.set("gpu_memory_used_bytes", self._gpu.memory.held)
            self._metrics.set("gpu_memory_high_water_bytes", max(self._earlier_high_water, self._gpu.memory.high_water))

    def sample_utilization(self) -> None:
        assert self._gpu is not None
        ratio = math.nan
        with contextlib.suppress(ImportError):
            import pynvml

            with contextlib.suppress(pynvml.NVMLError):  # MIG has no figure
                if self._nvml is None:
                    pynvml.nvmlInit()
                    # NVML numbers devices its own way, and ignores CUDA_VISIBLE_DEVICES.
                    self._nvml = pynvml.nvmlDeviceGetHandleByPciBusId(self._gpu.pci_bus_id)
                ratio = pynvml.nvmlDeviceGetUtilizationRates(self._nvml).gpu / 100
        self._metrics.set("gpu_utilization_ratio", ratio)
