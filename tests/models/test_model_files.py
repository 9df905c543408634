"""Which files a spec names, and that each load reads them anew."""

import gc
import subprocess
import sys
import weakref

import numpy as np
import pytest

from tests.models.loading import first_output, load, spec_for


def export_torch(folder, gain):
    torch = pytest.importorskip("torch")
    network = torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(1, 1, bias=False))
    torch.nn.init.constant_(network[1].weight, gain)
    shapes = ({0: torch.export.Dim("series")},)
    torch.export.save(torch.export.export(network, (torch.ones(2, 1, 1),), dynamic_shapes=shapes), folder / "m.pt2")
    return ["m.pt2"]


def export_onnx(folder, gain):
    """With its weights in a second file, which is overwritten in place."""
    onnx = pytest.importorskip("onnx")
    pytest.importorskip("onnxruntime")
    helper = onnx.helper
    weights = onnx.numpy_helper.from_array(np.full((1, 4096), gain, np.float32), "weights")
    (folder / "weights.bin").write_bytes(weights.raw_data)
    onnx.external_data_helper.set_external_data(weights, "weights.bin", 0, len(weights.raw_data))
    weights.ClearField("raw_data")
    nodes = [
        helper.make_node("Mul", ["x", "weights"], ["wide"]),
        helper.make_node("ReduceMax", ["wide"], ["y"], axes=[2], keepdims=0),
    ]
    source = helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, ["series", 1, 1])
    result = helper.make_tensor_value_info("y", onnx.TensorProto.FLOAT, ["series", 1])
    graph = helper.make_graph(nodes, "gain", [source], [result], [weights])
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=9)
    helper.set_model_props(model, {"location": "a plant"})
    (folder / "m.onnx").write_bytes(model.SerializeToString())
    return ["m.onnx", "weights.bin"]


EXPORTS = {"torch": export_torch, "onnx": export_onnx}


@pytest.mark.parametrize("kind", EXPORTS)
def test_a_file_exported_again_is_a_second_version(tmp_path, kind):
    models = []
    for gain in (2, 3):
        names = EXPORTS[kind](tmp_path, gain)
        models.append(load(tmp_path, kind, path=names[0]))
    assert [first_output(model) for model in models] == [2, 3]
    assert spec_for(tmp_path, kind, path=names[0]).files() == [tmp_path / name for name in names]
    reference = weakref.ref(models.pop())
    assert reference() is None


@pytest.mark.gpu
@pytest.mark.parametrize("kind", [*EXPORTS, "chronos"])
def test_a_dropped_model_stops_counting_against_the_gpu(tmp_path, kind):
    import cupy

    from evenstep.kernels.cuda.launch import CudaDevice
    from evenstep.kernels.gpu_memory import GpuMemory

    if kind == "chronos":
        from tests.models.chronos_checkpoints import BOLT

        spec = spec_for(tmp_path, kind, name=BOLT)
    else:
        spec = spec_for(tmp_path, kind, path=EXPORTS[kind](tmp_path, 2)[0])
    if not spec.wants_gpu(insisted=False):
        pytest.skip("the library cannot use the GPU")
    memory = GpuMemory(cupy.cuda.runtime.memGetInfo()[1], owns_process=True)
    held = []
    with cupy.cuda.Stream(non_blocking=True):
        for _ in range(2):
            gc.collect()
            model = spec.load(CudaDevice(memory))
            loaded = memory.held
            del model
            memory.start_batch()
            held.append(memory.held)
    assert held[1] <= held[0]  # cuBLAS keeps a workspace from the first
    assert held[1] < loaded if kind == "chronos" else held[1] <= loaded


def test_specs_name_absent_files_and_import_no_heavy_library(tmp_path):
    script = """
import sys
from pathlib import Path
from evenstep.models.specs import KINDS

user = {"window": 1, "inputs": ["x"], "outputs": ["y"]}
tables = {
    "torch": user | {"path": "m.pt2"}, "onnx": user | {"path": "m.onnx"}, "python": user | {"entry": "torch.nn:f"},
    "chronos": {"name": "amazon/chronos-2"},
} | {kind: user | {"path": kind} for kind in ("sklearn", "lightgbm", "xgboost")}
specs = [kind.model_validate(tables.get(name, {}), context={"folder": Path.cwd()}) for name, kind in KINDS.items()]
print(*(path.name for spec in specs for path in spec.files()))
heavy = {"numba", "cupy", "torch", "onnx", "onnxruntime", "chronos", "pandas", "sklearn", "lightgbm", "xgboost"}
print(*heavy & sys.modules.keys())
"""
    printed = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True, check=True)
    assert printed.stdout.splitlines() == ["m.pt2 m.onnx sklearn lightgbm xgboost nn.py", ""]
