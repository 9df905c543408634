"""Real errors, each raised inside a user's function."""

import numpy as np
import pytest

from evenstep.models import out_of_memory
from tests.models.loading import first_output, load, write


def is_out_of_memory(folder, statement):
    text = f"from {__name__} import *\ndef predict(x):\n    {statement}\n"
    model = load(write(folder, {"model.py": text}), "python", entry="model:predict")
    with pytest.raises(Exception) as caught:  # noqa: PT011
        first_output(model)
    assert not isinstance(caught.value, NameError | AttributeError | TypeError)
    return out_of_memory.is_out_of_memory(caught.value)


def expand_in_onnx(size, *, arena=True, bound=False):
    onnx = pytest.importorskip("onnx")
    onnxruntime = pytest.importorskip("onnxruntime")
    helper = onnx.helper
    ends = [helper.make_tensor_value_info(name, onnx.TensorProto.INT64, [None]) for name in "xy"]
    graph = helper.make_graph([helper.make_node("Expand", ["x", "x"], ["y"])], "expand", ends[:1], ends[1:])
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=9)
    options = onnxruntime.SessionOptions()
    options.enable_cpu_mem_arena = arena
    session = onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])
    if bound:
        binding = session.io_binding()
        binding.bind_cpu_input("x", np.array(size))
        binding.bind_output("y")
        session.run_with_iobinding(binding)
    else:
        session.run(None, {"x": np.array(size)})


def torch():
    return pytest.importorskip("torch")


def accelerator_error(code):
    error = torch().AcceleratorError("CUDA error: out of memory")
    error.error_code = code
    return error


@pytest.mark.parametrize(
    ("statement", "expected"),
    [
        ("raise ValueError('failed to allocate order 7')", False),
        ("raise RuntimeError('out of memory')", False),
        ("raise KeyError('CUBLAS_STATUS_ALLOC_FAILED')", False),
        ("np.empty(2**57)", True),
        ("torch().empty(2**57)", True),
        ("torch().ones(2) @ torch().ones(3)", False),
        ("raise torch().OutOfMemoryError()", True),
        ("raise accelerator_error(2)", True),
        ("raise accelerator_error(700)", False),
        ("raise RuntimeError('CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`')", True),
        ("raise RuntimeError('cuDNN error: CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED')", True),
        ("raise RuntimeError('cuDNN error: CUDNN_STATUS_INTERNAL_ERROR')", False),
        ("expand_in_onnx([2**54])", True),
        ("expand_in_onnx([2**54], arena=False)", True),
        ("expand_in_onnx([2**54], bound=True)", True),
        ("expand_in_onnx([3, 3])", False),
    ],
)
def test_errors_that_the_cpu_can_raise(tmp_path, statement, expected):
    assert is_out_of_memory(tmp_path, statement) is expected


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("statement", "expected"),
    [
        ("cupy.empty(2**50, 'uint8')", True),
        ("raise cupy.cuda.runtime.CUDARuntimeError(2)", True),
        ("raise cupy.cuda.runtime.CUDARuntimeError(700)", False),
        ("raise cupy.cuda.driver.CUDADriverError(2)", True),
        ("raise cupy.cuda.driver.CUDADriverError(700)", False),
        ("from cupy_backends.cuda.libs import cublas; raise cublas.CUBLASError(3)", True),
        ("from cupy_backends.cuda.libs import cublas; raise cublas.CUBLASError(7)", False),
    ],
)
def test_errors_of_cupy(tmp_path, statement, expected):
    assert is_out_of_memory(tmp_path, f"import cupy; {statement}") is expected
