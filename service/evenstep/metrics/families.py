"""Every metric and every label value. All are known at start, so no client's text can become a label."""

from collections.abc import Iterable
from itertools import product
from typing import Literal, NamedTuple

from evenstep.plan.config import UNKNOWN_PIPELINE

CLIENT_LEFT = 499
_CODES = tuple(map(str, (200, 400, 401, 404, 408, 413, 415, 422, 429, CLIENT_LEFT, 500, 503, 504)))
_SECONDS = (1e-4, 2.5e-4, 5e-4, 1e-3, 2.5e-3, 5e-3, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30)
_DEVICES = ("cpu", "cuda")
_STAGES = {
    "cpu": ("decode", "preprocess", "model", "encode"),
    "cuda": ("decode", "h2d", "preprocess", "model", "d2h"),
}


class Family(NamedTuple):
    name: str
    kind: Literal["counter", "gauge", "histogram", "status"]
    """A status is for our own processes, and is not exposed."""
    help: str
    labels: tuple[str, ...] = ()
    series: tuple[tuple[str, ...], ...] = ((),)
    buckets: tuple[float, ...] = ()

    @property
    def needs_gpu(self) -> bool:
        return "gpu_" in self.name or self.name.startswith("transfer")


def _by(**labels: Iterable[str]) -> tuple[tuple[str, ...], tuple[tuple[str, ...], ...]]:
    return tuple(labels), tuple(product(*labels.values()))


def families(pipelines: list[str]) -> list[Family]:
    asked_for, by_pipeline = [*pipelines, UNKNOWN_PIPELINE], _by(pipeline=pipelines)
    stages = tuple((name, device, stage) for name in pipelines for device in _DEVICES for stage in _STAGES[device])
    by_direction = _by(direction=("h2d", "d2h"))
    return [
        Family("requests_total", "counter", "Pipeline requests by status.", *_by(pipeline=asked_for, code=_CODES)),
        Family("request_duration_seconds", "histogram", "Arrival to last byte.", *_by(pipeline=asked_for), _SECONDS),
        Family("queue_wait_seconds", "histogram", "Enqueue to the start of the first batch.", *by_pipeline, _SECONDS),
        Family("queue_depth", "gauge", "Requests waiting for a batch."),
        Family("batch_size", "histogram", "Series in a batch.", *by_pipeline, tuple(2**n for n in range(14))),
        Family(
            "batches_total",
            "counter",
            "Batches run, by what made the batcher cut them.",
            *_by(pipeline=pipelines, device=_DEVICES, trigger=("size", "timeout", "idle")),
        ),
        Family(
            "stage_seconds",
            "histogram",
            "Time in each stage: per request for decode and encode, else per batch.",
            ("pipeline", "device", "stage"),
            stages,
            (1e-5, 2.5e-5, 5e-5, *_SECONDS),
        ),
        Family("transfer_bytes_total", "counter", "Bytes copied between host and GPU.", *by_direction),
        Family("transfers_total", "counter", "Copies between host and GPU.", *by_direction),
        Family("gpu_memory_used_bytes", "gauge", "GPU memory held by the worker's allocators."),
        Family("gpu_memory_high_water_bytes", "gauge", "The most GPU memory held at any allocation."),
        Family("gpu_memory_limit_bytes", "gauge", "The worker's limit on GPU memory."),
        Family(
            "batch_gpu_memory_bytes",
            "histogram",
            "Each batch's peak of GPU memory.",
            *by_pipeline,
            tuple(4**n for n in range(7, 19)),
        ),
        Family("gpu_utilization_ratio", "gauge", "NVML's sample of the whole GPU, other processes included."),
        Family("worker_busy_seconds_total", "counter", "Time for which a batch was running."),
        Family("cells_total", "counter", "Grid cells of value columns.", *_by(imputed=("false", "true"))),
        Family("worker_restarts_total", "counter", "Workers replaced."),
        Family("front_end_restarts_total", "counter", "Front ends replaced."),
        Family("batch_splits_total", "counter", "Batches split in two.", *_by(reason=("error", "oom", "budget"))),
        Family("has_gpu", "status", "1 once a worker has opened a GPU."),
        Family("queue_full", "status", "1 while the batcher refuses every request."),
        Family("running_since", "status", "When the oldest running batch started, on the monotonic clock; or 0."),
        Family("running_alone", "status", "The number of the only request that is running; or 0."),
        Family("held_bytes", "status", "Bytes of large requests that front ends hold."),
        Family("spare_bytes", "status", "Bytes of shared memory that front ends keep for reuse."),
    ]
