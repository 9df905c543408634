"""Output that appears whole or not at all, and never in place of its input."""

import contextlib
import os
import shutil
from collections.abc import Iterable, Iterator
from fnmatch import fnmatch
from pathlib import Path
from uuid import uuid4

from evenstep.errors import SetupError

_PART_PATTERN = "evenstep-*.parquet"


def part_name(number: int) -> str:
    return _PART_PATTERN.replace("*", f"{number:05}")


def refuse_overlap(output: Path, files: Iterable[Path], folders: Iterable[Path] = ()) -> None:
    """`folders` are those that are read whole, where the next run would take this output for input."""
    target = output.resolve()
    for file in files:
        if file.resolve().is_relative_to(target) or (target.exists() and file.exists() and target.samefile(file)):
            raise SetupError(f"the output {output} would replace the input {file}; choose another", option="output")
    for folder in folders:
        if target.is_relative_to(folder.resolve()):
            detail = f"the output {output} is inside the input folder {folder}, so the next run would read it"
            raise SetupError(f"{detail}; choose another", option="output")


def check_folder(output: Path) -> None:
    """Only an earlier backfill's output is replaced."""
    if not output.exists():
        return
    if not output.is_dir():
        raise SetupError(f"the output {output} is a file, not a folder", option="output")
    if not _can_replace(output.resolve()):
        raise SetupError(
            f"the output folder {output} is a mount point or is protected, so it cannot be replaced in one step; "
            f"choose a folder inside it, such as {output / 'result'}/",
            option="output",
        )
    if other := next((each.name for each in output.iterdir() if not fnmatch(each.name, _PART_PATTERN)), None):
        raise SetupError(
            f"the output folder {output} holds {other}, which no backfill wrote; choose a new or an empty one",
            option="output",
        )


def _can_replace(target: Path) -> bool:
    return os.access(target, os.W_OK) and os.access(target.parent, os.W_OK) and not os.path.ismount(target)


def _beside(target: Path) -> Path:
    """Hidden, so that readers of the parent folder pass over it."""
    return target.with_name(f".{target.name[:100]}.{uuid4().hex[:12]}.tmp")


@contextlib.contextmanager
def staged_file(output: Path) -> Iterator[Path]:
    """A path to write, which becomes `output` unless the block raises."""
    target = output.resolve()
    if output.exists() and not (output.is_file() and _can_replace(target)):  # a pipe, or a container's mounted file
        yield output
        return
    staged = _beside(target)
    with _naming(output):
        staged.touch()
    try:
        yield staged
        if target.exists():
            shutil.copymode(target, staged)
        _sync(staged)
        staged.replace(target)
    finally:
        staged.unlink(missing_ok=True)


@contextlib.contextmanager
def scratch_folder(output: Path) -> Iterator[Path]:
    """An empty folder on the output's disk, which is removed afterwards."""
    folder = _beside(output.resolve())
    with _naming(output):
        folder.mkdir()
    try:
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def publish(parts: list[Path], scratch: Path, output: Path) -> None:
    """Make `output` a folder of these files, which are in `scratch` and have been synced."""
    target = output.resolve()
    staged = scratch / "new"
    staged.mkdir()
    for number, part in enumerate(parts):
        part.rename(staged / part_name(number))
    _sync(staged)
    check_folder(output)
    earlier = scratch / "old"
    try:
        if target.exists():
            shutil.copymode(target, staged)
            target.rename(earlier)
        staged.rename(target)
    except BaseException:
        if earlier.exists() and not target.exists():
            earlier.rename(target)
        raise


@contextlib.contextmanager
def _naming(output: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(output)) from None


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
