"""The Open Inference Protocol's routes for health and metadata, with Triton's for a model's config and the index."""

from collections.abc import Awaitable, Callable
from typing import Any

import numpy as np
from fastapi import APIRouter, Request

from evenstep.core.version import __version__
from evenstep.errors import UnknownPipelineError, quote
from evenstep.formats.inference import DATATYPES
from evenstep.frontend.front_end import FrontEnd
from evenstep.plan.config import Pipeline
from evenstep.plan.query import make_query
from evenstep.plan.samples import required_columns

_EXTENSIONS = ["binary_tensor_data", "parameters", "model_repository", "model_configuration"]
_CONFIG_TYPES = {"BYTES": "STRING"}


def check_version(pipeline: Pipeline, version: str) -> Pipeline:
    """In a path, 1 is whichever version is served, and a digest is that version alone."""
    if version not in ("1", pipeline.version):
        raise UnknownPipelineError(
            f"pipeline {quote(pipeline.name)} has no version {quote(version)}; it serves {pipeline.version}"
        )
    return pipeline


def inference_routes(front_end: FrontEnd, require_ready: Callable[[], Awaitable[object]]) -> APIRouter:
    router = APIRouter(
        prefix="/v2", tags=["Open Inference Protocol"], responses={404: {"description": "No such model"}}
    )

    @router.get("", summary="The server's metadata")
    async def server() -> dict[str, Any]:
        return {"name": "evenstep", "version": __version__, "extensions": _EXTENSIONS}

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

    def find(name: str, request: Request) -> Pipeline:
        return check_version(front_end.config.pipeline(name), request.path_params.get("version", "1"))

    @router.post("/repository/index", summary="Each pipeline's name, version and state")
    async def index() -> list[dict[str, str]]:
        worker = front_end.generation.worker
        state = "READY" if worker and worker.ready else "LOADING"
        versions = front_end.config.versions()
        return [{"name": name, "version": version, "state": state} for name, version in versions.items()]

    @router.get("/models/{name}", summary="A pipeline's tensors, with its default options")
    @router.get("/models/{name}/versions/{version}", include_in_schema=False)
    async def model(name: str, request: Request) -> dict[str, Any]:
        return _metadata(find(name, request))

    @router.get("/models/{name}/config", summary="The same, as Triton's model configuration")
    @router.get("/models/{name}/versions/{version}/config", include_in_schema=False)
    async def model_config(name: str, request: Request) -> dict[str, Any]:
        return _config(find(name, request))

    @router.get("/models/{name}/ready", summary="Whether a pipeline can answer")
    @router.get("/models/{name}/versions/{version}/ready", include_in_schema=False)
    async def model_ready(name: str, request: Request) -> dict[str, Any]:
        pipeline = find(name, request)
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
        "parameters": {"version": pipeline.version},
    }


def _config(pipeline: Pipeline) -> dict[str, Any]:
    def tensor(described: dict[str, Any]) -> dict[str, Any]:
        datatype = _CONFIG_TYPES.get(described["datatype"], described["datatype"])
        return {"name": described["name"], "data_type": f"TYPE_{datatype}", "dims": described["shape"]}

    metadata = _metadata(pipeline)
    return {
        "name": pipeline.name,
        "platform": metadata["platform"],
        "backend": metadata["platform"],
        "max_batch_size": 0,  # to Triton's clients: the tensors have no batch dimension
        "input": [tensor(each) | {"optional": each["name"] == "offsets"} for each in metadata["inputs"]],
        "output": list(map(tensor, metadata["outputs"])),
        "parameters": {"version": {"string_value": pipeline.version}},
    }
