"""Starting the children, connecting them to each other, and replacing those that die or hang."""

import asyncio
import logging
import pickle
import socket
from time import monotonic
from typing import NoReturn

from evenstep.errors import SetupError
from evenstep.ipc.child import ChildSpec
from evenstep.ipc.messages import Connect, ConnectStreams, Message, StartFailed
from evenstep.ipc.shared_memory import SharedMemory, anonymous_file
from evenstep.metrics.shared import SharedMetrics
from evenstep.metrics.table import FIRST_FRONT_END_ROW, STREAMS_ROW, SUPERVISOR_ROW, WORKER_ROW, role_of
from evenstep.plan.config import Config
from evenstep.plan.settings import Settings
from evenstep.streams.store.folder import Folder
from evenstep.supervisor.children import Child, OnRequest
from evenstep.supervisor.listeners import external_url_of, open_listeners, url_of
from evenstep.supervisor.monitor import Monitor
from evenstep.ui.links import page_url

log = logging.getLogger(__name__)

_FIRST_DELAY_S = 0.1
_LONGEST_DELAY_S = 5.0
_STABLE_AFTER_S = 10.0
_RESTART_TRIES = 4
_STREAMS_RETRY_S = 1.0
_MODULES = {"worker": "evenstep.worker", "stream_process": "evenstep.streams", "front_end": "evenstep.frontend"}
_CLEARED_ON_EXIT = (
    *("queue_depth", "queue_full", "running_since", "held_bytes", "spare_bytes"),
    *("gpu_memory_used_bytes", "gpu_utilization_ratio"),
)


