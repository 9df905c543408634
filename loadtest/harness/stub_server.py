"""A server that gives every request the same reply at once, so that the generator is all there is to measure."""

import asyncio
import socket
import sys
from multiprocessing.connection import Connection

import httptools
import uvloop


class _FixedReplyProtocol(asyncio.Protocol):
    def __init__(self, reply: bytes) -> None:
        self._reply = reply
        self.data_received = httptools.HttpRequestParser(self).feed_data

    def connection_made(self, transport: asyncio.Transport) -> None:
        self._transport = transport

    def on_message_complete(self) -> None:
        self._transport.write(self._reply)


async def _serve(parent: Connection) -> None:
    port, reply = parent.recv()
    listener = socket.create_server(("127.0.0.1", port), reuse_port=True)
    await asyncio.get_running_loop().create_server(lambda: _FixedReplyProtocol(reply), sock=listener, backlog=4096)
    parent.send(listener.getsockname()[1])
    await asyncio.to_thread(parent.poll, None)  # until the parent is gone


def main() -> None:
    uvloop.run(_serve(Connection(int(sys.argv[1]))))
