"""Real processes over real sockets."""

import asyncio
import gzip
import io
import re
from pathlib import Path
from typing import get_args

import httpx
import pyarrow as pa
import pytest

from evenstep.core.batch import SERIES
from evenstep.errors import Code
from evenstep.formats.media import Media
from evenstep.metrics.families import PIPELINE_FAMILIES, SERVICE_FAMILIES
from loadtest.support.bodies import CODECS
from loadtest.support.service import Service
from loadtest.support.workload import reference_workload
from tests.support.calls import START_S, flatten, run, series
from tests.support.reference import assert_same, preprocess

PREPROCESS, OUTLIERS = "/v1/pipelines/preprocess", "/v1/pipelines/outliers"


def test_the_first_example(service, device):
    body = {"series": [series([12, 15], ["2026-01-01T10:00:00Z", "2026-01-01T10:03:00Z"], id="pump-1")]}
    reply = service.client.post(f"{PREPROCESS}?step=1min", json=body)
    assert reply.json() == {
        "series": [
            {
                "id": "pump-1",
                "step": "1min",
                "timestamps": [f"2026-01-01T10:0{minute}:00Z" for minute in range(4)],
                "columns": {"value": [12.0, 13.0, 14.0, 15.0], "value_imputed": [False, True, True, False]},
            }
        ]
    }
    assert (reply.headers["x-device"], reply.headers["x-batch-size"]) == (device, "1")
    assert [part.split(";")[0].strip() for part in reply.headers["server-timing"].split(",")] == [
        "decode",
        "queue",
        "compute",
    ]


@pytest.mark.parametrize("media", CODECS)
def test_a_request_larger_than_a_batch_equals_pandas(service, device, media):
    table, (write, read) = reference_workload(1100), CODECS[media]
    write(table, body := io.BytesIO())
    headers = {"Content-Type": media, "Accept": media}
    reply = service.client.post(f"{PREPROCESS}?step=1min&features=zscore", content=body.getvalue(), headers=headers)
    assert (reply.headers["x-device"], reply.headers["x-batch-size"]) == (device, "1024")
    result, frame = read(pa.BufferReader(reply.content)).to_pandas(), table.to_pandas()
    assert len(result) == 1100 * 400
    some = [f"dev-{number:05}" for number in (0, 500, 1023, 1024, 1099)]
    assert_same(result[result["id"].isin(some)], preprocess(frame[frame["id"].isin(some)], "1min", features=["zscore"]))


async def test_concurrent_requests_each_get_their_own_answer(service):
    bodies = [series([n, None, "bad" if n % 7 == 0 else 3 * n, n], id=f"s{n}") for n in range(150)]
    async with httpx.AsyncClient(base_url=service.url, timeout=60) as client:
        replies = await asyncio.gather(
            *(client.post(f"{OUTLIERS}?threshold={n / 100}", json=b) for n, b in enumerate(bodies))
        )
    for n, (body, reply) in enumerate(zip(bodies, replies, strict=True)):
        assert reply.status_code == (200 if n % 7 else 422), reply.text
        if n % 7 == 0:
            assert (reply.json()["series"], reply.json()["row"]) == (f"s{n}", 3)
        else:
            expected = run(body, f"threshold={n / 100}", pipeline="outliers")[f"s{n}"]
            assert flatten(reply.json())[f"s{n}"] == {name: pytest.approx(each) for name, each in expected.items()}


@pytest.mark.parametrize(
    ("method", "path", "request_", "status", "code", "mention"),
    [
        ("POST", PREPROCESS, {"content": "{", "headers": {"Content-Type": Media.JSON}}, 400, "malformed_body", "JSON"),
        ("POST", "/v1/pipelines/outlier", {"json": series([1])}, 404, "unknown_pipeline", "'outliers'"),
        ("GET", "/nowhere", {}, 404, "unknown_route", "Not Found"),
        ("GET", PREPROCESS, {}, 405, "method_not_allowed", "POST"),
        (
            "POST",
            PREPROCESS,
            {"content": "a", "headers": {"Content-Type": "text/html"}},
            415,
            "unsupported_format",
            "text/csv",
        ),
        (
            "POST",
            PREPROCESS,
            {"json": series([1]), "headers": {"Content-Encoding": "br"}},
            415,
            "unsupported_encoding",
            "gzip",
        ),
        ("POST", f"{PREPROCESS}?stpe=1s", {"json": series([1])}, 422, "unknown_option", "'step'"),
        ("POST", f"{PREPROCESS}?step=1s&step=2s", {"json": series([1])}, 422, "invalid_option", "twice"),
        ("POST", f"{PREPROCESS}?threshold=1", {"json": series([1])}, 422, "inapplicable_option", "does not apply"),
        (
            "POST",
            f"{PREPROCESS}?step=1s",
            {"json": series([1, 2], [0, START_S])},
            422,
            "sparse_grid",
            "1970-01-01T00:00:00Z",
        ),
    ],
)
def test_errors_are_problems(service, method, path, request_, status, code, mention):
    reply = service.client.request(method, path, **request_)
    assert (reply.status_code, reply.headers["content-type"]) == (status, "application/problem+json")
    assert (reply.json()["status"], reply.json()["code"]) == (status, code)
    assert mention in reply.json()["detail"]


