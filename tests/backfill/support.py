import numpy as np
import pandas as pd

import evenstep

PIPELINES = [
    ("preprocess", {}),
    ("preprocess", {"step": "1h", "agg": "last", "features": "lag:3,rolling_mean:12,zscore,calendar"}),
    ("preprocess", {"step": "15min", "agg": "first", "fill": "none", "tz": "Europe/Berlin", "tail": 300}),
    ("preprocess", {"step": "1d", "agg": "increase", "start": "2025-03-25", "end": "2025-04-04", "schema": "input"}),
    ("outliers", {"only": "anomalies"}),
    ("anomaly", {"explain": True, "since": "2025-04-01"}),
    ("anomaly", {"only": "events", "schema": "input", "silence": "45min"}),
    ("forecast", {"horizon": 5, "step": "1h"}),
    ("forecast", {"horizon": 4, "step": "1h", "backtest": 3}),
    ("forecast", {"horizon": 4, "step": "1h", "backtest": 3, "only": "scores", "schema": "input"}),
]


def flags(pipeline, options):
    return ["--pipeline", pipeline, *(f"--{name.replace('_', '-')}={value}" for name, value in options.items())]


def in_parts(frame, count):
    return [frame.iloc[rows] for rows in np.array_split(np.arange(len(frame)), count)]


def write_files(folder, frame, count, suffix=".parquet"):
    folder.mkdir(exist_ok=True)
    for number, part in enumerate(in_parts(frame, count)):
        path = folder / f"day-{number}{suffix}"
        part.to_parquet(path, index=False) if suffix == ".parquet" else part.to_csv(path, index=False)
    return folder


def assert_same_series(got, expected):
    """The series may come in any order, but not their rows."""
    got, expected = (each.sort_values(each.columns[0], kind="stable", ignore_index=True) for each in (got, expected))
    pd.testing.assert_frame_equal(got, expected, check_exact=True)


def assert_as_one_transform(lazy, pipeline="preprocess", frame=None, **options):
    expected = evenstep.transform(lazy.compute() if frame is None else frame, pipeline, **options)
    result = evenstep.transform(lazy, pipeline, **options)
    got = result.compute()
    assert_same_series(got, expected)
    assert list(map(str, result.dtypes)) == list(map(str, got.dtypes))
    return got
