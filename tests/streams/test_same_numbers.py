"""A stream's rows equal one request's, however its readings were cut, and whatever happened between appends."""

import numpy as np
import pytest

from tests.streams.in_process import MINUTE, SECOND, START, InProcess, assert_same, joined, minutes, readings_of

HOUR = 60 * MINUTE
AGGS = ["mean", "sum", "min", "max", "first", "last", "median", "count", "increase", "time_mean", "circular_mean"]
GRIDS = [
    ({"step": "1min"}, MINUTE),
    ({"step": "90s", "snap": "nearest"}, MINUTE),
    ({"step": "5min", "snap": "end", "origin": "2025-01-01T00:02:00Z"}, 5 * MINUTE),
    ({"step": "6h", "tz": "Europe/Berlin"}, 6 * HOUR),
    ({"step": "1h", "tz": "Asia/Kolkata", "snap": "end"}, HOUR),
    ({"step": "1d", "tz": "America/Santiago", "snap": "nearest"}, 24 * HOUR),
    ({"step": "B", "holidays": "US", "tz": "America/New_York"}, 24 * HOUR),
    ({"step": "1w"}, 7 * 24 * HOUR),
    ({"step": "1mo", "tz": "Australia/Sydney"}, 20 * 24 * HOUR),
]
CONFIG = """
[pipelines.derived]
derive = { ratio = "x / y" }
features = { ratio = ["rolling_mean:3"], x = ["diff"] }

[pipelines.last]
features = { x = ["lag:2"] }
model = { kind = "python", entry = "weighted:predict", window = 5, inputs = ["x_lag_2", "y"], outputs = ["total"] }

[pipelines.each]
features = { x = ["lag:2"] }
[pipelines.each.model]
kind = "python"
entry = "weighted:predict"
window = 5
inputs = ["x_lag_2", "y"]
outputs = ["total"]
returns = "each"
"""
MODEL = """
def predict(windows):
    return sum((i + 1) * windows[:, i, 0] - windows[:, i, 1] for i in range(5))[:, None]
"""


