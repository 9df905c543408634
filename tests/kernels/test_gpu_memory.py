"""The account's own logic, over a stand-in for CuPy's pool."""

import importlib.util
import sys
from unittest import mock

import pytest


class Model:
    pass


@pytest.fixture
def pool():
    return mock.Mock(**{"total_bytes.return_value": 0, "used_bytes.return_value": 0})


@pytest.fixture
def memory(monkeypatch, pool):
    spec = importlib.util.find_spec("evenstep.kernels.gpu_memory")
    module = importlib.util.module_from_spec(spec)
    with monkeypatch.context() as patch:
        patch.setitem(sys.modules, "cupy", mock.Mock(**{"cuda.MemoryPool.return_value": pool}))
        spec.loader.exec_module(module)
    return module.GpuMemory(1000, owns_process=True)


def test_an_account_closes_with_its_model(memory, pool):
    models = [Model(), Model()]
    for number, size in enumerate((100, 300)):
        memory.track(models[number], f"onnx {number}")
        memory.report(f"onnx {number}", held=size, peak=size)
    assert (memory.held, memory.room) == (400, 600)
    models.pop()
    assert (memory.held, memory.room) == (100, 900)
    memory.start_batch()
    pool.set_limit.assert_called_with(900)


def test_caches_are_released_once_at_the_batch_after_a_model_is_dropped(memory):
    release = mock.Mock()
    model = Model()
    for _ in range(2):
        memory.on_release("torch", release)
    memory.track(model)
    memory.start_batch()
    del model
    assert release.call_count == 0
    memory.start_batch()
    memory.start_batch()
    assert release.call_count == 1
