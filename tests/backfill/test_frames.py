import time
import warnings

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow.dataset as ds
import pytest
from polars.testing import assert_frame_equal

import evenstep
from evenstep.errors import InvalidInputError, SetupError, SkippedSeriesWarning
from evenstep.local import dask_frames
from tests.backfill.support import PIPELINES, assert_as_one_transform, assert_same_series, write_files


def lazily(*frames):
    return dd.from_map(lambda frame: frame, frames, meta=frames[0].iloc[:0])


def frame(ids, times, values, names=("id", "timestamp", "x")):
    return pd.DataFrame(dict(zip(names, (ids, times, values), strict=True)))


def refuse_to_compute(*_, **__):
    raise AssertionError("something was computed")


@pytest.mark.parametrize(("pipeline", "options"), PIPELINES)
def test_the_result_is_that_of_one_transform(history, pipeline, options):
    assert len(assert_as_one_transform(dd.from_pandas(history, npartitions=5), pipeline, **options))


@pytest.mark.parametrize("options", [{}, {"schema": "input", "step": "1h"}])
def test_nothing_is_computed_for_a_frame_of_plain_types(history, options):
    lazy = dd.from_pandas(history.rename(columns={"id": "sensor", "timestamp": "when"}), npartitions=3)
    with dask.config.set(scheduler=refuse_to_compute):
        result = evenstep.transform(lazy, "anomaly", **options)
    assert "x_score" in result.columns


def test_options_are_checked_at_once(history):
    lazy = dd.from_pandas(history, npartitions=3)
    for options, code in (({"step": "soon"}, "invalid_option"), ({"columns": "y"}, "unknown_column")):
        with pytest.raises(InvalidInputError) as caught:
            evenstep.transform(lazy, **options)
        assert caught.value.code == code


def test_the_result_is_a_dask_frame_like_any_other(history):
    result = evenstep.transform(dd.from_pandas(history, npartitions=4), step="1h")
    expected = evenstep.transform(history, step="1h")
    assert len(result) == len(expected)
    assert result[result["id"] == "s7"]["x"].mean().compute() == pytest.approx(expected.query("id == 's7'")["x"].mean())
    parts = [result.partitions[number].compute() for number in range(4)]
    assert sum(part["id"].nunique() for part in parts) == 12
    assert_same_series(pd.concat(parts), expected)
    assert result.head(3, npartitions=-1).shape == (3, 4)


@pytest.mark.parametrize("method", ["disk", "tasks"])
def test_ties_of_time_go_by_the_order_of_partitions(method):
    parts = [frame(["a", "b"], pd.to_datetime(["2025-01-01"] * 2), [number, -number]) for number in range(40)]
    with dask.config.set({"dataframe.shuffle.method": method}):
        assert sorted(evenstep.transform(lazily(*parts), agg="last").compute()["x"]) == [-39, 39]


@pytest.mark.parametrize("text", [False, True])
def test_empty_partitions_are_fine(history, text):
    history = history.rename(columns={"id": "place"}).astype({"timestamp": str}) if text else history
    none = history.iloc[:0]
    assert_as_one_transform(lazily(none, history.iloc[:50], none, none, history.iloc[50:90], none, none))
    assert assert_as_one_transform(lazily(none, none)).empty


def test_the_order_of_day_and_month_comes_from_any_partition():
    parts = [frame([f"s{number}"] * 2, ["01/02/2025", "03/02/2025"], [1.0, 3.0]) for number in range(6)]
    got = assert_as_one_transform(lazily(*parts, frame(["z"], ["13/02/2025"], [5.0])), step="1d")
    assert got.query("id == 's4'")["timestamp"].dt.day.tolist() == [1, 2, 3]
    with pytest.raises(InvalidInputError, match="dayfirst"):
        evenstep.transform(lazily(*parts)).compute()


