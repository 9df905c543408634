"""A front end's HTTP server, under the supervisor's control."""

import asyncio
import os
import socket
from concurrent.futures import ThreadPoolExecutor

from evenstep.core.limits import Limits
from evenstep.core.options import Options
from evenstep.core.readings import Faults
from evenstep.core.threads import run_in_background
from evenstep.formats.media import BodyFormat, Media, decode
from evenstep.frontend.front_end import FrontEnd
from evenstep.frontend.router import Router
from evenstep.http.server import HttpServer
from evenstep.ipc.channel import Channel
from evenstep.ipc.child import ChildSpec, start_heartbeat, tune_interpreter
from evenstep.ipc.messages import (
    Connect,
    ConnectStreams,
    Drain,
    Failed,
    Message,
    Ready,
    Reloaded,
    StartFailed,
    Switched,
    WantStreams,
)
from evenstep.metrics.shared import SharedMetrics

_CODEC_THREADS = 4


async def serve(spec: ChildSpec) -> None:
    asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(_CODEC_THREADS, initializer=run_in_background))
    settings = spec.settings
    metrics = SharedMetrics(spec.map_metrics(), settings.front_ends, spec.metrics_row)
    front_end = FrontEnd(settings, spec.config, metrics, spec.metrics_row)
    server = HttpServer(
        Router(front_end).handle,
        idle_timeout_s=settings.idle_timeout_ms / 1e3,
        drain_timeout_s=settings.drain_timeout_ms / 1e3,
    )

    def on_supervisor_messages(messages: list[Message]) -> None:
        for message in messages:
            if isinstance(message, Connect):
                front_end.connect_worker(control.descriptors.popleft(), message)
                if message.config:
                    control.send([Switched()])
            elif isinstance(message, Reloaded | Failed):
                front_end.reloads.answer(message)
            elif isinstance(message, ConnectStreams):
                front_end.streams.connect(control.descriptors.popleft())
            elif isinstance(message, StartFailed):
                front_end.streams.give_up(message.cause)
            elif isinstance(message, Drain):
                front_end.draining = True
                server.drain(settings.drain_delay_ms / 1e3)

    # Arrow sets up its parsers on first use, which no client should wait for.
    decode(b"time,value\n2026-01-01,1\n", BodyFormat(Media.CSV), Options(), Limits(), Faults())
    tune_interpreter()
    start_heartbeat(lambda: metrics.add(("heartbeats",)))
    control = Channel(spec.control_descriptor, on_supervisor_messages, lambda: os._exit(1))
    front_end.reloads.send = control.send
    control.send([Ready(os.getpid())])
    front_end.streams.start(lambda: control.send([WantStreams()]), is_configured=bool(spec.config.streams))
    await server.serve(socket.socket(fileno=spec.listener_descriptor))
