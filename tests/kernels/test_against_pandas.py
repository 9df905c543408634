import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from evenstep import transform
from tests.support.reference import AGGS, FILLS, assert_same, preprocess, ragged_frame, ragged_frames

FEATURES = [
    *(
        "zscore",
        "minmax",
        "robust",
        "scale:21.5:4.2",
        "diff",
        "lag:1",
        "lag:300",
        "log1p",
        "ewm:1",
        "ewm:2.5",
        "ewm:500",
    ),
    *(f"rolling_{kind}:{window}" for kind in ("mean", "std", "min", "max") for window in (1, 7, 300)),
]
GAP_OPTIONS = st.fixed_dictionaries(
    {
        "edges": st.sampled_from(["none", "nearest"]),
        "snap": st.sampled_from(["floor", "nearest"]),
        "max_gap": st.sampled_from([None, 0, 2, 300]),
    }
)


@pytest.mark.parametrize("agg", AGGS)
@settings(max_examples=15)
@given(
    frame=ragged_frames,
    step=st.sampled_from(["1min", "7min", "45s"]),
    fill=st.sampled_from(FILLS),
    options=GAP_OPTIONS,
)
def test_grid(device, agg, frame, step, fill, options):
    options = options | {"agg": agg, "fill": fill}
    assert_same(transform(frame, step=step, device=device, **options), preprocess(frame, step, **options))


@pytest.mark.parametrize("fill", FILLS)
@pytest.mark.parametrize("agg", ["mean", "count", "increase", "time_mean", "circular_mean"])
@settings(max_examples=10)
@given(
    frame=ragged_frames,
    start=st.integers(-20_000, 30_000),
    length=st.integers(1, 60_000),
    options=GAP_OPTIONS,
)
def test_one_grid_for_every_id(device, agg, fill, frame, start, length, options):
    start = frame["timestamp"].min() + pd.Timedelta(seconds=start)
    options = options | {"start": start, "end": start + pd.Timedelta(seconds=length), "agg": agg, "fill": fill}
    assert_same(transform(frame, step="1min", device=device, **options), preprocess(frame, "1min", **options))


@pytest.mark.parametrize("fill", FILLS)
@pytest.mark.parametrize("agg", ["max", "increase", "time_mean", "circular_mean"])
@pytest.mark.parametrize("step", ["1min", "MS"])
def test_gaps_at_the_ends_of_tiles_and_of_the_grid(device, step, agg, fill):
    random = np.random.default_rng(0)
    labels = pd.date_range("1900-01-01", periods=1100, freq=step, tz="UTC")
    places = np.array([0, 7, 8, 10, 11, 13, 264, 265, 266, 267, 521, 522, 523, 778, 1039, 1040, 1099])
    parts = []
    for number in range(24):
        cells = places[random.random(len(places)) < 0.3].repeat(number % 3 + 1)
        if number % 4 == 0:  # a tile with no empty cell, which may end a gap
            cells = np.concatenate([cells, np.arange(522, 778)])
        times = labels[cells] + pd.to_timedelta(random.choice([0, 0, 20, 59], len(cells)), "s")
        values = np.where(random.random(len(cells)) < 0.2, np.nan, 45.0 * random.integers(-8, 16, len(cells)))
        parts.append(pd.DataFrame({"id": f"s{number}", "timestamp": times, "x": values}))
    frame = pd.concat(parts, ignore_index=True)
    for edges, max_gap in [("none", None), ("nearest", 255), ("nearest", 2)]:
        options = {"start": labels[10], "end": labels[1040], "agg": agg, "fill": fill, "edges": edges}
        options["max_gap"] = max_gap
        assert_same(transform(frame, step=step, device=device, **options), preprocess(frame, step, **options))


