import contextlib
import shutil
import socket
from concurrent.futures import ThreadPoolExecutor

import httpx
import orjson

from evenstep.formats.media import Media
from loadtest.support.raw_client import request_bytes
from loadtest.support.service import Service, wait_until
from tests.support import faulty_model
from tests.support.calls import series

CONFIG = """[pipelines.echo]
model = { kind = "python", entry = "faulty_model:echo", window = 1, inputs = ["value"], outputs = ["echo"] }"""


def body_of(*values):
    return {"series": [series([value], id=str(number)) for number, value in enumerate(values)]}


class FaultyService(Service):
    """Serves `faulty_model` as the pipeline `echo`."""

    def __init__(self, folder, environment=None, **settings):
        self.folder, self._threads = folder, ThreadPoolExecutor(32)
        shutil.copy(faulty_model.__file__, folder)
        (folder / "c.toml").write_text(CONFIG)
        settings = {"device": "cpu", "front_ends": 2, "config": folder / "c.toml"} | settings
        super().__init__({"FAULTY_MODEL_FOLDER": str(folder)} | (environment or {}), **settings)

    def __exit__(self, *details):
        (self.folder / "release").touch()
        super().__exit__(*details)

    def send(self, *values, **options):
        """A future of the reply, on a connection of its own."""
        url = f"{self.url}/v1/pipelines/echo"
        return self._threads.submit(httpx.post, url, params=options, json=body_of(*values), timeout=120, verify=False)

    def echoes(self, *values):
        return echoed(self.send(*values).result())

    def connect(self, *values):
        connection = socket.create_connection(("127.0.0.1", self.port), timeout=60)
        if values:
            connection.sendall(request_bytes("echo", {}, orjson.dumps(body_of(*values)), Media.JSON, Media.JSON))
        return connection

    def batches(self):
        return [list(map(float, line.split())) for line in (self.folder / "batches").read_text().splitlines()]

    def wait_for_depth(self, depth):
        wait_until(lambda: self.metrics()("queue_depth") == depth)

    @contextlib.contextmanager
    def held(self):
        """Keep the worker inside a batch, which `batches` then starts with. Gives that request's future."""
        (self.folder / "release").unlink(missing_ok=True)
        (self.folder / "batches").write_text("")
        holder = self.send(faulty_model.HOLD)
        wait_until(self.batches)
        try:
            yield holder
        finally:
            (self.folder / "release").touch()

    def queue(self, *requests, **options):
        """Send each tuple of values in turn, behind a held batch."""
        futures, depth = [], self.metrics()("queue_depth")
        for values in requests:
            futures.append(self.send(*values, **options))
            self.wait_for_depth(depth + len(futures))
        return futures

    def wait_for_restarts(self, count):
        wait_until(lambda: self.metrics()("worker_restarts_total") == count)
        wait_until(lambda: all(self.send(1).result().status_code == 200 for _ in range(8)), 240)


def echoed(reply):
    assert reply.status_code == 200, reply.text
    return [each["columns"]["echo"][0] for each in reply.json()["series"]]
