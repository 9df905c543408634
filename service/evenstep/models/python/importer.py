"""Importing the modules beside a config, privately for each loaded model.

`sys.modules` holds one module for a name, but two folders, two versions of a file and the caller's own program may all
use the name `model`. So each `LocalModules` keeps its own table, and gives its modules an `__import__` that reads it.

`pickle`, `dataclasses` and `importlib.import_module` look a module up in `sys.modules` all the same. While any model's
code runs they find an `_Alias` there, which forwards to the module of whichever model runs on the calling thread.
Models share no lock while that code runs, so one version can serve while the next one loads.
"""

import builtins
import contextlib
import sys
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextvars import ContextVar
from importlib.machinery import ModuleSpec, SourceFileLoader
from importlib.util import module_from_spec, resolve_name
from inspect import getmodulename
from pathlib import Path
from types import ModuleType
from typing import Any

from evenstep.models.python.sources import find_local, is_local, read_sources

_running: ContextVar["LocalModules | None"] = ContextVar("running", default=None)


class LocalModules:
    """One model's own copies of the modules in a folder. They are freed with it."""

    def __init__(self, folder: Path, entry_module: str, shown_folder: Path) -> None:
        """The modules' `__file__` lies in `shown_folder`, of which `folder` may be a copy."""
        self._folder = folder
        self._shown_folder = shown_folder
        # Read now, so that a late import gets this version of its file and not a later one.
        self._sources = read_sources(folder, entry_module)
        stems = {getmodulename(path) or path.name for path in folder.iterdir() if getmodulename(path) or path.is_dir()}
        self._top_names = {stem for stem in stems if "." not in stem and is_local(folder, stem)}
        self._modules: dict[str, ModuleType] = {}
        self._builtins = vars(builtins) | {"__import__": self._import}
        self._locks: dict[str, threading.RLock] = {}

    def owns(self, name: str) -> bool:
        return name.partition(".")[0] in self._top_names

    def has(self, name: str) -> bool:
        return self.owns(name) and (name in self._modules or find_local(self._folder, name) is not None)

    def loaded(self, name: str) -> ModuleType | None:
        return self._modules.get(name)

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        """Surrounds every use of the modules' code."""
        token = _running.set(self)
        _aliases.enter()
        sys.path.insert(0, str(self._folder))  # for a process that the model spawns
        try:
            if taken := {name for name in self._top_names if name in sys.modules} - sys.stdlib_module_names:
                for name in list(sys.modules):
                    if name.partition(".")[0] in taken:
                        _aliases.add(name, self)
            for name in list(self._modules):  # a thread that the model starts cannot add them on demand
                _aliases.add(name, self)
            yield
        finally:
            with contextlib.suppress(ValueError):
                sys.path.remove(str(self._folder))
            _aliases.leave()
            _running.reset(token)

    def load(self, name: str) -> ModuleType:
        """Import a local module, or wait for the thread that is importing it."""
        parent, _, child = name.rpartition(".")
        package = self.load(parent) if parent else None
        with self._locks.setdefault(name, threading.RLock()):
            if name not in self._modules:
                self._execute(name, package, child)
        _aliases.add(name, self)
        return self._modules[name]

    def _execute(self, name: str, package: ModuleType | None, child: str) -> None:
        spec = find_local(self._folder, name)
        if spec is None:
            raise ModuleNotFoundError(f"No module named {name!r}", name=name)
        module = module_from_spec(spec)
        vars(module)["__builtins__"] = self._builtins
        # Both are set before it runs, for circular imports.
        self._modules[name] = module
        if package:
            setattr(package, child, module)
        _aliases.add(name, self)
        try:
            if isinstance(spec.loader, SourceFileLoader):
                # Never the cached bytecode: it misses an edit within the same second that keeps the size.
                path = Path(spec.loader.path)
                source = self._sources.get(path) or path.read_bytes()
                module.__file__ = str(self._shown_folder / path.relative_to(self._folder))
                exec(compile(source, module.__file__, "exec", dont_inherit=True), vars(module))
            elif spec.loader:
                spec.loader.exec_module(module)
        except BaseException:
            del self._modules[name]
            if package:
                vars(package).pop(child, None)
            raise

    def _import(
        self,
        name: str,
        globals: Mapping[str, Any] | None = None,
        locals: Mapping[str, Any] | None = None,
        fromlist: Sequence[str] | None = (),
        level: int = 0,
    ) -> ModuleType:
        name = resolve_name("." * level + name, (globals or {}).get("__package__"))
        if not self.owns(name):
            return builtins.__import__(name, globals, locals, fromlist or ())
        module = self.load(name)
        if not fromlist:
            return self.load(name.partition(".")[0])
        for item in getattr(module, "__all__", ()) if "*" in fromlist else fromlist:
            if not hasattr(module, item) and self.has(f"{name}.{item}"):
                self.load(f"{name}.{item}")
        return module


class _Alias(ModuleType):
    """Stands in `sys.modules` for the running model's module, and to other callers for the one that it displaced."""

    def __init__(self, name: str, creator: LocalModules, displaced: ModuleType | None) -> None:
        blank = ModuleType(name)
        blank.__path__ = []

        def target(attribute: str) -> ModuleType:
            modules = _running.get()
            if modules is None and displaced is None:
                modules = creator  # the caller is a thread that the model started
            if modules is None or not modules.owns(name):
                return displaced or blank
            if attribute.startswith("__"):  # tools that walk `sys.modules` for `__file__` must not run a module
                return modules.loaded(name) or blank
            return modules.load(name)

        ModuleType.__setattr__(self, "target", target)

    def __getattribute__(self, attribute: str) -> Any:
        return getattr(ModuleType.__getattribute__(self, "target")(attribute), attribute)

    def __setattr__(self, attribute: str, value: object) -> None:
        # The import system sets a module's spec and a package's submodules. Ours have their own.
        if attribute != "__spec__" and type(value) is not _Alias:
            setattr(ModuleType.__getattribute__(self, "target")(attribute), attribute, value)


def _is_standard(name: str) -> bool:
    return name.partition(".")[0] in sys.stdlib_module_names


class _Aliases:
    """The aliases in `sys.modules`, and the finder that adds one on demand. All go when the last model returns."""

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._callers = 0
        self._displaced: dict[str, ModuleType | None] = {}

    def enter(self) -> None:
        with self._lock:
            self._callers += 1
            if self not in sys.meta_path:
                sys.meta_path.insert(0, self)

    def leave(self) -> None:
        with self._lock:
            self._callers -= 1
            while self._displaced and not self._callers:
                name, module = self._displaced.popitem()
                if module is None:
                    sys.modules.pop(name, None)
                else:
                    sys.modules[name] = module

    def add(self, name: str, modules: LocalModules) -> None:
        if _is_standard(name):  # libraries must go on finding the real one
            return
        with self._lock:
            if self._callers and type(sys.modules.get(name)) is not _Alias:
                displaced = self._displaced.setdefault(name, sys.modules.get(name))
                sys.modules[name] = _Alias(name, modules, displaced)

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        modules = _running.get()
        if modules is None or not self._callers or _is_standard(name) or not modules.has(name):
            return None
        return ModuleSpec(name, self)  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> ModuleType:
        modules = _running.get()
        assert modules is not None
        modules.load(spec.name)
        return sys.modules[spec.name]

    def exec_module(self, module: ModuleType) -> None:
        """`create_module` has run it."""


_aliases = _Aliases()