def test_an_error_says_where_its_cause_lies_on_every_route_and_when_skipped(service):
    body = {"series": [series([1], id="good"), series({"x": [1, "broken"]}, id="bad")]}
    where = {"code": "invalid_number", "series": "bad", "row": 2, "column": "x"}
    assert where.items() <= service.client.post(PREPROCESS, json=body).json().items()
    (skipped,) = service.client.post(f"{PREPROCESS}?on_error=skip", json=body).json()["errors"]
    assert skipped.pop("detail").startswith("series 'bad', row 2: 'broken' in column 'x' is not a number")
    assert skipped == where | {"id": "bad"}

    where = {"code": "invalid_option", "option": "tail"}
    assert where.items() <= service.client.post(f"{PREPROCESS}?tail=0", json=body).json().items()
    inference = {"inputs": [], "parameters": {"tail": 0}}
    assert where.items() <= service.client.post("/v2/models/preprocess/infer", json=inference).json().items()


def test_the_manual_lists_every_error_code():
    manual = (Path(__file__).parents[2] / "docs/errors.md").read_text()
    assert sorted(re.findall(r"^\|[^|]*\| `([a-z_]+)` \|", manual, re.MULTILINE)) == sorted(get_args(Code))


def test_skipped_series_are_counted(service):
    for good in ([], [series([1], id="b")]):
        reply = service.client.post(f"{PREPROCESS}?on_error=skip", json={"series": [series([1, "x"]), *good]})
        assert (reply.headers["x-skipped-series"], len(reply.json()["series"])) == ("1", len(good))


def test_a_list_option_may_be_repeated(service):
    reply = service.client.post(PREPROCESS, params={"features": ["diff", "lag:1"]}, json=series([1, 2]))
    assert {"value_diff", "value_lag_1"} <= flatten(reply.json())["a"].keys()


def test_info_and_pipelines(service, device):
    info = service.client.get("/v1/info").json()
    assert (info["device"], info["worker"]["pid"]) == (device, service.children("evenstep.worker")[0].pid)
    assert info["limits"]["max_body_bytes"] == 512 * 2**20
    pipelines = {each["name"]: each["options"] for each in service.client.get("/v1/pipelines").json()["pipelines"]}
    assert (pipelines["outliers"]["threshold"]["default"], "threshold" in pipelines["preprocess"]) == (2, False)
    assert [service.client.get(path).status_code for path in ("/healthz", "/readyz", "/docs")] == [200] * 3


def test_every_openapi_example_works(service):
    posts = {
        path: item["post"]
        for path, item in service.client.get("/openapi.json").json()["paths"].items()
        if "post" in item and path.startswith(("/v1/pipelines", "/v2/models"))
    }
    assert {PREPROCESS, OUTLIERS} <= posts.keys()
    inference = posts.pop("/v2/models/{name}/infer")["requestBody"]["content"][Media.JSON]["example"]
    assert service.client.post("/v2/models/preprocess/infer", json=inference).status_code == 200
    for path, operation in posts.items():
        bodies = operation["requestBody"]["content"]
        defaults = {p["name"]: p["schema"]["default"] for p in operation["parameters"] if "default" in p["schema"]}
        as_json = service.client.post(path, params=defaults, json=bodies[Media.JSON]["example"])
        as_csv = service.client.post(path, content=bodies[Media.CSV]["example"], headers={"Content-Type": Media.CSV})
        assert (as_json.status_code, as_json.json()) == (200, as_csv.json())


def test_only_the_worker_loads_compute_libraries(service):
    for process in service.children("evenstep.frontend"):
        mapped = " ".join(each.path for each in process.memory_maps())
        assert [name for name in ("llvmlite", "cupy", "libtorch", "libcuda.", "pandas/") if name in mapped] == []


def test_metrics_start_complete_and_at_zero_and_cover_every_process(device):
    with Service(device=device, front_ends=2) as service:
        metrics = service.metrics()
        exposed = {sample.name for sample in metrics.samples}
        for family in (*PIPELINE_FAMILIES, *SERVICE_FAMILIES):
            name = f"evenstep_{family.name}" + "_count" * (family.kind == "histogram")
            assert (name in exposed) == (family.kind != "status" and (device == "cuda" or not family.needs_gpu)), name
        states = tuple(f"evenstep_{name}" for name in ("gpu_", "process_", "build_", "pipeline_info", "last_reload_"))
        assert [s.name for s in metrics.samples if s.value and not s.name.startswith(states)] == []

        for _ in range(20):  # a new connection each time, so both front ends serve
            httpx.post(service.url + OUTLIERS, json=series([1, None, 3]))
        httpx.post(f"{service.url}/v1/pipelines/%22%7D", json=series([1]))
        metrics = service.metrics()
        assert metrics("requests_total", pipeline="outliers", code="200") == 20
        assert metrics("requests_total", pipeline="_unknown", code="404") == 1
        assert (metrics("cells_total", imputed="true"), metrics("cells_total", imputed="false")) == (20, 40)
        assert metrics("batches_total", device=device, trigger="idle") == metrics("queue_wait_seconds_count") == 20
        assert [metrics("stage_seconds_count", stage=s) for s in ("decode", "preprocess", "model", "encode")] == [
            20
        ] * 4
        assert (metrics("queue_depth"), metrics("worker_busy_seconds_total") > 0) == (0, True)


