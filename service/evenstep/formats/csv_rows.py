"""Columns as lines of CSV: what Arrow's writer gives, in half the time.

Arrow's writer copies each field several times, and spells a dictionary's values again for each row. Here every field
is spelled once, with a comma after it, and one `take` puts them all in order.
"""

import numpy as np
import orjson
import pyarrow as pa
import pyarrow.compute as pc

from evenstep.core.arrays import Array, Floats
from evenstep.core.threads import usable_cores
from evenstep.formats.columns import is_text, to_numpy

_MOST_CORES_FOR_ORJSON = 4  # it spells a float three times as fast as Arrow, but holds the GIL
_FLOATS_A_CALL = 2**14  # about half a millisecond
_EMPTY_AND_FLAGS = pa.array([",", "false,", "true,"])


class _Fields:
    """Spelled fields, end to end."""

    def __init__(self) -> None:
        self.arrays = [_EMPTY_AND_FLAGS]
        self.count = len(_EMPTY_AND_FLAGS)

    def add(self, *arrays: pa.Array) -> Array:
        """Gives their numbers."""
        start = self.count
        self.arrays += arrays
        self.count += sum(map(len, arrays))
        return np.arange(start, self.count, dtype=np.int32)


def write_rows(columns: list[pa.Array], *, quotes: bool) -> memoryview:
    """With `quotes`, all text is quoted. Without, none may need it."""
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
    if usable_cores() > _MOST_CORES_FOR_ORJSON:
        return fields.add(_spell(pa.array(values, from_pandas=True), quotes=False))
    # The two libraries differ in whole numbers and in where exponents start.
    sizes = np.abs(values)
    is_fraction = (sizes >= 1e-4) & (sizes < 1e10) & (values != np.rint(values))
    fractions = values[is_fraction]
    blocks = (fractions[at : at + _FLOATS_A_CALL] for at in range(0, len(fractions), _FLOATS_A_CALL))
    numbers = np.zeros(len(values), np.int32)
    numbers[is_fraction] = fields.add(*map(_spell_fractions, blocks))
    others = np.flatnonzero(~is_fraction & (values == values))
    numbers[others] = fields.add(_spell(pa.array(values[others]), quotes=False))
    return numbers


def _spell_fractions(values: Floats) -> pa.Array:
    text = np.frombuffer(orjson.dumps(values, option=orjson.OPT_SERIALIZE_NUMPY), np.uint8).copy()
    text[0] = text[-1] = ord(",")  # in place of the brackets
    offsets = np.flatnonzero(text == ord(",")).astype(np.int32)
    return pa.Array.from_buffers(pa.string(), len(values), [None, pa.py_buffer(offsets), pa.py_buffer(text[1:])])
