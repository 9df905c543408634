"""From a pipeline, options and column names to a recipe and the reply's columns."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from evenstep.core.arrays import Array, groups
from evenstep.core.batch import OutputBuffer, Widths
from evenstep.core.budget import charge
from evenstep.core.features import CALENDAR, Feature
from evenstep.core.limits import check_column_count
from evenstep.core.names import Names, per_column
from evenstep.core.options import Options
from evenstep.core.readings import Faults
from evenstep.core.reasons import REASON_WORDS
from evenstep.core.steps import BUSINESS_DAY
from evenstep.core.table import TEXT, TIME
from evenstep.errors import InvalidInputError, quote
from evenstep.models.model import MODEL_CODES, Columns, OutputSchema, Source
from evenstep.plan.backtest import ACTUAL_NUMBERS, CUTOFF, SCORES, Scored
from evenstep.plan.config import Pipeline
from evenstep.plan.event_table import EVENT_DTYPES, Watched
from evenstep.plan.expressions import Expression, Term, columns_of
from evenstep.plan.forecast_columns import Covariates, actuals_call, forecast_names, scored_targets
from evenstep.plan.recipe import Recipe

CALENDAR_COLUMNS = ("hour", "weekday")
_HOLIDAY_COLUMNS = ("holiday_share", "holiday_kind")
_BYTES_PER_COLUMN = 128
_SMALL_BYTES = 2**17
_LONGEST_WATCHED_NAME = 256  # each event repeats its column's name


@dataclass(frozen=True, slots=True)
class OutputColumn:
    """Where a reply's column lies in the `OutputBuffer`: among the flags if it is boolean, else among the numbers."""

    dtype: type
    row: int
    flag_row: int = 0
    """For a column of reasons, the flag that they explain."""
    describe: Callable[[tuple[int, ...]], str] | None = None
    """For a column of words, which is made from MODEL_CODES number columns."""


@dataclass(frozen=True, slots=True)
class Layout:
    """What a query does to a table of certain columns, whatever its rows: the kernels, the outputs and their cost."""

    recipe: Recipe
    key: bytes
    """The encoded recipe."""
    dtypes: dict[str, type]
    """Of the reply's columns."""
    outputs: dict[str, OutputColumn]
    """Those of them that the kernels write, which events, scores and cutoffs are not."""
    watched: list[Watched]
    """The columns whose events the reply is of, if it is."""
    grid_columns: list[str]
    model_schema: OutputSchema | None
    reports_nulls: bool
    """Whether the last of the series' stats says which of the model's inputs had a null."""
    cells_per_row: int
    cells_per_series: int
    name_bytes: int
    """The total length of the columns' names."""
    scored: list[Scored]
    """The targets whose scores the reply is of, if it is."""
    read_targets: tuple[int, ...]
    """The columns of readings that are no covariates."""
    filled_covariates: tuple[int, ...]
    """The future covariates that `fill` names, and so may fill in the horizon."""

    @property
    def future_columns(self) -> tuple[int, ...]:
        return self.recipe.call.future if self.recipe.call else ()

    @property
    def window_cells(self) -> int:
        """How many cells the model must have of each series, or 0."""
        schema = self.model_schema
        return schema.cells_per_series // len(schema.call.inputs) if schema and schema.reports_nulls else 0

    @property
    def is_small(self) -> bool:
        """Whether it may be cached."""
        columns = len(self.grid_columns) + self.recipe.widths.numbers + self.recipe.widths.flags
        return _BYTES_PER_COLUMN * columns + self.name_bytes <= _SMALL_BYTES

    def columns(self, output: OutputBuffer) -> dict[str, Array]:
        """The reply's columns by name."""
        columns = {}
        for name, each in self.outputs.items():
            if each.dtype is np.float64:
                columns[name] = output.numbers[each.row]
            elif each.dtype is np.bool_:
                columns[name] = output.flags[each.row]
            elif each.describe:
                columns[name] = _words(output.numbers[each.row : each.row + MODEL_CODES], each.describe)
            elif each.dtype is TEXT:
                codes = np.where(output.flags[each.flag_row], output.numbers[each.row], 0)
                columns[name] = REASON_WORDS[codes.astype(np.intp)]
            else:
                columns[name] = output.numbers[each.row].astype(each.dtype)
        return columns

    def flagged_rows(self, output: OutputBuffer) -> Array:
        """Where the model has set any flag."""
        return output.flags[self.recipe.value_count :].any(axis=0)

    def fault_incomplete_window(self, faults: Faults, series: str, cells: int, first_null: int) -> None:
        """`first_null` is as the model reported it."""
        assert self.model_schema is not None
        inputs = self.model_schema.call.inputs
        window = self.window_cells
        column = None if cells < window else self.grid_columns[inputs[first_null - 1]]
        cause = f"it has only {cells}" if column is None else f"column {quote(column)} is null in some"
        faults.add(series, f"the model needs the last {window} cells, but {cause}", "incomplete_window", column=column)


