"""A picture of a few series, the flagged ones first: a panel for each column of each."""

import contextlib
import io
import os
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, islice, product
from typing import Any

import matplotlib
import numpy as np
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure

from evenstep.core.flags import find_flags
from evenstep.core.instants import rfc3339
from evenstep.core.names import per_column
from evenstep.core.readings import Readings
from evenstep.core.table import Result
from evenstep.core.zones import zone_rules
from evenstep.errors import InvalidInputError
from evenstep.plan.backtest import CUTOFF
from evenstep.plan.forecast_columns import quantile_levels
from evenstep.plan.query import Query
from evenstep.plots import colours
from evenstep.plots.cells import draw_cells, draw_expectation, draw_flags
from evenstep.plots.forecasts import draw_forecast, draw_scores, shown_history
from evenstep.plots.rows import Rows, readings_of, rows_of

_MAX_PANELS = 6
_MAX_CHOSEN_PANELS = 40
_MAX_BARS = 30
_DRAWN_SUFFIXES = ("expected", "lower", "upper", "score", "forecast")
_TOTALS = ("sum", "count", "increase")


class Picture(Figure):
    """A matplotlib figure that a notebook shows by itself."""

    def _repr_png_(self) -> bytes:
        png = io.BytesIO()
        with _plain_text():
            self.savefig(png, format="png")
        return png.getvalue()


@dataclass(frozen=True, slots=True)
class _Subject:
    """What a picture is of."""

    readings: Readings
    grid: Result
    result: Result
    query: Query
    values: list[str]
    forecasts: dict[str, str]
    """By value column, the result's column that forecasts it."""


def make_figure(readings: Readings, grid: Result, result: Result, query: Query, ids: list[str] | None = None) -> Figure:
    """`grid` has every cell, before any model. `ids` are the series to draw; by default, the most telling few."""
    values = [name for name in grid.dtypes if f"{name}_imputed" in grid.dtypes]
    outputs = _other_outputs(values, result, query)
    forecasts = _forecast_columns(values, outputs, result)
    subject = _Subject(readings, grid, result, query, values, forecasts)
    names = [*(forecasts or values), *(name for name in outputs if name not in forecasts.values())]
    most = _MAX_PANELS if ids is None else _MAX_CHOSEN_PANELS
    ids = [name for name in readings.ids if name not in (result.errors or ())] if ids is None else ids

    drawn_ids = set(ids)
    flags = {panel: each for panel, each in find_flags(result).items() if panel[0] in drawn_ids and panel[1] in values}
    worst_first = sorted(flags, key=lambda panel: -flags[panel].peak)
    panels = list(islice(chain(worst_first, (each for each in product(ids, names) if each not in flags)), most))
    if not panels:
        raise InvalidInputError("there is no series to draw", code="no_readings")
    total = len(ids) * len(names)
    footer = query.grid.zone
    if total > len(panels) and flags:
        footer += f" ({len(panels)} of {total:,} panels; {len(flags):,} flagged, the highest score first)"
    elif total > len(panels):
        footer += f" (the first {len(panels)} of {total:,} panels)"

    with _plain_text():
        figure = Picture(figsize=(12, 1 + 2.2 * len(panels)), dpi=110, layout="constrained")
        for axes, (series, name) in zip(figure.subplots(len(panels), squeeze=False)[:, 0], panels, strict=True):
            cells = _draw_panel(axes, subject, series, name)
            if (series, name) in flags:
                draw_flags(axes, name, cells, flags[series, name])
            axes.set_title(name if ids == ["0"] else f"{series[:80]}: {name}", loc="left", fontsize=10)
        return _finished(figure, footer)


def scored_columns(result: Result) -> list[str]:
    """The value columns that this result scores a back-test of."""
    if any(name.endswith("_imputed") for name in result.dtypes):
        return []
    stems = [name.removesuffix("_naive_mae") for name in result.dtypes if name.endswith("_naive_mae")]
    return [stem for stem in stems if f"{stem}_mae" in result.dtypes]


def make_score_figure(result: Result, ids: list[str] | None = None) -> Figure:
    every_id = [name for piece in result.pieces for name in piece().ids]
    shown = every_id[:_MAX_BARS] if ids is None else ids
    rows = [rows_of(result, name) for name in shown]
    values = scored_columns(result)[:_MAX_PANELS]
    with _plain_text():
        figure = Picture(figsize=(12, 0.6 + len(values) * (1 + 0.3 * len(shown))), dpi=110, layout="constrained")
        for axes, value in zip(figure.subplots(len(values), squeeze=False)[:, 0], values, strict=True):
            errors = (
                [np.append(each.columns[f"{value}_{name}"], np.nan)[0] for each in rows]
                for name in ("mae", "naive_mae")
            )
            draw_scores(axes, value, shown, *errors)
        is_part = ids is None and len(every_id) > len(shown)
        return _finished(figure, f"the first {len(shown)} of {len(every_id):,} series" if is_part else "")


