import argparse
import json
import os
import runpy
import socket
import subprocess
import sys
from importlib.util import find_spec

import pyarrow as pa
import pytest

from evenstep.cli.main import main
from tests.compatibility import KEY, from_every_release
from tests.compatibility.release import READINGS

LAST_ROW = "a,2026-02-02T00:03:00Z,8,false"
OPTIONAL_MODULES = {"whole_job": "torch", "mosec": "mosec", "litserve": "litserve"}
"""By a word of a load test's command line: the module that it needs."""


@pytest.fixture
def file(tmp_path):
    (tmp_path / "in.csv").write_text(READINGS)
    return str(tmp_path / "in.csv")


@pytest.mark.parametrize("ending", from_every_release("file_endings"))
def test_run_writes_and_reads_each_file_ending(file, tmp_path, capfd, ending):
    output = str(tmp_path / f"out{ending}")
    assert main(["run", file, "--step", "1min", "--columns", "x", "-o", output]) == 0
    assert main(["run", output]) == 0
    assert capfd.readouterr().out.splitlines()[-1] == LAST_ROW


@pytest.mark.parametrize("ending", [".json", ".json.gz", ".json.zst"])
def test_run_reads_and_writes_json(tmp_path, ending):
    with pa.output_stream(tmp_path / f"in{ending}") as sink:
        sink.write(b'{"timestamps": [0, 120], "values": [1, 5]}')
    assert main(["run", str(tmp_path / f"in{ending}"), "--step", "1min", "-o", str(tmp_path / f"out{ending}")]) == 0
    with pa.input_stream(tmp_path / f"out{ending}") as source:
        assert json.loads(source.read())["series"][0]["columns"]["value"] == [1, 3, 5]


@pytest.mark.parametrize("ending", [".ndjson", ".jsonl"])
def test_run_reads_json_lines(tmp_path, capfd, ending):
    (tmp_path / f"in{ending}").write_text('{"id": "a", "time": "2026-02-02T00:03:00Z", "x": 8}\n')
    assert main(["run", str(tmp_path / f"in{ending}")]) == 0
    assert capfd.readouterr().out.splitlines()[-1] == LAST_ROW


def test_the_flags_of_run(tmp_path, configured, monkeypatch, capfd):
    file = tmp_path / "in.csv"
    file.write_text(READINGS.replace(",x", ",°C"), "windows-1252")
    monkeypatch.setenv("EVENSTEP_API_KEY", KEY)
    command = ["run", str(file), "--charset", "windows-1252", "--step", "1min", "--tail", "1"]
    for flags in (["--device", "cpu", "--plot", str(tmp_path / "plot.png")], ["--url", configured.url]):
        assert main([*command, *flags]) == 0
        assert capfd.readouterr().out.splitlines() == ["id,timestamp,°C,°C_imputed", LAST_ROW]
    assert (tmp_path / "plot.png").read_bytes().startswith(b"\x89PNG")


def test_exit_statuses(file):
    assert main(["run", file, "--step", "soon"]) == 1
    with pytest.raises(SystemExit, match="2"):
        main(["run", file, "--no-such-flag"])


def test_check(config, capsys):
    assert main(["check", str(config), "--device", "cpu"]) == 0
    lines = capsys.readouterr().out.splitlines()
    assert {"preprocess: ok", "forecast: ok", "by_column: ok; needs the columns x"} <= set(lines)


def test_bench(tmp_path, capsys):
    # Replacing the costly pipelines keeps this quick.
    (tmp_path / "config.toml").write_text("[pipelines.anomaly]\n[pipelines.forecast]\n")
    assert main(["bench", "--device", "cpu", "--config", str(tmp_path / "config.toml"), "--json"]) == 0
    figures = json.loads(capsys.readouterr().out)
    assert figures.keys() >= {"cores", "gpu", "cells_per_series", "pipelines"}
    outliers = figures["pipelines"]["outliers"]
    assert outliers["gpu_wins_from_series"] is None
    assert outliers["batches"][0].keys() >= {"series", "cpu_ms", "gpu_ms"}
    assert outliers["batches"][0]["cpu_ms"].keys() >= {"total", "preprocess", "model"}


@pytest.fixture
def taken_port(tmp_path):
    """Configures a port that is in use, so that `serve` ends even if it ignores the setting under test."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
        (tmp_path / "taken.toml").write_text(f"[server]\nport = {port}")
        yield ["--config", str(tmp_path / "taken.toml")]


@pytest.mark.parametrize("name", [name for name, _ in from_every_release("settings")])
def test_serve_reads_each_variable(name, taken_port, monkeypatch, capsys):
    """The shared service starts with each as a flag and a key, where an unknown name would be an error."""
    monkeypatch.setenv(f"EVENSTEP_{name.upper()}", "?")
    assert main(["serve", *taken_port]) == 1
    assert capsys.readouterr().err.startswith(f"evenstep: EVENSTEP_{name.upper()}: ")


def test_serve_reads_the_host_variable(taken_port):
    command = [sys.executable, "-m", "evenstep", "serve", *taken_port]
    environment = os.environ | {"EVENSTEP_HOST": "127.1"}  # a short spelling of 127.0.0.1
    ended = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=100)
    assert ended.returncode == 1
    assert "cannot listen on 127.1:" in ended.stderr


@pytest.mark.parametrize(
    ("arguments", "variables"),
    [
        ("serve --port 0 --front-ends 1 --device cpu --model amazon/chronos-bolt-mini", {}),
        ("serve --port 0 --front-ends 1 --device cpu", {"EVENSTEP_MODEL": "amazon/chronos-bolt-mini"}),
        ("bench --device cpu --model amazon/chronos-bolt-mini", {}),
        ("check model.toml", {}),
    ],
)
def test_the_model_is_a_flag_a_variable_and_a_key(arguments, variables, tmp_path):
    """Each asks for Chronos. Its packages are made to look absent, so the command ends without loading a model."""
    (tmp_path / "model.toml").write_text("[server]\nmodel = 'amazon/chronos-bolt-mini'")
    (tmp_path / "sitecustomize.py").write_text("import sys\nsys.modules.update(chronos=None, torch=None)")
    environment = os.environ | variables | {"PYTHONPATH": os.pathsep.join([str(tmp_path), *sys.path])}
    command = [sys.executable, "-m", "evenstep", *arguments.split()]
    ended = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True, timeout=200)
    assert ended.returncode == 1
    assert "chronos extra" in ended.stderr


class ParsedError(Exception):
    """Stops a load test once its command line has been accepted."""


@pytest.mark.parametrize("command", from_every_release("load_tests"))
def test_load_tests_take_their_command_lines(command, monkeypatch):
    for word, module in OPTIONAL_MODULES.items():
        if word in command and find_spec(module) is None:
            pytest.skip(f"needs {module}")
    parse_args = argparse.ArgumentParser.parse_args

    def parse_and_stop(*arguments):
        parse_args(*arguments)
        raise ParsedError

    module, *flags = command.split()
    monkeypatch.setattr(sys, "argv", [module, *flags])
    monkeypatch.setattr(argparse.ArgumentParser, "parse_args", parse_and_stop)
    with pytest.raises(ParsedError):
        runpy.run_module(module, run_name="__main__")
