"""A request's body as it arrives. A large one of known length is read from the socket straight into place."""

import asyncio
import io
from collections.abc import Callable

_DIRECT_FROM_BYTES = 2**16
_DISCARD_BUFFER = memoryview(bytearray(2**16))


class RequestBody:
    """The bytes of one body. The connection adds them, and the handler takes them whole or in parts."""

    __slots__ = ("_error", "_file", "_missing", "_on_size", "_waiter", "arriving", "declared", "space", "unread")

    def __init__(self, declared: int) -> None:
        self.declared = declared
        """The Content-Length, or 0 for a chunked body."""
        self.arriving = True
        self.space: memoryview | None = None
        """Where the next bytes from the socket go, if not to the parser."""
        self.unread = 0
        """Bytes held that the handler has not asked for yet."""
        self._file: io.BytesIO | None = io.BytesIO()
        self._missing = 0
        self._on_size: Callable[[int], None] | None = None
        self._waiter: asyncio.Future[None] | None = None
        self._error: Exception | None = None

    # For the connection.

    def add(self, piece: bytes) -> None:
        if self._file is None:
            return
        try:
            if 0 < len(piece) == self.declared:  # this shares the bytes, where `write` would copy them
                self._file = io.BytesIO(piece)
            else:
                self._file.write(piece)
            if self._on_size is None:
                self.unread += len(piece)
                if self._waiter:
                    self._wake()
            else:
                self._on_size(self.declared or self._file.tell())
        except Exception as error:  # a refusal, or no memory
            self.discard()
            self.end(error)

    def advance(self, size: int) -> bool:
        """Count bytes that were read into `space`. True if they were the last."""
        assert self.space is not None
        self._missing -= size
        self.space = (self.space[size:] if self._file else _DISCARD_BUFFER[: self._missing]) or None
        return self.space is None

    def end(self, error: Exception | None = None) -> None:
        self.arriving = False
        self._error = self._error or error
        if self._waiter:
            self._wake()

    def discard(self) -> None:
        """Hold nothing, and throw away what is still to come."""
        self._file = None
        self._on_size = None
        self.unread = 0
        if self.space:
            self.space = _DISCARD_BUFFER[: self._missing]

    # For the handler.

    def wait_for_end(self, on_size: Callable[[int], None]) -> asyncio.Future[None]:
        """`on_size` hears the size, declared or so far, and raises to refuse the rest."""
        assert self._file is not None
        if self.declared - self.unread > _DIRECT_FROM_BYTES:
            start = self._file.getvalue()
            self._file = io.BytesIO(bytes(self.declared))  # the one way to fill a `bytes` in place
            self._file.write(start)
            self.space = self._file.getbuffer()[len(start) :]
            self._missing = self.declared - len(start)
        self._on_size = on_size
        self.unread = 0
        return self.wait_for_more()

    def wait_for_more(self) -> asyncio.Future[None]:
        self._waiter = asyncio.get_running_loop().create_future()
        return self._waiter

    def take(self) -> bytes:
        """What has arrived since the last call."""
        if self._error:
            raise self._error
        file = self._file
        self._file = io.BytesIO() if file and self.arriving else None
        self.unread = 0
        return file.getvalue() if file else b""

    def _wake(self) -> None:
        if self._waiter and not self._waiter.done():
            self._waiter.set_result(None)
