"""The Open Inference Protocol's requests and replies: JSON, perhaps followed by tensors as raw little-endian bytes."""

import json
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated, Any

import msgspec
import numpy as np
import orjson
import pyarrow as pa

from evenstep.core.arrays import Array, offsets_of
from evenstep.core.budget import charge
from evenstep.core.instants import UNITS
from evenstep.core.limits import NO_LIMITS, Limits
from evenstep.core.options import Options
from evenstep.core.readings import Faults, Readings
from evenstep.core.table import Result
from evenstep.errors import InvalidInputError, MalformedBodyError, listed, quote, suggestion
from evenstep.formats.charsets import json_as_utf8
from evenstep.formats.input_reply import at_input_dates
from evenstep.formats.input_schema import describe_input
from evenstep.formats.json_reply import errors_json
from evenstep.formats.json_text import charge_parsing
from evenstep.formats.numbers import plain_numbers, read_numbers
from evenstep.formats.rows import Rows
from evenstep.formats.times import TimeInput, check_times, parse_times
from evenstep.formats.typed_times import epoch_unit

_INTEGERS = {
    f"{sign}INT{bits}": f"<{'u' if sign else 'i'}{bits // 8}" for sign in ("", "U") for bits in (8, 16, 32, 64)
}
_NUMBERS = _INTEGERS | {f"FP{bits}": f"<f{bits // 8}" for bits in (16, 32, 64)}
_INPUTS = {"timestamps": _INTEGERS, "values": _NUMBERS, "offsets": _INTEGERS}
DATATYPES = {np.bool_: "BOOL", np.int64: "INT64", np.float64: "FP64"}
# What Triton's and KServe's clients add. None of it means anything to a service that keeps no state.
_IGNORED = {"binary_data_output", "content_type", "headers", "sequence_id", "sequence_start", "sequence_end"}
_UNSUPPORTED = {"classification", "shared_memory_region"}

_CHUNK_BYTES = 2**21
_Parameters = dict[str, Any] | None


class _Output(msgspec.Struct):
    name: str
    parameters: _Parameters = None


class _Input(msgspec.Struct):
    name: str
    shape: Annotated[list[Annotated[int, msgspec.Meta(ge=0)]], msgspec.Meta(max_length=8)]
    datatype: str
    parameters: _Parameters = None
    data: list[Any] | None = None


class _Header(msgspec.Struct):
    inputs: list[_Input]
    id: str | None = None
    parameters: _Parameters = None
    outputs: list[_Output] | None = None


