"""Mosec: a Rust front end and batcher, with Python workers."""

import sys
from collections.abc import Callable
from typing import Any

from mosec import Server, Worker

from loadtest.peers import batched
from loadtest.peers.setup import Setup, announce_ready

SETUP = Setup.current()
# By default Mosec binds every interface, logs at length, and sheds load at 1,024 requests or 3 seconds.
_SETTINGS = ["--address=127.0.0.1", f"--port={SETUP.port}", "--log-level=error", "--capacity=65536", "--timeout=30000"]


class _Stage(Worker):
    """Bytes pass through Mosec's own codecs, which see one request at a time."""

    work: Callable[[list], list]

    def deserialize(self, data: bytes) -> bytes:
        return data

    def serialize(self, data: bytes) -> bytes:
        return data

    def forward(self, data: Any) -> Any:
        return self.work(data) if self.max_batch_size > 1 else self.work([data])[0]


class AllInOne(_Stage):
    """A single stage that decodes, computes and encodes."""

    def __init__(self) -> None:
        self.work = batched.Chronos(SETUP.model, SETUP.device) if SETUP.model else batched.outliers
        announce_ready()


class Decode(_Stage):
    """The first of a forecast's three stages."""

    work = staticmethod(batched.read_contexts)


class Predict(_Stage):
    """The forecast's model stage."""

    def __init__(self) -> None:
        self.work = batched.Chronos(SETUP.model, SETUP.device).predict
        announce_ready()


class Encode(_Stage):
    """The last of a forecast's three stages."""

    work = staticmethod(batched.write_forecasts)


def main() -> None:
    sys.argv[1:] = _SETTINGS
    server = Server()
    tuning = SETUP.tuning
    stages = [(AllInOne, tuning.workers, tuning.batch, tuning.wait_ms)]
    if SETUP.model and tuning.front_ends:
        codec = tuning.front_ends, 64, 1
        stages = [(Decode, *codec), (Predict, *stages[0][1:]), (Encode, *codec)]
    for worker, count, batch, wait_ms in stages:
        server.append_worker(worker, count, batch, max(wait_ms, 1), route=SETUP.path)  # to Mosec, a wait of 0 is 10 ms
    server.run()


if __name__ == "__main__":
    main()
