"""Keeping one worker and the front ends running and connected, until a signal or a child that cannot start."""

import asyncio
import contextlib
import logging
import resource
import signal
import socket
from time import monotonic

from evenstep.errors import SetupError
from evenstep.ipc.child import ChildSpec
from evenstep.ipc.messages import Connect, Drain
from evenstep.ipc.shared_memory import SharedMemory, anonymous_file
from evenstep.metrics.shared import SharedMetrics
from evenstep.metrics.table import FIRST_FRONT_END_ROW, SUPERVISOR_ROW, WORKER_ROW, role_of
from evenstep.plan.config import Config
from evenstep.plan.settings import Settings
from evenstep.supervisor.children import Child
from evenstep.supervisor.listeners import is_loopback, open_listeners, url_of
from evenstep.supervisor.monitor import Monitor

log = logging.getLogger(__name__)

_FIRST_DELAY_S = 0.1
_LONGEST_DELAY_S = 5.0
_STABLE_AFTER_S = 10.0
_RESTART_TRIES = 4
_EXIT_GRACE_S = 2.0
_CLEARED_ON_EXIT = ("queue_depth", "queue_full", "running_since", "held_bytes", "spare_bytes", "gpu_memory_used_bytes")


class Supervisor:
    """Starts the children, replaces those that die or hang, and drains them. Each is known by its metrics row."""

    def __init__(self, settings: Settings, config: Config) -> None:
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

    async def run(self) -> None:
        log.info("starting", extra={"url": self._url, "front_ends": self._settings.front_ends})
        if not self._settings.api_keys and not is_loopback(self._listeners[FIRST_FRONT_END_ROW]):
            log.warning("anyone who can reach this address can use the service; set EVENSTEP_API_KEYS")
        _allow_many_connections()
        for number in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(number, self._on_signal)

        children = [asyncio.create_task(self._keep_running(row)) for row in (WORKER_ROW, *self._listeners)]
        tasks = [*children, asyncio.create_task(self._watch()), asyncio.create_task(self._drain())]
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
        front_ends = [child for row, child in self._children.items() if row != WORKER_ROW]
        for listener in self._listeners.values():
            listener.close()
        for child in front_ends:
            child.control.send([Drain()])
        allowed_s = (self._settings.drain_delay_ms + self._settings.drain_timeout_ms) / 1e3 + _EXIT_GRACE_S
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(asyncio.gather(*(child.process.wait() for child in front_ends)), allowed_s)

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
        listener = None if row == WORKER_ROW else self._listeners[row].fileno()
        spec = ChildSpec(self._settings, self._config, row, -1, self._metrics_memory.descriptor, listener)
        return await Child.start("evenstep.worker" if row == WORKER_ROW else "evenstep.frontend", spec)

    def _connect(self, row: int, child: Child) -> None:
        self._ready[row] = child
        worker = self._ready.get(WORKER_ROW)
        if worker is None or worker.ready is None:
            return
        front_ends = [each for each in self._ready.values() if each is not worker] if child is worker else [child]
        for front_end in front_ends:
            for end, process in zip(socket.socketpair(), (worker, front_end), strict=True):
                with end:
                    process.control.send([Connect()], end.fileno())
        if len(self._ready) == 1 + len(self._listeners):
            log.info("ready", extra={"url": self._url, "device": worker.ready.device})

    async def _watch(self) -> None:
        """From outside, because a child that has hung may be stopped, or hold its GIL."""
        monitor = Monitor(self._metrics, self._settings.batch_timeout_ms)
        while True:
            for row in monitor.check(self._children, self._ready):
                self._ready.pop(row).kill()
            await asyncio.sleep(monitor.interval_s)


def _allow_many_connections() -> None:
    hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    with contextlib.suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))
