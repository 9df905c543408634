"""One stream's part of the folder: its series, the log of its appends, and the segments that the log is folded into.

Every method blocks, and is for a thread. Series go by their numbers, and cells by their edges.
"""

import contextlib
import json
import threading
import zlib
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from evenstep.core.arrays import Floats, Ints
from evenstep.streams.ragged import Ragged
from evenstep.streams.series_table import Progress
from evenstep.streams.store.catalog import StoredStream
from evenstep.streams.store.database import Database
from evenstep.streams.store.entries import decode_entry, decoded_bytes, encode_entry
from evenstep.streams.store.event_log import expire_events, save_events
from evenstep.streams.store.folder import damaged
from evenstep.streams.store.segments import Segment, SegmentInfo, write_segment
from evenstep.streams.tracker import TrackedEvent

_EARLIEST = np.iinfo(np.int64).min
_FOLDED_ENTRIES = 256
_FOLDED_BYTES = 2**23
_FOLDED_BYTES_A_SERIES = 512  # each fold rewrites every series' progress
_MERGED_READINGS = 2**20  # at a time

_Rows = tuple[Ints, Ints, Floats]
"""Each row's series, time and values."""
Trim = Callable[[Ints, Ragged], Ragged]
"""From some series' positions in a fold and their readings, the readings to keep."""


class Commit(NamedTuple):
    """What one transaction stores."""

    progress: Progress
    readings: Ragged
    new_series: list[tuple[int, str]]
    events: list[TrackedEvent]
    columns: tuple[str, ...]
    zone: str | None


class _Entry(NamedTuple):
    number: int
    stored_bytes: int
    decoded_bytes: int


class _Sources(NamedTuple):
    segments: list[Segment]
    logged: list[_Rows]
    """The log's, if it has any."""


