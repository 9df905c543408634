"""The routes that create, describe and delete streams."""

import re
from typing import Annotated, Any

from fastapi import APIRouter, Query, Request, Response

from evenstep.errors import InvalidInputError, quote
from evenstep.frontend.front_end import FrontEnd
from evenstep.frontend.openapi import problem_replies
from evenstep.frontend.table_codec import parse_query_string
from evenstep.streams.calls import Create, Delete, Describe, ListSeries, ListStreams

is_stream_root = re.compile(r"/v1/streams/[^/]+").fullmatch

_READING = problem_replies(401, 404, 422, 500, 503)
_CHANGING = problem_replies(401, 403, 404, 409, 422, 500, 503, 507)


def stream_routes(front_end: FrontEnd) -> APIRouter:
    router = APIRouter(prefix="/v1/streams", tags=["streams"])
    call = front_end.streams.call

    @router.get("", summary="Every stream", responses=problem_replies(401, 503))
    async def list_streams() -> dict[str, Any]:
        return await call(ListStreams())

    @router.put("/{name}", summary="Create a stream", responses=_CHANGING | {201: {"description": "It is new"}})
    async def create_stream(name: str, request: Request, response: Response) -> dict[str, Any]:
        if await request.body():
            raise InvalidInputError("a stream's options go in the query string, and its readings in a POST")
        is_new, description = await call(Create(name, parse_query_string(request.scope["query_string"])))
        response.status_code = 201 if is_new else 200
        return description

    @router.get("/{name}", summary="A stream's options and size", responses=_READING)
    async def describe_stream(name: str) -> dict[str, Any]:
        return await call(Describe(name))

    @router.delete("/{name}", summary="Delete a stream, or some of its series", status_code=204, responses=_CHANGING)
    async def delete_stream(
        name: str, request: Request, ids: Annotated[list[str], Query(alias="id", default_factory=list)]
    ) -> None:
        for option in request.query_params.keys() - {"id"}:  # a misspelt `id` must not delete everything
            detail = (
                f"option {quote(option)}: unknown name; give id to delete a series, or nothing to delete the stream"
            )
            raise InvalidInputError(detail, code="unknown_option", option=option)
        await call(Delete(name, ids))

    @router.get("/{name}/series", summary="A page of a stream's series, in order of id", responses=_READING)
    async def list_series(
        name: str,
        search: Annotated[str, Query(description="Only ids that hold this text, in any letter case.")] = "",
        after: Annotated[str | None, Query(description="The `next` of the page before.")] = None,
        limit: Annotated[int, Query(ge=1, le=10_000)] = 1000,
    ) -> dict[str, Any]:
        return await call(ListSeries(name, search, after, limit))

    return router
