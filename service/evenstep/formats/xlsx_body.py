"""Excel workbooks. A sheet is written out as CSV, so that it is read by the same rules."""

import csv
import io
import warnings
import zipfile
from collections.abc import Iterator
from datetime import datetime, time, timedelta
from importlib import import_module
from itertools import islice
from typing import Any

from evenstep.core.budget import charge, checkpoint
from evenstep.core.limits import Limits
from evenstep.core.names import fold
from evenstep.core.options import Options
from evenstep.errors import EvenstepError, InvalidInputError, MalformedBodyError, listed, quote, suggestion
from evenstep.formats.body_table import BodyTable
from evenstep.formats.csv_body import read_text_columns
from evenstep.formats.rows import no_readings

_MOST_ROWS = 2**20  # Excel's own limit
_EMPTY_ROWS_PER_CHECKPOINT = 4096
_SEARCHED_ROWS = 500
_LEAST_BYTES = 2**20  # openpyxl's objects for any workbook
_BYTES_PER_ROW = 250
_BYTES_PER_CELL = 100
_DECODED = ", once decoded,"
_DRIFT = timedelta(milliseconds=5)
_FIRST_DAY = datetime(1900, 1, 1)

_Row = dict[int, Any]
"""The cells that are not empty, by column."""

# openpyxl warns of each style and extension that it passes over.
warnings.filterwarnings("ignore", module=r"openpyxl\.")


class _FileWithCheckpoints(io.BytesIO):
    """A body whose every read is a checkpoint, since openpyxl has no other hook while it loads."""

    def read(self, size: int | None = -1, /) -> bytes:
        checkpoint()
        return super().read(size)


def parse_xlsx(body: bytes, options: Options, limits: Limits) -> BodyTable:
    charge(_LEAST_BYTES)
    openpyxl = import_module("openpyxl")  # slow to import, and seldom needed

    try:
        with zipfile.ZipFile(io.BytesIO(body)) as archive:  # zipfile reads no member past its stated size
            limits.check_size(sum(member.file_size for member in archive.infolist()), ", once decompressed,")
            charge(sum(map(_parsed_bytes, archive.infolist())))
        # In this mode rows are streamed, so a far-away cell costs no grid of empty ones.
        book = openpyxl.load_workbook(_FileWithCheckpoints(body), read_only=True, data_only=True, keep_links=False)
        rows = list(_rows(_choose_sheet(book.worksheets, options.sheet, limits), limits))
    except (EvenstepError, MemoryError):
        raise
    except Exception as error:  # openpyxl lets through whatever a damaged part causes
        raise MalformedBodyError(f"the body is not a valid .xlsx workbook: {str(error)[:120]!a}") from None
    return BodyTable(*read_text_columns(_as_csv(rows, options, limits), options.time_column or (), delimiters="\t"))


def _parsed_bytes(member: zipfile.ZipInfo) -> int:
    """Sheets and strings are streamed. Any other part of XML is parsed whole, into a tree and then into objects."""
    is_streamed = "worksheets/" in member.filename or "sharedStrings" in member.filename
    return member.file_size * (16 if member.filename.endswith((".xml", ".rels")) and not is_streamed else 2)


def _choose_sheet(sheets: list[Any], wanted: str | None, limits: Limits) -> Any:
    titles = [sheet.title for sheet in sheets]
    if wanted is not None:
        by_title = {str(number): sheet for number, sheet in enumerate(sheets, 1)}
        by_title |= {fold(sheet.title): sheet for sheet in sheets}
        if fold(wanted) not in by_title:
            raise InvalidInputError(
                f"there is no sheet {quote(wanted)}; {suggestion(wanted, titles)}",
                code="invalid_option",
                option="sheet",
            )
        return by_title[fold(wanted)]
    visible = [sheet for sheet in sheets if sheet.sheet_state == "visible"]
    if len(visible) == 1:
        return visible[0]
    tops = [(sheet, list(islice(_rows(sheet, limits), _SEARCHED_ROWS))) for sheet in visible]
    tables = [sheet for sheet, top in tops if any(map(_could_be_reading, top))] or [sheet for sheet, top in tops if top]
    if len(tables) > 1:
        raise InvalidInputError(
            f"the sheets {listed(sheet.title for sheet in tables)} each hold a table; choose one with sheet",
            code="invalid_option",
            option="sheet",
        )
    if not tables:
        raise no_readings()
    return tables[0]


def _could_be_reading(row: _Row) -> bool:
    return sum(not isinstance(value, str) or value[:1].isdigit() for value in row.values()) > 1


def _rows(sheet: Any, limits: Limits) -> Iterator[_Row]:
    sheet.reset_dimensions()  # what a sheet states of its size is often wrong
    cells = 0
    size = 0
    for number, values in enumerate(sheet.iter_rows(values_only=True), 1):
        if number > _MOST_ROWS:
            raise MalformedBodyError(f"the sheet has over {_MOST_ROWS:,} rows, which no workbook can")
        if not values:  # one far-away row stands for a great many of these
            if number % _EMPTY_ROWS_PER_CHECKPOINT == 0:
                checkpoint()
            continue
        cells += len(values)
        limits.check_size(8 * cells, _DECODED)
        if filled := len(values) - values.count(None):
            size += _BYTES_PER_ROW + _BYTES_PER_CELL * filled
            charge(size)
            yield {column: value for column, value in enumerate(values) if value is not None}


def _as_csv(rows: list[_Row], options: Options, limits: Limits) -> bytes:
    columns = sorted({column for row in rows for column in row})
    limits.check_table(len(rows), len(columns))
    # Cells may all point at one long shared string.
    limits.check_size(sum(len(value) for row in rows for value in row.values() if isinstance(value, str)), _DECODED)
    # Times are floats, which drift by a few milliseconds when a step is added down a column.
    times = (value for row in rows for value in row.values() if isinstance(value, datetime))
    rounds = all(value.microsecond < 5000 or value.microsecond >= 995_000 for value in times)
    with_clocks = {
        column
        for row in rows
        for column, value in row.items()
        if isinstance(value, datetime) and value.time() != time()
    }

    out = io.StringIO()
    writer = csv.writer(out, delimiter="\t")
    for row in rows:
        checkpoint()
        writer.writerow(_spell(row.get(column), rounds, column in with_clocks, options.decimal) for column in columns)
    text = out.getvalue().encode(errors="replace")
    limits.check_size(len(text), _DECODED)
    return text


def _spell(value: Any, rounds: bool, has_clock: bool, decimal: str | None) -> str:
    if isinstance(value, float):
        digits, mark, exponent = repr(value).removesuffix(".0").partition("e")
        # With a fourth decimal, 1.234 cannot be taken for a thousand and more.
        text = (digits + "0" if digits[-4:-3] == "." else digits) + mark + exponent
        return text.replace(".", ",") if decimal == "comma" else text
    if isinstance(value, datetime):
        if value == _FIRST_DAY:  # a clock time of one whole day
            return "24:00:00"
        if rounds and value.year < datetime.max.year:
            value = (value + _DRIFT).replace(microsecond=0)
        return str(value.isoformat(" ") if has_clock else value.date().isoformat())
    if isinstance(value, timedelta):
        minutes, seconds = divmod(round(value.total_seconds()), 60)
        return f"{minutes // 60:02}:{minutes % 60:02}:{seconds:02}"
    return "" if value is None else str(value)
