"""Each loaded Python model has its own copy of the modules beside its config."""

import gc
import os
import sys
import threading
import types
import weakref
from concurrent.futures import ThreadPoolExecutor

import pytest

from evenstep.errors import SetupError
from tests.models.loading import first_output, load, spec_for, write

HELPER = "GAIN = {gain}\nclass Scaler:\n    gain = {gain}\n"
PICKLE = r"b'c%s\nScaler\n)R.'"


def function(expression, *, top="", inside="pass"):
    return f"{top}\ndef predict(x):\n    {inside}\n    return x[:, -1] * {expression}\n"


LAYOUTS = {
    "own constant": {"model.py": function("{gain}")},
    "sibling": {"model.py": function("GAIN", top="from helper import GAIN")},
    "late sibling": {"model.py": function("helper.GAIN", inside="import helper")},
    "by name": {"model.py": function("importlib.import_module('helper').GAIN", top="import importlib")},
    "circular": {"model.py": function("other.get()", top="import other\nGAIN = {gain}")},
    "package": {
        "model/__init__.py": "from .network import predict",
        "model/network.py": function("constants.GAIN", inside="from . import constants"),
        "model/constants.py": HELPER,
    },
    "namespace package": {"model.py": function("parts.scaling.GAIN", top="import parts.scaling")},
    "star": {
        "model.py": function("scaling.GAIN", top="from parts import *"),
        "parts/__init__.py": "__all__ = ['scaling']",
    },
    "name of a standard module": {"model.py": function("random.GAIN", top="import random"), "random.py": HELPER},
    "pickle": {"model.py": function("s.gain", top=f"import pickle\ns = pickle.loads({PICKLE % 'helper'})")},
    "late pickle": {"model.py": function(f"pickle.loads({PICKLE % 'helper'}).gain", top="import pickle")},
    "pickle read by a library": {
        "model.py": function(f"pickle._loads({PICKLE % 'parts.scaling'}).gain", top="import pickle")
    },
    "pickle of its own class": {
        "model.py": function("pickle.loads(pickle.dumps(Scaler())).gain", top=f"import pickle\n{HELPER}")
    },
    "dataclass": {
        "model.py": function(
            "Settings({gain}).gain",
            top="from __future__ import annotations\nimport dataclasses, typing\n@dataclasses.dataclass\n"
            "class Settings:\n    shared: typing.ClassVar[int] = 0\n    gain: int",
        )
    },
    "own thread at import": {
        "model.py": function(
            "helper.GAIN",
            top="from concurrent.futures import ThreadPoolExecutor\n"
            "helper = ThreadPoolExecutor().submit(lambda: __import__('helper')).result()",
        )
    },
    "own thread": {
        "model.py": function(
            "ThreadPoolExecutor().submit(lambda: __import__('helper').GAIN).result()",
            top="from concurrent.futures import ThreadPoolExecutor",
        )
    },
}
NAMES = ("model", "helper", "other", "parts", "parts.scaling")


def folder_with(folder, layout, gain):
    files = {"helper.py": HELPER, "parts/scaling.py": HELPER, "other.py": "import model\nget = lambda: model.GAIN"}
    return write(folder, {name: text.format(gain=gain) for name, text in (files | LAYOUTS[layout]).items()})


def load_entry(folder, entry="model:predict"):
    return load(folder, "python", entry=entry)


@pytest.mark.parametrize("already_imported", [False, True])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_two_folders_with_the_same_names_stay_apart(tmp_path, monkeypatch, layout, already_imported):
    for name in NAMES if already_imported else ():
        monkeypatch.setitem(sys.modules, name, types.ModuleType(name))
    before = [sys.modules.get(name) for name in (*NAMES, "random")]
    path = list(sys.path)
    models = [load_entry(folder_with(tmp_path / str(gain), layout, gain)) for gain in (2, 3)]
    assert [first_output(model) for model in models * 2] == [2, 3, 2, 3]
    assert [sys.modules.get(name) for name in (*NAMES, "random")] == before
    assert sys.path == path


