"""`POST /v1/inspect` and `/v1/readings`: how a body is understood, by the code that would read it for a pipeline."""

from collections import Counter
from collections.abc import Awaitable, Callable
from functools import partial
from itertools import islice, pairwise
from typing import Any

import numpy as np
import orjson

from evenstep.core.auto_step import find_steps
from evenstep.core.grid import plan_grid
from evenstep.core.instants import rfc3339
from evenstep.core.limits import Limits
from evenstep.core.names import Names
from evenstep.core.readings import Faults, Readings
from evenstep.core.table import Result, Table
from evenstep.errors import InvalidInputError
from evenstep.formats.body_table import BodyTable
from evenstep.formats.checkpoints import with_checkpoints
from evenstep.formats.columns import Column, cell
from evenstep.formats.json_series import read_entries
from evenstep.formats.media import BodyFormat, Media, decode, parse
from evenstep.formats.roles import covariate_columns
from evenstep.frontend.context import RequestContext
from evenstep.frontend.offload import on_thread
from evenstep.frontend.openapi import Schema, pipeline_operation
from evenstep.frontend.table_codec import CONTENT_TYPES, formats, parse_query_string, table_reply
from evenstep.plan.config import Pipeline
from evenstep.plan.job import Job, plan_job
from evenstep.plan.query import Query, cached_query

Document = dict[str, Any]

_HEAD_ROWS = 5
_LONGEST_HEAD_TEXT = 40
_MOST_ERRORS = 100
_SERIES_PER_PIECE = 4096


async def _inspect(context: RequestContext) -> None:
    query, form, _, body = await _read_request(context)
    reply = await on_thread(context.reservation, _inspection, body, form, query, context.front_end.limits)
    context.request.respond(200, CONTENT_TYPES[Media.JSON], reply)
    await context.request.drain()


async def _readings(context: RequestContext) -> None:
    query, form, media, body = await _read_request(context)
    options = query.options
    faults = Faults(options.on_error == "skip")
    readings = await on_thread(context.reservation, decode, body, form, options, context.front_end.limits, faults)
    result = _as_result(readings, faults)
    reply = await on_thread(context.reservation, table_reply, result, readings.ignored, media, options.time_format)
    await context.stream(reply)
    await context.request.drain()


async def _read_request(context: RequestContext) -> tuple[Query, BodyFormat, Media, bytes]:
    asked = parse_query_string(context.request.query)
    query = cached_query(context.generation.config.pipeline(asked.pop("pipeline", "preprocess")), asked)
    header = context.request.headers.get
    form, media = formats(header(b"content-type", b""), header(b"content-encoding", b""), header(b"accept", b""))
    body = await context.read_body()
    context.apply_deadline(query)
    return query, form, media, body


def _inspection(body: bytes, form: BodyFormat, query: Query, limits: Limits) -> bytes:
    """A refusal comes with all that was found before it, such as the columns from which to choose an id."""
    options = query.options
    faults = Faults(options.on_error == "skip")
    parsed = parse(body, form, options, limits, faults)
    if isinstance(parsed, BodyTable):
        columns = parsed.columns
    else:
        columns = {name: column for entry in with_checkpoints(parsed) for name, column in entry.columns.items()}
    found: Document = {
        "is_table": isinstance(parsed, BodyTable),
        "columns": [{"name": name, "head": _head(columns[name])} for name in with_checkpoints(columns)],
    }
    try:
        if isinstance(parsed, BodyTable):
            readings, roles = parsed.read_with_roles(options, faults)
            found |= {"id_column": roles.ids, "time_column": roles.time}
        else:
            readings = read_entries(parsed, options, limits, faults)
        found |= {"value_columns": readings.columns, "ignored_columns": readings.ignored}
        found["covariates"] = covariate_columns(Names(readings.columns), options)
        found |= _grids(plan_job(readings, query, limits, faults))
    except InvalidInputError as error:
        return orjson.dumps(found | {"refusal": {"status": error.status, **error.fields()}})
    errors = [{"id": name, **error.fields()} for name, error in islice(faults.errors.items(), _MOST_ERRORS)]
    return orjson.dumps(found | {"skipped_series": len(faults.errors), "errors": errors, "refusal": None})


def _head(column: Column) -> list[str]:
    values = (cell(column, row) for row in range(min(len(column), _HEAD_ROWS)))
    return ["" if value is None else str(value)[:_LONGEST_HEAD_TEXT] for value in values]


def _grids(job: Job) -> Document:
    summary = job.summary
    grid = job.grid
    if job.windows:  # its grid is then that of each window
        spec = job.query.grid
        grid = plan_grid(summary, spec, None if spec.step else find_steps(job.readings, summary, spec))
    has_rows = summary.counts > 0
    return {
        "rows": int(summary.counts.sum()),
        "series": len(summary.ids),
        "first": rfc3339(int(summary.first[has_rows].min())) if has_rows.any() else None,
        "last": rfc3339(int(summary.last[has_rows].max())) if has_rows.any() else None,
        "tz": job.query.options.zone,
        "steps": dict(Counter(grid.step_names(slice(None))).most_common()),
        "cells": int(grid.cells.sum()),
    }


def _as_result(readings: Readings, faults: Faults) -> Result:
    def piece(first: int, stop: int) -> Table:
        offsets = readings.offsets[first : stop + 1]
        rows = slice(offsets[0], offsets[-1])
        values = (np.where(np.isfinite(column[rows]), column[rows], np.nan) for column in readings.values)
        columns = dict(zip(readings.columns, values, strict=True))
        times = np.ascontiguousarray(readings.times[rows])
        return Table(readings.ids[first:stop], [""] * (stop - first), offsets - offsets[0], times, columns)

    for name in {"id", "timestamp"}.intersection(readings.columns):
        detail = f"the reply would have two columns named {name!r}"
        raise InvalidInputError(detail, code="duplicate_column", column=name)
    bounds = [*range(0, len(readings.ids), _SERIES_PER_PIECE), len(readings.ids)]
    pieces: list[Callable[[], Table]] = [partial(piece, *each) for each in pairwise(bounds)]
    dtypes: dict[str, type] = dict.fromkeys(readings.columns, np.float64)
    return Result(dtypes, len(readings.times), pieces, faults.errors if faults.skip else None)


def add_inspection(document: Schema) -> Schema:
    """Describes these routes in the OpenAPI document."""
    schema = {"type": "string", "default": "preprocess"}
    pipeline = {"name": "pipeline", "in": "query", "description": "Whose options apply.", "schema": schema}
    inspection = {"description": "What was found, and any refusal", "content": {Media.JSON: {"schema": {}}}}
    for name, summary, own in (
        ("inspect", "How a body is understood: its columns' roles, its series and their steps", {"200": inspection}),
        ("readings", "A body's readings as they were understood, before any grid", {}),
    ):
        operation = pipeline_operation(Pipeline("preprocess"))
        operation["parameters"].insert(0, pipeline)
        operation["responses"] |= own | {"404": operation["responses"]["422"] | {"description": "No such pipeline"}}
        document["paths"][f"/v1/{name}"] = {"post": operation | {"operationId": name, "summary": summary}}
    return document


INSPECTION_ROUTES: dict[str, Callable[[RequestContext], Awaitable[None]]] = {
    "/v1/inspect": _inspect,
    "/v1/readings": _readings,
}
