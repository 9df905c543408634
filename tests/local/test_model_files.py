"""`transform` runs the model that its config names, as it is on disk now."""

import pandas as pd
import pytest

from evenstep import transform
from evenstep.local.engine import local_engine

FRAME = pd.DataFrame({"timestamp": ["2026-01-01T00:00:00Z"], "value": [1.0]})
SPAWNING_MODEL = """
import multiprocessing

def factor():
    import weights
    return weights.FACTOR

def predict(windows):
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        return pool.apply(factor) * windows[:, -1]
"""


def config_in(folder, model):
    folder.mkdir(exist_ok=True)
    (folder / "c.toml").write_text(
        f'[pipelines.p]\nmodel = {{ {model}, window = 1, inputs = ["value"], outputs = ["y"] }}'
    )
    return folder / "c.toml"


def python_model(folder, factor):
    config = config_in(folder, 'kind = "python", entry = "model:predict"')
    (folder / "model.py").write_text("import weights\npredict = lambda windows: weights.FACTOR * windows[:, -1]")
    (folder / "weights.py").write_text(f"FACTOR = {factor}")
    return config


def predicted(config):
    return transform(FRAME, "p", config=config)["y"].item()


def test_two_folders_with_modules_of_one_name_each_run_their_own(tmp_path):
    configs = [python_model(tmp_path / str(factor), factor) for factor in (2, 3)]
    assert [predicted(config) for config in configs * 2] == [2, 3, 2, 3]


def test_an_edit_to_a_module_that_the_model_imports_is_seen_at_once(tmp_path):
    config = python_model(tmp_path, 0)
    for factor in range(1, 5):
        (tmp_path / "weights.py").write_text(f"FACTOR = {factor}")
        assert predicted(config) == factor


def test_a_process_that_a_model_spawns_imports_that_models_modules(tmp_path):
    configs = [python_model(tmp_path / str(factor), factor) for factor in (2, 3)]
    for config in configs:
        (config.parent / "model.py").write_text(SPAWNING_MODEL)
    assert list(map(predicted, configs)) == [2, 3]


def test_models_stay_loaded_while_no_file_changes(tmp_path):
    config = python_model(tmp_path, 2)
    loaded = local_engine(config, "cpu")
    (tmp_path / "notes.txt").write_text("no part of the model")
    assert local_engine(config, "cpu") is loaded


@pytest.mark.parametrize("kind", ["torch", "onnx"])
def test_a_model_that_is_exported_again_to_the_same_path_is_used(tmp_path, kind):
    torch = pytest.importorskip("torch")
    if kind == "onnx":
        pytest.importorskip("onnxscript")
    path = tmp_path / {"torch": "model.pt2", "onnx": "model.onnx"}[kind]
    config = config_in(tmp_path, f'kind = "{kind}", path = "{path.name}"')
    assert "y" not in transform(FRAME, "p", config=config, model=False)  # training data, before there is a model

    for factor in (2, 3):
        network = torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(1, 1, bias=False)).eval()
        torch.nn.init.constant_(network[1].weight, factor)
        program = torch.export.export(network, (torch.ones(2, 1, 1),), dynamic_shapes=[{0: torch.export.Dim("n")}])
        if kind == "torch":
            torch.export.save(program, path)
        else:
            torch.onnx.export(program, f=path, verbose=False)
        assert predicted(config) == factor
