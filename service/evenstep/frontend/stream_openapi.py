"""Describing the routes of streams that FastAPI does not serve, and the options of one that it does."""

from collections.abc import Iterable

from evenstep.frontend.openapi import Schema, option_schemas, pipeline_operation, problem_replies
from evenstep.plan.config import Pipeline
from evenstep.streams.definition import APPEND_OPTIONS, StreamOptions

_TEXT: Schema = {"type": "string"}
_SWITCH: Schema = {"type": "boolean", "default": False}
_IDS: Schema = {"type": "array", "items": _TEXT, "description": "Only these series. Repeat it for several."}
_STREAM_OWN = ("step", "tz", "agg", "fill", "features", "threshold", "direction", "min_change", "season")
_FAILURES = 400, 401, 403, 404, 408, 413, 415, 422, 429, 500, 503, 504, 507


def add_streams(document: Schema) -> Schema:
    paths = document["paths"]
    root = "/v1/streams/{name}"
    pipeline = pipeline_operation(Pipeline("stream"))
    table = {"200": pipeline["responses"]["200"]}
    own = {
        name: schema.get("anyOf", [schema])[0] | {"description": schema["description"]}
        for name, schema in StreamOptions.model_json_schema()["properties"].items()
    }
    paths[root]["put"]["parameters"] += _parameters(own | _options(_STREAM_OWN))
    paths[root]["put"]["description"] = "It also takes the other options of its pipeline."

    close = _SWITCH | {"description": "Also close the cells that these readings touch."}
    local_zone = _TEXT | {"description": "The sender has itself converted these times from local ones in this zone."}
    summary = "Append readings, and get the rows of the cells that they close"
    options = {"close": close, "local_zone": local_zone} | _options(sorted(APPEND_OPTIONS))
    paths[root]["post"] = _operation("append", summary, options, table)
    paths[root]["post"]["requestBody"] = pipeline["requestBody"]

    options = {
        "id": _IDS,
        "open": _SWITCH | {"description": "Only those that last."},
        "limit": {"type": "integer", "minimum": 1, "description": "Only so many, those that started last."},
        **_options(["since", "time_format"]),
    }
    paths[f"{root}/events"] = {"get": _operation("list_events", "A stream's events", options, table)}

    run = _operation(
        "run_on_stream", "Run a pipeline, with its usual options, on the kept history", {"id": _IDS}, table
    )
    run["parameters"].insert(1, {"name": "pipeline", "in": "path", "required": True, "schema": _TEXT})
    paths[f"{root}/pipelines/{{pipeline}}"] = {"get": run}

    text = {"200": {"description": "Prometheus' text format", "content": {"text/plain": {"schema": _TEXT}}}}
    paths[f"{root}/metrics"] = {"get": _operation("scrape_stream", "Each series' latest score and band", {}, text)}

    for path, name, summary, media in (
        ("api/v1/write", "remote_write", "Append by Prometheus remote write", "application/x-protobuf"),
        ("api/v2/write", "line_protocol", "Append by InfluxDB line protocol", "text/plain"),
    ):
        write = _operation(name, summary, {}, {"204": {"description": "The readings are on disk"}})
        paths[f"{root}/{path}"] = {"post": write | {"requestBody": {"content": {media: {"schema": _TEXT}}}}}
    return document


def _options(names: Iterable[str]) -> dict[str, Schema]:
    """Without defaults, since the stream's own options are those."""
    return {name: {key: value for key, value in option_schemas()[name].items() if key != "default"} for name in names}


def _parameters(options: dict[str, Schema]) -> list[Schema]:
    return [
        {"name": name, "in": "query", "description": schema["description"], "schema": schema}
        for name, schema in options.items()
    ]


def _operation(name: str, summary: str, options: dict[str, Schema], responses: Schema) -> Schema:
    stream = {"name": "name", "in": "path", "required": True, "schema": _TEXT}
    return {
        "operationId": name,
        "summary": summary,
        "tags": ["streams"],
        "parameters": [stream, *_parameters(options)],
        "responses": responses | problem_replies(*_FAILURES),
    }
