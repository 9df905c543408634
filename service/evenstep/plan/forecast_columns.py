"""The parts that columns play in a forecast: covariates, targets, and what a back-test compares."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from evenstep.core.names import Names, per_column
from evenstep.core.options import Options
from evenstep.errors import InvalidInputError, listed, quote
from evenstep.models.model import Call, Columns
from evenstep.plan.backtest import ACTUAL_NUMBERS, Scored

_QUANTILE = re.compile(r"(.*)_q(0\.\d+|\d(?:\.\d+)?e-\d+)", re.DOTALL)


class Covariates(NamedTuple):
    """The indexes of the value columns that are not forecast."""

    future: tuple[int, ...]
    past: tuple[int, ...]

    @classmethod
    def among(cls, columns: tuple[str, ...], options: Options) -> "Covariates":
        if not options.covariates:
            return cls((), ())
        known = Names(columns)

        def find(option: str) -> tuple[int, ...]:
            names = [known.find(name, option, option=option) for name in getattr(options, option)]
            return tuple(map(columns.index, dict.fromkeys(names)))

        found = cls(find("future_columns"), find("past_columns"))
        for index in found.past:
            if index in found.future:
                detail = f"column {quote(columns[index])} is in both future_columns and past_columns"
                raise InvalidInputError(detail, code="invalid_option", option="past_columns", column=columns[index])
        if len(found.future) + len(found.past) == len(columns):
            detail = f"{listed(columns)} are all covariates, which leaves no column to forecast"
            raise InvalidInputError(detail, code="missing_column", option="value_columns")
        return found

    def settings(
        self, option: str, setting: str | Mapping[str, str], columns: Sequence[str], default: str
    ) -> list[str]:
        """Each column's `agg` or `fill`. One for all columns is meant for the targets: a price is not to be summed."""
        settings = per_column(option, setting, columns, default)
        if isinstance(setting, str):
            for index in (*self.future, *self.past):
                settings[index] = default
        return settings


def actuals_call(columns: Columns, horizon: int) -> Call:
    """For a back-test, the columns whose actual values it gives."""
    zero_filled = tuple(columns.fills[index] == "zero" for index in columns.targets)
    return Call(columns.targets, "future", horizon, zero_filled=zero_filled, sources=columns.sources)


def forecast_names(outputs: list[str], targets: list[str]) -> list[str]:
    """In a back-test a target's own name is for its actual values, so an output of that name is renamed."""
    clashing = set(targets).intersection(outputs)
    taken = set(outputs)
    return [f"{name}_forecast" if name in clashing and f"{name}_forecast" not in taken else name for name in outputs]


def quantile_levels(names: Iterable[str]) -> dict[str, dict[float, str]]:
    """Those of these names that are quantiles, by their target and level."""
    found: dict[str, dict[float, str]] = {}
    for name in names:
        if match := _QUANTILE.fullmatch(name):
            found.setdefault(match[1], {})[float(match[2])] = name
    return found


def scored_targets(outputs: list[str], targets: list[str], first_actual: int) -> list[Scored]:
    """Each target that one of the outputs forecasts, going by their names. A lone output is of a lone target."""
    rows = {name: row for row, name in enumerate(outputs)}
    if len(outputs) == len(targets) == 1:
        rows = {f"{targets[0]}_forecast": 0}
    quantiles = {
        target: {level: rows[name] for level, name in levels.items()}
        for target, levels in quantile_levels(rows).items()
    }
    scored = [
        Scored(name, first_actual + ACTUAL_NUMBERS * position, rows[f"{name}_forecast"], quantiles.get(name, {}))
        for position, name in enumerate(targets)
        if f"{name}_forecast" in rows
    ]
    if not scored:
        raise InvalidInputError(
            f"option 'only': it is unclear which column the model's outputs {listed(outputs)} forecast; "
            f"name one after its column, as in {quote(f'{targets[0]}_forecast')}",
            code="inapplicable_option",
            option="only",
        )
    return scored
