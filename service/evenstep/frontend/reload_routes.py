"""The routes that reload: Evenstep's own, and those of Triton's model repository."""

import re
from typing import Any

import msgspec
from fastapi import APIRouter, Request

from evenstep.errors import InvalidInputError, MalformedBodyError, quote
from evenstep.frontend.openapi import problem_replies
from evenstep.frontend.reload_calls import ReloadCalls

is_reload_path = re.compile(r"/v1/reload|/v2/repository/models/[^/]+/(un)?load").fullmatch
_NO_TIMEOUT_MS = 2**31 - 1  # the supervisor bounds each step of a reload
_V2_ERRORS: dict[int | str, dict[str, Any]] = {"default": {"description": "An error, as for /v1/reload"}}


class _LoadRequest(msgspec.Struct):
    parameters: dict[str, msgspec.Raw] = {}


def reload_routes(calls: ReloadCalls) -> APIRouter:
    router = APIRouter(tags=["reloading"])

    async def reload_without_deadline(request: Request, pipeline: str = "") -> dict[str, Any]:
        request.scope["extensions"]["timeout"]["set_ms"](_NO_TIMEOUT_MS)
        return await calls.call(pipeline)

    @router.post(
        "/v1/reload", summary="Read the config and its model files again", responses=problem_replies(401, 403, 422, 503)
    )
    async def reload(request: Request) -> dict[str, Any]:
        return await reload_without_deadline(request)

    @router.post("/v2/repository/models/{name}/load", summary="Reload one pipeline", responses=_V2_ERRORS)
    async def load(name: str, request: Request) -> dict[str, Any]:
        try:
            asked = msgspec.json.decode(await request.body() or b"{}", type=_LoadRequest)
        except ValueError as error:
            raise MalformedBodyError(f"the body is not a load request: {error}") from None
        if parameter := next(iter(asked.parameters), None):
            detail = f"parameter {quote(parameter)}: a model is loaded from the service's own config and files alone"
            raise InvalidInputError(detail, code="inapplicable_option")
        return await reload_without_deadline(request, name)

    @router.post("/v2/repository/models/{name}/unload", include_in_schema=False)
    async def unload(name: str) -> None:
        raise InvalidInputError(f"to unload {quote(name)}, take it out of the config and reload", code="reload_failed")

    return router
