"""The front end's router and server in the test's own process, with no worker."""

import asyncio
import contextlib
import os
import socket

import httpx
import uvloop

from evenstep.frontend.front_end import FrontEnd
from evenstep.frontend.router import Router
from evenstep.http.server import HttpServer
from evenstep.metrics.table import FIRST_FRONT_END_ROW
from evenstep.plan.config import load_config
from evenstep.plan.settings import Settings
from tests.support.metrics import metrics_for


class Host:
    """`app` takes more routes, and `client` and `connect` reach them."""

    def __init__(self, app, client, port):
        self.app = app
        self.client = client
        self._port = port

    async def connect(self, *lines, body=b""):
        reader, writer = await asyncio.open_connection("127.0.0.1", self._port)
        text = "\r\n".join([*lines, "", ""]).replace("HTTP/1.1\r\n", "HTTP/1.1\r\nHost: test\r\n")
        writer.write(text.encode() + body)
        return reader, writer


@contextlib.asynccontextmanager
async def hosting(**settings):
    metrics = metrics_for([FIRST_FRONT_END_ROW])[1]
    router = Router(
        FrontEnd(Settings(front_ends=1, data_dir=os.devnull, **settings), load_config(), metrics, FIRST_FRONT_END_ROW)
    )
    server = HttpServer(router.handle, idle_timeout_s=60, drain_timeout_s=1)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
        serving = asyncio.create_task(server.serve(listener))
        async with httpx.AsyncClient(base_url=f"http://127.0.0.1:{port}", trust_env=False, timeout=60) as client:
            yield Host(router.app, client, port)
        server.drain(0)
        await serving


def on_a_host(**settings):
    """Runs a test on uvloop, as the service runs."""

    def decorate(test):
        async def run():
            async with asyncio.timeout(60), hosting(**settings) as host:
                await test(host)

        return lambda: uvloop.run(run())

    return decorate
