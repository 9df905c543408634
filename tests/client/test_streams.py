"""`Client.stream`, on a service whose body limit makes it cut most frames."""

import time
from itertools import count

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from evenstep import AsyncClient, Client, transform
from evenstep.errors import ConflictError, InvalidInputError, SkippedSeriesWarning, UnknownStreamError
from loadtest.support.service import Service

_numbers = count()


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    settings = {"device": "cpu", "front_ends": 1, "max_body_bytes": 16_000, "data_dir": tmp_path_factory.mktemp("data")}
    with Service(**settings) as service, Client(service.url, trust_env=False) as connected:
        yield connected


@pytest.fixture
def name():
    return f"stream-{next(_numbers)}"


def readings(rows_by_id, every="20s"):
    """Each time comes twice, so that a cut between the two would lose a reading."""
    generator = np.random.default_rng(1)
    frames = []
    for sensor, rows in rows_by_id.items():
        times = pd.date_range("2025-01-01", periods=rows // 2, freq=every).repeat(2)
        frames.append(pd.DataFrame({"sensor": sensor, "when": times, "heat": generator.normal(20, 1, rows)}))
    return pd.concat(frames, ignore_index=True)


def test_a_stream_is_created_opened_and_deleted(client, name):
    with pytest.raises(UnknownStreamError):
        client.stream(name)
    client.stream(name, step="1min", threshold=2)
    client.stream(name, step="60s", threshold=2.0, tz=None)
    with pytest.raises(ConflictError):
        client.stream(name, step="5min")
    stream = client.stream(name)
    stream.append(readings({"a": 2, "b/ &,": 2, "c": 2, "d": 2}))
    stream.delete_series(["a", "b/ &,"])
    assert [series["id"] for series in stream.series()] == ["c", "d"]
    assert [series["id"] for series in stream.series("d")] == ["d"]
    for nothing in ([], None):
        with pytest.raises(InvalidInputError, match="empty"):
            stream.delete_series(nothing)
    assert stream.info()["series"] == 2
    stream.delete()
    with pytest.raises(UnknownStreamError):
        stream.info()
    with pytest.raises(InvalidInputError, match="name"):
        client.stream("..")


@pytest.mark.parametrize("options", [{}, {"tail": 400}, {"schema": "input", "explain": True}])
def test_a_frame_that_is_cut_gives_the_rows_of_one_request(client, name, options):
    frame = readings({"short": 10, "long": 3000, **{f"other {number}": 200 for number in range(8)}})
    stream = client.stream(name, step="1min", agg="sum")
    rows = stream.append(frame, close=True, **options)
    pd.testing.assert_frame_equal(rows, transform(frame, "anomaly", step="1min", agg="sum", fill="ffill", **options))
    assert (stream.late_readings, stream.repeated_readings) == (0, 0)
    assert len(stream.append(frame)) == 0
    assert (stream.late_readings, stream.repeated_readings) == (0, len(frame))


def test_the_streams_options_say_how_a_frame_is_read(client, name):
    options = {
        "id_column": "tag",
        "value_columns": "level",
        "tz": "Europe/Oslo",
        "dayfirst": True,
        "missing_values": -1,
    }
    client.stream(name, pipeline="preprocess", step="1d", **options)
    frame = pl.DataFrame({"tag": [7, 7], "day": ["01/02/2025", "02/02/2025"], "level": [3.0, -1.0], "other": [1, 2]})
    rows = client.stream(name).append(frame, close=True)
    assert rows.equals(transform(frame, step="1d", fill="ffill", **options))


def test_run_and_events_give_the_kind_of_frame_that_was_appended(client, name):
    frame = readings({"a": 800, "b": 800}, every="1min")
    frame.loc[700, "heat"] = 200
    stream = client.stream(name, step="1min", silence="off")
    stream.append(frame, close=True)
    assert stream.events()[["id", "column", "reason"]].to_numpy().tolist() == [["a", "heat", "spike"]]
    assert len(stream.events(id="b")) == len(stream.events(open=True)) == 0
    forecast = stream.run("forecast", id=["b"], horizon=3)
    pd.testing.assert_frame_equal(forecast, transform(frame[frame.sensor == "b"], "forecast", step="1min", horizon=3))
    assert isinstance(client.stream(name).events(), pa.Table)
    assert isinstance(stream.events(library="polars"), pl.DataFrame)


def test_a_refused_series_is_a_warning_unless_it_is_the_only_one(client, name):
    stream = client.stream(name, pipeline="preprocess", step="1min")
    frame = pa.table(
        {"id": ["good", "early"], "time": [int(time.time()), int(time.time()) + 3600], "value": [1.0, 2.0]}
    )
    with pytest.raises(InvalidInputError, match="early"):
        stream.append(frame, on_error="fail")
    with pytest.warns(SkippedSeriesWarning) as caught:
        assert stream.append(frame, close=True)["id"].to_pylist() == ["good"]
    assert {series: error.code for series, error in caught[0].message.errors.items()} == {"early": "future_time"}
    with pytest.raises(InvalidInputError, match="early"):
        stream.append(frame[1:])


async def test_the_async_client_has_the_same_calls(client, name):
    frame = readings({"a": 12, "b": 12})
    async with AsyncClient(str(client.remote.url), trust_env=False) as connected:
        stream = await connected.stream(name, step="1min")
        assert len(await stream.append(frame, close=True)) == 4
        assert len(await stream.run("preprocess", id="a")) == 2
        assert len(await stream.events()) == 0
        await stream.delete_series("a")
        assert len(await stream.series()) == (await stream.info())["series"] == 1
        await stream.delete()
    with pytest.raises(UnknownStreamError):
        client.stream(name)
