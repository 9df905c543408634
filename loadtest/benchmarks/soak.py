"""Mixed requests, bad input, disconnects and worker kills. Every reply is checked against its own request."""

import argparse
import asyncio
import multiprocessing
import random
import time
from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor, wait
from dataclasses import dataclass

import numpy as np
import orjson
import pyarrow as pa
import uvloop

from evenstep.core.threads import usable_cores
from evenstep.formats.media import Media
from loadtest.support.bodies import table_request
from loadtest.support.measure import print_machine
from loadtest.support.raw_client import AsyncConnection, Reply, request_bytes
from loadtest.support.service import Footprint, Service, wait_until

_CONNECTIONS = 32
_REPLY_TIMEOUT_S = 60
_MAX_RUN_S = 3600
_KINDS = {
    "json": 55,
    "csv": 8,
    "outliers": 15,
    "forecast": 8,
    "bad value": 5,
    "bad body": 3,
    "short deadline": 2,
    "large": 0.3,
}
_KILL_EVERY_S = 20
_POLL_S = 0.01
_DISCONNECT_SHARE = 0.03
_LARGE_ROWS = 20_000


def _case(kind: str, number: int) -> tuple[bytes, Callable[[Reply], bool]]:
    """Return a request whose id and values are unique, and a check of its reply."""
    name = f"s{number}"
    line = [float(number + step) for step in range(5)]
    series = {"id": name, "timestamps": [0, 60, 180, 240], "values": line[:2] + line[3:]}

    def holds(column: str, expected: list[float]) -> Callable[[Reply], bool]:
        def check(reply: Reply) -> bool:
            (result,) = orjson.loads(reply.body)["series"] if reply.status == 200 else [{}]
            return result.get("id") == name and np.allclose(result["columns"][column], expected, rtol=0, atol=1e-6)

        return check

    def locates_the_bad_value(reply: Reply) -> bool:
        return reply.status == 422 and orjson.loads(reply.body).items() >= {"series": name, "row": 2}.items()

    def as_json(pipeline: str, body: bytes = b"", **options: object) -> bytes:
        return request_bytes(pipeline, {"step": "1min"} | options, body or orjson.dumps(series), Media.JSON, Media.JSON)

    match kind:
        case "csv":
            body = f"id,time,value\n{name},1970-01-01 00:00,{line[0]}\n{name},1970-01-01 00:04,{line[4]}\n".encode()
            return request_bytes("preprocess", {"step": "1min"}, body, Media.CSV, Media.JSON), holds("value", line)
        case "outliers":
            return as_json("outliers", threshold=number % 3), holds("value", line)
        case "forecast":
            return as_json("forecast", horizon=1), holds("value_forecast", [number + 5])
        case "bad value":
            series["values"][1] = "oops"
            return as_json("preprocess"), locates_the_bad_value
        case "bad body":
            return as_json("preprocess", b"{" + name.encode()), lambda reply: reply.status == 400
        case "short deadline":
            return as_json("preprocess", timeout_ms=1), lambda reply: reply.status == 504 or holds("value", line)(reply)
        case "large":
            minutes = np.arange(_LARGE_ROWS)
            table = pa.table(
                {"id": pa.repeat(name, _LARGE_ROWS), "time": 60 * minutes, "value": minutes + float(number)}
            )
            return (
                table_request(table, Media.ARROW, options={"time_unit": "s"}),
                lambda reply: (
                    reply.status == 200 and pa.ipc.open_stream(reply.body).read_all()["value"].equals(table["value"])
                ),
            )
    return as_json("preprocess"), holds("value", line)


async def _client(port: int, numbers: range, tally: Counter[str]) -> None:
    connection = await AsyncConnection.to(port)
    for number in numbers:
        rng = random.Random(number)
        (kind,) = rng.choices(list(_KINDS), list(_KINDS.values()))
        request, is_right = _case(kind, number)
        if rng.random() < _DISCONNECT_SHARE:
            connection.call(request[: rng.choice([len(request), len(request) - 9])])
            await asyncio.sleep(rng.choice([0, 0.002]))
            connection.transport.abort()
            tally["disconnected"] += 1
            connection = await AsyncConnection.to(port)
            continue
        async with asyncio.timeout(_REPLY_TIMEOUT_S):
            while _failed_by_kill(reply := await connection.call(request)):
                tally[f"retried after {reply.status}"] += 1
                await asyncio.sleep(0.1)
        tally["right" if is_right(reply) else f"WRONG: {kind} got {reply.status}"] += 1
    connection.transport.close()


def _failed_by_kill(reply: Reply) -> bool:
    return reply.status == 503 or (reply.status == 500 and orjson.loads(reply.body)["code"] == "worker_crashed")


def _process(port: int, numbers: range) -> Counter[str]:
    async def clients() -> None:
        async with asyncio.timeout(_MAX_RUN_S):
            await asyncio.gather(*(_client(port, numbers[first::_CONNECTIONS], tally) for first in range(_CONNECTIONS)))

    tally: Counter[str] = Counter()
    uvloop.run(clients())
    return tally


@dataclass
class Soak:
    """The outcome of a soak: how many requests ended in each way, and how often the worker was killed."""

    tally: Counter[str]
    kills: int
    footprints: list[Footprint]
    """Just before each kill."""


def soak(service: Service, requests: int, processes: int = 1, kill_after: Sequence[int] | None = None) -> Soak:
    """Kill the worker once for each count of successful replies in `kill_after`, or else every 20 seconds.

    A missing reply raises TimeoutError.
    """
    footprints = []

    def kill_worker() -> None:
        footprints.append(service.footprint())
        service.children("evenstep.worker")[0].kill()
        wait_until(lambda: service.metrics()("worker_restarts_total") == len(footprints))
        service.wait_ready()

    with ProcessPoolExecutor(processes, multiprocessing.get_context("spawn")) as pool:
        parts = [pool.submit(_process, service.port, range(first, requests, processes)) for first in range(processes)]
        if kill_after is None:
            while wait(parts, _KILL_EVERY_S).not_done:
                kill_worker()
        for count in kill_after or ():
            while service.metrics()("requests_total", code="200") < count and wait(parts, _POLL_S).not_done:
                pass
            kill_worker()
    return Soak(sum((part.result() for part in parts), Counter()), len(footprints), footprints)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="auto")
    parser.add_argument("--requests", type=int, default=1_000_000)
    arguments = parser.parse_args()
    print_machine()
    with Service(device=arguments.device) as service:
        idle = service.footprint()
        began = time.monotonic()
        result = soak(service, arguments.requests, max(1, usable_cores() // 4))
        print(f"{dict(result.tally)}; {result.kills} kills in {time.monotonic() - began:.0f} s")
        print("MB before each kill:", *(f"{each.megabytes:.0f}" for each in result.footprints))
        time.sleep(35)  # spare shared memory is kept for 30 s
        print(
            f"idle before: {idle}\nidle after:  {service.footprint()}\nqueue depth: {service.metrics()('queue_depth')}"
        )
        assert not any(outcome.startswith("WRONG") for outcome in result.tally)


if __name__ == "__main__":
    main()
