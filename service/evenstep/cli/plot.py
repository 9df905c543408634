"""`evenstep run --plot`."""

from pathlib import Path

from evenstep.core.readings import Readings
from evenstep.core.table import Result
from evenstep.plan.query import Query
from evenstep.plots.figure import make_figure, make_score_figure, save, scored_columns


def draw(path: Path, readings: Readings, grid: Result, result: Result, query: Query) -> None:
    figure = make_score_figure(result) if scored_columns(result) else make_figure(readings, grid, result, query)
    save(figure, path, "plot")
