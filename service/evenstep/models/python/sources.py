"""Finding the modules beside a config, and those that an entry imports, without running any of them."""

import ast
import contextlib
import os
import sys
from collections.abc import Iterator
from importlib import machinery
from importlib.machinery import ModuleSpec
from importlib.util import resolve_name
from pathlib import Path

_LOADERS = (
    (machinery.ExtensionFileLoader, machinery.EXTENSION_SUFFIXES),
    (machinery.SourceFileLoader, machinery.SOURCE_SUFFIXES),
    (machinery.SourcelessFileLoader, machinery.BYTECODE_SUFFIXES),
)


def find_local(folder: Path, name: str) -> ModuleSpec | None:
    """The module of this dotted name in the folder, as it is on disk now."""
    parent = folder.joinpath(*name.split(".")[:-1])
    return machinery.FileFinder(str(parent), *_LOADERS).find_spec(name)


def is_local(folder: Path, name: str) -> bool:
    """Whether a script in the folder would get this module's top-level package from there."""
    top = name.partition(".")[0]
    if top == "evenstep" or top in sys.builtin_module_names or machinery.FrozenImporter.find_spec(top):
        return False
    spec = find_local(folder, top)
    if spec is None:
        return False
    if spec.origin:
        return True
    # A folder with no __init__.py yields to a regular module of its name anywhere else.
    others = (finder.find_spec(top, None) for finder in sys.meta_path)
    return not any(other and other.origin for other in others)


def read_sources(folder: Path, module: str) -> dict[Path, bytes]:
    """The file of a local module, and of every local module that it imports, at any depth and however late."""
    sources: dict[Path, bytes] = {}
    pending = [module]
    visited = set()
    while pending:
        name = pending.pop()
        if not name or name in visited:
            continue
        visited.add(name)
        pending.append(name.rpartition(".")[0])
        spec = find_local(folder, name) if is_local(folder, name) else None
        if spec and spec.origin:
            path = Path(spec.origin)
            sources[path] = b""
            # Importing the file reports these faults, with their place.
            with contextlib.suppress(OSError, SyntaxError, ValueError):
                sources[path] = path.read_bytes()
                pending += _imported_names(ast.parse(sources[path]), spec.parent)
    return sources


def named_files(sources: dict[Path, bytes]) -> set[Path]:
    """The files beside these modules that one of their strings names, and that they may therefore open."""
    found = set()
    for path, source in sources.items():
        with contextlib.suppress(SyntaxError, ValueError):
            values = (node.value for node in ast.walk(ast.parse(source)) if isinstance(node, ast.Constant))
            found |= {path.parent / value for value in values if isinstance(value, str)}
    return set(filter(os.path.isfile, found)) - sources.keys()


def _imported_names(tree: ast.Module, package: str | None) -> Iterator[str]:
    """`from a import b` gives `a.b`, which may or may not be a module."""
    for node in ast.walk(tree):
        match node:
            case ast.Import(names):
                yield from (alias.name for alias in names)
            case ast.ImportFrom(module, names, level):
                with contextlib.suppress(ImportError):
                    parent = resolve_name("." * level + (module or ""), package)
                    yield from (f"{parent}.{alias.name}" for alias in names)
            case ast.Call(ast.Name("import_module") | ast.Attribute(attr="import_module"), [ast.Constant(str(name))]):
                yield name
