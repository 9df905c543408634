"""What becomes of each reading of an append, and of the series beside a refused one."""

import asyncio
from time import time_ns

import numpy as np
import pytest

from evenstep.errors import EvenstepError, InvalidInputError, ModelError, QueueFullError, UnavailableError
from evenstep.streams import calls, stream
from tests.streams.in_process import MINUTE, SECOND, START, InProcess, assert_same, joined, minutes, readings_of

PLAIN = {"pipeline": "preprocess", "step": "1min"}


@pytest.fixture
async def streams(tmp_path):
    async with InProcess(tmp_path) as streams:
        yield streams


def at(*pairs):
    """One series, from (seconds, value)."""
    seconds, values = zip(*pairs, strict=True)
    return readings_of({"a": (START + SECOND * np.array(seconds), values)})


async def closed_values(streams, *pairs, **call):
    return (await streams.rows(at(*pairs), **call))["a"]["x"].tolist()


async def test_a_cell_closes_when_a_later_one_has_a_reading(streams):
    await streams.create(**PLAIN)
    assert await closed_values(streams, (0, 1), (30, 3)) == []
    assert await closed_values(streams, (59, 5)) == []
    assert await closed_values(streams, (180, 9)) == [3, 3, 3]
    assert await closed_values(streams, (190, 11), close=True) == [10]


async def test_lateness_keeps_a_cell_open_for_readings_out_of_order(streams):
    await streams.create(**PLAIN, lateness="2min")
    assert await closed_values(streams, (70, 4), (179, 8)) == []
    assert await closed_values(streams, (10, 1)) == []
    assert await closed_values(streams, (180, 0)) == [1]
    appended = await streams.append(at((20, 100), (80, 6)))
    assert (appended.late, appended.repeated) == (1, 0)
    assert await closed_values(streams, (300, 0)) == [5, 8]


@pytest.mark.parametrize("folds", [False, True])
async def test_a_reading_for_a_closed_cell_is_repeated_if_it_is_held_and_late_if_not(streams, folds):
    await streams.create(**PLAIN)
    await streams.append(readings_of({"a": minutes(np.arange(50.0))}))
    if folds:
        await streams.fold()
    appended = await streams.append(at((60, -1), (61, -1), (120, -1), (49 * 60, -1)))
    assert (appended.late, appended.repeated) == (1, 3)
    assert (await streams.history()).values[0].tolist() == list(range(50))


async def test_columns_may_come_in_separate_appends(streams):
    await streams.create(**PLAIN)
    await streams.append(readings_of({"a": minutes([[1], [np.nan]])}, "xy"))
    await streams.append(readings_of({"a": minutes([2])}, "Y"))
    rows = await streams.rows(readings_of({"a": minutes([[7], [7]])}, "xy"), close=True)
    assert (rows["a"]["x"].tolist(), rows["a"]["y"].tolist()) == ([1], [2])
    with pytest.raises(InvalidInputError, match="has no column 'z': its first readings set them to"):
        await streams.append(readings_of({"a": minutes([2], 1)}, "z"))


@pytest.mark.parametrize(
    ("times", "code"),
    [
        ([time_ns() + 60 * MINUTE], "future_time"),
        ([START, 2**63 - 2], "future_time"),
        ([-(2**63) + 2], "invalid_time"),
        ([0, START], "sparse_grid"),
    ],
)
async def test_a_stray_time_refuses_its_series_alone(streams, times, code):
    await streams.create(**PLAIN)
    await streams.append(readings_of({"bad": minutes([1], -1)}))
    both = readings_of({"bad": (times, [1] * len(times)), "good": minutes([1, 2])})
    with pytest.raises(InvalidInputError) as caught:
        await streams.append(both, refuses_whole=True)
    assert (caught.value.code, len(streams.stream.contents.table)) == (code, 1)
    appended = await streams.append(both)
    assert {name: error.code for name, error in appended.refused.items()} == {"bad": code}
    assert appended.rows.table.columns["x"].tolist() == [1]
    assert (await streams.rows(readings_of({"bad": minutes([2])})))["bad"]["x"].tolist() == [1]


async def test_past_max_series_the_others_go_on_and_a_deleted_one_makes_room(streams):
    await streams.create(**PLAIN, max_series="2")
    appended = await streams.append(readings_of({name: minutes([1, 2]) for name in "abc"}))
    assert {name: error.code for name, error in appended.refused.items()} == {"c": "too_many_series"}
    counted = streams.context.metrics.registry.get_sample_value
    assert counted("evenstep_stream_readings_total", {"stream": "s", "outcome": "no_room"}) == 2
    await streams.streams.answer(calls.Delete("s", ["a"]))
    rows = await streams.rows(readings_of({name: minutes([5, 6], 2) for name in "cba"}))
    assert {name: own["x"].tolist() for name, own in rows.items()} == {"c": [5], "b": [2, 5]}