@pytest.mark.gpu
def test_a_batch_crosses_the_bus_once_each_way():
    with Service(device="cuda", front_ends=1) as service:
        table = reference_workload(2500)
        CODECS[Media.ARROW][0](table, body := io.BytesIO())
        service.client.post(
            f"{OUTLIERS}?step=1min&features=zscore", content=body.getvalue(), headers={"Content-Type": Media.ARROW}
        )
        metrics = service.metrics()
        assert metrics("transfers_total", direction="h2d") == metrics("transfers_total", direction="d2h") == 3
        assert metrics("transfer_bytes_total", direction="h2d") == 16 * len(table) + SERIES.itemsize * 2500
        assert metrics("transfer_bytes_total", direction="d2h") == (3 * 8 + 2) * 2500 * 400 + 8 * 2500
        assert (
            0
            < metrics("gpu_memory_used_bytes")
            <= metrics("gpu_memory_high_water_bytes")
            <= metrics("gpu_memory_limit_bytes")
        )
        assert metrics("batch_gpu_memory_bytes_sum") > metrics("transfer_bytes_total")


@pytest.mark.gpu
def test_auto_keeps_a_tiny_batch_on_the_cpu_and_sends_a_large_one_to_the_gpu():
    with Service(device="auto", front_ends=1) as service:
        CODECS[Media.ARROW][0](reference_workload(1000), body := io.BytesIO())
        large = service.client.post(OUTLIERS, content=body.getvalue(), headers={"Content-Type": Media.ARROW})
        tiny = service.client.post(OUTLIERS, json=series([1, 2]))
        assert (tiny.headers["x-device"], large.headers["x-device"]) == ("cpu", "cuda")


@pytest.fixture(scope="module")
def strict():
    limits = {"max_body_bytes": "64KiB", "max_cells": 500, "max_series_cells": 300, "max_queue_size": 6}
    with Service(device="cpu", front_ends=2, batching="fixed", max_wait_ms=1500, max_batch_size=8, **limits) as service:
        yield service


async def post_all(service, bodies):
    async with httpx.AsyncClient(base_url=service.url, timeout=60) as client:
        return await asyncio.gather(*(client.post(PREPROCESS, json=body) for body in bodies))


async def test_requests_merge_over_front_ends_and_a_full_batch_does_not_wait(strict):
    before = strict.metrics()("batches_total", trigger="size")
    replies = await post_all(strict, [{"series": [series([n], id="a"), series([n], id="b")]} for n in range(4)])
    assert [(r.headers["x-batch-size"], flatten(r.json())["b"]["value"]) for r in replies] == [
        ("8", [n]) for n in range(4)
    ]
    assert strict.metrics()("batches_total", trigger="size") == before + 1


async def test_the_queue_bound_is_exact_over_front_ends(strict):
    replies = await post_all(strict, [series([n]) for n in range(15)])
    assert sorted(reply.status_code for reply in replies) == [200] * 6 + [429] * 9
    assert {reply.headers["retry-after"] for reply in replies if reply.status_code == 429} == {"1"}
    assert strict.metrics()("queue_depth") == 0


def test_the_body_limit_holds_when_declared_chunked_or_compressed(strict):
    body, csv = b"date,x\n" + b"2025-01-01,1\n" * 10_000, {"Content-Type": Media.CSV}
    for content, headers in [
        (body, csv),
        (iter([body]), csv),
        (gzip.compress(body), csv | {"Content-Encoding": "gzip"}),
    ]:
        assert strict.client.post(PREPROCESS, content=content, headers=headers).status_code == 413


def test_cell_limits_count_features(strict):
    one = strict.client.post(f"{PREPROCESS}?features=diff,zscore", json=series([1] * 101)).json()
    several = strict.client.post(PREPROCESS, json={"series": [series([1] * 251, id=name) for name in "ab"]}).json()
    assert (one["status"], "'a'" in one["detail"], "300" in one["detail"]) == (422, True, True)
    assert (several["status"], "500" in several["detail"]) == (422, True)
    assert [(each["code"], each.get("series")) for each in (one, several)] == [
        ("too_many_cells", s) for s in ("a", None)
    ]
