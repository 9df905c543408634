"""A real service with tiny limits, so that small frames are split, must give what `transform` gives."""

import asyncio
import subprocess
import sys
import warnings
from datetime import UTC, datetime

import httpx
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from evenstep import AsyncClient, Client, transform
from evenstep.cli.main import main
from evenstep.errors import EvenstepError, InvalidInputError, SkippedSeriesWarning, UnauthorizedError
from loadtest.support.service import Service

KEY = "sesame"
BODY_BYTES = 6000
CELLS = 3000
CONFIG = """
[pipelines.plant]
id_column = "site,unit"
time_column = "day,clock"
value_columns = "value"
tz = "Europe/Berlin"
step = "1h"
agg = { value = "max" }
derive = { twice = "2 * value" }
features = { twice = ["diff"] }

[pipelines.lumped]
id_column = ""

[pipelines.joinable]
schema = "input"
id_column = "site,unit"
time_column = "year,month,day"
missing_values = [-1]

[pipelines.window]
step = "1h"
model = { kind = "python", entry = "window_model:last", window = 30, inputs = ["value"], outputs = ["last"] }
"""


@pytest.fixture(scope="module")
def config(tmp_path_factory):
    folder = tmp_path_factory.mktemp("client")
    (folder / "window_model.py").write_text("def last(x):\n    return x[:, -1]\n")
    (folder / "c.toml").write_text(CONFIG)
    return folder / "c.toml"


@pytest.fixture(scope="module")
def small(config):
    limits = {"max_body_bytes": BODY_BYTES, "max_cells": CELLS}
    with Service({"EVENSTEP_API_KEYS": KEY}, device="cpu", front_ends=1, config=config, **limits) as running:
        yield running


@pytest.fixture
def replies():
    return []


@pytest.fixture
def client(small, replies):
    with Client(small.url, api_key=KEY, event_hooks={"response": [replies.append]}) as connected:
        yield connected


def statuses(replies):
    return [reply.status_code for reply in replies if reply.request.method == "POST"]


def interleaved(ids=20, hours=40, **columns):
    """Newest first, with ids taking turns, and some readings lost."""
    random = np.random.default_rng(0)
    hour, number = np.divmod(np.arange(ids * hours)[::-1], ids)
    times = pd.Timestamp("2025-10-25") + pd.to_timedelta(hour, "h")
    frame = pd.DataFrame({"id": number * 7 % ids, "timestamp": times, "value": random.normal(size=len(hour))})
    return frame[random.random(len(frame)) < 0.9].reset_index(drop=True).assign(**columns)


