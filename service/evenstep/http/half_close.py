"""Telling a client that has only finished sending from one that has left.

Either sends a FIN. But one that has left answers the next byte with a reset, so a byte of the response is sent early.
"""

import asyncio
import socket

from evenstep.http.request import HttpRequest

_FIRST_DELAY_S = 0.01  # most responses are ready by then, and go out in one piece
_CHECK_EVERY_S = 0.05
_CHECKS_PER_PROBE = 20  # a client may also leave later


def watch_for_reset(request: HttpRequest) -> None:
    """Abort the request's connection if its client turns out to have left."""
    asyncio.get_running_loop().call_later(_FIRST_DELAY_S, _check, request, 0)


def _check(request: HttpRequest, checks: int) -> None:
    transport = request.connection.transport
    if checks % _CHECKS_PER_PROBE == 0:
        request.send_probe()
    if transport.is_closing():
        return
    # The loop no longer watches a socket whose input has ended, so it would not see the reset.
    if transport.get_extra_info("socket").getsockopt(socket.SOL_SOCKET, socket.SO_ERROR):
        transport.abort()
    else:
        asyncio.get_running_loop().call_later(_CHECK_EVERY_S, _check, request, checks + 1)
