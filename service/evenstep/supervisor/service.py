"""The service from its start to its end: its signals, its children's requests, and the drain."""

import asyncio
import contextlib
import logging
import resource
import signal

from evenstep.errors import EvenstepError, SetupError
from evenstep.ipc.messages import Drain, Failed, Message, Reload, Reloaded, WantStreams
from evenstep.metrics.table import FIRST_FRONT_END_ROW, STREAMS_ROW
from evenstep.plan.config import Config
from evenstep.plan.settings import Settings
from evenstep.supervisor.children import Child
from evenstep.supervisor.listeners import is_loopback
from evenstep.supervisor.model_copies import ModelCopies
from evenstep.supervisor.processes import Processes
from evenstep.supervisor.reloader import Outcome, Reloader, check_streams
from evenstep.supervisor.watch import watch_files
from evenstep.supervisor.workers import Workers

log = logging.getLogger(__name__)

_EXIT_GRACE_S = 2.0
_STREAMS_GRACE_S = 3.0


class Supervisor:
    """Runs the children until a signal stops the service, or a child cannot start."""

    def __init__(self, settings: Settings, config: Config) -> None:
        check_streams(config)
        self._settings = settings
        self._copies = ModelCopies()
        self._processes = Processes(settings, config, self._on_request)
        self._workers = Workers(self._processes, self._copies)
        self._reloader = Reloader(self._processes, self._workers, self._copies)

    async def run(self) -> None:
        processes = self._processes
        log.info("starting", extra={"url": processes.url, "front_ends": self._settings.front_ends})
        if not self._settings.api_keys and not is_loopback(processes.listeners[FIRST_FRONT_END_ROW]):
            log.warning("anyone who can reach this address can use the service; set EVENSTEP_API_KEYS")
        _allow_many_connections()
        loop = asyncio.get_running_loop()
        for number in (signal.SIGTERM, signal.SIGINT):
            loop.add_signal_handler(number, self._on_stop_signal)
        loop.add_signal_handler(signal.SIGHUP, self._reloader.request, "SIGHUP")
        try:
            processes.config = self._copies.copy(processes.config)
            await self._run_children()
        except SetupError as error:
            raise SetupError(self._copies.with_original_paths(str(error))) from None
        finally:
            self._copies.close()
        log.info("stopped")

    async def _run_children(self) -> None:
        processes = self._processes
        jobs = [self._workers.keep_running(), *map(processes.keep_running, processes.listeners)]
        jobs += [processes.run_streams_if_wanted(), processes.end_hung_children(), self._reload_then_drain()]
        tasks = list(map(asyncio.create_task, jobs))
        try:
            done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
            done.pop().result()
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks)
            self._kill_children()
            await asyncio.gather(*(child.ended() for child in processes.children.values()))

    def _on_stop_signal(self) -> None:
        if self._processes.stopping.is_set():  # a second signal does not wait
            self._kill_children()
        self._processes.stopping.set()

    def _kill_children(self) -> None:
        for child in self._processes.children.values():
            child.kill()

    def _on_request(self, child: Child, message: Message) -> None:
        if isinstance(message, WantStreams):
            self._processes.streams_wanted.set()
        elif isinstance(message, Reload):
            number = message.number

            def answer(outcome: Outcome) -> None:
                reply = Failed.of(number, outcome) if isinstance(outcome, EvenstepError) else Reloaded(number, outcome)
                child.control.send([reply])

            self._reloader.request("request", message.pipeline, answer)

    async def _reload_then_drain(self) -> None:
        async with asyncio.TaskGroup() as group:
            tasks = [group.create_task(self._reloader.run())]
            if self._settings.watch:
                tasks.append(group.create_task(watch_files(self._reloader)))
            await self._processes.stopping.wait()
            for task in tasks:
                task.cancel()
        await self._drain()

    async def _drain(self) -> None:
        processes = self._processes
        log.info("draining")
        front_ends = [child for row, child in processes.children.items() if row in processes.listeners]
        for listener in processes.listeners.values():
            listener.close()
        for child in front_ends:
            child.control.send([Drain()])
        allowed_s = (self._settings.drain_delay_ms + self._settings.drain_timeout_ms) / 1e3 + _EXIT_GRACE_S
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(asyncio.gather(*(child.process.wait() for child in front_ends)), allowed_s)
        if streams := processes.ready.get(STREAMS_ROW):  # every append is on disk, but its outputs may be sending
            streams.control.send([Drain()])
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(streams.process.wait(), _STREAMS_GRACE_S)


def _allow_many_connections() -> None:
    hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    with contextlib.suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))
