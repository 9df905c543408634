"""A request's body as it arrives. A large one of known length is read from the socket straight into place."""

import asyncio
import io
from collections.abc import Callable

from evenstep.errors import EvenstepError

_DIRECT_FROM_BYTES = 2**16
_SINK = memoryview(bytearray(2**16))


class Body:
    __slots__ = ("_admit", "_due", "_ended", "_error", "_file", "_waiter", "declared", "space", "unwanted")

    def __init__(self, declared: int) -> None:
        self.declared = declared
        """0 for a chunked body."""
        self.space: memoryview | None = None
        """Where the next bytes from the socket go, if not to the parser."""
        self.unwanted = 0
        """Bytes held that nobody has asked for yet."""
        self._file: io.BytesIO | None = io.BytesIO()
        self._admit: Callable[[int], None] | None = None
        self._waiter: asyncio.Future[None] | None = None
        self._error: EvenstepError | None = None
        self._due, self._ended = 0, False

    @property
    def is_coming(self) -> bool:
        return not self._ended

    def add(self, piece: bytes) -> None:
        if self._file is None:
            return
        self._file.write(piece)
        if self._admit is None:
            self.unwanted += len(piece)
            return
        try:
            self._admit(self._file.tell())
        except EvenstepError as error:
            self.drop()
            self.end(error)

    def filled(self, size: int) -> bool:
        """Note bytes that were read into `space`. True if they were the last."""
        assert self.space is not None
        self._due -= size
        self.space = (self.space[size:] if self._file else _SINK[: self._due]) or None
        return self.space is None

    def end(self, error: EvenstepError | None = None) -> None:
        self._ended, self._error = True, self._error or error
        if self._waiter and not self._waiter.done():
            self._waiter.set_result(None)

    def expect(self, admit: Callable[[int], None]) -> asyncio.Future[None]:
        """Ask for the rest. `admit` hears the size so far, and raises to refuse it."""
        assert self._file is not None
        if self.declared - self.unwanted > _DIRECT_FROM_BYTES:
            # A BytesIO is the one way to fill a `bytes` in place.
            start, self._file = self._file.getvalue(), io.BytesIO(bytes(self.declared))
            self._file.write(start)
            self.space, self._due = self._file.getbuffer()[len(start) :], self.declared - len(start)
        self._admit, self.unwanted, self._waiter = admit, 0, asyncio.get_running_loop().create_future()
        return self._waiter

    def take(self) -> bytes:
        file, self._file = self._file, None
        if self._error or file is None:
            raise self._error or ValueError("the body was taken before")
        return file.getvalue()

    def drop(self) -> None:
        """Hold nothing, and throw away what is still to come."""
        self._file, self._admit, self.unwanted = None, None, 0
        if self.space:
            self.space = _SINK[: self._due]
