"""Back-tests: no window may know what it holds out."""

import io

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest

from evenstep import transform
from evenstep.core.limits import BatchPolicy, Limits
from evenstep.errors import InvalidInputError, SkippedSeriesWarning
from evenstep.formats.arrow_reply import to_arrow
from evenstep.formats.media import Media
from evenstep.local.engine import local_engine
from evenstep.runtime.packed_job import PackedJob
from tests.support.calls import only, plan, reply, series

CONFIG = """
[pipelines.scaled]
features = "zscore,robust,minmax,ewm:3"
derive = { double = "2 * x" }
[pipelines.scaled.model]
kind = "python"
entry = "windows:mixed"
window = 6
inputs = ["x", "x_zscore", "x_robust", "x_minmax", "x_ewm_3", "double"]
outputs = ["x"]
returns = "future"
horizon = 4
missing = -1

[pipelines.strict]
[pipelines.strict.model]
kind = "python"
entry = "windows:mixed"
window = 6
inputs = ["x"]
outputs = ["guess"]
returns = "future"
horizon = 4

[pipelines.checked]
backtest = 2
only = "scores"
model = { kind = "forecast", horizon = 3 }
"""


@pytest.fixture(scope="module")
def config(tmp_path_factory):
    folder = tmp_path_factory.mktemp("backtest")
    (folder / "windows.py").write_text("def mixed(x): return x[:, 2:].sum(2, 'f8', keepdims=True) + x[:, :1, :1]")
    (folder / "c.toml").write_text(CONFIG)
    return folder / "c.toml"