def outcome(run):
    """All that a caller can see."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", SkippedSeriesWarning)
        try:
            result = run()
        except EvenstepError as error:
            return None, (type(error), error.fields())
    skips = [each for each in caught if each.category is SkippedSeriesWarning]
    assert all(each.filename == __file__ for each in skips)
    return result, [(str(each.message), [error.fields() for error in each.message.errors.values()]) for each in skips]


@pytest.fixture
def agree(client, config):
    def check(frame, pipeline="preprocess", **options):
        expected, expected_notes = outcome(lambda: transform(frame, pipeline, config=config, **options))
        result, notes = outcome(lambda: client.run(pipeline, frame, **options))
        assert (type(result), notes) == (type(expected), expected_notes)
        if isinstance(result, pa.Table):
            assert result.schema.equals(expected.schema, check_metadata=True)
        if result is not None:
            frames = (each if isinstance(each, pd.DataFrame) else each.to_pandas() for each in (result, expected))
            pd.testing.assert_frame_equal(*frames, rtol=1e-9)
        return result, notes

    return check


@pytest.mark.parametrize("convert", [pd.DataFrame, pl.from_pandas, pa.Table.from_pandas])
@pytest.mark.parametrize("pipeline", ["preprocess", "outliers", "anomaly", "forecast"])
def test_a_frame_over_the_body_limit_is_split_and_never_refused(agree, replies, convert, pipeline):
    result, _ = agree(convert(interleaved()), pipeline, on_error="skip")
    assert len(result) > 400
    assert len(statuses(replies)) > 2
    assert set(statuses(replies)) == {200}


def test_a_frame_over_the_cell_limit_is_split(agree, replies):
    result, _ = agree(interleaved(hours=4), step="1min", features=["zscore", "diff", "lag:2"])
    assert len(result) > CELLS
    assert 1 <= statuses(replies).count(422) <= 3  # the first refusals size the later requests


def day_and_clock(frame):
    times = frame.pop("timestamp")
    return frame.assign(day=times.dt.strftime("%d.%m.%Y"), clock=times.dt.strftime("%H:%M:%S.25"))


def sites():
    return interleaved(site=lambda f: np.where(f["id"] % 2, "a/b", "é"), unit=lambda f: f.pop("id") // 2)


def only_one_series_shows_the_order_of_day_and_month():
    frame = interleaved(timestamp=lambda f: f["timestamp"].dt.strftime("%H:%M").radd("01/02/2025 "))
    frame.loc[frame["id"] == 3, "timestamp"] = frame["timestamp"].str.replace("01/02", "13/02")
    return frame


def only_one_series_shows_the_decimal_mark():
    return interleaved(value=lambda f: np.where(f["id"] == 3, "1,5", "1,234"))


@pytest.mark.parametrize(
    ("frame", "pipeline", "options"),
    [
        (interleaved().set_index("timestamp"), "preprocess", {"tz": "Europe/Berlin", "step": "1d"}),
        (interleaved().set_index(["id", "timestamp"]), "outliers", {"only": "anomalies", "threshold": np.float32(1.1)}),
        (sites(), "preprocess", {"id_column": ["site", "unit"], "tail": 2.0, "columns": ["value"]}),
        (day_and_clock(sites()), "plant", {"agg": {"value": "max"}}),
        (day_and_clock(interleaved()), "forecast", {"quantiles": [0.2, 0.8], "horizon": 3, "season": None}),
        (interleaved(ids=3), "lumped", {"value_columns": "value"}),
        (interleaved(ids=1).drop(columns="id"), "preprocess", {"since": datetime(2025, 10, 26, tzinfo=UTC)}),
        (
            interleaved(**{"time": 1.0, "series": 2, "a, b": 3}),
            "preprocess",
            {"id_column": "id", "time_column": "timestamp"},
        ),
        (interleaved(), "preprocess", {"start": "25/10/2025", "end": "01/11/2025", "dayfirst": True, "step": "1d"}),
        (interleaved(), "preprocess", {"start": "2030-01-01"}),
        (interleaved(timestamp=lambda f: f.index // 20), "preprocess", {"time_unit": "ms", "agg": "first"}),
        (
            interleaved(id=lambda f: np.where(f["id"] == 3, "x", f["id"])).rename(columns={"id": "tag"}),
            "preprocess",
            {},
        ),
        (only_one_series_shows_the_order_of_day_and_month(), "preprocess", {}),
        (only_one_series_shows_the_decimal_mark(), "preprocess", {}),
    ],
)
def test_frames_and_options_as_people_give_them(agree, frame, pipeline, options):
    result, notes = agree(frame, pipeline, **options)
    assert result is not None, notes


def flawed():
    """Series fail while being read, while their grid is planned, and in the model."""
    frame = interleaved().astype({"value": object})
    frame.loc[500, "value"] = "oops"
    frame.loc[frame.index[frame["id"] == 4][0], "timestamp"] = pd.Timestamp("1800-01-01")
    return frame[(frame["id"] != 9) | (frame.index < 100)]


OOPS_ROW = flawed()["value"].tolist().index("oops") + 1


def test_skipped_series_are_listed_in_one_warning(agree):
    result, [(_, skipped)] = agree(flawed(), "window", on_error="skip")
    assert (len(result), len(skipped)) == (17, 3)


@pytest.mark.parametrize(("frame", "pipeline"), [(interleaved(), "forecast"), (day_and_clock(sites()), "plant")])
def test_with_every_series_skipped_the_columns_remain(agree, frame, pipeline):
    result, [(_, skipped)] = agree(frame.assign(value="oops"), pipeline, on_error="skip", value_columns="value")
    assert (len(result), len(skipped)) == (0, 20)


@pytest.mark.parametrize(
    ("frame", "pipeline", "options", "mention", "fields"),
    [
        (flawed(), "preprocess", {}, "'oops'", {"code": "invalid_number", "row": OOPS_ROW, "column": "value"}),
        (flawed().drop(500), "preprocess", {"step": "1h"}, "1800", {"code": "sparse_grid", "series": "4"}),
        (interleaved(hours=20), "window", {}, "last 30 cells", {"code": "incomplete_window"}),
        (interleaved(), "preprocess", {"step": "1s"}, "would become", {"code": "sparse_grid"}),
        (interleaved(), "outlier", {}, "'outliers'", {"code": "unknown_pipeline"}),
        (interleaved(), "preprocess", {"stpe": "1h"}, "'step'", {"code": "unknown_option", "option": "stpe"}),
        (interleaved(), "preprocess", {"step": "soon"}, "'soon'", {"code": "invalid_option", "option": "step"}),
        (interleaved(), "preprocess", {"horizon": 3}, "apply", {"code": "inapplicable_option", "option": "horizon"}),
        (interleaved(), "preprocess", {"columns": "valeu"}, "'value'", {"code": "unknown_column", "column": "valeu"}),
        (interleaved(), "lumped", {"id_column": "id"}, "sets it", {"code": "fixed_option", "option": "id_column"}),
    ],
)
def test_errors_have_the_same_class_message_code_and_location(agree, frame, pipeline, options, mention, fields):
    result, (_, found) = agree(frame, pipeline, **options)
    assert result is None
    assert mention in found["detail"]
    assert {name: found.get(name) for name in fields} == fields


@pytest.mark.parametrize("schema", ["standard", "input"])
@pytest.mark.parametrize(("pipeline", "options"), [("forecast", {}), ("lumped", {"value_columns": "value"})])
def test_an_empty_frame_gives_the_same_columns(agree, schema, pipeline, options):
    result, _ = agree(interleaved()[:0], pipeline, schema=schema, **options)
    assert (len(result), result.columns[-1].startswith("value")) == (0, True)


def month_ends(**columns):
    days = pd.date_range("2024-01-31", periods=6, freq="ME")
    return pd.DataFrame({"site": ["a/b"] * 6 + ["c"] * 6, "when": [*days, *days], "x": np.arange(12) - 1.0}).assign(
        **columns
    )


def in_parts(frame):
    days = frame.pop("when").dt
    return frame.assign(unit=3, year=days.year, month=days.month, day=days.day)


@pytest.mark.parametrize("schema", ["standard", "input"])
@pytest.mark.parametrize(
    ("frame", "pipeline", "options"),
    [
        (month_ends(), "forecast", {"horizon": 2}),
        (month_ends(when=lambda f: f["when"].dt.tz_localize("Europe/Berlin")), "preprocess", {}),
        (month_ends(when=lambda f: f["when"].dt.strftime("%FT00:00+05:30")), "preprocess", {}),
        (pl.from_pandas(month_ends(site=lambda f: f["site"].astype("category"))), "preprocess", {"step": "1q"}),
        (
            month_ends(running=True, note="n", x=["ERR", "1,5", *range(10)]),
            "preprocess",
            {"missing_values": ["ERR", "1,5"]},
        ),
        (month_ends().pivot(index="site", columns="when", values="x"), "preprocess", {}),
        (month_ends()[:6].set_index("when")["x"], "preprocess", {"missing_values": -1}),
        (
            interleaved(date=lambda f: f["timestamp"].dt.date, hour=lambda f: f.pop("timestamp").dt.hour + 1),
            "preprocess",
            {},
        ),
        (interleaved(ids=3), "lumped", {"value_columns": "value"}),
    ],
)
def test_what_reading_finds_reaches_the_service(agree, frame, pipeline, options, schema):
    result, notes = agree(frame, pipeline, schema=schema, **options)
    assert result is not None, notes


def test_a_pipeline_may_fix_the_schema_and_the_parts_of_the_time(agree, small, tmp_path, monkeypatch, capfd):
    frame = in_parts(month_ends())
    result, _ = agree(frame, "joinable")
    assert result[["site", "unit", "year", "month", "day"]].equals(frame.drop(columns="x"))
    assert result["x_imputed"].tolist() == [True] + [False] * 11

    monkeypatch.setenv("EVENSTEP_API_KEY", KEY)
    frame.to_csv(tmp_path / "in.csv", index=False)
    assert main(["run", str(tmp_path / "in.csv"), "--pipeline", "joinable", "--url", small.url]) == 0
    assert capfd.readouterr().out.splitlines()[2] == "a/b,3,2024,2,29,0,false"


@pytest.mark.parametrize(
    ("hours", "step", "limit", "code"),
    [(400, "1h", "6,000 bytes", "body_too_large"), (60, "1min", "3,000", "too_many_cells")],
)
def test_one_series_that_is_too_large_is_named(client, replies, hours, step, limit, code):
    frame = pd.concat([interleaved(ids=2, hours=3), interleaved(ids=1, hours=hours, id=77)])
    with pytest.raises(InvalidInputError, match=f"^series '77': it alone is too large.*{limit}$") as refused:
        client.run("preprocess", frame, step=step)
    assert (refused.value.code, refused.value.series) == (code, "77")
    with pytest.warns(SkippedSeriesWarning) as caught:
        assert set(client.run("preprocess", frame, step=step, on_error="skip")["id"]) == {"0", "1"}
    assert caught.pop(SkippedSeriesWarning).message.errors["77"].fields() == refused.value.fields()
    assert 413 not in statuses(replies)


def refusing_first(status, **fields):
    """A transport to the service that answers the first POST itself, with this problem."""

    class Transport(httpx.HTTPTransport):
        posts = 0

        def handle_request(self, request):
            self.posts += request.method == "POST"
            if request.method == "POST" and self.posts == 1:
                headers = {"content-type": "application/problem+json"}
                return httpx.Response(status, headers=headers, json={"detail": "in other words"} | fields)
            return super().handle_request(request)

    return Transport()


@pytest.mark.parametrize(("status", "code"), [(413, "body_too_large"), (422, "too_many_cells"), (422, "sparse_grid")])
def test_a_refusal_for_size_is_known_by_its_code(small, status, code):
    frame = interleaved(ids=4, hours=5)
    transport = refusing_first(status, code=code)
    with Client(small.url, api_key=KEY, transport=transport) as client:
        pd.testing.assert_frame_equal(client.run("preprocess", frame), transform(frame))
    assert transport.posts >= 3


@pytest.mark.parametrize(
    "fields", [{"code": "too_many_cells", "series": "1"}, {"code": "invalid_input", "detail": "the request's cells"}]
)
def test_any_other_refusal_is_raised_as_it_came(small, fields):
    transport = refusing_first(422, **fields)
    with Client(small.url, api_key=KEY, transport=transport) as client, pytest.raises(InvalidInputError) as caught:
        client.run("preprocess", interleaved(ids=4, hours=5))
    assert caught.value.fields().items() >= fields.items()
    assert transport.posts == 1


def test_a_table_by_column_is_sent_as_text(agree):
    frame = pd.DataFrame({"time": [0, 30, 120], "a:b": [1, 3, 5], "c": [1, 3, 5]})
    result, _ = agree(frame, step="1min", agg={"a:b": "max"}, fill={"c": "zero"})
    assert (result["a:b"].tolist(), result["c"].tolist()) == ([3, 4, 5], [2, 0, 5])


@pytest.mark.parametrize(("option", "table"), [("features", {"value": "diff"}), ("agg", {"a,b": "max"})])
def test_any_other_table_by_column_is_refused_with_the_way_out(client, option, table):
    with pytest.raises(InvalidInputError, match="config") as caught:
        client.run("preprocess", interleaved(), **{option: table})
    assert (caught.value.code, caught.value.option) == ("invalid_option", option)


async def test_the_async_client_agrees(small):
    frames = [interleaved(ids) for ids in (1, 9, 20)]
    async with AsyncClient(small.url, api_key=KEY) as client:
        results = await asyncio.gather(*(client.run("outliers", frame) for frame in frames))
        with pytest.warns(SkippedSeriesWarning, match="oops") as caught:
            await client.run("window", flawed(), on_error="skip")
    assert caught.pop(SkippedSeriesWarning).filename == __file__
    for frame, result in zip(frames, results, strict=True):
        pd.testing.assert_frame_equal(result, transform(frame, "outliers"), rtol=1e-9)


def test_the_key_is_needed(small):
    with Client(small.url, api_key="wrong") as client, pytest.raises(UnauthorizedError):
        client.run("preprocess", interleaved())


def test_the_command_line_names_the_body_limit(small, tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("EVENSTEP_API_KEY", KEY)
    interleaved().to_csv(tmp_path / "in.csv")
    assert main(["run", str(tmp_path / "in.csv"), "--url", small.url]) == 1
    assert "6,000 bytes" in capsys.readouterr().err


def test_the_client_never_imports_the_kernels(small):
    script = f"""
import sys, evenstep, pyarrow
table = pyarrow.table({{"time": [0, 2], "x": [1, 3]}})
print(evenstep.Client("{small.url}", api_key="{KEY}").run("preprocess", table, step="1s")["x"].to_pylist())
print({{"numba", "cupy", "torch"}} & sys.modules.keys())"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "[1.0, 2.0, 3.0]\nset()\n"
