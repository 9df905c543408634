"""Which column is the id, and that none is left out if that would mix series."""

import io
import uuid

import polars as pl
import pyarrow as pa
import pytest

from evenstep.core.options import Options
from evenstep.formats.cudf_tables import plain_roles
from evenstep.formats.media import Media
from tests.formats.reading import error_of, read, readings_of
from tests.formats.test_binary import WRITERS, arrow

START_S = 1_773_648_000
DEVICES = [uuid.UUID(int=2**127 + n) for n in (1, 2)]


def table(seconds=(0, 60, 120, 180), **columns):
    """CSV with a value x, and each column's cells written with spaces between them, `_` for a blank."""
    cells = {"time": [START_S + s for s in seconds], "x": range(len(seconds))}
    cells |= {name: [word.strip("_") for word in words.split()] for name, words in columns.items()}
    return "\n".join(",".join(map(str, row)) for row in [cells, *zip(*cells.values(), strict=True)])


TWICE = (0, 60, 0, 60)


@pytest.mark.parametrize(
    ("body", "ids", "ignored"),
    [
        (table(quality="good good bad good"), ["0"], ("quality",)),
        (table(note="fine fine fine fine"), ["0"], ("note",)),
        (table(unit="kWh kWh kWh kWh"), ["0"], ("unit",)),
        (table(unit="U1 U1 U1 U1"), ["U1"], ()),
        (table(unit="U1 U1 U2 U2"), ["U1", "U2"], ()),
        (table(region="eur1 eur1 eur2 eur2"), ["eur1", "eur2"], ()),
        (table(smoothed="yes no no yes"), ["0"], ("smoothed",)),
        (table(volume="1.2M 900K 1.1M 2M"), ["0"], ("volume",)),
        (table(flat="1A 1A 2B 2B"), ["1A", "2B"], ()),
        (table(TWICE, member="yes yes no no"), ["yes", "no"], ()),
        (table(weekday="Mon Tue Wed Thu"), ["0"], ("weekday",)),
        (table(event="_ _ restart _"), ["0"], ("event",)),
        (table(unit="kW kW kW kW", flag="A E A A"), ["0"], ("unit", "flag")),
        (table(TWICE, status="ok ok failed failed"), ["ok", "failed"], ()),
        (table(TWICE, site="a a b b", unit="kW kW W W"), ["a", "b"], ("unit",)),
        (table(TWICE, site="a a b b", note="_ new _ _", flag="A E A A"), ["a", "b"], ("note", "flag")),
        (table(TWICE, site="a a b b", said="one two three four"), ["a", "b"], ("said",)),
        (table(TWICE, town="Ayr Ayr Ely Ely", site_code="a a b b"), ["a", "b"], ("town",)),
        (table(TWICE, name="Ayr Ayr Ely Ely", site="a a b b"), ["a", "b"], ("name",)),
        (table(TWICE, region="EU EU EU EU", site="a a b b"), ["a", "b"], ("region",)),
        (table(id="a a a a", sky="sun rain sun rain"), ["a"], ("sky",)),
        (table(site="a a b b", flag="A E A A"), ["a", "b"], ("flag",)),
        (table(host="a a b b"), ["a", "b"], ()),
    ],
)
def test_text_that_cannot_be_the_id_is_left_out_and_named(body, ids, ignored):
    readings = readings_of(body)
    assert (readings.ids, readings.ignored, readings.columns) == (ids, ignored, ("x",))


@pytest.mark.parametrize(
    ("body", "column"),
    [
        (table(TWICE, id="a a a a", kind="hot hot wet wet"), "kind"),
        (table((0, 2, 60, 62), id="a a a a", kind="hot wet hot wet"), "kind"),
        (table((0, 60, 30, 90), id="a a a a", kind="hot hot wet wet"), "kind"),
        (table(id="a a a a", _field="volts volts volts battery"), "_field"),
        (table(site="a a a a", unit="kW kW W W"), "unit"),
        (table(TWICE, id="a a a a", issued="2026-03-01 2026-03-01 2026-03-02 2026-03-02"), "issued"),
        (table(TWICE, planned="true true false false"), "planned"),
        (table(TWICE, site="a a b b", room="p q p p"), "room"),
        (table(sky="sun sun rain sun", flag="A E A A"), "sky"),
        (table(site="a a a a", tariff="day day night night"), "tariff"),
        ([{"time": START_S, "x": 1, "tags": {"host": name}} for name in "ab"], "tags"),
    ],
)
def test_a_column_that_may_tell_series_apart_is_never_passed_over(body, column):
    error = error_of(body)
    assert (error.code, error.option, column in str(error)) == ("ambiguous_column", "id_column", True)
    assert len(read(body, f"id_column={column}")) == 2
    assert len(read(body, "id_column=")) == 1


