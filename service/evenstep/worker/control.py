"""The worker's end of its channel to the supervisor."""

import os

from evenstep.ipc.channel import Channel
from evenstep.ipc.messages import Connect, Drain, Message, ReleaseCaches
from evenstep.runtime.engine import Engine
from evenstep.worker.connection import Decoder, FrontEndConnection
from evenstep.worker.executor import Executor
from evenstep.worker.scheduler import Scheduler


class Control:
    """Connects callers. It ends the process when the supervisor goes, or after `Drain` when the last caller does."""

    def __init__(
        self, descriptor: int, engine: Engine, decoder: Decoder | None, scheduler: Scheduler, executor: Executor
    ) -> None:
        self._engine = engine
        self._decoder = decoder
        self._scheduler = scheduler
        self._executor = executor
        self._callers = 0
        self._is_draining = False
        self.channel = Channel(descriptor, self._receive, lambda: os._exit(0), scheduler.poller)

    def _receive(self, messages: list[Message]) -> None:
        for message in messages:
            if isinstance(message, Connect):
                self._callers += 1
                descriptor = self.channel.descriptors.popleft()
                FrontEndConnection(descriptor, self._engine, self._decoder, self._scheduler, self._caller_left)
            elif isinstance(message, ReleaseCaches):
                self._executor.release_caches_soon()
            elif isinstance(message, Drain):
                self._is_draining = True
                self._exit_if_drained()

    def _caller_left(self) -> None:
        self._callers -= 1
        self._exit_if_drained()

    def _exit_if_drained(self) -> None:
        if self._is_draining and not self._callers:
            os._exit(0)
