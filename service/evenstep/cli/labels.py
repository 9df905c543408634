"""The known events that `evenstep calibrate --labels` reads: a CSV of `id,start,end`."""

from collections.abc import Callable, Collection
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from evenstep.core.arrays import Ints
from evenstep.core.instants import DAY, LATEST
from evenstep.core.limits import NO_LIMITS
from evenstep.core.names import fold
from evenstep.core.options import Options
from evenstep.core.zones import Clock
from evenstep.errors import Code, EvenstepError, InvalidInputError, UnsupportedFormatError, listed, quote, suggestion
from evenstep.formats.charsets import as_utf8
from evenstep.formats.column_names import ID_NAMES, names_a_key, names_a_start, names_a_subject, names_an_end
from evenstep.formats.columns import Column
from evenstep.formats.compression import decompress
from evenstep.formats.csv_body import read_text_columns
from evenstep.formats.media import Media, file_format
from evenstep.formats.times import TimeInput, explain_bad_time, parse_times
from evenstep.formats.typed_times import Kind


class Label(NamedTuple):
    """One known event's first and last instant."""

    start: int
    end: int


def read_labels(path: Path, charset: str, ids: Collection[str], options: Options) -> dict[str, list[Label]]:
    """By id. `ids` are the data's, and `options` say how its times are read."""
    try:
        form = file_format(path)
        if form.media is not Media.CSV:
            raise UnsupportedFormatError("save the labels as CSV")
        body = decompress(path.read_bytes(), form.codec, NO_LIMITS) if form.codec else path.read_bytes()
        columns, text = read_text_columns(as_utf8(body, charset, NO_LIMITS), ("start",))
        return _labels(columns, text.number, ids, options)
    except EvenstepError as error:
        cause = "there are no labels" if error.code == "no_readings" else error
        error.args = (f"--labels {quote(path.name)}: {cause}",)
        error.option = error.option or "labels"
        raise


def _labels(
    columns: dict[str, Column], number: Callable[[int], int], ids: Collection[str], options: Options
) -> dict[str, list[Label]]:
    def refusal(row: int, cause: str, code: Code) -> InvalidInputError:
        return InvalidInputError(f"row {number(row)}: {cause}", code=code, row=number(row))

    cells = {name: [cell.strip() for cell in column.to_pylist()] for name, column in columns.items()}
    # `timestamp` is what `only=events` calls the start.
    start_name = _find(cells, "start".__eq__, names_a_start, "timestamp".__eq__)
    end_name = _find(cells, "end".__eq__, names_an_end)
    if start_name is None or end_name is None:
        raise InvalidInputError(f"it needs the columns start and end, but has {listed(cells)}", code="missing_column")
    pairs = list(zip(cells[start_name], cells[end_name], strict=True))
    instants, kinds = _read_times(start_name, pairs, options)

    labels: dict[str, list[Label]] = {}
    for row, series in enumerate(_ids(cells, ids, options)):
        if series not in ids:
            cause = f"the data has no series {quote(series)}; {suggestion(series, ids)}"
            raise refusal(row, cause if series else "the id is missing", "invalid_id")
        for name, text, kind in zip((start_name, end_name), pairs[row], kinds[row], strict=True):
            if kind < Kind.LOCAL:
                raise refusal(row, explain_bad_time(text, kind, f" in column {quote(name)}"), "invalid_time")
        label = Label(*instants[row].tolist())
        if label.end < label.start:
            start, end = pairs[row]
            raise refusal(row, f"the end, {quote(end)}, is before the start, {quote(start)}", "invalid_time")
        labels.setdefault(series, []).append(label)
    return labels


def _find(names: Collection[str], *tests: Callable[[str], bool]) -> str | None:
    """The first name that passes the first test that any passes."""
    return next((name for test in tests for name in names if test(fold(name))), None)


def _ids(cells: dict[str, list[str]], ids: Collection[str], options: Options) -> list[str]:
    parts = [_find(cells, fold(name).__eq__) for name in options.id_column or ()]
    if not parts or None in parts:
        parts = [_find(cells, ID_NAMES.__contains__, names_a_subject, names_a_key)]
    if None not in parts:
        return ["/".join(row) for row in zip(*(cells[str(part)] for part in parts), strict=True)]
    if len(ids) != 1:
        detail = f"the data has {len(ids):,} series, so it needs a column id, but has {listed(cells)}"
        raise InvalidInputError(detail, code="missing_column", column="id")
    return list(ids) * len(next(iter(cells.values())))


def _read_times(name: str, pairs: list[tuple[str, str]], options: Options) -> tuple[Ints, Ints]:
    """Each label's two instants and their kinds. All are read as one column, so that one date settles `dayfirst`."""
    texts = [text for start, end in pairs for text in (start, end or start)]
    times = parse_times(TimeInput(name, pa.array(texts, pa.string())), options, from_text=True)
    kinds = np.broadcast_to(times.kinds, len(texts))
    instants = times.ns.copy()
    local = np.flatnonzero(kinds == Kind.LOCAL)
    # An end that is a date alone takes in that whole day.
    dates = [at for at in local if at % 2 and instants[at] % DAY == 0 and ":" not in texts[at]]
    instants[dates] += DAY - 1
    if len(local):
        instants[local] = Clock.covering(times.local_zone, instants[local]).to_instants(instants[local], local // 2)
    instants[1::2][[not end for _, end in pairs]] = LATEST
    return instants.reshape(-1, 2), kinds.reshape(-1, 2)