def test_now_is_read_once_when_transform_is_called():
    times = pd.Timestamp.now("UTC").floor("ms") - pd.to_timedelta([20] * 8, "ms")
    lazy = dd.from_pandas(frame(list("abcdefgh"), times, 1.0), npartitions=4)
    result = evenstep.transform(lazy, step="1ms", end="now", fill="ffill")
    called = pd.Timestamp.now("UTC")
    time.sleep(0.02)
    ends = result.compute().groupby("id")["timestamp"].max()
    assert ends.nunique() == 1
    assert ends.max() <= called


def test_an_error_gives_the_row_of_the_whole_frame_and_skipping_drops_the_whole_series(history):
    broken = history.astype({"x": str})
    broken.loc[5000, "x"] = "broken"
    lazy = dd.from_pandas(broken, npartitions=4)
    with pytest.raises(InvalidInputError) as caught:
        evenstep.transform(lazy).compute()
    assert (caught.value.code, caught.value.row, caught.value.series) == ("invalid_number", 5001, broken["id"][5000])

    with warnings.catch_warnings(record=True) as issued:
        warnings.simplefilter("always", SkippedSeriesWarning)
        got = assert_as_one_transform(lazy, on_error="skip")
    assert got["id"].nunique() == 11
    once, in_parts = (each.message.details for each in issued if each.category is SkippedSeriesWarning)
    assert in_parts == once


def test_a_blank_id_is_refused_even_alone_in_its_partition():
    days = pd.date_range("2025-01-01", periods=2)
    lazy = lazily(*(frame([name] * 2, days, 1.0) for name in ["a", "", "a", "a", "a", "a", "a"]))
    with pytest.raises(InvalidInputError) as caught:
        evenstep.transform(lazy).compute()
    assert (caught.value.code, caught.value.row) == ("invalid_id", 3)


@pytest.mark.parametrize(
    "change",
    [
        lambda rows: rows.assign(timestamp=rows["timestamp"].dt.tz_localize("Asia/Kolkata")),
        lambda rows: rows.assign(timestamp=rows["timestamp"].astype("M8[s]").astype("int64")),
        lambda rows: rows.assign(id=rows["id"].str[1:].astype("int32")),
        lambda rows: rows.astype({"id": "category"}),
        lambda rows: rows.assign(state=np.where(rows["x"] > 50, "on", "off"), note="checked"),
        lambda rows: rows.set_index("timestamp"),
        lambda rows: rows[rows["id"] == "s0"].drop(columns="id"),
        lambda rows: rows[rows["id"] == "s0"].set_index("timestamp")["x"],
    ],
)
@pytest.mark.parametrize("schema", ["standard", "input"])
def test_frames_of_each_kind(history, change, schema):
    changed = change(history.iloc[:2000].astype({"id": "string[pyarrow]"}))
    assert_as_one_transform(dd.from_pandas(changed, npartitions=3, sort=False), frame=changed, step="1d", schema=schema)


def test_categories_that_dask_does_not_know_come_back(history):
    lazy = dd.from_pandas(history, npartitions=3).astype({"id": "category"})
    got = evenstep.transform(lazy, step="1d", schema="input").compute()
    assert got["id"].dtype == "category"
    assert_same_series(got.astype({"id": str}), evenstep.transform(history, step="1d", schema="input"))


def test_dates_become_timestamps_in_every_partition_if_one_needs_that():
    sales = frame(["old"] * 3 + ["new"], pd.date_range("2025-01-01", periods=4).strftime("%Y-%m-%d"), 1.0)
    got = assert_as_one_transform(dd.from_pandas(sales, npartitions=4), "forecast", horizon=1, schema="input")
    assert sorted(got["timestamp"]) == ["2025-01-04T00:00:00", "2025-01-04T00:00:01"]


