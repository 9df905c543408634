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
from evenstep.core.arrays import Array, offsets_of
from evenstep.core.limits import NO_LIMITS
from evenstep.core.options import MODEL_OPTIONS, Options
from evenstep.core.readings import Faults, Readings
from evenstep.core.table import Result, Table
from evenstep.errors import SetupError
from evenstep.formats.json_reply import errors_from_json
from evenstep.formats.media import BodyFormat, Media, decode
from evenstep.plan.job import plan_job
from evenstep.plan.query import Query, make_query

_SELECTION_OPTIONS = {"columns", "tail", "since", "only"}
_POST_GRID_OPTIONS = _SELECTION_OPTIONS | MODEL_OPTIONS | {"features", "time_format", "schema"}
_DTYPES = {pa.bool_(): np.bool_, pa.int64(): np.int64, pa.float64(): np.float64}


class Source(ABC):
    """One file and one pipeline, and a way to compute the result."""

    options: Options
    """The request's options, merged with those that the pipeline sets."""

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

    def readings(self) -> Readings:
        if self._readings is None:
            self._faults = Faults(self.options.on_error == "skip")
            self._readings = decode(self._body, self._body_format, self.options, NO_LIMITS, self._faults)
        return self._readings

    def returns_whole_grid(self) -> bool:
        selects = self.options.model_fields_set & _SELECTION_OPTIONS
        return self._pipeline in ("preprocess", "outliers", "anomaly") and not selects

    def _grid_options(self) -> dict[str, object]:
        return {name: value for name, value in self._requested.items() if name not in _POST_GRID_OPTIONS}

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
        self._query = make_query(self._local.config.pipeline(self._pipeline), self._requested)
        self.options = self._query.options

    def ignored(self) -> tuple[str, ...]:
        return self.readings().ignored

    def result(self) -> Result:
        return self._run(self._query)

    def grid(self) -> Result:
        return self._run(make_query(self._query.pipeline.without_model(), self._grid_options()))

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
        query = make_query(catalog.config.pipeline(self._pipeline), self._requested)
        self._fixed = query.pipeline.options
        self.options = query.options
        self._ignored: tuple[str, ...] = ()
        catalog.limits.check_size(len(self._body))

    def ignored(self) -> tuple[str, ...]:
        return self._ignored

    def result(self) -> Result:
        # The reply is asked for in one plain form, and written here in the requested one.
        options = {name: value for name, value in self._requested.items() if name not in ("time_format", "schema")}
        time_format = str(self._fixed.get("time_format", "iso"))
        if self._fixed.get("schema") == "input" and time_format == "iso":
            if "time_format" in self._fixed:
                raise SetupError("--url cannot run a pipeline that sets both schema=input and time_format=iso")
            options["time_format"] = time_format = "epoch_ms"
        result = self._run(self._pipeline, options, time_format)
        return replace(result, source=self.readings().source) if self.options.schema == "input" else result

    def grid(self) -> Result:
        # A query string cannot hold a table by column. Neither agg nor fill changes which cells are empty.
        fixed = {
            name: value
            for name, value in self._fixed.items()
            if name not in _POST_GRID_OPTIONS and not isinstance(value, dict)
        }
        return self._run("preprocess", fixed | self._grid_options())

    def _run(self, pipeline: str, options: dict[str, Any], time_format: str = "iso") -> Result:
        self._progress.stage("waiting for the service")
        reply = self._post(pipeline, options, Media.JSON)
        self._ignored = tuple(unquote(name) for name in reply.headers.get("x-ignored-columns", "").split(",") if name)
        document = orjson.loads(reply.content)
        result = _result_of(document, time_format)
        if not document["series"]:  # JSON then names no columns, but Arrow does
            schema = pa.ipc.open_stream(self._post(pipeline, options, Media.ARROW).content).schema
            source = self.readings().source if pipeline == self._pipeline and self._fixed.get("schema") else None
            fields = list(schema)[len(source.ids) + len(source.times) if source else 2 :]
            result = Result({field.name: _DTYPES[field.type] for field in fields}, 0, [], result.errors)
        return result

    def _post(self, pipeline: str, options: dict[str, Any], accept: Media) -> httpx.Response:
        media, charset, codec = self._body_format
        headers = {"Content-Type": f"{media}; charset={charset}", "Content-Encoding": codec or "identity"}
        request = Request.for_pipeline(pipeline, options, self._body, headers, accept)
        return self._client.execute(self._client.remote.send(request))


def _result_of(reply: dict[str, Any], time_format: str) -> Result:
    """Read a JSON reply. It is the only format that gives each series' step."""
    series = reply["series"]
    times = [time for each in series for time in each["timestamps"]]
    if time_format == "iso":
        ns = np.array([time.removesuffix("Z") for time in times], "M8[ns]").view(np.int64)
    else:
        ns = np.rint(np.array(times, float) * (1e6 if time_format == "epoch_s" else 1e3)).astype(np.int64) * 1000
    names = series[0]["columns"] if series else ()
    columns = {name: _column([value for each in series for value in each["columns"][name]]) for name in names}
    offsets = offsets_of([len(each["timestamps"]) for each in series])
    table = Table([str(each["id"]) for each in series], [each["step"] for each in series], offsets, ns, columns)
    errors = errors_from_json(reply["errors"]) if "errors" in reply else None
    return Result({name: column.dtype.type for name, column in columns.items()}, len(ns), [lambda: table], errors)


def _column(values: list[Any]) -> Array:
    return np.array(values, type(values[0]) if values and values[0] is not None else float)
