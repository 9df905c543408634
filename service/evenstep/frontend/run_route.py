"""`POST /v1/pipelines/{name}`."""

import asyncio
from functools import lru_cache
from urllib.parse import parse_qs

from evenstep.core.readings import Faults
from evenstep.errors import InvalidInputError, quote
from evenstep.formats.compression import decompress
from evenstep.formats.media import QUICK_BODY_BYTES, BodyFormat, Media, body_format, decode, encode, reply_media
from evenstep.frontend.context import RequestContext
from evenstep.frontend.cudf_parquet import plan_on_gpu
from evenstep.plan.config import Pipeline
from evenstep.plan.job import Job, plan_job
from evenstep.plan.query import Query, make_query
from evenstep.plan.single_series import plan_single_series

_TEXT_MEDIA = (Media.JSON, Media.NDJSON, Media.CSV)
_LIST_OPTIONS = {"features", "columns", "quantiles", "id_column", "time_column", "value_columns"}
_CONTENT_TYPES = {media: b"content-type: %b\r\n" % media.encode() for media in Media} | {
    Media.CSV: b"content-type: text/csv; charset=utf-8\r\n"
}


async def run_pipeline(visit: RequestContext) -> None:
    header = visit.exchange.headers.get
    query = _query(visit.pipeline, visit.exchange.query)
    form, media = _formats(header(b"content-type", b""), header(b"content-encoding", b""), header(b"accept", b""))
    body = await visit.read()
    visit.obey(query)

    # Any other body may expand, and so is decoded on a thread.
    is_quick = len(body) <= QUICK_BODY_BYTES and form.codec is None and form.media in _TEXT_MEDIA
    may_be_lone = is_quick and form.media is media is Media.JSON
    lone = plan_single_series(body, query, visit.front_end.limits) if may_be_lone else None
    if lone and (reply := await visit.run_lone(lone)):
        visit.reply(_CONTENT_TYPES[media], reply)
        return

    job = _plan(visit, body, form, query) if is_quick else await _plan_large(visit, body, form, query)
    del body
    result = await visit.run(job)
    skipped = b"" if result.errors is None else b"x-skipped-series: %d\r\n" % len(result.errors)
    await visit.stream(_CONTENT_TYPES[media] + skipped, encode(result, media, query.options.time_format))


@lru_cache(maxsize=256)
def _query(pipeline: Pipeline, query_string: bytes) -> Query:
    options = {}
    for name, values in parse_qs(query_string.decode(errors="replace"), keep_blank_values=True).items():
        if name not in _LIST_OPTIONS and len(set(values)) > 1:
            raise InvalidInputError(f"option {quote(name)} is given twice")
        options[name] = ",".join(dict.fromkeys(values))
    return make_query(pipeline, options)


@lru_cache(maxsize=64)
def _formats(*headers: bytes) -> tuple[BodyFormat, Media]:
    content_type, content_encoding, accept = (header.decode("latin-1") for header in headers)
    return body_format(content_type, content_encoding), reply_media(accept)


def _plan(visit: RequestContext, body: bytes, form: BodyFormat, query: Query) -> Job:
    limits, faults = visit.front_end.limits, Faults(query.options.on_error == "skip")
    return plan_job(decode(body, form, query.options, limits, faults), query, limits, faults)


async def _plan_large(visit: RequestContext, body: bytes, form: BodyFormat, query: Query) -> Job:
    if form.codec:
        body = await asyncio.to_thread(decompress, body, form.codec, visit.front_end.limits)
    job = await plan_on_gpu(visit.front_end, visit.number, body, query) if form.media is Media.PARQUET else None
    return job or await asyncio.to_thread(_plan, visit, body, form._replace(codec=None), query)
