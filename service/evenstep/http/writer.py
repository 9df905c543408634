"""Writing to a connection, and waiting for a client that reads slowly."""

import asyncio
import os
from collections import deque
from collections.abc import Sequence
from itertools import islice

Chunk = bytes | memoryview

_BYTES_FOR_THE_TRANSPORT = 2**16
_MOST_PIECES = os.sysconf("SC_IOV_MAX")


class Writer:
    """A transport's writing side, with flow control. Writes after it has closed are dropped."""

    def __init__(self, transport: asyncio.Transport) -> None:
        self._transport = transport
        self._resumed: asyncio.Future[None] | None = None
        self._unsent: deque[memoryview] | None = None
        """What `write_and_drain` has yet to hand over. Other writes go behind it."""

    @property
    def paused(self) -> bool:
        return self._resumed is not None

    def pause(self) -> None:
        self._resumed = asyncio.get_running_loop().create_future()

    def resume(self) -> None:
        if self._resumed:
            self._resumed.set_result(None)
            self._resumed = None

    def write(self, *pieces: Chunk) -> None:
        if self._unsent:
            self._unsent.extend(_views(pieces))
        elif not self._transport.is_closing():
            self._transport.writelines(pieces)

    async def write_and_drain(self, pieces: Sequence[Chunk]) -> None:
        """Once this returns, the kernel has taken every byte, so the pieces' memory may be reused."""
        # The transport would hold the GIL while the kernel copies, and so stop a thread that encodes the next part.
        # So it gets only a little of what does not fit, and by that tells when there is room again.
        transport = self._transport
        unsent = self._unsent = deque(_views(pieces))
        try:
            while unsent and not transport.is_closing():
                if transport.get_write_buffer_size() == 0 and self._write_directly(unsent):
                    continue
                little = unsent[0][:_BYTES_FOR_THE_TRANSPORT]
                _drop(unsent, len(little))
                transport.write(little)
                await self.drain()
        finally:
            self._unsent = None

    def _write_directly(self, unsent: deque[memoryview]) -> bool:
        """False if the socket is full or has failed. The transport then meets the same error, and handles it."""
        try:
            sent = os.writev(self._transport.get_extra_info("socket").fileno(), list(islice(unsent, _MOST_PIECES)))
        except OSError:
            return False
        _drop(unsent, sent)
        return True

    async def drain(self) -> None:
        """Wait until the kernel has taken every byte written, or the connection is lost."""
        if not self._transport.is_closing():
            self._transport.set_write_buffer_limits(0)
        if self._resumed:
            await asyncio.shield(self._resumed)


def _views(pieces: Sequence[Chunk]) -> list[memoryview]:
    return [memoryview(piece) for piece in pieces if len(piece)]


def _drop(pieces: deque[memoryview], size: int) -> None:
    """Remove so many bytes from the start."""
    while size and size >= len(pieces[0]):
        size -= len(pieces.popleft())
    if size:
        pieces[0] = pieces[0][size:]
