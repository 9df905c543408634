"""A folder after a crash, a cut, a flipped bit or a full disk: whole appends or a named fault, and never wrong rows."""

import contextlib
import shutil
import sqlite3

import numpy as np
import pytest

from evenstep.errors import DiskFullError, EvenstepError, SetupError
from evenstep.streams import calls
from evenstep.streams.store import history
from evenstep.streams.store.database import Database
from evenstep.streams.store.folder import Folder
from tests.streams.in_process import InProcess, minutes, readings_of

PLAIN = {"pipeline": "preprocess", "step": "1min"}
WAL_HEADER = 32
FRAME_HEADER = 24
FRAME = FRAME_HEADER + 4096
SIZE = 300  # of an append, which then takes several frames


def part(turn):
    return readings_of({"a": minutes(np.arange(SIZE) + float(turn * SIZE), turn * SIZE)})


async def stored_appends(streams):
    values = (await streams.history()).values[0]
    assert values.tolist() == list(range(len(values)))
    count, rest = divmod(len(values), SIZE)
    assert rest == 0
    return count


def flip(path, at):
    data = bytearray(path.read_bytes())
    data[at] ^= 0x10
    path.write_bytes(data)


def checkpointed(folder):
    """The database's path, once it has all that was in its log."""
    with contextlib.closing(sqlite3.connect(folder / "streams.sqlite")) as connection:
        connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")
    return folder / "streams.sqlite"


@pytest.fixture
async def crashed(tmp_path):
    """A folder as a killed process leaves it: one append in a segment, and three that are only in SQLite's log.

    Also that log's length after each.
    """
    async with InProcess(tmp_path / "live") as streams:
        await streams.create(**PLAIN)
        await streams.append(part(0))
        await streams.fold()
        streams.context.database.shrink()
        ends = []
        for turn in (1, 2, 3):
            await streams.append(part(turn))
            ends.append((tmp_path / "live/streams.sqlite-wal").stat().st_size)
        shutil.copytree(tmp_path / "live", tmp_path / "crashed", ignore=shutil.ignore_patterns("*-shm"))
    return tmp_path / "crashed", ends


