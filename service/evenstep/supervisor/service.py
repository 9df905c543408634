"""Keeping the children running and connected, until a signal or a child that cannot start."""

import asyncio
import contextlib
import logging
import resource
import signal
import socket
from time import monotonic

from evenstep.errors import SetupError
from evenstep.ipc.child import ChildSpec
from evenstep.ipc.messages import Connect, ConnectStreams, Drain, Message, StartFailed, WantStreams
from evenstep.ipc.shared_memory import SharedMemory, anonymous_file
from evenstep.metrics.shared import SharedMetrics
from evenstep.metrics.table import FIRST_FRONT_END_ROW, STREAMS_ROW, SUPERVISOR_ROW, WORKER_ROW, role_of
from evenstep.plan.config import Config
from evenstep.plan.settings import Settings
from evenstep.streams.store.folder import Folder
from evenstep.supervisor.children import Child
from evenstep.supervisor.listeners import is_loopback, open_listeners, url_of
from evenstep.supervisor.monitor import Monitor

log = logging.getLogger(__name__)

_FIRST_DELAY_S = 0.1
_LONGEST_DELAY_S = 5.0
_STABLE_AFTER_S = 10.0
_RESTART_TRIES = 4
_EXIT_GRACE_S = 2.0
_STREAMS_GRACE_S = 3.0
_STREAMS_RETRY_S = 1.0
_MODULES = {WORKER_ROW: "evenstep.worker", STREAMS_ROW: "evenstep.streams"}
_CLEARED_ON_EXIT = ("queue_depth", "queue_full", "running_since", "held_bytes", "spare_bytes", "gpu_memory_used_bytes")


