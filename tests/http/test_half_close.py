"""A FIN while the response is not ready, from a client that waits for it and from one that has left."""

import asyncio

from fastapi import Request
from fastapi.responses import StreamingResponse

from evenstep.errors import InvalidInputError
from loadtest.support.raw_client import Reply
from tests.http.hosting import on_a_host


def reply_of(received):
    reply = Reply()
    reply.parser.feed_data(received)
    return reply.status, reply.body


@on_a_host()
async def test_any_response_is_whole_after_a_probe(host):
    probed = asyncio.Queue()

    @host.app.get("/slow/{kind}")
    async def slow(kind: str):
        await probed.get()
        if kind == "error":
            raise InvalidInputError("refused")
        return StreamingResponse(iter(["a", "b"])) if kind == "stream" else 1

    for kind, status, text in [("plain", 200, b"1"), ("stream", 200, b"ab"), ("error", 422, b"refused")]:
        reader, writer = await host.connect(f"GET /slow/{kind} HTTP/1.1")
        writer.write_eof()
        probe = await reader.readexactly(1)
        probed.put_nowait(None)
        reply = reply_of(probe + await reader.read())
        assert (reply[0], text in reply[1]) == (status, True)
        writer.close()


@on_a_host()
async def test_a_stream_is_whole_after_a_probe_between_its_chunks(host):
    probed = asyncio.Event()

    async def lines():
        yield "first"
        await probed.wait()
        yield "second"

    host.app.get("/lines")(lambda: StreamingResponse(lines()))
    reader, writer = await host.connect("GET /lines HTTP/1.1")
    received = await reader.readuntil(b"first\r\n")
    writer.write_eof()
    received += await reader.readexactly(1)
    probed.set()
    assert reply_of(received + await reader.read()) == (200, b"firstsecond")
    writer.close()


@on_a_host(timeout_ms=100_000)
async def test_a_client_that_half_closes_and_later_leaves_is_noticed(host):
    heard = asyncio.Queue()

    @host.app.get("/wait")
    async def wait(request: Request):
        await request.body()
        heard.put_nowait(await request.receive())

    reader, writer = await host.connect("GET /wait HTTP/1.1")
    writer.write_eof()
    assert (await reader.readexactly(1), heard.empty()) == (b"H", True)
    writer.close()
    assert await heard.get() == {"type": "http.disconnect"}


@on_a_host(timeout_ms=100_000)
async def test_an_idle_stream_ends_when_its_client_leaves(host):
    ended = asyncio.Queue()

    async def lines():
        try:
            yield "first"
            await asyncio.Event().wait()
        except asyncio.CancelledError:
            ended.put_nowait("cancelled")
            raise

    host.app.get("/lines")(lambda: StreamingResponse(lines()))
    reader, writer = await host.connect("GET /lines HTTP/1.1")
    await reader.readuntil(b"first\r\n")
    writer.close()
    assert await ended.get() == "cancelled"
