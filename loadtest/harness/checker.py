"""Whether a reply that came under load is the right one."""

import io
import warnings
from collections.abc import Callable
from typing import Self

import numpy as np
import orjson
import pyarrow as pa

import evenstep
from evenstep.core.instants import UNITS
from evenstep.errors import SkippedSeriesWarning, quote
from evenstep.formats.media import Media
from loadtest.harness.pool import READING_OPTIONS, Pool, Request
from loadtest.harness.target import Target
from loadtest.support.bodies import CODECS
from loadtest.support.raw_client import Reply

Columns = dict[str, np.ndarray]
_KERNEL_TOLERANCE = 1e-9
_NEURAL_TOLERANCE = 1e-3


def _of_table(table: pa.Table) -> Columns:
    values = {name: table[name].cast(pa.float64()).to_numpy() for name in table.column_names[2:]}
    return {"id": np.array(table["id"].to_pylist(), object), "timestamp": table["timestamp"].to_numpy()} | values


def read_reply(body: bytes, media: Media, time_format: str = "iso") -> Columns:
    if media != Media.JSON:
        return _of_table(CODECS[media][1](io.BytesIO(body)))
    series = orjson.loads(body)["series"]
    ids = [s["id"] for s in series for _ in s["timestamps"]]
    times = [t for s in series for t in s["timestamps"]]
    if time_format == "iso":
        instants = np.array([time.removesuffix("Z") for time in times], "M8[ns]")
    else:
        microseconds = np.array(times, float) * (UNITS[time_format.removeprefix("epoch_")] / 1000)
        instants = np.rint(microseconds).astype(np.int64).view("M8[us]")
    names = series[0]["columns"] if series else ()
    values = {name: np.array([value for s in series for value in s["columns"][name]], float) for name in names}
    return {"id": np.array(ids, object), "timestamp": instants} | values


def difference(got: Columns, expected: Columns, tolerance: float, scale: float) -> str | None:
    """Describe the first difference. Numbers may differ by `tolerance` times `scale`, and by their own rounding."""
    if (rows := len(got["id"])) != len(expected["id"]):
        return f"{rows} rows, not {len(expected['id'])}"
    if rows and list(got) != list(expected):
        return f"the columns {', '.join(got)}, not {', '.join(expected)}"
    for name, column in got.items():
        if column.dtype == float:
            same = np.isclose(column, expected[name], tolerance / 100, tolerance * scale, equal_nan=True)
        else:
            same = column == expected[name]
        if not same.all():
            row = int(same.argmin())
            return f"column {quote(name)}, row {row}: {column[row]}, not {expected[name][row]}"
    return None


class Checker:
    """The expected reply to each request of a pool, and the comparison with it."""

    def __init__(
        self, against: str, pool: Pool, read: Callable[[bytes], Columns], expected: list[Columns], tolerance: float
    ) -> None:
        self.against = against
        self._read = read
        self._expected = expected
        self._tolerance = tolerance
        self._scales = [_scale(request, tolerance) for request in pool.requests]

    @classmethod
    def by_transform(cls, pool: Pool, read: Callable[[bytes], Columns], pipeline: str, config: object) -> Self:
        options = {name: value for name, value in pool.options.items() if name not in READING_OPTIONS}
        with warnings.catch_warnings(action="ignore", category=SkippedSeriesWarning):
            tables = [evenstep.transform(each.table, pipeline, config=config, **options) for each in pool.requests]
        return cls("evenstep.transform on the CPU", pool, read, list(map(_of_table, tables)), _KERNEL_TOLERANCE)

    @classmethod
    def by_service(cls, pool: Pool, read: Callable[[bytes], Columns], target: Target) -> Self:
        replies = (target.call("POST", each.path, headers=each.headers, content=each.body) for each in pool.requests)
        expected = [read(reply.content) for reply in replies]
        return cls("the service's replies without load", pool, read, expected, _NEURAL_TOLERANCE)

    def fault(self, number: int, message: bytes) -> str | None:
        reply = Reply()
        reply.parser.feed_data(message)
        try:
            got = self._read(reply.body)
        except (ValueError, LookupError, TypeError, AttributeError, OSError):
            return f"request {number}: the reply cannot be read"
        fault = difference(got, self._expected[number], self._tolerance, self._scales[number])
        return fault and f"request {number}: {fault}"


def _scale(request: Request, tolerance: float) -> float:
    """A kernel's error grows with the size of its inputs, and a neural model's with their deviation."""
    columns = [values[np.isfinite(values)] for values in map(np.asarray, request.table.columns[2:])]
    measure = np.std if tolerance == _NEURAL_TOLERANCE else lambda values: np.abs(values).max()
    return float(max([1.0, *(measure(values) for values in columns if len(values))]))
