"""Where `evenstep run` gets its results: this process, or a service."""

from abc import ABC, abstractmethod
from dataclasses import replace
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import httpx
import numpy as np
import orjson
import pyarrow as pa

from evenstep.cli.progress import Progress
from evenstep.client.clients import Client
from evenstep.client.remote import Request
from evenstep.core.arrays import Array, Ints, offsets_of
from evenstep.core.limits import NO_LIMITS
from evenstep.core.options import MODEL_OPTIONS, Options
from evenstep.core.readings import Faults, Readings
from evenstep.core.steps import BUSINESS_DAY
from evenstep.core.table import TEXT, TIME, Result, Table
from evenstep.errors import SetupError
from evenstep.formats.json_reply import errors_from_json
from evenstep.formats.media import BodyFormat, Media, decode
from evenstep.plan.empty_targets import find_empty_targets
from evenstep.plan.event_table import EVENT_DTYPES
from evenstep.plan.job import plan_job
from evenstep.plan.query import Query, make_query

_SELECTION_OPTIONS = {"columns", "tail", "since", "only"}
_POST_GRID_OPTIONS = _SELECTION_OPTIONS | MODEL_OPTIONS | {"features", "time_format", "schema"}
_HIDING_OPTIONS = {"columns", "only", "explain"}
_DTYPES = {pa.bool_(): np.bool_, pa.int64(): np.int64, pa.float64(): np.float64, pa.string(): TEXT}


def returns_whole_grid(query: Query) -> bool:
    selects = query.options.model_fields_set & _SELECTION_OPTIONS
    return query.pipeline.name in ("preprocess", "outliers", "anomaly") and not selects


def grid_query(query: Query, requested: dict[str, object]) -> Query:
    """For the whole grid, as it is before the pipeline's model."""
    return make_query(query.pipeline.without_model(), _grid_options(requested, query), query.now)


def _grid_options(options: dict[str, object], query: Query) -> dict[str, object]:
    dropped = _POST_GRID_OPTIONS if query.options.step == BUSINESS_DAY else _POST_GRID_OPTIONS | {"holidays"}
    return {name: value for name, value in options.items() if name not in dropped}


class Source(ABC):
    """One file and one pipeline, and a way to compute the result."""

    query: Query

    def __init__(
        self, body: bytes, body_format: BodyFormat, pipeline: str, requested: dict[str, object], progress: Progress
    ) -> None:
        self._body = body
        self._body_format = body_format
        self._pipeline = pipeline
        self._requested = requested
        self._progress = progress
        self._readings: Readings | None = None
        self._faults = Faults()

    @property
    def options(self) -> Options:
        """The request's options, merged with those that the pipeline sets."""
        return self.query.options

    def readings(self) -> Readings:
        if self._readings is None:
            self._faults = Faults(self.options.on_error == "skip")
            self._readings = decode(self._body, self._body_format, self.options, NO_LIMITS, self._faults)
        return self._readings

    def explained(self) -> Result | None:
        """Every row in the range asked for, with its band and reason. None if that adds nothing to `result`."""
        names = self.query.pipeline.option_names()
        is_forecast = "backtest" in names  # whose band needs no `explain`
        hides = self.options.only or self.options.columns or not (self.options.explain or is_forecast)
        if not hides or not (is_forecast or "explain" in names):
            return None
        options = {name: value for name, value in self._requested.items() if name not in _HIDING_OPTIONS}
        return self._explained(options if is_forecast else options | {"explain": True})

    def advice(self) -> str | None:
        """For a forecast whose last rows look like future covariates."""
        if "future_columns" not in self.query.pipeline.option_names():
            return None
        found = find_empty_targets(self.readings(), self.query)
        return found.advice() if found else None

    @abstractmethod
    def _explained(self, options: dict[str, object]) -> Result: ...

    @abstractmethod
    def ignored(self) -> tuple[str, ...]:
        """The columns that were left out. Call it after `result`."""

    @abstractmethod
    def result(self) -> Result: ...

    @abstractmethod
    def grid(self) -> Result:
        """The whole grid, as it is before the pipeline's model."""


class LocalSource(Source):
    """A source that computes in this process."""

    def __init__(self, *request: Any, config: Path | None, device: str, model: str | None) -> None:
        from evenstep.local.engine import local_engine  # imports Numba, which --url does not need
        from evenstep.local.transform import forecast_model

        super().__init__(*request)
        self._local = local_engine(config, device, None if model is None else forecast_model(model, self._pipeline))
        self.query = make_query(self._local.config.pipeline(self._pipeline), self._requested)

    def ignored(self) -> tuple[str, ...]:
        return self.readings().ignored

    def result(self) -> Result:
        return self._run(self.query)

    def grid(self) -> Result:
        return self._run(grid_query(self.query, self._requested))

    def _explained(self, options: dict[str, object]) -> Result:
        pipeline = self.query.pipeline
        fixed = {name: value for name, value in pipeline.options.items() if name not in _HIDING_OPTIONS}
        return self._run(make_query(replace(pipeline, options=fixed), options, self.query.now))

    def _run(self, query: Query) -> Result:
        readings = self.readings()
        job = plan_job(readings, query, NO_LIMITS, self._faults)
        self._progress.stage("computing", total=len(job.series), unit=" series")
        return self._local.run(job, self._progress.advance)


