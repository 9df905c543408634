"""The Open Inference Protocol's routes for health and metadata."""

from collections.abc import Awaitable, Callable
from typing import Any

import numpy as np
from fastapi import APIRouter

from evenstep.core.version import __version__
from evenstep.formats.inference import DATATYPES
from evenstep.frontend.front_end import FrontEnd
from evenstep.plan.config import Pipeline
from evenstep.plan.query import make_query
from evenstep.plan.samples import required_columns


def inference_routes(front_end: FrontEnd, require_ready: Callable[[], Awaitable[object]]) -> APIRouter:
    router = APIRouter(
        prefix="/v2", tags=["Open Inference Protocol"], responses={404: {"description": "No such model"}}
    )

    @router.get("", summary="The server's metadata")
    async def server() -> dict[str, Any]:
        return {"name": "evenstep", "version": __version__, "extensions": ["binary_tensor_data", "parameters"]}

    @router.get("/health/live", summary="As /healthz")
    async def live() -> dict[str, bool]:
        return {"live": True}

    @router.get("/health/ready", summary="As /readyz")
    async def ready() -> dict[str, bool]:
        await require_ready()
        return {"ready": True}

    @router.get("/models", summary="The pipelines' names")
    async def models() -> dict[str, list[str]]:
        return {"models": list(front_end.config.pipelines)}

    @router.get("/models/{name}", summary="A pipeline's tensors, with its default options")
    @router.get("/models/{name}/versions/1", include_in_schema=False)
    async def model(name: str) -> dict[str, Any]:
        return _metadata(front_end.config.pipeline(name))

    @router.get("/models/{name}/ready", summary="Whether a pipeline can answer")
    @router.get("/models/{name}/versions/1/ready", include_in_schema=False)
    async def model_ready(name: str) -> dict[str, Any]:
        pipeline = front_end.config.pipeline(name)
        await require_ready()
        return {"name": pipeline.name, "ready": True}

    return router


def _metadata(pipeline: Pipeline) -> dict[str, Any]:
    def tensor(name: str, dtype: type, *width: int) -> dict[str, Any]:
        return {"name": name, "datatype": DATATYPES[dtype], "shape": [-1, *width]}

    columns = required_columns(pipeline)
    dtypes = make_query(pipeline, {}).layout(columns).dtypes
    times = tensor("timestamps", np.int64)
    offsets = tensor("offsets", np.int64)
    values = tensor("values", np.float64, len(columns)) if len(columns) > 1 else tensor("values", np.float64)
    return {
        "name": pipeline.name,
        "versions": ["1"],
        "platform": "evenstep",
        "inputs": [times, values, offsets],
        "outputs": [times, offsets, *(tensor(name, dtype) for name, dtype in dtypes.items())],
    }
