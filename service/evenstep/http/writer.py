"""Writing to a connection, and waiting for a client that reads slowly."""

import asyncio
import contextlib
import os
from collections.abc import Sequence

Chunk = bytes | memoryview


class Writer:
    """A transport's writing side, with flow control. Writes after it has closed are dropped."""

    def __init__(self, transport: asyncio.Transport) -> None:
        self._transport = transport
        self._resumed: asyncio.Future[None] | None = None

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
        if not self._transport.is_closing():
            self._transport.writelines(pieces)

    async def write_and_drain(self, pieces: Sequence[Chunk]) -> None:
        """Once this returns, the kernel has taken every byte, so the pieces' memory may be reused."""
        transport = self._transport
        if transport.is_closing():
            return
        # The transport would hold the GIL while the kernel copies, and so stop a thread that encodes the next part.
        sent = 0
        if transport.get_write_buffer_size() == 0:
            with contextlib.suppress(OSError):  # the transport meets the same error below, and handles it
                sent = os.writev(transport.get_extra_info("socket").fileno(), pieces)
        rest = []
        for piece in pieces:
            if sent < len(piece):
                rest.append(memoryview(piece)[max(sent, 0) :])
            sent -= len(piece)
        transport.writelines(rest)
        await self.drain()

    async def drain(self) -> None:
        """Wait until the kernel has taken every byte written, or the connection is lost."""
        if not self._transport.is_closing():
            self._transport.set_write_buffer_limits(0)
        if self._resumed:
            await asyncio.shield(self._resumed)
