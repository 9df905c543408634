"""Columns whose role only the rows can show: numbers that label series, and text that does not."""

import pytest

from tests.formats.reading import error_of, read, readings_of


def table(header, rows):
    return "\n".join([header, *(",".join(map(str, row)) for row in rows)])


def test_numbered_shops_beside_an_id_are_not_averaged():
    rows = [(f"2026-03-{day}", shop, kind, 10**shop) for day in (16, 17) for shop in (1, 2) for kind in ("tea", "jam")]
    body = table("date,shop_nbr,family,sales", rows)
    error = error_of(body)
    assert (error.column, error.option) == ("shop_nbr", "id_column")
    assert read(body, "id_column=family,shop_nbr")["tea/2"]["sales"] == [100, 100]
    assert read(body, "agg=sum")["tea"]["sales"] == [10, 100, 10, 100]


@pytest.mark.parametrize(("name", "labels"), [("probe_id", (1, 2)), ("depth", (0.5, 1.5)), ("channel", (0, 1))])
def test_numbered_sensors_that_are_read_a_second_apart_are_not_averaged(name, labels):
    rows = [(f"2026-03-16 08:0{minute}:0{at}", label, at) for minute in range(3) for at, label in enumerate(labels)]
    assert error_of(table(f"time,{name},x", rows)).column == name


def test_numbers_that_do_not_recur_or_do_not_split_stay_values():
    rows = [(f"2026-03-{16 + row // 2}", 900 + row, 7, row) for row in range(6)]
    assert list(read(table("date,order_id,site_no,x", rows))["0"]) == ["time", "order_id", "site_no", "x"]


@pytest.mark.parametrize("second", [0, 1])
def test_digits_with_a_letter_are_the_id_if_they_tell_series_apart(second):
    rows = [(f"2026-03-16 08:0{minute}:0{at * second}", f"{at + 1}B", at) for minute in range(3) for at in (0, 1)]
    assert {name: each["x"] for name, each in read(table("time,flat,x", rows)).items()} == {
        "1B": [0] * 3,
        "2B": [1] * 3,
    }


def test_digits_with_a_letter_are_otherwise_judged_by_their_name():
    rows = [("2026-03-16", "7A", 1), ("2026-03-17", "7A", 2)]
    assert list(read(table("date,site,x", rows))) == ["7A"]
    assert read(table("date,current,x", rows))["0"]["current"] == [7, 7]


@pytest.mark.parametrize("words", ["fog fog sun sun sun fog rain rain", "ash elm fir oak yew box bay fig"])
def test_text_beside_one_unbroken_series_is_not_taken_for_the_id(words):
    rows = [(f"2026-03-16 0{hour}:00", word, hour) for hour, word in enumerate(words.split())]
    assert error_of(table("time,sky,x", rows)).option == "id_column"
    assert read(table("time,sky,x", rows), "id_column=")["0"]["x"] == list(range(8))
    assert len(read(table("time,sensor,x", rows))) == len(set(words.split()))


def test_series_that_are_read_in_turns_keep_their_id():
    rows = [(f"2026-03-16 0{hour}:00", "ab"[hour % 2], hour) for hour in range(8)]
    assert list(read(table("time,where,x", rows))) == ["a", "b"]


def test_a_name_is_the_id_if_some_rows_have_no_code():
    rows = [(name, code, year, 1) for name, code in (("Peru", "PER"), ("Asia", "")) for year in (2020, 2021)]
    assert list(read(table("Entity,Code,Year,x", rows))) == ["Peru", "Asia"]


def test_a_date_beside_columns_of_dates_is_not_the_time():
    body = "sku,launched,2026-01,2026-02,2026-03\nmug,2019-05-01,1,2,3\npot,2021-08-01,4,5,6\n"
    assert read(body)["pot"]["value"] == [4, 5, 6]


def test_graphite_series_with_one_alias_are_not_averaged():
    body = [{"target": "load", "datapoints": [[value, 60], [value, 120]]} for value in (1, 9)]
    assert error_of(body).code == "invalid_id"


def test_quantities_that_are_polled_in_turn_are_not_averaged():
    rows = [("a", f"2026-03-16 08:0{row // 3}:{row % 3 * 20:02}", "xyz"[row % 3], row) for row in range(12)]
    assert error_of(table("id,time,what,x", rows)).column == "what"


def test_shifts_that_come_round_are_left_out():
    rows = [("a", f"2026-03-1{row // 3} {row % 3 * 8:02}:00", "xyz"[row % 3], row) for row in range(12)]
    assert read(table("id,time,crew,x", rows))["a"]["x"] == list(range(12))


def test_a_flag_beside_the_values_of_a_series_is_left_out():
    readings = readings_of({"timestamps": [0, 60], "values": {"x": [1, 2], "quality": ["good", "suspect"]}})
    assert (readings.columns, readings.ignored) == (("x",), ("quality",))
