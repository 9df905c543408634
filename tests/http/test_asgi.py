"""FastAPI routes of every kind, behind the front end's own router, server and error replies."""

import asyncio
import hashlib
from typing import Annotated

import httpx
import pytest
from fastapi import BackgroundTasks, Body, Request, Response
from fastapi.responses import StreamingResponse

from evenstep.errors import InvalidInputError
from tests.http.hosting import on_a_host

MEGABYTE = bytes(range(256)) * 4096


async def repeated(part, times):
    for _ in range(times):
        yield part


@on_a_host()
async def test_a_post_route_gets_its_body_query_headers_and_addresses(host):
    @host.app.post("/echo/{name}")
    async def echo(name: str, size: int, document: Annotated[dict, Body()], request: Request):
        return [name, size, document, request.headers.getlist("x-tag"), request.client.host, request.url.scheme]

    reply = await host.client.post("/echo/caf%C3%A9?size=3", json={"a": 1}, headers=[("X-Tag", "1"), ("X-Tag", "2")])
    assert reply.json() == ["café", 3, {"a": 1}, ["1", "2"], "127.0.0.1", "http"]


@on_a_host()
async def test_a_large_body_arrives_in_bounded_parts_with_or_without_a_length(host):
    @host.app.put("/digest")
    async def digest(request: Request):
        parts = [part async for part in request.stream()]
        return [hashlib.sha256(b"".join(parts)).hexdigest(), max(map(len, parts)) <= 2**18]

    for content in (MEGABYTE * 8, repeated(MEGABYTE, 8)):
        reply = await host.client.put("/digest", content=content)
        assert reply.json() == [hashlib.sha256(MEGABYTE * 8).hexdigest(), True]


@on_a_host(max_body_bytes=1000)
async def test_a_body_over_the_limit_is_refused_with_or_without_a_length(host):
    @host.app.post("/any")
    async def take(document: Annotated[dict, Body()]):
        return document

    for content in (b" " * 1001, repeated(b" " * 600, 2)):
        reply = await host.client.post("/any", content=content)
        assert (reply.status_code, reply.json()["code"]) == (413, "body_too_large")


@on_a_host()
async def test_a_client_is_told_to_continue_only_if_the_route_reads_its_body(host):
    @host.app.post("/length")
    async def length(request: Request):
        return len(await request.body())

    reader, writer = await host.connect("POST /length HTTP/1.1", "Expect: 100-continue", "Content-Length: 3")
    assert await reader.readuntil(b"\r\n\r\n") == b"HTTP/1.1 100 Continue\r\n\r\n"
    writer.write(b"abcPOST /nowhere HTTP/1.1\r\nHost: test\r\nExpect: 100-continue\r\nContent-Length: 3\r\n\r\n")
    assert (await reader.read()).count(b"\r\n\r\n3HTTP/1.1 404") == 1
    writer.close()


@on_a_host()
async def test_a_streaming_response_is_sent_as_it_is_made(host):
    first_was_read = asyncio.Event()

    async def lines():
        yield "first\n"
        await first_was_read.wait()
        yield ""
        yield "second\n"

    host.app.get("/lines")(lambda: StreamingResponse(lines()))
    async with host.client.stream("GET", "/lines") as reply:
        received = reply.aiter_lines()
        assert await anext(received) == "first"
        first_was_read.set()
        assert [line async for line in received] == ["second"]


@on_a_host()
async def test_an_endless_stream_waits_for_its_reader_lets_others_in_and_ends_with_its_client(host):
    made = []
    ended = asyncio.Event()

    async def endless():
        while len(made) < 1000:
            made.append(None)
            yield MEGABYTE

    async def route(*arguments):
        try:
            await StreamingResponse(endless())(*arguments)
        finally:
            ended.set()

    host.app.mount("/endless", route)
    reader, writer = await host.connect("GET /endless/ HTTP/1.1")
    await reader.readexactly(len(MEGABYTE))
    for _ in range(50):
        assert (await host.client.get("/healthz")).status_code == 200
    assert len(made) < 40  # what the sockets' buffers hold
    writer.transport.abort()
    await ended.wait()
    assert len(made) < 40


@on_a_host()
async def test_a_route_hears_that_its_client_left_and_is_not_cancelled(host):
    started, finished = asyncio.Event(), asyncio.Event()

    @host.app.post("/change")
    async def change(request: Request):
        await request.body()
        started.set()
        while not await request.is_disconnected():
            await asyncio.sleep(0.001)
        await asyncio.sleep(0.001)
        finished.set()

    _, writer = await host.connect("POST /change HTTP/1.1", "Content-Length: 1", body=b"x")
    await started.wait()
    writer.close()
    await finished.wait()
    assert (await host.client.get("/healthz")).status_code == 200


