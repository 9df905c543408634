"""The soak's service, and what is done to it while it serves."""

import contextlib
import tempfile
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil

from loadtest.support.bodies import json_request
from loadtest.support.sender import allow_many_connections
from loadtest.support.service import Service, wait_until
from loadtest.support.traffic import Load, Traffic
from loadtest.support.workload import reference_workload

_CONFIG = """[pipelines.scaled.model]
kind = "python"
entry = "model:predict"
window = 1
returns = "each"
inputs = ["value"]
outputs = ["factor"]

[streams.soak]
step = "1min"
retention = "3650d"
"""
_MODEL = "def predict(windows):\n    return 0 * windows[:, -1] + {}\n"
_QUEUE_SIZE = 256
_OVERLOAD_CONNECTIONS = 4 * _QUEUE_SIZE
_OVERLOAD_S = 3


class SoakService(Service):
    """It has a stream, and a pipeline whose model gives a factor that each reload changes."""

    def __init__(self, **settings: object) -> None:
        self._files = tempfile.TemporaryDirectory()
        self.folder = Path(self._files.name)
        (self.folder / "c.toml").write_text(_CONFIG)
        (self.folder / "model.py").write_text(_MODEL.format(0))
        self.versions: list[str] = []
        """Those that have been served, by factor."""
        self.overload_statuses: Counter[int] = Counter()
        super().__init__(config=self.folder / "c.toml", max_queue_size=_QUEUE_SIZE, **settings)

    def __exit__(self, *_: object) -> None:
        with self._files:
            super().__exit__()

    def note_version(self) -> None:
        pipelines = self.client.get("/v1/pipelines").json()["pipelines"]
        self.versions += [each["version"] for each in pipelines if each["name"] == "scaled"]

    def faults(self) -> list[Callable[[], None]]:
        """Each returns once the service has recovered. A worker is killed while the model on disk is broken."""
        return [
            self.reload_a_broken_model,
            self.kill_the_worker,
            self.reload_under_overload,
            self.kill_the_stream_process,
            self.kill_the_worker_during_a_reload,
        ]

    def reload_a_broken_model(self) -> None:
        (self.folder / "model.py").write_text("broken(")
        assert self.client.post("/v1/reload").json()["code"] == "reload_failed"

    def kill_the_worker(self) -> None:
        self._kill("evenstep.worker", "worker_restarts_total")

    def kill_the_stream_process(self) -> None:
        self._kill("evenstep.streams", "stream_process_restarts_total")
        self.client.get("/v1/streams").raise_for_status()

    def reload_under_overload(self) -> None:
        allow_many_connections()
        load = Load(self.port, json_request(reference_workload(1), "anomaly"), _OVERLOAD_S, _OVERLOAD_CONNECTIONS)
        with Traffic(load) as traffic:
            self._reload()
            self.overload_statuses.update(traffic.outcomes().counts())

    def kill_the_worker_during_a_reload(self) -> None:
        (serving,) = self.children("evenstep.worker")
        with ThreadPoolExecutor() as threads:
            reload = threads.submit(self._reload)
            wait_until(lambda: reload.done() or len(self.children("evenstep.worker")) == 2)
            with contextlib.suppress(psutil.NoSuchProcess):
                serving.kill()
            reload.result()

    def _reload(self) -> None:
        (self.folder / "model.py").write_text(_MODEL.format(len(self.versions)))
        reply = self.client.post("/v1/reload")
        assert reply.json().get("failed_streams") == {}, reply.text
        self.note_version()
        wait_until(lambda: len(self.children("evenstep.worker")) == 1)

    def _kill(self, module: str, counter: str) -> None:
        restarts = self.metrics()(counter)
        (child,) = self.children(module)
        child.kill()
        wait_until(lambda: self.metrics()(counter) > restarts)
        self.wait_ready()
