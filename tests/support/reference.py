"""What the results should be, by pandas, a series at a time. Nothing here shares code with the product."""

import numpy as np
import pandas as pd
from hypothesis import strategies as st

AGGS = ["mean", "sum", "min", "max", "first", "last", "median", "count", "increase"]
FILLS = ["linear", "ffill", "zero", "none"]


def _aggregate(readings, cells, agg):
    if agg == "increase":
        previous = readings.shift()
        readings = (readings - previous).mask(previous - readings > 0.1 * previous.abs(), readings).fillna(0)
    return readings.groupby(cells).agg("sum" if agg == "increase" else agg)


def _fill(cells, empty, fill, edges, max_gap):
    filled = {
        "linear": lambda: cells.reset_index(drop=True).interpolate(limit_area="inside").set_axis(cells.index),
        "ffill": cells.ffill,
        "zero": lambda: cells.fillna(0),
        "none": cells.copy,
    }[fill]()
    if edges == "nearest":
        filled = filled.fillna(cells.ffill(limit_area="outside").bfill(limit_area="outside"))
    if max_gap is not None:
        filled = filled.mask(empty & (empty.groupby((~empty).cumsum()).transform("sum") > max_gap))
    return filled


def _divided(deviations, divisor):
    return deviations / divisor if divisor > 0 else deviations * 0


def feature(x, text):
    name, *arguments = text.split(":")
    numbers = [float(argument) for argument in arguments]
    if name == "rolling_std":  # pandas' own running sums lose digits
        return x.rolling(int(numbers[0])).apply(
            lambda window: np.std(window, ddof=1) if len(window) > 1 else np.nan, raw=True
        )
    if name.startswith("rolling_"):
        return x.rolling(int(numbers[0])).agg(name.removeprefix("rolling_"))
    return {
        "zscore": lambda: _divided(x - x.mean(), x.std() if x.nunique() > 1 else 0),
        "minmax": lambda: _divided(x - x.min(), x.max() - x.min()),
        "robust": lambda: _divided(x - x.median(), x.quantile(0.75) - x.quantile(0.25)) if x.count() else x,
        "scale": lambda: (x - numbers[0]) / numbers[1],
        "diff": x.diff,
        "lag": lambda: x.shift(int(numbers[0])),
        "log1p": lambda: np.log1p(x.where(x > -1)),
        "ewm": lambda: x.ewm(span=numbers[0]).mean(),
    }[name]()


def preprocess(frame, step, *, agg="mean", fill="linear", edges="none", max_gap=None, features=(), **grid_options):
    """`frame` has `id`, `timestamp` in UTC, and values. `step` is fixed, or "MS"."""
    start = grid_options.get("start")
    end = grid_options.get("end")
    nearest = grid_options.get("snap") == "nearest"

    def label(times):
        if step == "MS":
            return times.dt.tz_localize(None).dt.to_period("M").dt.start_time.dt.tz_localize("UTC")
        return (times + pd.Timedelta(step) / 2 if nearest else times).dt.floor(step)

    results = []
    for name, rows in frame.groupby("id", sort=False):
        rows = rows.sort_values("timestamp", kind="stable").reset_index(drop=True)
        labels = label(rows["timestamp"])
        first = labels.min() if start is None else start.floor(step)
        last = labels.max() if end is None else end.ceil(step) - pd.Timedelta(step)
        grid = pd.date_range(first, last, freq=step, unit="ns")
        columns = {"id": name}
        for column in rows.columns.drop(["id", "timestamp"]):
            usable = np.isfinite(rows[column].astype(float)) & labels.between(first, last)
            cells = _aggregate(rows[column][usable].astype(float), labels[usable], agg).reindex(grid).astype(float)
            empty = cells.isna()
            columns[column] = cells.fillna(0) if agg == "count" else _fill(cells, empty, fill, edges, max_gap)
            columns[f"{column}_imputed"] = empty
            for text in features:
                suffix = "scale" if text.startswith("scale") else text.replace(":", "_")
                columns[f"{column}_{suffix}"] = feature(columns[column], text)
        results.append(pd.DataFrame(columns, index=grid).rename_axis("timestamp").reset_index())
    result = pd.concat(results, ignore_index=True)
    return result[["id", *result.columns.drop("id")]]


def assert_same(actual, expected, tolerance=1e-9):
    assert list(actual.columns) == list(expected.columns)
    assert list(actual["id"]) == list(expected["id"])
    times = [pd.DatetimeIndex(frame["timestamp"]).as_unit("ns").asi8 for frame in (actual, expected)]
    np.testing.assert_array_equal(*times)
    for name in expected.columns[2:]:
        columns = [frame[name].to_numpy(float) for frame in (actual, expected)]
        np.testing.assert_allclose(*columns, rtol=tolerance, atol=tolerance, err_msg=name)


def ragged_frame(seed, *, ids=4, minutes=(1, 3, 40, 256, 257, 900), columns=("x",), shuffled=True, year=2025):
    """Jitter, repeats, missing values, and gaps that span whole tiles."""
    random = np.random.default_rng(seed)
    parts = []
    for number in range(ids):
        span = int(random.choice(minutes))
        seconds = random.integers(0, 60 * span, max(1, int(span * random.choice([0.01, 0.5, 3]))))
        seconds = np.sort(seconds // (grain := random.choice([1, 30, 60])) * grain)
        seconds[seconds > random.integers(0, 60 * span)] += random.choice([0, 0, 60 * 700])
        part = {"id": f"s{number}", "timestamp": pd.Timestamp(year, 1, 1, tz="UTC") + pd.to_timedelta(seconds, "s")}
        for column in columns:
            values = random.normal(random.choice([0, 100]), 5, len(seconds)).round(random.choice([0, 3]))
            missing = random.random(len(seconds)) < random.choice([0, 0.2, 0.2, 1])
            part[column] = np.where(missing, random.choice([np.nan, np.inf, -np.inf], len(seconds)), values)
        parts.append(pd.DataFrame(part))
    frame = pd.concat(parts, ignore_index=True)
    return frame.sample(frac=1, random_state=seed).reset_index(drop=True) if shuffled else frame


ragged_frames = st.builds(
    ragged_frame,
    st.integers(0, 2**31),
    ids=st.integers(1, 4),
    columns=st.sampled_from([("x",), ("x", "y")]),
    shuffled=st.booleans(),
    year=st.sampled_from([2025, 1931]),
)
