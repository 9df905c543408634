import csv
import io

import pytest

from evenstep.formats.media import Media
from tests.formats.reading import readings_of
from tests.support.calls import only, refusal, reply, run, series

ROWS = [
    ["id", "timestamp", "temp", "energy"],
    ["pümp-1", "2025-01-13 10:00:00", "1.5", "1234.5"],
    ["pümp-1", "2025-01-15 14:00:00", "-2.25", "2345"],
    ["007", "2025-01-14 00:00:00", "", "12000.75"],
]


def saved(rows=ROWS, change=lambda cell: cell, **dialect):
    out = io.StringIO()
    csv.writer(out, **{"lineterminator": "\n", **dialect}).writerows([[change(cell) for cell in row] for row in rows])
    return out.getvalue()


def comma(cell):
    return cell.replace(".", ",")


CLEAN = saved()
HEADER, *LINES = CLEAN.splitlines(keepends=True)
SAME = {
    "CRLF": saved(lineterminator="\r\n"),
    "CR": saved(lineterminator="\r"),
    "no final newline": CLEAN.rstrip(),
    "BOM": "\ufeff" + CLEAN,
    "semicolons": saved(delimiter=";"),
    "tabs": saved(delimiter="\t"),
    "all quoted": saved(quoting=csv.QUOTE_ALL),
    "spaces": CLEAN.replace(",", " , "),
    "decimal commas": saved(change=comma, delimiter=";"),
    "quoted decimal commas": saved(change=comma),
    "thousands commas": saved(change=lambda c: {"1234.5": "1,234.5", "2345": "2,345"}.get(c, c)),
    "thousands points": saved(change=lambda c: {"1234.5": "1.234,5", "2345": "2.345"}.get(c, comma(c)), delimiter=";"),
    "thousands spaces": saved(change=lambda c: {"1234.5": "1\u202f234,5"}.get(c, comma(c)), delimiter=";"),
    "true minus": CLEAN.replace("-2.25", "\u22122.25"),
    "exponent": CLEAN.replace("1234.5", "1.2345E+03"),
    "capital names": CLEAN.replace("id,timestamp", "ID,TimeStamp"),
    "other names": CLEAN.replace("id,timestamp", "unique_id,ds"),
    "unknown time name": CLEAN.replace("timestamp", "Zeit"),
    "title": "Plant 3, weekly export\n\n" + CLEAN,
    "padded title": "Plant 3,,,\n,,,\n" + CLEAN.replace("timestamp", "Zeit"),
    "export details": "Date,2025-02-01\nlatitude,longitude\n52.5,13.4\n\n" + CLEAN,
    "sep line": "sep=;\n" + saved(delimiter=";"),
    "comments": "# a, b\n" + HEADER + LINES[0] + "# pump swapped\n# a,b,c,d\n" + "".join(LINES[1:]),
    "commented header": "# " + CLEAN,
    "units": HEADER + ",UTC,°C,[kWh a day]\n" + "".join(LINES),
    "units under other names": HEADER.replace("timestamp", "Zeit") + "-,-,K,kWh\n" + "".join(LINES),
    "empty rows": HEADER + "\n  \n,,,\n".join(LINES) + ",,,\n,\n",
    "joined files": HEADER + HEADER.join(LINES),
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "trailing separators on rows": HEADER + "".join(LINES).replace("\n", ",\n"),
    "pandas index": saved([[str(i - 1) if i else "", *row] for i, row in enumerate(ROWS)]),
    "remarks": saved([[*row, "two\nlines, here" if i else "Remarks"] for i, row in enumerate(ROWS)]),
    "flags": saved([[*row, "TRUE" if i else "checked"] for i, row in enumerate(ROWS)]),
    "date and clock apart": CLEAN.replace("timestamp", "Date,Time").replace(" ", ","),
    **{
        f"missing as {word}": CLEAN.replace(",,", f",{word},")
        for word in ("NA", "n/a", "#N/A", "NaN", "-inf", "Unknown")
    },
}


@pytest.mark.parametrize("name", SAME)
def test_a_resaved_file_gives_the_same_result(name):
    assert run(SAME[name], "step=1d") == run(CLEAN, "step=1d")


def test_the_clean_file():
    result = run(CLEAN, "step=1d")
    assert list(result) == ["pümp-1", "007"]
    assert (result["pümp-1"]["temp"], result["007"]["temp"]) == ([1.5, -0.375, -2.25], [None])
    assert result["007"]["energy"] == [12000.75]


