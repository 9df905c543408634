"""Routing. Pipelines are run from here, because FastAPI's routing would halve their rate. It serves the rest."""

import asyncio
import logging
import re
from collections.abc import Callable
from time import perf_counter

from evenstep.frontend.app import build_app
from evenstep.frontend.auth import ApiKeys, check_origin
from evenstep.frontend.context import RequestContext
from evenstep.frontend.cors import Cors
from evenstep.frontend.front_end import FrontEnd
from evenstep.frontend.inference_codec import InferenceCodec
from evenstep.frontend.inference_routes import check_version
from evenstep.frontend.inspection import INSPECTION_ROUTES
from evenstep.frontend.pipeline_request import Codec, run_pipeline_request
from evenstep.frontend.problems import send_problem
from evenstep.frontend.reload_routes import is_reload_path
from evenstep.frontend.stream_requests import STREAMS_PREFIX, find_stream_route
from evenstep.frontend.table_codec import TableCodec
from evenstep.http.asgi import run_asgi
from evenstep.http.request import HttpRequest
from evenstep.metrics.shared import STREAMS_PIPELINE, UNKNOWN_PIPELINE
from evenstep.plan.config import Pipeline

log = logging.getLogger(__name__)

_PIPELINES_PREFIX = "/v1/pipelines/"
_match_infer_path = re.compile(r"/v2/models/([^/]+)(?:/versions/([^/]+))?/infer").fullmatch
_STREAMS = Pipeline(STREAMS_PIPELINE)
_UNCOUNTED = Pipeline(UNKNOWN_PIPELINE)  # whose stages have no metric
_SHEDDING_STATUSES = (429, 503)


class Router:
    """The HTTP server's handler: it checks the key, chooses the route, and answers whatever that raises."""

    def __init__(self, front_end: FrontEnd) -> None:
        self._front_end = front_end
        self._keys = ApiKeys(front_end.settings.api_keys, front_end.settings.admin_keys)
        origins = front_end.settings.cors_origins
        self._cors = Cors(origins) if origins else None
        self.app = build_app(front_end)

    async def handle(self, request: HttpRequest) -> None:
        request.set_timeout(self._front_end.settings.timeout_ms)
        if self._cors:
            self._cors.add_headers(request)
        if request.parse_error:
            _log_request(request, *send_problem(request, request.parse_error), 0.0)
        elif request.method == b"POST" and request.path.startswith(_PIPELINES_PREFIX):
            await self._run_pipeline(request, request.path.removeprefix(_PIPELINES_PREFIX), TableCodec)
        elif request.method == b"POST" and (match := _match_infer_path(request.path)):
            await self._run_pipeline(request, match[1], InferenceCodec, match[2])
        elif self._cors and self._cors.answer_preflight(request):
            _log_request(request, 204, None, 0.0)
        elif request.path.startswith(STREAMS_PREFIX):
            await self._run_stream_route(request)
        elif request.method == b"POST" and request.path in INSPECTION_ROUTES:
            await self._run_inspection(request)
        else:
            await self._run_app(request, is_admin=request.method == b"POST" and bool(is_reload_path(request.path)))

    async def _run_pipeline(
        self, request: HttpRequest, name: str, codec: Callable[[RequestContext], Codec], version: str | None = None
    ) -> None:
        front_end = self._front_end
        generation = front_end.generation
        began_s = perf_counter()
        status = 200
        code = None
        try:
            self._keys.check(request)
            pipeline = generation.config.pipeline(name)
            if version:
                check_version(pipeline, version)
            request.added_headers += generation.version_headers[name]
            with RequestContext(front_end, request, pipeline) as context:
                await run_pipeline_request(context, codec(context))
        except (Exception, asyncio.CancelledError) as error:
            status, code = send_problem(request, error)

        seconds = perf_counter() - began_s
        metrics = front_end.metrics.pipeline(name)
        metrics.add(("requests_total", str(status)))
        metrics.observe(("request_duration_seconds",), seconds)
        if log.isEnabledFor(_log_level(status)):
            known = generation.config.pipelines.get(name)
            fields = {"pipeline": name, "version": known.version} if known else {"pipeline": UNKNOWN_PIPELINE}
            _log_request(request, status, code, seconds, **fields)

    async def _run_stream_route(self, request: HttpRequest) -> None:
        """Those that carry readings or rows are run from here, within the same limits as a pipeline's."""
        name, route = find_stream_route(request)
        if route is None:
            await self._run_app(request, is_admin=request.method in (b"PUT", b"DELETE"))
            return
        began_s = perf_counter()
        code = None
        try:
            self._keys.check(request)
            if request.method == b"POST":
                check_origin(request, self._cors)
            with RequestContext(self._front_end, request, _STREAMS) as context:
                status = await route(context, name)
        except (Exception, asyncio.CancelledError) as error:
            status, code = send_problem(request, error)

        seconds = perf_counter() - began_s
        metrics = self._front_end.metrics.pipeline(STREAMS_PIPELINE)
        metrics.add(("requests_total", str(status)))
        metrics.observe(("request_duration_seconds",), seconds)
        _log_request(request, status, code, seconds, pipeline=STREAMS_PIPELINE)

    async def _run_inspection(self, request: HttpRequest) -> None:
        """It has a pipeline request's limits, but runs no pipeline, so it counts in none's metrics."""
        began_s = perf_counter()
        status = 200
        code = None
        try:
            self._keys.check(request)
            with RequestContext(self._front_end, request, _UNCOUNTED) as context:
                await INSPECTION_ROUTES[request.path](context)
        except (Exception, asyncio.CancelledError) as error:
            status, code = send_problem(request, error)
        _log_request(request, status, code, perf_counter() - began_s)

    async def _run_app(self, request: HttpRequest, *, is_admin: bool = False) -> None:
        """`is_admin` is for a request that creates, deletes or reloads."""
        began_s = perf_counter()
        code = None
        try:
            if is_admin:
                self._keys.check_admin(request)
                check_origin(request, self._cors)
            else:
                self._keys.check(request)
            status = await run_asgi(self.app, request, self._front_end.limits.check_size)
        except (Exception, asyncio.CancelledError) as error:
            status, code = send_problem(request, error)
        _log_request(request, status, code, perf_counter() - began_s)


def _log_level(status: int) -> int:
    """A refusal is logged by default, unless it sheds load, which must stay cheap."""
    return logging.DEBUG if status < 400 or status in _SHEDDING_STATUSES else logging.INFO


def _log_request(request: HttpRequest, status: int, code: str | None, seconds: float, **fields: str) -> None:
    """The path is left out, since it may hold a user's values."""
    outcome = {"status": status, "code": code, "ms": round(seconds * 1e3, 2)}
    log.log(_log_level(status), "request", extra={"request_id": request.id.decode()} | fields | outcome)
