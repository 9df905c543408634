"""Mixed requests, appends, bad input and disconnects, under kills, reloads and overload. Every reply is checked."""

import argparse
import asyncio
import multiprocessing
import random
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor, wait
from dataclasses import dataclass, field
from itertools import cycle, islice
from pathlib import Path

import numpy as np
import orjson
import uvloop

from evenstep.core.threads import usable_cores
from loadtest.support.measure import print_machine
from loadtest.support.raw_client import AsyncConnection, Reply
from loadtest.support.service import Footprint, wait_until
from loadtest.support.soak_requests import READINGS_PER_APPEND, STREAM, append_request, checked_request, stream_readings
from loadtest.support.soak_service import SoakService

_CONNECTIONS = 32
_REPLY_TIMEOUT_S = 120
_MAX_RUN_S = 3600
_KINDS = {
    "json": 40,
    "append": 10,
    "model": 8,
    "csv": 8,
    "outliers": 12,
    "forecast": 8,
    "bad value": 5,
    "bad body": 3,
    "short deadline": 2,
    "large": 0.3,
}
_DISCONNECT_SHARE = 0.03


@dataclass
class _Client:
    """One connection's requests, and what their replies said. It appends to a series of its own."""

    number: int
    tally: Counter[str] = field(default_factory=Counter)
    versions: Counter[tuple[float, str]] = field(default_factory=Counter)
    """The model's factor, with the version that the same reply named."""
    appends: int = 0
    """Those that were acknowledged. One that was not is sent again."""
    expected: dict[int, float | None] = field(default_factory=dict)
    """By second, the detector's expected value in an append's reply."""

    async def run(self, port: int, numbers: range, stop: Path) -> None:
        connection = await AsyncConnection.to(port)
        for number in numbers:
            if stop.exists():
                break
            rng = random.Random(number)
            (kind,) = rng.choices(list(_KINDS), list(_KINDS.values()))
            if kind == "append":
                request, is_right = append_request(self.number, self.appends), self._note_append
            else:
                request, is_right = checked_request(kind, number)
            if rng.random() < _DISCONNECT_SHARE:
                connection.call(request[: rng.choice([len(request), len(request) - 9])])
                await asyncio.sleep(rng.choice([0, 0.002]))
                connection.transport.abort()
                self.tally["disconnected"] += 1
                connection = await AsyncConnection.to(port)
                continue
            async with asyncio.timeout(_REPLY_TIMEOUT_S):
                while code := _code_to_retry(reply := await connection.call(request)):
                    self.tally[f"retried after {code}"] += 1
                    await asyncio.sleep(0.1)
            self.tally["right" if is_right(reply) else f"WRONG: {kind} got {_code_of(reply) or reply.status}"] += 1
            if kind == "model" and reply.status == 200:
                factors = orjson.loads(reply.body)["series"][0]["columns"]["factor"]
                self.versions.update({(factor, reply.headers["x-model-version"]) for factor in factors})
        connection.transport.close()

    def _note_append(self, reply: Reply) -> bool:
        """An append that is sent again has no rows if the first was stored."""
        if reply.status != 200:
            return False
        self.appends += 1
        for series in orjson.loads(reply.body)["series"]:
            self.expected.update(zip(series["timestamps"], series["columns"]["value_expected"], strict=True))
        return True


def _code_of(reply: Reply) -> str | None:
    return orjson.loads(reply.body)["code"] if reply.status >= 400 else None


def _code_to_retry(reply: Reply) -> str | None:
    """That of an error which a kill or overload explains."""
    code = _code_of(reply) if reply.status in (429, 500, 503) else None
    return code if code in ("queue_full", "starting", "worker_lost", "worker_crashed", "unavailable") else None


def _run_clients(port: int, numbers: range, stop: Path) -> list[_Client]:
    async def run() -> None:
        async with asyncio.timeout(_MAX_RUN_S):
            await asyncio.gather(*(each.run(port, numbers[i::_CONNECTIONS], stop) for i, each in enumerate(clients)))

    clients = [_Client(numbers.start * _CONNECTIONS + index) for index in range(_CONNECTIONS)]
    uvloop.run(run())
    return clients


