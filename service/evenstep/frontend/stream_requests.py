"""The routes of a stream that carry readings or rows: appends, its events, its scrape, and pipelines on its history."""

import asyncio
import gzip
import re
from collections.abc import Awaitable, Callable
from dataclasses import replace
from functools import partial
from typing import Annotated, Any
from urllib.parse import parse_qsl, unquote, urlencode

from pydantic import Field, TypeAdapter

from evenstep.core.batch import OutputBuffer
from evenstep.core.names import Names
from evenstep.core.options import Options
from evenstep.core.readings import Faults, Readings
from evenstep.core.table import Result
from evenstep.core.zones import zone_name
from evenstep.errors import InvalidInputError, quote, suggestion
from evenstep.formats.accept import accepts_gzip
from evenstep.formats.hidden_series import require_settled_id
from evenstep.formats.media import Media, reply_media
from evenstep.frontend.context import AnyJob, Reply, RequestContext
from evenstep.frontend.offload import on_thread
from evenstep.frontend.pipeline_request import run_pipeline_request
from evenstep.frontend.stream_writes import line_protocol, remote_write
from evenstep.frontend.table_codec import TableCodec, parse_query_string, table_reply
from evenstep.http.errors import HttpError
from evenstep.http.request import HttpRequest
from evenstep.plan.config import Pipeline
from evenstep.plan.job import Job
from evenstep.plan.query import Query, cached_query
from evenstep.streams.calls import Append, GetOptions, ListEvents, ReadHistory, Rows, ScrapeStream, Settled
from evenstep.streams.definition import APPEND_OPTIONS, REPLY_OPTIONS, check_name
from evenstep.streams.exposition import CONTENT_TYPE

STREAMS_PREFIX = "/v1/streams/"
EVENT_OPTIONS = ("since", "id", "open", "limit", "time_format", "tz")
Route = Callable[[RequestContext, str], Awaitable[int]]
"""Answers a request on the stream of this name, and gives the status."""

_GRID_OPTIONS = ("step", "tz", "origin", "snap", "agg")
_MOST_VALUES_ENCODED_ON_THE_LOOP = 2**13
_SWITCH = TypeAdapter(bool)
_LIMIT: TypeAdapter[int | None] = TypeAdapter(Annotated[int | None, Field(ge=1, lt=2**62)])
_TIMES_ONLY = Pipeline("events")
_match_pipeline_path = re.compile(r"/pipelines/([^/]+)").fullmatch


def find_stream_route(request: HttpRequest) -> tuple[str, Route | None]:
    """The stream's name, and the route unless it is FastAPI's."""
    raw_name, slash, rest = request.raw_path.decode("latin-1").removeprefix(STREAMS_PREFIX).partition("/")
    name = unquote(raw_name)
    path = slash + unquote(rest)
    try:
        check_name(name)
    except InvalidInputError as error:
        return name, partial(_refuse, error)
    if path in _POST_ROUTES:
        if request.method == b"POST":
            return name, _POST_ROUTES[path]
        return name, _wrong_method("POST") if path else None
    match = _match_pipeline_path(path)
    route = partial(_run_on_history, match[1]) if match else _GET_ROUTES.get(path)
    return name, route if route is None or request.method in (b"GET", b"HEAD") else _wrong_method("GET, HEAD")


def _wrong_method(allowed: str) -> Route:
    return partial(_refuse, HttpError(405, "method_not_allowed", f"this route takes {allowed}", {"Allow": allowed}))


async def _refuse(error: Exception, _context: RequestContext, _stream: str) -> int:
    raise error


class _AppendCodec(TableCodec):
    reads_raw = True