@pytest.mark.parametrize("layout", ["own constant", "sibling", "late sibling", "by name", "package", "pickle"])
def test_an_edit_that_keeps_the_size_and_time_makes_a_second_version(tmp_path, monkeypatch, layout):
    monkeypatch.setattr(sys, "dont_write_bytecode", False)
    models = []
    for gain in (2, 3):
        for path in folder_with(tmp_path, layout, gain).rglob("*.py"):
            os.utime(path, (1e9, 1e9))
        models.append(load_entry(tmp_path))
    assert [first_output(model) for model in models] == [2, 3]


def test_models_on_many_threads_each_find_their_own_classes(tmp_path):
    models = [load_entry(folder_with(tmp_path / str(gain), "pickle read by a library", gain)) for gain in range(4)]
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(first_output, models * 200)) == [0, 1, 2, 3] * 200


def test_one_version_serves_while_the_next_loads_and_the_caller_keeps_its_module(tmp_path, monkeypatch):
    gate = types.SimpleNamespace(entered=threading.Event(), opened=threading.Event())
    monkeypatch.setitem(sys.modules, "gate", gate)
    monkeypatch.setitem(sys.modules, "helper", types.SimpleNamespace(GAIN=7))
    old = load_entry(folder_with(tmp_path, "late pickle", 2))
    assert first_output(old) == 2
    waits = "import gate, helper\ngate.entered.set()\ngate.opened.wait(60)"
    write(tmp_path, {"helper.py": HELPER.format(gain=3), "model.py": function("helper.GAIN", top=waits)})
    with ThreadPoolExecutor(1) as pool:
        new = pool.submit(load_entry, tmp_path)
        assert gate.entered.wait(60)
        found = first_output(old), __import__("helper").GAIN, new.done()
        gate.opened.set()
    assert found == (2, 7, False)
    assert first_output(new.result()) == 3


def test_a_dropped_model_is_freed(tmp_path, monkeypatch):
    classes = weakref.WeakSet()
    monkeypatch.setitem(sys.modules, "loaded", types.SimpleNamespace(classes=classes))
    top = "import helper, loaded\nloaded.classes.add(helper.Scaler)"
    write(tmp_path, {"helper.py": HELPER.format(gain=2), "model.py": function("helper.GAIN", top=top)})
    models = [load_entry(tmp_path) for _ in range(2)]
    for left in (1, 0):
        assert first_output(models.pop()) == 2
        gc.collect()
        assert len(classes) == left


def test_an_installed_module_serves_even_beside_a_data_folder_of_its_name(tmp_path, monkeypatch):
    installed = write(tmp_path / "installed", {"pump_models/__init__.py": "", "pump_models/wear.py": function("5")})
    monkeypatch.syspath_prepend(installed)
    folder = write(tmp_path / "config", {"pump_models/weights.txt": ""})
    assert first_output(load_entry(folder, "pump_models.wear:predict")) == 5


def test_a_missing_sibling_is_not_taken_from_another_folder(tmp_path):
    other = load_entry(folder_with(tmp_path / "other", "sibling", 2))
    (folder_with(tmp_path / "own", "sibling", 3) / "helper.py").unlink()
    with pytest.raises(ModuleNotFoundError, match="'helper'"):
        load_entry(tmp_path / "own")
    with pytest.raises(SetupError, match="has no function 'absent'"):
        load_entry(tmp_path / "other", "model:absent")
    assert first_output(other) == 2


@pytest.mark.parametrize(
    ("layout", "expected"),
    [
        ("own constant", {"model.py"}),
        ("late sibling", {"model.py", "helper.py"}),
        ("by name", {"model.py", "helper.py"}),
        ("circular", {"model.py", "other.py"}),
        ("namespace package", {"model.py", "parts/scaling.py"}),
        ("package", {"model/__init__.py", "model/network.py", "model/constants.py"}),
    ],
)
def test_files_are_the_entry_and_what_it_imports(tmp_path, layout, expected):
    spec = spec_for(folder_with(tmp_path, layout, 2), "python", entry="model:predict")
    assert set(spec.files()) == {tmp_path / name for name in expected}


@pytest.mark.parametrize("text", [None, "def (", "raise SystemExit", "\0", "from .. import nothing"])
def test_files_neither_runs_nor_needs_a_sound_entry(tmp_path, text):
    if text:
        write(tmp_path, {"model.py": text})
    assert spec_for(tmp_path, "python", entry="model:predict").files() == [tmp_path / "model.py"]
