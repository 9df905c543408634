import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from evenstep.cli.main import main
from loadtest.support.service import Service
from tests.support.calls import flatten, only, refusal, reply, run, series

FUNCTIONS = """
def last(x): return x[:, -1] - x[:, 0]
def window(x): return 2 * x
def future(x): return x[:, 1:] + 100
def each(x): return x[:, -1, 1] - x[:, 0, 0]
"""
MODES = {"last": "", "window": "", "future": "horizon = 2,", "each": ""}
MISSING = {"error": "'error'", "nan": "'nan'", "number": "-1"}
BODY = series({"a": [9, 1, 2, 4], "b": [0, 10, 20, 50]})


def export(folder, kind, mode):
    torch = pytest.importorskip("torch")
    functions = {}
    exec(FUNCTIONS, functions)

    class Network(torch.nn.Module):
        def forward(self, x):
            return functions[mode](x) + torch.zeros(1)  # a constant whose device is written into the graph

    program = torch.export.export(Network(), (torch.ones(2, 3, 2),), dynamic_shapes=({0: torch.export.Dim("series")},))
    if kind == "torch":
        torch.export.save(program, folder / f"{mode}.pt2")
        return f"path = '{mode}.pt2'"
    pytest.importorskip("onnxruntime")
    torch.onnx.export(program, f=folder / f"{mode}.onnx", verbose=False)
    return f"path = '{mode}.onnx'"


@pytest.fixture(scope="module", params=["python", "torch", "onnx"])
def config(request, tmp_path_factory):
    kind = request.param
    folder = tmp_path_factory.mktemp(request.param)
    text = ""
    (folder / "user_functions.py").write_text(FUNCTIONS)
    for mode, more in MODES.items():
        source = f"entry = 'user_functions:{mode}'" if kind == "python" else export(folder, kind, mode)
        outputs = '["p"]' if mode == "each" else '["p", "q"]'
        for name, missing in MISSING.items():
            text += f"""[pipelines.{mode}_{name}]
                step = "1min"
                fill = "none"
                features = {{ b = ["scale:0:10"] }}
                model = {{ kind = "{kind}", {source}, {more} returns = "{mode}", missing = {missing}, window = 3, \
                inputs = ["a", "b_scale"], outputs = {outputs} }}\n"""
    (folder / f"{kind}.toml").write_text(text)
    return folder / f"{kind}.toml"


@pytest.fixture
def where(config, device):
    if config.stem == "onnx" and device == "cuda":
        from evenstep.models.onnx.session import has_cuda_provider

        if not has_cuda_provider():
            assert main(["check", str(config), "--device", "cuda"]) == 1
            pytest.skip("ONNX Runtime has no CUDA provider")
    return {"config": config, "device": device}


def test_last_adds_its_outputs_to_the_last_row(where):
    result = only(BODY, pipeline="last_error", **where)
    assert result["timestamps"] == ["2025-01-06T10:03:00Z"]
    assert (result["a"], result["b_scale"], result["p"], result["q"]) == ([4], [5], [3], [4])


def test_window_adds_them_to_each_row_of_the_window(where):
    result = only(BODY, pipeline="window_error", **where)
    assert (result["a"], result["p"], result["q"]) == ([1, 2, 4], [2, 4, 8], [2, 4, 10])
    assert only(BODY, "tail=1", pipeline="window_error", **where)["p"] == [8]


def test_future_returns_future_rows(where):
    assert only(BODY, pipeline="future_error", **where) == {
        "step": "1min",
        "timestamps": ["2025-01-06T10:04:00Z", "2025-01-06T10:05:00Z"],
        "p": [102, 104],
        "q": [102, 105],
    }
    assert "'horizon'" in refusal(BODY, "horizon=3", pipeline="future_error", **where)


def test_each_adds_them_to_every_row_and_one_output_needs_no_dimension(where):
    assert only(BODY, pipeline="each_error", **where)["p"] == [None, None, -7, 4]
    assert only(BODY, pipeline="each_number", **where)["p"] == [1, 2, -7, 4]
    assert only(BODY, "tail=1", pipeline="each_error", **where)["p"] == [4]


