import io
import zipfile
from datetime import date, datetime, time, timedelta

import openpyxl
import pytest

from evenstep.core.limits import Limits
from evenstep.formats.media import Media
from tests.formats.reading import error_of, read

SHEET = [
    ["Meter", "Read at", "kWh"],
    ["north", datetime(2026, 2, 3), 1.234],
    ["north", datetime(2026, 2, 3, 0, 15), 1200],
    ["south", datetime(2026, 2, 3, 0, 15), None],
]
EXPECTED = {
    "north": {"time": ["2026-02-03", "2026-02-03T00:15"], "kWh": [1.234, 1200]},
    "south": {"time": ["2026-02-03T00:15"], "kWh": [None]},
}
SMALL = Limits(max_body_bytes=2**20)


def workbook(edit=lambda book: None, **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    edit(book)
    book.save(sink := io.BytesIO())
    return sink.getvalue()


def with_parts(body, change):
    with (
        zipfile.ZipFile(io.BytesIO(body)) as old,
        zipfile.ZipFile(sink := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as new,
    ):
        for name, content in change({name: old.read(name) for name in old.namelist()}).items():
            new.writestr(name, content)
    return sink.getvalue()


def with_sheet_xml(old, new):
    part = "xl/worksheets/sheet1.xml"
    return with_parts(workbook(Data=SHEET), lambda parts: parts | {part: parts[part].replace(old, new)})


def cells(body, query="", **request):
    return read(body, query, media=Media.XLSX, **request)


@pytest.mark.parametrize(
    "rows",
    [
        SHEET,
        [["Hall 2, February"], [], *([None, None, *row] for row in SHEET), []],
        [SHEET[0], [None, None, "[kWh]"], *SHEET[1:]],
        [*SHEET[:3], [*SHEET[3][:2], "#N/A"]],
        [SHEET[0], *([name, f"{at:%d %b %Y %H:%M}", value] for name, at, value in SHEET[1:])],
        [["Meter", "Day", "Clock", "kWh"], *([name, at.date(), at.time(), value] for name, at, value in SHEET[1:])],
        [SHEET[0], *([name, at - timedelta(milliseconds=2), value] for name, at, value in SHEET[1:])],
    ],
    ids=["plain", "title and margin", "units", "an error value", "times as text", "date and clock", "drifting times"],
)
def test_a_sheet(rows):
    assert cells(workbook(Data=rows)) == EXPECTED


@pytest.mark.parametrize("query", ["", "decimal=comma"])
def test_typed_numbers_are_not_reread_by_the_decimal_mark_of_text(query):
    result = cells(workbook(Data=[["date", "x", "y"], [date(2026, 2, 3), 1.234, "1,5"]]), query)
    assert (result["0"]["x"], result["0"]["y"]) == ([1.234], [1.5])


def test_true_milliseconds_and_the_end_of_a_day_are_kept():
    fine = [["time", "x"], *([datetime(2026, 2, 3, 1, 1, 1, 1000 * ms), 1] for ms in (2, 500))]
    assert cells(workbook(Data=fine))["0"]["time"] == ["2026-02-03T01:01:01.002", "2026-02-03T01:01:01.500"]
    days = [["date", "clock", "x"], *([date(2026, 2, 3), clock, 1] for clock in (time(23), timedelta(1)))]
    assert cells(workbook(Data=days))["0"]["time"] == ["2026-02-03T23:00", "2026-02-04"]


def test_dates_as_columns():
    result = cells(workbook(Data=[["Shop", date(2026, 1, 1), date(2026, 2, 1)], ["east", 4, 5]]))
    assert result == {"east": {"time": ["2026-01-01", "2026-02-01"], "value": [4, 5]}}


def test_the_only_table_needs_no_sheet():
    def hide(book):
        book["Old"].sheet_state = "hidden"

    assert (
        cells(workbook(hide, Empty=[], About=[["Exported", date(2026, 2, 4)]], Old=SHEET[:2], Data=SHEET)) == EXPECTED
    )


def test_several_tables_need_sheet():
    body = workbook(January=SHEET[:2], February=SHEET)
    assert cells(body, "sheet=february") == cells(body, "sheet=2") == EXPECTED
    for query, words in (("", "'January', 'February'"), ("sheet=Febuary", "did you mean 'February'")):
        error = error_of(body, query, media=Media.XLSX)
        assert (error.option, words in str(error)) == ("sheet", True)


def test_the_size_that_a_sheet_states_is_not_trusted():
    assert cells(with_sheet_xml(b"A1:C4", b"A1:A1")) == cells(with_sheet_xml(b"A1:C4", b"A1:XFD1048576")) == EXPECTED


def test_a_far_away_cell_costs_no_grid():
    def stray(book):
        book["Data"]["XFD1048576"] = " "

    assert cells(workbook(stray, Data=SHEET), limits=SMALL) == EXPECTED


def shared_strings():
    row = b'<row><c t="s"><v>0</v></c><c t="s"><v>0</v></c></row>'
    kind = b"application/vnd.openxmlformats-officedocument.spreadsheetml.sharedStrings+xml"
    space = b"http://schemas.openxmlformats.org/spreadsheetml/2006/main"

    def change(parts):
        part = b'<Override PartName="/xl/long.xml" ContentType="%b"/><Override' % kind
        parts["[Content_Types].xml"] = parts["[Content_Types].xml"].replace(b"<Override", part, 1)
        return parts | {"xl/long.xml": b'<sst xmlns="%b"><si><t>%b</t></si></sst>' % (space, b"x" * 30_000)}

    return with_parts(with_sheet_xml(b"</sheetData>", row * 1000 + b"</sheetData>"), change)


TOO_LARGE = {
    "a part": lambda: with_sheet_xml(b"</sheetData>", b" " * 2**21 + b"</sheetData>"),
    "shared strings": shared_strings,
    "wide rows": lambda: with_sheet_xml(b"</sheetData>", b'<row><c r="XFD5"/></row>' * 100 + b"</sheetData>"),
}


@pytest.mark.parametrize("name", TOO_LARGE)
def test_a_small_workbook_that_expands_past_the_limit_is_refused(name):
    body = TOO_LARGE[name]()
    assert len(body) < 20_000
    assert error_of(body, media=Media.XLSX, limits=SMALL).code == "body_too_large"


@pytest.mark.parametrize(
    "body",
    [
        b"date,x\n2026-02-03,1\n",
        with_sheet_xml(b"</sheetData>", b""),
        with_sheet_xml(b'<row r="4"', b'<row r="9999999999"'),
        with_sheet_xml(b"<worksheet", b'<!DOCTYPE w [<!ENTITY e "text">]><worksheet'),
    ],
    ids=["CSV", "broken XML", "no such row", "entities"],
)
def test_what_is_no_workbook_is_a_400(body):
    assert error_of(body, media=Media.XLSX).code == "malformed_body"
