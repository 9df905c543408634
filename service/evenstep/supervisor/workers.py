"""The worker that serves, and the steps by which a reload puts another in its place.

The new config is loaded by a new process. So a model that hangs or crashes as it loads harms nothing, loading takes no
GIL from serving, and the old models' memory is all freed, whichever library holds it. There are never more than two.
"""

import asyncio
import contextlib
import logging

from evenstep.errors import SetupError
from evenstep.ipc.messages import Drain, ReleaseCaches
from evenstep.metrics.table import WORKER_ROWS
from evenstep.plan.config import Config
from evenstep.supervisor.children import Child
from evenstep.supervisor.model_copies import ModelCopies
from evenstep.supervisor.processes import Processes

log = logging.getLogger(__name__)

_EXIT_GRACE_S = 2.0


class Workers:
    """Keeps a worker running, and replaces it with one of another config."""

    def __init__(self, processes: Processes, copies: ModelCopies) -> None:
        self._processes = processes
        self._copies = copies
        self._restarting: asyncio.Task[None] | None = None
        """Replaces the serving worker whenever it dies."""
        self._retiring: asyncio.Task[None] | None = None

    async def keep_running(self) -> None:
        """Ends only by raising, when no worker can start."""
        self._restarting = asyncio.create_task(self._processes.keep_running(self._processes.worker_row))
        try:
            while True:
                await asyncio.wait([task := self._restarting])
                if task is self._restarting:
                    return task.result()
        finally:
            self._restarting.cancel()
            if self._retiring:
                self._retiring.cancel()

    async def wait_for_one(self) -> None:
        """Until the service has started, and the worker that the last reload replaced has ended."""
        await self._processes.has_started.wait()
        if self._retiring:
            await asyncio.wait([self._retiring])

    async def start_next(self, config: Config) -> Child:
        """A warm worker beside the serving one. If this raises or is cancelled, that worker has ended."""
        processes = self._processes
        serving = processes.ready.get(processes.worker_row)
        had_gpu = bool(serving and serving.ready and serving.ready.device == "cuda")
        if serving and had_gpu:
            serving.control.send([ReleaseCaches()])
            # The default is a share of what is free, which is less beside another worker.
            limit = int(processes.metrics.of_worker("gpu_memory_limit_bytes"))
            processes.settings = processes.settings.model_copy(update={"vram_limit": limit})
        try:
            worker = await processes.start(self._other_row, config)
            await self._wait_until_warm(worker)
            assert worker.ready is not None
            if had_gpu and worker.ready.device != "cuda":
                raise SetupError("a second worker cannot use the GPU; the log has the cause")
        except BaseException:
            await processes.end(self._other_row)
            raise
        return worker

    async def switch(self, config: Config, worker: Child) -> dict[str, str]:
        """Returns once every new request goes to this worker. Gives the streams that cannot work, with the causes."""
        processes = self._processes
        try:
            processes.metrics.set_pipelines(processes.config.pipelines | config.pipelines)
        except SetupError:
            await processes.end(self._other_row)
            raise
        assert self._restarting is not None
        self._restarting.cancel()
        processes.config = config
        processes.worker_row = self._other_row
        processes.connect(processes.worker_row, worker)
        self._restarting = asyncio.create_task(processes.keep_running(processes.worker_row, worker))
        self._retiring = asyncio.create_task(self._retire(self._other_row))

        failed = {}
        if config.streams and (cause := await processes.start_streams()):
            failed = dict.fromkeys(config.streams, cause)
        for caller in processes.callers():
            failed |= await caller.switched()
        return failed

    @property
    def _other_row(self) -> int:
        return next(row for row in WORKER_ROWS if row != self._processes.worker_row)

    async def _wait_until_warm(self, worker: Child) -> None:
        timeout_ms = self._processes.settings.reload_timeout_ms
        try:
            async with asyncio.timeout(timeout_ms / 1e3):
                if await worker.became_ready():
                    return
                cause = worker.why_it_did_not_start("worker", await worker.ended())
        except TimeoutError:
            cause = worker.at_its_pipeline(f"the worker was not warm within --reload-timeout-ms, {timeout_ms:,} ms")
        raise SetupError(self._copies.with_original_paths(cause))

    async def _retire(self, row: int) -> None:
        """The old worker exits by itself once its callers have closed their connections."""
        processes = self._processes
        if old := processes.ready.get(row):
            old.control.send([Drain()])
            for caller in processes.callers():
                await caller.switched()
            # A request has one timeout for its upload, and another for its answer.
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(old.process.wait(), 2 * processes.settings.timeout_ms / 1e3 + _EXIT_GRACE_S)
        await processes.end(row)
        processes.metrics.set_pipelines(processes.config.pipelines)
        await asyncio.to_thread(self._copies.keep_only, processes.config)
