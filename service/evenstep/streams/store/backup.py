"""Copying a data folder while a service writes to it."""

import contextlib
import os
import shutil
import sqlite3
import tempfile
from pathlib import Path

from evenstep.errors import SetupError
from evenstep.streams.store.database import check_format
from evenstep.streams.store.folder import Folder, damaged, sync
from evenstep.streams.store.segments import file_checksum

_TRIES = 20


def back_up(source: Path, target: Path) -> None:
    """Make a data folder with every append that was acknowledged before this call. It appears whole or not at all."""
    folder = Folder(source)
    if not folder.database.is_file():
        raise SetupError(f"{source} is not a data folder: it has no {folder.database.name}")
    if target.exists():
        raise SetupError(f"{target} exists already; name a new folder")
    with tempfile.TemporaryDirectory(prefix=f".{target.name}.", dir=target.parent) as scratch:
        copy = Folder(Path(scratch, "copy"))
        copy.segments.mkdir(parents=True)
        try:
            _copy(folder, copy)
        except sqlite3.DatabaseError as error:
            raise SetupError(f"cannot copy {folder.database}: {error}") from None
        for path in [*copy.segments.iterdir(), copy.segments, copy.database, copy.path]:
            sync(path)
        copy.path.rename(target)
    sync(target.parent)


def _copy(folder: Folder, copy: Folder) -> None:
    """A segment can be merged away before it has been opened. Then start again."""
    for _ in range(_TRIES):
        copy.database.unlink(missing_ok=True)
        with (
            contextlib.closing(sqlite3.connect(folder.database, isolation_level=None)) as original,
            contextlib.closing(sqlite3.connect(copy.database)) as duplicate,
            contextlib.ExitStack() as files,
        ):
            check_format(original, folder)
            original.execute("BEGIN")
            checksums = dict(original.execute("SELECT name, checksum FROM segments"))
            try:
                opened = {name: files.enter_context((folder.segments / name).open("rb")) for name in checksums}
            except FileNotFoundError as error:
                missing = Path(os.fspath(error.filename))
                continue
            original.backup(duplicate)
            original.execute("COMMIT")
            for name, file in opened.items():
                with (copy.segments / name).open("wb") as written:
                    shutil.copyfileobj(file, written)
                if file_checksum(copy.segments / name) != checksums[name]:
                    raise damaged(folder.segments / name, "its checksum is wrong")
            return
    raise damaged(missing, "it is missing")
