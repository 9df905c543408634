"""The `python` kind."""

import importlib
from pathlib import Path
from typing import Annotated, Any, ClassVar, Self

import numpy as np
from pydantic import AfterValidator, Field

from evenstep.core.arrays import Array
from evenstep.errors import SetupError, quote
from evenstep.kernels.device import Device
from evenstep.models.python.importer import LocalModules
from evenstep.models.python.sources import named_files, read_sources
from evenstep.models.user import Predict, UserSpec


def _relative(path: Path) -> Path:
    if path.is_absolute():  # the service gives the model a copy, which it finds only by way of `__file__`
        raise ValueError("should be relative to the config's folder")
    return path


class PythonSpec(UserSpec):
    """A function in a module beside the config, or else in an installed one."""

    trial_advice: ClassVar = 'on a GPU the function gets a CuPy array, unless its table says device = "cpu"'

    entry: str = Field(pattern=r"^[\w.]+:\w+$")
    data_files: tuple[Annotated[Path, AfterValidator(_relative)], ...] = ()
    """The files and folders that it opens, from the config's folder."""
    _folder: Path
    _shown_folder: Path

    def model_post_init(self, context: Any) -> None:
        self._folder = context["folder"]
        self._shown_folder = self._folder

    @property
    def folder(self) -> Path:
        return self._folder

    @property
    def _module_name(self) -> str:
        return self.entry.partition(":")[0]

    def files(self) -> list[Path]:
        """With no such module beside the config, the file that would hold it."""
        files = sorted(read_sources(self._folder, self._module_name))
        files = files or [self._folder / f"{self._module_name.replace('.', '/')}.py"]
        for path in (self._folder / each for each in self.data_files):
            files += sorted(filter(Path.is_file, path.rglob("*"))) or [path]
        return files

    def unlisted_files(self) -> list[Path]:
        """Those that its code seems to open, and that its version does not cover."""
        listed = {path.resolve() for path in self.files()}
        named = named_files(read_sources(self._folder, self._module_name))
        return sorted(path for path in named if path.resolve() not in listed)

    def reading_from(self, copy: Path) -> Self:
        """The same model in a copy of its folder. Only with `data_files` does its `__file__` lie there too."""
        spec = self.model_copy()
        spec._folder = copy
        if self.data_files:
            spec._shown_folder = copy
        return spec

    def _load(self, device: Device) -> Predict:
        for path in (self._folder / each for each in self.data_files):
            if not path.exists():
                raise SetupError(f"model.data_files: there is no file {path}")
        module_name, _, name = self.entry.partition(":")
        modules = LocalModules(self._folder, module_name, self._shown_folder)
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