def _stream_outcomes(service: SoakService, client: _Client) -> Iterator[tuple[str, int]]:
    """Every acknowledged reading must be there, and each row must be what one request gives."""
    sent = stream_readings(client.number, 0, client.appends)
    kept = service.client.get(f"{STREAM}/pipelines/preprocess", params={"id": sent["id"], "fill": "none"})
    values = kept.raise_for_status().json()["series"][0]["columns"]["value"]
    are_kept = values[: READINGS_PER_APPEND * client.appends] == sent["values"]
    yield "readings kept" if are_kept else "WRONG: readings of a series with a loss", len(sent["values"])

    whole = service.client.post("/v1/pipelines/anomaly?step=1min&time_unit=s", json=sent).raise_for_status()
    wanted = np.array(whole.json()["series"][0]["columns"]["value_expected"], float)
    got = np.array(list(client.expected.values()), float)
    agree = np.isclose(got, wanted[[second // 60 for second in client.expected]], rtol=0, atol=1e-6, equal_nan=True)
    yield "rows of appends right", int(agree.sum())
    yield "WRONG: rows of appends", int((~agree).sum())


def _compile_stream_kernels(service: SoakService) -> None:
    """With no cache, a stream's first two appends may time out."""
    for minute in range(2):
        body = {"id": "first", "timestamps": [60 * minute], "values": [1]}
        wait_until(lambda body=body: service.client.post(f"{STREAM}?close=true", json=body).is_success, 240)


@dataclass
class Soak:
    """The outcome of a soak."""

    tally: Counter[str]
    """How many requests and readings ended in each way."""
    faults: Counter[str]
    footprints: list[Footprint]
    """Just before each fault."""

    @property
    def wrong(self) -> list[str]:
        return [outcome for outcome in self.tally if outcome.startswith("WRONG")]


def soak(service: SoakService, requests: int, processes: int, pause_s: float, rounds: int | None = None) -> Soak:
    """Cause each fault in turn until the requests end, or for so many rounds. A missing reply raises TimeoutError."""
    result = Soak(Counter(), Counter(), [])
    stop = service.folder / "stop"
    faults = service.faults()
    service.note_version()
    _compile_stream_kernels(service)
    with ProcessPoolExecutor(processes, multiprocessing.get_context("spawn")) as pool:
        parts = [pool.submit(_run_clients, service.port, range(i, requests, processes), stop) for i in range(processes)]
        try:
            for fault in islice(cycle(faults), rounds and rounds * len(faults)):
                if not wait(parts, pause_s).not_done:
                    break
                result.footprints.append(service.footprint())
                fault()
                result.faults[fault.__name__.replace("_", " ")] += 1
            wait(parts, pause_s)
        finally:
            stop.touch()

    for client in (client for part in parts for client in part.result()):
        result.tally += client.tally
        for version, count in client.versions.items():
            is_right = version in enumerate(service.versions)
            result.tally["versions right" if is_right else "WRONG: the version named"] += count
        if client.appends:
            result.tally += Counter(dict(_stream_outcomes(service, client)))
    for status, count in service.overload_statuses.items():
        result.tally[f"{'' if status in (200, 429) else 'WRONG: '}overload got {status}"] += count
    return result


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="auto")
    parser.add_argument("--requests", type=int, default=1_000_000)
    parser.add_argument("--pause", type=float, default=10, help="seconds between faults")
    parser.add_argument("--rounds", type=int, help="stop after each fault has come so many times")
    parser.add_argument(
        "--idle", type=float, default=35, help="seconds to wait at the end; spare memory is kept for 30"
    )
    arguments = parser.parse_args()
    print_machine()
    with SoakService(device=arguments.device) as service:
        idle = service.footprint()
        began = time.monotonic()
        result = soak(service, arguments.requests, max(1, usable_cores() // 4), arguments.pause, arguments.rounds)
        print(f"in {time.monotonic() - began:.0f} s, on {service.client.get('/v1/info').json()['device']}:")
        for name, count in (*result.faults.items(), *sorted(result.tally.items())):
            print(f"{count:>12,}  {name}")
        print("MB before each fault:", *(f"{each.megabytes:.0f}" for each in result.footprints))
        time.sleep(arguments.idle)
        print(f"idle before: {idle}\nidle after:  {service.footprint()}")
        print(f"queue depth: {service.metrics()('queue_depth')}")
        assert not result.wrong, result.wrong


if __name__ == "__main__":
    main()
