"""From a pipeline, options and column names to a recipe and the reply's columns."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

import numpy as np

from evenstep.core.batch import Widths
from evenstep.core.features import CALENDAR, Feature
from evenstep.core.limits import check_column_count
from evenstep.core.names import Names
from evenstep.core.options import Options
from evenstep.errors import InvalidInputError, quote
from evenstep.models.model import Columns, OutputSchema
from evenstep.plan.config import Pipeline
from evenstep.plan.expressions import Expression, Term
from evenstep.plan.recipe import Recipe

Setting = TypeVar("Setting")
CALENDAR_COLUMNS = ("hour", "weekday")


class Output(NamedTuple):
    """Where a reply's column lies in the frame: among the flags if it is boolean, else among the numbers."""

    dtype: type
    row: int


@dataclass(frozen=True, slots=True)
class Layout:
    recipe: Recipe
    key: bytes
    outputs: dict[str, Output]
    grid_columns: list[str]
    output_schema: OutputSchema | None
    cells_per_row: int
    cells_per_series: int


def lay_out(pipeline: Pipeline, options: Options, columns: tuple[str, ...]) -> Layout:
    values = [*columns, *pipeline.derive]
    aggs = _per_column("agg", options.agg, columns, "mean")
    fills = _per_column("fill", options.fill, columns, "linear")
    wanted: list[tuple[Feature, ...]] = _per_column("features", options.features, values, ())
    features = [(index, feature) for index, each in enumerate(wanted) for feature in each if feature != CALENDAR]
    check_column_count(len(values) + len(features))
    calendar = CALENDAR_COLUMNS if any(CALENDAR in each for each in wanted) else ()
    names = [*values, *(f"{values[index]}_{feature.suffix}" for index, feature in features), *calendar]

    # An empty cell's count is a true zero.
    model_fills = ["zero" if agg == "count" else fill for agg, fill in zip(aggs, fills, strict=True)]
    found = Columns(names, model_fills + ["none"] * len(pipeline.derive))
    output_schema = pipeline.model.output_schema(found, options) if pipeline.model else None
    call = output_schema.call if output_schema else None
    future = call is not None and call.rows == "future"
    if future and call and features and max(call.inputs) < len(values):
        raise InvalidInputError("option 'features': this pipeline returns future rows, which have no features")

    numbers = ([] if future else names) + (output_schema.numbers if output_schema else [])
    flags = ([] if future else [f"{name}_imputed" for name in values]) + (output_schema.flags if output_schema else [])
    series_stats = len(columns) + bool(output_schema and output_schema.reports_nulls)
    recipe = Recipe(
        pipeline.name,
        tuple(zip(aggs, fills, strict=True)),
        options.edges == "nearest",
        tuple(_bound(pipeline, values)),
        tuple(features),
        call,
        Widths(len(columns), len(calendar), series_stats, len(numbers), len(flags)),
    )

    outputs = _outputs(numbers, flags, [] if future else values, calendar)
    if options.columns is not None:
        known = Names(["id", "timestamp", *outputs])
        chosen = [known.find(name, "option 'columns'") for name in options.columns]
        outputs = {name: outputs[name] for name in chosen if name in outputs}
    on_grid = call is None or call.rows == "grid"
    per_series = (
        output_schema.cells_per_series + output_schema.call.length * len(output_schema.numbers) if output_schema else 0
    )
    return Layout(recipe, recipe.key(), outputs, names, output_schema, len(numbers if on_grid else names), per_series)


def _per_column(
    option: str, setting: Setting | Mapping[str, Setting], columns: tuple[str, ...] | list[str], default: Setting
) -> list[Setting]:
    if not isinstance(setting, Mapping):
        return [setting] * len(columns)
    known = Names(columns)
    settings = {known.find(name, f"option {quote(option)}"): value for name, value in setting.items()}
    return [settings.get(name, default) for name in columns]


def _bound(pipeline: Pipeline, values: list[str]) -> Iterator[Expression]:
    """Each derived column's expression, with indexes for names. It may use those derived before it."""
    for position, (name, expression) in enumerate(pipeline.derive.items(), len(values) - len(pipeline.derive)):
        known = Names(values[:position])
        yield tuple(
            Term("column", float(values.index(known.find(str(term.operand), f"derive.{name}"))))
            if term.operation == "column"
            else term
            for term in expression
        )


def _outputs(numbers: list[str], flags: list[str], values: list[str], calendar: tuple[str, ...]) -> dict[str, Output]:
    for name, count in Counter(["id", "timestamp", *numbers, *flags]).items():
        if count > 1:
            raise InvalidInputError(
                f"the reply would have two columns named {quote(name)}; rename it, or leave it out with value_columns"
            )
    outputs = {name: Output(np.int64 if name in calendar else np.float64, row) for row, name in enumerate(numbers)}
    outputs |= {name: Output(np.bool_, row) for row, name in enumerate(flags)}

    # Each value comes with its flag, then what was made from it. The rest follows.
    position = {name: index for index, name in enumerate(values)}

    def place(name: str) -> tuple[int, bool]:
        stem = name
        while stem and stem not in position:
            stem = stem.rpartition("_")[0]
        return position.get(stem, len(values)), name not in (stem, f"{stem}_imputed")

    return {name: outputs[name] for name in sorted(outputs, key=place)}
