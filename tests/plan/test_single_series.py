"""The single-series fast path gives the general path's result at each step, or declines."""

import json
from collections import Counter
from dataclasses import asdict
from datetime import UTC, datetime, timedelta, timezone
from zoneinfo import ZoneInfo

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from evenstep.core.limits import Limits
from evenstep.core.readings import Faults
from evenstep.errors import EvenstepError
from evenstep.formats.media import BodyFormat, Media, decode, encode
from evenstep.formats.single_series import read_single_series
from evenstep.local.engine import local_engine
from evenstep.plan.job import plan_job
from evenstep.plan.query import cached_query, make_query
from evenstep.plan.single_series import as_readings, plan_single_series
from evenstep.runtime.packed_job import ONE_BATCH, PackedJob
from tests.support.calls import LIMITS, START_S, reply, series

SPELLINGS = {
    "whole seconds": lambda time: time.strftime("%Y-%m-%dT%H:%M:%SZ"),
    "milliseconds": lambda time: time.strftime("%Y-%m-%dT%H:%M:%S.250Z"),
    "microseconds": lambda time: (time + timedelta(microseconds=7)).isoformat(),
    "an offset of zero": lambda time: str(time),
    "minutes": lambda time: time.strftime("%Y-%m-%dT%H:%M"),
    "an offset": lambda time: time.astimezone(timezone(timedelta(hours=2))).isoformat(),
    "an offset to the west": lambda time: time.astimezone(timezone(-timedelta(minutes=210))).isoformat(),
    "no zone": lambda time: time.strftime("%Y-%m-%d %H:%M:%S"),
    "epoch seconds": lambda time: int(time.timestamp()),
    "epoch milliseconds": lambda time: int(time.timestamp()) * 1000 + 250,
    "epoch fractions": lambda time: time.timestamp() + 0.5,
}
OPTIONS = {
    "step": ["auto", "1min", "7min", "1500ms", "5s", "1h", "6h", "1d", "1w", "1mo", "B"],
    "snap": ["nearest", "floor", "end"],
    "tz": ["Europe/Berlin", "Asia/Kolkata", "Australia/Lord_Howe"],
    "origin": ["epoch", "2024-04-06 06:10"],
    "start": ["2025-01-06T09:00:30Z"],
    "end": ["2025-01-06T12:00:30Z"],
    "agg": ["count"],
    "max_gap": [1],
    "tail": [3],
    "since": ["2025-01-06T10:30:00Z", "2025-01-06T09:07:01Z", "2030-01-01", "1900-01-01"],
    "columns": ["value_imputed"],
    "time_format": ["epoch_s"],
    "time_unit": ["s"],
    "on_error": ["skip"],
}


def outcome(write):
    try:
        return write()
    except EvenstepError as error:
        return error.fields()


def compare(body, options, pipeline="preprocess", config=None, limits=LIMITS):
    """Check each step of the fast path that takes the request against the general path. Gives the last of them."""
    local = local_engine(config, "cpu")
    query = cached_query(local.config.pipeline(pipeline), options)
    single = read_single_series(body, query.options)
    if single is None:
        return None
    general = decode(body, BodyFormat(Media.JSON), query.options, limits, Faults())
    np.testing.assert_equal(asdict(as_readings(single, limits)), asdict(general))

    fast = plan_single_series(single, query, limits)
    if fast is None:
        return "decoded"
    job = plan_job(general, make_query(query.pipeline, options), limits, Faults())
    assert fast.packing(ONE_BATCH) == job.packing(ONE_BATCH)
    packed = PackedJob(job)
    fast.packing(ONE_BATCH).pack(fast, batch := np.empty_like(packed.slices[0].input))
    assert batch.tobytes() == packed.slices[0].input.tobytes()

    outputs = local.run_packed(packed, "cpu")
    expected = outcome(lambda: b"".join(encode(job.result(outputs), Media.JSON, query.options.time_format)))
    assert outcome(lambda: fast.write_json(outputs[0])) == expected
    return "encoded"


