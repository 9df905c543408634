"""Describing pipelines, for `/v1/pipelines` and the OpenAPI document."""

from functools import cache
from typing import Any

from evenstep.core.options import Options
from evenstep.formats.media import Media
from evenstep.frontend.auth import OPEN_PATHS
from evenstep.frontend.problems import PROBLEM_TYPE
from evenstep.models.specs import KINDS
from evenstep.plan.config import Pipeline
from evenstep.plan.samples import required_columns

Schema = dict[str, Any]

_STATUSES = {
    400: "The body is not the format that it claims",
    401: "No valid key",
    403: "The key or the page's origin may not change this",
    404: "No such stream, series or pipeline",
    408: "The body arrived too slowly",
    409: "The stream exists with other options, or the config declares it",
    413: "The body is too large",
    415: "Unknown content type or encoding",
    422: "Bad data, a bad option or too many cells",
    429: "The queue is full",
    500: "The model failed on this request",
    503: "Starting, stopping, short of a resource, or the worker was lost",
    504: "The deadline passed",
    507: "The data folder's disk is full",
}
_PIPELINE_STATUSES = [status for status in _STATUSES if status not in (403, 404, 409, 507)]
_TEXT = {"type": "string"}
_BINARY = {"type": "string", "format": "binary"}
_CAUSE: Schema = {
    "code": _TEXT | {"description": "A stable word for the cause, such as too_many_cells"},
    "series": _TEXT,
    "row": {"type": "integer"},
    "column": _TEXT,
    "option": _TEXT,
}


def _list_of(*types: str) -> Schema:
    return {"type": "array", "items": {"type": list(types)}}


def _object(required: list[str], **properties: Schema) -> Schema:
    return {"type": "object", "required": required, "properties": properties}


def _reference(name: str) -> Schema:
    return {"$ref": f"#/components/schemas/{name}"}


_SCHEMAS = {
    "Series": _object(
        ["timestamps", "values"],
        id=_TEXT,
        timestamps=_list_of("string", "number"),
        values={
            "anyOf": [
                _list_of("number", "null"),
                {"type": "object", "additionalProperties": _list_of("number", "null")},
            ]
        },
    ),
    "Request": {
        "anyOf": [
            _object(["series"], series={"type": "array", "items": _reference("Series")}),
            _reference("Series"),
            {"type": "array", "items": {"type": "object"}, "description": "Row objects, or a Prometheus result list"},
            _object(["status", "data"], status=_TEXT, data={"type": "object"}) | {"description": "A Prometheus reply"},
        ]
    },
    "Result": _object(
        ["id", "step", "timestamps", "columns"],
        id=_TEXT,
        step=_TEXT,
        timestamps=_list_of("string", "number"),
        columns={"type": "object", "additionalProperties": _list_of("number", "boolean", "string", "null")},
    ),
    "Reply": _object(
        ["series"],
        series={"type": "array", "items": _reference("Result")},
        errors={"type": "array", "items": _object(["id", "detail", "code"], id=_TEXT, detail=_TEXT, **_CAUSE)},
    ),
    "Problem": _object(
        ["title", "status", "detail", "code"],
        type=_TEXT,
        title=_TEXT,
        status={"type": "integer"},
        detail=_TEXT,
        **_CAUSE,
    ),
}


def problem_replies(*statuses: int) -> dict[int | str, Schema]:
    content = {PROBLEM_TYPE: {"schema": _reference("Problem")}}
    return {str(status): {"description": _STATUSES[status], "content": content} for status in statuses}


@cache
def option_schemas() -> dict[str, Schema]:
    """As they are written in a query string, where nothing is null."""
    schemas = {}
    for name, schema in Options.model_json_schema()["properties"].items():
        default = "auto" if name == "step" else schema.get("default")
        own = schema["anyOf"][0] if "anyOf" in schema else schema
        schemas[name] = {key: value for key, value in own.items() if key not in ("title", "default")}
        schemas[name] |= {"description": schema["description"]} | (
            {} if default in (None, []) else {"default": default}
        )
    return schemas


def describe(pipeline: Pipeline) -> Schema:
    options = {name: dict(option_schemas()[name]) for name in pipeline.option_names()}
    for name, default in (pipeline.model.defaults if pipeline.model else {}).items():
        options[name] |= {} if default is None else {"default": default}
    if "backtest" in options:
        options["only"] |= {"enum": ["scores"], "description": "Return a row of errors for each series' back-test."}
    elif "only" in options and "explain" in options:  # events are made from reasons
        options["only"] |= {"enum": ["anomalies", "events"], "description": "Return only flagged rows, or events."}
    elif "only" in options:
        options["only"] |= {"enum": ["anomalies"], "description": "Return only flagged rows."}
    for name, value in pipeline.options.items():
        options[name] = {"description": options[name]["description"], "fixed": value}
    return {
        "name": pipeline.name,
        "description": pipeline.description,
        "model": next((kind for kind, spec in KINDS.items() if type(pipeline.model) is spec), None),
        "version": pipeline.version,
        "options": options,
    }