class RemoteSource(Source):
    """A source that posts the file to a service."""

    def __init__(self, *request: Any, client: Client) -> None:
        super().__init__(*request)
        self._client = client
        catalog = client.execute(client.remote.catalog())
        self.query = make_query(catalog.config.pipeline(self._pipeline), self._requested)
        self._requested = self._requested | self.query.pinned_times()
        self._fixed = self.query.pipeline.options
        self._ignored: tuple[str, ...] = ()
        catalog.limits.check_size(len(self._body))

    def ignored(self) -> tuple[str, ...]:
        return self._ignored

    def result(self) -> Result:
        result = self._run_pipeline(self._requested)
        return replace(result, source=self.readings().source) if self.options.schema == "input" else result

    def _explained(self, options: dict[str, object]) -> Result:
        # What the service's pipeline sets cannot be lifted.
        return self._run_pipeline({name: value for name, value in options.items() if name not in self._fixed})

    def _run_pipeline(self, requested: dict[str, object]) -> Result:
        # The reply is asked for in one plain form, and written here in the requested one.
        options = {name: value for name, value in requested.items() if name not in ("time_format", "schema")}
        time_format = str(self._fixed.get("time_format", "iso"))
        if self._fixed.get("schema") == "input" and time_format == "iso":
            if "time_format" in self._fixed:
                raise SetupError("--url cannot run a pipeline that sets both schema=input and time_format=iso")
            options["time_format"] = time_format = "epoch_ms"
        return self._run(self._pipeline, options, time_format)

    def grid(self) -> Result:
        # A query string cannot hold a table by column. Neither agg nor fill changes which cells are empty.
        fixed = {name: value for name, value in self._fixed.items() if not isinstance(value, dict)}
        options = _grid_options(fixed | self._requested, self.query)
        if self.options.covariates:  # they are values whatever they hold, which `preprocess` would not know
            options["value_columns"] = self.readings().columns
        return self._run("preprocess", options)

    def _run(self, pipeline: str, options: dict[str, Any], time_format: str = "iso") -> Result:
        self._progress.stage("waiting for the service")
        reply = self._post(pipeline, options, Media.JSON)
        self._ignored = tuple(unquote(name) for name in reply.headers.get("x-ignored-columns", "").split(",") if name)
        document = orjson.loads(reply.content)
        asked = options | self._fixed if pipeline == self._pipeline else options
        if any(each["timestamps"] for each in document["series"]):
            dtypes = _dtypes_of(document["series"])
        else:  # JSON then does not tell the columns' types, but Arrow does
            schema = pa.ipc.open_stream(self._post(pipeline, options, Media.ARROW).content).schema
            source = self.readings().source if asked.get("schema") else None
            fields = list(schema)[len(source.ids) + len(source.times) if source else 2 :]
            dtypes = {field.name: _DTYPES.get(field.type, TEXT) for field in fields}
        if asked.get("only") == "events":
            dtypes = {name: EVENT_DTYPES[name] for name in dtypes}
        if asked.get("backtest") and "cutoff" in dtypes:
            dtypes["cutoff"] = TIME
        return _result_of(document, dtypes, time_format)

    def _post(self, pipeline: str, options: dict[str, Any], accept: Media) -> httpx.Response:
        media, charset, codec = self._body_format
        headers = {"Content-Type": f"{media}; charset={charset}", "Content-Encoding": codec or "identity"}
        request = Request.for_pipeline(pipeline, options, self._body, headers, accept)
        return self._client.execute(self._client.remote.send(request))


def _dtypes_of(series: list[dict[str, Any]]) -> dict[str, type]:
    """By each column's first value that is not null. Only reasons, models and numbers can be null throughout."""
    names = series[0]["columns"]
    dtypes: dict[str, type] = {}
    for name in names:
        first = next((value for each in series for value in each["columns"][name] if value is not None), None)
        if first is None:
            is_text = name.endswith(("_reason", "_model")) and f"{name}_imputed" not in names
            dtypes[name] = TEXT if is_text else np.float64
        else:
            dtypes[name] = TEXT if isinstance(first, str) else np.dtype(type(first)).type
    return dtypes


def _result_of(reply: dict[str, Any], dtypes: dict[str, type], time_format: str) -> Result:
    """Read a JSON reply. It is the only format that gives each series' step."""
    series = reply["series"]
    times = _instants([time for each in series for time in each["timestamps"]], time_format)
    columns = {
        name: _column([value for each in series for value in each["columns"][name]], dtype, time_format)
        for name, dtype in dtypes.items()
    }
    offsets = offsets_of([len(each["timestamps"]) for each in series])
    table = Table([str(each["id"]) for each in series], [each["step"] for each in series], offsets, times, columns)
    errors = errors_from_json(reply["errors"]) if "errors" in reply else None
    return Result(dtypes, len(times), [lambda: table] if series else [], errors)


def _instants(times: list[Any], time_format: str) -> Ints:
    if time_format == "iso":
        return np.array([time.removesuffix("Z") for time in times], "M8[ns]").view(np.int64)
    microseconds = np.rint(np.array(times, float) * (1e6 if time_format == "epoch_s" else 1e3))
    return np.asarray(microseconds.astype(np.int64) * 1000)


def _column(values: list[Any], dtype: type, time_format: str) -> Array:
    if dtype is not TIME:
        return np.array(values, dtype)
    known = [row for row, value in enumerate(values) if value is not None]
    column = np.full(len(values), "NaT", "M8[ns]")
    column[known] = _instants([values[row] for row in known], time_format).view("M8[ns]")
    return column
