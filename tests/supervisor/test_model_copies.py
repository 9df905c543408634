"""A model loads from its copy as it would have from the originals, whatever has happened to them since."""

import shutil
import tempfile

import pytest

from evenstep.errors import SetupError
from evenstep.kernels.cpu import CpuDevice
from evenstep.plan.config import load_config
from evenstep.supervisor.model_copies import ModelCopies
from tests.models.loading import first_output, write

READS_FACTOR = """
from pathlib import Path
def predict(x): return float((Path(__file__).parent / "{}").read_text()) * x[:, -1]
"""


@pytest.fixture(autouse=True)
def temporary(tmp_path, monkeypatch):
    (tmp_path / "tmp").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "tmp"))
    return tmp_path / "tmp"


def config_for(folder, files, keys='kind = "python", entry = "model:predict"'):
    table = f'[pipelines.p]\nmodel = {{ {keys}, window = 1, inputs = ["x"], outputs = ["y"] }}'
    return load_config(write(folder, files | {"c.toml": table}) / "c.toml")


def output(config):
    return first_output(config.pipeline("p").model.load(CpuDevice()))


def test_modules_and_listed_data_outlive_their_folder(tmp_path):
    files = {
        "model.py": "from parts.inner import predict",
        "parts/inner.py": READS_FACTOR.format("../../data/weights/factor"),
        "../data/weights/factor": "2",
    }
    (tmp_path / "app/conf").mkdir(parents=True)
    keys = 'kind = "python", entry = "model:predict", data_files = ["../data"]'
    config = config_for(tmp_path / "app/conf", files, keys)
    copied = ModelCopies().copy(config)
    write(tmp_path, {"app/data/weights/factor": "3"})
    changed = load_config(tmp_path / "app/conf/c.toml")
    assert (output(changed), changed.pipeline("p").version != config.pipeline("p").version) == (3, True)
    shutil.rmtree(tmp_path / "app")
    assert (output(copied), copied.pipeline("p").version) == (2, config.pipeline("p").version)


def test_what_is_not_listed_is_found_where_it_was(tmp_path):
    files = {
        "model.py": "import importlib\npredict = importlib.import_module('la' + 'te').predict",
        "late.py": READS_FACTOR.format("../factor"),
    }
    write(tmp_path, {"factor": "5"})
    assert output(ModelCopies().copy(config_for(tmp_path / "conf", files))) == 5


def test_files_that_the_code_names_but_the_config_does_not_are_found(tmp_path):
    files = {"model.py": READS_FACTOR.format("factor") + f"'{'x' * 5000}', 'a\\0', ''", "factor": "2"}
    assert config_for(tmp_path, files).pipeline("p").model.unlisted_files() == [tmp_path / "factor"]
    listed = config_for(tmp_path, files, 'kind = "python", entry = "model:predict", data_files = ["factor"]')
    assert listed.pipeline("p").model.unlisted_files() == []


def test_a_chronos_folder_is_copied(tmp_path):
    write(tmp_path, {"m/config.json": "{}", "m/model.safetensors": "old"})
    write(tmp_path, {"c.toml": '[pipelines.p]\nmodel = { kind = "chronos", name = "m" }'})
    copied = ModelCopies().copy(load_config(tmp_path / "c.toml"))
    shutil.rmtree(tmp_path / "m")
    assert [path.read_text() for path in copied.pipeline("p").model.files()] == ["{}", "old"]


def test_a_missing_file_stays_missing_and_is_named_by_its_own_path(tmp_path):
    copies = ModelCopies()
    copied = copies.copy(config_for(tmp_path, {}, 'kind = "sklearn", path = "m.pkl"'))
    write(tmp_path, {"m.pkl": "late"})
    with pytest.raises(SetupError) as caught:
        output(copied)
    assert copies.with_original_paths(str(caught.value)) == f"model.path: there is no file {tmp_path / 'm.pkl'}"


def test_a_file_that_no_longer_has_its_digest_is_refused(tmp_path):
    config = config_for(tmp_path, {"m.pkl": "old"}, 'kind = "sklearn", path = "m.pkl"')
    write(tmp_path, {"m.pkl": "new"})
    with pytest.raises(SetupError, match="changed while"):
        ModelCopies().copy(config)


def test_copies_are_removed_with_their_pipelines_or_after_a_kill(tmp_path, temporary):
    write(temporary, {"evenstep-models-killed/m.pkl": "left behind"})
    copies = ModelCopies()
    configs = [copies.copy(config_for(tmp_path, {"m.pkl": text}, 'kind = "sklearn", path = "m.pkl"')) for text in "ab"]
    other = ModelCopies()
    other.copy(config_for(tmp_path, {"m.pkl": "c"}, 'kind = "sklearn", path = "m.pkl"'))
    assert copies.copy(configs[1]).pipelines == configs[1].pipelines
    copies.keep_only(configs[1])
    assert sorted(path.read_text() for path in temporary.rglob("m.pkl")) == ["b", "c"]
    copies.close()
    other.close()
    assert list(temporary.iterdir()) == []
