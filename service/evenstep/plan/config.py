"""Pipelines: the built-in ones, and those of a TOML file. Every error names its key."""

import hashlib
import re
import tomllib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from evenstep.core.options import BACKTEST_OPTIONS, MODEL_OPTIONS, Options, explain
from evenstep.errors import SetupError, UnknownPipelineError, quote, suggestion
from evenstep.models.model import ModelSpec
from evenstep.models.specs import KINDS
from evenstep.plan.digests import file_digest
from evenstep.plan.expressions import Expression, parse_expression

_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,63}")
_SECTIONS = ("server", "pipelines", "streams")

_BUILT_IN: dict[str, dict[str, Any]] = {
    "preprocess": {"description": "A regular grid with its gaps filled and marked."},
    "outliers": {"description": "Adds each cell's absolute z-score, and a flag.", "model": {"kind": "outliers"}},
    "anomaly": {"description": "Flags the onset of what is unlike the series' past.", "model": {"kind": "anomaly"}},
    "forecast": {"description": "Future cells, with quantile bands.", "model": {"kind": "forecast"}},
}


@dataclass(frozen=True, eq=False)
class Pipeline:
    """A named set of fixed options, derived columns and perhaps a model."""

    name: str
    description: str = ""
    options: dict[str, Any] = field(default_factory=dict)
    """What the pipeline fixes, as written."""
    derive: dict[str, Expression] = field(default_factory=dict)
    model: ModelSpec | None = None
    version: str = ""
    """A digest of its table and its model's files."""
    model_files: dict[Path, str] = field(default_factory=dict)
    """Each file's digest when the config was read."""

    def option_names(self) -> list[str]:
        """The options that apply to this pipeline."""
        takes = {**self.model.defaults, **self.model.fixed_options()} if self.model else {}
        unused = MODEL_OPTIONS - takes.keys()
        if "horizon" in takes:
            unused -= BACKTEST_OPTIONS
        elif "threshold" not in takes:
            unused |= {"only"}
        return [name for name in Options.model_fields if name not in unused]

    def without_model(self) -> "Pipeline":
        # What selects among a model's rows and columns goes with it.
        dropped = MODEL_OPTIONS | {"only", "columns", "tail", "since"}
        if self.options.get("step") != "B":
            dropped |= {"holidays"}
        return replace(self, model=None, options={k: v for k, v in self.options.items() if k not in dropped})


@dataclass(frozen=True, eq=False)
class Config:
    """The pipelines by name, and the `[server]` and `[streams.NAME]` tables as written."""

    pipelines: dict[str, Pipeline]
    server: dict[str, Any]
    files: dict[Path, str] = field(default_factory=dict)
    """The config file's digest when it was read, if there is one."""
    streams: dict[str, dict[str, Any]] = field(default_factory=dict)

    def versions(self) -> dict[str, str]:
        return {name: pipeline.version for name, pipeline in self.pipelines.items()}

    def digests(self) -> dict[Path, str]:
        """Of the config file and every model's files, when they were read."""
        digests = dict(self.files)
        for pipeline in self.pipelines.values():
            digests |= pipeline.model_files
        return digests

    def is_outdated(self) -> bool:
        """Whether any of those has changed since."""
        return any(file_digest(path) != digest for path, digest in self.digests().items())

    def pipeline(self, name: str) -> Pipeline:
        if name not in self.pipelines:
            raise UnknownPipelineError(f"there is no pipeline {quote(name)}; {suggestion(name, self.pipelines)}")
        return self.pipelines[name]

    def forecasting_by(self, chronos_model: str, precision: str = "float32") -> "Config":
        """This config, with its `forecast` pipeline served by a Chronos model of this hub name or folder."""
        model, _ = _model("--model", {"kind": "chronos", "name": chronos_model, "precision": precision}, Path.cwd())
        forecast = self.pipelines["forecast"]
        forecast = _with_version(replace(forecast, model=model), (forecast.version, chronos_model, precision))
        return replace(self, pipelines=self.pipelines | {"forecast": forecast})


