"""What a request, or a configured pipeline, can ask for. Query strings, TOML and Python all pass through here."""

import warnings
from collections.abc import Callable, Iterable, Mapping
from datetime import date
from typing import Annotated, Any, Literal, TypeVar, get_args

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainValidator,
    TypeAdapter,
    ValidationError,
    WithJsonSchema,
)

from evenstep.core.features import Feature, parse_feature
from evenstep.core.instants import LONGEST_STEP_YEARS
from evenstep.core.steps import MONTHS, Step, parse_step
from evenstep.core.zones import zone_name
from evenstep.errors import Code, InvalidInputError, quote, suggestion

Agg = Literal["mean", "sum", "min", "max", "first", "last", "median", "count", "increase", "time_mean", "circular_mean"]
Fill = Literal["linear", "ffill", "hold", "zero", "none"]
Direction = Literal["both", "up", "down"]
TimeFormat = Literal["iso", "epoch_s", "epoch_ms"]
Value = TypeVar("Value")

DEFAULT_HORIZON = 24
MAX_HORIZON = 10_000
MAX_WINDOWS = 10_000
MAX_COVARIATES = 32
MAX_SEASON = 100_000
MAX_QUANTILES = 99
MAX_FEATURES = 64
_TEXT = WithJsonSchema({"type": "string"})


def _text(value: object) -> str:
    if not isinstance(value, str):
        raise ValueError(f"{quote(value)} is not text")
    return value


def _items(value: object) -> list[Any]:
    if isinstance(value, str):
        return [item.strip() for item in value.split(",") if item.strip()]
    return list(value) if isinstance(value, list | tuple) else [value]


def _table_from_text(text: str) -> dict[str, str]:
    """From such as `sales:sum,price:last`."""
    table = {}
    for item in _items(text):
        column, colon, setting = (part.strip() for part in item.rpartition(":"))
        if not colon or column in table:
            raise ValueError(f"{quote(text)} should name each column once, as in a:{setting:.20},b:{setting:.20}")
        table[column] = setting
    return table


def _by_column(parse: Callable[[object], Value], *, has_text_form: bool = False) -> PlainValidator:
    def validate(value: object) -> Value | dict[str, Value]:
        if has_text_form and isinstance(value, str) and ":" in value:
            value = _table_from_text(value)
        if isinstance(value, Mapping):
            return {_text(column): parse(setting) for column, setting in value.items()}
        return parse(value)

    return PlainValidator(validate)


def _choice(literal: object) -> tuple[PlainValidator, WithJsonSchema]:
    def parse(value: object) -> str:
        if _text(value) not in get_args(literal):
            raise ValueError(f"{quote(value)} is unknown; {suggestion(str(value), get_args(literal))}")
        return str(value)

    return _by_column(parse, has_text_form=True), WithJsonSchema({"type": "string", "enum": list(get_args(literal))})


def _features(value: object) -> tuple[Feature, ...]:
    features = tuple(dict.fromkeys(parse_feature(_text(item)) for item in _items(value)))
    if len(features) > MAX_FEATURES:
        raise ValueError(f"a column takes at most {MAX_FEATURES} features")
    return features


def _duration(value: object) -> Step | None:
    if value in (None, "off"):
        return None
    advice = f"{quote(value)} is not a positive duration of up to {LONGEST_STEP_YEARS} years, such as 90s, 15min or 2d"
    try:
        step = parse_step(_text(value))
    except ValueError:
        raise ValueError(advice) from None
    if step.unit >= MONTHS:
        raise ValueError(f"{quote(value)} has no fixed length; give it in days, such as 30d")
    return step


def _as_text(value: object) -> object:
    if isinstance(value, date):
        return value.isoformat()
    return str(value) if isinstance(value, int | float) else value


def _quantiles(levels: tuple[float, ...]) -> tuple[float, ...]:
    if len(levels) > MAX_QUANTILES or not all(0 < level < 1 for level in levels):
        raise ValueError(f"give at most {MAX_QUANTILES} levels, each between 0 and 1")
    return tuple(dict.fromkeys(levels))


