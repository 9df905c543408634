"""The `python` kind."""

import importlib
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from pydantic import Field

from evenstep.core.arrays import Array
from evenstep.errors import SetupError, quote
from evenstep.kernels.device import Device
from evenstep.models.python.importer import LocalModules
from evenstep.models.python.sources import read_sources
from evenstep.models.user import Predict, UserSpec


class PythonSpec(UserSpec):
    """A function in a module beside the config, or else in an installed one."""

    trial_advice: ClassVar = 'on a GPU the function gets a CuPy array, unless its table says device = "cpu"'

    entry: str = Field(pattern=r"^[\w.]+:\w+$")
    _folder: Path

    def model_post_init(self, context: Any) -> None:
        self._folder = context["folder"]

    def files(self) -> list[Path]:
        """With no such module beside the config, the file that would hold it."""
        module_name = self.entry.partition(":")[0]
        return sorted(read_sources(self._folder, module_name)) or [self._folder / f"{module_name.replace('.', '/')}.py"]

    def _load(self, device: Device) -> Predict:
        module_name, _, name = self.entry.partition(":")
        modules = LocalModules(self._folder, module_name)
        with modules.running():
            module = modules.load(module_name) if modules.owns(module_name) else importlib.import_module(module_name)
            function = getattr(module, name, None)
        if not callable(function):
            message = f"model.entry: module {quote(module_name)} has no function {quote(name)}"
            raise SetupError(message)

        def predict(windows: Array, _: tuple[int, ...]) -> Array:
            with modules.running():
                return device.xp.asarray(function(windows), np.float32)

        if device.memory:
            device.memory.track(predict)
        return predict
