"""uvicorn's server, running our connections in place of its own. No other module uses uvicorn.

It accepts connections and shuts down gracefully. For that it needs each connection and task to be in two sets of its
`server_state`, and each connection to have `shutdown`. It does not document those, so its version is bounded.
"""

import asyncio
import math
import socket
from typing import Any, cast

import uvicorn

from evenstep.http.connection import Handler, HttpConnection, ServerContext

_BACKLOG = 4096
_CANCELLED_GRACE_S = 1.0


class HttpServer:
    """Serves a handler on a listening socket, until it is drained."""

    _context: ServerContext

    def __init__(self, handler: Handler, *, idle_timeout_s: float, drain_timeout_s: float) -> None:
        config = uvicorn.Config(
            _no_app,
            http=cast(Any, lambda **_: HttpConnection(self._context)),
            ws="none",
            lifespan="off",
            log_config=None,
            backlog=_BACKLOG,
            timeout_graceful_shutdown=math.ceil(drain_timeout_s),
        )
        self._server = uvicorn.Server(config)
        state = self._server.server_state
        self._context = ServerContext(handler, idle_timeout_s, connections=state.connections, tasks=state.tasks)

    async def serve(self, listener: socket.socket) -> None:
        await self._server.serve([listener])
        if self._context.tasks:  # they have just been cancelled, and still have to tell their clients
            await asyncio.wait(self._context.tasks, timeout=_CANCELLED_GRACE_S)

    def drain(self, delay_s: float) -> None:
        """Close each connection after its next response. After the delay, accept no more and finish."""
        self._context.draining = True
        asyncio.get_running_loop().call_later(delay_s, setattr, self._server, "should_exit", True)


async def _no_app(_scope: object, _receive: object, _send: object) -> None:
    """uvicorn requires an application, but only its own connections would call it."""
