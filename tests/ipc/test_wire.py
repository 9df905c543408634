import asyncio
import os
import socket

import pytest
import uvloop

from evenstep.core.batch import BatchShape, Widths
from evenstep.ipc.channel import Channel
from evenstep.ipc.messages import Attach, Cancel, Failed, Submit
from evenstep.ipc.wire import FrameReader, encode_frame
from evenstep.plan.packing import Packing

PACKING = Packing.of(b"key", Widths(1, 0, 1, 1, 1), [BatchShape(1, 2, 3, 4, 5, 6)], [7])


def submit(size):
    return Submit(1, b"id", PACKING, False, 0.5, bytearray(os.urandom(size)))


def test_frames_are_read_a_byte_at_a_time():
    frames, reader = [[submit(40), Cancel(1)], [Failed(2, 500, {"detail": "é"})]], FrameReader()
    stream = b"".join(map(encode_frame, frames))
    assert list(filter(None, (reader.feed(bytes([byte])) for byte in stream))) == frames


async def test_a_channel_keeps_order_and_descriptors_when_its_socket_fills():
    left, right = socket.socketpair()
    received, closed, sent = [], asyncio.Event(), [submit(2**22), Attach(1), submit(2**22), Cancel(9)]

    def receive(messages):
        received.extend(messages)
        if len(received) == len(sent):
            os.write(receiver.descriptors[0], b"passed")
            sender.close()

    sender, receiver = Channel(left.detach(), receive, lambda: None), Channel(right.detach(), receive, closed.set)
    readable, writable = os.pipe()
    for message in sent:
        sender.send([message], writable if isinstance(message, Attach) else None)
    os.close(writable)
    await closed.wait()
    with os.fdopen(readable, "rb") as pipe:  # this ends only if no copy of the other end leaked
        assert (received, pipe.read()) == (sent, b"passed")


@pytest.mark.parametrize("size", [40, 2**18])
def test_a_channel_closes_when_its_peer_dies_with_messages_unread_both_ways(size):
    async def received_until_closed():
        left, right = socket.socketpair()
        received, closed = [], asyncio.Event()
        channel = Channel(left.detach(), received.extend, closed.set)
        peer = Channel(right.detach(), received.extend, lambda: None)
        channel.send([Cancel(1)])
        peer.send([last])
        peer.close()
        await asyncio.wait_for(closed.wait(), 10)
        return received

    last = submit(size)
    assert uvloop.run(received_until_closed()) == [last]
