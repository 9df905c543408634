"""The JSON of pandas and of monitoring tools."""

import json

import pandas as pd
import pytest

from evenstep.formats.media import Media
from tests.formats.reading import error_of, read, readings_of

pytestmark = pytest.mark.filterwarnings("ignore:The default 'epoch' date format")

DAYS = ["2026-03-16", "2026-03-17"]
START_S = 1_773_619_200
LONG = pd.DataFrame(
    {"site": list("aab"), "when": pd.to_datetime([*DAYS, DAYS[0]]), "x": [1.5, None, 3], "y": [4, 5, 6]}
)
EXPECTED = {"a": {"time": DAYS, "x": [1.5, None], "y": [4, 5]}, "b": {"time": DAYS[:1], "x": [3], "y": [6]}}
INDEXED = LONG[:2].set_index("when")[["x", "y"]].rename_axis(None)


def parsed(text, query=""):
    return read(text, query, media=Media.JSON)


def dumped(document):
    if isinstance(document, dict):
        document = {str(key): json.loads(dumped(value)) for key, value in document.items()}
    return json.dumps(document, default=str)


@pytest.mark.parametrize("date_format", ["epoch", "iso"])
@pytest.mark.parametrize("orient", ["columns", "index", "split", "records", "table"])
def test_to_json(orient, date_format):
    settings = {"orient": orient, "date_format": "iso" if orient == "table" else date_format}
    assert parsed(LONG.to_json(**settings)) == EXPECTED
    if orient != "records":
        assert parsed(INDEXED.to_json(**settings)) == {"0": EXPECTED["a"]}
    if orient in ("index", "split", "table"):
        assert list(parsed(INDEXED["y"].to_json(**settings))["0"].values()) == [DAYS, [4, 5]]


@pytest.mark.parametrize("orient", ["dict", "list", "split", "tight", "records", "index"])
def test_to_dict(orient):
    assert parsed(dumped(LONG.to_dict(orient))) == EXPECTED
    if orient not in ("list", "records"):
        assert parsed(dumped(INDEXED.to_dict(orient))) == {"0": EXPECTED["a"]}


def test_an_index_of_ids_and_times():
    frame = LONG.set_index(["site", "when"])
    for text in (frame.to_json(orient="split"), frame.to_json(orient="table"), dumped(frame.to_dict("tight"))):
        assert parsed(text) == EXPECTED


def test_lists_without_names():
    assert parsed(LONG.to_json(orient="values"))["b"] == {"time": DAYS[:1], "column_3": [3], "column_4": [6]}
    assert read([["date", "x"], [DAYS[0], 1]]) == {"0": {"time": DAYS[:1], "x": [1]}}


@pytest.mark.parametrize("name", ["values", "series", "status", "data", "index"])
@pytest.mark.parametrize("orient", ["dict", "list"])
def test_a_column_may_have_the_name_of_a_key_of_another_shape(name, orient):
    frame = LONG.rename(columns={"site" if name == "series" else "y": name})
    assert [each["x"] for each in parsed(dumped(frame.to_dict(orient))).values()] == [[1.5, None], [3]]


def test_an_index_in_milliseconds_may_pass_through_1970():
    months = ["1960-01-01", "1970-01-01", "1971-01-01", "1990-01-01"]
    assert parsed(pd.DataFrame({"x": 1}, pd.to_datetime(months)).to_json())["0"]["time"] == months


def test_an_index_of_years_or_of_row_numbers():
    assert read({"x": {"2024": 1, "2025": 2}})["0"]["time"] == ["2024-01-01", "2025-01-01"]
    assert error_of({"x": {"0": 1, "1": 2}}).option == "time_column"


def test_a_table_schema_states_its_zone():
    assert readings_of(INDEXED.tz_localize("Asia/Tokyo").to_json(orient="table"), media=Media.JSON).zone == "Asia/Tokyo"


def test_graphite():
    points = [[None, START_S], [2.5, START_S + 86_400]]
    body = [{"target": "db.load", "tags": {"name": "db.load"}, "datapoints": points}, {"target": "x", "datapoints": []}]
    assert read(body) == {"db.load": {"time": DAYS, "value": [None, 2.5]}}


@pytest.mark.parametrize(
    ("keys", "ids"),
    [
        ([("m1", "CPU"), ("m2", "Disk")], ["CPU", "Disk"]),
        ([("m1", "CPU"), ("m2", "CPU")], ["m1", "m2"]),
        ([("m1", "CPU"), ("m1", "Disk"), ("m2", "CPU")], ["m1/CPU", "m1/Disk", "m2/CPU"]),
    ],
)
def test_cloudwatch_metric_data(keys, ids):
    points = {"Timestamps": [f"{day}T00:00:00+00:00" for day in DAYS[::-1]], "Values": [2, 1], "StatusCode": "Complete"}
    body = {"MetricDataResults": [{"Id": query, "Label": label, **points} for query, label in keys], "Messages": []}
    assert read(body) == {name: {"time": DAYS, "value": [1, 2]} for name in ids}


def test_cloudwatch_points_need_a_time():
    assert error_of({"Label": "CPU", "Datapoints": [{}]}).code == "missing_column"


def test_cloudwatch_statistics():
    point = {"Timestamp": f"{DAYS[0]}T00:00:00Z", "Average": 1.5, "Unit": "Percent", "ExtendedStatistics": {"p99": 7}}
    assert read({"Label": "CPU", "Datapoints": [point]}) == {"CPU": {"time": DAYS[:1], "Average": [1.5], "p99": [7]}}


@pytest.mark.parametrize(
    "body",
    [
        {"status": "success", "data": {"resultType": "matrix", "result": []}},
        {"MetricDataResults": []},
        {"Label": "CPU", "Datapoints": []},
        {"columns": ["time", "value"], "index": [], "data": []},
        {"time": [], "value": []},
    ],
)
def test_a_reply_with_no_series_is_an_empty_table(body):
    readings = readings_of(body)
    assert (readings.ids, readings.columns) == ([], ("value",))
