"""Digests of files' contents, cheap enough to take before every `transform`."""

import hashlib
import time
from functools import lru_cache
from pathlib import Path

# A file that is rewritten within one tick of its file system's clock keeps its times. FAT's tick is the longest.
_LONGEST_TICK_NS = 2 * 10**9


def file_digest(path: Path) -> str:
    """Empty if the file cannot be read."""
    try:
        stat = path.stat()
        if time.time_ns() - stat.st_ctime_ns < _LONGEST_TICK_NS:
            return _read_digest(path)
        return _cached_digest(path, (stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns))
    except OSError:
        return ""


@lru_cache(maxsize=1024)
def _cached_digest(path: Path, _stat: tuple[int, ...]) -> str:
    return _read_digest(path)


def _read_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
