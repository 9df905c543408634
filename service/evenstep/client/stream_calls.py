"""A stream's operations: each is one request or a few, and does no I/O."""

from collections.abc import Iterable, Mapping
from typing import Any, TypeAlias

import orjson
import pyarrow as pa

from evenstep.client.remote import Operation, Remote, Request, Skipped, query_of, table_of
from evenstep.errors import InvalidInputError
from evenstep.formats.media import Media
from evenstep.streams.definition import check_name

Ids: TypeAlias = str | int | Iterable[str | int] | None

_JSON: dict[str, str] = {"Accept": Media.JSON}


def stream_path(name: str) -> str:
    check_name(name)
    return f"/v1/streams/{name}"


def open_stream(remote: Remote, name: str, options: Mapping[str, Any]) -> Operation[dict[str, Any]]:
    """Return its description. With options it is created, unless it exists with the same ones."""
    params = query_of(without_nones(options))
    reply = yield from remote.fetch(Request("PUT" if params else "GET", stream_path(name), _JSON, params))
    return dict(orjson.loads(reply))


def read_table(remote: Remote, path: str, ids: Ids, options: Mapping[str, Any]) -> Operation[tuple[pa.Table, Skipped]]:
    params = query_of(without_nones(options)) | _id_params(ids)
    return table_of((yield from remote.fetch(Request("GET", path, {"Accept": Media.ARROW}, params))))


def list_series(remote: Remote, path: str, search: str | None) -> Operation[list[dict[str, Any]]]:
    series = []
    after = None
    while True:
        params = query_of(without_nones({"search": search, "after": after, "limit": 1000}))
        page = orjson.loads((yield from remote.fetch(Request("GET", f"{path}/series", _JSON, params))))
        series += page["series"]
        if (after := page["next"]) is None:
            return series


def delete(remote: Remote, path: str, ids: Ids) -> Operation[None]:
    yield from remote.send(Request("DELETE", path, _JSON, _id_params(ids)))


def without_nones(options: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}


def _id_params(ids: Ids) -> dict[str, Any]:
    if ids is None:
        return {}
    listed = list(ids) if isinstance(ids, Iterable) and not isinstance(ids, str) else [ids]
    if not listed:  # with no `id`, the request would mean every series
        raise InvalidInputError("option 'id': the list is empty", code="invalid_option", option="id")
    return {"id": [str(each) for each in listed]}
