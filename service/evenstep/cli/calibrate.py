"""`evenstep calibrate`: what a detector would have flagged in a file, at each of several thresholds."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from evenstep.cli.labels import Label, read_labels
from evenstep.cli.progress import Progress
from evenstep.cli.tally import Tally, count
from evenstep.core.limits import NO_LIMITS
from evenstep.core.options import parse_options
from evenstep.core.readings import Faults, Readings
from evenstep.errors import InvalidInputError, listed, quote
from evenstep.formats.media import decode, file_format
from evenstep.formats.relative_times import is_relative
from evenstep.formats.rows import no_readings
from evenstep.kernels.constants import WARM_UP
from evenstep.local.engine import LocalEngine, local_engine
from evenstep.plan.config import Pipeline
from evenstep.plan.job import plan_job
from evenstep.plan.query import Query, make_query

THRESHOLDS = (1.0, 1.25, 1.5, 1.75, 2.0, 2.5, 3.0, 4.0, 6.0)
_LIFTED_OPTIONS = {"threshold", "only", "columns", "tail", "since", "explain", "schema"}


@dataclass(frozen=True, slots=True)
class CalibrateArguments:
    """The flags of `evenstep calibrate`."""

    file: Path
    labels: Path | None
    pipeline: str
    config: Path | None
    device: str
    charset: str
    options: dict[str, object]


@dataclass(slots=True)
class _Row:
    """A threshold to try, which may be a table by column, and what is said beside it."""

    threshold: float | dict[str, float]
    notes: list[str]


def calibrate(arguments: CalibrateArguments) -> None:
    local = local_engine(arguments.config, arguments.device)
    configured = local.config.pipeline(arguments.pipeline)
    rows = _rows(configured, arguments.options)
    pipeline = _for_history(configured)
    query = make_query(pipeline, arguments.options)
    faults = Faults(query.options.on_error == "skip")
    with Progress() as progress:
        progress.stage("reading")
        form = file_format(arguments.file)._replace(charset=arguments.charset)
        readings = decode(arguments.file.read_bytes(), form, query.options, NO_LIMITS, faults)
        ids = dict.fromkeys([*readings.ids, *faults.errors])
        labels: dict[str, list[Label]] = {}
        if arguments.labels:
            labels = read_labels(arguments.labels, arguments.charset, ids, query.in_zone(readings.zone).options)

        # A flag holds back the repeats that follow it, so one run's scores do not tell another threshold's flags.
        progress.stage("computing", total=len(rows) * len(readings.ids), unit=" series")
        tallies = []
        for row in rows:
            trial = make_query(pipeline, arguments.options | {"threshold": row.threshold}, query.now)
            job = plan_job(readings, trial, NO_LIMITS, faults)
            tallies.append(count(job, local.run(job, progress.advance), labels))
            if not tallies[0].scored_series:
                raise _nothing_scored(local, readings, query, faults)

    print(*_heading(tallies[0], len(ids), labels, readings, faults), "", sep="\n")
    print(*_table(rows, tallies, has_labels=bool(labels)), sep="\n")


def _rows(pipeline: Pipeline, requested: dict[str, object]) -> list[_Row]:
    default = pipeline.model.defaults.get("threshold") if pipeline.model else None
    if default is None:
        detail = f"pipeline {quote(pipeline.name)} has no threshold to calibrate; choose one whose model is anomaly"
        raise InvalidInputError(detail, code="inapplicable_option", option="pipeline")
    marked = {
        "default": parse_options({"threshold": default}).threshold,
        "configured": parse_options(pipeline.options).threshold,
        "given": parse_options(requested).threshold,
    }
    numbers = sorted({*THRESHOLDS, *(each for each in marked.values() if isinstance(each, float))})
    tables = [each for each in marked.values() if isinstance(each, dict)]
    thresholds: list[float | dict[str, float]] = [*numbers, *tables]
    return [_Row(threshold, [note for note, each in marked.items() if each == threshold]) for threshold in thresholds]


def _for_history(pipeline: Pipeline) -> Pipeline:
    """Without what fits a pipeline to polling: its choice of rows, and a window that moves with the clock."""
    options = {
        name: value
        for name, value in pipeline.options.items()
        if name not in _LIFTED_OPTIONS and not (name in ("start", "end") and is_relative(str(value)))
    }
    return replace(pipeline, options=options)


def _nothing_scored(local: LocalEngine, readings: Readings, query: Query, faults: Faults) -> InvalidInputError:
    grid_only = replace(
        query,
        pipeline=query.pipeline.without_model(),
        options=query.options.model_copy(update={"tail": None, "since": None}),
        since=None,
    )
    most = -1
    step = ""
    for table in (piece() for piece in local.run(plan_job(readings, grid_only, NO_LIMITS, faults)).pieces):
        for name, imputed in table.columns.items():
            if imputed.dtype == np.bool_ and name.endswith("_imputed") and table.ids:
                observed = np.diff(np.append(0, np.cumsum(~imputed))[table.offsets])
                if observed.max() > most:
                    most = int(observed.max())
                    step = table.steps[observed.argmax()]
    if most < 0:
        return no_readings()
    if most > WARM_UP:
        return InvalidInputError("no cell in the range that was asked for has a score", code="no_readings")
    return InvalidInputError(
        f"too little history: scores begin after {WARM_UP} cells with a reading, and the longest series has {most} "
        f"at step {step}; give more, ideally a week or longer, or a finer --step",
        code="no_readings",
    )


def _heading(
    tally: Tally, series: int, labels: dict[str, list[Label]], readings: Readings, faults: Faults
) -> list[str]:
    lines = {
        "series": f"{tally.scored_series:,}",
        "scored": f"{tally.scored_days / tally.scored_series:,.4g} days a series",
    }
    if unscored := series - len(faults.errors) - tally.scored_series:
        lines["no scores"] = f"{unscored:,} more series; scores begin after {WARM_UP} cells with a reading"
    if labels:
        total = sum(map(len, labels.values()))
        lines["labels"] = f"{total:,}"
        if outside := total - tally.caught - tally.missed:
            lines["labels"] += f"; {outside:,} outside the time that has scores, and not counted"
    if readings.ignored:
        lines["left out"] = listed(readings.ignored)
    if faults.errors:
        lines["skipped"] = f"{len(faults.errors):,} series, such as {next(iter(faults.errors.values()))}"
    return [f"{name + ':':11}{text}" for name, text in lines.items()]


def _table(rows: list[_Row], tallies: list[Tally], *, has_labels: bool) -> list[str]:
    columns = {
        "threshold": ["by column" if isinstance(row.threshold, dict) else f"{row.threshold:g}" for row in rows],
        "flags": [f"{each.flags:,}" for each in tallies],
        "per series and day": [_rate(each.flags / each.scored_days) for each in tallies],
        "series flagged": [f"{each.flagged_series:,}" for each in tallies],
    }
    if has_labels:
        columns |= {name: [f"{getattr(each, name):,}" for each in tallies] for name in ("caught", "missed", "false")}
    aligned = [_right_aligned([name, *cells]) for name, cells in columns.items()]
    notes = ["", *(", ".join(row.notes) for row in rows)]
    return ["  ".join(cells).rstrip() for cells in zip(*aligned, notes, strict=True)]


def _rate(rate: float) -> str:
    """Three significant digits, with no exponent."""
    return np.format_float_positional(rate, 3, fractional=False, trim="-")


def _right_aligned(cells: list[str]) -> list[str]:
    width = max(map(len, cells))
    return [cell.rjust(width) for cell in cells]