def lay_out(pipeline: Pipeline, options: Options, columns: tuple[str, ...]) -> Layout:
    values = [*columns, *pipeline.derive]
    covariates = Covariates.among(columns, options)
    aggs = covariates.settings("agg", options.agg, columns, "mean")
    fills = covariates.settings("fill", options.fill, columns, "linear")
    wanted: list[tuple[Feature, ...]] = per_column("features", options.features, values, ())
    features = [(index, feature) for index, each in enumerate(wanted) for feature in each if feature != CALENDAR]
    check_column_count(len(values) + len(features))
    charge(sum(len(values[index]) for index, _ in features))
    calendar: tuple[str, ...] = CALENDAR_COLUMNS if any(CALENDAR in each for each in wanted) else ()
    holidays = _HOLIDAY_COLUMNS if options.holidays and options.step != BUSINESS_DAY else ()
    calendar += holidays
    grid_columns = [*values, *(f"{values[index]}_{feature.suffix}" for index, feature in features), *calendar]

    # An empty cell's count is a true zero.
    model_fills = ["zero" if agg == "count" else fill for agg, fill in zip(aggs, fills, strict=True)]
    derived = tuple(_with_column_indexes(pipeline, values))
    sources = _sources(aggs, model_fills, derived)
    first_holiday = len(grid_columns) - len(holidays) if holidays else None
    model_columns = Columns(grid_columns, model_fills + ["none"] * len(derived), sources, *covariates, first_holiday)
    schema = pipeline.model.output_schema(model_columns, options) if pipeline.model else None
    call = schema.call if schema else None
    future = call is not None and call.rows == "future"
    if future and call and features and max(call.inputs) < len(values):
        raise InvalidInputError(
            "option 'features': this pipeline returns future rows, which have no features",
            code="inapplicable_option",
            option="features",
        )

    numbers = ([] if future else grid_columns) + (schema.numbers if schema else [])
    flags = ([] if future else [f"{name}_imputed" for name in values]) + (schema.flags if schema else [])
    targets = [values[index] for index in model_columns.targets] if options.backtest else []
    first_actual = len(numbers) + MODEL_CODES * len(schema.words if schema else ())
    number_count = first_actual + ACTUAL_NUMBERS * len(targets)
    if schema:
        check_column_count(number_count + len(schema.flags))
    reports_nulls = bool(schema and schema.reports_nulls)
    recipe = Recipe(
        pipeline=pipeline.name,
        version=pipeline.version,
        values=tuple(zip(aggs, fills, strict=True)),
        edges=options.edges == "nearest",
        derived=derived,
        features=tuple(features),
        call=call,
        widths=Widths(len(columns), len(calendar), len(columns) + reports_nulls, number_count, len(flags)),
        backtest=actuals_call(model_columns, call.length) if call and targets else None,
    )

    watched = _watched(schema, grid_columns, numbers, len(values))
    scored = []
    if options.only == "events":
        _check_events(pipeline, watched)
        outputs = {}
        dtypes = EVENT_DTYPES
    elif schema and options.only == "scores":
        scored = scored_targets(forecast_names(numbers, targets), targets, first_actual)
        outputs = _word_columns(schema)
        scores = [f"{each.name}_{score}" for each in scored for score in SCORES]
        _check_distinct([*scores, *outputs])
        dtypes = dict.fromkeys(_by_stem([*scores, *outputs], targets), np.float64) | dict.fromkeys(outputs, TEXT)
    elif schema and (targets or schema.words):
        outputs = _forecast_outputs(schema, values, targets, first_actual)
        dtypes = ({CUTOFF: TIME} if targets else {}) | {name: column.dtype for name, column in outputs.items()}
    else:
        outputs = _outputs(numbers, flags, [] if future else values, calendar)
        outputs |= {numbers[each.reason_row]: OutputColumn(TEXT, each.reason_row, each.flag_row) for each in watched}
        dtypes = {name: column.dtype for name, column in outputs.items()}
    if options.columns is not None:
        known = Names(["id", "timestamp", *dtypes])
        chosen = [known.find(name, "option 'columns'", option="columns") for name in options.columns]
        dtypes = {name: dtypes[name] for name in chosen if name in dtypes}
        outputs = {name: outputs[name] for name in chosen if name in outputs}
    named_fills = per_column("fill", options.fill, columns, "") if isinstance(options.fill, dict) else []
    cells_per_row = len(numbers if call is None or call.rows == "grid" else grid_columns)
    cells_per_output_row = (number_count if future else len(schema.numbers)) if schema else 0
    return Layout(
        recipe=recipe,
        key=recipe.key(),
        dtypes=dtypes,
        outputs=outputs,
        watched=watched if options.only == "events" else [],
        grid_columns=grid_columns,
        model_schema=schema,
        reports_nulls=reports_nulls,
        cells_per_row=cells_per_row,
        cells_per_series=schema.cells_per_series + schema.call.length * cells_per_output_row if schema else 0,
        name_bytes=sum(map(len, {*grid_columns, *numbers, *flags, *dtypes})),
        scored=scored,
        read_targets=tuple(index for index in model_columns.targets if index < len(columns)),
        filled_covariates=tuple(index for index in covariates.future if named_fills and named_fills[index]),
    )