@pytest.mark.parametrize(
    "text",
    [
        *("2025-01-13T14:05:00Z", "2025-01-13 14:05", "2025-01-13t14:05:00.000z", "2025-01-13T15:05:00+0100"),
        *("2025-01-13 15:05:00 +01:00", "2025-01-13 14:05:00 UTC", "2025-01-13 15:05:00 +0100 CET", "20250113T140500Z"),
        *(
            "2025/1/13 14:05",
            "13/01/2025 14:05",
            "1/13/2025 2:05:00 PM",
            "1/13/25 2:05\u202fpm",
            "13.01.2025 14:05:00,0",
        ),
        *("13 Jan 2025 14:05", "13-Jan-25 14:05", "January 13th, 2025, 2:05 p.m.", "Mon, 13 Jan 2025 14:05:00 GMT"),
        *("202501131405", "20250113140500", "1736777100", "1736777100.0", "1736777100000", "1736777100000000000"),
    ],
)
def test_time_spellings(text):
    assert only(f'date,x\n"{text}",1\n')["timestamps"] == ["2025-01-13T14:05:00Z"]


@pytest.mark.parametrize(
    ("text", "day"),
    [
        *[("2025-04", "2025-04-01"), ("Apr 2025", "2025-04-01"), ("2025-Q2", "2025-04-01"), ("202504", "2025-04-01")],
        *[("1958", "1958-01-01"), ("20250413", "2025-04-13"), ("2025-W02", "2025-01-06"), ("3/14/58", "1958-03-14")],
        *[("2025-04-13 24:00", "2025-04-14"), ("13/4/2025 12:00 AM", "2025-04-13")],
    ],
)
def test_periods(text, day):
    assert only(f"date,x\n{text},1\n")["timestamps"] == [f"{day}T00:00:00Z"]


def test_day_and_month_order_is_inferred_over_the_whole_column():
    body = "id,date,x\n" + "a,01/02/2025,1\n" * 500 + "b,13/02/2025,1\n"
    assert run(body)["a"]["timestamps"] == ["2025-02-01T00:00:00Z"]


@pytest.mark.parametrize(
    ("body", "mention", "option", "expected"),
    [
        ("date,x\n01/02/2025,1\n", "01/02/2025", "dayfirst=false", {"timestamps": ["2025-01-02T00:00:00Z"]}),
        ("date,x\n25-01-13,1\n", "25-01-13", "dayfirst=true", {"timestamps": ["2013-01-25T00:00:00Z"]}),
        ("date;x\n2025-01-01;1.234\n", "1.234", "decimal=comma", {"x": [1234]}),
        ('date,x\n2025-01-01,"1,234"\n', "1,234", "decimal=comma", {"x": [1.234]}),
        ("date,x\n45670.5,1\n", "serial", "time_unit=s", {"timestamps": ["1970-01-01T12:41:10Z"]}),
        ("time,x\n1.73616E+12,1\n", "rounded", "time_unit=ms", {"x": [1]}),
        ("opened,closed,x\n2025-01-01,2025-01-02,1\n", "'opened', 'closed'", "time_column=CLOSED", {"x": [1]}),
        ("site,room,date,x\na,b,2025-01-01,1\na,c,2025-01-02,2\n", "'site', 'room'", "id_column=site", {"x": [1, 2]}),
        ("id,date,kind,x\na,2025-01-01,hot,1\na,2025-01-01,wet,3\n", "'kind'", "id_column=id", {"x": [2]}),
        ("date,x,y\n2025-01-01,1,4\n2025-01-02,2,5%\n", "5%", "value_columns=x&id_column=", {"x": [1, 2]}),
    ],
)
def test_what_is_ambiguous_is_refused_with_the_option_that_settles_it(body, mention, option, expected):
    detail = refusal(body)
    assert mention in detail
    assert option.partition("=")[0] in detail
    assert expected.items() <= only(body, option).items()


