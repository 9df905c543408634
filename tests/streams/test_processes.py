"""Streams in real processes, which are killed, share a folder, or run out of disk."""

import contextlib
import shutil
import subprocess
import sys
import threading

import httpx
import numpy as np
import psutil
import pytest

from loadtest.support.service import Service, wait_until

URL = "/v1/streams/plant"
START_S = 1_736_157_600
VALUES = np.random.default_rng(0).normal(20, 1, 20_000).round(2).tolist()


def document(first, stop):
    return {"id": "a", "timestamps": [START_S + 60 * at for at in range(first, stop)], "values": VALUES[first:stop]}


def series(reply):
    assert reply.status_code == 200, reply.text
    (only,) = reply.json()["series"]
    return only["columns"]


class Sender(threading.Thread):
    """Appends a reading at a time, and repeats each until it is acknowledged."""

    def __init__(self, url, first):
        super().__init__()
        self.url = url
        self.acknowledged = first
        self.scores = {}
        self.statuses = set()
        self.stopping = threading.Event()

    def run(self):
        with httpx.Client(timeout=120, trust_env=False) as client:
            while not self.stopping.wait(0.002):
                at = self.acknowledged
                with contextlib.suppress(httpx.TransportError):
                    reply = client.post(f"{self.url}{URL}?close=true", json=document(at, at + 1))
                    self.statuses.add(reply.status_code)
                    if reply.status_code == 200:
                        self.scores |= dict(zip([at], series(reply)["value_score"], strict=False))
                        self.acknowledged += 1

    def wait_for_more(self, count):
        wanted = self.acknowledged + count
        wait_until(lambda: self.acknowledged >= wanted or not self.is_alive(), 200)
        assert self.is_alive()


def test_after_any_process_is_killed_every_acknowledged_reading_is_there_once(tmp_path, device):
    settings = {"device": device, "front_ends": 1, "data_dir": tmp_path}
    with Service(**settings) as service:
        service.client.put(f"{URL}?step=1min&retention=1y").raise_for_status()
        service.client.post(f"{URL}?close=true", json=document(0, 300)).raise_for_status()
        sender = Sender(service.url, 300)
        sender.start()
        try:
            for turn, module in enumerate(["streams", "worker", "frontend", "streams"]):
                sender.wait_for_more(70 + turn)  # enough in all for the log to be folded
                (child,) = service.children(f"evenstep.{module}")
                child.kill()
            sender.wait_for_more(10)
            children = service.children()
            for process in (service.process, *children):
                process.kill()
            psutil.wait_procs(children, 10)
        finally:
            sender.stopping.set()
            sender.join()
    assert sender.statuses <= {200, 503}

    count = sender.acknowledged
    with Service(**settings) as service:
        client = service.client
        assert client.get("/v1/streams").json()["warnings"] == []
        kept = series(client.get(f"{URL}/pipelines/preprocess?agg=sum&fill=none"))["value"]
        assert kept in (VALUES[:count], VALUES[: count + 1])
        retried = client.post(f"{URL}?close=true", json=document(0, count + 20))
        assert (retried.headers["x-late-readings"], retried.headers["x-repeated-readings"]) == ("0", str(len(kept)))
        scores = series(client.post("/v1/pipelines/anomaly?step=1min", json=document(0, count + 20)))["value_score"]
    assert series(retried)["value_score"] == scores[len(kept) :]
    assert len(sender.scores) >= count - 304, "a kill can cost one reply"
    assert sender.scores == {at: scores[at] for at in sender.scores}


def test_the_folder_comes_with_the_first_stream_and_is_one_services_alone(tmp_path):
    folder = tmp_path / "data"
    evenstep = [sys.executable, "-m", "evenstep"]
    with Service(device="cpu", front_ends=1, data_dir=folder) as service:
        assert service.client.get("/v1/streams").json()["streams"] == []
        assert service.client.get(URL).status_code == 404
        assert not folder.exists()
        assert service.children("evenstep.streams") == []
        service.client.put(f"{URL}?pipeline=preprocess&step=1min").raise_for_status()

        second = subprocess.run(
            [*evenstep, "serve", "--port=0", f"--data-dir={folder}"], capture_output=True, text=True
        )
        assert second.returncode != 0
        assert f"another service is using {folder}" in second.stderr

        assert series(service.client.post(URL, json=document(0, 3)))["value"] == VALUES[:2]
        subprocess.run([*evenstep, "backup", folder, tmp_path / "copy"], check=True)
    with Service(device="cpu", front_ends=1, data_dir=tmp_path / "copy") as restored:
        assert series(restored.client.post(URL, json=document(3, 4)))["value"] == VALUES[2:3]


@pytest.fixture
def small_disk(tmp_path):
    mount = ["mount", "-t", "tmpfs", "-o", "size=4m", "tmpfs", tmp_path]
    if not shutil.which("mount") or subprocess.run(mount, capture_output=True).returncode:
        pytest.skip("needs the right to mount a small file system")
    yield tmp_path
    subprocess.run(["umount", "--lazy", tmp_path], check=True)


def test_a_full_disk_is_a_507_and_leaves_the_stream_readable(small_disk):
    with Service(device="cpu", front_ends=1, data_dir=small_disk / "data") as service:
        client = service.client
        client.put(f"{URL}?pipeline=preprocess&step=1min").raise_for_status()
        client.post(URL, json=document(0, 100)).raise_for_status()
        with contextlib.suppress(OSError):
            (small_disk / "other").write_bytes(bytes(2**23))
        for reply in (client.post(URL, json=document(100, 200)), client.post(f"{URL}/write", content="m v=1")):
            assert (reply.status_code, reply.json()["code"]) == (507, "disk_full")
        assert series(client.get(f"{URL}/pipelines/preprocess"))["value"] == VALUES[:100]
        assert client.get(f"{URL}/events").status_code == client.get("/readyz").status_code == 200
        (small_disk / "other").unlink()
        assert series(client.post(URL, json=document(100, 200)))["value"] == VALUES[99:199]


KILLED_ONCE = """
import os, pathlib, signal

def double(windows):
    if (mark := pathlib.Path({mark!r})).exists():
        mark.unlink()
        os.kill(os.getpid(), signal.SIGKILL)
    return 2 * windows[:, -1]
"""


def test_an_append_whose_worker_is_killed_as_it_scores_gets_its_rows_when_sent_again(tmp_path):
    mark = tmp_path / "mark"
    (tmp_path / "model.py").write_text(KILLED_ONCE.format(mark=str(mark)))
    model = 'kind = "python", entry = "model:double", window = 1, returns = "each", inputs = ["value"], outputs = ["y"]'
    (tmp_path / "c.toml").write_text(f"[pipelines.double]\nmodel = {{ {model} }}")
    with Service(device="cpu", front_ends=1, config=tmp_path / "c.toml") as service:
        service.client.put(f"{URL}?step=1min&retention=1y&pipeline=double").raise_for_status()
        mark.touch()
        lost = service.client.post(f"{URL}?close=true", json=document(0, 2))
        assert (lost.status_code, lost.json()["code"]) == (503, "worker_lost")
        service.wait_ready()

        def answered():
            reply = service.client.post(f"{URL}?close=true", json=document(0, 2))
            return reply.status_code != 503 and reply

        assert series(wait_until(answered))["y"] == pytest.approx([2 * value for value in VALUES[:2]])
