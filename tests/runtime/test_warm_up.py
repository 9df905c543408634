"""Whose fault a failed trial batch is: the GPU's, which `auto` does without, or the model's."""

import os

import pytest

from evenstep.cli.main import main
from evenstep.errors import SetupError
from evenstep.plan.config import load_config
from evenstep.runtime.warm_up import open_engine, warm_up
from tests.support.fake_gpu import FakeGpu

CONFIG = "[pipelines.mine.model]\nkind = 'python'\nentry = 'mine:f'\nwindow = 1\ninputs = ['value']\noutputs = ['y']\n"


class GpuThatCannotCompile(FakeGpu):
    def _device(self, memory):
        def fail(*_):
            raise Exception("nvrtc: error: invalid value for --gpu-architecture")  # as CuPy's, no RuntimeError

        device = super()._device(memory)
        device.over_tiles = device.over_series = fail
        return device


def faulted_gpu(seed):
    gpu = FakeGpu(seed)
    gpu.faulted = True
    return gpu


bad_gpus = pytest.mark.parametrize(
    ("gpu", "cause"), [(GpuThatCannotCompile, "--gpu-architecture"), (faulted_gpu, "illegal memory access")]
)


def broken_model(folder, more=""):
    (folder / "mine.py").write_text("def f(windows): raise KeyError('weights')")
    (folder / "c.toml").write_text(CONFIG + more)
    return [load_config(folder / "c.toml").pipelines["mine"]]


@bad_gpus
def test_auto_runs_on_the_cpu_if_the_gpu_fails_and_says_why(gpu, cause, caplog):
    with gpu(0).installed():
        engine = open_engine(load_config(None).pipelines.values(), "auto")
        warm_up(engine)
    assert engine.gpu is None
    assert {engine.devices_for(pipeline) for pipeline in engine.pipelines} == {("cpu",)}
    assert [cause in record.getMessage() for record in caplog.records if record.levelname == "WARNING"] == [True]


@pytest.mark.parametrize(("command", "output"), [(["check", os.devnull], "forecast: ok"), (["bench"], "no GPU")])
def test_the_commands_fall_back_too(command, output, capsys, caplog):
    with GpuThatCannotCompile(0).installed():
        assert main([*command, "--device", "auto"]) == 0
    assert output in capsys.readouterr().out
    assert "--gpu-architecture" in caplog.text


@bad_gpus
def test_a_gpu_that_was_asked_for_must_work(gpu, cause):
    with gpu(0).installed(), pytest.raises(SetupError, match=f"device cuda cannot be used: .*{cause}"):
        open_engine([], "cuda")


@pytest.mark.parametrize(
    ("device", "table", "on_gpu"),
    [("auto", "", True), ("cuda", "", True), ("cpu", "", False), ("cuda", "device = 'cpu'", False)],
)
def test_a_broken_model_stays_an_error_which_names_cupy_only_on_a_gpu(tmp_path, device, table, on_gpu):
    with FakeGpu(0).installed():
        engine = open_engine(broken_model(tmp_path, table), device)
        with pytest.raises(SetupError, match=r"pipelines\.mine: its trial batch failed") as raised:
            warm_up(engine)
    assert ("CuPy" in str(raised.value)) == on_gpu
    assert (engine.gpu is None) == (device == "cpu")


def test_the_fallback_does_not_hide_a_broken_model(tmp_path):
    with GpuThatCannotCompile(0).installed(), pytest.raises(SetupError, match=r"KeyError: 'weights'$"):
        warm_up(open_engine(broken_model(tmp_path), "auto"))


@pytest.mark.gpu
def test_auto_keeps_a_gpu_that_works():
    assert open_engine(load_config(None).pipelines.values(), "auto").gpu is not None
