"""A real service in real processes, on a free loopback port."""

import contextlib
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import httpx
import psutil
from prometheus_client.parser import text_string_to_metric_families

_START_TIMEOUT_S = 240


def wait_until(condition: Callable[[], Any], timeout_s: float = 60) -> Any:
    deadline = time.monotonic() + timeout_s
    while not (result := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"still false after {timeout_s} s: {condition}")
        time.sleep(0.01)
    return result


class Metrics:
    """One scrape of `/metrics`."""

    def __init__(self, text: str) -> None:
        self.samples = [sample for family in text_string_to_metric_families(text) for sample in family.samples]

    def __call__(self, name: str, **labels: str) -> float:
        """The sum over the series that have these labels."""
        values = [s.value for s in self.samples if s.name == f"evenstep_{name}" and labels.items() <= s.labels.items()]
        if not values:
            raise KeyError((name, labels))
        return sum(values)


class Service:
    """`evenstep serve` as a context manager. Settings are keyword arguments: `Service(max_wait_ms=5)`."""

    def __init__(self, environment: dict[str, str] | None = None, *, wait: bool = True, **settings: object) -> None:
        flags = [f"--{name.replace('_', '-')}={value}" for name, value in ({"port": 0} | settings).items()]
        self._folder = tempfile.TemporaryDirectory()
        self._wait = wait
        self.log_path = Path(self._folder.name, "log")
        environment = {"EVENSTEP_DATA_DIR": f"{self._folder.name}/data"} | (environment or {})
        with self.log_path.open("wb") as log:
            self.process = subprocess.Popen(
                [sys.executable, "-m", "evenstep", "serve", *flags], stderr=log, env=os.environ | environment
            )

    def __enter__(self) -> Self:
        try:
            self.url = self._logged("ready" if self._wait else "starting")["url"]
            self.port = int(self.url.rpartition(":")[2])
            self.client = httpx.Client(base_url=self.url, timeout=120, trust_env=False)
            if self._wait:
                self.wait_ready()
        except BaseException:
            self.process.kill()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.client.close()
        self.process.terminate()
        try:
            self.process.wait(30)
        finally:
            self.process.kill()
            self._folder.cleanup()

    def log(self) -> list[dict[str, Any]]:
        lines = self.log_path.read_text().splitlines(keepends=True)
        return [json.loads(line) for line in lines if line.startswith("{") and line.endswith("\n")]

    def _logged(self, message: str) -> dict[str, Any]:
        def found() -> dict[str, Any] | None:
            if self.process.poll() is not None:
                raise RuntimeError(f"the service ended:\n{self.log_path.read_text()}")
            return next((line for line in self.log() if line["message"] == message), None)

        return wait_until(found, _START_TIMEOUT_S)

    def wait_ready(self) -> None:
        wait_until(lambda: self.client.get("/readyz").status_code == 200, _START_TIMEOUT_S)

    def metrics(self) -> Metrics:
        return Metrics(self.client.get("/metrics").text)

    def children(self, module: str = "") -> list[psutil.Process]:
        """`evenstep.worker`, `evenstep.frontend` or `evenstep.streams`."""
        found = []
        for child in psutil.Process(self.process.pid).children():
            with contextlib.suppress(psutil.Error):
                if module in " ".join(child.cmdline()):
                    found.append(child)
        return found

    def footprint(self) -> "Footprint":
        """The total over all processes. A page that several share is counted once."""
        memory = descriptors = segments = 0
        for process in [psutil.Process(self.process.pid), *self.children()]:
            with contextlib.suppress(psutil.Error, OSError):
                memory += process.memory_full_info().pss
                descriptors += process.num_fds()
                segments += Path(f"/proc/{process.pid}/maps").read_text().count("memfd:evenstep")
        return Footprint(memory / 1e6, descriptors, segments)


@dataclass(frozen=True)
class Footprint:
    """A service's memory, open descriptors and mapped shared-memory segments."""

    megabytes: float
    descriptors: int
    segments: int