async def _append(context: RequestContext, stream: str) -> int:
    front_end = context.front_end
    asked = parse_query_string(context.request.query)
    close = _switch(asked, "close")
    local_zone = _local_zone(asked)
    settled = await front_end.streams.call(GetOptions(stream))
    query = _append_query(front_end.config.pipeline(settled.pipeline), settled, asked)
    codec = _AppendCodec(context, query)
    readings = await codec.decode(await context.read_body())
    assert isinstance(readings, Readings)
    require_settled_id(readings)
    context.reservation.charge(2 * 8 * len(readings.times) * (1 + len(readings.columns)))

    reply = {name: value for name, value in asked.items() if name in REPLY_OPTIONS}
    refuses_whole = (settled.options | asked | query.pipeline.options).get("on_error") == "fail"
    sent = replace(readings, source=None, local_zone=readings.local_zone or local_zone)
    appended = await context.append(Append(stream, sent, [], reply, close, refuses_whole))

    assert appended.rows is not None
    table = appended.rows.table
    table.ids = [name for name in readings.ids if name not in appended.refused] if appended.refused else readings.ids
    table.steps = [str(query.options.step)] * len(table.ids)
    result = _result(appended.rows)
    result.source = readings.source
    if codec.faults.skip or appended.refused:
        result.errors = codec.faults.errors | appended.refused
    headers = b"x-late-readings: %d\r\nx-repeated-readings: %d\r\n" % (appended.late, appended.repeated)
    return await _send_table(context, result, query.options, headers, readings.ignored)


def _append_query(pipeline: Pipeline, settled: Settled, asked: dict[str, str]) -> Query:
    """An append may repeat the stream's other options, but not change them."""
    query = cached_query(pipeline, settled.options | asked)
    if not asked.keys() <= APPEND_OPTIONS:
        own = cached_query(pipeline, settled.options).options
        for name in asked.keys() - APPEND_OPTIONS:
            if getattr(own, name) != getattr(query.options, name):
                detail = f"option {quote(name)} is the stream's own, and an append cannot change it"
                raise InvalidInputError(detail, code="fixed_option", option=name)
    return query


async def _events(context: RequestContext, stream: str) -> int:
    ids, asked = _ids_and_options(context.request)
    for name in asked.keys() - EVENT_OPTIONS:
        detail = f"option {quote(name)}: unknown name; {suggestion(name, EVENT_OPTIONS)}"
        raise InvalidInputError(detail, code="unknown_option", option=name)
    only_open = _switch(asked, "open")
    limit = _limit(asked)
    settled = await context.front_end.streams.call(GetOptions(stream))
    zone = (settled.options | context.front_end.config.pipeline(settled.pipeline).options).get("tz")
    query = cached_query(_TIMES_ONLY, ({"tz": zone} if zone else {}) | asked).in_zone(settled.zone)
    rows = await context.front_end.streams.call(ListEvents(stream, ids, query.since, only_open, limit))
    return await _send_table(context, _result(rows), query.options)


async def _scrape(context: RequestContext, stream: str) -> int:
    request = context.request
    body = await context.front_end.streams.call(ScrapeStream(stream))
    headers = b"content-type: %b\r\nvary: Accept-Encoding\r\n" % CONTENT_TYPE.encode()
    if accepts_gzip(request.header(b"accept-encoding")):
        body = await asyncio.to_thread(gzip.compress, body, 1)
        headers += b"content-encoding: gzip\r\n"
    request.respond(200, headers, body)
    return 200


async def _ping(context: RequestContext, stream: str) -> int:
    await context.front_end.streams.call(GetOptions(stream))
    context.request.respond(204, b"", b"")
    return 204


class _HistoryCodec:
    """A `Codec` whose readings are a stream's, and not a body's."""

    def __init__(self, context: RequestContext, query: Query, call: ReadHistory) -> None:
        self.query = query
        self.faults = Faults(query.options.on_error == "skip")
        self._context = context
        self._call = call
        self._media = reply_media(context.request.header(b"accept"))

    def encode(self, job: AnyJob, outputs: list[OutputBuffer]) -> Reply:
        assert isinstance(job, Job)
        return table_reply(job.result(outputs), (), self._media, self.query.options.time_format)

    async def decode(self, body: bytes) -> Readings:
        self._context.apply_deadline(self.query)
        readings = await self._context.front_end.streams.call(self._call)
        self._context.reservation.charge(8 * len(readings.times) * (1 + len(readings.columns)))
        return _only_columns(readings, self.query.options)


