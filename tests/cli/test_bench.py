import json
import math
from types import SimpleNamespace

import numpy as np
import pytest

from evenstep.cli import bench
from evenstep.cli.main import main
from evenstep.plan.config import Pipeline
from evenstep.runtime import timing
from evenstep.runtime.running_batch import BatchReport

BUILT_IN = ["preprocess", "outliers", "anomaly", "forecast"]


def test_without_a_gpu_it_says_so(capsys, tmp_path):
    (tmp_path / "c.toml").write_text('[pipelines.mine]\nfeatures = { heat = ["zscore"] }')
    assert main(["bench", "--device", "cpu", "--config", str(tmp_path / "c.toml")]) == 0
    head, *sections = capsys.readouterr().out.split("\n\n")
    assert "the CPU's figures alone" in head
    assert [section.split()[:3] for section in sections] == [[name, "series", "CPU"] for name in [*BUILT_IN, "mine"]]


def test_the_parts_of_each_batch_add_up(capsys, device):
    assert main(["bench", "--device", device, "--json"]) == 0
    figures = json.loads(capsys.readouterr().out)
    assert (list(figures["pipelines"]), bool(figures["gpu"])) == (BUILT_IN, device == "cuda")
    for name, pipeline in figures["pipelines"].items():
        first = pipeline["batches"][0]
        assert (first["series"], first["gpu_ms"] is None) == (1, device == "cpu")
        parts = first["gpu_ms"] or first["cpu_ms"]
        assert sum(parts.values()) == pytest.approx(2 * parts["total"], abs=1e-3)
        expected = {"total", "launch", "preprocess"} | ({"h2d", "d2h"} if device == "cuda" else set())
        assert parts.keys() == expected | (set() if name == "preprocess" else {"model"})


def test_a_broken_model_is_one_line(capsys, tmp_path):
    model = '{ kind = "python", entry = "absent:f", window = 1, inputs = ["value"], outputs = ["y"] }'
    (tmp_path / "c.toml").write_text(f"[pipelines.preprocess]\nmodel = {model}")
    assert main(["bench", "--device", "cpu", "--config", str(tmp_path / "c.toml")]) == 1
    assert capsys.readouterr().err.splitlines()[-1].startswith("evenstep: pipelines.preprocess")


class FakeEngine:
    """An engine with its own clock. Its GPU takes 1.05 ms, and has no room for 4,096 series. None fails its CPU."""

    gpu = SimpleNamespace(empty_pinned=np.empty)

    def __init__(self, cpu_s_a_series):
        self.now = 0.0
        self._cpu_s_a_series = cpu_s_a_series

    def devices_for(self, _):
        return ("cuda",)

    def start(self, _, works, device):
        shape = works[0].shape
        stages = {"h2d": 1e-4, "preprocess": 3e-4, "d2h": 2e-4}
        if device == "cpu":
            stages = {"preprocess": self._cpu_s_a_series * shape.series}
        elif shape.series > 1024:
            raise MemoryError
        self.now += sum(stages.values()) + 4.5e-4 * (device == "cuda")
        return SimpleNamespace(finish=lambda: BatchReport(device, shape, stages, 0))


@pytest.mark.parametrize(
    ("cpu_s_a_series", "verdict", "last_row"),
    [
        (
            1e-4,
            "the GPU wins from about 11 series (4,400 cells)",
            "1,024 102.400 1.050 97.52 0.100 0.450 0.300 - 0.200",
        ),
        (1e-2, "the GPU wins from a single series", "1,024 - 1.050 - 0.100 0.450 0.300 - 0.200"),
        (None, "its model runs on the GPU only", "1,024 - 1.050 - 0.100 0.450 0.300 - 0.200"),
        (1e-7, "the CPU wins up to the 1,024 series compared", "4,096 0.410 - - - - - - -"),
    ],
)
def test_the_crossover_and_the_split(monkeypatch, cpu_s_a_series, verdict, last_row):
    engine = FakeEngine(cpu_s_a_series)
    monkeypatch.setattr(timing, "perf_counter", lambda: engine.now)
    figures = bench.measure(engine, Pipeline("preprocess"))
    titles, *_, last = (" ".join(line.split()) for line in bench.table(figures))
    assert titles == "series CPU GPU CPU/GPU h2d launch preprocess model d2h"
    assert (bench.verdict(figures), last) == (verdict, last_row)


def test_warm_up_measures_no_further_than_the_first_win():
    leads = iter([(100, 3.0), (200, -1.0), (300, -5.0)])
    assert (timing.crossover(leads), list(leads)) == (175, [(300, -5.0)])
    assert timing.crossover([(100, 3.0)]) == math.inf
