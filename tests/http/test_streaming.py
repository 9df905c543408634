"""When a reply's memory is free: a streamed one lies in shared memory, which the next request overwrites."""

import asyncio
import random
import socket

import pytest
import uvloop

from evenstep.http.connection import HttpConnection, ServerContext
from loadtest.support.raw_client import Reply


async def asked_through_a_narrow_socket(answer, head=b"GET / HTTP/1.0\r\n\r\n"):
    near, far = socket.socketpair()
    near.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 4096)
    await asyncio.get_running_loop().connect_accepted_socket(lambda: HttpConnection(ServerContext(answer, 60)), near)
    far.sendall(head)
    return far


async def received_through_a_narrow_socket(memory):
    async def answer(request):
        request.set_timeout(60_000)
        request.start_response(200, b"")
        await request.write([memoryview(memory)[:100], b"", memoryview(memory)[100:-50], memoryview(memory)[-50:]])
        request.end_response()
        memory[:] = b"?" * len(memory)

    reader, writer = await asyncio.open_connection(sock=await asked_through_a_narrow_socket(answer))
    reply = await reader.read()
    writer.close()
    return reply.partition(b"\r\n\r\n")[2]


@pytest.mark.parametrize("size", [1000, 40_000, 1_000_000])
def test_memory_that_is_reused_after_a_reply_does_not_reach_the_client(size):
    memory = bytearray(content := random.Random(0).randbytes(size))
    assert uvloop.run(received_through_a_narrow_socket(memory)) == content
    assert memory == b"?" * size


@pytest.mark.parametrize("piece_bytes", [100, 500_000])
def test_a_probe_while_a_chunk_waits_for_room_goes_behind_it(piece_bytes):
    content = random.Random(0).randbytes(500_000)

    async def run():
        probed = asyncio.Event()

        async def answer(request):
            request.set_timeout(60_000)
            request.start_response(200, b"")
            for call in (request.send_probe, probed.set):
                asyncio.get_running_loop().call_soon(call)
            await request.write([content[at : at + piece_bytes] for at in range(0, len(content), piece_bytes)])
            request.end_response()

        far = await asked_through_a_narrow_socket(answer, b"GET / HTTP/1.1\r\nHost: a\r\nConnection: close\r\n\r\n")
        await probed.wait()
        reader, writer = await asyncio.open_connection(sock=far)
        received = await reader.read()
        writer.close()
        return received

    reply = Reply()
    reply.parser.feed_data(received := uvloop.run(run()))
    assert (reply.status, reply.body) == (200, content)
    assert received.endswith(b"\r\n00\r\n\r\n")


@pytest.mark.parametrize("size", [30_000, 1_000_000])
@pytest.mark.parametrize(
    ("client", "cause"), [("reads", "NoneType"), ("stalls", "HttpError"), ("leaves", "ClientDisconnectedError")]
)
def test_draining_ends_when_the_reply_is_no_longer_held(size, client, cause):
    async def run():
        held = asyncio.Queue()

        async def answer(request):
            request.set_timeout(50 if client == "stalls" else 60_000)
            request.respond(200, b"", bytes(size))
            held.put_nowait(request.unsent_bytes)
            try:
                await request.drain()
            finally:
                held.put_nowait(request)

        with await asked_through_a_narrow_socket(answer) as far:
            assert await held.get() > size / 2
            if client == "reads":
                reader, writer = await asyncio.open_connection(sock=far)
                assert (await reader.read()).endswith(bytes(size))
                writer.close()
            elif client == "leaves":
                far.close()
            request = await held.get()
            await asyncio.sleep(0.01)
            assert (request.unsent_bytes, type(request.cancel_cause).__name__) == (0, cause)

    uvloop.run(run())
