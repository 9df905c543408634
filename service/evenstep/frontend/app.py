"""The FastAPI application: every route but those that carry readings, which appear here only as descriptions."""

import asyncio
from functools import lru_cache
from typing import Any, NoReturn

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.openapi.utils import get_openapi
from prometheus_client import CONTENT_TYPE_LATEST
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException

from evenstep.core.version import __version__
from evenstep.errors import InvalidInputError, UnavailableError
from evenstep.frontend.docs_routes import docs_routes
from evenstep.frontend.front_end import FrontEnd
from evenstep.frontend.inference_routes import inference_routes
from evenstep.frontend.inspection import INSPECTION_ROUTES, add_inspection
from evenstep.frontend.openapi import add_pipelines, describe, problem_replies
from evenstep.frontend.reload_routes import reload_routes
from evenstep.frontend.stream_openapi import add_streams
from evenstep.frontend.stream_routes import is_stream_root, stream_routes
from evenstep.http.errors import HttpError
from evenstep.metrics.exposition import exposition
from evenstep.plan.config import Config
from evenstep.ui.routes import ui_routes

_LIMIT_SETTINGS = ("max_", "timeout_ms", "batch_timeout_ms")
_ROUTING_CODES = {404: "unknown_route", 405: "method_not_allowed"}


def build_app(front_end: FrontEnd) -> FastAPI:
    app = FastAPI(title="Evenstep", version=__version__, docs_url=None, redoc_url=None, redirect_slashes=False)
    settings = front_end.settings

    @app.exception_handler(Exception)
    @app.exception_handler(HTTPException)
    @app.exception_handler(RequestValidationError)
    async def raise_to_router(request: Request, error: Exception) -> NoReturn:
        """In place of FastAPI's own replies, so that every error has one form."""
        if isinstance(error, RequestValidationError):
            first = error.errors()[0]
            raise InvalidInputError(f"{'.'.join(map(str, first['loc']))}: {first['msg']}") from None
        if not isinstance(error, HTTPException):
            raise error
        if request.scope["path"].removeprefix("/v1/pipelines/") in front_end.config.pipelines:
            raise HttpError(405, "method_not_allowed", "a pipeline takes POST", {"Allow": "POST"})
        if request.scope["path"] in INSPECTION_ROUTES:
            raise HttpError(405, "method_not_allowed", "it takes POST, with a body", {"Allow": "POST"})
        if is_stream_root(request.scope["path"]) and error.status_code == 405:
            raise HttpError(405, "method_not_allowed", error.detail, {"Allow": "DELETE, GET, HEAD, POST, PUT"})
        code = _ROUTING_CODES.get(error.status_code, "malformed_body")
        headers = dict(error.headers or {})
        if "Allow" in headers:
            methods = set(headers["Allow"].split(", "))
            headers["Allow"] = ", ".join(sorted(methods | {"HEAD"} if "GET" in methods else methods))
        raise HttpError(error.status_code, code, error.detail, headers)

    @app.get("/healthz", summary="Whether the process is alive")
    async def healthz() -> dict[str, str]:
        return {"status": "ok"}

    @app.get("/readyz", summary="Whether the service is warm and able to answer", responses=problem_replies(503))
    async def readyz() -> dict[str, str]:
        if front_end.draining:
            raise UnavailableError("the service is draining", code="draining")
        front_end.generation.require_worker()
        if front_end.streams.is_starting:
            raise UnavailableError("the streams are being loaded", code="starting")
        return {"status": "ready"}

    @app.get("/metrics", summary="Prometheus metrics of every process", response_class=Response)
    async def metrics() -> Response:
        own, of_streams = await asyncio.gather(
            run_in_threadpool(exposition, front_end.metrics, front_end.config.versions()), front_end.streams.metrics()
        )
        return Response(own + of_streams, media_type=CONTENT_TYPE_LATEST)

    @app.get("/v1/info", summary="Version, device and limits", responses=problem_replies(401))
    async def info() -> dict[str, Any]:
        connection = front_end.generation.worker
        worker = connection.ready if connection else None
        return {
            "version": __version__,
            "device": worker.device if worker else None,
            "worker": {"pid": worker.pid if worker else None},
            "limits": {name: value for name, value in settings if name.startswith(_LIMIT_SETTINGS)},
        }

    @app.get("/v1/pipelines", summary="Each pipeline with its options", responses=problem_replies(401))
    async def list_pipelines() -> dict[str, Any]:
        return {"pipelines": [describe(pipeline) for pipeline in front_end.config.pipelines.values()]}

    app.include_router(inference_routes(front_end, readyz))
    app.include_router(reload_routes(front_end.reloads))
    app.include_router(stream_routes(front_end))
    app.include_router(docs_routes())
    if settings.ui:
        app.include_router(ui_routes())

    @lru_cache(maxsize=1)
    def openapi(config: Config) -> dict[str, Any]:
        document = add_inspection(get_openapi(title=app.title, version=app.version, routes=app.routes))
        return add_pipelines(add_streams(document), list(config.pipelines.values()), keyed=bool(settings.api_keys))

    app.openapi = lambda: openapi(front_end.config)  # type: ignore[method-assign]
    return app
