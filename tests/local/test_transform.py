import multiprocessing
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from evenstep import transform
from evenstep.errors import InvalidInputError, SetupError, SkippedSeriesWarning
from loadtest.support.workload import reference_workload
from tests.support.reference import assert_same, preprocess, ragged_frame

TIMES = pd.to_datetime(["2025-01-01", "2025-01-03"])


@pytest.mark.parametrize("convert", [pd.DataFrame, pl.from_pandas, pa.Table.from_pandas])
def test_a_table_comes_back_as_the_kind_it_was(convert):
    frame = ragged_frame(0)
    given = convert(frame)
    result = transform(given, step="1min", features=["zscore"])
    assert type(result) is type(given)
    assert_same(
        result if convert is pd.DataFrame else result.to_pandas(), preprocess(frame, "1min", features=["zscore"])
    )


@pytest.mark.parametrize(
    "frame",
    [
        pd.DataFrame({"x": [1, 3]}, index=TIMES),
        pd.DataFrame({"x": [1, 3]}, index=TIMES.to_period("D")),
        pd.DataFrame({"site": "a", "when": TIMES, "x": [1, 3]}).set_index(["site", "when"]),
        pd.DataFrame({"date": TIMES.date, "x": pd.array([1, 3], "Int64")}, index=[7, 5]),
        pd.DataFrame({"id": pd.Categorical(["a"] * 3), "ds": [*TIMES, TIMES[0]], "x": [1, 3.0, "unknown"]}),
    ],
)
def test_pandas_frames_as_people_hold_them(frame):
    result = transform(frame, step="1d")
    assert (list(result.columns[2:]), result["x"].tolist()) == (["x", "x_imputed"], [1, 2, 3])


def test_a_boolean_among_objects_is_not_taken_for_a_number():
    with pytest.raises(ValueError, match="row 2: true"):
        transform(pd.DataFrame({"ds": TIMES, "x": [1.5, True]}))


def test_bad_input_raises_or_warns():
    frame = pd.DataFrame({"id": ["a", "b"], "ds": TIMES, "x": [1, "oops"]})
    with pytest.raises(ValueError, match="series 'b', row 2"):
        transform(frame)
    with pytest.warns(SkippedSeriesWarning, match="oops"):
        assert transform(frame, on_error="skip")["id"].tolist() == ["a"]


def test_training_data_stops_before_the_model(tmp_path):
    (tmp_path / "c.toml").write_text(
        '[pipelines.p]\nstep = "1d"\ntail = 1\nmodel = { kind = "outliers", threshold = 1 }'
    )
    result = transform(pd.DataFrame({"ds": TIMES, "x": [1, 3]}), "p", config=tmp_path / "c.toml", model=False)
    assert (list(result.columns[2:]), len(result)) == (["x", "x_imputed"], 3)


def checksum(ids):
    return transform(reference_workload(ids), step="1min", features="zscore")["value_zscore"].to_numpy().tobytes()


def test_calls_from_many_threads_agree():
    sizes = [600, 1, 30, 600] * 2
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(checksum, sizes)) == list(map(checksum, sizes))


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_can_use_it_after_its_parent_has():
    expected = checksum(600)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async(checksum, [600]).get(60) == expected


def test_a_series_and_a_record_batch():
    assert transform(pd.Series([1, 3], TIMES), step="1d")["value"].tolist() == [1, 2, 3]
    assert transform(pd.Series([1, 3], TIMES.date, name="x"), step="1d")["x"].tolist() == [1, 2, 3]
    result = transform(pa.record_batch({"ds": TIMES, "x": [1, 3]}), step="1d")
    assert (type(result), result["x"].to_pylist()) == (pa.RecordBatch, [1, 2, 3])


def test_polars_types_that_arrow_lacks():
    wide = {"id": [2**100] * 2, "time": [1_736_157_600, 1_736_157_660], "x": [1, 2**126 + 2**126 - 1]}
    result = transform(pl.DataFrame(wide, dict.fromkeys(wide, pl.Int128)))
    assert (result["id"].to_list(), result["x"].to_list()) == ([str(2**100)] * 2, [1, 2.0**127])
    objects = pl.DataFrame({"id": pl.Series([Path("a"), Path("b")], dtype=pl.Object), "ds": TIMES, "x": [1, 3]})
    assert transform(objects)["id"].to_list() == ["a", "b"]


@pytest.mark.parametrize(
    ("frame", "code", "words"),
    [
        (pd.DataFrame([[TIMES[0], 1, 2]], columns=["ds", "x", "x"]), "duplicate_column", "'x'"),
        (pa.table([TIMES, [1, 2], [3, 4]], ["ds", "x", "x"]), "duplicate_column", "'x'"),
        (pl.Series([1, 3]), "invalid_input", "Series"),
        ([1, 3], "invalid_input", "list"),
        (pd.Series([1, 3]), "missing_column", "time_column"),
        (pd.DataFrame(), "no_readings", "no readings"),
    ],
)
def test_what_is_no_table_gets_our_own_error(frame, code, words):
    with pytest.raises(InvalidInputError, match=words) as caught:
        transform(frame)
    assert caught.value.code == code


@pytest.mark.parametrize("convert", [pd.DataFrame, pl.from_pandas, pa.Table.from_pandas])
@pytest.mark.parametrize("pipeline", ["preprocess", "anomaly", "forecast"])
@pytest.mark.parametrize("schema", ["standard", "input"])
def test_an_empty_frame_gives_the_empty_table_with_its_columns(convert, pipeline, schema):
    frame = pd.DataFrame({"site": "a", "when": TIMES.tz_localize("Asia/Tokyo"), "x": [1, 3], "note": "b"})
    full, empty = (pa.table(transform(convert(rows), pipeline, schema=schema)) for rows in (frame, frame[:0]))
    assert (len(empty), empty.column_names, empty.schema.types[1:]) == (0, full.column_names, full.schema.types[1:])


def test_an_empty_frame_with_no_types():
    assert list(transform(pd.DataFrame(columns=["id", "ds", "y"])).columns) == ["id", "timestamp", "y", "y_imputed"]


@pytest.mark.parametrize(
    ("pipeline", "model", "code"),
    [
        *(("forecast", model, "invalid_option") for model in ("", None, 1, ["a"])),
        ("anomaly", "amazon/chronos-bolt-tiny", "inapplicable_option"),
    ],
)
def test_a_model_is_never_ignored(pipeline, model, code):
    with pytest.raises(InvalidInputError) as caught:
        transform(pd.DataFrame({"ds": TIMES, "x": [1, 3]}), pipeline, model=model)
    assert (caught.value.code, caught.value.option) == (code, "model")


def test_a_chronos_model_by_name_is_the_one_that_a_config_gives(tmp_path):
    from tests.models.chronos_checkpoints import small_chronos_2  # skips without the chronos extra

    small_chronos_2(tmp_path / "tiny")
    (tmp_path / "c.toml").write_text("[pipelines.p]\nmodel = { kind = 'chronos', name = 'tiny' }")
    frame = pd.DataFrame({"ds": pd.date_range("2025-01-01", periods=20), "x": range(20)})
    result = transform(frame, "forecast", model=tmp_path / "tiny", horizon=3)
    pd.testing.assert_frame_equal(result, transform(frame, "p", config=tmp_path / "c.toml", horizon=3))
    assert not result.equals(transform(frame, "forecast", horizon=3))


def test_a_folder_that_holds_no_model_is_refused(tmp_path):
    with pytest.raises(SetupError):
        transform(pd.DataFrame({"ds": TIMES, "x": [1, 3]}), "forecast", model=tmp_path)
