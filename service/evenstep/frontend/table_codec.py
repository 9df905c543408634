"""`POST /v1/pipelines/{name}`: options in the query string, and a table in any format each way."""

from collections.abc import Iterable
from functools import lru_cache, partial
from urllib.parse import parse_qs
from urllib.parse import quote as percent_encode

from evenstep.core.batch import OutputBuffer
from evenstep.core.options import TimeFormat
from evenstep.core.readings import Faults, Readings
from evenstep.core.table import Result
from evenstep.errors import InvalidInputError, quote
from evenstep.formats.compression import decompress
from evenstep.formats.media import QUICK_BODY_BYTES, BodyFormat, Media, body_format, decode, encode, reply_media
from evenstep.formats.single_series import SingleSeries, read_single_series
from evenstep.frontend.context import AnyJob, Reply, RequestContext
from evenstep.frontend.cudf_parquet import decode_with_cudf
from evenstep.frontend.offload import on_loop_if_small, on_thread
from evenstep.plan.config import Pipeline
from evenstep.plan.query import CACHED_TEXT_LENGTH, Query, cached_query
from evenstep.plan.single_series import SingleSeriesJob

_TEXT_MEDIA = (Media.JSON, Media.NDJSON, Media.CSV)
_MOST_HEADER_BYTES = 1024  # nginx allows 4 KiB for all of a reply's headers
_PLAIN_JSON = BodyFormat(Media.JSON)
_LIST_OPTIONS = {
    *("features", "columns", "id_column", "time_column", "value_columns", "missing_values"),
    *("quantiles", "season", "future_columns", "past_columns"),
}
CONTENT_TYPES = {media: b"content-type: %b\r\n" % media.encode() for media in Media} | {
    Media.CSV: b"content-type: text/csv; charset=utf-8\r\n"
}


class TableCodec:
    """The `Codec` of /v1. Bad options and formats are refused when it is made, before the body is read."""

    reads_raw = False
    """Whether `decode` always gives plain `Readings`, with their rows on the host."""

    def __init__(self, context: RequestContext, query: Query | None = None) -> None:
        """`query` replaces the query string's."""
        self._context = context
        if query is None:
            query_string = context.request.query
            read = _query if len(query_string) <= CACHED_TEXT_LENGTH else _query.__wrapped__
            query = read(context.pipeline, query_string).renewed()
        self.query = query
        self.faults = Faults(self.query.options.on_error == "skip")
        header = context.request.headers.get
        self._format, self._reply_media = formats(
            header(b"content-type", b""), header(b"content-encoding", b""), header(b"accept", b"")
        )

    async def decode(self, body: bytes) -> Readings | SingleSeries:
        self._context.apply_deadline(self.query)
        form = self._format
        options = self.query.options
        limits = self._context.front_end.limits
        reservation = self._context.reservation

        # Only short, plain text is decoded on the loop. Any other body may expand.
        if len(body) <= QUICK_BODY_BYTES and form.codec is None and form.media in _TEXT_MEDIA:
            if form == _PLAIN_JSON and self._reply_media is Media.JSON and not self.reads_raw:
                if self._context.is_under_load:
                    await self._context.let_others_catch_up()
                if series := read_single_series(body, options):
                    if self._context.is_under_load:
                        await self._context.let_others_catch_up()
                    return series
            return await on_loop_if_small(reservation, decode, body, form, options, limits, self.faults)

        if form.codec:
            body = await on_thread(reservation, decompress, body, form.codec, limits)
        may_use_cudf = form.media is Media.PARQUET and not self.reads_raw
        if may_use_cudf and (readings := await decode_with_cudf(self._context, body, self.query)):
            return readings
        return await on_thread(reservation, decode, body, form._replace(codec=None), options, limits, self.faults)

    def encode(self, job: AnyJob, outputs: list[OutputBuffer]) -> Reply:
        if isinstance(job, SingleSeriesJob):
            return Reply(CONTENT_TYPES[self._reply_media], [job.write_json(outputs[0])])
        time_format = self.query.options.time_format
        reply = table_reply(job.result(outputs), job.readings.ignored, self._reply_media, time_format)
        if job.empty_targets is None:
            return reply
        hint = job.empty_targets.advice(partial(_header_list, most_bytes=_MOST_HEADER_BYTES // 2))
        return Reply(reply.headers + b"x-hint: %b\r\n" % hint.encode(), reply.chunks)


def table_reply(result: Result, ignored_columns: tuple[str, ...], media: Media, time_format: TimeFormat) -> Reply:
    headers = CONTENT_TYPES[media]
    if result.errors is not None:
        headers += b"x-skipped-series: %d\r\n" % len(result.errors)
    if ignored_columns:
        headers += b"x-ignored-columns: %b\r\n" % _header_list(ignored_columns).encode()
    return Reply(headers, encode(result, media, time_format))


def _header_list(names: Iterable[str], most_bytes: int = _MOST_HEADER_BYTES) -> str:
    """Percent-encoded, so that a name can hold any character. Those past the length limit are shown as `...`."""
    listed = ",".join(percent_encode(name, safe="") for name in names)
    if len(listed) > most_bytes:
        listed = ",".join([*listed[:most_bytes].split(",")[:-1], "..."])
    return listed


@lru_cache(maxsize=256)
def _query(pipeline: Pipeline, query_string: bytes) -> Query:
    return cached_query(pipeline, parse_query_string(query_string))


def parse_query_string(query_string: bytes) -> dict[str, str]:
    options = {}
    for name, values in parse_qs(query_string.decode(errors="replace"), keep_blank_values=True).items():
        if name not in _LIST_OPTIONS and len(set(values)) > 1:
            raise InvalidInputError(f"option {quote(name)} is given twice", code="invalid_option", option=name)
        options[name] = ",".join(dict.fromkeys(values))
    return options


@lru_cache(maxsize=64)
def formats(*headers: bytes) -> tuple[BodyFormat, Media]:
    content_type, content_encoding, accept = (header.decode("latin-1") for header in headers)
    return body_format(content_type, content_encoding), reply_media(accept)
