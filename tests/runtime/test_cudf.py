"""Reading on the GPU gives what pyarrow gives, errors included."""

import sys

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from evenstep import transform
from evenstep.core.batch import SERIES
from evenstep.core.options import parse_options
from evenstep.formats.cudf_tables import plain_roles
from evenstep.formats.media import Media
from loadtest.support.service import Service
from loadtest.support.workload import reference_workload
from tests.formats.test_binary import parquet
from tests.support.reference import assert_same, ragged_frame

TABLE = pa.Table.from_pandas(
    ragged_frame(4, ids=40, columns=("x", "y")), preserve_index=False
).replace_schema_metadata()


def changed(name, column):
    return TABLE.set_column(TABLE.column_names.index(name), name, column)


def with_first(name, value):
    return changed(name, pa.concat_arrays([pa.array([value], TABLE[name].type), TABLE[name].combine_chunks()[1:]]))


PLAIN = {
    "shuffled": (TABLE, "step=1min&agg=first&features=zscore,calendar"),
    "auto step": (TABLE, "tail=3"),
    "calendar": (TABLE, "step=1d&tz=Asia/Tokyo&agg=last"),
    "in order": (reference_workload(1100), "step=1min"),
    "no id": (TABLE.drop_columns("id"), "step=1h&agg=last&id_column="),
    "whole numbers": (
        changed("id", pa.array(np.arange(len(TABLE)) % 7 * -3)).append_column(
            "n", pa.array([1, None] * len(TABLE))[: len(TABLE)]
        ),
        "step=1h",
    ),
    "naive milliseconds": (changed("timestamp", TABLE["timestamp"].cast(pa.timestamp("ms"))), "step=1h"),
    "categories": (changed("id", TABLE["id"].dictionary_encode()), "step=1h"),
    "a stray time": (with_first("timestamp", 0), "step=1s"),
    "a stray time, skipped": (with_first("timestamp", 0), "step=1min&on_error=skip"),
    "no time": (with_first("timestamp", None), ""),
    "no id in a row": (with_first("id", None), ""),
    "an empty id": (with_first("id", ""), ""),
}
UNUSUAL = {
    "text times": (changed("timestamp", TABLE["timestamp"].cast(pa.string())), {}),
    "wall-clock times": (changed("timestamp", TABLE["timestamp"].cast(pa.timestamp("ms"))), {"tz": "Asia/Tokyo"}),
    "more text": (TABLE.append_column("note", TABLE["id"]), {}),
    "perhaps a numbered id": (TABLE.drop_columns("id"), {}),
    "an unnamed id": (TABLE.rename_columns(["site", "timestamp", "x", "y"]), {"value_columns": "x"}),
}


@pytest.mark.parametrize("name", UNUSUAL)
def test_what_the_schema_cannot_settle_is_left_to_the_host(name):
    table, options = UNUSUAL[name]
    assert plain_roles(TABLE.schema, parse_options(options)) is not None
    assert plain_roles(table.schema, parse_options(options)) is None


@pytest.fixture(scope="module")
def services():
    pytest.importorskip("pylibcudf")
    with (
        Service(device="cuda", front_ends=1, gpu_parquet_rows=1) as on,
        Service(device="cuda", front_ends=1, gpu_parquet_rows=0) as off,
    ):
        yield on, off


def post(service, body, query):
    reply = service.client.post(
        f"/v1/pipelines/outliers?{query}", content=body, headers={"Content-Type": Media.PARQUET}
    )
    return reply.status_code, reply.content


@pytest.mark.gpu
@pytest.mark.parametrize("name", PLAIN)
def test_the_reply_is_the_same_to_the_byte(services, name):
    body, query = parquet(PLAIN[name][0]), PLAIN[name][1]
    before = services[0].metrics()
    with_cudf, without = (post(service, body, query) for service in services)
    assert with_cudf == without
    after = services[0].metrics()
    decodes = [
        after("stage_seconds_count", device=d, stage="decode") - before("stage_seconds_count", device=d, stage="decode")
        for d in ("cuda", "cpu")
    ]
    assert decodes == [1, "skipped" in name]


@pytest.mark.gpu
def test_readings_do_not_return_to_the_host_and_their_memory_is_counted(services):
    table, before = reference_workload(), services[0].metrics()
    assert post(services[0], body := parquet(table), "step=1min&tail=1")[0] == 200
    after = services[0].metrics()
    moved = {
        way: after("transfer_bytes_total", direction=way) - before("transfer_bytes_total", direction=way)
        for way in ("h2d", "d2h")
    }
    assert (moved["h2d"], moved["d2h"] < 100 * 3000) == (len(body) + SERIES.itemsize * 3000, True)
    assert after("gpu_memory_high_water_bytes") > table.nbytes + 16 * len(table)


@pytest.mark.gpu
def test_a_body_too_large_for_the_vram_limit_is_decoded_on_the_host(services):
    body = parquet(reference_workload(6000))
    with Service(device="cuda", front_ends=1, vram_limit="48MiB") as small:
        assert post(small, body, "step=1min&tail=1") == post(services[1], body, "step=1min&tail=1")
        assert small.metrics()("gpu_memory_high_water_bytes") <= 48 * 2**20


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("pipeline", "options"),
    [
        ("preprocess", {"features": "zscore,calendar"}),
        ("outliers", {"step": "1min", "only": "anomalies"}),
        ("forecast", {}),
    ],
)
def test_a_cudf_frame_is_transformed_without_a_host_copy(monkeypatch, pipeline, options):
    cudf = pytest.importorskip("cudf")
    frame = TABLE.to_pandas().rename(columns={"id": "site"})[5:]
    expected = transform(frame, pipeline, **options)
    monkeypatch.delattr(sys.modules["evenstep.local.transform"], "read_table")
    result = transform(cudf.from_pandas(frame), pipeline, **options)
    assert isinstance(result, cudf.DataFrame)
    assert_same(result.to_pandas(), expected)


@pytest.mark.gpu
def test_an_unusual_cudf_frame_goes_by_the_host():
    cudf = pytest.importorskip("cudf")
    result = transform(cudf.from_pandas(pd.DataFrame({"date": ["13.01.2025", "15.01.2025"], "x": [1, 3]})), step="1d")
    assert (isinstance(result, cudf.DataFrame), result["x"].to_arrow().to_pylist()) == (True, [1, 2, 3])