async def _run_on_history(name: str, context: RequestContext, stream: str) -> int:
    config = context.generation.config
    ids, asked = _ids_and_options(context.request)
    settled = await context.front_end.streams.call(GetOptions(stream))
    pipeline = context.pipeline = config.pipeline(name)
    context.request.added_headers += context.generation.version_headers[name]
    own = settled.options | config.pipeline(settled.pipeline).options
    if name == settled.pipeline:
        inherited = own.keys() - APPEND_OPTIONS
    else:
        inherited = own.keys() & {*_GRID_OPTIONS, *(["holidays"] if "step" not in asked else [])}
    defaults = {option: own[option] for option in inherited - pipeline.options.keys()}
    query = cached_query(pipeline, defaults | asked)
    if query.options.schema == "input":
        detail = "option 'schema': a stream keeps no input's names or types"
        raise InvalidInputError(detail, code="inapplicable_option", option="schema")
    await run_pipeline_request(context, _HistoryCodec(context, query, ReadHistory(stream, ids)))
    return 200


def _only_columns(readings: Readings, options: Options) -> Readings:
    if options.value_columns is not None:
        known = Names(readings.columns)
        wanted = [*options.value_columns, *(options.future_columns or ()), *(options.past_columns or ())]
        names = dict.fromkeys(known.find(name, "option 'value_columns'", option="value_columns") for name in wanted)
        if not names:
            raise InvalidInputError(
                "option 'value_columns' names no column", code="missing_column", option="value_columns"
            )
        readings.values = [readings.values[readings.columns.index(name)] for name in names]
        readings.columns = tuple(names)
    return readings


def _result(rows: Rows) -> Result:
    return Result(rows.dtypes, len(rows.table.times), [lambda: rows.table], None)


async def _send_table(
    context: RequestContext, result: Result, options: Options, headers: bytes = b"", ignored: tuple[str, ...] = ()
) -> int:
    media = reply_media(context.request.header(b"accept"))
    table = result.pieces[0]()
    values = (result.rows + len(table.ids)) * (1 + len(result.dtypes))
    if values <= _MOST_VALUES_ENCODED_ON_THE_LOOP and media is not Media.PARQUET:
        reply = table_reply(result, ignored, media, options.time_format)
        context.send(Reply(reply.headers + headers, reply.chunks))
    else:
        reply = await on_thread(context.reservation, table_reply, result, ignored, media, options.time_format)
        await context.stream(Reply(reply.headers + headers, reply.chunks))
    await context.request.drain()
    return 200


def _ids_and_options(request: HttpRequest) -> tuple[list[str], dict[str, str]]:
    """An id may hold commas, so several are given by repeating it."""
    pairs = parse_qsl(request.query.decode(errors="replace"), keep_blank_values=True)
    options = parse_query_string(urlencode([pair for pair in pairs if pair[0] != "id"]).encode())
    return [value for name, value in pairs if name == "id"], options


def _switch(options: dict[str, Any], name: str) -> bool:
    """Takes it out of the options."""
    text = options.pop(name, "false")
    try:
        return _SWITCH.validate_python(text)
    except ValueError:
        detail = f"option {quote(name)}: should be true or false (got {quote(text)})"
        raise InvalidInputError(detail, code="invalid_option", option=name) from None


def _local_zone(options: dict[str, Any]) -> str | None:
    """Takes it out of the options."""
    text = options.pop("local_zone", None)
    try:
        return None if text is None else zone_name(text)
    except ValueError as error:
        raise InvalidInputError(f"option 'local_zone': {error}", code="invalid_option", option="local_zone") from None


def _limit(options: dict[str, Any]) -> int | None:
    """Takes it out of the options."""
    text = options.pop("limit", None)
    try:
        return _LIMIT.validate_python(text)
    except ValueError:
        detail = f"option 'limit': should be a whole number from 1 (got {quote(text)})"
        raise InvalidInputError(detail, code="invalid_option", option="limit") from None


_POST_ROUTES: dict[str, Route] = {
    "": _append,
    "/api/v1/write": remote_write,
    "/api/v2/write": line_protocol,
    "/write": line_protocol,
}
_GET_ROUTES: dict[str, Route] = {"/events": _events, "/metrics": _scrape, "/ping": _ping}