@on_a_host()
async def test_a_background_task_does_not_hold_up_the_connection(host):
    release, done = asyncio.Event(), asyncio.Event()

    async def later():
        await release.wait()
        done.set()

    @host.app.post("/later", status_code=202)
    async def accept(tasks: BackgroundTasks):
        tasks.add_task(later)

    reader, writer = await host.connect("POST /later HTTP/1.1", "", "GET /healthz HTTP/1.1", "Connection: close")
    replies = await reader.read()
    assert (replies[:12], replies[-15:], done.is_set()) == (b"HTTP/1.1 202", b'{"status":"ok"}', False)
    release.set()
    await done.wait()
    writer.close()


@on_a_host()
async def test_responses_without_a_body_leave_the_connection_in_step(host):
    host.app.delete("/thing")(lambda: Response(status_code=204))
    host.app.get("/thing")(lambda: Response(b"four"))
    lines = ["DELETE /thing HTTP/1.1", "", "HEAD /thing HTTP/1.1", "", "GET /healthz HTTP/1.1", "Connection: close"]
    reader, writer = await host.connect(*lines)
    deleted, head, health, body = (await reader.read()).split(b"\r\n\r\n")
    assert (deleted[:12], b"content-length" in deleted, b"chunked" in deleted) == (b"HTTP/1.1 204", False, False)
    assert (head[:12], b"content-length: 4" in head) == (b"HTTP/1.1 200", True)
    assert (health[:12], body) == (b"HTTP/1.1 200", b'{"status":"ok"}')
    writer.close()


@on_a_host(timeout_ms=200)
async def test_every_failure_of_a_route_is_a_problem_document(host):
    @host.app.get("/fail/{number}")
    async def fail(number: int):
        if number == 1:
            raise InvalidInputError("no such thing", code="unknown_option", option="x")
        if number == 2:
            return Response(headers={"X-Name": "a\r\nSet-Cookie: b"})
        if number == 3:
            await asyncio.Event().wait()
        return 1 / number

    replies = [await host.client.get(f"/fail/{number}") for number in (0, 1, 2, 3, "four")]
    replies.append(await host.client.put("/fail/1"))
    assert {reply.headers["content-type"] for reply in replies} == {"application/problem+json"}
    assert [(reply.status_code, reply.json()["code"]) for reply in replies] == [
        (500, "internal_error"),
        (422, "unknown_option"),
        (500, "internal_error"),
        (504, "deadline_exceeded"),
        (422, "invalid_input"),
        (405, "method_not_allowed"),
    ]
    assert (replies[1].json()["option"], replies[-1].headers["allow"]) == ("x", "GET, HEAD")


@on_a_host()
async def test_a_response_that_breaks_off_cannot_pass_for_a_whole_one(host):
    async def broken():
        yield "first"
        raise OSError

    host.app.get("/broken")(lambda: StreamingResponse(broken()))
    host.app.get("/short")(lambda: StreamingResponse(repeated("ab", 2), headers={"Content-Length": "5"}))
    for path in ("/broken", "/short"):
        with pytest.raises((httpx.RemoteProtocolError, httpx.ReadError)):
            await host.client.get(path)


@on_a_host()
async def test_head_gets_the_headers_of_get_on_every_route(host):
    paths = [path for path, item in host.app.openapi()["paths"].items() if "get" in item]
    assert len(paths) > 10
    for path in [*paths, "/docs", "/docs/swagger-ui.css", "/openapi.json"]:
        head, get = [
            await host.client.request(method, path.format(name="outliers", pipeline="outliers"))
            for method in ("HEAD", "GET")
        ]
        assert (head.status_code, head.content) == (get.status_code, b"")
        assert head.headers["content-type"] == get.headers["content-type"]
        assert path == "/metrics" or int(head.headers["content-length"]) == len(get.content)
    assert (await host.client.head("/v1/pipelines/outliers")).headers["allow"] == "POST"


@on_a_host()
async def test_head_ends_an_endless_stream(host):
    ended = asyncio.Event()

    async def route(*arguments):
        await StreamingResponse(repeated("line", 10**12))(*arguments)
        ended.set()

    host.app.mount("/endless", route)
    assert [(await host.client.head(path)).status_code for path in ("/endless/", "/healthz")] == [200, 200]
    await ended.wait()
