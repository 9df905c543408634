"""CSV bodies, as people and spreadsheets save them. Every field is read as text, so that nothing is guessed."""

import contextlib
import re
from itertools import count

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from evenstep.core.arrays import Array, Mask
from evenstep.core.budget import budget, charge
from evenstep.core.limits import check_column_count
from evenstep.core.threads import parallel_map
from evenstep.errors import MalformedBodyError, quote
from evenstep.formats.checkpoints import with_checkpoints
from evenstep.formats.column_names import names_a_time
from evenstep.formats.columns import Column, mask_of, matches, tidy, to_mask
from evenstep.formats.csv_header import DELIMITERS, Header, find_header
from evenstep.formats.dates import DATE, LOOSE_PERIOD
from evenstep.formats.long_table import TextSource, by_name
from evenstep.formats.rows import no_readings
from evenstep.formats.time_text import TIME

_SKIPPED_ROWS_PER_CHECKPOINT = 1024
_BYTES_PER_FIELD = 12  # its offset in Arrow, and its number
_SMALL_BODY_BYTES = 2**16
_END_BYTES = 2**13  # where notes and totals would be
_BLOCK_BYTES = 2**20
_LARGE_BODY_BYTES = 4 * _BLOCK_BYTES
_SAMPLE_POSITIONS = np.random.default_rng(0).random(1024)

_MOST_FOOTER_ROWS = 20
_LONGEST_REMARK = 100
_holds_date = re.compile(rf"{DATE}|{LOOSE_PERIOD}").match
_is_total = re.compile(r" *(?:(?:grand )?totals?|sum|summe|gesamt):? *", re.IGNORECASE).fullmatch


def read_text_columns(
    body: bytes, time_columns: tuple[str, ...], delimiters: str = DELIMITERS
) -> tuple[dict[str, Column], TextSource]:
    """The table's fields by column, without titles, comments or totals. `time_columns` help to find the header."""
    header = find_header(body, time_columns, delimiters)
    check_column_count(len(header.names))
    charge(_table_bytes(body, _estimated_fields(body, header.delimiter)))
    table = _read_rows(body, header)
    charge(_table_bytes(body, table.num_rows * table.num_columns))

    filler = _filler_rows(table, header)
    filler[len(table) - _footer_length(table, header) :] = True
    kept = np.flatnonzero(~filler) if filler.any() else None
    if kept is not None:
        table = table.take(kept)
    if len(table) == 0:
        raise no_readings()
    text = TextSource(header.delimiter == ";", lambda row: 1 + (row if kept is None else int(kept[row])))

    # The first column may go unnamed, as pandas writes its index.
    named = [
        (name if name or position == 0 else f"column_{position + 1}", column)
        for position, (name, column) in enumerate(with_checkpoints(zip(header.names, table.columns, strict=True)))
        if name or not matches(column, r"\s*").all()
    ]
    return by_name([name for name, _ in named], (column for _, column in named)), text


def _table_bytes(body: bytes, fields: int) -> int:
    """A small body's table is not worth counting."""
    return 2 * len(body) + _BYTES_PER_FIELD * fields if len(body) > _SMALL_BODY_BYTES else 0


def _estimated_fields(body: bytes, delimiter: str) -> int:
    """From bytes taken at random, as a full count would slow the reading and a stride could fall in step with rows."""
    if len(body) <= _SMALL_BODY_BYTES:
        return 0
    drawn = np.frombuffer(body, np.uint8)[(_SAMPLE_POSITIONS * len(body)).astype(np.int64)].tobytes()
    return (drawn.count(delimiter.encode()) + drawn.count(b"\n")) * len(body) // len(drawn)


def _read_rows(body: bytes, header: Header) -> pa.Table:
    if header.end >= len(body):
        raise no_readings()
    ragged: list[pyarrow.csv.InvalidRow] = []
    # The handler may run on Arrow's threads, which lack this context, and Arrow discards what it raises.
    current = budget.get()
    interruptions: list[BaseException] = []
    calls = count(1)

    def on_ragged_row(row: pyarrow.csv.InvalidRow) -> str:
        if current and next(calls) % _SKIPPED_ROWS_PER_CHECKPOINT == 0:
            try:
                current.checkpoint()
            except BaseException as interruption:
                interruptions.append(interruption)
        if interruptions:
            return "error"
        text = row.text.strip(f' \t"{header.delimiter}')
        if not text or text.startswith("#"):
            return "skip"
        if row.actual_columns < row.expected_columns and _is_remark(text.split(header.delimiter)[0], header):
            return "skip"
        ragged.append(row)
        return "error"

    has_quotes = b'"' in body
    try:
        table = _read_line_by_line(body, header) if has_quotes and len(body) > _LARGE_BODY_BYTES else None
        if table is None:
            table = _parse(body, header, newlines_in_values=has_quotes, invalid_row_handler=on_ragged_row)
    except pa.ArrowInvalid:
        if interruptions:
            raise interruptions[0] from None
        if not ragged:
            raise MalformedBodyError("the CSV has a row of over 1 MiB, or a quote that is never closed") from None
        row = ragged[0]
        fields = "1 field" if row.actual_columns == 1 else f"{row.actual_columns} fields"
        raise MalformedBodyError(
            f"the CSV row {quote(row.text)} has {fields}, but the header has {row.expected_columns}"
        ) from None
    # Arrow lets an open quote run to the end, taking the remaining rows with it.
    last = table.columns[-1][-1].as_py() if has_quotes and len(table) else ""
    if ("\n" in last or "\r" in last) and body.endswith(last.replace('"', '""').encode()):
        raise MalformedBodyError(f"the CSV has a quote that is never closed, before {quote(last)}")
    return table


