"""Evenstep's HTTP connections beside uvicorn's own with httptools, each under a handler that does no work."""

import argparse
import contextlib
import multiprocessing
import socket
from collections.abc import Iterator
from functools import partial

import psutil
import uvicorn
import uvloop
from starlette.types import Receive, Scope, Send

from evenstep.http.request import HttpRequest
from evenstep.http.server import HttpServer
from loadtest.support.measure import by_turns_ms, print_machine, report
from loadtest.support.raw_client import Connection, post_bytes
from loadtest.support.traffic import Load, Traffic

# The sizes of a small request and of the reference workload as Arrow, and the parts in which a reply is sent.
_SMALL_BODY = bytes(10_000)
_SMALL_REPLY = bytes(27_000)
_BULK_BODY = bytes(29_000_000)
_BULK_REPLY = [b"x" * 4_500_000] * 10
_HEADERS = [(b"content-type", b"application/json"), (b"server-timing", b"decode;dur=0.1"), (b"x-device", b"cpu")]
_HEADER_LINES = b"".join(b"%b: %b\r\n" % header for header in _HEADERS)


async def _handler(request: HttpRequest) -> None:
    request.set_timeout(30_000)
    if len(await request.read(lambda _: None)) < len(_BULK_BODY):
        request.respond(200, _HEADER_LINES, _SMALL_REPLY)
        return
    request.start_response(200, _HEADER_LINES)
    for part in _BULK_REPLY:
        await request.write([part])
    request.end_response()


async def _app(_: Scope, receive: Receive, send: Send) -> None:
    """It has no deadline and does not watch for a disconnect, each of which would cost uvicorn more."""
    messages = [await receive()]
    while messages[-1].get("more_body"):
        messages.append(await receive())
    if len(b"".join(message.get("body", b"") for message in messages)) < len(_BULK_BODY):
        length = (b"content-length", b"%d" % len(_SMALL_REPLY))
        await send({"type": "http.response.start", "status": 200, "headers": [*_HEADERS, length]})
        await send({"type": "http.response.body", "body": _SMALL_REPLY})
        return
    await send({"type": "http.response.start", "status": 200, "headers": _HEADERS})
    for part in _BULK_REPLY:
        await send({"type": "http.response.body", "body": part, "more_body": True})
    await send({"type": "http.response.body"})


def _serve_ours(listener: socket.socket) -> None:
    uvloop.run(HttpServer(_handler, idle_timeout_s=75, drain_timeout_s=1).serve(listener))


def _serve_uvicorn(listener: socket.socket) -> None:
    quiet = {"log_config": None, "access_log": False, "server_header": False, "proxy_headers": False}
    uvloop.run(uvicorn.Server(uvicorn.Config(_app, http="httptools", lifespan="off", **quiet)).serve([listener]))


@contextlib.contextmanager
def _running(serve: object) -> Iterator[tuple[int, psutil.Process]]:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        process = multiprocessing.get_context("fork").Process(target=serve, args=(listener,))
        process.start()
        try:
            yield listener.getsockname()[1], psutil.Process(process.pid)
        finally:
            process.kill()
            process.join()


def _cpu_us(port: int, process: psutil.Process) -> float:
    headers = {"Host": "localhost", "Content-Type": "application/json", "Accept": "application/json"}
    before = sum(process.cpu_times()[:2])
    with Traffic(Load(port, post_bytes("/", headers, _SMALL_BODY), 1, 64)) as traffic:
        requests = traffic.outcomes().counts()[200]
    return 1e6 * (sum(process.cpu_times()[:2]) - before) / requests


def _bulk_ms(port: int, _: psutil.Process) -> float:
    return Connection(port).median_ms(post_bytes("/", {"Host": "localhost"}, _BULK_BODY), 3, 1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=7)
    rounds = parser.parse_args().rounds
    print_machine()
    with _running(_serve_ours) as ours, _running(_serve_uvicorn) as theirs:
        for name, unit, measure in (("a small request, CPU time", "us", _cpu_us), ("a bulk request", "ms", _bulk_ms)):
            figures = by_turns_ms(partial(measure, *ours), partial(measure, *theirs), rounds=rounds)
            for server, figure in zip(("Evenstep", f"uvicorn {uvicorn.__version__}"), figures, strict=True):
                report(f"{name}: {server}", figure, unit)


if __name__ == "__main__":
    main()
