"""The Open Inference Protocol's requests and replies: JSON, perhaps followed by tensors as raw little-endian bytes."""

import json
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated, Any

import msgspec
import numpy as np
import pyarrow as pa

from evenstep.core.arrays import Array
from evenstep.core.budget import charge
from evenstep.core.limits import NO_LIMITS, Limits
from evenstep.core.options import Options
from evenstep.core.readings import Faults, Readings
from evenstep.core.table import Result
from evenstep.errors import InvalidInputError, MalformedBodyError, listed, quote, suggestion
from evenstep.formats import inference_reply
from evenstep.formats.charsets import json_as_utf8
from evenstep.formats.chunks import Chunk
from evenstep.formats.inference_reply import Output, output_tensors, write_outputs
from evenstep.formats.input_reply import at_input_dates
from evenstep.formats.input_schema import describe_input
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
DATATYPES = inference_reply.DATATYPES
# What Triton's and KServe's clients add. None of it means anything to a service that keeps no state.
_IGNORED = {"binary_data_output", "content_type", "headers", "sequence_id", "sequence_start", "sequence_end"}
_UNSUPPORTED = {"classification", "shared_memory_region"}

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

    def reply(self, model: str, version: str, result: Result) -> tuple[int | None, Iterator[Chunk]]:
        """The length of the JSON if tensors follow it, and the body."""
        tensors = output_tensors(at_input_dates(result), self.series, self.unit)
        by_default = (self.header.parameters or {}).get("binary_data_output")
        outputs = []
        for wanted in {each.name: each for each in self.header.outputs or map(_Output, tensors)}.values():
            if wanted.name not in tensors:
                raise InvalidInputError(
                    f"there is no output {quote(wanted.name)}; {suggestion(wanted.name, tensors)}",
                    code="unknown_column",
                    column=wanted.name,
                )
            is_binary = bool((wanted.parameters or {}).get("binary_data", by_default))
            outputs.append(Output(wanted.name, tensors[wanted.name], is_binary))
        return write_outputs(model, version, self.header.id or "", outputs, result.errors)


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
