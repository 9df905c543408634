"""The worker's metrics and status."""

import contextlib
import math
from time import monotonic
from typing import Any

from evenstep.metrics.shared import SharedMetrics
from evenstep.plan.recipe import Recipe
from evenstep.runtime.engine import Engine
from evenstep.runtime.running_batch import BatchReport


class Recorder:
    """Writes what the executor does to the worker's row of the shared metrics."""

    def __init__(self, metrics: SharedMetrics, engine: Engine) -> None:
        self._metrics = metrics
        self._gpu = engine.gpu
        self._busy_since_s = 0.0
        self._nvml: Any = None
        self._earlier_high_water = metrics.of_worker("gpu_memory_high_water_bytes")
        metrics.set("running_alone", 0)
        if self._gpu:
            metrics.set("gpu_memory_limit_bytes", self._gpu.memory.limit)
            self.gpu_memory()
            self.sample_utilization()
            metrics.set("has_gpu", 1)

    def running(self, since_s: float, alone: int) -> None:
        """Publish when the oldest running batch began, or 0, and the number of a request that runs alone, or 0.

        The supervisor finds a hang by the first, and a front end the request behind a crash by the second.
        """
        now_s = monotonic()
        if self._busy_since_s:
            self._metrics.add(("worker_busy_seconds_total",), now_s - self._busy_since_s)
        self._busy_since_s = now_s if since_s else 0.0
        self._metrics.set("running_since", since_s)
        self._metrics.set("running_alone", alone)

    def queue_wait(self, recipe: Recipe, seconds: float, requests: int) -> None:
        self._metrics.pipeline(recipe.pipeline).observe(("queue_wait_seconds",), seconds, requests)

    def split(self, reason: str) -> None:
        self._metrics.add(("batch_splits_total", reason))

    def batch(self, recipe: Recipe, trigger: str, report: BatchReport) -> None:
        of_pipeline = self._metrics.pipeline(recipe.pipeline)
        of_pipeline.add(("batches_total", report.device, trigger))
        of_pipeline.observe(("batch_size",), report.shape.series)
        if report.device == "cuda":
            of_pipeline.observe(("batch_gpu_memory_bytes",), report.peak_gpu_bytes)
        self._metrics.add(("cells_total", "true"), report.empty_cells)
        self._metrics.add(("cells_total", "false"), report.shape.cells * len(recipe.values) - report.empty_cells)
        self.stages(recipe.pipeline, report)

    def stages(self, pipeline: str, report: BatchReport) -> None:
        of_pipeline = self._metrics.pipeline(pipeline)
        for stage, seconds in report.stage_seconds.items():
            of_pipeline.observe(("stage_seconds", report.device, stage), seconds)
        for direction, size in report.transfer_bytes.items():
            self._metrics.add(("transfers_total", direction))
            self._metrics.add(("transfer_bytes_total", direction), size)
        if report.device == "cuda":
            self.gpu_memory()

    def gpu_memory(self) -> None:
        if self._gpu:
            memory = self._gpu.memory
            self._metrics.set("gpu_memory_used_bytes", memory.held)
            self._metrics.set("gpu_memory_high_water_bytes", max(self._earlier_high_water, memory.high_water))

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
