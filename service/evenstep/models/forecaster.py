"""What the built-in forecaster and Chronos share: their options, their columns and where they write them."""

from abc import abstractmethod
from functools import partial
from typing import ClassVar

from evenstep.core.arrays import Array
from evenstep.core.batch import OutputBuffer
from evenstep.core.budget import charge
from evenstep.core.limits import check_column_count
from evenstep.core.options import DEFAULT_HORIZON, Options
from evenstep.models.model import MODEL_CODES, Call, Columns, ModelSpec, OutputSchema


class ForecasterSpec(ModelSpec):
    """A kind that forecasts every value column but the covariates, with quantiles."""

    defaults: ClassVar[dict[str, object]] = {
        "horizon": DEFAULT_HORIZON,
        "quantiles": "0.1,0.9",
        "season": None,
        "future_columns": None,
        "explain": False,
    }

    @abstractmethod
    def describe(self, codes: tuple[int, ...], covariates: tuple[str, ...]) -> str:
        """In words, the codes that the model wrote. `covariates` names the future and past ones, then the holidays."""

    def output_schema(self, columns: Columns, options: Options) -> OutputSchema:
        quantiles = options.quantiles or ()
        targets = columns.targets
        names = [columns.names[index] for index in targets]
        suffixes = ["forecast", *(f"q{level}" for level in quantiles)]
        check_column_count(len(names) * len(suffixes))
        charge(sum(map(len, names)) * len(suffixes))
        call = Call(
            targets,
            "future",
            options.horizon or 0,
            quantiles,
            zero_filled=tuple(columns.fills[index] == "zero" for index in targets),
            sources=columns.sources,
            explains=options.explain,
            future=columns.future,
            past=columns.past,
            holidays=columns.holidays,
        )
        covariates = tuple(columns.names[index] for index in (*call.future, *call.past))
        if call.holidays is not None:
            covariates += ("holidays",)
        return OutputSchema(
            call,
            [f"{name}_{suffix}" for name in names for suffix in suffixes],
            [],
            words=tuple(f"{name}_model" for name in names) if options.explain else (),
            describe=partial(self.describe, covariates=covariates),
        )


def outputs_of(call: Call, out: OutputBuffer, position: int) -> tuple[Array, Array]:
    """For one of the call's inputs: the forecast followed by its quantiles, and the codes if the call `explains`."""
    levels = 1 + len(call.quantiles)
    codes = out.numbers[len(call.inputs) * levels :]
    return (
        out.numbers[position * levels : (position + 1) * levels],
        codes[position * MODEL_CODES : (position + 1) * MODEL_CODES],
    )
