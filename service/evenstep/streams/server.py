"""The stream process's connections, under the supervisor's control."""

import asyncio
import logging
import os
import pickle
import socket
from collections.abc import Coroutine
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from evenstep.core.threads import usable_cores
from evenstep.errors import EvenstepError
from evenstep.ipc.channel import Channel
from evenstep.ipc.child import ChildSpec, start_heartbeat, tune_interpreter
from evenstep.ipc.messages import (
    Cancel,
    CheckStreams,
    Connect,
    ConnectStreams,
    Drain,
    Failed,
    Loaded,
    Message,
    Ready,
    StartFailed,
    StreamAnswer,
    StreamCall,
    StreamsChecked,
    Switched,
)
from evenstep.ipc.wire import encode_frame
from evenstep.ipc.worker_connection import WorkerConnection, call_numbers
from evenstep.metrics.shared import SharedMetrics
from evenstep.plan.config import Config
from evenstep.streams.context import Context
from evenstep.streams.store.database import Database
from evenstep.streams.store.folder import Folder
from evenstep.streams.streams import Streams

log = logging.getLogger(__name__)

_LOADING_POLL_S = 0.05
_NewWorkers = asyncio.Queue[tuple[WorkerConnection, Config | None]]
"""Each with its config, if that is new too."""


async def serve(spec: ChildSpec) -> None:
    """Ends when it is told to drain."""
    settings = spec.settings
    asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(4 + min(usable_cores(), 8)))
    metrics = SharedMetrics(spec.map_metrics(), settings.front_ends, spec.metrics_row)
    try:
        streams = Streams(Context(settings, Database(Folder(settings.data_dir)), metrics), spec.config)
        await streams.configure(spec.config)
    except EvenstepError as error:
        socket.socket(fileno=spec.control_descriptor).sendall(encode_frame([StartFailed(str(error))]))
        os._exit(1)

    numbers = call_numbers(spec.metrics_row)
    draining = asyncio.Event()
    loaded = asyncio.Event()
    workers: _NewWorkers = asyncio.Queue()

    def on_supervisor_messages(messages: list[Message]) -> None:
        for message in messages:
            if isinstance(message, Connect):
                worker = WorkerConnection(control.descriptors.popleft(), message, numbers, metrics)
                workers.put_nowait((worker, pickle.loads(message.config) if message.config else None))
            elif isinstance(message, ConnectStreams):
                _FrontEndConnection(control.descriptors.popleft(), streams, loaded)
            elif isinstance(message, CheckStreams):
                control.send([StreamsChecked(streams.broken_by(pickle.loads(message.config)))])
            elif isinstance(message, Drain):
                draining.set()

    async def wait_until_loaded() -> None:
        while not streams.are_loaded:
            await asyncio.sleep(_LOADING_POLL_S)
        loaded.set()

    tune_interpreter()
    start_heartbeat(lambda: metrics.add(("heartbeats",)))
    control = Channel(spec.control_descriptor, on_supervisor_messages, lambda: os._exit(1))
    control.send([Ready(os.getpid())])
    async with asyncio.TaskGroup() as group:  # a reload that is half applied ends the process, which is replaced
        tasks = [group.create_task(wait_until_loaded()), group.create_task(_use_workers(workers, streams, control))]
        await draining.wait()
        for task in tasks:
            task.cancel()
    await streams.close()


async def _use_workers(workers: _NewWorkers, streams: Streams, control: Channel) -> None:
    """No append fails for a reload: those that are running end on the old worker, and the rest wait for the new."""
    old = None
    while True:
        worker, config = await workers.get()
        if config is None:
            streams.use_worker(worker)
        else:
            async with streams.paused():
                streams.use_worker(worker)
                await streams.configure(config)
            control.send([Switched(streams.failures())])
        if old:
            old.close()
        old = worker


class _FrontEndConnection:
    """Answers one front end's calls, each in a task of its own."""

    def __init__(self, descriptor: int, streams: Streams, loaded: asyncio.Event) -> None:
        self._streams = streams
        self._tasks: dict[int, asyncio.Task[None]] = {}
        self._channel = Channel(descriptor, self._receive, self._cancel_all)
        self._start(-1, self._tell_when(loaded))

    def _receive(self, messages: list[Message]) -> None:
        for message in messages:
            if isinstance(message, StreamCall):
                self._start(message.number, self._answer(message.number, pickle.loads(message.payload)))
            elif isinstance(message, Cancel) and (task := self._tasks.get(message.number)):
                task.cancel()

    def _start(self, number: int, work: Coroutine[Any, Any, None]) -> None:
        task = self._tasks[number] = asyncio.create_task(work)
        task.add_done_callback(lambda _: self._tasks.pop(number))

    async def _tell_when(self, loaded: asyncio.Event) -> None:
        await loaded.wait()
        self._channel.send([Loaded()])

    async def _answer(self, number: int, call: Any) -> None:
        try:
            answer: Message = StreamAnswer(number, pickle.dumps(await self._streams.answer(call), protocol=5))
        except EvenstepError as error:
            answer = Failed.of(number, error)
        except Exception:
            log.exception("a call on a stream failed")
            answer = Failed.of(number, EvenstepError("internal error; the log of the stream process has it"))
        self._channel.send([answer])

    def _cancel_all(self) -> None:
        for task in self._tasks.values():
            task.cancel()