@pytest.mark.parametrize("fill", FILLS)
@settings(max_examples=10)
@given(frame=ragged_frames, cut=st.integers(1, 900), options=GAP_OPTIONS)
def test_a_counters_cells_add_up_to_its_rise_however_the_span_is_cut(device, fill, frame, cut, options):
    frame = frame[["id", "timestamp", "x"]].sort_values("timestamp", kind="stable")
    frame["x"] = frame["x"].where(np.isfinite(frame["x"])).abs().groupby(frame["id"]).cumsum()
    counters = frame.groupby("id")["x"]
    first = frame["timestamp"].min().floor("1min") - pd.Timedelta(minutes=1)
    start, middle, end = (first + pd.Timedelta(minutes=minutes) for minutes in (0, cut, 2000))
    options = options | {"step": "1min", "agg": "increase", "fill": fill, "device": device}
    halves = transform(frame, start=start, end=middle, **options), transform(frame, start=middle, end=end, **options)
    totals = pd.concat(halves).groupby("id")["x"].sum()
    np.testing.assert_allclose(totals, (counters.last() - counters.first()).fillna(0), atol=1e-6)


@settings(max_examples=25)
@given(frame=ragged_frames, fill=st.sampled_from(FILLS))
def test_features(device, frame, fill):
    options = {"fill": fill, "features": FEATURES}
    assert_same(transform(frame, step="1min", device=device, **options), preprocess(frame, "1min", **options))


@given(frame=ragged_frames, threshold=st.sampled_from([0.51, 2.01]))
def test_outliers(device, frame, threshold):
    expected = preprocess(frame[["id", "timestamp", "x"]], "1min", features=["zscore"])
    expected["x_score"] = expected.pop("x_zscore").abs()
    expected["x_anomaly"] = (expected["x_score"] > threshold) & ~expected["x_imputed"]
    actual = transform(frame, "outliers", step="1min", value_columns="x", threshold=threshold, device=device)
    assert_same(actual, expected)


@given(frame=ragged_frames, tail=st.integers(1, 600), since=st.integers(-100, 40_000))
def test_rows_are_selected_after_features(device, frame, tail, since):
    since = frame["timestamp"].min() + pd.Timedelta(seconds=since)
    expected = preprocess(frame, "1min", features=["zscore", "ewm:9"]).groupby("id").tail(tail)
    actual = transform(frame, step="1min", features="zscore,ewm:9", tail=tail, since=since, device=device)
    assert_same(actual, expected[expected["timestamp"] >= since])


@pytest.mark.parametrize("agg", AGGS)
def test_cells_crowded_with_readings(device, agg):
    random = np.random.default_rng(1)
    seconds = np.concatenate([random.integers(0, 3 * 3600, 30_000), random.integers(9 * 3600, 10 * 3600, 5000)])
    values = np.where(random.random(len(seconds)) < 0.1, np.nan, random.normal(100, 4, len(seconds)))
    frame = pd.DataFrame({"id": "a", "timestamp": pd.to_datetime(seconds, unit="s", utc=True), "x": values})
    for fill in ("linear", "hold"):
        options = {"agg": agg, "fill": fill}
        assert_same(transform(frame, step="1h", device=device, **options), preprocess(frame, "1h", **options))


def test_a_long_series_among_short_ones(device):
    long = ragged_frame(3, ids=1, minutes=[300_000], shuffled=False).assign(id="long")
    long["x"] = np.random.default_rng(0).normal(size=len(long))
    elapsed = (long["timestamp"] - long["timestamp"].min()) / pd.Timedelta(minutes=1)
    frame = pd.concat([ragged_frame(1), long[~elapsed.between(50_000, 200_000)], ragged_frame(2).assign(id="z")])
    options = {"features": ["zscore", "robust", "ewm:40", "rolling_max:1000"]}
    assert_same(transform(frame, step="1min", device=device, **options), preprocess(frame, "1min", **options))


def test_months(device):
    frame = ragged_frame(5, minutes=[100_000])
    frame["timestamp"] = frame["timestamp"].min() + (frame["timestamp"] - frame["timestamp"].min()) * 200
    assert_same(transform(frame, step="1mo", device=device), preprocess(frame, "MS"))
