"""Figures as text, for the terminal and the HTML report."""

import math

from loadtest.harness.report import Report
from loadtest.harness.run import Run
from loadtest.harness.sweep import Sweep
from loadtest.harness.wrk import TOLERANCE

COLUMNS = {
    "run": 8,
    "offered/s": 10,
    "achieved/s": 11,
    "p50 ms": 8,
    "p99 ms": 8,
    "failed": 11,
    "batch": 6,
    "gen. CPU": 9,
    "µs/req": 7,
    "late ms": 8,
}
HEADER = "".join(f"{name:>{width}}" for name, width in COLUMNS.items())
_ENOUGH_FOR_P99 = 300
_MOSTLY_FREE = 0.01
_FULL_MACHINE = 0.95


def figure(value: float | None) -> str:
    """A dash for what was not measured, and for a quantile that falls among failures."""
    if value is None or math.isinf(value):
        return "-"
    return f"{value:,.{0 if value >= 100 else 1 if value >= 1 else 2}f}"


def run_cells(run: Run) -> list[str]:
    generator = run.generator
    batch = run.inside and run.inside.mean_batch_size
    verdict = run.miss or "meets"
    if run.rate is None and not (run.wrong or run.failed):
        verdict = f"{run.connections} connections"
    return [
        run.label,
        *map(figure, (run.rate and run.offered_per_s, run.achieved_per_s, run.p50_ms, run.p99_ms)),
        f"{run.failed:,}",
        figure(batch),
        f"{generator.cpu_share:.0%}",
        f"{generator.cpu_us_per_request:,.0f}",
        figure(generator.late_p99_ms),
        verdict + ("; generator-bound" if generator.bottleneck else ""),
    ]


def run_line(run: Run) -> str:
    *cells, verdict = run_cells(run)
    return "".join(f"{cell:>{width}}" for cell, width in zip(cells, COLUMNS.values(), strict=True)) + f"  {verdict}"


def _name(run: Run) -> str:
    return f"At a mean rate of {figure(run.rate)}" if run.rate else f"In a closed loop of {run.connections} connections"


def _outcome(run: Run) -> str:
    latency = (
        "over 1% failed" if math.isinf(run.p99_ms) else f"p50 {figure(run.p50_ms)} ms, p99 {figure(run.p99_ms)} ms"
    )
    return f"{_name(run)}: {figure(run.achieved_per_s)} replies a second, {latency}."


def findings(report: Report) -> list[str]:
    """The first is the headline."""
    target = f"p99 within {report.target_p99_ms:g} ms"
    lines = []
    if report.wrk:
        verdict = "within" if report.wrk.holds else "NOT within"
        lines.append(f"Closed-loop throughput is {report.wrk.ratio:.2f} times wrk's: {verdict} {TOLERANCE:.0%}.")
    elif report.mode != "search":
        lines += map(_outcome, report.runs)
    else:
        if run := report.capacity:
            bound = "at least " if run.rate == report.max_rate else ""
            lines += f"Capacity: {bound}{figure(run.rate)} requests a second with {target}.", _outcome(run)
        else:
            lines.append(f"No rate that was tried kept {target}.")
        lines.append(_outcome(report.runs[0]))
    if report.sweep:
        lines.append(_recommendation(report.sweep))
    if report.checked_against:
        runs = report.every_run()
        checked = sum(run.checked for run in runs)
        wrong = sum(len(run.wrong) for run in runs)
        lines.append(f"Of {checked:,} replies checked against {report.checked_against}, {wrong:,} were wrong.")
    else:
        lines.append("These figures are the generator's, against a stand-in that does no work.")
    return lines


def _recommendation(sweep: Sweep) -> str:
    if sweep.recommended == sweep.current:
        return f"Recommended: keep {sweep.current}. No other setting was clearly better twice."
    new, old = sweep.rematch
    return (
        f"Recommended: {sweep.recommended}. It peaked at {figure(new.peak.achieved_per_s)} a second against "
        f"{figure(old.peak.achieved_per_s)}. {_name(new.steady)} its p99 was {figure(new.steady.p99_ms)} ms against "
        f"{figure(old.steady.p99_ms)}."
    )


def warnings(report: Report) -> list[str]:
    lines = [f"A wrong reply to {fault}." for run in report.every_run() for fault in run.wrong][:3]
    deciding = report.runs
    if report.capacity:  # the runs that set the figure: its own, and the lowest miss above it
        above = [run for run in report.runs if run.miss and (run.rate or 0) >= report.capacity.rate]
        deciding = [report.capacity, *sorted(above, key=lambda run: run.rate)[:1]]

    for concern in (_generator_bound, _machine_bound, _failures, _starved, _too_few):
        lines += [f"{_name(run)} {words}." for run in deciding if (words := concern(run))][:1]
    return lines


def _generator_bound(run: Run) -> str | None:
    advice = "The service may do better: give the generator more --processes, or cores of its own"
    return run.generator.bottleneck and f"the generator was the bottleneck: {run.generator.bottleneck}. {advice}"


def _machine_bound(run: Run) -> str | None:
    if (share := run.generator.machine_cpu_share) < _FULL_MACHINE:
        return None
    return f"the generator's machine was {share:.0%} busy, so whatever runs on it was competing for cores"


def _failures(run: Run) -> str | None:
    kinds = [
        f"{count:,} with status {name}" if name.isdigit() else f"{count:,} {name}"
        for name, count in run.statuses.items()
        if name != "200"
    ]
    return f"some requests failed: {', '.join(kinds)}" if kinds else None


def _starved(run: Run) -> str | None:
    if (share := run.generator.starved_share) < _MOSTLY_FREE:
        return None
    return f"the latency includes a wait for one of {run.connections} --connections, for {share:.0%} of requests"


def _too_few(run: Run) -> str | None:
    if sum(run.statuses.values()) >= _ENOUGH_FOR_P99:
        return None
    return "there were too few requests for a steady p99: raise --seconds"
