"""Columns as lines of CSV, by Arrow's writer or, where cores are few, by one that gives the same bytes for less work.

That one spells every field once, with a comma after it, and one `take` puts them all in order. orjson spells its
floats, three times as fast as Arrow, but holds the GIL.
"""

import numpy as np
import orjson
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from evenstep.core.arrays import Array, Floats
from evenstep.core.threads import usable_cores
from evenstep.formats.columns import is_text, plain, to_numpy

_MOST_CORES_FOR_ORJSON = 4
_FLOATS_A_CALL = 2**14  # about half a millisecond
_EMPTY_AND_FLAGS = pa.array([",", "false,", "true,"])


class _Fields:
    """Spelled fields, end to end."""

    def __init__(self) -> None:
        self.arrays = [_EMPTY_AND_FLAGS]
        self.count = len(_EMPTY_AND_FLAGS)

    def add(self, array: pa.Array) -> Array:
        """Gives their numbers."""
        self.arrays.append(array)
        self.count += len(array)
        return np.arange(self.count - len(array), self.count, dtype=np.int32)


def write_rows(columns: list[pa.Array], *, quotes: bool) -> memoryview:
    """With `quotes`, all text is quoted. Without, none may need it."""
    return (_with_orjson if usable_cores() <= _MOST_CORES_FOR_ORJSON else _with_arrow)(columns, quotes)


def _with_arrow(columns: list[pa.Array], quotes: bool) -> memoryview:
    sink = pa.BufferOutputStream()
    pyarrow.csv.write_csv(
        pa.record_batch(list(map(plain, columns)), [""] * len(columns)),
        sink,
        pyarrow.csv.WriteOptions(include_header=False, batch_size=8192, quoting_style="needed" if quotes else "none"),
    )
    return memoryview(sink.getvalue()).cast("B")


def _with_orjson(columns: list[pa.Array], quotes: bool) -> memoryview:
    fields = _Fields()
    numbers = np.empty((len(columns), len(columns[0])), np.int32)
    floats = []
    for position, column in enumerate(columns):
        if pa.types.is_float64(column.type):
            floats.append(position)
        elif pa.types.is_boolean(column.type) and not column.null_count:
            numbers[position] = to_numpy(column).view(np.int8) + 1
        elif pa.types.is_dictionary(column.type):
            known = np.append(fields.add(_spell(column.dictionary, quotes)), np.int32(0))
            known.take(
                to_numpy(column.indices.fill_null(-1) if column.null_count else column.indices), out=numbers[position]
            )
        else:
            numbers[position] = fields.add(_spell(column, quotes))
    if floats:  # all at once, since a table may have thousands of short columns
        values = np.concatenate([to_numpy(columns[position]) for position in floats])
        numbers[floats] = _add_floats(fields, values).reshape(len(floats), -1)

    _, offsets, letters = pc.take(pa.concat_arrays(fields.arrays), numbers.T.ravel(), boundscheck=False).buffers()
    line_ends = np.frombuffer(offsets, np.int32, numbers.size + 1)[len(columns) :: len(columns)]
    text = np.frombuffer(letters, np.uint8, line_ends[-1])
    text[line_ends - 1] = ord("\n")
    return text.data


def _spell(column: pa.Array, quotes: bool) -> pa.Array:
    texts = column.cast(pa.string())
    if quotes and is_text(column.type):
        texts = pc.binary_join_element_wise('"', pc.replace_substring(texts, '"', '""'), '"', "")
    return pc.binary_join_element_wise(texts, ",", "", null_handling="replace")


def _add_floats(fields: _Fields, values: Floats) -> Array:
    # The two libraries differ in whole numbers and in where exponents start.
    sizes = np.abs(values)
    is_fraction = (sizes >= 1e-4) & (sizes < 1e10) & (values != np.rint(values))
    numbers = np.zeros(len(values), np.int32)
    numbers[is_fraction] = fields.add(_spell_fractions(values[is_fraction]))
    others = np.flatnonzero(~is_fraction & (values == values))
    numbers[others] = fields.add(_spell(pa.array(values[others]), quotes=False))
    return numbers


def _spell_fractions(values: Floats) -> pa.Array:
    parts: list[bytes | memoryview] = [b","]
    for start in range(0, len(values), _FLOATS_A_CALL):
        listed = orjson.dumps(values[start : start + _FLOATS_A_CALL], option=orjson.OPT_SERIALIZE_NUMPY)
        parts += memoryview(listed)[1:-1], b","
    text = np.frombuffer(b"".join(parts), np.uint8)
    offsets = np.flatnonzero(text == ord(",")).astype(np.int32)
    return pa.Array.from_buffers(pa.string(), len(values), [None, pa.py_buffer(offsets), pa.py_buffer(text[1:])])
