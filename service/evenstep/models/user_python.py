"""A Python function of one NumPy or CuPy array."""

import importlib
import sys
from pathlib import Path

import numpy as np

from evenstep.core.arrays import Array
from evenstep.errors import SetupError, quote
from evenstep.kernels.device import Device
from evenstep.models.user import Predict


def load_function(entry: str, folder: Path, device: Device) -> Predict:
    module, _, name = entry.partition(":")
    if str(folder) not in sys.path:
        sys.path.insert(0, str(folder))
    function = getattr(importlib.import_module(module), name, None)
    if not callable(function):
        raise SetupError(f"model.entry: module {quote(module)} has no function {quote(name)}")

    def predict(windows: Array, _: tuple[int, ...]) -> Array:
        return device.xp.asarray(function(windows), np.float32)

    return predict