async def test_a_series_that_takes_a_deleted_ones_place_inherits_nothing(streams):
    rng = np.random.default_rng(0)
    await streams.create(step="1min", season="1")
    await streams.append(readings_of({"a": minutes(rng.normal(1000, 1, 400))}))
    await streams.streams.answer(calls.Delete("s", ["a"]))
    values = rng.normal(0, 1, 300)
    parts = [readings_of({"a": minutes(values[first : first + 100], 399 + first)}) for first in (0, 100, 200)]
    rows = joined([await streams.rows(part, close=True) for part in parts])
    assert_same(rows, streams.one_request(readings_of({"a": minutes(values, 399)}), step="1min", season=1))
    await streams.restart()
    assert len((await streams.history("a")).times) == 300


async def test_an_append_that_would_close_too_many_cells_stores_nothing(tmp_path):
    async with InProcess(tmp_path, max_cells=1000) as streams:
        await streams.create(**PLAIN)
        await streams.append(at((0, 1)))
        with pytest.raises(InvalidInputError, match="would close 5,000 rows"):
            await streams.append(at((5000 * 60, 2)))
        assert await closed_values(streams, (60, 3)) == [1]


async def test_a_sender_that_wants_no_rows_gets_past_a_long_gap(tmp_path):
    async with InProcess(tmp_path, max_cells=1000) as streams:
        await streams.create(**PLAIN)
        await streams.append(at((0, 1)), close=True)
        await streams.streams.answer(calls.Append("s", at((5000 * 60, 2))))
        assert await closed_values(streams, (5001 * 60, 3)) == [2]


async def test_appends_at_once_share_commits_and_keep_each_series_order(streams):
    await streams.create(**PLAIN, features="diff")
    values = np.random.default_rng(0).normal(size=(8, 10))
    parts = [{f"s{row}": minutes(values[row, [at]], at)} for at in range(10) for row in range(8)]
    parts.insert(20, {"s0": ([0, START], [1, 1])})
    replies = await asyncio.gather(*(streams.rows(readings_of(p), close=True) for p in parts), return_exceptions=True)
    assert replies.pop(20).code == "sparse_grid"
    assert streams.stream.contents.history.last_entry < 20
    whole = readings_of({f"s{row}": minutes(values[row]) for row in range(8)})
    assert_same(joined(replies), streams.one_request(whole, "preprocess", step="1min", features="diff"))


async def test_the_same_ids_again_go_to_the_right_series_whatever_became_of_their_slots(streams):
    async def send(ids, minute):
        await streams.append(readings_of({name: minutes([100 * ord(name) + minute], minute) for name in ids}))

    async def held():
        history = await streams.history()
        values = np.split(history.values[0], history.offsets[1:-1])
        return {name: (own - 100 * ord(name)).tolist() for name, own in zip(history.ids, values, strict=True)}

    await streams.create(**PLAIN)
    for minute, ids in enumerate(["abé", "abé", "abé", "éba", "ébd", "ébd", "ébd"]):
        await send(ids, minute)
    await streams.streams.answer(calls.Delete("s", ["é", "d"]))
    await send("ébd", 7)  # which takes the two slots again
    await send("ébd", 8)
    assert await held() == {"a": [0, 1, 2, 3], "b": list(range(9)), "d": [7, 8], "é": [7, 8]}


async def test_the_same_ids_again_after_a_series_has_begun_afresh_in_an_append_that_failed(streams):
    await streams.create(**PLAIN)
    for minute in (-2_000_001, -2_000_000):
        await streams.append(readings_of({"a": minutes([1], minute), "b": minutes([2], minute + 2_000_001)}))
    later = readings_of({"a": minutes([3, 4]), "b": minutes([5], 2)})
    streams.worker.failure = UnavailableError("gone")
    with pytest.raises(UnavailableError):
        await streams.append(later)
    streams.worker.failure = None
    await streams.append(later)
    assert [(await streams.history(name)).values[0].tolist() for name in "ab"] == [[3, 4], [2, 2, 5]]


