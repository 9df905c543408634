"""Planning from readings that state their zone, that lie on a GPU, or that hold no series."""

import json

import numpy as np
import pandas as pd
import pytest

from evenstep.core.readings import Faults, Readings
from evenstep.errors import InvalidInputError
from evenstep.formats.arrow_reply import to_arrow
from evenstep.formats.media import Media, encode
from evenstep.local.engine import local_engine
from evenstep.plan.cudf_summary import CudfSummary
from evenstep.plan.job import plan_job
from evenstep.plan.query import make_query
from tests.support.calls import LIMITS, plan, series

LOCAL = local_engine(None, "cpu")


def readings_at(times):
    instants = times.as_unit("ns").asi8
    zone = str(times.tz).removeprefix("UTC") or None
    return Readings(["a"], ("x",), np.array([0, len(times)]), instants, [np.arange(len(times), dtype=float)], zone)


def query_for(pipeline="preprocess", **options):
    return make_query(LOCAL.config.pipeline(pipeline), options)


def table(readings, **options):
    return to_arrow(LOCAL.run(plan_job(readings, query_for(**options), LIMITS, Faults()))).to_pandas()


@pytest.mark.parametrize("zone", ["Europe/Berlin", "America/Denver", "+05:30", "-03:00"])
@pytest.mark.parametrize(("freq", "step"), [("D", "1d"), ("MS", "1mo"), ("W-MON", "1w"), ("6h", "6h")])
def test_without_tz_the_grid_is_in_the_datas_zone(zone, freq, step):
    times = pd.date_range("2025-03-01", periods=150, freq=freq).tz_localize(zone)
    for options in ({}, {"step": step}):
        assert table(readings_at(times), **options)["timestamp"].tolist() == times.tolist()


def test_times_in_options_and_the_calendar_feature_are_in_the_datas_zone():
    readings = readings_at(pd.date_range("2025-01-06", periods=48, freq="h", tz="Asia/Tokyo"))
    times = {"origin": "2025-01-06 01:00", "start": "2025-01-06 06:00", "end": "2025-01-06 16:00"}
    result = table(readings, step="5h", features="calendar", since="2025-01-06 11:00", **times)
    assert (result["hour"].tolist(), result["x"].tolist()) == ([11], [13])
    assert table(readings, step="1d", tz="UTC")["timestamp"][0] == pd.Timestamp("2025-01-05", tz="UTC")


def test_the_order_of_start_and_end_is_judged_in_the_datas_zone():
    bounds = {"step": "1h", "start": "2025-01-06 09:00", "end": "2025-01-06T02:00:00Z"}
    times = pd.date_range("2025-01-06", periods=24, freq="h", tz="Asia/Tokyo")
    assert table(readings_at(times), **bounds)["x"].tolist() == [9, 10]
    with pytest.raises(InvalidInputError, match="is not after start"):
        table(readings_at(times.tz_convert("UTC")), **bounds)


@pytest.mark.parametrize(
    ("freq", "zone", "options", "needs_host"),
    [
        ("h", "Europe/Berlin", {}, False),
        ("W-WED", "UTC", {}, False),
        ("D", "Europe/Berlin", {"step": "1d"}, False),
        ("D", "Europe/Berlin", {}, True),
        ("QS-FEB", "UTC", {}, True),
    ],
)
def test_a_summary_is_enough_unless_a_step_must_be_found_in_the_calendar(freq, zone, options, needs_host):
    readings = readings_at(pd.date_range("2025-03-29", periods=60, freq=freq, tz=zone))
    summary = CudfSummary(readings.summary(with_gaps=True), readings.zone)
    query = query_for(**options)
    assert summary.needs_host(query, LIMITS) == needs_host
    if not needs_host:
        records = [plan_job(each, query, LIMITS, Faults()).series.tobytes() for each in (summary, readings)]
        assert records[0] == records[1]


@pytest.mark.parametrize("pipeline", ["preprocess", "outliers", "anomaly", "forecast"])
@pytest.mark.parametrize(
    "options", [{}, {"tz": "Europe/Berlin", "since": "2025-01-01"}, {"step": "B", "holidays": "US"}, {"step": "1min"}]
)
def test_no_series_give_the_empty_table_with_its_columns(device, pipeline, options):
    empty = Readings([], ("value",), np.zeros(1, np.int64), np.empty(0, np.int64), [np.empty(0)])
    result = local_engine(None, device).run(plan_job(empty, query_for(pipeline, **options), LIMITS, Faults()))
    columns = ["id", "timestamp", *plan(series([1]), pipeline=pipeline).layout.outputs]
    assert (to_arrow(result).num_rows, to_arrow(result).column_names) == (0, columns)
    assert json.loads(b"".join(encode(result, Media.JSON, "iso"))) == {"series": []}