class Processes:
    """The service's children, each known by its metrics row, and the config that they serve."""

    def __init__(self, settings: Settings, config: Config, on_request: OnRequest) -> None:
        self.config = config
        self.worker_row = WORKER_ROW
        """That of the worker which takes new requests."""
        # These outlive the front ends, so connections wait for a replacement rather than being reset.
        self.listeners = dict(enumerate(open_listeners(settings), FIRST_FRONT_END_ROW))
        self.url = url_of(self.listeners[FIRST_FRONT_END_ROW])
        external_url = settings.external_url or external_url_of(self.listeners[FIRST_FRONT_END_ROW])
        self.settings = settings.model_copy(update={"external_url": external_url})
        self._page = {"ui": page_url(external_url)} if settings.ui else {}
        size = SharedMetrics.size(settings.front_ends, len(config.pipelines))
        self._metrics_memory = SharedMemory(anonymous_file(size))
        self.metrics = SharedMetrics(self._metrics_memory.bytes, settings.front_ends, SUPERVISOR_ROW)
        self.metrics.set_pipelines(config.pipelines)
        self.children: dict[int, Child] = {}
        self.ready: dict[int, Child] = {}
        self.has_started = asyncio.Event()
        self.stopping = asyncio.Event()
        self.streams_wanted = asyncio.Event()
        self._on_request = on_request
        self._has_had_streams = False
        self._stream_waiters: list[asyncio.Future[str]] = []

    async def start(self, row: int, config: Config) -> Child:
        listener = self.listeners[row].fileno() if row in self.listeners else None
        spec = ChildSpec(self.settings, config, row, -1, self._metrics_memory.descriptor, listener)
        child = self.children[row] = await Child.start(_MODULES[role_of(row)], spec, self._on_request)
        return child

    async def end(self, row: int) -> None:
        """Kill the child of this row, if there is one, and forget it."""
        if child := self.children.get(row):
            child.kill()
            await self._ended(row, child)
            del self.children[row]

    async def keep_running(self, row: int, running: Child | None = None) -> None:
        """Run one child and its replacements. Ends only by raising, when none can start."""
        name = role_of(row)
        tries_left = 1  # a first start that fails would fail again
        delay_s = 0.0
        while not self.stopping.is_set():
            child = running or await self.start(row, self.config)
            if not running and await child.became_ready():
                self.connect(row, child)
            running = None
            began_s = monotonic()
            status = await self._ended(row, child)
            if self.stopping.is_set():
                break

            tries_left = _RESTART_TRIES if child.ready else tries_left - 1
            if tries_left == 0:
                raise SetupError(child.why_it_did_not_start(name.replace("_", " "), status))
            stable = monotonic() - began_s > _STABLE_AFTER_S
            delay_s = _FIRST_DELAY_S if stable else min(max(2 * delay_s, _FIRST_DELAY_S), _LONGEST_DELAY_S)
            log.error("replacing a child", extra={"child": name, "status": status, "delay_s": delay_s})
            self.metrics.add((f"{name}_restarts_total",))
            await asyncio.sleep(delay_s)
        await asyncio.Future()

    async def run_streams_if_wanted(self) -> NoReturn:
        """A service that has no streams has no stream process. One that fails later takes nothing else with it."""
        is_needed_to_start = bool(self.config.streams) or Folder(self.settings.data_dir).is_in_use()
        while True:
            if not is_needed_to_start:
                await self.streams_wanted.wait()
            try:
                await self.keep_running(STREAMS_ROW)
            except SetupError as error:
                if is_needed_to_start and not self._has_had_streams:
                    raise
                log.error("the stream process cannot start", extra={"cause": str(error)})
                is_needed_to_start = False
                self.streams_wanted.clear()
                self._tell_stream_waiters(str(error))
                for front_end in self._ready_front_ends():
                    front_end.control.send([StartFailed(str(error))])
                await asyncio.sleep(_STREAMS_RETRY_S)

    async def start_streams(self) -> str:
        """Returns once the stream process is running, or with the reason why it cannot."""
        if STREAMS_ROW in self.ready:
            return ""
        waiter: asyncio.Future[str] = asyncio.get_running_loop().create_future()
        self._stream_waiters.append(waiter)
        self.streams_wanted.set()
        return await waiter

    async def end_hung_children(self) -> NoReturn:
        """From outside, because a child that has hung may be stopped, or hold its GIL."""
        monitor = Monitor(self.metrics, self.settings.batch_timeout_ms)
        while True:
            for row in monitor.check(self.children, self.ready):
                self.ready.pop(row).kill()
            await asyncio.sleep(monitor.interval_s)

    def callers(self) -> list[Child]:
        """The children that call the worker, and are ready."""
        return [*self._ready_front_ends(), *filter(None, [self.ready.get(STREAMS_ROW)])]

    def connect(self, row: int, child: Child) -> None:
        """Give a socket to each pair that this new child is one of."""
        self.ready[row] = child
        worker = self.ready.get(self.worker_row)
        streams = self.ready.get(STREAMS_ROW)
        front_ends = self._ready_front_ends()
        for caller in self.callers():
            if worker and child in (worker, caller):
                self._connect_to_worker(worker, caller)
        for front_end in front_ends:
            if streams and child in (streams, front_end):
                _send_sockets(streams, ConnectStreams(), front_end, ConnectStreams())
        if child is streams:
            self._has_had_streams = True
            self._tell_stream_waiters("")
        elif worker and worker.ready and len(front_ends) == len(self.listeners):
            self.has_started.set()
            log.info("ready", extra={"url": self.url, "device": worker.ready.device, **self._page})

    def _connect_to_worker(self, worker: Child, caller: Child) -> None:
        assert worker.ready is not None
        message = Connect(worker.ready, self.worker_row)
        if caller.config is not self.config:
            caller.expect_switch(self.config)
            message.config = pickle.dumps(self.config)
        _send_sockets(worker, Connect(worker.ready, self.worker_row), caller, message)

    async def _ended(self, row: int, child: Child) -> int:
        status = await child.ended()
        self.ready.pop(row, None)
        for gauge in _CLEARED_ON_EXIT:
            self.metrics.set(gauge, 0, row)
        return status

    def _ready_front_ends(self) -> list[Child]:
        return [child for row, child in self.ready.items() if row in self.listeners]

    def _tell_stream_waiters(self, failure: str) -> None:
        while self._stream_waiters:
            if not (waiter := self._stream_waiters.pop()).done():
                waiter.set_result(failure)


def _send_sockets(server: Child, to_server: Message, caller: Child, to_caller: Message) -> None:
    server_end, caller_end = socket.socketpair()
    with server_end, caller_end:
        server.control.send([to_server], server_end.fileno())
        caller.control.send([to_caller], caller_end.fileno())
