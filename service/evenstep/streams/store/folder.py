"""The data folder's files, its lock and its free space."""

import fcntl
import os
import shutil
from dataclasses import dataclass
from pathlib import Path

from evenstep.errors import DiskFullError, EvenstepError, SetupError

_MOST_RESERVED_BYTES = 64 * 2**20
_MARK_DIGITS = 20


@dataclass(frozen=True, slots=True)
class Folder:
    """Where each file of a data folder lies."""

    path: Path

    @property
    def database(self) -> Path:
        return self.path / "streams.sqlite"

    @property
    def segments(self) -> Path:
        return self.path / "segments"

    @property
    def lock(self) -> Path:
        return self.path / "lock"

    def is_in_use(self) -> bool:
        """Whether a stream has ever been made here."""
        return self.database.exists() or self.segments.exists()

    def free_bytes(self) -> int:
        return shutil.disk_usage(self.path).free

    def check_room(self, size: int) -> None:
        """A little is held back, so that a stream can still be deleted and the service restarted."""
        usage = shutil.disk_usage(self.path)
        if usage.free - 2 * size < min(_MOST_RESERVED_BYTES, usage.total // 20):
            raise disk_full()


class FolderLock:
    """Held until the process ends. The file also says which log entry was the last to be acknowledged."""

    def __init__(self, folder: Folder) -> None:
        self._descriptor = os.open(folder.lock, os.O_RDWR | os.O_CREAT, 0o644)
        try:
            fcntl.flock(self._descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            os.close(self._descriptor)
            raise SetupError(f"another service is using {folder.path}; give each its own --data-dir") from None

    def last_entry(self) -> int:
        text = os.pread(self._descriptor, _MARK_DIGITS, 0)
        return int(text) if text.isdigit() else 0

    def set_last_entry(self, number: int) -> None:
        """Not synced: after a power cut it may be too low, which raises no false alarm."""
        os.pwrite(self._descriptor, b"%0*d" % (_MARK_DIGITS, number), 0)

    def release(self) -> None:
        os.close(self._descriptor)


def sync(path: Path) -> None:
    """A file's bytes, or a folder's names."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def disk_full() -> DiskFullError:
    return DiskFullError("the data folder's disk is full, so nothing was stored; free some space or delete a stream")


def damaged(path: Path, cause: object) -> EvenstepError:
    return EvenstepError(f"{path} is damaged: {cause}", code="damaged_file")
