"""A stream's definition applied to its columns: what is computed, and how much of the past that reads."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import msgspec
import numpy as np

from evenstep.core.features import Feature
from evenstep.core.instants import HOUR
from evenstep.core.limits import SPARSE_GRID_ROWS
from evenstep.core.names import per_column
from evenstep.core.steps import FIXED
from evenstep.kernels import detector_state
from evenstep.kernels.constants import COMPARED_GAPS, CYCLIC_CELL_HOURS
from evenstep.models.anomaly import AnomalySpec
from evenstep.models.model import StateRef
from evenstep.models.partial_cells import TOTALS
from evenstep.models.user import UserSpec
from evenstep.plan.layout import Layout
from evenstep.plan.query import Query, cached_query, make_query
from evenstep.streams.cells import Cells
from evenstep.streams.definition import REPLY_OPTIONS, Definition

_EWM_SPANS = 20  # after so many, a cell weighs less than a rounding error
_LEAST_DEFAULT_RETENTION = 4096  # in cells: enough to run a forecast on
_LONGEST_CLOCK_CHANGE = 2 * HOUR
_BYTES_PER_SERIES = 400  # its id and its row of the table of series


class Span(NamedTuple):
    """A part of a series' past: its last closed cells, and before those each column's last cells that had a value."""

    cells: int
    cells_before: int


@dataclass(frozen=True, slots=True)
class Plan:
    """How a stream of certain columns is scored and kept."""

    definition: Definition
    columns: tuple[str, ...]
    zone: str | None
    """The one that the first readings stated."""
    cells: Cells
    query: Query
    layout: Layout
    """With every column that an append could ask for."""
    ring_cells: int
    """How many the detector keeps of each series, or 0 for another pipeline."""
    tail: Span
    """What gridding, features and a user's model read. It is held in memory."""
    history: Span
    """What the whole pipeline reads."""
    kept: Span
    """What is held on disk."""

    @property
    def values(self) -> list[str]:
        return self.layout.grid_columns[: self.layout.recipe.value_count]

    @property
    def longest_gap(self) -> int:
        """In cells. One request would refuse a longer one, and nothing that is kept lies before it."""
        return max(self.kept.cells, SPARSE_GRID_ROWS)

    @property
    def series_bytes(self) -> int:
        """The memory that a series takes in all processes, at a reading to a cell."""
        state = len(self.values) * detector_state.column_bytes(self.ring_cells) if self.ring_cells else 0
        tail = 2 * 8 * (1 + len(self.columns)) * (sum(self.tail) + 1)
        return state + tail + 8 * self.layout.recipe.widths.numbers + _BYTES_PER_SERIES

    def with_state(self, state: StateRef) -> Layout:
        recipe = self.layout.recipe
        assert recipe.call is not None
        widths = recipe.widths._replace(series_stats=recipe.widths.series_stats + 1)
        recipe = msgspec.structs.replace(recipe, call=msgspec.structs.replace(recipe.call, state=state), widths=widths)
        return replace(self.layout, recipe=recipe, key=recipe.key())

    def reply_query(self, options: Mapping[str, Any]) -> Query:
        return cached_query(self.definition.pipeline, {**self.definition.options, **options})


def make_plan(definition: Definition, columns: tuple[str, ...], zone: str | None) -> Plan:
    query = _whole_query(definition, columns).in_zone(zone)
    layout = query.layout(columns)
    cells = Cells(query.grid)
    model = definition.pipeline.model

    features = [feature for _, feature in layout.recipe.features]
    # A gap is filled from the last cell with a value, and a counter's rise in that from the one before.
    tail = Span(
        max(map(_reach, features), default=0) + (model.window - 1 if isinstance(model, UserSpec) else 0),
        max([2, *(_reach(feature) for feature in features if feature.name == "ewm")]),
    )
    history = tail
    ring_cells = 0
    if isinstance(model, AnomalySpec):
        if cells.step.length >= CYCLIC_CELL_HOURS * HOUR or any(agg in TOTALS for agg, _ in layout.recipe.values):
            tail = tail._replace(cells_before=max(tail.cells_before, COMPARED_GAPS + 2))  # to tell a partial cell
        tail = tail._replace(cells=tail.cells + 1)  # which is scored again once it is not the last
        one = np.zeros(1, np.int64)
        season = max(query.options.season or cells.grid(one, one, is_seasonal=True, lookback=0).seasons().tolist())
        has_changes = not cells.is_even and cells.step.unit == FIXED
        ring_cells = detector_state.ring_cells(season, _LONGEST_CLOCK_CHANGE // cells.step.length if has_changes else 0)
        history = Span(
            max(tail.cells, detector_state.history_cells(ring_cells)),
            max(tail.cells_before, detector_state.READINGS_BEFORE),
        )

    kept = history._replace(cells=max(history.cells, _LEAST_DEFAULT_RETENTION))
    if retention := definition.own.retention:
        retained = math.ceil(retention / cells.step.length)
        kept = Span(retained, history.cells_before if retained >= history.cells else 2)
    return Plan(definition, columns, zone, cells, query, layout, ring_cells, tail, history, kept)


def _whole_query(definition: Definition, columns: tuple[str, ...]) -> Query:
    """With no row or column left out. All its options are the pipeline's, which a request's then cannot contradict."""
    pipeline = definition.pipeline
    given = definition.options | pipeline.options
    options = {name: value for name, value in given.items() if name not in REPLY_OPTIONS}
    fills = per_column("fill", definition.query.options.fill, columns, "ffill")
    options["fill"] = dict(zip(columns, fills, strict=True))
    if isinstance(pipeline.model, AnomalySpec):
        options["explain"] = True
    return make_query(replace(pipeline, options=options), {})


def _reach(feature: Feature) -> int:
    """How many earlier cells it reads."""
    match feature:
        case Feature("diff"):
            return 1
        case Feature("ewm", (span,)):
            return math.ceil(_EWM_SPANS * span)
        case Feature(name, (cells,)) if name == "lag" or name.startswith("rolling_"):
            return int(cells)
    return 0
