"""A lower bound for an HTTP timing: the same bytes each way over loopback TCP, with no work on either side."""

import os
import socket
import threading

from loadtest.support.measure import median_ms

_REPEATS = 9
_WARM_UPS = 2


def _receive(end: socket.socket, size: int) -> None:
    buffer = bytearray(2**20)
    while size > 0:
        size -= end.recv_into(buffer) or size


def round_trip_ms(sent: int, returned: int) -> float:
    noise = memoryview(os.urandom(2**20) * (max(sent, returned) // 2**20 + 1))
    with socket.create_server(("127.0.0.1", 0)) as listener, socket.create_connection(listener.getsockname()) as client:

        def echo() -> None:
            with listener.accept()[0] as server:
                for _ in range(_WARM_UPS + _REPEATS):
                    _receive(server, sent)
                    server.sendall(noise[:returned])

        threading.Thread(target=echo, daemon=True).start()
        return median_ms(lambda: (client.sendall(noise[:sent]), _receive(client, returned)), _REPEATS, _WARM_UPS)