@st.composite
def requests(draw):
    random = np.random.default_rng(draw(st.integers(0, 2**31)))
    cadence, count = random.choice([1, 60, 60, 300, 3600, 86400, 30 * 86400]), random.choice([1, 2, 5, 300])
    seconds = cadence * random.integers(0, 2 * count, count) + random.integers(0, random.choice([1, cadence]), count)
    seconds = np.sort(seconds) + random.choice([START_S, START_S, START_S, -START_S, 0])
    spell = SPELLINGS[draw(st.sampled_from(sorted(SPELLINGS)))]
    values = [None if random.random() < 0.05 else value for value in random.normal(size=count).round(2).tolist()]
    entry = series(
        draw(st.sampled_from([values, {"value": values, "other": list(range(count))}])),
        [spell(datetime.fromtimestamp(second, UTC)) for second in seconds.tolist()],
        id=draw(st.sampled_from(["a", 'é"', 7, ""])),
    )
    layout = draw(st.sampled_from([{}, {"separators": (",", ":")}, {"indent": 1}]))
    options = {
        name: draw(st.sampled_from(OPTIONS[name]))
        for name in OPTIONS
        if random.random() < 0.8 ** (10 - 9 * (name == "step"))
    }
    return json.dumps(draw(st.sampled_from([entry, {"series": [entry]}])), **layout).encode(), options


def test_any_request_that_it_takes_gets_the_same_readings_batch_and_reply():
    last_steps = Counter()

    @settings(max_examples=600)
    @given(requests(), st.sampled_from(["preprocess", "outliers", "forecast", "anomaly"]))
    def check(request, pipeline):
        body, options = request
        if pipeline == "forecast":
            options.pop("columns", None)
        if pipeline == "anomaly":
            options |= {"explain": True, "silence": "2min"}
        last_step = compare(body, options, pipeline)
        assume(last_step)  # so that each of the examples compares something
        last_steps[last_step] += 1

    check()
    assert last_steps["encoded"] >= 300
    assert last_steps["decoded"] >= 50


@settings(max_examples=400)
@given(
    st.sampled_from([60, 3600, 6 * 3600, 23 * 3600, 86400, 7 * 86400, 14 * 86400]),
    st.sampled_from([(0, 0), (-0.04, 0.04), (-0.04, -0.01), (0, 0.04), (-0.06, 0.06), (0, 0.5)]),
    st.sampled_from(["UTC", *OPTIONS["tz"]]),
    st.sampled_from([{}, {}, {"snap": "end"}, {"snap": "nearest"}, {"origin": "epoch"}, {"origin": "2025-01-01"}]),
    st.sampled_from(["preprocess", "forecast"]),
    st.integers(0, 2**31),
)
def test_it_finds_the_same_weekday_and_jitter_near_clock_changes(cadence, jitter, zone, options, pipeline, seed):
    random = np.random.default_rng(seed)
    start = datetime(2025, 3, 20, tzinfo=ZoneInfo(zone)) + timedelta(days=int(random.integers(0, 20)))
    seconds = int(start.timestamp()) + (cadence * (np.arange(20) + random.uniform(*jitter, 20))).astype(int)
    body = json.dumps(series([1.5] * 20, seconds.tolist())).encode()
    assert compare(body, {"tz": zone, **options}, pipeline)


@pytest.mark.parametrize(
    "options",
    [{}, {"step": "1min", "features": "zscore"}, {"step": "1d", "tail": 1}, {"snap": "end"}, {"origin": "epoch"}],
)
@pytest.mark.parametrize("spelling", SPELLINGS)
def test_it_takes_ordinary_requests(spelling, options):
    times = [
        SPELLINGS[spelling](datetime(2025, 12, 31, 23, 58, tzinfo=UTC) + timedelta(minutes=m)) for m in (0, 1, 2, 4)
    ]
    assert compare(json.dumps(series([1, None, 2.5, 4], times)).encode(), options, "outliers") == "encoded"


@pytest.mark.parametrize(
    ("options", "seconds"),
    [
        ({}, [1, 59, 121, 180]),
        ({}, [86400 * day for day in (2, 9, 16, 23)]),
        ({"tz": "Europe/Berlin"}, [3600 * hour for hour in (0, 1, 2, 4000)]),
        ({"tz": "Europe/Berlin", "step": "1d"}, [0, 86400]),
        ({"tz": "Asia/Kolkata", "step": "15min"}, [0, 900]),
    ],
)
def test_it_takes_jitter_weekdays_and_zones(options, seconds):
    body = series([1] * len(seconds), [START_S + second for second in seconds])
    assert compare(json.dumps(body).encode(), options) == "encoded"


