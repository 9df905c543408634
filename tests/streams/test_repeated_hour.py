"""A sender of local times, on the night that its clock is put back."""

import struct
import time
import zoneinfo
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from evenstep import Client
from evenstep.core import zones
from evenstep.core.options import Options
from evenstep.core.readings import Faults
from evenstep.formats.dataframes import frame_columns
from evenstep.formats.long_table import read_table
from evenstep.streams import stream
from loadtest.support.service import Service
from tests.streams.in_process import MINUTE, SECOND, InProcess, assert_same, joined

ZONE = "Europe/Berlin"
CHANGE = pd.Timestamp("2025-10-26T01:00Z").value


def local_readings(instants, zone=ZONE):
    """Each value is its instant's minutes from the change."""
    instants = np.asarray(instants)
    local = pd.to_datetime(instants, utc=True).tz_convert(zone).tz_localize(None)
    frame = pd.DataFrame({"id": "a", "time": local, "x": (instants - CHANGE) / MINUTE})
    return read_table(frame_columns(frame), Options(tz=zone), Faults())


@pytest.fixture
def set_clock(monkeypatch):
    return lambda instant: monkeypatch.setattr(stream, "time_ns", lambda: int(instant))


@pytest.fixture
async def streams(tmp_path):
    async with InProcess(tmp_path) as streams:
        yield streams


async def create(streams, step="5min", zone=ZONE):
    await streams.create(pipeline="preprocess", step=step, tz=zone, silence="off", forget_after="off")


async def assert_stored(streams, instants):
    history = await streams.history()
    assert history.times.tolist() == list(instants)
    assert history.values[0].tolist() == [(instant - CHANGE) / MINUTE for instant in instants]


@pytest.mark.parametrize(
    ("zone", "change", "minutes"),
    [
        (ZONE, CHANGE, 5),
        (ZONE, CHANGE, 30),
        ("America/Chicago", pd.Timestamp("2025-11-02T07:00Z").value, 15),
        ("Australia/Lord_Howe", pd.Timestamp("2025-04-05T15:00Z").value, 5),  # it repeats half an hour
        (ZONE, pd.Timestamp("2025-03-30T01:00Z").value, 15),  # an hour is skipped
    ],
)
@pytest.mark.parametrize("overlap", [0, 3])
async def test_a_live_sender_loses_nothing_and_may_retry(streams, set_clock, zone, change, minutes, overlap):
    await create(streams, f"{minutes}min", zone)
    instants = change + MINUTE * np.arange(-90, 91, minutes)
    replies = []
    for at, instant in enumerate(instants):
        set_clock(instant + 20 * SECOND)
        readings = local_readings(instants[max(at - overlap, 0) : at + 1], zone)
        replies.append(await streams.rows(readings, close=True))
        assert (await streams.append(readings)).repeated == len(readings.times)
    await assert_stored(streams, instants)
    whole = streams.one_request(local_readings(instants, zone), "preprocess", step=f"{minutes}min", tz=zone)
    assert_same(joined(replies), whole)


async def test_a_sender_that_is_an_hour_behind_stays_in_the_first_pass(streams, set_clock):
    await create(streams)
    instants = CHANGE + MINUTE * np.arange(-70, 0, 5)
    for instant in instants:
        set_clock(instant + 61 * MINUTE)
        for _ in range(2):
            await streams.append(local_readings([instant]))
    await assert_stored(streams, instants)


@pytest.mark.parametrize("minutes_after_the_change", [-10, 45, 600])
async def test_an_old_append_that_is_sent_again_changes_nothing(streams, set_clock, minutes_after_the_change):
    await create(streams)
    instants = CHANGE + MINUTE * np.arange(-70, -10, 5)
    set_clock(CHANGE + MINUTE * minutes_after_the_change)
    await streams.append(local_readings(instants))
    assert (await streams.append(local_readings([CHANGE - 55 * MINUTE]))).repeated == 1
    await assert_stored(streams, instants)


async def test_a_time_with_an_offset_is_never_moved(streams, set_clock):
    await create(streams)
    instants = CHANGE + MINUTE * np.arange(-70, 0, 5)
    set_clock(CHANGE + 5 * MINUTE)
    await streams.append(local_readings(instants))
    assert (await streams.append(replace(local_readings([CHANGE - 55 * MINUTE]), local_zone=None))).repeated == 1
    await assert_stored(streams, instants)


@pytest.fixture
def just_changed(tmp_path):
    """The second at which the zone `Changed` went from UTC+1 to UTC, five minutes ago. Its file is in `tmp_path`."""
    change = int(time.time()) // 60 * 60 - 300
    header = b"TZif" + bytes(16) + struct.pack(">6i", 0, 0, 0, 1, 2, 4)
    (tmp_path / "Changed").write_bytes(header + struct.pack(">iBiBBiBB", change, 1, 3600, 0, 0, 0, 0, 0) + b"ZZZ\0")
    zoneinfo.reset_tzpath([tmp_path])
    zones._zone_names.cache_clear()
    yield change
    zoneinfo.reset_tzpath()
    zones._zone_names.cache_clear()


def test_a_csv_and_a_frame_reach_the_second_pass(tmp_path, just_changed):
    shown = pd.to_datetime([just_changed + 3540, just_changed], unit="s")
    with Service({"PYTHONTZPATH": str(tmp_path)}, device="cpu", front_ends=1, data_dir=tmp_path / "data") as service:
        with Client(service.url, trust_env=False) as client:
            plant = client.stream("plant", pipeline="preprocess", step="1min", tz="Changed")
            for value, local in enumerate(shown):
                plant.append(pd.DataFrame({"id": ["frame"], "time": [local], "x": [float(value)]}))
                text = f"id,time,x\ntext,{local},{value}"
                service.client.post("/v1/streams/plant", content=text, headers={"Content-Type": "text/csv"})
        kept = service.client.get("/v1/streams/plant/pipelines/preprocess?time_format=epoch_s").json()["series"]
        refused = service.client.post("/v1/streams/plant?local_zone=Nowhere", json={"timestamps": [0], "values": [1]})
    assert {each["id"]: (each["timestamps"], each["columns"]["x"]) for each in kept} == dict.fromkeys(
        ["frame", "text"], ([just_changed - 60, just_changed], [0, 1])
    )
    assert (refused.status_code, refused.json()["option"]) == (422, "local_zone")
