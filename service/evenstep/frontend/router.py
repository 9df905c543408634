"""Routing. Pipelines are run from here, because FastAPI's routing would halve their rate. It serves the rest."""

import asyncio
import logging
import re
from collections.abc import Awaitable, Callable
from time import perf_counter

from starlette.types import Message

from evenstep.errors import EvenstepError, UnavailableError
from evenstep.frontend.context import RequestContext
from evenstep.frontend.front_end import FrontEnd, is_open_path
from evenstep.frontend.infer_route import infer
from evenstep.frontend.routes import build_app
from evenstep.frontend.run_route import run_pipeline
from evenstep.http.request import HttpRequest
from evenstep.plan.config import UNKNOWN_PIPELINE

log = logging.getLogger(__name__)

_RUN_PREFIX = "/v1/pipelines/"
_infer_path = re.compile(r"/v2/models/([^/]+)(?:/versions/1)?/infer").fullmatch


class Router:
    def __init__(self, front_end: FrontEnd) -> None:
        self._front_end, self.app = front_end, build_app(front_end)

    async def answer(self, exchange: HttpRequest) -> None:
        exchange.allow(self._front_end.settings.timeout_ms)
        if exchange.flaw:
            exchange.refuse(exchange.flaw)
        elif exchange.method == b"POST" and exchange.path.startswith(_RUN_PREFIX):
            await self._run(exchange, exchange.path.removeprefix(_RUN_PREFIX), run_pipeline)
        elif exchange.method == b"POST" and (match := _infer_path(exchange.path)):
            await self._run(exchange, match[1], infer)
        else:
            try:
                await self._ask_app(exchange)
            except (Exception, asyncio.CancelledError) as error:
                _refuse(exchange, error)

    async def _run(self, exchange: HttpRequest, name: str, route: Callable[[RequestContext], Awaitable[None]]) -> None:
        front_end, began, status = self._front_end, perf_counter(), 200
        try:
            front_end.authorize(exchange)
            with RequestContext(front_end, exchange, front_end.config.pipeline(name)) as visit:
                await route(visit)
        except (Exception, asyncio.CancelledError) as error:
            status = _refuse(exchange, error)

        pipeline, seconds = name if name in front_end.config.pipelines else UNKNOWN_PIPELINE, perf_counter() - began
        front_end.metrics.add(("requests_total", pipeline, str(status)))
        front_end.metrics.observe(("request_duration_seconds", pipeline), seconds)
        level = logging.DEBUG if status in (200, 429, 503) else logging.INFO  # shedding load must stay cheap
        if log.isEnabledFor(level):
            fields = {"request_id": exchange.id.decode(), "pipeline": pipeline, "status": status}
            log.log(level, "request", extra=fields | {"ms": round(seconds * 1e3, 2)})

    async def _ask_app(self, exchange: HttpRequest) -> None:
        """Over ASGI. None of FastAPI's routes reads a body or sends a large one."""
        if not is_open_path(exchange.path):
            self._front_end.authorize(exchange)
        messages: list[Message] = []

        async def receive() -> Message:
            return {"type": "http.request"}

        async def send(message: Message) -> None:
            messages.append(message)

        request = {"method": exchange.method.decode(), "path": exchange.path, "query_string": exchange.query}
        await self.app({"type": "http", "headers": list(exchange.headers.items()), **request}, receive, send)
        start, *bodies = messages
        headers = b"".join(b"%b: %b\r\n" % pair for pair in start["headers"] if pair[0] != b"content-length")
        exchange.reply(start["status"], headers, b"".join(message["body"] for message in bodies))


def _refuse(exchange: HttpRequest, error: BaseException) -> int:
    if isinstance(error, asyncio.CancelledError):  # by the connection, or by uvicorn when the drain runs out of time
        error = exchange.interrupted or UnavailableError("the service stopped before this request was done")
    elif isinstance(error, MemoryError):
        error = UnavailableError("the front end ran out of memory; retry shortly")
    elif not isinstance(error, EvenstepError):
        log.error("request failed", exc_info=error, extra={"request_id": exchange.id.decode()})
        error = EvenstepError("internal error; the log has it under this reply's X-Request-ID")
    exchange.refuse(error)
    return error.status