GAPPY = {
    "series": [
        series({"a": [1, 2], "b": [0, 0]}, id="short"),
        BODY,
        series({"a": [1, 2, 3], "b": [0, None, 0]}, id="gap"),
    ]
}


def test_missing_cells_are_an_error_for_that_series(where):
    assert (
        refusal(GAPPY, pipeline="last_error", **where)
        == "series 'short': the model needs the last 3 cells, but it has only 2"
    )
    document = json.loads(reply(GAPPY, "on_error=skip", pipeline="last_error", **where))
    assert flatten(document) == run(BODY, pipeline="last_error", **where)
    assert [(error["id"], "'b_scale'" in error["detail"]) for error in document["errors"]] == [
        ("short", False),
        ("gap", True),
    ]


def test_or_they_become_nan_or_a_number(where):
    as_nan, as_number = (run(GAPPY, pipeline=f"last_{name}", **where) for name in ("nan", "number"))
    assert [as_nan[name]["p"] for name in ("short", "a")] == [[None], [3]]
    assert [as_number[name]["p"] for name in ("short", "a")] == [[3], [3]]
    results = run(GAPPY, pipeline="window_number", **where)
    assert (results["short"]["p"], results["gap"]["q"]) == ([2, 4], [0, -2, 0])


@pytest.mark.parametrize(
    ("old", "new", "mentions"),
    [
        ('returns = "window"', 'returns = "last"', ["pipelines.window_error", "[1, 3, 2]", "[1, 2]"]),
        ('["p", "q"]', '["p"]', ["pipelines.last_error", "[1, 1]"]),
        ("horizon = 2,", "", ["pipelines.future_error.model", "horizon"]),
        ("missing = -1", "missing = 'zero'", ["pipelines.last_number.model.missing"]),
        ("last", "gone", ["gone"]),
    ],
)
def test_mistakes_are_found_at_start(config, capsys, old, new, mentions):
    broken = config.with_name(f"broken_{abs(hash(new))}.toml")
    broken.write_text(config.read_text().replace(old, new).replace('returns = "gone"', 'returns = "last"'))
    assert main(["check", str(broken)]) == 1
    message = capsys.readouterr().err
    assert [word for word in mentions if word not in message] == []


def test_a_missing_extra_gives_its_install_command(tmp_path):
    (tmp_path / "c.toml").write_text("[pipelines.p]\nmodel = { kind = 'chronos', name = 'any' }")
    script = (
        "import sys; sys.modules['chronos'] = None; from evenstep.cli.main import main; sys.exit(main(sys.argv[1:]))"
    )
    run = subprocess.run([sys.executable, "-c", script, "check", tmp_path / "c.toml"], capture_output=True, text=True)
    assert run.returncode == 1
    assert "pip install '.[chronos]'" in run.stderr


def test_the_worked_example_trains_exports_and_serves(tmp_path, device):
    pytest.importorskip("torch")
    example = Path(__file__).parents[2] / "examples" / "pump_health"
    subprocess.run([sys.executable, example / "train.py", tmp_path], check=True)
    with Service(device=device, front_ends=1, config=tmp_path / "pipelines.toml") as service:
        readings = (tmp_path / "new_readings.csv").read_bytes()
        answer = service.client.post("/v1/pipelines/health", content=readings, headers={"Content-Type": "text/csv"})
    assert answer.headers["x-device"] == device
    risks = {name: result["risk"][0] for name, result in flatten(answer.json()).items()}
    assert np.mean([(risk > 0.5) == name.startswith("worn") for name, risk in risks.items()]) >= 0.9
    on_cpu = run(readings, pipeline="health", config=tmp_path / "pipelines.toml")
    assert risks == pytest.approx({name: result["risk"][0] for name, result in on_cpu.items()}, abs=1e-4)
