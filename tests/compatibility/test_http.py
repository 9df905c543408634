import gzip
import json
import re

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.compatibility import from_every_release

PATH = "/v1/pipelines/preprocess?step=1min"
TIMES = [1_770_000_000, 1_770_000_120]
SERIES = {"id": "a", "timestamps": TIMES, "values": [1, 5]}
ROWS = [{"id": "a", "time": TIMES[0], "value": 1}, {"id": "a", "time": TIMES[1], "value": 5}]
PROMETHEUS = [{"metric": {"__name__": "a"}, "values": [[TIMES[0], "1"], [TIMES[1], "5"]]}]
CSV = f"id,time,value\na,{TIMES[0]},1\na,{TIMES[1]},5\n".encode()
JSON = "application/json"
ARROW = "application/vnd.apache.arrow.stream"
PARQUET = "application/vnd.apache.parquet"


def binary_body(media):
    table = pa.Table.from_pylist(ROWS)
    sink = pa.BufferOutputStream()
    with (pa.ipc.new_stream if media == ARROW else pq.ParquetWriter)(sink, table.schema) as writer:
        writer.write_table(table)
    return sink.getvalue().to_pybytes()


@pytest.mark.parametrize(("path", "keys"), from_every_release("routes"))
def test_routes_that_need_a_key(configured, path, keys):
    reply = configured.client.get(path)
    assert reply.status_code == 200
    assert [key for key in keys if key not in reply.json()] == []
    assert configured.client.get(path, headers={"Authorization": ""}).status_code == 401


@pytest.mark.parametrize("path", from_every_release("open_routes"))
def test_open_routes(configured, path):
    assert configured.client.get(path, headers={"Authorization": ""}).status_code == 200


def test_info_and_the_listing(configured):
    info = configured.client.get("/v1/info").json()
    assert info["worker"]["pid"] in [child.pid for child in configured.children()]
    limits = {"max_body_bytes": 10**6, "max_cells": 5 * 10**6, "max_series_cells": 2 * 10**6, "max_batch_size": 77}
    assert {name: info["limits"][name] for name in limits} == limits
    listed = {each["name"]: each for each in configured.client.get("/v1/pipelines").json()["pipelines"]}
    assert listed["by_column"]["description"] == "Every table by column, and every function."
    assert listed["by_column"]["options"]["step"]["fixed"] == "1min"


