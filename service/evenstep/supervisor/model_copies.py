"""Private copies of the models' files, from which every worker loads, whatever happens to the originals.

A pipeline's copy is a folder under the service's own temporary one, in which each file has its whole original path.
A shell removes that folder if the service is killed. The service also holds a lock on it, which keeps systemd's cleaner
away, and tells the next service that a folder without one was left when its whole container was killed.
"""

import contextlib
import fcntl
import os
import re
import shutil
import subprocess
import tempfile
import threading
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from evenstep.errors import SetupError
from evenstep.models.chronos.spec import ChronosSpec
from evenstep.models.model import ModelSpec
from evenstep.models.python.spec import PythonSpec
from evenstep.models.user import FileSpec
from evenstep.plan.config import Config, Pipeline
from evenstep.plan.digests import file_digest

_PREFIX = "evenstep-models-"
_REMOVE_WHEN_STDIN_CLOSES = 'exec 3<&0; (read -r _ <&3; rm -rf -- "$0") &'


class ModelCopies:
    """Makes each pipeline's copy, and keeps it until it is told otherwise. Any thread may call it."""

    def __init__(self) -> None:
        self._root: Path | None = None
        """Made when the first copy is."""
        self._folders: dict[Pipeline, Path] = {}
        self._lock = threading.Lock()

    def copy(self, config: Config) -> Config:
        """The same config, with models that load from copies. A pipeline that already does is kept."""
        with self._lock:
            return replace(config, pipelines={name: self._copy(each) for name, each in config.pipelines.items()})

    def keep_only(self, config: Config) -> None:
        with self._lock:
            for pipeline in self._folders.keys() - config.pipelines.values():
                shutil.rmtree(self._folders.pop(pipeline), ignore_errors=True)

    def close(self) -> None:
        with self._lock:
            if self._root:
                shutil.rmtree(self._root, ignore_errors=True)

    def with_original_paths(self, message: str) -> str:
        return re.sub(rf"{re.escape(str(self._root))}/\w+", "", message) if self._root else message

    def _copy(self, pipeline: Pipeline) -> Pipeline:
        if pipeline.model is None or not pipeline.model_files or pipeline in self._folders:
            return pipeline
        try:
            self._root = self._root or _new_root()
            folder = Path(tempfile.mkdtemp(dir=self._root))
            copied = replace(pipeline, model=_reading_from(pipeline.model, folder))
            self._folders[copied] = folder
            for path, digest in pipeline.model_files.items():
                _copy_file(pipeline.name, path, digest, _within(folder, path))
            if isinstance(pipeline.model, PythonSpec):
                _link_other_files(pipeline.model.folder, pipeline.model_files, folder)
        except OSError as error:
            raise SetupError(
                f"pipelines.{pipeline.name}: its model cannot be copied to the folder that TMPDIR chooses: {error}"
            ) from None
        return copied


def _within(folder: Path, path: Path) -> Path:
    return folder / os.path.normpath(path).lstrip("/")


def _reading_from(spec: ModelSpec, folder: Path) -> ModelSpec:
    if isinstance(spec, PythonSpec):
        return spec.reading_from(_within(folder, spec.folder))
    if isinstance(spec, ChronosSpec):
        return spec.model_copy(update={"name": str(_within(folder, Path(spec.name)))})
    assert isinstance(spec, FileSpec)
    return spec.model_copy(update={"path": _within(folder, spec.path)})


def _copy_file(pipeline: str, path: Path, digest: str, copy: Path) -> None:
    """A file that is missing stays so, for its model to report."""
    copy.parent.mkdir(parents=True, exist_ok=True)
    if path.is_file():
        shutil.copy(path, copy)
    if file_digest(copy) != digest:
        raise SetupError(f"pipelines.{pipeline}: {path} changed while it was being read")


def _link_other_files(home: Path, files: Iterable[Path], folder: Path) -> None:
    """Python code may import or open what no search of its source finds."""
    parents = {parent for path in files for parent in path.parents if parent.is_relative_to(home)}
    for parent in filter(Path.is_dir, parents):
        for entry in parent.iterdir():
            with contextlib.suppress(FileExistsError):
                _within(folder, entry).symlink_to(entry)


def _new_root() -> Path:
    for other in Path(tempfile.gettempdir()).glob(f"{_PREFIX}*"):
        with contextlib.suppress(OSError):
            descriptor = _lock(other)
            shutil.rmtree(other, ignore_errors=True)
            os.close(descriptor)
    # It takes its name once it is locked, or a service that starts at the same moment could remove it.
    unlocked = Path(tempfile.mkdtemp(prefix="."))
    with contextlib.suppress(OSError):  # some network file systems have no locks, and there nothing is removed above
        _lock(unlocked)
    root = unlocked.rename(unlocked.with_name(_PREFIX + unlocked.name[1:]))
    with contextlib.suppress(OSError):  # an image may have no shell
        _remove_when_this_process_ends(root)
    return root


def _remove_when_this_process_ends(folder: Path) -> None:
    read_end, _never_closed = os.pipe()
    with open(read_end, "rb") as stdin:
        command = ["/bin/sh", "-c", _REMOVE_WHEN_STDIN_CLOSES, str(folder)]
        quiet = subprocess.DEVNULL
        subprocess.run(command, stdin=stdin, stdout=quiet, stderr=quiet, start_new_session=True, check=False)


def _lock(folder: Path) -> int:
    """It is held until this descriptor is closed, or the process ends."""
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError:
        os.close(descriptor)
        raise
    return descriptor
