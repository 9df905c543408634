"""Public files, unedited, over HTTP. These skip where the files are absent."""

import json

import pandas as pd
import pyarrow as pa
import pytest

from evenstep.formats.media import Media
from tests.support.calls import PUBLIC, flatten, public_file
from tests.support.reference import assert_same, preprocess

CASE_FILES = [PUBLIC / "cases.jsonl", PUBLIC / "real_file_cases.jsonl"]
CASES = [json.loads(line) for path in CASE_FILES if path.exists() for line in path.read_text("utf-8").splitlines()]


@pytest.mark.parametrize(
    ("name", "id_column", "time_column", "step"),
    [
        ("birmingham_parking.csv", "SystemCodeNumber", "LastUpdated", "30min"),
        ("nyc_airport_weather_2013.csv", "origin", "time_hour", "1h"),
        ("co2_monthly.csv", None, "Date", "MS"),
        ("pjm_load.csv", "unique_id", "ds", "1h"),
    ],
)
def test_a_file_gives_pandas_answer_with_no_options(service, device, name, id_column, time_column, step):
    path, headers = public_file(f"data/{name}"), {"Content-Type": Media.CSV, "Accept": Media.ARROW}
    reply = service.client.post("/v1/pipelines/preprocess", content=path.read_bytes(), headers=headers)
    assert reply.headers["x-device"] == device
    frame = pd.read_csv(path).rename(columns={id_column: "id", time_column: "timestamp"})
    frame = frame.assign(id=frame.get("id", "0"), timestamp=pd.to_datetime(frame["timestamp"], utc=True))
    assert_same(pa.ipc.open_stream(reply.content).read_pandas(), preprocess(frame, step))


@pytest.mark.parametrize(
    "case",
    CASES,
    ids=lambda case: case["name"],
)
def test_known_mistakes(service, case):
    url, expected = f"/v1/pipelines/{case['pipeline']}?{case['query']}", case["expect"]
    reply = service.client.post(url, content=case["body"], headers={"Content-Type": case["content_type"]})
    assert reply.status_code == expected["status"]
    assert [word for word in expected.get("mentions", []) if word not in reply.json()["detail"]] == []
    if "series" in expected:
        actual = flatten(reply.json())
        assert list(actual) == list(expected["series"])
        for name, columns in expected["series"].items():
            assert {column: actual[name][column] for column in columns} == {
                c: pytest.approx(v) for c, v in columns.items()
            }
