"""Every route but the hot one, which appears here only as its description."""

from functools import cache
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.openapi.utils import get_openapi
from prometheus_client import CONTENT_TYPE_LATEST
from starlette.exceptions import HTTPException

from evenstep.core.version import __version__
from evenstep.frontend.front_end import FrontEnd
from evenstep.frontend.model_routes import model_routes
from evenstep.frontend.openapi import add_pipelines, describe, problem_replies
from evenstep.http.request import problem

_LIMIT_SETTINGS = ("max_", "timeout_ms", "batch_timeout_ms")


def build_app(front_end: FrontEnd) -> FastAPI:
    app = FastAPI(title="Evenstep", version=__version__, redoc_url=None, redirect_slashes=False)
    settings, pipelines = front_end.settings, list(front_end.config.pipelines.values())

    @app.exception_handler(HTTPException)
    async def as_problem(request: Request, error: HTTPException) -> Response:
        status, detail, headers = error.status_code, error.detail, error.headers
        if request.scope["path"].removeprefix("/v1/pipelines/") in front_end.config.pipelines:
            status, detail, headers = 405, "a pipeline takes POST", {"Allow": "POST"}
        kind, body = problem(request.scope["path"], status, detail)
        return Response(body, status, headers, kind)

    @app.get("/healthz", summary="Whether the process is alive")
    async def healthz() -> dict[str, str]:
        return {"status": "ok"}

    @app.get("/readyz", summary="Whether the service is warm and able to answer", responses=problem_replies(503))
    async def readyz() -> dict[str, str]:
        if front_end.draining or front_end.link.worker is None:
            raise HTTPException(
                503, "draining" if front_end.draining else "the worker is starting", {"Retry-After": "1"}
            )
        return {"status": "ready"}

    @app.get("/metrics", summary="Prometheus metrics of every process", response_class=Response)
    def metrics() -> Response:
        return Response(front_end.metrics.exposition(), media_type=CONTENT_TYPE_LATEST)

    @app.get("/v1/info", summary="Version, device and limits", responses=problem_replies(401))
    async def info() -> dict[str, Any]:
        worker = front_end.link.worker
        return {
            "version": __version__,
            "device": worker.device if worker else None,
            "worker": {"pid": worker.pid if worker else None},
            "limits": {name: value for name, value in settings if name.startswith(_LIMIT_SETTINGS)},
        }

    @app.get("/v1/pipelines", summary="Each pipeline with its options", responses=problem_replies(401))
    async def list_pipelines() -> dict[str, Any]:
        return {"pipelines": [describe(pipeline) for pipeline in pipelines]}

    app.include_router(model_routes(front_end.config, readyz))

    @cache
    def openapi() -> dict[str, Any]:
        document = get_openapi(title=app.title, version=app.version, routes=app.routes)
        return add_pipelines(document, pipelines, keyed=bool(settings.api_keys))

    app.openapi = openapi  # type: ignore[method-assign]
    return app
