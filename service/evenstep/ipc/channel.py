"""A Unix socket that carries frames and descriptors, which asyncio's own transports cannot."""

import array
import asyncio
import contextlib
import os
import select
import socket
import threading
from collections import deque
from collections.abc import Callable

from evenstep.ipc.messages import Message
from evenstep.ipc.poller import Poller
from evenstep.ipc.wire import FrameReader, encode_frame

_READ_BYTES = 2**18
_SOCKET_BYTES = 2**21
_ANCILLARY_BYTES = socket.CMSG_SPACE(64)


class Channel:
    """One end of a socket between two of our processes.

    Callbacks run on the event loop, or a poller. `send` never blocks, and with a poller any thread may call it.
    """

    def __init__(
        self,
        descriptor: int,
        on_messages: Callable[[list[Message]], None],
        on_close: Callable[[], None],
        poller: Poller | None = None,
    ) -> None:
        self._loop = poller or asyncio.get_running_loop()
        self._socket = socket.socket(fileno=descriptor)
        self._socket.setblocking(False)
        self._socket.set_inheritable(False)  # a model's subprocess must not keep a dead worker's sockets open
        self._socket.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, _SOCKET_BYTES)
        self._on_messages = on_messages
        self._on_close = on_close
        self._reader = FrameReader()
        self._read_buffer = memoryview(bytearray(_READ_BYTES))
        self._unsent: deque[tuple[memoryview, list[int]]] = deque()
        self._lock = threading.Lock()
        self._closed = False
        self.descriptors: deque[int] = deque()
        """Those received, in the order of the messages that carried them."""
        self._hang_up = select.poll()
        self._hang_up.register(descriptor, select.POLLHUP)
        self._loop.add_reader(descriptor, self._read if poller else self._read_on_loop)

    @property
    def is_closed(self) -> bool:
        return self._closed

    def send(self, messages: list[Message], descriptor: int | None = None) -> None:
        frame = memoryview(encode_frame(messages))
        with self._lock:
            if self._closed:
                return
            self._unsent.append((frame, [] if descriptor is None else [os.dup(descriptor)]))
            if len(self._unsent) == 1 and not self._write():
                self._loop.add_writer(self._socket.fileno(), self._resume_writing)

    def _resume_writing(self) -> None:
        with self._lock:
            if not self._closed and self._write():
                self._loop.remove_writer(self._socket.fileno())

    def _write(self) -> bool:
        """False if the socket filled up."""
        while self._unsent:
            data, descriptors = self._unsent[0]
            try:
                sent = socket.send_fds(self._socket, [data], descriptors) if descriptors else self._socket.send(data)
            except BlockingIOError:
                return False
            except OSError:
                sent = len(data)
                with contextlib.suppress(OSError):
                    self._socket.shutdown(socket.SHUT_RDWR)  # the reader sees the end, and closes
            for descriptor in descriptors:
                os.close(descriptor)
            if sent < len(data):
                self._unsent[0] = data[sent:], []
            else:
                self._unsent.popleft()
        return True

    def _read_on_loop(self) -> None:
        """A peer that dies with messages unread leaves an error, and then uvloop calls the reader only once."""
        self._read()
        while not self._closed and self._hang_up.poll(0):
            self._read()

    def _read(self) -> None:
        try:
            size, ancillary, _, _ = self._socket.recvmsg_into([self._read_buffer], _ANCILLARY_BYTES)
        except BlockingIOError:
            return
        except OSError:
            self.close()
            return
        for _, _, data in ancillary:
            self.descriptors.extend(array.array("i", data))
        if size == 0:
            self.close()
        elif messages := self._reader.feed(self._read_buffer[:size]):
            self._on_messages(messages)

    def close(self) -> None:
        with self._lock:
            if self._closed:
                return
            self._closed = True
            self._loop.remove_reader(self._socket.fileno())
            self._loop.remove_writer(self._socket.fileno())
            self._socket.close()
            for descriptor in [*self.descriptors, *(each for _, held in self._unsent for each in held)]:
                os.close(descriptor)
            self._unsent.clear()
        self._on_close()