def readings(seed, every="5h", count=400):
    """Two series over a clock change, with runs of missing readings that leave cells empty and partly covered."""
    random = np.random.default_rng(seed)
    frames = []
    for name, length in (("a", count), ("b", count - 37)):
        times = pd.date_range("2025-01-20 03:00", periods=length, freq=every, tz="UTC")
        values = 50 + np.arange(length) / 9 + 9 * np.sin(np.arange(length) / 5) + random.normal(size=length)
        kept = (random.random(length // 3 + 1) > 0.25).repeat(3)[:length]
        frames.append(pd.DataFrame({"id": name, "time": times, "x": values})[kept])
    return pd.concat(frames, ignore_index=True)


def daily(values, name="a"):
    return pd.DataFrame({"id": name, "date": pd.date_range("2025-01-01", periods=len(values)), "x": values})


def error_of(*arguments, **options):
    with pytest.raises(InvalidInputError) as caught:
        transform(*arguments, **options)
    return caught.value


GRIDS = [
    {"step": "5h"},
    {"step": "6h", "tz": "Europe/Berlin", "edges": "nearest"},
    {"step": "1d", "agg": "sum"},
    {"step": "1d", "agg": "sum", "fill": "zero", "tz": "America/New_York"},
    {"step": "12h", "agg": "time_mean"},
    {"step": "12h", "agg": "increase", "max_gap": 2},
    {"step": "1d", "agg": "count", "snap": "end"},
    {"step": "10h", "fill": "hold", "snap": "nearest"},
    {"step": "B", "holidays": "US", "fill": "ffill"},
]


@pytest.mark.parametrize("pipeline", ["forecast", "scaled"])
@pytest.mark.parametrize("grid", GRIDS, ids=lambda grid: "-".join(map(str, grid.values())))
def test_each_window_equals_a_request_that_ended_there(config, device, pipeline, grid):
    frame = readings(len(str(grid)))
    options = {"config": config, "device": device, "horizon": 4} | grid
    windows = transform(frame, pipeline, backtest=7, backtest_step=3, **options).groupby(["id", "cutoff"])
    assert len(windows) == 14
    for (name, cutoff), window in windows:
        following = window.timestamp.iloc[0]
        start, stop = cutoff, following
        if grid.get("snap") == "nearest":
            start, stop = (each - (following - cutoff) / 2 for each in (start, stop))
        elif grid.get("snap") == "end":
            start, stop = (each + pd.Timedelta(1) for each in (start, stop))
        seen = frame[(frame.id == name) & (frame.time < stop)]
        end = None if seen.time.iloc[-1] >= start else following.isoformat()
        alone = transform(seen, pipeline, end=end, **options).rename(columns={"x": "x_forecast"})
        pd.testing.assert_frame_equal(window[alone.columns].reset_index(drop=True), alone, rtol=1e-6)


@pytest.mark.parametrize("pipeline", ["forecast", "scaled"])
def test_what_is_held_out_changes_only_the_actual_values(config, device, pipeline):
    frame = readings(1)
    options = {"config": config, "device": device, "step": "1d", "horizon": 4, "backtest": 1}
    result = transform(frame, pipeline, **options)
    is_held_out = frame.time >= frame.id.map(result.groupby("id").timestamp.min())
    changed = transform(frame.assign(x=frame.x + 1e6 * is_held_out), pipeline, **options)
    assert changed.x_forecast.tolist() == result.x_forecast.tolist()
    np.testing.assert_allclose(changed.x, result.x + 1e6)


def test_windows_end_at_the_last_cell_and_hold_the_actual_values(device):
    result = transform(daily([1, 2, 3, 4, 5, 6, None, 8, 9]), "forecast", horizon=2, backtest=2, device=device)
    assert list(result.columns) == ["id", "timestamp", "cutoff", "x", "x_forecast", "x_q0.1", "x_q0.9"]
    assert result.cutoff.dt.day.tolist() == [5, 5, 7, 7]
    assert result.timestamp.dt.day.tolist() == [6, 7, 8, 9]
    np.testing.assert_equal(result.x.to_numpy(), [6, np.nan, 8, 9])  # a filled cell is no actual value


def test_a_zero_that_was_filled_is_an_actual_value_and_a_partial_sum_is_not(device):
    hours = pd.date_range("2025-01-01", periods=24 * 9 + 5, freq="h")
    frame = pd.DataFrame({"time": hours, "x": 1.0})[hours.day != 8]
    options = {"step": "1d", "agg": "sum", "fill": "zero", "horizon": 2, "backtest": 2, "device": device}
    np.testing.assert_equal(transform(frame, "forecast", **options).x.to_numpy(), [24, 0, 24, np.nan])


def test_scores_are_those_of_the_windows(device):
    random = np.random.default_rng(0)
    frame = pd.concat([daily(30 + 9 * (np.arange(n) % 7 > 4) + random.normal(size=n), str(n)) for n in (600, 45)])
    frame.loc[frame.index % 11 == 10, "x"] = np.nan
    options = {"horizon": 9, "backtest": 3, "backtest_step": 5, "quantiles": [0.9, 0.25, 0.05], "device": device}
    scores = transform(frame, "forecast", only="scores", **options).set_index("id")
    for name, rows in transform(frame, "forecast", **options).dropna().groupby("id"):
        x = frame[frame.id == name].set_index("date").x.tz_localize("UTC")
        error = (rows.x - rows.x_forecast).abs()
        scale = [x[:cutoff].diff(7).abs().mean() for cutoff in rows.cutoff]
        naive = [
            x[:c][x[:c].index.day_of_week == t.day_of_week].dropna().iloc[-1]
            for c, t in zip(rows.cutoff, rows.timestamp, strict=True)
        ]
        misses = {level: rows.x - rows[f"x_q{level}"] for level in options["quantiles"]}
        expected = {
            "x_mae": error.mean(),
            "x_rmse": (error**2).mean() ** 0.5,
            "x_mase": (error / scale).mean(),
            "x_smape": (2 * error / (rows.x.abs() + rows.x_forecast.abs())).mean(),
            "x_pinball": np.mean([np.maximum(q * miss, (q - 1) * miss) for q, miss in misses.items()]),
            "x_coverage": rows.x.between(rows["x_q0.05"], rows["x_q0.9"]).mean(),
            "x_naive_mae": (rows.x - naive).abs().mean(),
        }
        assert list(scores.columns) == ["timestamp", *expected]
        assert scores.timestamp[name] == x.index[-1]
        assert scores.loc[name, list(expected)].to_dict() == pytest.approx(expected)


def test_a_score_that_has_no_meaning_is_null(config):
    scores = only(series([0] * 30), "quantiles=0.5", pipeline="checked", config=config)
    assert [scores[f"value_{name}"] for name in ("mae", "smape", "mase", "coverage")] == [[0], [0], [None], [None]]
    held_out_nothing = only(series([1, 2, 3, *[None] * 6]), pipeline="checked", config=config)
    assert held_out_nothing["value_mae"] == held_out_nothing["value_coverage"] == [None]


def test_a_users_model_is_scored_by_its_only_output(config):
    request = {"config": config, "backtest": 2}
    rows = transform(daily(np.arange(20.0)), "strict", **request)
    assert list(rows.columns[2:]) == ["cutoff", "x", "guess"]
    scores = transform(daily(np.arange(20.0)), "strict", only="scores", **request)
    assert scores.x_mae[0] == (rows.x - rows.guess).abs().mean() == 4
    assert error_of(daily(np.arange(13.0)), "strict", **request).code == "short_history"
    gappy = pd.concat([daily(np.arange(20.0)), daily([*range(9), None, *range(10)], "b")])
    error = error_of(gappy, "strict", fill="none", **request)
    assert (error.code, error.series) == ("incomplete_window", "b")


def test_tail_since_and_columns_choose_among_the_rows():
    frame = pd.concat([daily(np.arange(20.0)), daily(np.arange(18.0), "b")])
    options = {"horizon": 3, "backtest": 3, "backtest_step": 2}
    every = transform(frame, "forecast", **options)
    for chosen, rows in (
        ({"tail": 4}, every.groupby("id").tail(4)),
        ({"since": "2025-01-19"}, every[every.timestamp.dt.day >= 19]),
    ):
        pd.testing.assert_frame_equal(transform(frame, "forecast", **options, **chosen), rows.reset_index(drop=True))
    assert list(transform(frame, "forecast", columns="x_forecast,cutoff", **options))[2:] == ["x_forecast", "cutoff"]
    scores = transform(frame, "forecast", only="scores", since="2025-01-19", columns="x_naive_mae", **options)
    assert scores.drop(columns="timestamp").to_dict("list") == {"id": ["a"], "x_naive_mae": [7]}


def test_a_series_may_be_cut_between_its_windows():
    job = plan(readings(2).to_csv(index=False), "step=1d&horizon=3&backtest=5", pipeline="forecast")
    local = local_engine(None, "cpu")
    outputs = local.run_packed(PackedJob(job, BatchPolicy(max_series=3)), "cpu")
    assert len(outputs) == 4
    assert to_arrow(job.result(outputs)).equals(to_arrow(local.run(job)))


def test_the_cutoff_is_a_time_in_every_format_and_as_the_input_spells_it():
    body = "month,sales\n" + "".join(f"{day:%d.%m.%Y},5\n" for day in pd.date_range("2024-01-31", periods=6, freq="ME"))
    query = "horizon=1&backtest=1&columns=cutoff,sales"
    assert only(body, query, pipeline="forecast")["cutoff"] == ["2024-05-01T00:00:00Z"]
    assert only(body, query + "&time_format=epoch_s", pipeline="forecast")["cutoff"] == [1714521600]
    table = pq.read_table(io.BytesIO(reply(body, query, pipeline="forecast", accept=Media.PARQUET)))
    assert table.schema.field("cutoff").type == table.schema.field("timestamp").type
    text = reply(body, query + "&schema=input", pipeline="forecast", accept=Media.CSV)
    assert text.decode().split() == ["month,cutoff,sales", "30.06.2024,31.05.2024,5"]


def test_a_short_series_is_refused_or_skipped():
    frame = pd.concat([daily(np.arange(6.0), "new"), daily(np.arange(7.0), "old")])
    error = error_of(frame, "forecast", horizon=3, backtest=2)
    assert (error.code, error.series, error.option) == ("short_history", "new", "backtest")
    with pytest.warns(SkippedSeriesWarning):
        assert set(transform(frame, "forecast", horizon=3, backtest=2, on_error="skip").id) == {"old"}
    with pytest.warns(SkippedSeriesWarning):
        none = transform(frame, "forecast", backtest=9, only="scores", on_error="skip")
    assert (len(none), none.columns[-1]) == (0, "x_naive_mae")


@pytest.mark.parametrize(
    ("pipeline", "options", "code", "option"),
    [
        ("forecast", {"backtest": 0}, "invalid_option", "backtest"),
        ("forecast", {"backtest": 10**9}, "invalid_option", "backtest"),
        ("forecast", {"backtest": 10_000, "backtest_step": 2**31 - 1}, "short_history", "backtest"),
        ("forecast", {"backtest_step": 2}, "inapplicable_option", "backtest_step"),
        ("forecast", {"only": "scores"}, "inapplicable_option", "only"),
        ("forecast", {"only": "events", "backtest": 1}, "inapplicable_option", "only"),
        ("anomaly", {"only": "scores"}, "inapplicable_option", "only"),
        ("anomaly", {"backtest": 1}, "inapplicable_option", "backtest"),
    ],
)
def test_options_that_make_no_back_test_are_refused(pipeline, options, code, option):
    error = error_of(daily(np.arange(50.0)), pipeline, **options)
    assert (error.code, error.option) == (code, option)


@pytest.mark.parametrize(("step", "count", "series_named"), [("1min", 1, "0"), ("1min", 3, None), ("1h", 3, None)])
def test_the_cells_and_readings_of_every_window_count_against_the_limit(step, count, series_named):
    body = {"series": [series([1] * 6000, id=str(number)) for number in range(count)]}
    limits = Limits(max_cells=200_000 if count == 1 else 800_000)
    with pytest.raises(InvalidInputError) as caught:
        plan(body, f"step={step}&horizon=1&backtest=50", pipeline="forecast", limits=limits)
    assert (caught.value.code, caught.value.option, caught.value.series) == ("too_many_cells", "backtest", series_named)