@pytest.mark.parametrize(
    ("body", "status", "mentions"),
    [
        (CLEAN.replace("2345", "12 kWh"), 422, ["pümp-1", "row 2", "'12 kWh'", "energy"]),
        (CLEAN.replace("2345", "true"), 422, ["pümp-1", "'true'"]),
        (CLEAN.replace("2345", "1.2.3"), 422, ["1.2.3"]),
        (CLEAN.replace("01-15", "02-30"), 422, ["pümp-1", "row 2", "2025-02-30"]),
        (CLEAN.replace("2025-01-15", "2300-01-15"), 422, ["2300", "outside"]),
        (CLEAN.replace("14:00:00", "14:00 CST"), 422, ["CST"]),
        (CLEAN.replace("2025-01-15 14:00:00", "now"), 422, ["'now'"]),
        (CLEAN + "Total,,1,2\n", 422, ["Total", "missing"]),
        (CLEAN + ",2025-01-16,1,2\n", 422, ["row 4", "id"]),
        (CLEAN + "a,2025-01-16,1,5,2\n", 400, ["5 fields", "has 4"]),
        ('id,date,x,note\na,2025-01-01,1,"open\na,2025-01-02,2,b\n', 400, ["quote"]),
        ("date,x\n13/01/2025,1\n01/13/2025,1\n", 422, ["13/01/2025", "01/13/2025"]),
        ("date,x,y\n2025-01-01,1,1\n2025-01-02,oops,2\n", 422, ["oops"]),
        ("when,x\nsoon,NA\n2025-01-01,1\n2025-01-02,1\n", 422, ["soon"]),
        ("date,x,x\n2025-01-01,1,2\n", 422, ["two columns", "'x'"]),
        ("date,x,x_imputed\n2025-01-01,1,2\n", 422, ["x_imputed"]),
        ("".join(LINES), 422, ["header"]),
        ("id,x\na,1\n", 422, ["time_column"]),
        ("id,date\na,2025-01-01\n", 422, ["no column of numbers"]),
        (HEADER, 422, ["no readings"]),
        ("", 422, ["no readings"]),
        ("just words\n", 400, ["just words"]),
    ],
)
def test_bad_files_are_refused_by_name(body, status, mentions):
    detail = refusal(body, status=status)
    assert [word for word in mentions if word not in detail] == []


def test_an_id_may_look_like_a_comment_a_number_or_a_missing_value():
    assert list(run("id,date,x\n" + "".join(f"{name},2025-01-01,1\n" for name in ("#1", "1", "1.0", "NA")))) == [
        *("#1", "1", "1.0", "NA")
    ]


def test_several_id_columns_join():
    assert list(run("a,b,date,x\n1,p,2025-01-01,1\n2,p,2025-01-01,1\n1,p,2025-01-02,1\n", "id_column=b,a")) == [
        "p/1",
        "p/2",
    ]


def test_a_reply():
    assert reply(series([1, None, 2.5]), "fill=none", accept=Media.CSV).decode().splitlines() == [
        "id,timestamp,value,value_imputed",
        "a,2025-01-06T10:00:00Z,1,false",
        "a,2025-01-06T10:01:00Z,,true",
        "a,2025-01-06T10:02:00Z,2.5,false",
    ]


@pytest.mark.parametrize(
    ("text", "written"),
    [(text, "'" + text) for text in ("=1+1", "+cmd", "-2+3", "@SUM(A1)", " =1", "\t1")]
    + [(text, text) for text in ("-5", 'a,"b"\nc', "a;=1")],
)
def test_ids_and_names_stay_text_in_a_spreadsheet(text, written):
    body = reply(series({text: [-1]}, id=text), accept=Media.CSV).decode()
    header, row = csv.reader(io.StringIO(body, newline=""))
    assert (header[2], row[0], row[2]) == (written, written, "-1")
    assert ";" not in text or f'"{text}"' in body.splitlines()[1]


def test_numbers_that_tell_apart_the_rows_of_each_time_are_not_averaged_as_a_value():
    rows = [f"{store},2026-01-0{day},{store * day}" for store in (1, 2) for day in (1, 2)]
    body = "\n".join(["store,date,sales", *rows])
    assert all(words in refusal(body) for words in ("'store'", "id_column"))
    assert [each["sales"] for each in run(body, "id_column=store").values()] == [[1, 2], [2, 4]]
    assert only(body, "id_column=")["sales"] == only(body, "value_columns=sales")["sales"] == [1.5, 3]


def test_repeated_times_with_whole_readings_are_still_combined():
    result = only("date,a,b\n2026-01-01,1,10\n2026-01-01,3,20\n2026-01-02,5,30\n2026-01-02,7,30")
    assert (result["a"], result["b"]) == ([2, 6], [15, 30])


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize("note", ["plain", "two{newline}b,2026-01-01,5,lines"])
def test_a_large_file_may_have_a_line_break_in_quotes_where_its_blocks_meet(newline, note):
    """The second line of the note looks like a row."""
    row = f'"a",2026-01-01,1,"{"x" * 80}"{newline}'
    before = (2**20 - 20) // len(row)
    note = note.format(newline=newline) + "y" * 200
    rows = row * before + f'"a",2026-01-01,7,"{note}"{newline}' + row * 4 * before
    body = f"id,date,x,note{newline}{rows}"
    readings = readings_of(body, "id_column=id&value_columns=x")
    assert (readings.ids, readings.values[0].sum()) == (["a"], 5 * before + 7)