@pytest.mark.parametrize(
    ("media", "encoding", "body"),
    [
        (JSON, "identity", json.dumps(SERIES)),
        (JSON, "identity", json.dumps(SERIES | {"values": {"value": [1, 5]}})),
        (JSON, "identity", json.dumps({"series": [SERIES]})),
        (JSON, "identity", json.dumps(ROWS)),
        (JSON, "identity", json.dumps(PROMETHEUS)),
        (JSON, "identity", json.dumps({"status": "success", "data": {"resultType": "matrix", "result": PROMETHEUS}})),
        ("application/x-ndjson", "identity", "\n".join(map(json.dumps, ROWS))),
        ("text/csv; charset=windows-1252", "identity", CSV),
        ("text/csv", "gzip", gzip.compress(CSV)),
        ("text/csv", "zstd", pa.compress(CSV, "zstd", asbytes=True)),
        (ARROW, "identity", binary_body(ARROW)),
        (PARQUET, "identity", binary_body(PARQUET)),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 40 else "body",
)
def test_bodies(configured, media, encoding, body):
    reply = configured.client.post(PATH, content=body, headers={"Content-Type": media, "Content-Encoding": encoding})
    times = ["2026-02-02T02:40:00Z", "2026-02-02T02:41:00Z", "2026-02-02T02:42:00Z"]
    columns = {"value": [1, 3, 5], "value_imputed": [False, True, False]}
    assert reply.json() == {"series": [{"id": "a", "step": "1min", "timestamps": times, "columns": columns}]}


@pytest.mark.parametrize(
    ("time_format", "time"), [("iso", "2026-02-02T02:42:00Z"), ("epoch_s", TIMES[1]), ("epoch_ms", 1000 * TIMES[1])]
)
def test_time_formats(configured, time_format, time):
    path = f"{PATH}&tail=1&time_format={time_format}"
    assert configured.client.post(path, json=SERIES).json()["series"][0]["timestamps"] == [time]
    reply = configured.client.post(path, json=SERIES, headers={"Accept": "text/csv"})
    assert reply.text.splitlines() == ["id,timestamp,value,value_imputed", f"a,{time},5,false"]


@pytest.mark.parametrize("accept", [JSON, ARROW, PARQUET])
def test_reply_headers_and_skipped_series(configured, accept):
    body = {"series": [SERIES, SERIES | {"id": "b", "values": [1, "broken"]}]}
    reply = configured.client.post(f"{PATH}&on_error=skip", json=body, headers={"Accept": accept, "X-Request-ID": "r1"})
    assert [name for name in from_every_release("reply_headers") if name not in reply.headers] == []
    expected = {
        "Content-Type": accept,
        "X-Batch-Size": "1",
        "X-Device": "cpu",
        "X-Skipped-Series": "1",
        "X-Request-ID": "r1",
    }
    assert {name: reply.headers[name] for name in expected} == expected
    assert set(re.findall(r"(\w+);dur=\d", reply.headers["Server-Timing"])) >= {"decode", "queue", "compute"}
    if accept == JSON:
        (error,) = reply.json()["errors"]
    else:
        source = pa.BufferReader(reply.content)
        schema = pa.ipc.open_stream(source).schema if accept == ARROW else pq.read_table(source).schema
        (error,) = json.loads(schema.metadata[b"errors"])
    assert error["id"] == "b"
    assert "broken" in error["detail"]


@pytest.mark.parametrize(
    ("status", "method", "path", "headers", "body"),
    [
        (400, "POST", PATH, {}, "{"),
        (401, "POST", PATH, {"Authorization": "Bearer wrong"}, ""),
        (404, "POST", "/v1/pipelines/absent", {}, ""),
        (404, "GET", "/absent", {}, ""),
        (405, "PUT", PATH, {}, ""),
        (413, "POST", PATH, {"Content-Encoding": "gzip"}, gzip.compress(b" " * 2_000_000)),
        (415, "POST", PATH, {"Content-Type": "image/png"}, "x"),
        (422, "POST", f"{PATH}&horizon=3", {}, json.dumps(SERIES)),
    ],
    ids=lambda value: value if isinstance(value, int) else "",
)
def test_problem_documents(configured, status, method, path, headers, body):
    reply = configured.client.request(method, path, content=body, headers={"Content-Type": JSON} | headers)
    assert (reply.status_code, reply.headers["Content-Type"]) == (status, "application/problem+json")
    assert reply.json().keys() >= {"type", "title", "status", "detail"}
    assert reply.json()["status"] == status


@pytest.mark.parametrize("model", ["preprocess", "preprocess/versions/1"])
def test_the_inference_protocol(configured, model):
    inputs = [
        {"name": "timestamps", "datatype": "INT64", "shape": [2], "data": TIMES},
        {"name": "values", "datatype": "FP64", "shape": [2], "data": [1, 5]},
        {"name": "offsets", "datatype": "INT64", "shape": [2], "data": [0, 2]},
    ]
    parameters = {"step": "1min", "priority": 2, "timeout": 50_000_000, "sequence_id": 1, "binary_data_output": False}
    reply = configured.client.post(f"/v2/models/{model}/infer", json={"inputs": inputs, "parameters": parameters})
    assert {each["name"]: (each["datatype"], each["data"]) for each in reply.json()["outputs"]} == {
        "timestamps": ("INT64", [TIMES[0], TIMES[0] + 60, TIMES[1]]),
        "offsets": ("INT64", [0, 3]),
        "value": ("FP64", [1, 3, 5]),
        "value_imputed": ("BOOL", [False, True, False]),
    }
    refused = configured.client.post(f"/v2/models/{model}/infer", json={"inputs": inputs, "parameters": {"step": "?"}})
    assert refused.status_code == 422
    assert "step" in refused.json()["error"]


def scrape(service):
    """By name: the type, and each series' labels."""
    found = {}
    for family in text_string_to_metric_families(service.client.get("/metrics").text):
        name = family.name + "_total" if family.type == "counter" else family.name
        found[name] = family.type, [sample.labels for sample in family.samples]
    return found


def check_metrics(service, released):
    found = scrape(service)
    for name, (kind, *label_names) in released:
        found_kind, series = found[f"evenstep_{name}"]
        assert found_kind == kind, name
        assert {frozenset(labels) - {"le"} for labels in series} == {frozenset(label_names)}, name


def test_metrics(configured):
    check_metrics(configured, from_every_release("metrics"))
    pairs = {pair for _, series in scrape(configured).values() for labels in series for pair in labels.items()}
    assert {(label, value) for label, values in from_every_release("label_values") for value in values} <= pairs


@pytest.mark.parametrize("device", [pytest.param("cuda", marks=pytest.mark.gpu)], indirect=True)
def test_gpu_metrics(service):
    check_metrics(service, from_every_release("gpu_metrics"))
