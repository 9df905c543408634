"""`now` in `start`, `end` and `since`."""

import itertools
import time

import httpx
import pandas as pd
import pytest

from evenstep import transform
from evenstep.core.instants import DAY, HOUR, MINUTE, SECOND
from evenstep.errors import InvalidInputError
from evenstep.plan.config import Pipeline
from evenstep.plan.query import cached_query, make_query
from tests.support.calls import START_S

NOW = START_S * SECOND + 20 * SECOND
PLAIN = Pipeline("plain")


@pytest.fixture
def clock(monkeypatch):
    """Each reading is a second after the one before."""
    monkeypatch.setattr("evenstep.plan.query.time_ns", itertools.count(NOW, SECOND).__next__)


@pytest.mark.parametrize(
    ("text", "offset"),
    [
        ("now", 0),
        (" NOW ", 0),
        ("now-15min", -15 * MINUTE),
        ("now - 15 minutes", -15 * MINUTE),
        ("now-5m", -5 * MINUTE),
        ("now-1.5h", -90 * MINUTE),
        ("now-2w", -14 * DAY),
        ("now+1h", HOUR),
        ("now 1h", HOUR),
        ("now   1d", DAY),
    ],
)
def test_spellings(clock, text, offset):
    assert make_query(PLAIN, {"since": text, "tz": "Asia/Tokyo"}).since == NOW + offset


@pytest.mark.parametrize("text", ["now-", "now-15", "now1h", "nowish", "now/d", "now-1M", "now-1mo", "now-1h-5min"])
def test_a_bad_spelling_names_its_option(text):
    with pytest.raises(InvalidInputError, match="is not a time") as caught:
        make_query(PLAIN, {"end": text})
    assert (caught.value.code, caught.value.option) == ("invalid_option", "end")


@pytest.mark.parametrize("fixed", [(), ("end",), ("start", "end", "since")])
@pytest.mark.parametrize("repeats_fixed", [False, True])
def test_each_request_reads_the_clock_afresh_and_once(clock, fixed, repeats_fixed):
    times = {"start": "now-1h", "end": "now", "since": "now-15min"}
    pipeline = Pipeline("p", options={name: times[name] for name in fixed})
    requested = {name: text for name, text in times.items() if repeats_fixed or name not in fixed}
    first = cached_query(pipeline, requested)
    polls = [first, cached_query(pipeline, requested), first.renewed()]
    assert polls[0].grid.end < polls[1].grid.end < polls[2].grid.end
    for poll in polls:
        for each in (poll, poll.in_zone("Asia/Tokyo")):
            assert (each.grid.start, each.since, each.grid.end) == (poll.now - HOUR, poll.now - 15 * MINUTE, poll.now)
    assert polls[2].layout(("value",)) is first.layout(("value",))


def test_a_query_without_now_stays_cached():
    query = cached_query(PLAIN, {"step": "1min"})
    assert query.renewed() is query is cached_query(PLAIN, {"step": "1min"})


def test_a_moving_start_is_refused_once_it_passes_the_end(clock):
    query = make_query(PLAIN, {"start": "now", "end": "2025-01-06T10:00:21Z", "tz": "UTC"})
    with pytest.raises(InvalidInputError, match="is not after start"):
        query.renewed()


def test_pinned_times_are_the_requests_own_relative_ones(clock):
    query = make_query(Pipeline("p", options={"end": "now"}), {"start": "2025-01-01", "since": "now-1min"})
    assert query.pinned_times() == {"since": "2025-01-06T09:59:20Z"}


def test_the_last_cell_is_the_one_in_progress(clock):
    frame = pd.DataFrame({"timestamp": [START_S - 600, START_S - 60, START_S + 19], "x": [1, 2, 3]})
    result = transform(frame, step="1min", start="now-2min", end="now", fill="zero")
    assert result["timestamp"].dt.strftime("%H:%M").tolist() == ["09:58", "09:59", "10:00"]
    assert result["x"].tolist() == [0, 2, 3]


def test_the_same_url_moves_with_the_services_clock(service):
    url = f"{service.url}/v1/pipelines/preprocess?step=1ms&start=now-1s&end=now+1s&tail=1&time_format=epoch_ms"
    for _ in range(5):  # more than the front ends, so that one answers from its cache
        before_ms = time.time_ns() // 10**6
        reply = httpx.post(url, json={"timestamps": [before_ms], "values": [1]})
        (last_ms,) = reply.json()["series"][0]["timestamps"]
        assert before_ms - 1 <= last_ms - 1000 <= time.time_ns() // 10**6