class History:
    """The stored readings of one stream. `commit` is called by one thread at a time, and so is `fold`."""

    def __init__(self, database: Database, stream: StoredStream) -> None:
        self._database = database
        self._stream = stream.number
        self._columns = len(stream.columns)
        self._segments: dict[str, Segment] = {}
        self._opening = threading.Lock()
        """Held from listing the segments until they are open, and to remove one."""
        self._unfolded: list[_Entry] = []
        self._segment_bytes = 0
        self._last_decoded: tuple[list[int], list[_Rows]] = [], []
        """Some entries' numbers and rows. Loading reads a few series at a time, and needs the whole log for each."""

    @property
    def last_entry(self) -> int:
        return self._unfolded[-1].number if self._unfolded else 0

    @property
    def disk_bytes(self) -> int:
        return self._segment_bytes + sum(each.stored_bytes for each in self._unfolded)

    def is_due(self, series: int) -> bool:
        """Whether the log is long enough to fold."""
        most_bytes = max(_FOLDED_BYTES, _FOLDED_BYTES_A_SERIES * series)
        return (
            len(self._unfolded) >= _FOLDED_ENTRIES or sum(each.decoded_bytes for each in self._unfolded) >= most_bytes
        )

    def open(self) -> tuple[list[str], Progress]:
        """Check every file, and give each series' id and progress."""
        with self._database.read() as connection:
            select = "SELECT number, id FROM series WHERE stream = ? ORDER BY number"
            series = connection.execute(select, [self._stream]).fetchall()
            numbers = np.array([number for number, _ in series], np.int64)
            progress = Progress.empty(len(series))
            self._unfolded = []
            select = "SELECT number, checksum, entry FROM log WHERE stream = ? ORDER BY number"
            for number, checksum, entry in connection.execute(select, [self._stream]):
                logged, readings = self._decode(number, checksum, entry)
                positions, is_known = _find(numbers, logged.number)
                progress[positions[is_known]] = logged[is_known]
                self._unfolded.append(_Entry(number, len(entry), decoded_bytes(readings)))
        if not progress.number.all():
            raise damaged(self._database.folder.database, "its log lacks a series")
        self._segment_bytes = sum(each.info.bytes for each in self._sources(_EARLIEST, 0).segments)
        return [name for _, name in series], progress

    def commit(self, commit: Commit) -> None:
        times = commit.readings.times
        entry = encode_entry(commit.progress, commit.readings)
        if len(times):
            self._database.folder.check_room(len(entry))
        with self._database.write() as connection:
            if not self._columns:
                update = "UPDATE streams SET columns = ?, zone = ? WHERE number = ?"
                connection.execute(update, [json.dumps(commit.columns), commit.zone, self._stream])
            insert = f"INSERT INTO series VALUES (?, {self._stream}, ?)"
            connection.executemany(insert, commit.new_series)
            save_events(connection, self._stream, commit.events)
            row = self._stream, len(times), int(times.max(initial=_EARLIEST)), zlib.crc32(entry), entry
            number = connection.execute("INSERT INTO log VALUES (NULL, ?, ?, ?, ?, ?)", row).lastrowid
        assert number is not None
        self._columns = len(commit.columns)
        self._last_decoded = [], []
        self._unfolded.append(_Entry(number, len(entry), decoded_bytes(commit.readings)))
        with contextlib.suppress(OSError):
            self._database.lock.set_last_entry(number)

    def save_events(self, events: list[TrackedEvent]) -> None:
        with self._database.write() as connection:
            save_events(connection, self._stream, events)

    def remove_series(self, numbers: Ints) -> None:
        """With their events. Their readings can no longer be read, and leave the disk as segments are merged."""
        with self._database.write() as connection:
            connection.executemany("DELETE FROM series WHERE number = ?", zip(numbers.tolist(), strict=True))

    def read(self, numbers: Ints, since: int = _EARLIEST) -> Ragged:
        """These series' readings. Those before `since` may be left out."""
        return self._read(self._sources(since, 2**63 - 1), numbers)

    def read_in_parts(self, numbers: Ints) -> Iterator[Ragged]:
        """As `read`, for sorted numbers, a few series at a time."""
        sources = self._sources(_EARLIEST, 2**63 - 1)
        return (self._read(sources, numbers[part]) for part in _parts(sources, numbers))

    def fold(self, up_to: int, progress: Progress, trim: Trim, events_from: int, *, merges_all: bool) -> None:
        """Replace the log as far as one entry by a segment and `progress`, which has each series in order of number.

        The newest segments are merged into it, until the next is over twice its size. So each reading is rewritten only
        a few times, and what `trim` drops is never much of the whole.
        """
        segments, logged = self._sources(_EARLIEST, up_to)
        readings = sum(len(times) for _, times, _ in logged)
        kept = len(segments)
        while kept and (merges_all or segments[kept - 1].info.readings <= 2 * readings):
            kept -= 1
            readings += segments[kept].info.readings
        sources = _Sources(segments[kept:], logged)
        replaced = [each.info.name for each in sources.segments]
        self._database.folder.check_room(sum(each.info.bytes for each in sources.segments) // 2)

        numbers = progress.number
        parts = ((numbers[part], trim(part, self._read(sources, numbers[part]))) for part in _parts(sources, numbers))
        info = write_segment(self._database.folder.segments, self._columns, parts)
        no_readings = Ragged.empty(len(numbers), self._columns)
        entry = encode_entry(progress, no_readings)
        with self._database.write() as connection:
            connection.executemany("DELETE FROM segments WHERE name = ?", zip(replaced, strict=True))
            if info:
                connection.execute("INSERT INTO segments VALUES (NULL, ?, ?, ?, ?, ?, ?)", [self._stream, *info])
            connection.execute("DELETE FROM log WHERE stream = ? AND number <= ?", [self._stream, up_to])
            row = up_to, self._stream, _EARLIEST, zlib.crc32(entry), entry
            connection.execute("INSERT INTO log VALUES (?, ?, 0, ?, ?, ?)", row)
            expire_events(connection, self._stream, events_from)
        self._last_decoded = [], []
        folded = sum(each.number <= up_to for each in self._unfolded)
        self._unfolded[:folded] = [_Entry(up_to, len(entry), decoded_bytes(no_readings))]
        self._segment_bytes = sum(each.info.bytes for each in segments[:kept]) + (info.bytes if info else 0)
        with self._opening:
            for name in replaced:
                del self._segments[name]
            self._database.remove_segments(replaced)

    def _sources(self, since: int, up_to: int) -> _Sources:
        with self._opening, self._database.read() as connection:
            select = """
                SELECT name, readings, bytes, checksum, newest FROM segments
                WHERE stream = ? AND newest >= ? ORDER BY number
            """
            segments = []
            for row in connection.execute(select, [self._stream, since]).fetchall():
                info = SegmentInfo(*row)
                if info.name not in self._segments:
                    self._segments[info.name] = Segment(self._database.folder.segments, info)
                segments.append(self._segments[info.name])
            chosen = "FROM log WHERE stream = ? AND readings AND newest >= ? AND number <= ? ORDER BY number"
            bounds = self._stream, since, up_to
            numbers = [number for (number,) in connection.execute(f"SELECT number {chosen}", bounds)]
            last_numbers, logged = self._last_decoded
            if numbers == last_numbers:  # an entry with readings never changes, and no other ever gets its number
                return _Sources(segments, logged)
            entries = connection.execute(f"SELECT number, checksum, entry {chosen}", bounds).fetchall()
        logged = []
        for row in entries:
            progress, readings = self._decode(*row)
            logged.append((progress.number.repeat(readings.counts), readings.times, readings.values))
        if logged:
            series, times, values = (np.concatenate(each, axis=-1) for each in zip(*logged, strict=True))
            logged = [(series, times, values)]
        self._last_decoded = numbers, logged
        return _Sources(segments, logged)

    def _read(self, sources: _Sources, numbers: Ints) -> Ragged:
        order = numbers.argsort()
        in_order = numbers[order]
        pieces = []
        stored = [segment.read(in_order) for segment in sources.segments]
        for rows in stored + [_within(each, in_order) for each in sources.logged]:
            if rows is not None:
                series, times, values = rows
                starts = np.flatnonzero(np.diff(series, prepend=0))
                lengths = np.diff(starts, append=len(series))
                positions, is_wanted = _find(in_order, series[starts])
                kept = is_wanted.repeat(lengths)
                owners = order[positions[is_wanted]].repeat(lengths[is_wanted])
                pieces.append((owners, times[kept], values.compress(kept, axis=1)))
        return Ragged.from_rows(len(numbers), pieces) if pieces else Ragged.empty(len(numbers), self._columns)

    def _decode(self, number: int, checksum: int, entry: bytes) -> tuple[Progress, Ragged]:
        if not isinstance(entry, bytes) or zlib.crc32(entry) != checksum:
            raise damaged(self._database.folder.database, f"the checksum of log entry {number} is wrong")
        return decode_entry(entry)


def _within(rows: _Rows, in_order: Ints) -> _Rows | None:
    """The rows of the series from the first of these to the last."""
    if not len(in_order):
        return None
    series, times, values = rows
    kept = np.flatnonzero((series >= in_order[0]) & (series <= in_order[-1]))
    return series[kept], times[kept], values.take(kept, axis=1)


def _find(in_order: Ints, numbers: Ints) -> tuple[Ints, np.ndarray]:
    """Each number's position among sorted ones, and whether it is there."""
    positions = in_order.searchsorted(numbers)
    return positions, np.append(in_order, 0)[positions] == numbers


def _parts(sources: _Sources, numbers: Ints) -> Sequence[Ints]:
    """Positions among sorted numbers, in runs that each have a bounded count of readings."""
    none = np.empty(0, np.int64)
    lasts = np.concatenate([none, *(segment.last_series for segment in sources.segments)])
    rows = np.concatenate([none, *(segment.group_rows for segment in sources.segments)])
    order = lasts.argsort()
    cuts = lasts[order][np.flatnonzero(np.diff(rows[order].cumsum() // _MERGED_READINGS, prepend=0))]
    return [part for part in np.split(np.arange(len(numbers)), numbers.searchsorted(cuts, "right")) if len(part)]
