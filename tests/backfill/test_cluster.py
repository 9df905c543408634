"""A real cluster: a scheduler, and worker processes on loopback."""

import contextlib
import os
import signal
import socket
from pathlib import Path

import dask.dataframe as dd
import pandas as pd
import pytest
from distributed import Client, LocalCluster

import evenstep
from evenstep.backfill import schedulers
from evenstep.errors import InvalidInputError, SkippedSeriesWarning
from tests.backfill.support import assert_same_series, in_parts, write_files

MODELS = """
import os, signal

def mean_but_dies_once(windows):
    try:
        os.remove({fuse!r})
        os.kill(os.getpid(), signal.SIGKILL)
    except FileNotFoundError:
        return windows.mean(axis=1)

def on_gpu(windows):
    return windows[:, 0] * 0 + hasattr(windows, "__cuda_array_interface__")
"""
CONFIG = """
[pipelines.{name}]
step = "1h"
model = {{ kind = "python", entry = "cluster_models:{name}", window = 6, inputs = ["x"], outputs = ["y"] }}
"""


@pytest.fixture(scope="module")
def cluster():
    scheduler = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(
        n_workers=3, threads_per_worker=1, host="127.0.0.1", dashboard_address=None, scheduler_kwargs=scheduler
    ) as running:
        yield running


@pytest.fixture
def client(cluster):
    with Client(cluster) as connected:
        connected.wait_for_workers(3)
        yield connected


@pytest.fixture
def config(tmp_path):
    (tmp_path / "cluster_models.py").write_text(MODELS.format(fuse=str(tmp_path / "fuse")))
    path = tmp_path / "pipelines.toml"
    path.write_text("".join(CONFIG.format(name=name) for name in ("mean_but_dies_once", "on_gpu")))
    return path


def read_or_die(part, fuse):
    with contextlib.suppress(FileNotFoundError):
        if part.index[0] > 3000:
            Path(fuse).unlink()
            os.kill(os.getpid(), signal.SIGKILL)
    return part


def test_a_frame_survives_a_worker_that_is_killed_while_reading(client, history, tmp_path):
    (tmp_path / "fuse").touch()
    before = set(client.run(os.getpid).values())
    lazy = dd.from_map(read_or_die, in_parts(history, 9), args=[str(tmp_path / "fuse")], meta=history.iloc[:0])
    options = {"agg": "last", "features": "lag:2", "device": "cpu"}
    assert_same_series(evenstep.transform(lazy, **options).compute(), evenstep.transform(history, **options))
    assert before - set(client.run(os.getpid).values())


@pytest.mark.usefixtures("small_partitions")
def test_files_survive_a_worker_that_is_killed_while_computing(client, history, tmp_path, config, run):
    expected = evenstep.transform(history, "mean_but_dies_once", config=config)
    (tmp_path / "fuse").touch()
    arguments = [write_files(tmp_path / "in", history, 6), "--scheduler", client.scheduler.address, "--device", "cpu"]
    run(*arguments, "--config", config, "--pipeline", "mean_but_dies_once", "-o", f"{tmp_path}/out/")
    assert not (tmp_path / "fuse").exists()
    assert_same_series(pd.read_parquet(tmp_path / "out"), expected)

    run(*arguments, "-o", tmp_path / "out.parquet")
    pd.testing.assert_frame_equal(pd.read_parquet(tmp_path / "out.parquet"), evenstep.transform(history))


def test_errors_and_warnings_reach_the_caller(client, history, tmp_path, run):
    broken = history.assign(timestamp=history["timestamp"].mask(history.index == 5000))
    lazy = dd.from_pandas(broken, npartitions=3).persist()
    with pytest.raises(InvalidInputError) as caught:
        evenstep.transform(lazy).compute()
    assert (caught.value.code, caught.value.row) == ("invalid_time", 5001)

    with pytest.warns(SkippedSeriesWarning) as issued:
        evenstep.transform(lazy, on_error="skip").compute()
    assert list(issued.pop(SkippedSeriesWarning).message.errors) == [history["id"][5000]]

    arguments = [write_files(tmp_path / "in", broken, 2), "--scheduler", client.scheduler.address]
    assert "day-1.parquet: series" in run(*arguments, "-o", f"{tmp_path}/out/", status=1)[1]
    assert os.listdir(tmp_path) == ["in"]


def test_a_scheduler_that_is_not_there_is_an_error(history, tmp_path, run, monkeypatch):
    monkeypatch.setattr(schedulers, "_CONNECT_TIMEOUT_S", 0.2)
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{unused.getsockname()[1]}"
        arguments = [write_files(tmp_path / "in", history, 2), "--scheduler", address, "-o", f"{tmp_path}/out/"]
        assert f"cannot reach a Dask scheduler at {address}" in run(*arguments, status=1)[1]


@pytest.mark.gpu
@pytest.mark.usefixtures("small_partitions")
def test_a_worker_with_a_gpu_uses_it(client, history, tmp_path, config, run):
    lazy = dd.from_pandas(history, npartitions=4)
    assert evenstep.transform(lazy, "on_gpu", config=config).compute()["y"].tolist() == [1] * 12
    assert evenstep.transform(lazy, "on_gpu", config=config, device="cpu").compute()["y"].tolist() == [0] * 12

    arguments = [write_files(tmp_path / "in", history, 6), "--scheduler", client.scheduler.address]
    run(*arguments, "--config", config, "--pipeline", "on_gpu", "-o", f"{tmp_path}/out/")
    assert pd.read_parquet(tmp_path / "out")["y"].tolist() == [1] * 12

    run(*arguments, "--features", "zscore,lag:2", "-o", tmp_path / "out.parquet")
    expected = evenstep.transform(history, features="zscore,lag:2")
    pd.testing.assert_frame_equal(pd.read_parquet(tmp_path / "out.parquet"), expected, rtol=1e-9)