async def test_a_log_that_is_cut_or_damaged_anywhere_keeps_whole_appends_and_says_what_it_lost(crashed, tmp_path):
    folder, ends = crashed
    frames = range(WAL_HEADER, ends[-1], FRAME)
    assert len(frames) > 6
    within_a_frame = 0, 1, FRAME_HEADER - 1, FRAME_HEADER, FRAME // 2, FRAME - 1
    cuts = [0, 1, WAL_HEADER - 1, *(start + offset for start in frames for offset in within_a_frame), ends[-1]]
    flips = [start + offset for start in frames for offset in (2, FRAME // 2)]
    for place, is_cut in [*((each, True) for each in cuts), *((each, False) for each in flips)]:
        copy = shutil.copytree(folder, tmp_path / f"{place}-{is_cut}")
        log = copy / "streams.sqlite-wal"
        if is_cut:
            log.write_bytes(log.read_bytes()[:place])
        else:
            flip(log, place)
        whole = 1 + sum(end <= place for end in ends)
        async with InProcess(copy) as streams:
            assert await stored_appends(streams) == whole
            lost = [f"{log} is damaged or missing: its last {4 - whole} appends are lost"] * (whole < 4)
            assert (await streams.streams.answer(calls.ListStreams()))["warnings"] == lost
            for turn in range(4):
                await streams.append(part(turn))
            assert await stored_appends(streams) == 4


@pytest.mark.parametrize("fails_at", ["write_segment", "expire_events", "remove_segments"])
async def test_a_fold_that_stops_at_any_stage_loses_nothing_and_leaves_no_stray_file(crashed, monkeypatch, fails_at):
    folder, _ = crashed

    def stop(*_):
        (folder / "segments/half-written.parquet").write_bytes(b"PAR1")
        raise OSError("stopped")

    async with InProcess(folder) as streams:
        with monkeypatch.context() as patch:
            patch.setattr(Database if fails_at == "remove_segments" else history, fails_at, stop)
            await streams.fold(merges_all=True)
        assert await stored_appends(streams) == 4
        await streams.restart()
        assert await stored_appends(streams) == 4
    assert len(list((folder / "segments").iterdir())) == 1


@pytest.mark.parametrize("harm", ["flip", "cut", "remove"])
async def test_a_damaged_segment_is_named_and_stops_only_its_stream(crashed, harm):
    folder, _ = crashed
    (segment,) = (folder / "segments").iterdir()
    match harm:
        case "flip":
            flip(segment, 200)
        case "cut":
            segment.write_bytes(segment.read_bytes()[:-1])
        case "remove":
            segment.unlink()
    async with InProcess(folder) as streams:
        for call in (streams.history(), streams.append(part(4))):
            with pytest.raises(EvenstepError, match=f"{segment} is damaged") as caught:
                await call
            assert caught.value.code == "damaged_file"
        assert str(segment) in (await streams.streams.answer(calls.Describe("s")))["error"]
        await streams.streams.answer(calls.Create("other", PLAIN))
        assert (await streams.streams.answer(calls.Append("other", part(0)))).late == 0
        await streams.streams.answer(calls.Delete("s", []))
        assert (await streams.create(**PLAIN))[0]


async def test_a_segment_that_is_damaged_while_it_is_open_is_named(crashed):
    folder, _ = crashed
    (segment,) = (folder / "segments").iterdir()
    async with InProcess(folder) as streams:
        assert await stored_appends(streams) == 4
        with segment.open("r+b") as file:
            file.seek(400)
            file.write(b"\xff" * 8)
        with pytest.raises(EvenstepError, match=f"{segment} is damaged"):
            await streams.history()


async def test_a_flipped_bit_in_a_logged_reading_is_named(crashed):
    folder, _ = crashed
    database = checkpointed(folder)
    flip(database, database.read_bytes().index(np.array([700.0, 701.0]).tobytes()))
    async with InProcess(folder) as streams:
        with pytest.raises(EvenstepError, match=f"{database} is damaged: the checksum of log entry 3 is wrong"):
            await streams.history()


@pytest.mark.parametrize("keeps_bytes", [None, 0, 50, 4096, 10_000])
async def test_a_database_that_is_cut_or_missing_is_named_and_no_segment_is_removed(crashed, keeps_bytes):
    folder, _ = crashed
    database = checkpointed(folder)
    if keeps_bytes is None:
        database.unlink()
    else:
        database.write_bytes(database.read_bytes()[:keeps_bytes])
    with pytest.raises(EvenstepError, match=f"{database} is damaged"):
        Database(Folder(folder))
    assert len(list((folder / "segments").iterdir())) == 1


async def test_a_later_format_is_refused_untouched(crashed):
    folder, _ = crashed
    with contextlib.closing(sqlite3.connect(folder / "streams.sqlite")) as connection:
        connection.execute("PRAGMA user_version = 2")
    before = (folder / "streams.sqlite").read_bytes()
    with pytest.raises(SetupError, match="is in format 2, of a later release; this one reads 1"):
        Database(Folder(folder))
    assert (folder / "streams.sqlite").read_bytes() == before


async def test_a_disk_that_fills_during_a_write_stores_none_of_it(crashed):
    folder, _ = crashed
    async with InProcess(folder) as streams:
        writer = streams.context.database._writer
        writer.execute("PRAGMA max_page_count = 1")  # which SQLite raises to the present count
        with pytest.raises(DiskFullError):
            await streams.append(readings_of({"a": minutes(np.ones(9000), 4 * SIZE), "b": minutes([1])}))
        assert await stored_appends(streams) == 4
        writer.execute("PRAGMA max_page_count = 100000")
        assert len((await streams.rows(part(4)))["a"]["x"]) == SIZE
        await streams.restart()
        assert await stored_appends(streams) == 5
