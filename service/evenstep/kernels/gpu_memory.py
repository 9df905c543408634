"""One account of the GPU memory that this process allocates, through whichever library."""

import gc
import weakref
from collections.abc import Callable

import cupy


class GpuMemory:
    """CuPy's memory pool, and what the other libraries' allocators report, under one limit.

    Peaks are exact and not sampled. What a pool has cached counts as held: no other process can use it.
    """

    def __init__(self, limit: int, *, owns_process: bool) -> None:
        self.limit = limit
        self.owns_process = owns_process
        self.high_water = 0
        self._pool = cupy.cuda.MemoryPool()
        self._pool.set_limit(limit)
        self._others: dict[str, int] = {}
        self._held_by_others = 0
        self._releases: dict[str, Callable[[], None]] = {"cupy": self._pool.free_all_blocks}
        self._model_was_dropped = False
        self._batch_start = 0
        self._batch_peak = 0
        self._batch_extra = 0

    @property
    def held(self) -> int:
        return int(self._pool.total_bytes()) + self._held_by_others

    @property
    def in_use(self) -> int:
        """By our own live arrays."""
        return int(self._pool.used_bytes())

    @property
    def room(self) -> int:
        """What batches may use between them."""
        return self.limit - self._held_by_others

    def allocate(self, size: int) -> cupy.cuda.MemoryPointer:
        pointer = self._pool.malloc(size)
        self._batch_peak = max(self._batch_peak, self._pool.used_bytes())
        self.high_water = max(self.high_water, self.held)
        return pointer

    def allowance(self, library: str) -> int:
        """The most that another library may hold now."""
        return max(self.limit - self.held + self._others.get(library, 0), 0)

    def report(self, library: str, *, held: int, peak: int, for_batch: int = 0) -> None:
        """Record what another library holds, its peak since its last report, and the current batch's share."""
        self.high_water = max(self.high_water, self.held - self._others.get(library, 0) + peak)
        self._others[library] = held
        self._held_by_others = sum(self._others.values())
        self._pool.set_limit(max(self.room, 1))  # to CuPy, 0 means no limit
        self.count_for_batch(for_batch)

    def count_for_batch(self, size: int) -> None:
        self._batch_extra = max(self._batch_extra, size)

    def on_release(self, library: str, release: Callable[[], None]) -> None:
        """Set how a library empties its cache. `release` is kept for good, so it must refer to no model."""
        self._releases[library] = release

    def track(self, model: object, account: str | None = None) -> None:
        """Once this object is collected, close its account, and release what it left in the caches."""
        weakref.finalize(model, self._dropped, account)

    def _dropped(self, account: str | None) -> None:
        # This may run on any thread, even during a graph's capture, so the calls to CUDA wait for the next batch.
        if account:
            self._held_by_others -= self._others.pop(account, 0)
        self._model_was_dropped = True

    def release_caches(self) -> None:
        if self._model_was_dropped:
            gc.collect()  # an exported PyTorch module and a Python module's globals are reference cycles
            self._model_was_dropped = False
        for release in list(self._releases.values()):
            release()
        self._pool.set_limit(max(self.room, 1))

    def start_batch(self) -> None:
        if self._model_was_dropped:
            self.release_caches()
        self._batch_start = self._pool.used_bytes()
        self._batch_peak = self._batch_start
        self._batch_extra = 0

    def batch_peak(self) -> int:
        return self._batch_peak - self._batch_start + self._batch_extra

    def forget_warm_up(self) -> None:
        self.release_caches()
        self.high_water = self.held