class Supervisor:
    """Starts the children, replaces those that die or hang, and drains them. Each is known by its metrics row."""

    def __init__(self, settings: Settings, config: Config) -> None:
        if config.streams:
            check_streams(config)
        self._settings = settings
        self._config = config
        # These outlive the front ends, so connections wait for a replacement rather than being reset.
        self._listeners = dict(enumerate(open_listeners(settings), FIRST_FRONT_END_ROW))
        self._url = url_of(self._listeners[FIRST_FRONT_END_ROW])
        size = SharedMetrics.size(settings.front_ends, len(config.pipelines))
        self._metrics_memory = SharedMemory(anonymous_file(size))
        self._metrics = SharedMetrics(self._metrics_memory.bytes, settings.front_ends, SUPERVISOR_ROW)
        self._metrics.set_pipelines(config.pipelines)
        self._children: dict[int, Child] = {}
        self._ready: dict[int, Child] = {}
        self._stopping = asyncio.Event()
        self._streams_wanted = asyncio.Event()
        self._has_had_streams = False

    async def run(self) -> None:
        log.info("starting", extra={"url": self._url, "front_ends": self._settings.front_ends})
        if not self._settings.api_keys and not is_loopback(self._listeners[FIRST_FRONT_END_ROW]):
            log.warning("anyone who can reach this address can use the service; set EVENSTEP_API_KEYS")
        _allow_many_connections()
        for number in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(number, self._on_signal)

        children = [asyncio.create_task(self._keep_running(row)) for row in (WORKER_ROW, *self._listeners)]
        tasks = [*children, *map(asyncio.create_task, (self._run_streams_if_wanted(), self._watch(), self._drain()))]
        try:
            done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
            done.pop().result()
        finally:
            for task in tasks:
                task.cancel()
            for child in self._children.values():
                child.kill()
            await asyncio.gather(*(child.ended() for child in self._children.values()))
        log.info("stopped")

    def _on_signal(self) -> None:
        if self._stopping.is_set():  # a second signal does not wait
            for child in self._children.values():
                child.kill()
        self._stopping.set()

    async def _drain(self) -> None:
        await self._stopping.wait()
        log.info("draining")
        front_ends = [child for row, child in self._children.items() if row in self._listeners]
        for listener in self._listeners.values():
            listener.close()
        for child in front_ends:
            child.control.send([Drain()])
        allowed_s = (self._settings.drain_delay_ms + self._settings.drain_timeout_ms) / 1e3 + _EXIT_GRACE_S
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(asyncio.gather(*(child.process.wait() for child in front_ends)), allowed_s)
        if streams := self._ready.get(STREAMS_ROW):  # every append is on disk already, but its outputs may be sending
            streams.control.send([Drain()])
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(streams.process.wait(), _STREAMS_GRACE_S)

    async def _run_streams_if_wanted(self) -> None:
        """A service that has no streams has no stream process. One that fails later takes nothing else with it."""
        is_needed_to_start = bool(self._config.streams) or Folder(self._settings.data_dir).is_in_use()
        while True:
            if not is_needed_to_start:
                await self._streams_wanted.wait()
            try:
                await self._keep_running(STREAMS_ROW)
            except SetupError as error:
                if is_needed_to_start and not self._has_had_streams:
                    raise
                log.error("the stream process cannot start", extra={"cause": str(error)})
                is_needed_to_start = False
                self._streams_wanted.clear()
                for front_end in self._ready_front_ends():
                    front_end.control.send([StartFailed(str(error))])
                await asyncio.sleep(_STREAMS_RETRY_S)

    def _on_request(self, message: Message) -> None:
        if isinstance(message, WantStreams):
            self._streams_wanted.set()

    async def _keep_running(self, row: int) -> None:
        """Run one child and its replacements. Ends only by raising, when none can start."""
        name = role_of(row)
        tries_left = 1  # a first start that fails would fail again
        delay_s = 0.0
        while not self._stopping.is_set():
            self._children[row] = child = await self._start(row)
            if await child.became_ready():
                self._connect(row, child)
            began_s = monotonic()
            status = await child.ended()
            self._ready.pop(row, None)
            for gauge in _CLEARED_ON_EXIT:
                self._metrics.set(gauge, 0, row)
            if self._stopping.is_set():
                break

            tries_left = _RESTART_TRIES if child.ready else tries_left - 1
            if tries_left == 0:
                raise SetupError(
                    child.failure or f"the {name.replace('_', ' ')} ended with status {status} as it started"
                )
            stable = monotonic() - began_s > _STABLE_AFTER_S
            delay_s = _FIRST_DELAY_S if stable else min(max(2 * delay_s, _FIRST_DELAY_S), _LONGEST_DELAY_S)
            log.error("replacing a child", extra={"child": name, "status": status, "delay_s": delay_s})
            self._metrics.add((f"{name}_restarts_total",))
            await asyncio.sleep(delay_s)
        await asyncio.Future()

    async def _start(self, row: int) -> Child:
        listener = self._listeners[row].fileno() if row in self._listeners else None
        spec = ChildSpec(self._settings, self._config, row, -1, self._metrics_memory.descriptor, listener)
        return await Child.start(_MODULES.get(row, "evenstep.frontend"), spec, self._on_request)

    def _ready_front_ends(self) -> list[Child]:
        return [child for row, child in self._ready.items() if row in self._listeners]

    def _connect(self, row: int, child: Child) -> None:
        self._ready[row] = child
        self._has_had_streams |= row == STREAMS_ROW
        worker = self._ready.get(WORKER_ROW)
        streams = self._ready.get(STREAMS_ROW)
        front_ends = self._ready_front_ends()
        _connect_to(worker, [*front_ends, *filter(None, [streams])], child, Connect())
        _connect_to(streams, front_ends, child, ConnectStreams())
        if worker and worker.ready and len(front_ends) == len(self._listeners) and row != STREAMS_ROW:
            log.info("ready", extra={"url": self._url, "device": worker.ready.device})

    async def _watch(self) -> None:
        """From outside, because a child that has hung may be stopped, or hold its GIL."""
        monitor = Monitor(self._metrics, self._settings.batch_timeout_ms)
        while True:
            for row in monitor.check(self._children, self._ready):
                self._ready.pop(row).kill()
            await asyncio.sleep(monitor.interval_s)


def check_streams(config: Config) -> None:
    """Its imports are left until there are streams to check."""
    from evenstep.streams.configured import configured_streams

    configured_streams(config)


def _connect_to(server: Child | None, callers: list[Child], new: Child, message: Message) -> None:
    """Give a socket to each pair that the new child is one of."""
    for caller in callers:
        if server and new in (server, caller):
            for end, child in zip(socket.socketpair(), (server, caller), strict=True):
                with end:
                    child.control.send([message], end.fileno())


def _allow_many_connections() -> None:
    hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    with contextlib.suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))