def _seasons(lengths: tuple[int, ...]) -> tuple[int, ...]:
    """In order. A season of 1 is none, so it is left out beside another."""
    seasons = tuple(sorted(set(lengths) - {1})) or (1,)
    if not lengths or len(seasons) > 2:
        raise ValueError("give one or two lengths in cells, such as 24 or 24,168")
    return seasons


_Step = Annotated[Step | None, PlainValidator(lambda v: None if v == "auto" else parse_step(_text(v))), _TEXT]
_Duration = Annotated[Step | None, PlainValidator(_duration), _TEXT]
_AMOUNT: TypeAdapter[float] = TypeAdapter(Annotated[float, Field(ge=0, allow_inf_nan=False)])
_Amounts = Annotated[
    float | dict[str, float], _by_column(_AMOUNT.validate_python), WithJsonSchema(_AMOUNT.json_schema())
]
_Time = Annotated[str | None, BeforeValidator(_as_text), _TEXT]
_Names = Annotated[tuple[str, ...], BeforeValidator(_items)]
_Texts = Annotated[tuple[str, ...], BeforeValidator(lambda value: list(map(_as_text, _items(value))))]
_Features = Annotated[tuple[Feature, ...] | dict[str, tuple[Feature, ...]], _by_column(_features), _TEXT]
_Quantiles = Annotated[tuple[float, ...], BeforeValidator(_items), AfterValidator(_quantiles)]
_Covariates = Annotated[
    tuple[str, ...], Field(max_length=MAX_COVARIATES), BeforeValidator(lambda value: _items(value or ())), _TEXT
]
_Seasons = Annotated[
    tuple[Annotated[int, Field(ge=1, le=MAX_SEASON)], ...], BeforeValidator(_items), AfterValidator(_seasons)
]

# The option `schema` takes the name of a deprecated method of pydantic's.
warnings.filterwarnings("ignore", 'Field name "schema" in "Options" shadows')


