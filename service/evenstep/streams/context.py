"""What the streams of one process share."""

import asyncio
import contextlib
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from pathlib import Path

import psutil

from evenstep.core.threads import run_in_background
from evenstep.errors import UnavailableError
from evenstep.ipc.worker_connection import WorkerConnection
from evenstep.metrics.shared import SharedMetrics
from evenstep.plan.settings import Settings
from evenstep.streams.metrics import StreamMetrics
from evenstep.streams.outputs import OutputMetrics
from evenstep.streams.plan import Plan
from evenstep.streams.store.database import Database
from evenstep.ui.links import page_url

_FOLDING_THREADS = 2
_SHARE_OF_MEMORY = 0.5
_SHARE_OF_GPU_MEMORY = 0.75


class Context:
    """The folder, the worker, the metrics, and the memory that the streams' series may take between them."""

    def __init__(self, settings: Settings, database: Database, shared_metrics: SharedMetrics) -> None:
        self.settings = settings
        self.page_url = page_url(settings.external_url) if settings.ui and settings.external_url else None
        self.database = database
        self.metrics = StreamMetrics()
        self.output_metrics = OutputMetrics(self.metrics.registry)
        self.series_numbers = count(database.last_number("series") + 1)
        self.folding = ThreadPoolExecutor(_FOLDING_THREADS, "evenstep-fold", run_in_background)
        self.worker: WorkerConnection | None = None
        self.unpaused = asyncio.Event()
        self.unpaused.set()
        self._shared_metrics = shared_metrics
        self._memory = _usable_memory()
        self._taken: dict[str, tuple[bool, int]] = {}
        """By stream, whether its series are on the GPU, and their bytes."""

    @property
    def most_cells(self) -> int:
        """That one append may close. Their rows are held whole, unlike a pipeline's."""
        return min(self.settings.max_cells, self.settings.max_body_bytes // 8)

    def require_worker(self) -> WorkerConnection:
        if self.worker is None or self.worker.ready is None:
            raise UnavailableError("the worker is starting; retry shortly", code="starting")
        return self.worker

    def max_series(self, stream: str, plan: Plan, series: int) -> int:
        """For a stream that has so many now: its own limit, or else as many as fit beside the others'."""
        gpu_bytes = self._shared_metrics.of_worker("gpu_memory_limit_bytes") if plan.ring_cells else 0
        self._taken[stream] = bool(gpu_bytes), series * plan.series_bytes
        if plan.definition.own.max_series:
            return plan.definition.own.max_series
        taken = sum(size for on_gpu, size in self._taken.values() if on_gpu == bool(gpu_bytes))
        free = (_SHARE_OF_GPU_MEMORY * gpu_bytes or _SHARE_OF_MEMORY * self._memory) - taken
        return series + max(int(free // plan.series_bytes), 0)

    def forget(self, stream: str) -> None:
        self._taken.pop(stream, None)
        self.metrics.remove(stream)


def _usable_memory() -> int:
    """In a container the limit is usually below the host's."""
    memory = int(psutil.virtual_memory().total)
    for name in ("memory.max", "memory/memory.limit_in_bytes"):
        with contextlib.suppress(OSError, ValueError):
            return min(memory, int(Path("/sys/fs/cgroup", name).read_text()))
    return memory
