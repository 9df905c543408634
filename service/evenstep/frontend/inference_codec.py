"""`POST /v2/models/{name}/infer`: a pipeline as a model of the Open Inference Protocol."""

from email.message import Message
from functools import lru_cache

from evenstep.core.batch import OutputBuffer
from evenstep.core.readings import Faults, Readings
from evenstep.formats.compression import codec_for, decompress
from evenstep.formats.inference import Inference
from evenstep.formats.media import QUICK_BODY_BYTES
from evenstep.frontend.context import AnyJob, Reply, RequestContext
from evenstep.frontend.offload import on_loop_if_small, on_thread
from evenstep.plan.job import Job
from evenstep.plan.query import Query, cached_query

_JSON = b"content-type: application/json\r\n"
_BINARY = b"content-type: application/octet-stream\r\ninference-header-content-length: %d\r\n"


class InferenceCodec:
    """The `Codec` of /v2, where the options are in the body."""

    query: Query
    faults: Faults
    _inference: Inference

    def __init__(self, context: RequestContext) -> None:
        self._context = context
        self._compression = codec_for(context.request.header(b"content-encoding"))

    async def decode(self, body: bytes) -> Readings:
        context = self._context
        context.request.set_timeout(context.front_end.settings.timeout_ms)  # the request's own is not known yet
        if self._compression:
            body = await on_thread(context.reservation, decompress, body, self._compression, context.front_end.limits)
        run = on_loop_if_small if len(body) <= QUICK_BODY_BYTES else on_thread
        readings = await run(context.reservation, self._read, body)
        context.apply_deadline(self.query)
        return readings

    def _read(self, body: bytes) -> Readings:
        context = self._context
        limits = context.front_end.limits
        header = context.request.header
        charset = _charset(header(b"content-type"))
        self._inference = Inference.parse(body, header(b"inference-header-content-length"), charset, limits)
        self.query = cached_query(context.pipeline, self._inference.options())
        self.faults = Faults(self.query.options.on_error == "skip")
        return self._inference.readings(self.query.options, limits, self.faults)

    def encode(self, job: AnyJob, outputs: list[OutputBuffer]) -> Reply:
        assert isinstance(job, Job)
        pipeline = self._context.pipeline
        json_length, chunks = self._inference.reply(pipeline.name, pipeline.version, job.result(outputs))
        return Reply(_JSON if json_length is None else _BINARY % json_length, chunks)


@lru_cache(maxsize=16)
def _charset(content_type: str) -> str:
    header = Message()
    header["content-type"] = content_type
    return header.get_content_charset() or "utf-8"
