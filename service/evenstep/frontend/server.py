"""uvicorn, under the supervisor's control."""

import asyncio
import math
import os
import socket
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, cast

import uvicorn

from evenstep.core.limits import Limits
from evenstep.core.options import Options
from evenstep.core.readings import Faults
from evenstep.formats.media import BodyFormat, Media, decode
from evenstep.frontend.front_end import FrontEnd
from evenstep.frontend.router import Router
from evenstep.http.connection import Connection, ServerContext
from evenstep.ipc.channel import Channel
from evenstep.ipc.child import ChildSpec, tune_interpreter
from evenstep.ipc.messages import Drain, Link, Message, Ready

_CODEC_THREADS = 4
_BACKLOG = 4096


async def serve(launch: ChildSpec) -> None:
    loop, settings, front_end = asyncio.get_running_loop(), launch.settings, FrontEnd(launch)
    loop.set_default_executor(ThreadPoolExecutor(_CODEC_THREADS))
    gateway = Router(front_end)
    site = ServerContext(gateway.answer, settings.idle_timeout_ms / 1e3)
    config = uvicorn.Config(
        gateway.app,
        http=cast(Any, partial(Connection, site)),
        ws="none",
        lifespan="off",
        log_config=None,
        access_log=False,
        proxy_headers=False,
        server_header=False,
        backlog=_BACKLOG,
        timeout_graceful_shutdown=math.ceil(settings.drain_timeout_ms / 1e3),
    )
    server = uvicorn.Server(config)

    def obey(messages: list[Message]) -> None:
        for message in messages:
            if isinstance(message, Link):
                front_end.link.connect(control.descriptors.popleft())
            elif isinstance(message, Drain):
                front_end.draining = site.draining = True
                loop.call_later(settings.drain_delay_ms / 1e3, setattr, server, "should_exit", True)

    # Arrow sets up its parsers on first use, which no client should wait for.
    decode(b"time,value\n2026-01-01,1\n", BodyFormat(Media.CSV), Options(), Limits(), Faults())
    tune_interpreter()
    control = Channel(launch.control_descriptor, obey, lambda: os._exit(1))
    control.send([Ready(os.getpid())])
    await server.serve([socket.socket(fileno=launch.listener_descriptor)])
    if server.server_state.tasks:  # just cancelled: let them say so
        await asyncio.wait(server.server_state.tasks, timeout=1)
