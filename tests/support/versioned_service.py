"""A service whose pipeline `scaled` multiplies by a factor that a test can change on disk."""

import contextlib
import threading

import httpx

from loadtest.support.service import Service
from tests.support.calls import series

TABLE = """[pipelines.{name}.model]
kind = "python"
entry = "{name}:predict"
window = 1
returns = "each"
inputs = ["value"]
outputs = ["y"]
"""
CONFIG = TABLE.format(name="scaled")


class VersionedService(Service):
    def __init__(self, folder, environment=None, config=CONFIG, **settings):
        self.folder = folder
        (folder / "tmp").mkdir()
        self.write("c.toml", config)
        self.write_factor(2)
        defaults = {"device": "cpu", "front_ends": 2, "config": folder / "c.toml", "data_dir": folder / "data"}
        super().__init__({"TMPDIR": str(folder / "tmp")} | (environment or {}), **defaults | settings)

    def write(self, name, text):
        (self.folder / "new").write_text(text)
        (self.folder / "new").rename(self.folder / name)

    def write_factor(self, factor, name="scaled"):
        self.write(f"{name}.py", f"def predict(windows):\n    return {factor} * windows[:, -1]\n")

    def reload(self, **request):
        return httpx.post(f"{self.url}/v1/reload", timeout=240, verify=False, **request)

    def versions(self):
        return {each["name"]: each["version"] for each in self.client.get("/v1/pipelines").json()["pipelines"]}

    def served(self, name="scaled"):
        """The factor and the version, on a new connection."""
        return factor_and_version(httpx.post(f"{self.url}/v1/pipelines/{name}", json=series([1]), verify=False))

    def logged(self, message):
        return [line for line in self.log() if line["message"] == message]

    @contextlib.contextmanager
    def under_load(self, *senders):
        """Each sender is called with a client, over and over. Gives the list of what they return or raise."""
        outcomes = []
        stop = threading.Event()

        def send(sender):
            with httpx.Client(base_url=self.url, timeout=120, verify=False) as client:
                while not stop.wait(0.005):
                    try:
                        outcomes.append(sender(client))
                    except Exception as error:
                        outcomes.append(error)

        threads = [threading.Thread(target=send, args=(sender,)) for sender in senders]
        for thread in threads:
            thread.start()
        try:
            yield outcomes
        finally:
            stop.set()
            for thread in threads:
                thread.join()


def factor_and_version(reply):
    """For a reply to readings of 1. All its rows must have one factor."""
    assert reply.status_code == 200, reply.text
    (factor,) = {value for each in reply.json()["series"] for value in each["columns"]["y"]}
    return factor, reply.headers["x-model-version"]
