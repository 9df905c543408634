"""The distinct requests that are sent in turn: made-up series, or the user's files."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from urllib.parse import quote as escape
from urllib.parse import urlencode

import numpy as np
import pyarrow as pa

from evenstep.core.limits import NO_LIMITS
from evenstep.core.options import parse_options
from evenstep.core.readings import Faults, Readings
from evenstep.errors import EvenstepError, SetupError
from evenstep.formats.media import BodyFormat, decode, file_format
from loadtest.harness.plan import Plan
from loadtest.support.bodies import body_of

READING_OPTIONS = {"id_column", "time_column", "time_unit", "dayfirst", "decimal"}
"""They say how to read a file, and mean nothing once it is a table."""
_MAX_REQUESTS = 64
_MAX_READINGS = 10**7


@dataclass(frozen=True)
class Request:
    """One HTTP request, and the table that its body encodes."""

    table: pa.Table
    path: str
    headers: dict[str, str]
    body: bytes


@dataclass(frozen=True)
class Pool:
    """The requests that a load sends in turn."""

    requests: list[Request]
    options: dict[str, str]
    source: str


def build_pool(plan: Plan, fixed: dict[str, object], columns: tuple[str, ...]) -> Pool:
    """`fixed` is what the pipeline sets, and `columns` what it needs."""
    options = plan.options if plan.files or "step" in fixed else {"step": "1min"} | plan.options
    files = [_read(path, fixed | options) for path in plan.files]
    if plan.series or not files:
        options = {name: value for name, value in options.items() if name not in READING_OPTIONS}
    path = f"/v1/pipelines/{escape(plan.pipeline, safe='')}?{urlencode(options)}"

    def request(table: pa.Table, form: BodyFormat, body: bytes) -> Request:
        headers = {"Content-Type": form.media.value, "Accept": plan.media.value}
        return Request(table, path, headers | ({"Content-Encoding": form.codec} if form.codec else {}), body)

    if files and not plan.series:
        requests = [request(_table(readings, 0, len(readings.ids)), form, body) for readings, form, body in files]
    else:
        series = plan.series or 1
        sources = [readings for readings, *_ in files] or [_synthetic_readings(series, plan.readings, columns)]
        tables = islice((table for readings in sources for table in _cut(readings, series)), _MAX_REQUESTS)
        requests = [request(table, BodyFormat(plan.media), body_of(table, plan.media)) for table in tables]
    return Pool(requests, options, ", ".join(path.name for path in plan.files) or "made-up series")


def _read(path: Path, options: dict[str, object]) -> tuple[Readings, BodyFormat, bytes]:
    form = file_format(path)
    body = path.read_bytes()
    parsed = parse_options(options)
    try:
        return decode(body, form, parsed, NO_LIMITS, Faults(parsed.on_error == "skip")), form, body
    except EvenstepError as error:
        raise SetupError(f"{path}: {error}") from None


def _synthetic_readings(series: int, length: int, columns: tuple[str, ...]) -> Readings:
    """Noisy waves, read at a random second of about five minutes in six."""
    if series * length > _MAX_READINGS:
        raise SetupError(f"--series times --readings is over {_MAX_READINGS:,}")
    count = series * max(2, min(_MAX_REQUESTS, 10**6 // (series * length)))
    random = np.random.default_rng(0)
    minutes = random.geometric(5 / 6, (count, length)).cumsum(axis=1)
    times = np.datetime64("2026-01-01", "ns") + (60 * minutes + random.integers(0, 60, minutes.shape)).astype("m8[s]")
    waves = (50 + 10 * np.sin(minutes / 20 + random.uniform(0, 7, (count, 1))) for _ in columns)
    values = [random.normal(wave).round(3).ravel() for wave in waves]
    ids = [f"dev-{number:05}" for number in range(count)]
    return Readings(ids, columns, np.arange(count + 1) * length, times.view(np.int64).ravel(), values)


def _cut(readings: Readings, series: int) -> Iterator[pa.Table]:
    """A short last part is left out, so that requests have similar costs."""
    starts = range(0, max(1, len(readings.ids) - series + 1), series)
    return (_table(readings, start, min(start + series, len(readings.ids))) for start in starts)


def _table(readings: Readings, first: int, stop: int) -> pa.Table:
    offsets = readings.offsets[first : stop + 1]
    rows = slice(offsets[0], offsets[-1])
    ids = pa.array(readings.ids[first:stop], pa.string())
    columns = [
        ids.take(np.repeat(np.arange(len(ids)), np.diff(offsets))),
        pa.array(readings.times[rows], pa.timestamp("ns", "UTC")),
        *(column[rows] for column in readings.values),
    ]
    return pa.table(columns, ["id", "timestamp", *readings.columns])
