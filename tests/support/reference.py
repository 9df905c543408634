"""What the results should be, by pandas, a series at a time. Nothing here shares code with the product."""

import numpy as np
import pandas as pd
from hypothesis import strategies as st

AGGS = ["mean", "sum", "min", "max", "first", "last", "median", "count", "increase", "time_mean", "circular_mean"]
FILLS = ["linear", "ffill", "hold", "zero", "none"]


def _rises(readings):
    previous = readings.shift()
    return (readings - previous).mask(previous - readings > 0.1 * previous.abs(), readings).fillna(0)


def _bearing(degrees):
    return np.round(degrees, 10) % 360


def _time_means(readings, times, bounds):
    """Cut the step function at every reading and cell edge, and weigh each piece by its length."""
    cuts = np.union1d(times, bounds)
    holder = times.searchsorted(cuts[:-1], "right") - 1
    pieces = pd.DataFrame({"cell": bounds.searchsorted(cuts[:-1], "right") - 1, "length": np.diff(cuts)})[holder >= 0]
    pieces["area"] = pieces["length"] * readings.to_numpy()[holder[holder >= 0]]
    totals = pieces.groupby("cell").sum()
    return totals["area"] / totals["length"]


def _aggregate(readings, times, bounds, agg):
    """`readings` is indexed by cell number, which is -1 before the grid."""
    if agg == "increase":
        return _rises(readings).groupby(level=0).sum()
    if agg == "time_mean":
        return _time_means(readings, times, bounds)
    if agg == "circular_mean":
        vectors = np.exp(1j * np.radians(readings)).groupby(level=0)
        means = vectors.sum() / vectors.size()
        return pd.Series(_bearing(np.angle(means, deg=True)), means.index).where(means.abs() > 1e-9)
    return readings.groupby(level=0).agg(agg)


def _interpolate(start, stop, count, agg):
    shares = np.arange(1, count + 1) / (count + 1)
    if agg != "circular_mean":
        return start + shares * (stop - start)
    turn = (stop - start + 180) % 360 - 180
    return np.nan if 180 - abs(turn) < 1e-9 else _bearing(start + shares * turn)


def _grid_column(values, times, bounds, agg, fill, edges, max_gap):
    """The cells between these edges, and which are empty. Times are in nanoseconds, in order."""
    times = times[np.isfinite(values)]
    readings = pd.Series(values[np.isfinite(values)], bounds.searchsorted(times, "right") - 1)
    numbers = pd.RangeIndex(len(bounds) - 1)
    empty = ~numbers.isin(readings.index)
    cells = _aggregate(readings, times, bounds, agg).reindex(numbers).mask(empty).to_numpy(float, copy=True)
    if agg == "count":
        return np.nan_to_num(cells), empty

    holds = fill == "hold" or (agg, fill) in [("increase", "ffill"), ("time_mean", "linear")]
    shares = (agg, fill) == ("increase", "linear")
    for start, stop in np.flatnonzero(np.diff(empty, prepend=False, append=False)).reshape(-1, 2):
        earlier = times.searchsorted(bounds[start])  # how many readings precede the gap
        leading = start == 0
        trailing = stop == len(cells)
        length = stop - start
        if leading and earlier and (holds or shares):
            length += (bounds[0] - 1 - times[earlier - 1]) // np.diff(bounds[:3]).max()
        if max_gap is not None and length > max_gap:
            continue
        if fill == "zero":
            cells[start:stop] = 0
        elif holds and earlier and (fill != "linear" or earlier < len(readings)):
            last = readings.iloc[earlier - 1]
            cells[start:stop] = {"increase": 0, "circular_mean": last % 360}.get(agg, last)
        elif shares and earlier and not trailing:
            rise = _rises(readings.iloc[earlier - 1 : earlier + 1]).iloc[1]
            cells[start:stop] = rise / (stop - start + 1)
            cells[stop] -= cells[start:stop].sum()
        elif fill == "linear" and not leading and not trailing:
            cells[start:stop] = _interpolate(cells[start - 1], cells[stop], length, agg)
        elif fill == "ffill" and not leading:
            cells[start:stop] = cells[start - 1]
        elif edges == "nearest" and leading != trailing:
            cells[start:stop] = 0 if agg == "increase" else cells[stop if leading else start - 1]
    return cells, empty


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

    def label(times, nearest):
        if step == "MS":
            return times.dt.tz_localize(None).dt.to_period("M").dt.start_time.dt.tz_localize("UTC")
        return (times + pd.Timedelta(step) / 2 if nearest else times).dt.floor(step)

    results = []
    for name, rows in frame.groupby("id", sort=False):
        rows = rows.sort_values("timestamp", kind="stable").reset_index(drop=True)
        labels = label(rows["timestamp"], nearest)
        first = labels.min() if start is None else label(pd.Series([start]), False)[0]
        last = labels.max() if end is None else label(pd.Series([end - pd.Timedelta(1)]), False)[0]
        grid = pd.date_range(first, last, freq=step, unit="ns")
        bounds = pd.date_range(first, periods=len(grid) + 1, freq=step, unit="ns").asi8
        if nearest:
            bounds = bounds - pd.Timedelta(step).value // 2
        times = pd.DatetimeIndex(rows["timestamp"]).as_unit("ns").asi8
        columns = {"id": name}
        for column in rows.columns.drop(["id", "timestamp"]):
            cells, empty = _grid_column(rows[column].to_numpy(float), times, bounds, agg, fill, edges, max_gap)
            columns[column] = pd.Series(cells, grid)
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
