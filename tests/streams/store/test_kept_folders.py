"""A folder of each format there has been opens whole, and its streams go on."""

import shutil

import pytest

from evenstep.streams import calls
from evenstep.streams.store.database import FORMAT_VERSION
from tests.streams.in_process import MINUTE, START, InProcess, assert_same
from tests.streams.store.make_kept_folder import FORMATS, IDS, OPTIONS, STORED, readings


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
async def test_a_folder_of_an_earlier_release(tmp_path, version):
    async with InProcess(shutil.copytree(FORMATS / str(version), tmp_path / "data")) as streams:
        listed = await streams.streams.answer(calls.ListStreams())
        described = [(each["name"], each["series"], each["columns"], each["error"]) for each in listed["streams"]]
        assert described == [("empty", 0, [], None), ("s", 2, ["heat", "load"], None)]
        assert (listed["streams"][1]["options"], listed["warnings"]) == (OPTIONS, [])

        kept = await streams.history()
        sent = readings(0, STORED)
        assert kept.ids == IDS
        assert_same(
            {"": dict(enumerate([kept.times, *kept.values]))}, {"": dict(enumerate([sent.times, *sent.values]))}
        )

        boiler, flow = (await streams.events()).values()
        assert boiler["reason"].tolist() == ["spike", "shift"]
        assert ((boiler["timestamp"] - START) // MINUTE).tolist() == [250, 390]
        assert (await streams.events(only_open=True)).keys() == {IDS[1]}
        assert flow["reason"].tolist() == ["silent", "silent"]

        rows = await streams.rows(readings(STORED - 5, STORED + 50), close=True)
        whole = streams.one_request(readings(0, STORED + 50), step="1min", season=1, fill="ffill", tail=50)
        assert_same(rows, whole)
