"""What the wall clock does to a series that sends nothing."""

import numpy as np
import pytest

from evenstep.streams import calls
from tests.streams.in_process import MINUTE, SECOND, InProcess, assert_same, joined, minutes, readings_of

DAY = 1440 * MINUTE


@pytest.fixture
async def streams(tmp_path):
    async with InProcess(tmp_path) as streams:
        yield streams


def closed_cells(streams):
    return streams.context.metrics.registry.get_sample_value("evenstep_stream_closed_cells_total", {"stream": "s"})


async def open_reasons(streams):
    return {name: own["reason"].tolist() for name, own in (await streams.events(only_open=True)).items()}


async def test_the_last_cell_closes_after_a_step_and_the_lateness(streams):
    await streams.create(step="1min", lateness="1min")
    await streams.append(readings_of({"a": minutes([1.0])}))
    await streams.pass_time(90 * SECOND)
    assert closed_cells(streams) == 0
    await streams.pass_time(30 * SECOND)
    assert closed_cells(streams) == 1
    await streams.pass_time(60 * MINUTE)
    assert closed_cells(streams) == 1


async def test_a_fault_in_the_last_reading_is_found_with_no_further_one(streams):
    await streams.create(step="1min")
    await streams.append(readings_of({"a": minutes([*np.random.default_rng(0).normal(0, 1, 400), 50])}))
    assert await open_reasons(streams) == {}
    await streams.pass_time(MINUTE)
    assert await open_reasons(streams) == {"a": ["spike"]}


async def test_silence_opens_an_event_and_a_sender_that_catches_up_loses_nothing(streams):
    values = np.random.default_rng(0).normal(0, 1, 330)
    await streams.create(step="1min")
    first = await streams.rows(readings_of({"a": minutes(values[:300])}), close=True)
    await streams.pass_time(9 * MINUTE)
    assert await open_reasons(streams) == {}
    await streams.pass_time(MINUTE)
    await streams.restart()
    assert await open_reasons(streams) == {"a": ["silent"]}
    rest = await streams.rows(readings_of({"a": minutes(values[300:], 300)}), close=True)
    assert await open_reasons(streams) == {}
    assert (await streams.events())["a"]["reason"].tolist() == ["silent"]
    assert_same(joined([first, rest]), streams.one_request(readings_of({"a": minutes(values)}), step="1min"))


async def test_a_sender_that_only_repeats_itself_is_silent(streams):
    await streams.create(step="1min")
    for _ in range(2):
        await streams.append(readings_of({"a": minutes([1.0])}))
        await streams.pass_time(6 * MINUTE)
    assert await open_reasons(streams) == {"a": ["silent"]}


async def test_no_sender_is_blamed_for_the_time_that_the_service_was_down(streams):
    await streams.create(step="1min")
    await streams.append(readings_of({"a": minutes([1.0])}))
    streams.stream.contents.table.progress.sent -= 30 * DAY
    await streams.pass_time(0)
    assert (await open_reasons(streams), len(streams.stream.contents.table)) == ({}, 1)


async def test_a_series_that_has_ended_is_not_silent(streams):
    await streams.create(step="1min")
    await streams.append(readings_of({name: minutes([1.0]) for name in "ab"}), ended=["a"])
    await streams.pass_time(60 * MINUTE)
    assert await open_reasons(streams) == {"b": ["silent"]}


async def test_a_series_is_forgotten_with_its_events_and_its_readings(streams):
    await streams.create(step="1min", forget_after="2d")
    await streams.append(readings_of({name: minutes(np.arange(100.0)) for name in "ab"}))
    await streams.pass_time(DAY)
    await streams.append(readings_of({"b": minutes([1.0], 100)}))
    await streams.pass_time(DAY)
    await streams.fold(merges_all=True)
    await streams.restart()
    listed = await streams.streams.answer(calls.ListSeries("s", "", None, 10))
    assert [each["id"] for each in listed["series"]] == list(await streams.events()) == ["b"]
    with streams.context.database.read() as connection:
        assert connection.execute("SELECT sum(readings) FROM segments").fetchone() == (101,)
