"""Answering a request with an ASGI 3 application, such as FastAPI's.

Bodies and responses stream, with backpressure. When the client leaves, the application is told and is not
cancelled, so a route that changes something runs to its end. Background tasks do not hold up the connection.
The application sees HEAD as GET, and its body is not sent.
"""

import asyncio
import re
from collections.abc import Callable

from starlette.types import ASGIApp, Message, Scope

from evenstep.http.errors import ClientDisconnectedError
from evenstep.http.request import HttpRequest

_is_header_line = re.compile(rb"[-!#$%&'*+.^_`|~0-9a-z]+: [^\x00\r\n]*\r\n").fullmatch


async def run_asgi(app: ASGIApp, request: HttpRequest, on_body_size: Callable[[int], None] = lambda _: None) -> int:
    """Gives the response's status.

    `on_body_size` hears the body's size, declared or so far. What it raises becomes the request's `cancel_cause`.
    """
    cycle = _Cycle(request, on_body_size)
    try:
        await app(_scope(request), cycle.receive, cycle.send)
    except Exception as error:
        if cycle.disconnected:  # frameworks have their own exceptions for that
            raise ClientDisconnectedError from error
        raise
    finally:
        request.on_disconnect = None
    if not request.response_complete:
        raise ClientDisconnectedError() if cycle.disconnected else RuntimeError("the application did not respond")
    return cycle.status


def _scope(request: HttpRequest) -> Scope:
    client, server = (request.connection.transport.get_extra_info(name) for name in ("peername", "sockname"))
    return {
        "type": "http",
        # Under 2.4 Starlette does not listen for a disconnect, and an idle stream would outlive its client.
        "asgi": {"version": "3.0", "spec_version": "2.3"},
        "http_version": request.version,
        "method": "GET" if request.method == b"HEAD" else request.method.decode(),
        "scheme": "http",
        "path": request.path,
        "raw_path": request.raw_path,
        "query_string": request.query,
        "root_path": "",
        "headers": request.header_lines,
        "client": client[:2] if isinstance(client, tuple) else None,
        "server": server[:2] if isinstance(server, tuple) else None,
        "extensions": {"timeout": {"set_ms": request.set_timeout}},
    }


class _Cycle:
    """`receive` and `send` for one request."""

    def __init__(self, request: HttpRequest, on_body_size: Callable[[int], None]) -> None:
        self._request = request
        self._on_body_size = on_body_size
        self._received = 0
        self._more_body = True
        self.status = 0
        """0 until the response starts."""
        self._unsent: int | None = None
        """What the Content-Length still calls for, if the application gave one."""
        self._ended = asyncio.Event()
        self.disconnected = False
        request.on_disconnect = self._on_disconnect

    def _on_disconnect(self) -> None:
        self.disconnected = True
        self._ended.set()

    async def receive(self) -> Message:
        request = self._request
        if self._more_body and not self._ended.is_set():
            try:
                self._on_body_size(request.body.declared)
                part = await request.read_part()
                self._received += len(part)
                self._on_body_size(self._received)
            except ClientDisconnectedError:
                pass
            except Exception as error:  # FastAPI would replace it with a 400 of its own
                request.connection.cancel(request, error)
            else:
                self._more_body = request.body.arriving
                return {"type": "http.request", "body": part, "more_body": self._more_body}
        await self._ended.wait()
        return {"type": "http.disconnect"}

    async def send(self, message: Message) -> None:
        if self.disconnected:
            raise ClientDisconnectedError
        if self._request.response_complete and not self._request.sends_body:
            await asyncio.sleep(0)  # so that a stream can hear that its response has ended
            return
        expected = "http.response.body" if self.status else "http.response.start"
        if message["type"] != expected or self._request.response_complete:
            raise RuntimeError(f"the application sent {message['type']} out of order")
        if self.status:
            await self._send_body(message.get("body", b""), is_last=not message.get("more_body", False))
        else:
            self._start(message)

    def _start(self, message: Message) -> None:
        lines = []
        for name, value in message.get("headers", ()):
            line = b"%b: %b\r\n" % (name.lower(), value)
            if not _is_header_line(line):
                raise RuntimeError("the application sent a header that HTTP does not allow")
            if line.startswith(b"content-length:"):
                self._unsent = int(value)
            elif line.startswith(b"connection:"):
                self._request.keep_alive &= b"close" not in value.lower()
            elif not line.startswith(b"transfer-encoding:"):
                lines.append(line)
        self._request.start_response(message["status"], b"".join(lines), self._unsent)
        self.status = message["status"]

    async def _send_body(self, body: bytes, *, is_last: bool) -> None:
        request = self._request
        if self._unsent is not None and request.sends_body:
            self._unsent -= len(body)
            if self._unsent < 0 or (is_last and self._unsent):
                raise RuntimeError("the application's body does not match its Content-Length")
        await request.write([body])
        if is_last or not request.sends_body:
            request.end_response()
            request.connection.finish(request)
            self._ended.set()
        else:
            await asyncio.sleep(0)  # a generator that never waits must not hold the loop while its client keeps up
