"""One child process, from its start to its end."""

import asyncio
import contextlib
import os
import pickle
import signal
import socket
import sys
from collections.abc import Callable
from dataclasses import replace

from evenstep.ipc.channel import Channel
from evenstep.ipc.child import ChildSpec
from evenstep.ipc.messages import CheckStreams, Loading, Message, Ready, StartFailed, StreamsChecked, Switched
from evenstep.plan.config import Config

# By default each buffer of a large request is mapped afresh, and faulted in a page at a time.
_MALLOC = {"hugetlb": 1, "mmap_threshold": 2**24, "trim_threshold": 2**25}
_ENVIRONMENT = {"GLIBC_TUNABLES": ":".join(f"glibc.malloc.{name}={value}" for name, value in _MALLOC.items())}
_FRONT_END_ENVIRONMENT = _ENVIRONMENT | {"OPENBLAS_NUM_THREADS": "1"}  # NumPy would start a thread a core, for nothing

OnRequest = Callable[["Child", Message], None]
"""Hears what a child asks of the supervisor."""


class Child:
    """A running child, and the channel by which it is controlled."""

    def __init__(
        self, process: asyncio.subprocess.Process, descriptor: int, config: Config, on_request: OnRequest
    ) -> None:
        self._on_request = on_request
        self.process = process
        self.config = config
        """The last that it was given."""
        self.ready: Ready | None = None
        self._failure = ""
        self._loading = ""
        self._failed_streams: dict[str, str] = {}
        self._checks: asyncio.Queue[dict[str, str]] = asyncio.Queue()
        self._started_or_ended = asyncio.Event()
        self._switched_or_ended = asyncio.Event()
        self._switched_or_ended.set()
        self.control = Channel(descriptor, self._receive, self._on_close)

    @classmethod
    async def start(cls, module: str, spec: ChildSpec, on_request: OnRequest) -> "Child":
        ours, theirs = socket.socketpair()
        with theirs:
            spec = replace(spec, control_descriptor=theirs.fileno())
            descriptors = spec.control_descriptor, spec.metrics_descriptor, spec.listener_descriptor
            # In a session of its own, Ctrl-C reaches the supervisor alone, which then drains in order.
            process = await asyncio.create_subprocess_exec(
                *(sys.executable, "-P", "-m", module),
                stdin=asyncio.subprocess.PIPE,
                pass_fds=[descriptor for descriptor in descriptors if descriptor is not None],
                start_new_session=True,
                env=(_ENVIRONMENT if spec.listener_descriptor is None else _FRONT_END_ENVIRONMENT) | dict(os.environ),
            )
        assert process.stdin is not None
        process.stdin.write(pickle.dumps(spec))
        process.stdin.close()
        return cls(process, ours.detach(), spec.config, on_request)

    def _receive(self, messages: list[Message]) -> None:
        for message in messages:
            if isinstance(message, Ready):
                self.ready = message
                self._started_or_ended.set()
            elif isinstance(message, Loading):
                self._loading = message.pipeline
            elif isinstance(message, StartFailed):
                self._failure = message.cause
                self._started_or_ended.set()
            elif isinstance(message, Switched):
                self._failed_streams = message.failed_streams
                self._switched_or_ended.set()
            elif isinstance(message, StreamsChecked):
                self._checks.put_nowait(message.failed_streams)
            else:
                self._on_request(self, message)

    def _on_close(self) -> None:
        self._checks.put_nowait({})
        self._started_or_ended.set()
        self._switched_or_ended.set()

    async def became_ready(self) -> bool:
        await self._started_or_ended.wait()
        return self.ready is not None

    def why_it_did_not_start(self, name: str, status: int) -> str:
        how = f"with status {status}"
        with contextlib.suppress(ValueError):
            how = f"by {signal.Signals(-status).name}"
        return self._failure or self.at_its_pipeline(f"the {name} ended {how} as it started")

    def at_its_pipeline(self, cause: str) -> str:
        """With the key of the pipeline that it was loading, if it was."""
        return f"pipelines.{self._loading}: {cause}" if self._loading else cause

    async def streams_broken_by(self, config: Config) -> dict[str, str]:
        """For the stream process. Gives their names and the causes, or none if it has ended."""
        if self.control.is_closed:
            return {}
        self.control.send([CheckStreams(pickle.dumps(config))])
        return await self._checks.get()

    def expect_switch(self, config: Config) -> None:
        self.config = config
        if not self.control.is_closed:
            self._switched_or_ended.clear()

    async def switched(self) -> dict[str, str]:
        """Returns once it uses `config`, or has ended. Gives the streams that cannot work, with the causes."""
        await self._switched_or_ended.wait()
        return self._failed_streams

    def kill(self) -> None:
        with contextlib.suppress(ProcessLookupError):
            self.process.kill()

    async def ended(self) -> int:
        status = await self.process.wait()
        self.control.close()
        # Whatever its model forked would otherwise keep its sockets, and perhaps the GPU.
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(self.process.pid, signal.SIGKILL)
        return status