def messy(rng, cells, step):
    """Two columns, with bursts, gaps, nulls, and a long stretch in which one has nothing."""
    gaps = rng.choice([0.3, 1, 1, 2, 12], cells, p=[0.35, 0.3, 0.27, 0.06, 0.02]) * step
    times = START - int(gaps.sum()) + np.cumsum(gaps // SECOND * SECOND).astype(np.int64)
    values = np.abs(np.cumsum(rng.normal(1, 3, (2, cells)), axis=1)) + 1
    values[rng.random((2, cells)) < 0.1] = np.nan
    dead = rng.integers(cells)
    values[1, dead : dead + cells // 2] = np.nan
    return times, values


def faulty(rng, cells, season):
    """A cycle with a fault of every kind."""
    values = 50 + 10 * np.sin(2 * np.pi * np.arange(cells) / season) + rng.normal(0, 1, cells)
    for start in rng.integers(250, cells, cells // 250):
        span = values[start : start + rng.integers(20, 300)]
        match rng.integers(6):
            case 0:
                span[0] += 25
            case 1:
                span += 8
            case 2:
                span += np.linspace(0, 12, len(span))
            case 3:
                span += rng.normal(0, 5, len(span))
            case 4:
                span[:] = span[0]
            case 5:
                span[: rng.integers(1, 100)] = np.nan
    values[-1] = 50
    return values


async def feed(streams, rng, series, columns, sizes, reply=None, upsets=0.1):
    """Cut each series at its own places. Between appends, retry, fold, restart and lose the worker."""
    positions = dict.fromkeys(series, 0)
    replies = []
    while left := [name for name in series if positions[name] < len(series[name][0])]:
        part = {}
        for name in rng.permutation(left)[: rng.integers(1, len(left) + 2)]:
            rows = slice(positions[name], positions[name] + rng.choice(sizes))
            positions[name] = rows.stop
            part[str(name)] = series[name][0][rows], np.asarray(series[name][1])[..., rows]
        readings = readings_of(part, columns)
        replies.append(await streams.rows(readings, reply))
        match rng.integers(round(4 / upsets)):
            case 0:
                retried = await streams.append(readings, reply)
                assert len(retried.rows.table.times) == 0
                assert retried.late + retried.repeated == len(readings.times)
            case 1:
                await streams.fold(merges_all=rng.random() < 0.5)
            case 2:
                await streams.restart()
            case 3:
                streams.replace_worker()
    last = {name: (times[-1:], np.asarray(values)[..., -1:]) for name, (times, values) in series.items()}
    return joined([*replies, await streams.rows(readings_of(last, columns), reply, close=True)])


@pytest.mark.parametrize("seed", range(44))
async def test_any_grid_agg_fill_and_causal_feature(tmp_path, device, seed):
    rng = np.random.default_rng(seed)
    grid, step = GRIDS[seed % len(GRIDS)]
    options = grid | {"agg": AGGS[seed % len(AGGS)], "fill": ["ffill", "hold", "zero", "none"][seed // 11]}
    features = ["diff,log1p,scale:1:2", "lag:3,calendar", "rolling_mean:4,rolling_std:7,rolling_max:2", "ewm:1.5", ""]
    options["features"] = features[seed % 5]
    series = {name: messy(rng, 150, step) for name in "abc"}
    own = {"pipeline": "preprocess", "lateness": ["0", f"{3 * step}ns"][seed % 2], "retention": f"{60 * step}ns"}
    async with InProcess(tmp_path, device) as streams:
        await streams.create(**own, **options)
        rows = await feed(streams, rng, series, "xy", [1, 1, 2, 5, 30], upsets=0.2)
        assert_same(rows, streams.one_request(readings_of(series, "xy"), "preprocess", **options), rtol=1e-9)


@pytest.mark.parametrize(("pipeline", "in_one_request"), [("derived", "derived"), ("each", "each"), ("last", "each")])
@pytest.mark.parametrize("fill", ["ffill", "none"])
async def test_derived_columns_and_a_users_model(tmp_path, device, pipeline, in_one_request, fill):
    (tmp_path / "config.toml").write_text(CONFIG)
    (tmp_path / "weighted.py").write_text(MODEL)
    rng = np.random.default_rng(1)
    series = {name: messy(rng, 200, MINUTE) for name in "ab"}
    async with InProcess(tmp_path / "data", device, tmp_path / "config.toml") as streams:
        await streams.create(pipeline=pipeline, step="2min", fill=fill)
        rows = await feed(streams, rng, series, "xy", [1, 3, 20])
        expected = streams.one_request(readings_of(series, "xy"), in_one_request, step="2min", fill=fill)
    assert np.isfinite(list(expected["a"].values())[-1]).any()
    assert_same(rows, expected, rtol=1e-12)


@pytest.mark.parametrize(
    ("options", "season", "step"),
    [
        ({"step": "1min"}, 1440, MINUTE),
        ({"step": "5min", "silence": "1h", "direction": "up", "min_change": "2"}, 288, 5 * MINUTE),
        ({"step": "1h", "tz": "Europe/Berlin", "threshold": "1.2", "fill": "none"}, 24, HOUR),
        ({"step": "1min", "season": "1", "fill": "zero"}, 77, MINUTE),
    ],
)
async def test_the_detector_gives_the_same_bits_long_after_its_history_has_been_trimmed(
    tmp_path, device, options, season, step
):
    rng = np.random.default_rng(season)
    cells = 11_000
    times = START - step * np.arange(cells)[::-1]
    series = {name: (times, faulty(rng, cells, season)) for name in "ab"}
    async with InProcess(tmp_path, device) as streams:
        await streams.create(**options)
        rows = await feed(streams, rng, series, "x", [1, 1, 7, 64, 150, 199, 199, 700], {"explain": "true"}, 0.2)
        await streams.fold(merges_all=True)
        assert len((await streams.history("a")).times) < cells - 1000
        whole = readings_of(series)
        assert_same(rows, streams.one_request(whole, explain=True, **{"fill": "ffill"} | options))
        events = streams.one_request(whole, only="events", **options)
        assert len(set(events["a"]["reason"])) >= 3
        assert_same(await streams.events(), events)


async def test_the_detector_steps_and_does_not_reread_its_history(tmp_path, device):
    values = faulty(np.random.default_rng(0), 600, 50)
    async with InProcess(tmp_path, device) as streams:
        await streams.create(step="1min", season="50")
        rows = [
            await streams.rows(readings_of({"a": minutes(values[at : at + 1], at)}), close=True) for at in range(600)
        ]
        states = [call.state for call in streams.worker.calls if call.state.key[0] == streams.stream.stored.number]
        assert [state.rebuilds for state in states] == [True] + [False] * 599
        expected = streams.one_request(readings_of({"a": minutes(values)}), step="1min", season=50, fill="ffill")
    assert_same(joined(rows), expected)


@pytest.mark.parametrize("agg", ["mean", "sum", "increase"])
async def test_the_detector_on_several_columns_with_several_readings_a_cell(tmp_path, device, agg):
    rng = np.random.default_rng(3)
    times = START + 15 * SECOND * np.arange(4002)
    values = np.array([faulty(rng, len(times), 400), faulty(rng, len(times), 90)])
    series = {"a": (times, np.nancumsum(values, axis=1) + 0 * values if agg == "increase" else values)}
    options = {"step": "1min", "agg": agg, "fill": "ffill"}
    async with InProcess(tmp_path, device) as streams:
        await streams.create(**options)
        rows = await feed(streams, rng, series, "xy", [1, 3, 50, 200])
        assert_same(rows, streams.one_request(readings_of(series, "xy"), **options))
    assert (rows["a"]["x_score"][-1] == 0) == (agg != "mean"), "the last cell is half covered"


async def test_a_cell_that_closes_partly_covered_is_not_flagged_and_is_learnt_from_later(tmp_path, device):
    times = np.delete(START + 15 * SECOND * np.arange(2000), [1601, 1602, 1603])
    values = np.random.default_rng(0).normal(100, 1, len(times))
    async with InProcess(tmp_path, device) as streams:
        await streams.create(step="1min", agg="sum")
        await streams.append(readings_of({"a": (times[:1590], values[:1590])}))
        stopped = await streams.rows(readings_of({"a": (times[1590:1601], values[1590:1601])}), close=True)
        resumed = await streams.rows(readings_of({"a": (times[1601:], values[1601:])}), close=True)
        assert not streams.worker.calls[-1].state.rebuilds
        whole = streams.one_request(readings_of({"a": (times, values)}), step="1min", agg="sum")["a"]
    assert stopped["a"]["x_score"][-1] == 0
    assert_same(resumed, {"a": {name: column[401:] for name, column in whole.items()}})


async def test_a_sparse_column_stays_warm_past_the_retention(tmp_path, device):
    rng = np.random.default_rng(0)
    values = rng.normal(0, 1, (2, 12_000))
    values[1, 300:11_500] = np.nan
    series = {"a": minutes(values)}
    async with InProcess(tmp_path, device) as streams:
        await streams.create(step="1min", season="1")
        await streams.append(readings_of({"a": minutes(values[:, :11_400])}, "xy"), close=True)
        await streams.fold(merges_all=True)
        await streams.restart()
        rest = await feed(streams, rng, {"a": minutes(values[:, 11_400:], 11_400)}, "xy", [50])
        assert_same(rest, streams.one_request(readings_of(series, "xy"), step="1min", season=1, fill="ffill", tail=600))
    assert np.isfinite(rest["a"]["y_score"]).all()
