"""Every metric and its label values. Pipelines' names come from the config, so no client's text becomes a label."""

import platform
from collections.abc import Iterable
from itertools import product
from typing import Literal, NamedTuple

from evenstep.core.version import __version__

ROLES = ("supervisor", "worker", "stream_process", "front_end")
BUILD = {"version": __version__, "python": platform.python_version()}

_STATUSES = tuple(map(str, (200, 204, 400, 401, 403, 404, 408, 413, 415, 422, 429, 499, 500, 503, 504, 507)))
SECONDS = (1e-4, 2.5e-4, 5e-4, 1e-3, 2.5e-3, 5e-3, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30)
_STAGES = {
    "cpu": ("decode", "preprocess", "model", "encode"),
    "cuda": ("decode", "h2d", "preprocess", "model", "d2h"),
}


class Family(NamedTuple):
    """One metric: its name without the prefix, and each set of label values that it has."""

    name: str
    kind: Literal["counter", "gauge", "histogram", "status"]
    """A status is for our own processes, and is not exposed."""
    help: str
    labels: tuple[str, ...] = ()
    series: tuple[tuple[str, ...], ...] = ((),)
    buckets: tuple[float, ...] = ()
    is_summed: bool = True
    """Over the processes. Otherwise its value is the greatest of theirs."""

    @property
    def needs_gpu(self) -> bool:
        return "gpu_" in self.name or self.name.startswith("transfer")

    @property
    def width(self) -> int:
        """The numbers in one series. A histogram has one for each bucket, one for the rest and one for the sum."""
        return len(self.buckets) + 2 if self.buckets else 1


def _by(**labels: Iterable[str]) -> tuple[tuple[str, ...], tuple[tuple[str, ...], ...]]:
    return tuple(labels), tuple(product(*labels.values()))


REQUEST_FAMILIES = (
    Family("requests_total", "counter", "Pipeline requests by status.", *_by(code=_STATUSES)),
    Family("request_duration_seconds", "histogram", "Arrival to last byte.", buckets=SECONDS),
)
"""Those that also count requests on streams, and for a name that is no pipeline."""

PIPELINE_FAMILIES = (
    *REQUEST_FAMILIES,
    Family("queue_wait_seconds", "histogram", "Enqueue to the start of the first batch.", buckets=SECONDS),
    Family("batch_size", "histogram", "Series in a batch.", buckets=tuple(2**n for n in range(14))),
    Family(
        "batches_total",
        "counter",
        "Batches run, by what made the batcher start them.",
        *_by(device=_STAGES, trigger=("size", "timeout", "idle")),
    ),
    Family(
        "stage_seconds",
        "histogram",
        "Time in each stage: per request for decode and encode, else per batch.",
        ("device", "stage"),
        tuple((device, stage) for device, stages in _STAGES.items() for stage in stages),
        (1e-5, 2.5e-5, 5e-5, *SECONDS),
    ),
    Family(
        "batch_gpu_memory_bytes",
        "histogram",
        "Each batch's peak of GPU memory.",
        buckets=tuple(4**n for n in range(7, 19)),
    ),
)
"""Each has the label `pipeline` before its own."""

SERVICE_FAMILIES = (
    Family("queue_depth", "gauge", "Requests waiting for a batch."),
    Family("transfer_bytes_total", "counter", "Bytes copied between host and GPU.", *_by(direction=("h2d", "d2h"))),
    Family("transfers_total", "counter", "Copies between host and GPU.", *_by(direction=("h2d", "d2h"))),
    Family("gpu_memory_used_bytes", "gauge", "GPU memory held by the worker's allocators."),
    Family("gpu_memory_high_water_bytes", "gauge", "The most GPU memory held at any allocation.", is_summed=False),
    Family("gpu_memory_limit_bytes", "gauge", "The worker's limit on GPU memory.", is_summed=False),
    Family(
        "gpu_utilization_ratio", "gauge", "NVML's sample of the whole GPU, other processes included.", is_summed=False
    ),
    Family("worker_busy_seconds_total", "counter", "Time for which a batch was running."),
    Family("cells_total", "counter", "Grid cells of value columns.", *_by(imputed=("false", "true"))),
    Family("worker_restarts_total", "counter", "Workers replaced."),
    Family("front_end_restarts_total", "counter", "Front ends replaced."),
    Family("stream_process_restarts_total", "counter", "Stream processes replaced."),
    Family("reloads_total", "counter", "Reloads of the config.", *_by(outcome=("success", "failure"))),
    Family("last_reload_successful", "gauge", "0 if the last reload failed, and the versions before it are served."),
    Family("last_reload_success_timestamp_seconds", "gauge", "When the config was last read and served, since 1970."),
    Family("batch_splits_total", "counter", "Batches split in two.", *_by(reason=("error", "oom", "budget"))),
    Family("process_cpu_seconds_total", "counter", "User and system CPU time.", *_by(role=ROLES)),
    Family("process_resident_memory_bytes", "gauge", "Resident memory, shared pages included.", *_by(role=ROLES)),
    Family("process_open_fds", "gauge", "Open file descriptors.", *_by(role=ROLES)),
    Family("process_start_time_seconds", "gauge", "When the newest process started, since 1970.", *_by(role=ROLES)),
    Family("build_info", "gauge", "Always 1. The labels give the versions.", tuple(BUILD), (tuple(BUILD.values()),)),
    Family("heartbeats", "status", "Rises while a child's main loop is responsive."),
    Family("has_gpu", "status", "1 once a worker has opened a GPU."),
    Family("queue_full", "status", "1 while the batcher refuses every request."),
    Family("running_since", "status", "When the oldest running batch started, on the monotonic clock; or 0."),
    Family("running_alone", "status", "The number of the only request that is running; or 0."),
    Family("held_bytes", "status", "Bytes of large requests that front ends hold."),
    Family("spare_bytes", "status", "Bytes of shared memory that front ends keep for reuse."),
)
