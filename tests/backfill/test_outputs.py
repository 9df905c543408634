import os
import signal
import tempfile

import pandas as pd
import pytest

from evenstep.cli import backfill_parts, sinks
from tests.backfill.support import write_files

pytestmark = pytest.mark.usefixtures("small_partitions")


@pytest.fixture
def home(history, tmp_path, monkeypatch):
    """The working and the temporary folder, with input in `in`."""
    write_files(tmp_path / "in", history, 4)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    return tmp_path


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


@pytest.mark.parametrize(
    "arguments",
    [
        ["in/day-0.parquet", "-o", "in/day-0.parquet"],
        ["in/day-0.parquet", "-o", "link.parquet"],
        ["in/day-0.parquet", "-o", "in/"],
        ["in/*.parquet", "-o", "in/day-1.parquet"],
        ["in", "-o", "in/../in/"],
        ["in", "-o", "in/out/"],
        ["in", "-o", "in/out.csv"],
        ["in", "-o", "."],
    ],
)
def test_output_never_replaces_or_joins_its_input(home, run, arguments):
    (home / "link.parquet").symlink_to("in/day-0.parquet")
    before = contents(home)
    assert "the input" in run(*arguments, status=1)[1]
    assert contents(home) == before


def test_only_an_earlier_result_is_replaced_and_that_whole(home, run):
    run("in", "-o", "out/")
    run("in/day-0.parquet", "--tail", "1", "--start", "2025-03-27", "--end", "2025-03-28", "-o", "out")
    assert len(pd.read_parquet("out")) == pd.read_parquet("in/day-0.parquet")["id"].nunique()
    assert sorted(os.listdir()) == ["in", "out"]

    (home / "out" / "notes.txt").write_text("mine")
    before = contents(home)
    assert "notes.txt" in run("in", "-o", "out/", status=1)[1]
    assert contents(home) == before


@pytest.mark.parametrize(
    ("source", "output", "module"),
    [("in", "out/", backfill_parts), ("in", "out.csv", sinks), ("in/day-0.parquet", "out.csv", sinks)],
)
def test_a_failure_in_writing_leaves_the_earlier_output(home, run, monkeypatch, source, output, module):
    def fill_the_disk(*_):
        yield b"half"
        raise OSError(28, "No space left on device")

    run(source, "-o", output)
    before = contents(home)
    monkeypatch.setattr(module, "encode", fill_the_disk)
    assert "No space" in run(source, "--step", "1d", "-o", output, status=1)[1]
    assert contents(home) == before


def test_a_cancelled_run_leaves_nothing(home, run, monkeypatch):
    write = backfill_parts._write_parquet
    signals = [signal.SIGTERM]

    def write_and_cancel(*arguments):
        if signals:
            os.kill(os.getpid(), signals.pop())
        return write(*arguments)

    monkeypatch.setattr(backfill_parts, "_write_parquet", write_and_cancel)
    with pytest.raises(SystemExit, match="143"):
        run("in", "-o", "out/")
    assert os.listdir() == ["in"]


def test_a_file_keeps_its_permissions_and_a_link_its_target(home, run):
    (home / "private.csv").touch(mode=0o600)
    (home / "latest.csv").symlink_to("private.csv")
    run("in/day-0.parquet", "-o", "latest.csv")
    assert (home / "private.csv").read_text().startswith("id,timestamp")
    assert (home / "private.csv").stat().st_mode & 0o777 == 0o600
