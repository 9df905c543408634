"""The detector's reasons and events, the same on every route."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from evenstep import Client, transform
from tests.support.calls import START_S

CELLS = 1500
TIMES = START_S + 60 * np.arange(CELLS)
VALUES = np.random.default_rng(0).normal(size=CELLS)
VALUES[900] += 40
VALUES[1100:1130] = np.nan
VALUES[-4:] -= 40
TABLE = pa.table(
    {"unit": ["pump"] * CELLS, "when": pa.array(TIMES * 1000, pa.timestamp("ms", "Asia/Tokyo")), "value": VALUES}
)
OPTIONS = {"silence": "10min", "min_change": 10, "threshold": 2}


def cells(column):
    return [time and (int(time.timestamp()) - START_S) // 60 for time in column.to_pylist()]


def test_each_fault_is_one_event(device):
    events = transform(TABLE, "anomaly", only="events", device=device, **OPTIONS)
    assert (cells(events["timestamp"]), cells(events["end"])) == ([900, 1109, 1496], [901, 1130, None])
    assert events["reason"].to_pylist()[:2] == ["spike", "silent"]
    rows = transform(TABLE, "anomaly", explain=True, device=device, **OPTIONS)
    assert rows["value_reason"].is_valid().equals(rows["value_anomaly"])
    assert rows["value_score"][900] == events["score"][0]
    assert rows["value"][900].as_py() > rows["value_upper"][900].as_py() > rows["value_lower"][900].as_py()
    for tail in (1, 4, 380, 391, 600):
        recent = transform(TABLE, "anomaly", only="events", tail=tail, device=device, **OPTIONS)
        assert recent.equals(events.filter([cell >= CELLS - tail for cell in cells(events["timestamp"])]))


@pytest.mark.parametrize("schema", ["standard", "input"])
@pytest.mark.parametrize("asked", [{"explain": True}, {"only": "events"}, {"only": "events", "threshold": 1e9}])
def test_the_client_gives_what_transform_does(service, device, asked, schema):
    options = OPTIONS | asked | {"schema": schema}
    expected = transform(TABLE, "anomaly", device=device, **options)
    with Client(service.url) as client:
        assert client.run("anomaly", TABLE, **options).equals(expected)
        assert client.run("anomaly", pl.from_arrow(TABLE), **options).equals(pl.from_arrow(expected))
        pd.testing.assert_frame_equal(client.run("anomaly", TABLE.to_pandas(), **options), expected.to_pandas())
    if "only" in asked:
        assert expected["end"].type == expected.schema.types[1]


def test_events_on_the_inference_protocol(service):
    triton = pytest.importorskip("tritonclient.http")
    inputs = [
        triton.InferInput("timestamps", [CELLS], "INT64").set_data_from_numpy(TIMES),
        triton.InferInput("values", [CELLS], "FP64").set_data_from_numpy(VALUES),
    ]
    with triton.InferenceServerClient(f"127.0.0.1:{service.port}") as client:
        result = client.infer("anomaly", inputs, parameters=OPTIONS | {"only": "events"})
    assert result.as_numpy("reason").tolist()[:2] == [b"spike", b"silent"]
    assert result.as_numpy("end").tolist() == [TIMES[901], TIMES[1130], -(2**63)]


@pytest.mark.gpu
@pytest.mark.parametrize("asked", [{"explain": True}, {"only": "events"}])
def test_a_cudf_frame_gets_reasons_too(asked):
    cudf = pytest.importorskip("cudf")
    result = transform(cudf.DataFrame.from_arrow(TABLE), "anomaly", **OPTIONS | asked).to_arrow()
    expected = transform(TABLE, "anomaly", **OPTIONS | asked)
    name = "reason" if "only" in asked else "value_reason"
    assert (result.column_names, result[name].to_pylist()) == (expected.column_names, expected[name].to_pylist())
