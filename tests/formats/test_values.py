"""Marks for missing, `missing_values`, units, and states."""

import json

import numpy as np
import pyarrow as pa
import pytest

from evenstep.core.limits import Limits
from evenstep.core.options import parse_options
from evenstep.core.readings import Faults
from evenstep.formats.cudf_tables import plain_roles
from evenstep.formats.inference import Inference
from evenstep.formats.media import Media
from evenstep.formats.single_series import read_single_series
from tests.formats.reading import error_of, read, readings_of, spelled
from tests.formats.test_binary import WRITERS

TIMES = [1_773_648_000 + 60 * i for i in range(3)]


def column(*texts):
    return "time\tx\n" + "".join(f"{time}\t{text}\n" for time, text in zip(TIMES, texts, strict=False))


@pytest.mark.parametrize("mark", [".", "..", "-", "---", "\u2014", "?", "n/e", "None", "\\N", "#DIV/0!", "No Data"])
def test_marks_for_missing(mark):
    assert read(column(1, mark, 3))["0"]["x"] == [1, None, 3]
    assert read({"timestamps": TIMES, "values": [1, mark, 3]})["0"]["value"] == [1, None, 3]
    assert read(column(mark))["0"]["x"] == [None]


@pytest.mark.parametrize(
    ("body", "query"),
    [
        (column("-9999.0", " err ", 3), ""),
        (column("-9999,0", "ERR", "3,0"), ""),
        (column("-9999", "ERR", "3 kW"), ""),
        ({"timestamps": TIMES, "values": {"x": [-9999, "ERR", 3]}}, ""),
        ([{"time": time, "x": x} for time, x in zip(TIMES, ["-9999", "Err", "3"], strict=True)], ""),
    ],
)
def test_missing_values(body, query):
    assert read(body, "missing_values=-9999,ERR" + query)["0"]["x"] == [None, None, 3]
    assert "missing_values" in str(error_of(body))


def test_a_column_of_nothing_but_missing_values_is_not_the_id():
    assert read("date,x,y\n2026-03-16,ERR,1\n", "missing_values=ERR")["0"]["x"] == [None]


@WRITERS
@pytest.mark.parametrize(("code", "kind"), [(-999, "int16"), (-999.9, "float32"), (9.96921e36, "float32")])
def test_missing_values_in_a_typed_column(media, write, code, kind):
    table = pa.table({"time": TIMES, "x": pa.array([1, code, 3], kind)})
    assert read(write(table), f"missing_values={str(code).replace('+', '')}", media=media)["0"]["x"] == [1, None, 3]


def test_missing_values_in_tensors():
    inputs = [
        {"name": "timestamps", "shape": [3], "datatype": "INT64", "data": TIMES},
        {"name": "values", "shape": [3], "datatype": "FP64", "data": [1, -1, 3]},
    ]
    request = Inference.parse(json.dumps({"inputs": inputs}).encode(), "")
    readings = request.readings(parse_options({"missing_values": -1}), Limits(), Faults())
    assert spelled(readings)["0"]["value"] == [1, None, 3]


@pytest.mark.parametrize("option", [{"missing_values": "0"}, {"schema": "input"}])
def test_the_fast_paths_decline_what_they_do_not_do(option):
    body = json.dumps({"timestamps": TIMES, "values": [0, 1, 2]}).encode()
    schema = pa.schema({"id": pa.string(), "time": pa.timestamp("s"), "x": pa.float64()})
    for values, is_read in (({}, True), (option, False)):
        assert (read_single_series(body, parse_options(values)) is not None) == is_read
        assert (plain_roles(schema, parse_options(values)) is not None) == is_read


@pytest.mark.parametrize(
    "texts",
    [
        ("$1,200.50", "-$3", ""),
        ("$1,200.50", "($3.00)", "N/A"),
        ("US$ 1200.5", "US$ -3", "-"),
        ("1.200,50\u00a0€", "\u22123,00\u00a0€", ""),
        ("1200.5", "(3)", ""),
        ("1.200,5", "3,0-", ""),
        ("1200.5%", "-3%", ""),
        ("1200.5 °C", "-3 °C", "--"),
        ("1200.5 W/m2", "-3W/m2", ""),
        ("1200.5 EUR", "-3 EUR", ""),
    ],
)
def test_one_unit_throughout_and_the_minus_signs_of_accounts(texts):
    assert read(column(*texts))["0"]["x"] == [1200.5, -3, None]


@pytest.mark.parametrize("texts", [("1 kWh", "500 Wh"), ("1 mW", "2 MW"), ("$1", "€1"), ("1", "2k"), ("1", "on")])
def test_units_are_never_mixed_in_a_series(texts):
    error = error_of(column(*texts))
    assert (error.code, error.row, error.column) == ("invalid_number", 2, "x")


def test_each_series_may_have_its_own_unit():
    result = read("tag,date,x\nair,2026-03-16,4 °C\nwet,2026-03-16,80 %\n")
    assert (result["air"]["x"], result["wet"]["x"]) == ([4], [80])


@pytest.mark.parametrize("words", [("on", "off"), ("TRUE", "False"), ("Yes", "No"), ("open", "closed")])
def test_states(words):
    assert read(column(*words, ""))["0"]["x"] == [1, 0, None]


@WRITERS
def test_a_boolean_column_is_a_value_after_the_numbers(media, write):
    table = pa.table({"time": TIMES, "running": [True, False, None], "x": [1, 2, 3], "x_imputed": [False] * 3})
    readings = readings_of(write(table), media=media)
    assert (readings.columns, readings.ignored) == (("x", "running"), ("x_imputed",))
    assert np.array_equal(readings.values[1], [1, 0, np.nan], equal_nan=True)
    assert read(write(table.select(["time", "running"])), media=media)["0"]["running"] == [1, 0, None]


@pytest.mark.parametrize("states", [(True, False), ("True", "False"), ("on", "off")])
def test_a_boolean_column_in_text(states):
    rows = [{"time": time, "x": 5, "pump": state} for time, state in zip(TIMES, states, strict=False)]
    csv = "time,x,pump\n" + "".join("{time},{x},{pump}\n".format_map(row) for row in rows)
    assert read(rows)["0"]["pump"] == read(csv)["0"]["pump"] == [1, 0]


def test_one_series_of_states_beside_one_of_numbers():
    entries = [
        {"id": name, "timestamps": TIMES[:2], "values": values}
        for name, values in (("a", [2, 3]), ("b", [True, "off"]))
    ]
    assert [each["value"] for each in read(entries, media=Media.JSON).values()] == [[2, 3], [1, 0]]