async def test_writes_wait_to_share_a_commit_only_with_senders_that_shared_the_last(streams, monkeypatch):
    def write(name, minute, **call):
        append = calls.Append("s", readings_of({name: minutes([minute], minute)}), **call)
        return asyncio.create_task(streams.streams.answer(append))

    async def commits(*writes):
        before = streams.stream.contents.history.last_entry
        await asyncio.wait_for(asyncio.gather(*writes), 60)
        return streams.stream.contents.history.last_entry - before

    monkeypatch.setattr(stream, "_COMMIT_DELAY_S", 3600)
    await streams.create(**PLAIN)
    await write("a", 0)
    assert await commits(write("a", 1)) == 1, "a lone sender"
    assert await commits(write("a", 2), write("b", 2)) == 1

    early = write("a", 3)
    for _ in range(10):
        await asyncio.sleep(0)
    assert await commits(early, write("b", 3)) == 1
    assert await commits(write("a", 4, reply={})) == 1, "one that wants rows"

    assert await commits(write("a", 5), write("b", 5)) == 1
    monkeypatch.setattr(stream, "_COMMIT_DELAY_S", 0.001)
    assert await commits(write("a", 6)) == 1, "the other sender has stopped"
    monkeypatch.setattr(stream, "_COMMIT_DELAY_S", 3600)
    assert await commits(write("a", 7)) == 1
    assert (await streams.history("a")).values[0].tolist() == list(range(8))


async def test_the_queue_of_appends_is_bounded(tmp_path):
    async with InProcess(tmp_path, max_queue_size=3) as streams:
        await streams.create(**PLAIN)
        replies = await asyncio.gather(*(streams.append(at((60 * n, n))) for n in range(5)), return_exceptions=True)
        assert [type(each) for each in replies] == [calls.Appended] * 3 + [QueueFullError] * 2


async def test_no_history_is_read_until_there_is_a_worker_to_load_it_into(streams, monkeypatch):
    await streams.create(step="1min")
    await streams.append(at((0, 1), (60, 2)))
    await streams.restart()
    streams.worker.ready = None
    monkeypatch.setattr(streams.stream.contents.history, "read", lambda *_: pytest.fail("it was read"))
    with pytest.raises(UnavailableError):
        await streams.streams._upkeep["s"]._keep_up()


async def test_an_append_that_the_worker_drops_leaves_no_trace(streams):
    await streams.create(**PLAIN)
    await streams.append(at((0, 1)))
    streams.worker.failure = UnavailableError("gone")
    with pytest.raises(UnavailableError):
        await streams.append(at((60, 2)))
    streams.replace_worker()
    assert await closed_values(streams, (60, 2)) == [1]


async def test_a_model_that_fails_does_not_cost_the_readings(streams):
    await streams.create(**PLAIN)
    streams.worker.failure = ModelError("broken")
    with pytest.raises(EvenstepError, match=r"the readings are stored.*broken"):
        await streams.append(at((0, 1), (60, 2)))
    streams.worker.failure = None
    assert await closed_values(streams, (120, 3)) == [2]
    assert (await streams.history()).values[0].tolist() == [1, 2, 3]


async def test_only_cells_that_end_the_worker_twice_are_stored_without_rows(streams):
    await streams.create(**PLAIN)
    crash = ModelError("died", code="worker_crashed")
    for minute in (1, 2):  # other cells each time
        streams.worker.failure = crash
        with pytest.raises(UnavailableError):
            await streams.append(at((60 * minute - 60, minute), (60 * minute, minute + 1)))
        streams.worker.failure = None
        assert await closed_values(streams, (60 * minute - 60, minute), (60 * minute, minute + 1)) == [minute]

    streams.worker.failure = crash
    with pytest.raises(UnavailableError):
        await streams.append(at((180, 4)))
    with pytest.raises(ModelError, match="the readings are stored"):
        await streams.append(at((180, 4)))
    assert (await streams.history()).values[0].tolist() == [1, 2, 3, 4]


@pytest.mark.parametrize(
    ("options", "option"),
    [
        ({"step": "auto"}, "step"),
        ({"fill": "linear"}, "fill"),
        ({"features": "diff,zscore"}, "features"),
        ({"max_gap": "5"}, "max_gap"),
        ({"end": "now"}, "end"),
        ({"pipeline": "outliers"}, "pipeline"),
        ({"pipeline": "forecast"}, "pipeline"),
        ({"lateness": "soon"}, "lateness"),
        ({"retension": "1d"}, "retension"),
        ({"webhook": "http://127.0.0.1:1"}, "webhook"),
    ],
)
async def test_what_looks_ahead_or_is_misspelt_is_refused_by_name(streams, options, option):
    with pytest.raises(InvalidInputError) as caught:
        await streams.create(**PLAIN | options)
    assert caught.value.option == option
    assert (await streams.streams.answer(calls.ListStreams()))["streams"] == []
