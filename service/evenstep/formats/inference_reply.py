"""The Open Inference Protocol's reply, written a block at a time from the pieces of a result."""

import io
from collections.abc import Iterator
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import orjson

from evenstep.core.arrays import Array, offsets_of
from evenstep.core.instants import UNITS
from evenstep.core.table import TEXT, TIME, Result
from evenstep.errors import EvenstepError, InvalidInputError, quote
from evenstep.formats.chunks import Chunk, gathered, split
from evenstep.formats.input_reply import known_times
from evenstep.formats.json_reply import BLOCK_VALUES, errors_in_parts, list_in_parts

DATATYPES = {np.bool_: "BOOL", np.int64: "INT64", np.float64: "FP64", TEXT: "BYTES", TIME: "INT64"}
_NO_TIME = np.iinfo(np.int64).min  # NumPy's NaT


class Tensor(NamedTuple):
    """An output's values, in parts that are never joined."""

    dtype: type
    parts: list[Array]

    def blocks(self) -> Iterator[Array]:
        return (part[at : at + BLOCK_VALUES] for part in self.parts for at in range(0, len(part), BLOCK_VALUES))

    def raw_parts(self) -> list[Array]:
        return [_raw_texts(part) for part in self.parts] if self.dtype is TEXT else self.parts


class Output(NamedTuple):
    """A tensor that was asked for, and whether as raw bytes."""

    name: str
    tensor: Tensor
    is_binary: bool


def output_tensors(result: Result, series: int, unit: str) -> dict[str, Tensor]:
    if name := min(result.dtypes.keys() & {"timestamps", "offsets"}, default=None):
        raise InvalidInputError(
            f"a column cannot be named {quote(name)}; rename it in value_columns",
            code="duplicate_column",
            column=name,
            option="value_columns",
        )
    counts = np.zeros(series, np.int64)
    tensors = {name: Tensor(dtype, []) for name, dtype in result.dtypes.items()}
    ticks = Tensor(np.int64, [])
    for piece in result.pieces:
        table = piece()
        counts[list(map(int, table.ids))] = np.diff(table.offsets)  # a skipped series keeps its place, with no rows
        ticks.parts.append(_ticks(table.times, unit))
        for name, tensor in tensors.items():
            tensor.parts.append(_without_nulls(table.columns[name], tensor.dtype, unit))
    return {"timestamps": ticks, "offsets": Tensor(np.int64, [offsets_of(counts)]), **tensors}


def _ticks(times: Array, unit: str) -> Array:
    whole, rest = np.divmod(times, UNITS[unit])
    if rest.any():
        raise InvalidInputError(
            f"the grid's times are not whole {unit}; send timestamps in a finer unit",
            code="invalid_time",
            option="time_unit",
        )
    return whole


def _without_nulls(column: Array, dtype: type, unit: str) -> Array:
    """The protocol has no null, so text is empty instead, and a time the least INT64."""
    if dtype is TEXT:
        return np.where(column.astype(bool), column, "")
    if dtype is TIME:
        ticks = np.full(len(column), _NO_TIME)
        ticks[~np.isnat(column)] = _ticks(known_times(column), unit)
        return ticks
    return np.ascontiguousarray(column, dtype)


def _raw_texts(texts: Array) -> Array:
    """Each text's length in four bytes, and then its UTF-8."""
    rows = texts.tolist()
    encoded = {text: len(text.encode()).to_bytes(4, "little") + text.encode() for text in set(rows)}
    raw = io.BytesIO()
    raw.writelines(map(encoded.__getitem__, rows))
    return np.frombuffer(raw.getvalue(), np.uint8)


def write_outputs(
    model: str, version: str, request_id: str, outputs: list[Output], errors: dict[str, EvenstepError] | None
) -> tuple[int | None, Iterator[Chunk]]:
    """The length of the JSON if tensors follow it, and the body."""
    binary = {output.name: output.tensor.raw_parts() for output in outputs if output.is_binary}
    text = gathered(_document(model, version, request_id, outputs, binary, errors))
    if not binary:
        return None, text
    raw = split(part.view(np.uint8).data for parts in binary.values() for part in parts if len(part))
    first = next(text)
    length = len(first) + sum(map(len, text))
    if length == len(first):
        return length, chain([first], raw)
    # The length goes in a header, so long JSON is written twice rather than held.
    return length, chain(gathered(_document(model, version, request_id, outputs, binary, errors)), raw)


def _document(
    model: str,
    version: str,
    request_id: str,
    outputs: list[Output],
    binary: dict[str, list[Array]],
    errors: dict[str, EvenstepError] | None,
) -> Iterator[Chunk]:
    yield b'{"model_name":%b,"model_version":"1","id":%b,"outputs":[' % (orjson.dumps(model), orjson.dumps(request_id))
    for position, (name, tensor, is_binary) in enumerate(outputs):
        count = sum(map(len, tensor.parts))
        fields: dict[str, Any] = {"name": name, "datatype": DATATYPES[tensor.dtype], "shape": [count]}
        if position:
            yield b","
        if is_binary:
            yield orjson.dumps(fields | {"parameters": {"binary_data_size": sum(part.nbytes for part in binary[name])}})
        elif len(tensor.parts) == 1 and count <= BLOCK_VALUES and tensor.dtype is not TEXT:
            yield orjson.dumps(fields | {"data": tensor.parts[0]}, option=orjson.OPT_SERIALIZE_NUMPY)
        else:
            yield orjson.dumps(fields).removesuffix(b"}") + b',"data":'
            yield from list_in_parts(tensor.blocks())
            yield b"}"
    yield b'],"parameters":{"version":%b' % orjson.dumps(version)
    if errors is not None:  # as a string, because parameters are scalars
        yield b',"errors":"'
        yield from (orjson.dumps(str(part, "utf-8"))[1:-1] for part in errors_in_parts(errors))
        yield b'"'
    yield b"}}"
