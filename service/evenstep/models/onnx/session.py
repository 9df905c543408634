"""An ONNX file, run by ONNX Runtime. On a GPU its input and output are bound to our memory and our stream."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import onnxruntime

from evenstep.core.arrays import Array
from evenstep.core.threads import usable_cores
from evenstep.errors import SetupError, install_hint
from evenstep.kernels.device import Device
from evenstep.models.user import Predict

if TYPE_CHECKING:
    from evenstep.kernels.gpu_memory import GpuMemory

_CUDA = "CUDAExecutionProvider"


def has_cuda_provider() -> bool:
    return _CUDA in onnxruntime.get_available_providers()


def load_session(path: Path, external_data: list[str], device: Device) -> Predict:
    if device.memory:
        return _GpuSession(path, external_data, device.xp, device.memory)
    session = _session(path, external_data, ["CPUExecutionProvider"])
    name = session.get_inputs()[0].name
    return lambda windows, _: session.run(None, {name: windows})[0]


def _session(path: Path, external_data: list[str], providers: list[Any]) -> Any:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = usable_cores()
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")  # our kernels need the same cores
    # ONNX Runtime would map these files, and the loaded model would change if they were overwritten.
    contents = [(path.parent / name).read_bytes() for name in external_data]
    if contents:
        options.add_external_initializers_from_files_in_memory(external_data, contents, list(map(len, contents)))
    session = onnxruntime.InferenceSession(str(path), options, providers)
    session.disable_fallback()
    inputs, outputs = ([each.type for each in ends] for ends in (session.get_inputs(), session.get_outputs()))
    if inputs != ["tensor(float)"] or outputs != ["tensor(float)"]:
        raise SetupError(f"model.path: the model must take one float32 tensor and give one, not {inputs} and {outputs}")
    return session


class _GpuSession:
    def __init__(self, path: Path, external_data: list[str], cupy: Any, memory: "GpuMemory") -> None:
        self._cupy = cupy
        self._memory = memory
        self._name = f"onnx {id(self)}"
        self._index = cupy.cuda.Device().id
        self._held = 0
        self._largest = 0
        if not has_cuda_provider():
            raise SetupError(install_hint("an ONNX model on a GPU", "onnx-gpu"))
        onnxruntime.preload_dlls()
        settings = {
            "device_id": self._index,
            "user_compute_stream": str(cupy.cuda.get_current_stream().ptr),
            "gpu_mem_limit": memory.allowance(self._name),
            "arena_extend_strategy": "kSameAsRequested",
            "use_tf32": 0,
        }
        free = self._free()
        self._session = _session(path, external_data, [(_CUDA, settings)])
        if _CUDA not in self._session.get_providers():  # it falls back to the CPU with only a log line
            raise SetupError("ONNX Runtime could not start its CUDA provider; its log above has the cause")
        memory.track(self, self._name)
        self._account(free)
        self._input = self._session.get_inputs()[0].name
        self._output = self._session.get_outputs()[0].name
        self._output_rank = len(self._session.get_outputs()[0].shape)

    def _free(self) -> int:
        return int(self._cupy.cuda.runtime.memGetInfo()[0])

    def _account(self, free_before: int) -> None:
        """Its arena keeps no statistics that Python can read, so see what the device lost."""
        self._held += max(free_before - self._free(), 0)
        self._memory.report(self._name, held=self._held, peak=self._held)

    def __call__(self, windows: Array, expected: tuple[int, ...]) -> Array:
        if expected[self._output_rank :] == (1,):  # a model with one output may have no dimension for it
            expected = expected[:-1]
        result = self._cupy.empty(expected, np.float32)
        binding = self._session.io_binding()
        binding.bind_input(self._input, "cuda", self._index, np.float32, windows.shape, windows.data.ptr)
        binding.bind_output(self._output, "cuda", self._index, np.float32, expected, result.data.ptr)
        free = self._free() if len(windows) > self._largest else 0  # the arena grows with the batch
        self._session.run_with_iobinding(binding)
        if free:
            self._largest = len(windows)
            self._account(free)
        return result
