"""What the service did during a run: the difference between two scrapes of `/metrics`."""

import contextlib
from dataclasses import dataclass

from loadtest.support.service import Metrics

STAGES = ("decode", "queue", "h2d", "preprocess", "model", "d2h", "encode")
_PER_REQUEST = ("decode", "encode")


@dataclass(frozen=True)
class GpuStats:
    """The GPU's memory and utilisation at the end of a run."""

    used_bytes: float
    high_water_bytes: float
    limit_bytes: float
    utilization: float | None
    batch_share: float
    """Of batches, those that ran on the GPU."""


@dataclass(frozen=True)
class ServiceStats:
    """The service's batches and stage times during a run."""

    mean_batch_size: float
    batches_by_size: dict[str, int]
    """By each bucket's upper bound."""
    stage_ms: dict[str, float]
    """What a request spends in each stage, on average. It waits for the whole of its batch's stages."""
    worker_busy: float
    gpu: GpuStats | None


def stats_between(before: Metrics | None, after: Metrics | None, pipeline: str, seconds: float) -> ServiceStats | None:
    """None if a scrape failed, nothing ran, or the scrapes plainly came from different replicas."""
    if before is None or after is None:
        return None

    def growth(name: str, **labels: str) -> float:
        with contextlib.suppress(KeyError):
            return after(name, **labels) - before(name, **labels)
        return 0.0

    def of_pipeline(name: str, **labels: str) -> float:
        return growth(name, pipeline=pipeline, **labels)

    batches = of_pipeline("batch_size_count")
    requests = of_pipeline("queue_wait_seconds_count")
    if batches <= 0 or requests <= 0:
        return None

    def mean_ms(stage: str) -> float:
        if stage == "queue":
            return 1e3 * of_pipeline("queue_wait_seconds_sum") / requests
        if stage in _PER_REQUEST:  # refused requests are decoded too
            count = of_pipeline("stage_seconds_count", stage=stage)
            return 1e3 * of_pipeline("stage_seconds_sum", stage=stage) / max(count, 1)
        return 1e3 * of_pipeline("stage_seconds_sum", stage=stage) / batches

    bounds = sorted({s.labels["le"] for s in after.samples if s.name == "evenstep_batch_size_bucket"}, key=float)
    totals = [round(of_pipeline("batch_size_bucket", le=bound)) for bound in bounds]
    by_size = {f"{float(le):g}": n - below for le, n, below in zip(bounds, totals, [0, *totals], strict=False)}
    gpu = None
    if (limit := _gauge(after, "gpu_memory_limit_bytes")) is not None:
        memory = after("gpu_memory_used_bytes"), after("gpu_memory_high_water_bytes"), limit
        share = of_pipeline("batches_total", device="cuda") / batches
        gpu = GpuStats(*memory, _gauge(after, "gpu_utilization_ratio"), share)
    busy = min(1.0, growth("worker_busy_seconds_total") / seconds)
    return ServiceStats(of_pipeline("batch_size_sum") / batches, by_size, {s: mean_ms(s) for s in STAGES}, busy, gpu)


def _gauge(metrics: Metrics, name: str) -> float | None:
    with contextlib.suppress(KeyError):
        return metrics(name)
    return None