@pytest.mark.parametrize(
    "entry",
    [
        series([1, True]),
        series([1, "2x"]),
        series([1, 2], [START_S]),
        series({"a": [1, 2], "b": [1]}, [START_S, START_S + 1]),
        series([], []),
        series([1, 2], [START_S, START_S * 1000]),
        series([1, 2], [0, START_S]),
        series([1], ["2025-02-30T00:00:00Z"]),
        series([1], ["2300-01-01T00:00:00Z"]),
        series([1], [9_999_999_999]),
        series([1], ["now"]),
        series([1], [True]),
        series([1], id="x" * 5000),
        series([1], id=True),
        series({"id": [1]}),
        {"values": [1]},
    ],
)
def test_it_leaves_every_bad_request_to_the_general_path(entry):
    assert compare(json.dumps(entry).encode(), {"step": "1s"}) != "encoded"
    with pytest.raises(EvenstepError):
        reply(entry, "step=1s")


def test_it_leaves_unsorted_times_and_limits_to_the_general_path():
    assert compare(json.dumps(series([1, 2], [START_S + 1, START_S])).encode(), {}) is None
    for limits in (Limits(max_cells=9), Limits(max_series_cells=9)):
        last_steps = [compare(json.dumps(series([1] * n)).encode(), {}, limits=limits) for n in (9, 10)]
        assert last_steps == ["encoded", "decoded"]


@pytest.mark.parametrize("values", [[1, 1, 1, 1], [1, 1], [1, 1, 1, None]])
def test_it_gives_a_users_model_the_same_reply_or_error(tmp_path, values):
    (tmp_path / "model.py").write_text("def total(windows):\n    return windows.sum(axis=1)")
    model = 'kind = "python", entry = "model:total", window = 3, inputs = ["value"], outputs = ["total"]'
    (config := tmp_path / "c.toml").write_text(f"[pipelines.total]\nmodel = {{ {model} }}")
    assert compare(json.dumps(series(values)).encode(), {}, "total", config) == "encoded"


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "spelling",
    ["%Y-%m-%dT%H:%M:%SZ", "%Y-%m-%dT%H:%M:%S.125Z", "%Y-%m-%d %H:%M:%S-00:30", "%Y-%m-%dT%H:%M", "%Y-%m-%d"],
)
def test_a_time_with_one_character_changed_is_read_as_the_general_path_reads_it(spelling):
    times = [datetime(2025, 1, day, 10, 11, 12).strftime(spelling) for day in (1, 15, 30)]
    taken = set()
    for character in ' +-.:TZa"01':
        for row, at in np.ndindex(3, len(times[0])):
            changed = [*times[:row], times[row][:at] + character + times[row][at + 1 :], *times[row + 1 :]]
            if compare(json.dumps(series([1, 2, 3], changed)).encode(), {"step": "1w"}):
                taken.add(character)
    assert {*"-01"} <= taken
    assert not taken & {*'a"'}


@pytest.mark.parametrize("count", [500, 501, 1700])
@pytest.mark.parametrize("last", ["2025-02-30T00:00:00Z", "2025-13-01T00:00:00Z", "2025-03-01T25:00:00Z"])
def test_a_long_list_that_ends_in_an_impossible_time_gets_an_error_that_names_it(count, last):
    times = [(datetime(2025, 1, 1) + timedelta(minutes=m)).isoformat() + "Z" for m in range(count)]
    assert compare(json.dumps(series([1] * count, times)).encode(), {}) == "encoded"
    entry = series([1] * count, [*times[:-1], last])
    assert compare(json.dumps(entry).encode(), {}) is None
    with pytest.raises(EvenstepError, match=f"row {count}: '{last}'"):
        reply(entry, "")


def test_times_with_no_zone_are_left_to_the_general_path_in_a_zone():
    body = json.dumps(series([1, 2], ["2025-01-06T10:00:00", "2025-01-06T11:00:00"])).encode()
    assert compare(body, {}) == "encoded"
    assert compare(body, {"tz": "Europe/Berlin"}) is None


@pytest.mark.parametrize(
    ("times", "is_taken"),
    [
        (["2025-03-29T10:00:00+01:00", "2025-03-30T10:00:00+02:00"], True),
        (["2025-01-06T00:00:00+00:00", "2025-01-07T00:00:00+00:00"], True),
        (["2025-01-06T00:00:00+01:00", "2025-01-07T00:00:00+01:00"], False),
        (["2025-01-06T10:00:00+24:00", "2025-01-07T10:00:00+24:00"], False),
        (["2025-01-06T10:00:00+01:60", "2025-01-07T10:00:00+01:60"], False),
    ],
)
def test_offsets_that_change_or_state_a_zone_are_read_as_the_general_path_reads_them(times, is_taken):
    assert bool(compare(json.dumps(series([1, 2], times)).encode(), {"step": "1h"})) == is_taken