class Options(BaseModel):
    """Every option, parsed. Those that need the data or one another are resolved in `plan/query.py`."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    step: _Step = Field(None, description="Cell size, such as 30s, 5min, 1d, B or 1mo. `auto` is each series' cadence.")
    origin: _Time = Field(None, description="Where cells are counted from: `epoch`, or a time at which one starts.")
    snap: Literal["floor", "nearest", "end"] | None = Field(None, description="Which grid time a reading goes to.")
    tz: Annotated[str, AfterValidator(zone_name)] | None = Field(
        None, description="Zone of the grid, and of times without an offset. Unset: the data's own, or else UTC."
    )
    holidays: str | None = Field(None, description="Country or subdivision, such as DE-BY, for forecasts and step=B.")
    start: _Time = Field(None, description="Start of one grid for every id.")
    end: _Time = Field(None, description="Exclusive end of one grid for every id.")
    agg: Annotated[Agg | dict[str, Agg], *_choice(Agg)] = Field("mean", description="How a cell's readings combine.")
    fill: Annotated[Fill | dict[str, Fill], *_choice(Fill)] = Field("linear", description="How gaps are filled.")
    edges: Literal["none", "nearest"] = Field("none", description="How leading and trailing nulls are filled.")
    max_gap: int | None = Field(None, ge=0, lt=2**62, description="A longer run of empty cells stays null.")
    features: _Features = Field((), description="Comma-separated, such as zscore,lag:1,rolling_mean:12.")

    columns: Annotated[_Names | None, _TEXT] = Field(None, description="Return only these columns.")
    tail: int | None = Field(None, ge=1, lt=2**62, description="Return the last rows of each series.")
    since: _Time = Field(None, description="Return rows from this time on.")
    only: Literal["anomalies", "events", "scores"] | None = Field(
        None, description="Return only flagged rows, a row for each event, or each series' scores in a back-test."
    )
    time_format: TimeFormat = Field("iso", description="How JSON and CSV replies write times.")
    schema: Literal["standard", "input"] = Field(  # type: ignore[assignment]
        "standard", description="`input` gives the id and time columns the input's names and types."
    )

    id_column: Annotated[_Names | None, _TEXT] = Field(None, description="Id columns; empty for one series.")
    time_column: Annotated[_Names | None, _TEXT] = Field(None, description="Time column, or the columns of its parts.")
    value_columns: Annotated[_Names | None, _TEXT] = Field(None, description="The columns to put on the grid.")
    time_unit: Literal["s", "ms", "us", "ns"] | None = Field(None, description="Unit of epoch numbers.")
    dayfirst: bool | None = Field(None, description="Whether 01/02/2025 is in February.")
    decimal: Literal["point", "comma"] | None = Field(None, description="Decimal mark of numbers written as text.")
    missing_values: Annotated[_Texts, _TEXT] = Field((), description="Numbers or words that mean no reading.")
    sheet: Annotated[str | None, BeforeValidator(_as_text), _TEXT] = Field(None, description="A workbook's sheet.")

    on_error: Literal["fail", "skip"] = Field("fail", description="`skip` answers for the good series.")
    timeout_ms: int | None = Field(None, ge=1, lt=2**31, description="Deadline, at most the server's.")
    priority: Literal["normal", "low"] = Field("normal", description="`low` waits behind normal work.")

    threshold: _Amounts | None = Field(None, description="Scores above this are flagged.")
    direction: Annotated[Direction | dict[str, Direction], *_choice(Direction)] = Field(
        "both", description="Flag only departures this way."
    )
    min_change: _Amounts = Field(0.0, description="Smaller departures from the expected value are not flagged.")
    silence: _Duration = Field(None, description="Flag a gap when it reaches this duration, such as 15min.")
    explain: bool = Field(False, description="Add the normal band and each flag's reason, or a forecast's model.")
    horizon: int | None = Field(None, ge=1, le=MAX_HORIZON, description="Future cells to forecast.")
    quantiles: Annotated[_Quantiles | None, _TEXT] = Field(None, description="Comma-separated levels of the bands.")
    season: Annotated[_Seasons | None, _TEXT] = Field(
        None, description="Cells in a season, or in two, such as 24,168; 1 for none."
    )
    future_columns: _Covariates = Field((), description="Covariates known ahead, in rows after the last reading.")
    past_columns: _Covariates = Field((), description="Covariates known only up to the last reading.")
    backtest: int | None = Field(None, ge=1, le=MAX_WINDOWS, description="Forecast so many past windows instead.")
    backtest_step: int | None = Field(None, ge=1, lt=2**31, description="Cells between windows. Unset: the horizon.")

    @property
    def covariates(self) -> tuple[str, ...]:
        return self.future_columns + self.past_columns

    @property
    def zone(self) -> str:
        """Where times that have no offset are, unless the data says."""
        return self.tz or "UTC"


BACKTEST_OPTIONS = frozenset({"backtest", "backtest_step"})
COVARIATE_OPTIONS = frozenset({"future_columns", "past_columns"})
MODEL_OPTIONS = frozenset(
    {"threshold", "direction", "min_change", "silence", "explain", "horizon", "quantiles", "season"}
).union(BACKTEST_OPTIONS, COVARIATE_OPTIONS)


def explain(error: ValidationError, known_keys: Iterable[str]) -> tuple[str, str]:
    """The key of the first thing wrong, and what is wrong with it."""
    first = min(error.errors(include_url=False), key=lambda each: each["type"] != "extra_forbidden")
    key = ".".join(part for part in first["loc"] if isinstance(part, str))
    if first["type"] == "extra_forbidden":
        return key, f"unknown name; {suggestion(str(first['loc'][-1]), known_keys)}"
    if first["type"] == "value_error":
        return key, str(first["ctx"]["error"])
    if first["type"] == "missing":
        return key, "required"
    return key, f"{first['msg'].replace('Input should', 'should')} (got {quote(first['input'])})"


def parse_options(values: Mapping[str, object]) -> Options:
    try:
        return Options.model_validate(values)
    except ValidationError as error:
        key, cause = explain(error, Options.model_fields)
        name = key.partition(".")[0]
        code: Code = "invalid_option" if name in Options.model_fields else "unknown_option"
        raise InvalidInputError(f"option {quote(key)}: {cause}", code=code, option=name) from None