def _examples(pipeline: Pipeline) -> tuple[Schema, str]:
    times = [f"2026-01-01T10:{minute:02}:00Z" for minute in (0, 1, 2, 5, 6, 7)]
    readings = [12, 13, 12.5, 15, 14, 16]
    names = required_columns(pipeline)
    values = readings if names == ("value",) else dict.fromkeys(names, readings)
    rows = [",".join(["pump-1", time, *[str(value)] * len(names)]) for time, value in zip(times, readings, strict=True)]
    csv = "\n".join([",".join(["id", "timestamp", *names]), *rows, ""])
    return {"series": [{"id": "pump-1", "timestamps": times, "values": values}]}, csv


def pipeline_operation(pipeline: Pipeline) -> Schema:
    options = {name: schema for name, schema in describe(pipeline)["options"].items() if "fixed" not in schema}
    json_example, csv_example = _examples(pipeline)
    tables: dict[Media, Schema] = {
        Media.CSV: {"schema": _TEXT},
        Media.ARROW: {"schema": _BINARY},
        Media.PARQUET: {"schema": _BINARY},
    }
    bodies: dict[Media, Schema] = {
        Media.JSON: {"schema": _reference("Request"), "example": json_example},
        Media.NDJSON: {"schema": _TEXT},
    }
    bodies |= tables | {Media.CSV: {"schema": _TEXT, "example": csv_example}, Media.XLSX: {"schema": _BINARY}}
    replies = {Media.JSON: {"schema": _reference("Reply")}} | tables
    return {
        "operationId": f"run_{pipeline.name}",
        "summary": pipeline.description or pipeline.name,
        "tags": ["pipelines"],
        "parameters": [
            {"name": name, "in": "query", "description": schema.pop("description"), "schema": schema}
            for name, schema in options.items()
        ],
        "requestBody": {"required": True, "content": bodies},
        "responses": {"200": {"description": "One long table", "content": replies}}
        | problem_replies(*_PIPELINE_STATUSES),
    }


def _inference(pipelines: list[Pipeline]) -> Schema:
    tensor = _object(["name", "shape", "datatype"], name=_TEXT, shape=_list_of("integer"), datatype=_TEXT)
    tensors = {"type": "array", "items": tensor}
    inputs = [
        {"name": "timestamps", "shape": [2], "datatype": "INT64", "data": [1767261600, 1767261780]},
        {"name": "values", "shape": [2], "datatype": "FP64", "data": [12, 15]},
    ]
    body = {
        "schema": _object(["inputs"], inputs=tensors, parameters={"type": "object"}),
        "example": {"inputs": inputs, "parameters": {"step": "1min"}},
    }
    reply = {Media.JSON: {"schema": _object(["outputs"], outputs=tensors)}, "application/octet-stream": {}}
    error = {Media.JSON: {"schema": _object(["error", "code"], error=_TEXT, **_CAUSE)}}
    names = {"type": "string", "enum": [pipeline.name for pipeline in pipelines]}
    return {
        "operationId": "infer",
        "summary": "Run a pipeline on tensors",
        "tags": ["Open Inference Protocol"],
        "parameters": [{"name": "name", "in": "path", "required": True, "schema": names}],
        "requestBody": {"required": True, "content": {Media.JSON: body}},
        "responses": {
            "200": {"description": "Times, offsets and each column", "content": reply},
            "default": {"description": "An error, with the status that it has on /v1", "content": error},
        },
    }


def add_pipelines(document: Schema, pipelines: list[Pipeline], *, keyed: bool) -> Schema:
    paths = {f"/v1/pipelines/{pipeline.name}": {"post": pipeline_operation(pipeline)} for pipeline in pipelines}
    document["paths"] = paths | document["paths"] | {"/v2/models/{name}/infer": {"post": _inference(pipelines)}}
    document.setdefault("components", {}).setdefault("schemas", {}).update(_SCHEMAS)
    if keyed:
        document["components"]["securitySchemes"] = {"key": {"type": "http", "scheme": "bearer"}}
        guarded = (item for path, item in document["paths"].items() if path not in OPEN_PATHS)
        for operation in (each for item in guarded for each in item.values()):
            operation["security"] = [{"key": []}]
    return document
