"""The `onnx` kind."""

import os
import re
from pathlib import Path

from evenstep.kernels.device import Device
from evenstep.models.model import needing
from evenstep.models.user import FileSpec, Predict

# In protobuf: a tensor's `external_data` (field 13), its key "location", then the tag and length of its value.
_LOCATION = re.compile(rb"\n\x08location\x12(?<=\x6a.{12})([\x01-\x7f])", re.DOTALL)


class OnnxSpec(FileSpec):
    """An ONNX file, run by ONNX Runtime."""

    def files(self) -> list[Path]:
        return [self.path, *(self.path.parent / name for name in _external_data(self.path))]

    def wants_gpu(self, *, insisted: bool) -> bool:
        with needing("an ONNX model", "onnx"):
            from evenstep.models.onnx.session import has_cuda_provider
        return self.device is None and (insisted or has_cuda_provider())

    def _load(self, device: Device) -> Predict:
        with needing("an ONNX model", "onnx"):
            from evenstep.models.onnx.session import load_session
        return load_session(self._existing_path(), _external_data(self.path), device)


def _external_data(path: Path) -> list[str]:
    """The files that hold the model's weights, as it names them. A search, since parsing needs the `onnx` package."""
    try:
        model = path.read_bytes()
    except OSError:
        return []
    names = {model[found.end() : found.end() + found[1][0]] for found in _LOCATION.finditer(model)}
    return sorted(map(os.fsdecode, names))