def _parse(body: bytes, header: Header, **options: object) -> pa.Table:
    keys = [str(position) for position in range(len(header.names))]
    return pyarrow.csv.read_csv(
        pa.py_buffer(body)[header.end :],
        pyarrow.csv.ReadOptions(column_names=keys, use_threads=len(body) > _BLOCK_BYTES),
        pyarrow.csv.ParseOptions(delimiter=header.delimiter, **options),
        pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(keys, pa.string()), check_utf8=False),
    )


def _read_line_by_line(body: bytes, header: Header) -> pa.Table | None:
    """None unless each line is one row. To allow for line breaks in quotes, Arrow would first scan on one thread."""
    rows = np.frombuffer(body, np.uint8)[header.end :]
    ends = bytes(rows[:_END_BYTES]).splitlines()[:-1] + bytes(rows[-_END_BYTES:]).splitlines()[1:]
    if any(line.count(b'"') % 2 or line.count(header.delimiter.encode()) < len(header.names) - 1 for line in ends):
        return None
    with contextlib.suppress(pa.ArrowInvalid):
        table = _parse(body, header)
        # A row of two lines leaves the table a row short, even if Arrow has cut it and read its second half.
        blocks = [rows[start : start + _BLOCK_BYTES + 1] for start in range(0, len(rows), _BLOCK_BYTES)]
        if len(table) == 1 + sum(parallel_map(_count_line_starts, blocks)):
            return table
    return None


def _count_line_starts(block: Array) -> int:
    """After its first byte. Lines end in LF, CR or both, and empty ones do not count."""
    is_break = (block == ord("\n")) | (block == ord("\r"))
    return int(np.count_nonzero(is_break[:-1] > is_break[1:]))


def _is_remark(first_cell: str, header: Header) -> bool:
    """Whether a row starts with words where its time should be."""
    words = first_cell[:_LONGEST_REMARK].strip(' "').lower()
    return words[:1].isalpha() and names_a_time(header.names[0]) and not _holds_date(words)


def _footer_length(table: pa.Table, header: Header) -> int:
    """How many rows at the end are totals, or notes in the first column alone."""
    for length in range(min(_MOST_FOOTER_ROWS, len(table) - 1)):
        row = len(table) - 1 - length
        first = table.column(0)[row].as_py()
        if not _is_remark(first, header):
            return length
        if not _is_total(first) and any(column[row].as_py().strip() for column in table.columns[1:]):
            return length
    return max(min(_MOST_FOOTER_ROWS, len(table) - 1), 0)


def _filler_rows(table: pa.Table, header: Header) -> Mask:
    """Empty rows, comments, and the header again where files were joined."""
    first = table.column(0)
    # "#" and every blank sort before "$".
    filler = mask_of(lambda rows: pc.or_(pc.less(first[rows], "$"), pc.equal(first[rows], header.names[0])), len(first))
    if filler.any():
        rows = table.filter(filler)
        starts = tidy(rows.column(0))
        empty = np.ones(len(rows), bool)
        repeat = empty.copy()
        for column, name in zip(rows.columns, tidy(pa.array(header.names)), strict=True):
            if not (empty.any() or repeat.any()):
                break
            texts = tidy(column)
            empty &= matches(texts, "")
            repeat &= to_mask(pc.equal(texts, name)) if repeat.any() else False
        comment = matches(starts, "(?s)#.*")
        if comment.any():
            # An id may start with "#" too, but then a time follows it.
            has_time = np.any([matches(tidy(each), rf"{TIME}|\d+(?:\.\d+)?") for each in rows.columns[1:]], axis=0)
            comment &= ~has_time | matches(starts, rf"# *(?:{TIME}|\d{{9,}})")
        filler[filler.copy()] = empty | repeat | comment
    return filler
