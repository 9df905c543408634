"""The routes by which Prometheus and InfluxDB's clients write to a stream.

Senders act on the status alone. Prometheus drops a batch on any 4xx, 429 included, and vmagent resends it for ever on
anything but 400. So what can never be stored is 400, and overload is 503.
"""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from urllib.parse import parse_qs

from evenstep.errors import EvenstepError, InvalidInputError, MalformedBodyError, QueueFullError, UnavailableError
from evenstep.formats.compression import codec_for, decompress
from evenstep.formats.line_protocol import precision_unit, read_line_protocol
from evenstep.formats.remote_write import check_headers, read_remote_write
from evenstep.formats.samples import Write, write_limits
from evenstep.frontend.context import RequestContext
from evenstep.frontend.offload import on_loop_if_small, on_thread
from evenstep.streams.calls import Append


async def remote_write(context: RequestContext, stream: str) -> int:
    request = context.request
    with _statuses_for_senders():
        check_headers(request.header(b"content-type"), request.header(b"content-encoding"))
        body = await context.read_body()
        write = await on_loop_if_small(context.reservation, read_remote_write, body, context.front_end.limits)
        return await _append(context, stream, write)


async def line_protocol(context: RequestContext, stream: str) -> int:
    """InfluxDB's other parameters, such as `bucket` and `db`, are ignored."""
    request = context.request
    with _statuses_for_senders():
        unit = precision_unit(parse_qs(request.query.decode(errors="replace")).get("precision", [""])[-1])
        codec = codec_for(request.header(b"content-encoding"))
        limits = write_limits(context.front_end.limits)
        limits.check_size(request.body.declared)
        body = await context.read_body()
        if codec:
            body = await on_thread(context.reservation, decompress, body, codec, limits)
        limits.check_size(len(body))
        write = await on_loop_if_small(context.reservation, read_line_protocol, body, unit, time.time_ns())
        return await _append(context, stream, write)


async def _append(context: RequestContext, stream: str, write: Write) -> int:
    appended = await context.front_end.streams.call(Append(stream, write.readings, ended=write.ended, reply=None))
    if refused := [*write.refused, *appended.refused.values()]:
        first = refused[0].fields()
        detail = f"{len(refused):,} series refused, and any others stored; the first: {first.pop('detail')}"
        raise MalformedBodyError(detail, **first)
    headers = b"x-late-readings: %d\r\nx-repeated-readings: %d\r\n" % (appended.late, appended.repeated)
    context.request.respond(204, headers, b"")
    return 204


@contextmanager
def _statuses_for_senders() -> Iterator[None]:
    try:
        yield
    except QueueFullError as error:
        raise _as(UnavailableError, error) from None
    except InvalidInputError as error:
        raise _as(MalformedBodyError, error) from None


def _as(kind: type[EvenstepError], error: EvenstepError) -> EvenstepError:
    fields = error.fields()
    return kind(fields.pop("detail"), **fields)
