"""Planning a job for readings that cuDF holds, from their summary."""

from dataclasses import replace

import numpy as np

from evenstep.core.auto_step import find_steps
from evenstep.core.limits import Limits
from evenstep.core.readings import Faults, Readings, SeriesSummary
from evenstep.plan.job import plan_every_series
from evenstep.plan.query import Query


class CudfSummary(Readings):
    """Readings with a real summary and no rows, so that a job has its grids and packs nothing of theirs."""

    def __init__(self, summary: SeriesSummary, zone: str | None) -> None:
        offsets = np.zeros(len(summary.ids) + 1, np.int64)
        super().__init__(summary.ids, summary.columns, offsets, np.empty(0, np.int64), [], zone)
        self._summary = replace(summary, zone=zone)

    def summary(self, *, with_gaps: bool) -> SeriesSummary:
        return self._summary

    def needs_host(self, query: Query, limits: Limits) -> bool:
        """Whether planning needs the rows themselves: to leave out a series, or to find a step in the calendar."""
        if query.options.on_error == "fail":
            return query.grid.step is None and find_steps(self, self._summary, query.in_zone(self.zone).grid) is None
        return plan_every_series(self, query, limits, Faults(skip=True)) is None