@dataclass(slots=True)
class Inference:
    """One inference request: its header and tensors, and the time unit and series count that its reply needs."""

    header: _Header
    tensors: dict[str, Array]
    unit: str = "s"
    series: int = 1

    @classmethod
    def parse(cls, body: bytes, header_length: str, charset: str = "utf-8", limits: Limits = NO_LIMITS) -> "Inference":
        if header_length and not (header_length.isdecimal() and len(header_length) < 20):
            raise MalformedBodyError(f"Inference-Header-Content-Length is {quote(header_length)}, not a length")
        at = int(header_length or 0) or len(body)
        text = json_as_utf8(body[:at], charset, limits)
        charge_parsing(text)
        try:
            # Python's own parser, because Triton's client writes a missing value as a bare NaN.
            header = msgspec.convert(json.loads(text), _Header)
            msgspec.json.encode([header.id, header.parameters, header.outputs])  # refuses lone surrogates
        except (ValueError, RecursionError) as error:
            raise MalformedBodyError(f"the body is not an inference request: {ascii(str(error)[:120])[1:-1]}") from None
        for each in [*header.inputs, *(header.outputs or ())]:
            if name := min(_UNSUPPORTED.intersection(each.parameters or ()), default=None):
                raise InvalidInputError(
                    f"tensor {quote(each.name)}: the parameter {name} is not supported", code="invalid_tensor"
                )

        tensors = {}
        for each in header.inputs:
            if each.name not in _INPUTS or each.name in tensors:
                raise InvalidInputError(
                    f"input {quote(each.name)} is unknown or repeated; send {listed(_INPUTS)}", code="invalid_tensor"
                )
            tensors[each.name], at = _read_tensor(each, body, at)
        if at != len(body):
            raise MalformedBodyError(f"the body has {len(body):,} bytes, but its header and tensors have {at:,}")
        return cls(header, tensors)

    def options(self) -> dict[str, Any]:
        options = {name: value for name, value in (self.header.parameters or {}).items() if name not in _IGNORED}
        if type(priority := options.get("priority")) is int:  # the protocol's: 1 is the highest, 0 the default
            options["priority"] = "low" if priority > 1 else "normal"
        if type(timeout_us := options.pop("timeout", None)) is int and timeout_us > 0:
            options.setdefault("timeout_ms", min(-(-timeout_us // 1000), 2**31 - 1))
        return options

    def readings(self, options: Options, limits: Limits, faults: Faults) -> Readings:
        """The series are named by their positions, from 0."""
        tensors = self.tensors
        self.tensors = {}
        if name := min({"timestamps", "values"} - tensors.keys(), default=None):
            raise InvalidInputError(f"input {quote(name)} is missing", code="invalid_tensor")
        ticks = tensors["timestamps"]
        values = tensors["values"]
        if ticks.ndim != 1 or values.ndim not in (1, 2) or len(values) != len(ticks) or values.size == 0:
            shapes = f"{list(ticks.shape)} and {list(values.shape)}"
            raise InvalidInputError(
                f"timestamps and values must be [N], and [N] or [N, columns], not {shapes}", code="invalid_tensor"
            )
        values = values.reshape(len(ticks), -1)
        limits.check_table(*values.shape)
        charge(8 * values.size + 16 * len(ticks))
        names = options.value_columns or ("value",)
        if len(set(names)) != len(names) or len(names) != values.shape[1]:
            raise InvalidInputError(
                f"give each of the {values.shape[1]} columns of values a name in value_columns",
                code="invalid_option",
                option="value_columns",
            )
        offsets = tensors.get("offsets", np.array([0, len(ticks)])).astype(np.int64)
        if (
            offsets.ndim != 1
            or offsets[:1].tolist() != [0]
            or offsets[-1] != len(ticks)
            or (np.diff(offsets) < 0).any()
        ):
            raise InvalidInputError(
                f"offsets must rise from 0 to {len(ticks)}, the number of timestamps", code="invalid_tensor"
            )
        limits.check_table(len(offsets), 16)  # a series without readings costs memory too

        self.unit = options.time_unit or epoch_unit(ticks)
        self.series = len(offsets) - 1
        rows = Rows.of_entries([str(index) for index in range(self.series)], np.diff(offsets).tolist(), faults)
        time = TimeInput("timestamps", pa.array(ticks))
        times = parse_times(time, options.model_copy(update={"time_unit": self.unit}))
        check_times(time, times, rows)
        columns = read_numbers({name: values[:, index] for index, name in enumerate(names)}, rows, options)
        readings = rows.gather(times.ns, False, options.zone, columns)
        if options.schema == "input":
            readings.source = describe_input({}, rows.ids, time, times, readings, options)
        return readings

    def reply(self, model: str, result: Result) -> tuple[int | None, Iterator[bytes | memoryview]]:
        """The length of the JSON if tensors follow it, and the body."""
        tensors = self._outputs(at_input_dates(result))
        parameters = self.header.parameters or {}
        outputs = []
        raw = []
        for wanted in {each.name: each for each in self.header.outputs or map(_Output, tensors)}.values():
            if wanted.name not in tensors:
                raise InvalidInputError(
                    f"there is no output {quote(wanted.name)}; {suggestion(wanted.name, tensors)}",
                    code="unknown_column",
                    column=wanted.name,
                )
            array = tensors[wanted.name]
            output = {"name": wanted.name, "datatype": DATATYPES[array.dtype.type], "shape": [len(array)]}
            if (wanted.parameters or {}).get("binary_data", parameters.get("binary_data_output")):
                outputs.append(output | {"parameters": {"binary_data_size": array.nbytes}})
                raw.append(array.view(np.uint8).data)
            else:
                outputs.append(output | {"data": array})

        document: dict[str, Any] = {
            "model_name": model,
            "model_version": "1",
            "id": self.header.id or "",
            "outputs": outputs,
        }
        if result.errors is not None:
            document["parameters"] = {"errors": errors_json(result.errors).decode()}  # parameters are scalars
        text = orjson.dumps(document, option=orjson.OPT_SERIALIZE_NUMPY)
        chunks = (part[at : at + _CHUNK_BYTES] for part in [text, *raw] for at in range(0, len(part), _CHUNK_BYTES))
        return len(text) if raw else None, chunks

    def _outputs(self, result: Result) -> dict[str, Array]:
        if name := min(result.dtypes.keys() & {"timestamps", "offsets"}, default=None):
            raise InvalidInputError(
                f"a column cannot be named {quote(name)}; rename it in value_columns",
                code="duplicate_column",
                column=name,
                option="value_columns",
            )
        tables = [piece() for piece in result.pieces]
        counts = np.zeros(self.series, np.int64)
        for table in tables:  # a skipped series keeps its place, with no rows
            counts[list(map(int, table.ids))] = np.diff(table.offsets)
        ticks, rest = np.divmod(np.concatenate([counts[:0], *(table.times for table in tables)]), UNITS[self.unit])
        if rest.any():
            raise InvalidInputError(
                f"the grid's times are not whole {self.unit}; send timestamps in a finer unit",
                code="invalid_time",
                option="time_unit",
            )
        columns = {
            name: np.concatenate([np.empty(0, dtype), *(table.columns[name] for table in tables)])
            for name, dtype in result.dtypes.items()
        }
        return {"timestamps": ticks, "offsets": offsets_of(counts), **columns}


def _read_tensor(tensor: _Input, body: bytes, at: int) -> tuple[Array, int]:
    """An input as an array, and where the next one's bytes start."""
    place = f"input {quote(tensor.name)}"
    count = math.prod(tensor.shape)
    dtype = _INPUTS[tensor.name].get(tensor.datatype)
    if dtype is None:
        raise InvalidInputError(
            f"{place} is {quote(tensor.datatype)}, not {'FP64' if tensor.name == 'values' else 'INT64'}",
            code="invalid_tensor",
        )
    if max(tensor.shape, default=0) > len(body):
        raise InvalidInputError(f"{place} has a shape that is larger than the body", code="invalid_tensor")

    size = (tensor.parameters or {}).get("binary_data_size")
    if size is not None:
        if size != count * np.dtype(dtype).itemsize or at + size > len(body):
            raise MalformedBodyError(f"{place}: binary_data_size fits neither its shape {tensor.shape} nor the body")
        return np.require(np.frombuffer(body, dtype, count, at), requirements="A").reshape(tensor.shape), at + int(size)

    data = tensor.data or []
    if len(tensor.shape) == 2 and data and all(isinstance(row, list) and len(row) == tensor.shape[1] for row in data):
        data = [number for row in data for number in row]
    array = plain_numbers(data) if tensor.name == "values" else _whole_numbers(data)
    if array is None or len(array) != count:
        raise InvalidInputError(
            f"{place} must hold {count} {'' if tensor.name == 'values' else 'whole '}numbers", code="invalid_tensor"
        )
    return array.reshape(tensor.shape), at


def _whole_numbers(data: list[Any]) -> Array:
    try:
        return np.array(msgspec.convert(data, list[int]), np.int64)
    except (msgspec.ValidationError, OverflowError):
        return None