def load_config(path: Path | None = None) -> Config:
    files = {path.absolute(): file_digest(path.absolute())} if path and path.is_file() else {}
    document = _read(path) if path else {}
    for key in document:
        if key not in _SECTIONS:
            raise SetupError(f"{key}: unknown name; {suggestion(key, _SECTIONS)}")
    tables = _BUILT_IN | _table("pipelines", document.get("pipelines", {}))
    folder = path.absolute().parent if path else Path.cwd()
    pipelines = {name: _pipeline(name, table, folder) for name, table in tables.items()}
    streams = {
        name: _table(f"streams.{name}", table) for name, table in _table("streams", document.get("streams", {})).items()
    }
    return Config(pipelines, _table("server", document.get("server", {})), files, streams)


def _read(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text("utf-8-sig"))
    except OSError as error:
        raise SetupError(f"cannot read {path}: {error.strerror}") from None
    except ValueError as error:
        raise SetupError(f"{path} is not valid TOML in UTF-8: {error}") from None


def _table(key: str, value: object) -> dict[str, Any]:
    if not isinstance(value, Mapping):
        raise SetupError(f"{key}: should be a table (got {quote(value)})")
    return dict(value)


@contextmanager
def _errors_named(key: str, known_keys: list[str]) -> Iterator[None]:
    try:
        yield
    except ValidationError as error:
        inner, cause = explain(error, known_keys)
        raise SetupError(f"{key}.{inner}: {cause}" if inner else f"{key}: {cause}") from None
    except ValueError as error:
        raise SetupError(f"{key}: {error}") from None


def _pipeline(name: str, value: object, folder: Path) -> Pipeline:
    key = f"pipelines.{name}"
    if not _NAME.fullmatch(name):
        raise SetupError(f"{key}: a name has up to 64 letters, digits, '_', '.' and '-', and starts with no mark")
    options = _table(key, value)
    description = str(options.pop("description", ""))
    derive = {}
    for column, text in _table(f"{key}.derive", options.pop("derive", {})).items():
        with _errors_named(f"{key}.derive.{column}", []):
            derive[column] = parse_expression(str(text))
    model, model_options = _model(f"{key}.model", options.pop("model"), folder) if "model" in options else (None, {})

    with _errors_named(key, [*Options.model_fields, "description", "derive", "model"]):
        Options.model_validate(options)
    pipeline = Pipeline(name, description, options | model_options, derive, model)
    for option in options:
        if option in model_options or option not in pipeline.option_names():
            cause = "is set in the model's table too" if option in model_options else "does not apply to this pipeline"
            raise SetupError(f"{key}.{option}: {cause}")
    return _with_version(pipeline, value)


def _with_version(pipeline: Pipeline, settings: object) -> Pipeline:
    files = {path: file_digest(path) for path in pipeline.model.files()} if pipeline.model else {}
    version = hashlib.sha256(repr((settings, list(files.values()))).encode()).hexdigest()[:16]
    return replace(pipeline, version=version, model_files=files)


def _model(key: str, value: object, folder: Path) -> tuple[ModelSpec, dict[str, Any]]:
    """The model, and the request options that its table fixes."""
    table = _table(key, value)
    kind = table.pop("kind", None)
    if not isinstance(kind, str) or kind not in KINDS:
        cause = "required" if kind is None else f"{quote(kind)} is unknown"
        raise SetupError(f"{key}.kind: {cause}; {suggestion(str(kind), KINDS)}")
    spec = KINDS[kind]
    options = {name: table.pop(name) for name in spec.defaults if name in table}
    with _errors_named(key, [*spec.model_fields, *spec.defaults]):
        Options.model_validate(options)
        model = spec.model_validate(table, context={"folder": folder})
    return model, options | model.fixed_options()
