"""A connection's requests share a task, which must carry nothing from one to the next."""

import asyncio

from tests.http.hosting import on_a_host

REFUSED = ("POST /v1/pipelines/none HTTP/1.1", "")


@on_a_host(timeout_ms=100)
async def test_a_cancellation_does_not_reach_the_next_request(host):
    @host.app.get("/wait/{seconds}")
    async def wait(seconds: float):
        await asyncio.sleep(seconds)

    lines = [*REFUSED, "GET /wait/60 HTTP/1.1", "", "GET /wait/0 HTTP/1.1", "", *REFUSED, REFUSED[0]]
    reader, writer = await host.connect(*lines, "Connection: close")
    replies = (await reader.read()).split(b"HTTP/1.1 ")[1:]
    assert [int(reply[:3]) for reply in replies] == [404, 504, 200, 404, 404]
    writer.close()


@on_a_host()
async def test_no_task_outlives_its_connection(host):
    await host.client.get("/healthz")
    before = asyncio.all_tasks()
    for last_line in ("Connection: close", "Connection: keep-alive"):
        reader, writer = await host.connect(*REFUSED, REFUSED[0], last_line)
        for _ in range(2):
            await reader.readuntil(b"}")
        writer.close()
    if left := asyncio.all_tasks() - before:
        await asyncio.wait(left, timeout=10)
    assert asyncio.all_tasks() <= before
