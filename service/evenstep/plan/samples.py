"""Made-up input that a pipeline accepts, for trial batches and examples."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from evenstep.core.grid_spec import GridSpec
from evenstep.core.instants import HOUR
from evenstep.core.limits import NO_LIMITS
from evenstep.core.names import fold
from evenstep.core.options import Options, parse_options
from evenstep.core.readings import Faults, Readings
from evenstep.core.steps import FIXED, Step
from evenstep.kernels.constants import CYCLIC_CELL_HOURS
from evenstep.plan.backtest import CUTOFF, SCORES
from evenstep.plan.config import Pipeline
from evenstep.plan.event_table import EVENT_DTYPES
from evenstep.plan.expressions import columns_of
from evenstep.plan.job import Job, plan_job
from evenstep.plan.layout import CALENDAR_COLUMNS
from evenstep.plan.query import Query, make_query

TRIAL_CELLS = 400
_TRIAL_STEP = Step(FIXED, CYCLIC_CELL_HOURS * HOUR)  # long enough for a model to launch all its kernels


def trial_job(pipeline: Pipeline, series: int, options: dict[str, object] | None = None) -> Job:
    query = make_query(pipeline, options or {})
    if query.options.backtest or query.options.future_columns:
        # One short window, whose covariates the trial's rows hold whatever the pipeline's own back-test and horizon.
        horizon = query.options.horizon or 1
        shortened = {"backtest": 1, "horizon": horizon, "tail": None}
        query = replace(query, options=query.options.model_copy(update=shortened), base=None)
    # The trial's own grid, so that a pipeline's step or dates cannot make it empty or huge.
    query = replace(query, grid=GridSpec(_TRIAL_STEP, holidays=query.grid.holidays), since=None)
    names = required_columns(pipeline)
    random = np.random.default_rng(0)
    cells = np.flatnonzero(np.arange(_trial_cells(query)) % 6 != 4)
    values = [random.uniform(1, 2, series * len(cells)) for _ in names]
    offsets = np.arange(series + 1) * len(cells)
    times = np.tile(cells * _TRIAL_STEP.size, series)
    readings = Readings([str(i) for i in range(series)], names, offsets, times, values)
    return plan_job(readings, query, NO_LIMITS, Faults())


def _trial_cells(query: Query) -> int:
    if not query.options.backtest:
        return TRIAL_CELLS
    window = query.layout(required_columns(query.pipeline)).window_cells
    return TRIAL_CELLS + window + (query.options.horizon or 0)


def required_columns(pipeline: Pipeline) -> tuple[str, ...]:
    """The value columns that a request must have, as far as the config tells."""
    options = parse_options(pipeline.options)
    covariates = {fold(name): name for name in options.covariates}
    targets = tuple(name for name in _named_columns(pipeline, options) if fold(name) not in covariates)
    return (*(targets or ("value",)), *covariates.values())


def _named_columns(pipeline: Pipeline, options: Options) -> tuple[str, ...]:
    if options.value_columns:
        return options.value_columns
    settings = options.agg, options.fill, options.features, options.threshold, options.direction, options.min_change
    tables = [table for table in settings if isinstance(table, dict)]
    names = [name for table in tables for name in table]
    names += [str(name) for expression in pipeline.derive.values() for name in columns_of(expression)]
    names += _stems(pipeline, options)
    derived = set(map(fold, pipeline.derive))
    return tuple({fold(name): name for name in names if fold(name) not in derived}.values())


def _stems(pipeline: Pipeline, options: Options) -> Iterator[str]:
    """The value columns behind the model's inputs and the chosen outputs."""
    lists = options.features.values() if isinstance(options.features, dict) else [options.features]
    suffixes = [feature.suffix for features in lists for feature in features]
    made = set(CALENDAR_COLUMNS) if "calendar" in suffixes else set()
    names = pipeline.model.input_names() if pipeline.model else ()
    if not names:
        suffixes += ["imputed", "score", "anomaly", "expected", "lower", "upper", "reason", "forecast", "model"]
        suffixes += sorted(SCORES, key=len, reverse=True) if options.only == "scores" else []
        suffixes += [f"q{level}" for level in options.quantiles or (0.1, 0.9)]
        names = options.columns or ()
        made |= {"id", "timestamp", *([CUTOFF] if options.backtest else [])}
        made |= {*(EVENT_DTYPES if options.only == "events" else ())}
    for name in names:
        if name not in made:
            yield next((name.removesuffix(f"_{end}") for end in suffixes if name.endswith(f"_{end}")), name)
