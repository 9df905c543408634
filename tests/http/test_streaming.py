"""A streamed reply is sent from shared memory, which the next request then overwrites."""

import asyncio
import random
import socket

import pytest
import uvloop

from evenstep.http.connection import HttpConnection, ServerContext


async def received_through_a_narrow_socket(memory):
    async def answer(request):
        request.set_timeout(60_000)
        request.start_response(200, b"")
        await request.write([memoryview(memory)[:100], b"", memoryview(memory)[100:-50], memoryview(memory)[-50:]])
        request.end_response()
        memory[:] = b"?" * len(memory)

    near, far = socket.socketpair()
    near.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 4096)
    await asyncio.get_running_loop().connect_accepted_socket(lambda: HttpConnection(ServerContext(answer, 60)), near)
    reader, writer = await asyncio.open_connection(sock=far)
    writer.write(b"GET / HTTP/1.0\r\n\r\n")
    reply = await reader.read()
    writer.close()
    return reply.partition(b"\r\n\r\n")[2]


@pytest.mark.parametrize("size", [1000, 40_000, 1_000_000])
def test_memory_that_is_reused_after_a_reply_does_not_reach_the_client(size):
    memory = bytearray(content := random.Random(0).randbytes(size))
    assert uvloop.run(received_through_a_narrow_socket(memory)) == content
    assert memory == b"?" * size