def save(figure: Figure, path: str | os.PathLike[str], option: str) -> None:
    try:
        with _plain_text():
            figure.savefig(path)
    except ValueError as error:
        raise InvalidInputError(f"option '{option}': {error}", code="invalid_option", option=option) from None


@contextlib.contextmanager
def _plain_text() -> Iterator[None]:
    """Ids are plain text: do not parse dollar signs as math, or warn of glyphs that the font lacks."""
    with matplotlib.rc_context({"text.parse_math": False}), warnings.catch_warnings(action="ignore"):
        yield


def _finished(figure: Figure, footer: str) -> Figure:
    handles = {artist.get_label(): artist for axes in figure.axes for artist in axes.get_legend_handles_labels()[0]}
    if handles:
        figure.legend(handles=list(handles.values()), loc="outside upper right", ncols=len(handles), frameon=False)
    for axes in figure.axes:
        axes.spines[["top", "right"]].set_visible(False)
    figure.supxlabel(footer, fontsize=9)
    return figure


def _other_outputs(values: list[str], result: Result, query: Query) -> list[str]:
    """The result's numbers that have no place in a value's panel, such as those of a user's model."""
    if "reason" in result.dtypes:  # its rows are events
        return []
    features = query.options.features
    suffixes = [
        each.suffix for listed in (features.values() if isinstance(features, dict) else [features]) for each in listed
    ]
    known = {*values, *(f"{value}_{suffix}" for value in values for suffix in (*_DRAWN_SUFFIXES, *suffixes))}
    known |= {
        name for value, levels in quantile_levels(result.dtypes).items() if value in values for name in levels.values()
    }
    return [name for name in result.names_of(np.float64) if name not in known]


def _forecast_columns(values: list[str], outputs: list[str], result: Result) -> dict[str, str]:
    if any(f"{value}_imputed" in result.dtypes for value in values):
        return {}
    named = {value: f"{value}_forecast" for value in values if f"{value}_forecast" in result.dtypes}
    if not named and CUTOFF in result.dtypes and len(values) == len(outputs) == 1:
        return {values[0]: outputs[0]}
    return named


def _draw_panel(axes: Any, subject: _Subject, series: str, name: str) -> Rows:
    """Gives the cells that it shows."""
    query = subject.query
    rows = rows_of(subject.result, series)
    cells = rows_of(subject.grid, series)
    if name not in subject.values:
        cells = rows
    elif name in subject.forecasts:
        cells = shown_history(cells, rows)
    else:
        cells = _asked_cells(cells, query)
    if len(cells.times) == 0:
        axes.text(0.5, 0.5, "no cells in this range", color=colours.READING, ha="center", transform=axes.transAxes)
        axes.set_axis_off()
        return cells

    if name not in subject.values:
        axes.plot(rows.times, rows.columns[name], ".-", color=colours.MODEL, linewidth=1, markersize=3, label="output")
    elif name in subject.forecasts:
        agg = per_column("agg", query.options.agg, subject.values, "mean")[subject.values.index(name)]
        # Readings that add up to a cell are on another scale.
        readings = None if agg in _TOTALS else readings_of(subject.readings, series)
        label = "actual" if CUTOFF in rows.columns else "history"
        draw_cells(axes, name, cells, readings, f"{label} ({agg})" if agg in _TOTALS else label)
        draw_forecast(axes, name, subject.forecasts[name], rows)
    else:
        draw_cells(axes, name, cells, readings_of(subject.readings, series), "grid")
        draw_expectation(axes, name, cells, rows)
        if (
            name in rows.columns and len(rows.times) and rows.times[0] > cells.times[-1]
        ):  # a model's output of that name
            draw_forecast(axes, name, name, rows)

    zone = zone_rules(query.grid.zone)
    locator = AutoDateLocator(zone)
    axes.xaxis.set_major_locator(locator)
    # The formatter's own date is that of the last tick, which may be the day after all the cells.
    axes.xaxis.set_major_formatter(ConciseDateFormatter(locator, zone, show_offset=False))
    axes.set_title(f"from {rfc3339(cells.times[0].astype(np.int64))}", loc="right", fontsize=9, color=colours.READING)
    return cells


def _asked_cells(grid: Rows, query: Query) -> Rows:
    if query.since is not None:
        grid = grid.take(slice(grid.times.searchsorted(np.datetime64(query.since, "ns")), None))
    return grid.take(slice(-query.options.tail, None)) if query.options.tail else grid
