"""`POST /v2/models/{name}/infer`: a pipeline as a model of the Open Inference Protocol."""

import asyncio
from functools import lru_cache

import msgspec

from evenstep.core.readings import Faults
from evenstep.formats.compression import codec_for, decompress
from evenstep.formats.inference import Inference
from evenstep.formats.media import QUICK_BODY_BYTES
from evenstep.frontend.context import RequestContext
from evenstep.plan.config import Pipeline
from evenstep.plan.job import Job, plan_job
from evenstep.plan.query import Query, make_query

_CACHED_OPTION_BYTES = 4096
_BINARY = b"content-type: application/octet-stream\r\ninference-header-content-length: %d\r\n"


async def infer(visit: RequestContext) -> None:
    exchange, limits = visit.exchange, visit.front_end.limits
    codec = codec_for(exchange.header(b"content-encoding"))
    body = await visit.read()
    exchange.allow(visit.front_end.settings.timeout_ms)
    if codec:
        body = await asyncio.to_thread(decompress, body, codec, limits)

    def plan(body: bytes) -> tuple[Inference, Job]:
        request = Inference.parse(body, exchange.header(b"inference-header-content-length"))
        options = msgspec.json.encode(request.options())
        query = (_query if len(options) <= _CACHED_OPTION_BYTES else _query.__wrapped__)(visit.pipeline, options)
        faults = Faults(query.options.on_error == "skip")
        return request, plan_job(request.readings(query.options, limits, faults), query, limits, faults)

    request, job = plan(body) if len(body) <= QUICK_BODY_BYTES else await asyncio.to_thread(plan, body)
    del body
    visit.obey(job.query)
    result, name = await visit.run(job), visit.pipeline.name
    length, chunks = (
        await asyncio.to_thread(request.reply, name, result) if visit.is_large else request.reply(name, result)
    )
    await visit.stream(b"content-type: application/json\r\n" if length is None else _BINARY % length, chunks)


@lru_cache(maxsize=256)
def _query(pipeline: Pipeline, options: bytes) -> Query:
    return make_query(pipeline, msgspec.json.decode(options))