def _watched(schema: OutputSchema | None, grid_columns: list[str], numbers: list[str], values: int) -> list[Watched]:
    """The columns for which the model gives reasons. Its flags follow the `imputed` flags of so many `values`."""
    if schema is None or not schema.reasons:
        return []
    rows = {name: row for row, name in enumerate(numbers)}
    return [
        Watched(grid_columns[index], flag_row, rows[each.reason], rows[each.score])
        for flag_row, (index, each) in enumerate(zip(schema.call.inputs, schema.reasons, strict=True), values)
    ]


def _check_events(pipeline: Pipeline, watched: list[Watched]) -> None:
    if not watched:
        raise InvalidInputError(
            f"option 'only': pipeline {quote(pipeline.name)} has no events, which only an anomaly model finds; "
            "use only=anomalies",
            code="inapplicable_option",
            option="only",
        )
    name = max((each.name for each in watched), key=len)
    if len(name) > _LONGEST_WATCHED_NAME:
        raise InvalidInputError(
            f"option 'only': for events a name has at most {_LONGEST_WATCHED_NAME} characters, unlike {quote(name)}",
            code="invalid_option",
            option="only",
            column=name,
        )


def _with_column_indexes(pipeline: Pipeline, values: list[str]) -> Iterator[Expression]:
    """Each derived column's expression, with indexes for names. It may use those derived before it."""
    for position, (name, expression) in enumerate(pipeline.derive.items(), len(values) - len(pipeline.derive)):
        known = Names(values[:position])
        yield tuple(
            Term("column", float(values.index(known.find(str(term.operand), f"derive.{name}"))))
            if term.operation == "column"
            else term
            for term in expression
        )


def _sources(aggs: list[str], fills: list[str], derived: tuple[Expression, ...]) -> tuple[tuple[Source, ...], ...]:
    """For each value column. `first` and `last` give one reading, which is as good from part of a cell."""
    sources: list[tuple[Source, ...]] = [
        () if agg in ("first", "last") else (Source(index, agg, fill == "zero"),)
        for index, (agg, fill) in enumerate(zip(aggs, fills, strict=True))
    ]
    for expression in derived:
        sources.append(tuple(sorted({source for index in columns_of(expression) for source in sources[int(index)]})))
    return tuple(sources)


def _check_distinct(names: list[str]) -> None:
    for name, count in Counter(["id", "timestamp", *names]).items():
        if count > 1:
            raise InvalidInputError(
                f"the reply would have two columns named {quote(name)}; rename it, or leave it out with value_columns",
                code="duplicate_column",
                column=name,
            )


def _outputs(
    numbers: list[str], flags: list[str], values: list[str], calendar: tuple[str, ...]
) -> dict[str, OutputColumn]:
    _check_distinct([*numbers, *flags])
    outputs = {
        name: OutputColumn(np.int64 if name in calendar else np.float64, row) for row, name in enumerate(numbers)
    }
    outputs |= {name: OutputColumn(np.bool_, row) for row, name in enumerate(flags)}
    return {name: outputs[name] for name in _by_stem(list(outputs), values)}


def _forecast_outputs(
    schema: OutputSchema, values: list[str], actuals: list[str], first_actual: int
) -> dict[str, OutputColumn]:
    """For a forecast that is explained, or that is a back-test and so has `actuals`."""
    forecasts = forecast_names(schema.numbers, actuals)
    _check_distinct([*([CUTOFF] if actuals else []), *actuals, *forecasts, *schema.words])
    outputs = {name: OutputColumn(np.float64, first_actual + ACTUAL_NUMBERS * at) for at, name in enumerate(actuals)}
    outputs |= {name: OutputColumn(np.float64, row) for row, name in enumerate(forecasts)}
    outputs |= _word_columns(schema)
    return {name: outputs[name] for name in _by_stem(list(outputs), values)}


def _word_columns(schema: OutputSchema) -> dict[str, OutputColumn]:
    return {
        name: OutputColumn(TEXT, len(schema.numbers) + MODEL_CODES * position, describe=schema.describe)
        for position, name in enumerate(schema.words)
    }


def _words(codes: Array, describe: Callable[[tuple[int, ...]], str]) -> Array:
    """From [MODEL_CODES, rows]. Null where the first code is."""
    words = np.full(codes.shape[1], None, TEXT)
    rows = np.flatnonzero(~np.isnan(codes[0]))
    for same in groups(*codes[:, rows]):
        words[rows[same]] = describe(tuple(map(int, codes[:, rows[same[0]]])))
    return words


def _by_stem(names: list[str], values: list[str]) -> list[str]:
    """Each value comes with its flag, then what was made from it. The rest follows."""
    position = {name: index for index, name in enumerate(values)}

    def place(name: str) -> tuple[int, bool]:
        stem = name
        while stem and stem not in position:
            stem = stem.rpartition("_")[0]
        return position.get(stem, len(values)), name not in (stem, f"{stem}_imputed")

    return sorted(names, key=place)