def test_ids_that_are_given_only_where_they_change_are_not_taken_for_notes():
    assert error_of(table(TWICE, site="a _ b _")).code == "invalid_id"


def two_devices(ids):
    return pa.table({"device_id": ids, "at": pa.array([START_S, START_S + 60] * 2, "timestamp[s]"), "x": [1, 1, 9, 9]})


def each_twice(values, kind=None):
    return pa.array([value for value in values for _ in range(2)], kind)


@WRITERS
@pytest.mark.parametrize(
    ("ids", "names"),
    [
        *(
            (each_twice([d.bytes for d in DEVICES], kind), list(map(str, DEVICES)))
            for kind in (pa.uuid(), pa.binary(16), None)
        ),
        (each_twice([b"\xff\x01", b"\x02"], pa.large_binary()), ["ff01", "02"]),
        (each_twice([b"left", b"right"]).dictionary_encode(), ["left", "right"]),
    ],
)
def test_binary_ids(media, write, ids, names):
    result = read(write(two_devices(ids)), media=media)
    assert {name: each["x"] for name, each in result.items()} == dict(zip(names, ([1, 1], [9, 9]), strict=True))


@WRITERS
def test_a_key_of_rows_is_no_id(media, write):
    rows = pa.table(
        {"key": pa.array([d.bytes for d in DEVICES], pa.uuid()), "time": [START_S, START_S + 1], "x": [1, 2]}
    )
    readings = readings_of(write(rows), media=media)
    assert (readings.ids, readings.ignored) == (["0"], ("key",))


@WRITERS
def test_a_nested_column_is_left_out_unless_times_repeat(media, write):
    rows = two_devices(pa.array([{"host": name} for name in "aabb"]))
    assert readings_of(write(rows[:2]), media=media).ignored == ("device_id",)
    assert error_of(write(rows), media=media).column == "device_id"


def test_a_nested_column_is_not_the_id_of_a_wide_table():
    assert (
        error_of(arrow(pa.table({"id": [[1], [2]], "2024": [1, 2], "2025": [3, 4]})), media=Media.ARROW).option
        == "id_column"
    )


def test_run_end_encoded_columns():
    runs = pa.RunEndEncodedArray.from_arrays
    plain = two_devices(each_twice(["a", "b"]))
    encoded = plain.set_column(0, "device_id", runs([3, 5], ["a", "b"])[1:]).set_column(2, "x", runs([2, 4], [1, 9]))
    assert read(arrow(encoded), media=Media.ARROW) == read(arrow(plain), media=Media.ARROW)


@pytest.mark.parametrize("compression", ["uncompressed", "zstd"])
def test_an_arrow_file_from_polars(compression):
    plain = two_devices(each_twice(["a", "b"]))
    pl.from_arrow(plain).cast({"device_id": pl.Categorical}).write_ipc(sink := io.BytesIO(), compression=compression)
    assert read(sink.getvalue(), media=Media.ARROW) == read(arrow(plain), media=Media.ARROW)


@pytest.mark.parametrize(
    "extra",
    [{"key": pa.uuid()}, {"on": pa.bool_()}, {"hour": pa.int8()}, {"issued": pa.date32()}, {"x": pa.duration("s")}],
)
def test_the_gpu_leaves_to_the_host_what_only_rows_can_settle(extra):
    plain = {"id": pa.string(), "time": pa.timestamp("s"), "x": pa.float64()}
    assert plain_roles(pa.schema(plain), Options()) is not None
    assert plain_roles(pa.schema(plain | extra), Options()) is None
