"""The report as one HTML file that needs no network and runs no script. Only `_tag` puts text into it."""

from base64 import b64encode
from collections.abc import Iterable, Iterator
from html import escape

from loadtest.harness import plots
from loadtest.harness.report import Report
from loadtest.harness.sweep import Sweep
from loadtest.harness.wording import COLUMNS, figure, run_cells

_HEAD = """<!doctype html>
<html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<title>Evenstep load test</title>
<style>
body { font: 15px/1.5 system-ui, sans-serif; color: #1b1f23; background: #fff; max-width: 70rem; margin: 2rem auto;
  padding: 0 1rem; overflow-wrap: anywhere }
h1 { font-size: 1.6rem; line-height: 1.25; margin: 0 0 .75rem }
h2 { font-size: 1.1rem; margin: 1.75rem 0 .25rem }
p { margin: .3rem 0 }
.note, dt { color: #57606a }
.warning { background: #fff4e0; border-left: 4px solid #e69f00; padding: .4rem .75rem; margin: .6rem 0 }
dl { display: grid; grid-template-columns: max-content 1fr; gap: .1rem 1.25rem; margin: 1.25rem 0 0 }
dd { margin: 0 }
main { display: grid; grid-template-columns: repeat(auto-fill, minmax(min(26rem, 100%), 1fr)); gap: 0 2.5rem }
img { width: 100% }
.scrolls { overflow-x: auto }
table { border-collapse: collapse; width: 100%; font-variant-numeric: tabular-nums; white-space: nowrap }
th, td { padding: .2rem .6rem; text-align: right; border-bottom: 1px solid #e1e4e8 }
:is(th, td):is(:first-child, :last-child) { text-align: left }
</style>
"""
_COLUMN_NOTE = (
    "Latency counts from when a request was due, and a failure counts as infinitely slow. Batch is the mean series "
    "in a batch. The last three figures are the generator's: its busiest process, its cost, and the p99 of its delay."
)


def _tag(name: str, text: str, style: str = "") -> str:
    return f"<{name}{f' class={style}' if style else ''}>{escape(text)}</{name}>\n"


def _section(title: str, image: bytes, note: str) -> str:
    plot = f'<img alt="{escape(title)}" src="data:image/svg+xml;base64,{b64encode(image).decode()}">'
    return f"<section>{_tag('h2', title)}{plot}{_tag('p', note, 'note')}</section>\n"


def _table(title: str, header: list[str], rows: Iterable[list[str]]) -> str:
    lines = [(_tag("th", name) for name in header), *((_tag("td", cell) for cell in row) for row in rows)]
    body = "".join(f"<tr>{''.join(line)}</tr>" for line in lines)
    return f"{_tag('h2', title)}<div class=scrolls><table>{body}</table></div>\n"


def _sections(report: Report) -> Iterator[str]:
    runs = sorted(report.runs, key=lambda run: (run.rate is None, run.rate))
    image = plots.svg(plots.latency, runs, report.target_p99_ms, report.capacity)
    note = "Dots are open-loop runs, and crosses those in which requests failed. Squares are closed-loop runs."
    yield _section("Latency against throughput", image, note)
    if seen := [run for run in runs if run.inside]:
        note = "The rest is HTTP, the sockets between processes, and waiting for a core or a connection."
        yield _section("Where a request's time goes", plots.svg(plots.time_split, seen), note)
        yield _section("Batch sizes", plots.svg(plots.batch_sizes, seen), "The share of each run's batches.")
    on_gpu = [run for run in report.runs if run.inside and run.inside.gpu]
    note = "The service gave no /metrics, so its batches, stages, VRAM and utilisation are unknown."
    if seen:
        note = f"The worker was running a batch for at most {max(r.inside.worker_busy for r in seen):.0%} of a run."
        note += "" if on_gpu else " The service has no GPU, so there is no VRAM or GPU utilisation to plot."
    yield _section("Utilisation", plots.svg(plots.utilisation, runs), note)
    if on_gpu:
        gpu = on_gpu[-1].inside.gpu
        most = gpu.high_water_bytes / 2**20
        limit = gpu.limit_bytes / 2**20
        note = f"The high-water mark is {most:,.0f} MiB, and the limit {limit:,.0f} MiB."
        yield _section("VRAM", plots.svg(plots.vram, on_gpu), note)
    if report.sweep:
        note = (
            f"Green is the recommended setting. Each p99 is at {figure(report.sweep.trials[0].steady.rate)} a second."
        )
        yield _section("Batch size and wait", plots.svg(plots.sweep_peaks, report.sweep), note)


def _sweep_table(sweep: Sweep) -> str:
    rate = figure(sweep.trials[0].steady.rate)
    header = ["setting", "peak/s", "batch at peak", f"p50 ms at {rate}/s", "p99 ms", "result"]
    rows = (
        [
            f"{trial.setting}{remark}",
            figure(trial.peak.achieved_per_s),
            figure(trial.peak.inside and trial.peak.inside.mean_batch_size),
            figure(trial.steady.p50_ms),
            figure(trial.steady.p99_ms),
            run_cells(trial.steady)[-1],
        ]
        for trials, remark in ((sweep.trials, ""), (sweep.rematch, " (again)"))
        for trial in trials
    )
    return _table("Sweep", header, rows)


def render_page(report: Report) -> str:
    headline, *findings = report.findings
    parts = [
        _HEAD,
        _tag("p", f"Evenstep load test, {report.started}", "note"),
        _tag("h1", headline),
        *(_tag("p", line) for line in findings),
        *(_tag("p", line, "warning") for line in report.warnings),
        f"<dl>{''.join(_tag('dt', name) + _tag('dd', text) for name, text in report.setup.items())}</dl>",
        f"<main>{''.join(_sections(report))}</main>",
        _table("Runs", [*COLUMNS, "result"], map(run_cells, report.runs)),
        _tag("p", _COLUMN_NOTE, "note"),
    ]
    if report.sweep:
        parts.append(_sweep_table(report.sweep))
    if report.wrk:
        rounds = enumerate(zip(report.wrk.ours_per_s, report.wrk.wrk_per_s, strict=True), 1)
        rows = ([str(n), figure(ours), figure(theirs), f"{ours / theirs:.2f}"] for n, (ours, theirs) in rounds)
        parts.append(_table("Against wrk", ["round", "ours/s", "wrk/s", "ratio"], rows))
    return "".join(parts) + "</html>\n"
