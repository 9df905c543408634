"""A stream's options, checked: all that can be settled before it has seen a column."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, PlainValidator, ValidationError, WithJsonSchema

from evenstep.core.instants import DAY
from evenstep.core.options import Options, explain, parse_options
from evenstep.core.steps import Step, parse_step
from evenstep.errors import Code, InvalidInputError, quote, suggestion
from evenstep.models.anomaly import AnomalySpec
from evenstep.models.outliers import OutliersSpec
from evenstep.models.user import UserSpec
from evenstep.plan.config import Config, Pipeline
from evenstep.plan.query import Query, make_query

REPLY_OPTIONS = frozenset({"columns", "only", "explain", "tail"})
"""These choose among the rows and columns of an append's reply."""
APPEND_OPTIONS = REPLY_OPTIONS | {
    *("id_column", "time_column", "value_columns", "time_unit", "dayfirst", "decimal", "missing_values", "sheet"),
    *("time_format", "schema", "on_error", "timeout_ms", "priority"),
}
"""An append may set these. A stream's own are their defaults."""

_is_name = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,63}").fullmatch
_is_zero = re.compile(r"0+ ?[a-z]*").fullmatch
_SCALED_BY_ALL_CELLS = ("zscore", "minmax", "robust")
_SILENT_STEPS = 10
_FORGET_AFTER = 7 * DAY
_NEVER = 2**62


def _duration(value: object) -> int:
    try:
        return parse_step(str(value)).length
    except ValueError:
        raise ValueError(f"{quote(value)} is not a duration of up to 10 years, such as 90s, 15min or 7d") from None


_TEXT = WithJsonSchema({"type": "string"})
_Duration = Annotated[int | None, PlainValidator(_duration), _TEXT]
_DurationOrZero = Annotated[int, PlainValidator(lambda v: 0 if _is_zero(str(v)) else _duration(v)), _TEXT]
_DurationOrOff = Annotated[int | None, PlainValidator(lambda v: _NEVER if v == "off" else _duration(v)), _TEXT]


class StreamOptions(BaseModel):
    """The options that a stream has beside its pipeline's. Durations are in nanoseconds."""

    model_config = ConfigDict(frozen=True)

    pipeline: str = Field("anomaly", description="The pipeline that scores each closed cell.")
    lateness: _DurationOrZero = Field(0, description="How long a cell stays open after its end, such as 2min.")
    silence: _DurationOrOff = Field(None, description="Open an event for a series that sends nothing for this long.")
    retention: _Duration = Field(None, description="How much of each series is kept, back from its last cell.")
    forget_after: _DurationOrOff = Field(None, description="Drop a series that has sent nothing for this long.")
    max_series: int | None = Field(None, ge=1, le=2**31, description="Past this, new series are refused.")


@dataclass(frozen=True, slots=True)
class Definition:
    """A stream's pipeline and options."""

    given: dict[str, Any]
    """The options as they were written, which is how they are stored."""
    own: StreamOptions
    pipeline: Pipeline
    """With a user's model set to score every row."""
    options: dict[str, Any]
    """The pipeline's, as a request would give them."""
    query: Query

    @property
    def step(self) -> Step:
        assert self.query.options.step is not None
        return self.query.options.step

    @property
    def silence(self) -> int | None:
        silence = self.own.silence or (self.query.options.silence and self.query.options.silence.length)
        return None if silence == _NEVER else silence or _SILENT_STEPS * self.step.length

    @property
    def forget_after(self) -> int | None:
        """By default not before a series of long steps has been reported silent."""
        if self.own.forget_after:
            return None if self.own.forget_after == _NEVER else self.own.forget_after
        return min(max(_FORGET_AFTER, 2 * (self.silence or _SILENT_STEPS * self.step.length)), _NEVER)

    def differences(self, other: "Definition") -> list[str]:
        """The options that mean something else, however they are spelled."""
        mine = dict(self.query.options) | dict(self.own) | {"forget_after": self.forget_after}
        theirs = dict(other.query.options) | dict(other.own) | {"forget_after": other.forget_after}
        return [name for name in mine if mine[name] != theirs[name]]


def check_name(name: str) -> None:
    if not _is_name(name):
        raise InvalidInputError(
            f"{quote(name)} is not a stream's name, which has up to 64 letters, digits, '_', '.' and '-', "
            "and starts with a letter or a digit",
            code="invalid_stream_name",
        )


def define(config: Config, given: Mapping[str, Any]) -> Definition:
    known = [*StreamOptions.model_fields, *Options.model_fields]
    for name in given:
        if name not in known:
            raise _refusal(name, f"unknown name; {suggestion(name, known)}", "unknown_option")
    try:
        own = StreamOptions.model_validate(given)
    except ValidationError as error:
        raise _refusal(*explain(error, known), "invalid_option") from None
    pipeline = _causal(config, own.pipeline)

    options = {name: value for name, value in given.items() if name not in StreamOptions.model_fields}
    if "silence" in given and isinstance(pipeline.model, AnomalySpec):
        options["silence"] = given["silence"]
    if "fill" not in pipeline.options:
        options.setdefault("fill", "ffill")
    _check_causal(parse_options(options | pipeline.options))
    return Definition(dict(given), own, pipeline, options, make_query(pipeline, options))


def _causal(config: Config, name: str) -> Pipeline:
    if name not in config.pipelines:
        cause = f"there is no pipeline {quote(name)}; {suggestion(name, config.pipelines)}"
        raise _refusal("pipeline", cause, "invalid_option")
    pipeline = config.pipelines[name]
    model = pipeline.model
    if model is None or isinstance(model, AnomalySpec):
        return pipeline
    if isinstance(model, UserSpec) and model.returns in ("last", "each"):
        return replace(pipeline, model=model.model_copy(update={"returns": "each"}))
    if isinstance(model, OutliersSpec):
        raise _refusal("pipeline", f"{quote(name)} looks ahead, to the mean of a whole series; use 'anomaly'")
    raise _refusal(
        "pipeline",
        f"{quote(name)} does not give each cell a row from its past alone. Make the stream with pipeline=preprocess, "
        f"and run this one on what it keeps, at /v1/streams/NAME/pipelines/{name}",
    )


def _check_causal(options: Options) -> None:
    if options.step is None:
        raise _refusal("step", "a stream needs one, such as step=1min; it cannot be auto", "invalid_option")
    for name in ("start", "end", "since"):
        if getattr(options, name) is not None:
            raise _refusal(name, "a stream has no bounds; give it when you run a pipeline on the stream")
    if "linear" in _all(options.fill):
        raise _refusal("fill", "'linear' looks ahead, to the reading after a gap; use ffill, hold, zero or none")
    if options.edges == "nearest":
        raise _refusal("edges", "'nearest' looks ahead, to a column's first reading")
    if options.max_gap is not None:
        raise _refusal("max_gap", "it looks ahead, to the end of a gap; fill=none leaves every gap null")
    for feature in (feature for each in _all(options.features) for feature in each):
        if feature.name in _SCALED_BY_ALL_CELLS:
            cause = f"{quote(feature.name)} looks ahead, to the whole series; use scale:MEAN:STD or a rolling feature"
            raise _refusal("features", cause)


def _all(setting: Any) -> list[Any]:
    return list(setting.values()) if isinstance(setting, dict) else [setting]


def _refusal(name: str, cause: str, code: Code = "inapplicable_option") -> InvalidInputError:
    return InvalidInputError(f"option {quote(name)}: {cause}", code=code, option=name)
