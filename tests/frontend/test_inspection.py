"""`/v1/inspect` and `/v1/readings`."""

import io

import pandas as pd
import pytest

AS_CSV = {"Content-Type": "text/csv"}
EXPORT = """Meter;Day;Clock;Power;Note
north;30.01.2026;10:30;1.210,5;
south;30.01.2026;10:00;7;checked
north;30.01.2026;10:00;1.204,5;
north;30.01.2026;10:15;inf;
south;30.01.2026;11:00;8;
"""


def test_it_names_each_columns_role_and_describes_the_grid(service):
    found = service.client.post("/v1/inspect?tz=Europe/Berlin", content=EXPORT, headers=AS_CSV).json()
    assert found.pop("columns")[0] == {"name": "Meter", "head": ["north", "south", "north", "north", "south"]}
    assert found == {
        "is_table": True,
        "id_column": ["Meter"],
        "time_column": ["Day", "Clock"],
        "value_columns": ["Power"],
        "ignored_columns": ["Note"],
        "covariates": [],
        "rows": 5,
        "series": 2,
        "first": "2026-01-30T09:00:00Z",
        "last": "2026-01-30T10:00:00Z",
        "tz": "Europe/Berlin",
        "steps": {"15min": 1, "1h": 1},
        "cells": 5,
        "skipped_series": 0,
        "errors": [],
        "refusal": None,
    }


def test_a_back_tests_grid_is_that_of_the_whole_series(service):
    body = {"timestamps": list(range(0, 600, 60)), "values": list(range(10))}
    found = service.client.post("/v1/inspect?pipeline=forecast&backtest=3&horizon=2", json=body).json()
    assert (found["is_table"], found["cells"], found["steps"]) == (False, 10, {"1min": 1})


@pytest.mark.parametrize("query", ["time_column=Note", "id_column=Metre", "step=1ms", "columns=other"])
def test_a_refusal_is_the_pipelines_own_and_comes_with_the_columns(service, query):
    problem = service.client.post(f"/v1/pipelines/preprocess?{query}", content=EXPORT, headers=AS_CSV).json()
    found = service.client.post(f"/v1/inspect?{query}", content=EXPORT, headers=AS_CSV).json()
    assert found["refusal"] == {name: value for name, value in problem.items() if name not in ("type", "title")}
    assert [column["name"] for column in found["columns"]] == ["Meter", "Day", "Clock", "Power", "Note"]


def test_the_readings_come_grouped_and_sorted_in_any_format(service):
    headers = AS_CSV | {"Accept": "text/csv"}
    assert service.client.post("/v1/readings?tz=Europe/Berlin", content=EXPORT, headers=headers).text.splitlines() == [
        "id,timestamp,Power",
        "north,2026-01-30T09:00:00Z,1204.5",
        "north,2026-01-30T09:15:00Z,",
        "north,2026-01-30T09:30:00Z,1210.5",
        "south,2026-01-30T09:00:00Z,7",
        "south,2026-01-30T10:00:00Z,8",
    ]
    frame = pd.DataFrame({"id": [str(row // 2) for row in range(10_000)], "value": 0.5})
    frame.insert(1, "timestamp", pd.to_datetime(frame.index % 2, unit="s", utc=True).as_unit("ns"))
    parquet = dict.fromkeys(("Content-Type", "Accept"), "application/vnd.apache.parquet")
    reply = service.client.post("/v1/readings", content=frame.to_parquet(), headers=parquet)
    assert pd.read_parquet(io.BytesIO(reply.content)).values.tolist() == frame.values.tolist()


@pytest.mark.parametrize("path", ["/v1/inspect", "/v1/readings"])
def test_bad_requests_are_refused_and_no_pipeline_counts_any(service, path):
    before = service.metrics()("requests_total")
    assert service.client.get(path).headers["allow"] == "POST"
    assert service.client.post(f"{path}?pipeline=none", json={}).json()["code"] == "unknown_pipeline"
    assert service.client.post(f"{path}?stpe=1h", json={}).json()["code"] == "unknown_option"
    assert service.client.post(path, content="a", headers={"Content-Type": "image/png"}).status_code == 415
    skipped = service.client.post(f"{path}?on_error=skip", content=EXPORT.replace("7", "x"), headers=AS_CSV).json()
    assert [(error["id"], error["code"]) for error in skipped["errors"]] == [("south", "invalid_number")]
    assert service.metrics()("requests_total") == before
