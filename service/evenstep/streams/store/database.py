"""The folder's SQLite database: its tables, its format version, and its failures as our errors."""

import contextlib
import logging
import sqlite3
import threading
from collections.abc import Iterator

from evenstep.errors import SetupError
from evenstep.streams.store.folder import Folder, FolderLock, damaged, disk_full, sync

log = logging.getLogger(__name__)

FORMAT_VERSION = 1
_APPLICATION_ID = int.from_bytes(b"EvSt")
_MOST_IDLE_WAL_BYTES = 2**23
_BUSY_TIMEOUT_S = 30
_NO_ROOM = (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR_WRITE, sqlite3.SQLITE_IOERR_SHMSIZE)
_DAMAGE = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)

_TABLES = f"""
BEGIN;
CREATE TABLE streams (
    number INTEGER PRIMARY KEY AUTOINCREMENT, name TEXT NOT NULL UNIQUE, options TEXT NOT NULL, columns TEXT, zone TEXT
);
CREATE TABLE series (
    number INTEGER PRIMARY KEY AUTOINCREMENT, stream INTEGER NOT NULL REFERENCES streams ON DELETE CASCADE,
    id TEXT NOT NULL
);
CREATE TABLE log (
    number INTEGER PRIMARY KEY AUTOINCREMENT, stream INTEGER NOT NULL REFERENCES streams ON DELETE CASCADE,
    readings INTEGER NOT NULL, newest INTEGER NOT NULL, checksum INTEGER NOT NULL, entry BLOB NOT NULL
);
CREATE TABLE segments (
    number INTEGER PRIMARY KEY, stream INTEGER NOT NULL REFERENCES streams ON DELETE CASCADE,
    name TEXT NOT NULL, readings INTEGER NOT NULL, bytes INTEGER NOT NULL, checksum INTEGER NOT NULL,
    newest INTEGER NOT NULL
);
CREATE TABLE events (
    series INTEGER NOT NULL REFERENCES series ON DELETE CASCADE, "column" TEXT NOT NULL, start INTEGER NOT NULL,
    by_clock INTEGER NOT NULL, stream INTEGER NOT NULL, "end" INTEGER, reason TEXT NOT NULL, score REAL NOT NULL,
    value REAL, expected REAL, lower REAL, upper REAL, last INTEGER, began_as_spike INTEGER NOT NULL,
    changed INTEGER NOT NULL, PRIMARY KEY (series, "column", start, by_clock)
) WITHOUT ROWID;
CREATE INDEX series_by_stream ON series (stream);
CREATE INDEX log_by_stream ON log (stream);
CREATE INDEX events_by_stream ON events (stream, changed);
PRAGMA application_id = {_APPLICATION_ID};
PRAGMA user_version = {FORMAT_VERSION};
COMMIT;
"""


class Database:
    """A locked folder. Any thread may use it: writes take turns, and reads wait for nothing."""

    def __init__(self, folder: Folder) -> None:
        self.folder = folder
        self.warnings: list[str] = []
        try:
            folder.path.mkdir(parents=True, exist_ok=True)
            self.lock = FolderLock(folder)
        except OSError as error:
            raise SetupError(f"cannot use {folder.path} for streams: {error.strerror}; set --data-dir") from None
        self._writing = threading.Lock()
        self._readers = threading.local()
        try:
            with self._failures():
                self._writer = self._connect()
                self._prepare()
        except BaseException:
            self.lock.release()
            raise

    @contextlib.contextmanager
    def write(self) -> Iterator[sqlite3.Connection]:
        """One transaction, which is on disk once the block has ended."""
        with self._writing, self._failures(), self._writer:
            self._writer.execute("BEGIN IMMEDIATE")
            yield self._writer

    @contextlib.contextmanager
    def read(self) -> Iterator[sqlite3.Connection]:
        """One moment's view."""
        with self._failures():
            if not hasattr(self._readers, "connection"):
                self._readers.connection = self._connect()
            with self._readers.connection as connection:
                connection.execute("BEGIN")
                yield connection

    def shrink(self) -> None:
        """Give the pages of what was deleted back to the disk."""
        with self._writing, self._failures():
            self._writer.executescript("PRAGMA incremental_vacuum; PRAGMA wal_checkpoint(TRUNCATE);")

    def remove_segments(self, names: list[str]) -> None:
        """Those that are no longer listed. The main file is brought up to date first, so that it names none of them."""
        if names:
            with self._writing, self._failures():
                self._writer.execute("PRAGMA wal_checkpoint(PASSIVE)")
            for name in names:
                (self.folder.segments / name).unlink(missing_ok=True)

    def last_number(self, table: str) -> int:
        """The highest that the table has ever had."""
        with self.read() as connection:
            row = connection.execute("SELECT seq FROM sqlite_sequence WHERE name = ?", [table]).fetchone()
        return row[0] if row else 0

    def close(self) -> None:
        with self._writing:
            self._writer.close()
            self.lock.release()

    def _connect(self) -> sqlite3.Connection:
        return sqlite3.connect(self.folder.database, _BUSY_TIMEOUT_S, isolation_level=None, check_same_thread=False)

    def _prepare(self) -> None:
        folder = self.folder
        writer = self._writer
        is_new = not writer.execute("SELECT 1 FROM sqlite_schema").fetchone()
        if is_new and (self.lock.last_entry() or any(folder.segments.glob("*"))):
            raise damaged(folder.database, "it is missing or empty, but the folder has had readings")
        if not is_new:
            check_format(writer, folder)
        writer.executescript(
            "PRAGMA auto_vacuum = INCREMENTAL; PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;"
            f"PRAGMA foreign_keys = ON; PRAGMA journal_size_limit = {_MOST_IDLE_WAL_BYTES};"
        )
        if is_new:
            writer.executescript(_TABLES + "PRAGMA wal_checkpoint(TRUNCATE);")
        folder.segments.mkdir(exist_ok=True)
        sync(folder.path)
        sync(folder.path.parent)

        (verdict,) = writer.execute("PRAGMA quick_check(1)").fetchone()
        if verdict != "ok":
            raise damaged(folder.database, " ".join(verdict.split()))
        last = self.last_number("log")
        if (lost := self.lock.last_entry() - last) > 0:
            # SQLite takes a log that is cut or damaged for one that ends there.
            self.warnings.append(f"{folder.database}-wal is damaged or missing: its last {lost:,} appends are lost")
            log.error(self.warnings[-1])
            self.lock.set_last_entry(last)
            return
        listed = {name for (name,) in writer.execute("SELECT name FROM segments")}
        self.remove_segments([path.name for path in folder.segments.glob("*.parquet") if path.name not in listed])

    @contextlib.contextmanager
    def _failures(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.DatabaseError as error:
            code = getattr(error, "sqlite_errorcode", 0)
            if code in _NO_ROOM:
                raise disk_full() from error
            if code & 0xFF in _DAMAGE:
                raise damaged(self.folder.database, error) from None
            raise


def check_format(connection: sqlite3.Connection, folder: Folder) -> None:
    (application,) = connection.execute("PRAGMA application_id").fetchone()
    (version,) = connection.execute("PRAGMA user_version").fetchone()
    if application != _APPLICATION_ID:
        raise damaged(folder.database, "it is not Evenstep's")
    if version > FORMAT_VERSION:
        raise SetupError(f"{folder.path} is in format {version}, of a later release; this one reads {FORMAT_VERSION}")
