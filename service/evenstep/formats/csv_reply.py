"""CSV replies. Users' text stays text when a spreadsheet opens them."""

import re
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from evenstep.core.instants import UNITS
from evenstep.core.options import TimeFormat
from evenstep.core.table import TEXT, TIME, Result
from evenstep.formats.arrow_reply import TIMESTAMP, Batches
from evenstep.formats.chunks import Chunk
from evenstep.formats.csv_rows import write_rows
from evenstep.formats.input_reply import for_text
from evenstep.formats.json_reply import epoch_times

_FORMULA = re.compile(r"(?!-\d+(?:\.\d+)?\Z)(?:\s*[=+\-@\uff1d\uff0b\uff0d\uff20]|[\t\r\n])")
# Semicolons and tabs too, because a spreadsheet may split on those.
_NEEDS_QUOTES = re.compile(r'[,;"\t\r\n]')


def write_csv(result: Result, time_format: TimeFormat) -> Iterator[Chunk]:
    source = result.source and for_text(result.source, time_format)
    batches = Batches(replace(result, source=source), as_text=True, encodes_ids=True)
    names = map(_inert, batches.schema.names)
    fields = ('"{}"'.format(name.replace('"', '""')) if _NEEDS_QUOTES.search(name) else name for name in names)
    yield (",".join(fields) + "\n").encode()
    ids = len(source.ids) if source else 1
    dtypes = list(enumerate(result.dtypes.values(), len(batches.keys)))
    texts = [*range(ids), *(position for position, dtype in dtypes if dtype is TEXT)]
    times = [ids, *(position for position, dtype in dtypes if dtype is TIME)]
    yield from batches.map(partial(_rows, texts=texts, times=times, time_format=time_format))


def _inert(text: str) -> str:
    return "'" + text if _FORMULA.match(text) else text


def _rows(batch: pa.RecordBatch, texts: list[int], times: list[int], time_format: TimeFormat) -> Chunk:
    """`texts` and `times` are the positions of such columns."""
    # Texts and times repeat, so each distinct one is spelled once.
    columns = batch.columns
    quotes = False
    for position in texts:
        column = pc.dictionary_encode(columns[position])
        names = list(map(_inert, column.dictionary.to_pylist()))
        columns[position] = pa.DictionaryArray.from_arrays(column.indices, pa.array(names, pa.string()), safe=False)
        quotes |= bool(_NEEDS_QUOTES.search("".join(names)))
    for position in times:
        if columns[position].type == TIMESTAMP:
            column = pc.dictionary_encode(columns[position].view(pa.int64()))
            spelled = _spell(column.dictionary, time_format)
            columns[position] = pa.DictionaryArray.from_arrays(column.indices, spelled, safe=False)
    return write_rows(columns, quotes=quotes)


def _spell(times: pa.Array, time_format: TimeFormat) -> pa.Array:
    ns = times.to_numpy()
    if time_format != "iso":
        numbers = epoch_times(ns, time_format)
        # Arrow would write a float of this size with an exponent.
        return pa.array(numbers if numbers.dtype == np.int64 else [repr(number) for number in numbers.tolist()])
    unit = next(unit for unit, size in UNITS.items() if not (ns % size).any())
    texts = pa.array(ns // UNITS[unit], pa.timestamp(unit)).cast(pa.string())
    return pc.binary_join_element_wise(pc.binary_replace_slice(texts, 10, 11, "T"), "Z", "")