def test_series_that_only_rows_outside_the_sample_tell_apart_are_refused(monkeypatch):
    monkeypatch.setattr(dask_frames, "SAMPLE_FIELDS", 100)
    hours = pd.date_range("2025-01-01", periods=50, freq="h")
    parts = [frame("a", hours + pd.Timedelta(days=3 * day), 1.0).assign(metric="flow") for day in range(5)]
    parts[1] = pd.concat([parts[1], parts[1].assign(metric="pressure")])
    with pytest.raises(InvalidInputError, match="differ in column 'metric'"):
        evenstep.transform(lazily(*parts)).compute()


def test_a_configured_pipeline_runs_and_must_not_change_meanwhile(history, tmp_path):
    config = tmp_path / "pipelines.toml"
    config.write_text('[pipelines.mine]\nstep = "1h"\nderive = { y = "x * 2" }\nmodel = { kind = "outliers" }\n')
    lazy = dd.from_pandas(history, npartitions=3)
    assert "y_score" in assert_as_one_transform(lazy, "mine", config=config)
    assert "y_score" not in assert_as_one_transform(lazy, "mine", config=config, model=False)
    result = evenstep.transform(lazy, "mine", config=config)
    config.write_text('[pipelines.mine]\nstep = "2h"\n')
    with pytest.raises(SetupError, match="changed"):
        result.compute()


def test_a_lazy_frame_gives_one_and_a_dataset_a_table(history, tmp_path):
    folder = write_files(tmp_path / "in", history, 4)
    expected = evenstep.transform(pl.from_pandas(history), features="lag:1")
    assert_frame_equal(evenstep.transform(pl.scan_parquet(folder), features="lag:1").collect(), expected)
    assert_frame_equal(pl.from_arrow(evenstep.transform(ds.dataset(folder), features="lag:1")), expected)


def test_a_dataset_names_the_file_that_disagrees(history, tmp_path):
    folder = write_files(tmp_path / "in", history.astype({"x": int}), 3)
    for changed in (history.rename(columns={"x": "y"}), history):
        changed.to_parquet(folder / "day-1.parquet")
        with pytest.raises(InvalidInputError, match=r"day-1\.parquet: its columns") as caught:
            evenstep.transform(ds.dataset(folder))
        assert caught.value.code == "mismatched_files"


def test_a_dataset_may_be_partitioned_and_filtered(history, tmp_path):
    history.to_parquet(tmp_path / "in", partition_cols=["id"])
    dataset = ds.dataset(tmp_path / "in", partitioning="hive")
    assert_same_series(evenstep.transform(dataset).to_pandas(), evenstep.transform(history))
    one = evenstep.transform(dataset.filter(ds.field("id") == "s7")).to_pandas()
    pd.testing.assert_frame_equal(one, evenstep.transform(history.query("id == 's7'")))


@pytest.mark.parametrize("time", ["ts", "timestamp"])
def test_folders_of_dates_do_not_hide_the_readings_own_times(history, tmp_path, time):
    own = history.rename(columns={"timestamp": time}).sort_values(time, kind="stable")
    own.assign(date=own[time].dt.strftime("%F")).to_parquet(tmp_path / "in", partition_cols=["date"], index=False)
    dataset = ds.dataset(tmp_path / "in", partitioning="hive")
    assert_same_series(evenstep.transform(dataset).to_pandas(), evenstep.transform(own))
    for frame in (pl.scan_parquet(tmp_path / "in"), dd.read_parquet(tmp_path / "in")):  # these keep no sign of folders
        with pytest.raises(InvalidInputError, match="time_column"):
            evenstep.transform(frame)
    assert_as_one_transform(dd.read_parquet(tmp_path / "in"), frame=own, time_column=time)


def test_a_partition_whose_columns_differ_is_named(history):
    lazy = dd.from_map(lambda part: part, [history, history.assign(y=1)], meta=history.iloc[:0], enforce_metadata=False)
    with pytest.raises(InvalidInputError, match=r"partition 1: .* adds 'y'"):
        evenstep.transform(lazy).compute()
