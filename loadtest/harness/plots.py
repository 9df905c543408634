"""The report's plots, as SVG. No text of the user's goes into one."""

import io
from collections.abc import Callable
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter, PercentFormatter

from loadtest.harness.run import Run
from loadtest.harness.service_stats import STAGES
from loadtest.harness.sweep import Sweep
from loadtest.harness.wording import figure

# Okabe and Ito's colours, which colour-blind readers can tell apart.
_BLUE = "#0072b2"
_ORANGE = "#e69f00"
_GREEN = "#009e73"
_RED = "#d55e00"
_SKY = "#56b4e9"
_PINK = "#cc79a7"
_YELLOW = "#f0e442"
_GREY = "#777777"
_STAGE_COLOURS = dict(zip(STAGES, (_SKY, _ORANGE, _YELLOW, _GREEN, _BLUE, _RED, _PINK), strict=True))
_STYLE = {
    "axes.spines.top": False,
    "axes.spines.right": False,
    "font.size": 9,
    "legend.fontsize": 8,
    "legend.frameon": False,
    "lines.markersize": 4,
}
_THROUGHPUT = "replies a second"
_PLAIN = FuncFormatter(lambda value, _: f"{value:,.6g}")


def svg(draw: Callable[..., None], *data: Any) -> bytes:
    with matplotlib.rc_context(_STYLE):
        page = Figure((5.4, 3.5), layout="constrained")
        draw(axes := page.subplots(), *data)
        if axes.get_legend_handles_labels()[0]:
            page.legend(loc="outside upper center", ncols=8, columnspacing=0.8, handlelength=1, handletextpad=0.3)
        page.savefig(sink := io.BytesIO(), format="svg", metadata={"Date": None, "Creator": None, "Type": None})
    return sink.getvalue()


def _against_throughput(axes: Axes, runs: list[Run]) -> None:
    axes.set_xlim(0, 1.08 * max(1, *(run.achieved_per_s for run in runs)))
    axes.set_xlabel(_THROUGHPUT)
    axes.xaxis.set_major_formatter(_PLAIN)
    axes.grid(axis="y", alpha=0.25)


def _curve(axes: Axes, runs: list[Run], value: Callable[[Run], float | None], label: str, colour: str) -> None:
    """Runs with failures stay off the line, since their throughput can fall as their rate rises."""
    points = np.array([(run.achieved_per_s, value(run)) for run in runs], float)
    is_open = np.array([run.rate is not None for run in runs])
    failed = np.array([run.failed > 0 for run in runs])
    axes.plot(*points[is_open & ~failed].T, "o-", color=colour, label=label)
    axes.plot(*points[is_open & failed].T, "x", color=colour, markersize=6)
    axes.plot(*points[~is_open].T, "s", color=colour, fillstyle="none", markersize=6)


def _run_names(runs: list[Run]) -> list[str]:
    return [figure(run.rate) if run.rate else "closed" for run in runs]


def latency(axes: Axes, runs: list[Run], target_ms: float, capacity: Run | None) -> None:
    _curve(axes, runs, lambda run: run.p99_ms, "p99", _RED)
    _curve(axes, runs, lambda run: run.p90_ms, "p90", _ORANGE)
    _curve(axes, runs, lambda run: run.p50_ms, "p50", _BLUE)
    axes.axhline(target_ms, color=_GREY, linestyle="--", linewidth=1, label="target")
    if capacity:
        axes.axvline(capacity.achieved_per_s, color=_GREEN, linewidth=1, label="capacity")
    axes.set(yscale="log", ylabel="latency, ms")
    axes.yaxis.set(major_locator=LogLocator(subs=(1, 3)), major_formatter=_PLAIN, minor_formatter=NullFormatter())
    _against_throughput(axes, runs)


def batch_sizes(axes: Axes, runs: list[Run]) -> None:
    counts = np.array([list(run.inside.batches_by_size.values()) for run in runs], float)
    used = max(4, np.flatnonzero(counts.any(axis=0))[-1] + 1)
    shares = (counts / counts.sum(axis=1, keepdims=True))[:, :used]
    axes.pcolormesh(shares, cmap="Blues", vmin=0, vmax=1, edgecolor="white")
    for (row, column), share in np.ndenumerate(shares):
        if share >= 0.005:
            colour = "white" if share > 0.55 else "black"
            axes.text(column + 0.5, row + 0.5, f"{share:.0%}", ha="center", va="center", size=7.5, color=colour)
    axes.set_xticks(np.arange(shares.shape[1]) + 0.5, list(runs[0].inside.batches_by_size)[:used])
    axes.set_yticks(np.arange(len(runs)) + 0.5, _run_names(runs))
    axes.set(xlabel="series in a batch, at most", ylabel="offered a second")
    axes.invert_yaxis()


def time_split(axes: Axes, runs: list[Run]) -> None:
    stages = np.array([[run.inside.stage_ms[stage] for stage in STAGES] for run in runs])
    totals = np.maximum(stages.sum(axis=1), np.nan_to_num([run.mean_ms for run in runs], posinf=0))
    rows = np.arange(len(runs))
    left = np.zeros(len(runs))
    for stage, shares in zip(STAGES, (stages / totals[:, None]).T, strict=True):
        if shares.any():
            axes.barh(rows, shares, left=left, color=_STAGE_COLOURS[stage], label=stage)
            left = left + shares
    rest = axes.barh(rows, (1 - left).clip(0), left=left, color="#dddddd", label="the rest")
    axes.bar_label(rest, [f"{figure(total)} ms" for total in totals], padding=3)
    axes.set_yticks(rows, _run_names(runs))
    axes.set(xlim=(0, 1), xlabel="share of the mean latency", ylabel="offered a second")
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    axes.invert_yaxis()


def utilisation(axes: Axes, runs: list[Run]) -> None:
    if seen := [run for run in runs if run.inside]:
        _curve(axes, seen, lambda run: run.inside.worker_busy, "worker busy", _BLUE)
    if on_gpu := [run for run in seen if run.inside.gpu]:
        if any(run.inside.gpu.utilization is not None for run in on_gpu):
            _curve(axes, on_gpu, lambda run: run.inside.gpu.utilization, "GPU (NVML)", _GREEN)
        _curve(axes, on_gpu, lambda run: run.inside.gpu.batch_share, "batches on GPU", _PINK)
    _curve(axes, runs, lambda run: run.generator.cpu_share, "generator CPU", _GREY)
    axes.set_ylim(0, 1.05)
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    _against_throughput(axes, runs)


def vram(axes: Axes, runs: list[Run]) -> None:
    """In the order run, since a high-water mark only rises."""
    gpus = [run.inside.gpu for run in runs]
    places = range(len(runs))
    axes.bar(places, [gpu.used_bytes / 2**20 for gpu in gpus], color=_SKY, label="held")
    axes.plot(places, [gpu.high_water_bytes / 2**20 for gpu in gpus], "o-", color=_BLUE, label="high-water mark")
    if gpus[-1].limit_bytes < 4 * gpus[-1].high_water_bytes:  # a distant limit would flatten the rest
        axes.axhline(gpus[-1].limit_bytes / 2**20, color=_RED, linestyle="--", linewidth=1, label="limit")
    axes.set_xticks(places, _run_names(runs), rotation=45, ha="right", rotation_mode="anchor")
    axes.set(xlabel="offered a second, in the order run", ylabel="MiB")
    axes.yaxis.set_major_formatter(_PLAIN)


def sweep_peaks(axes: Axes, sweep: Sweep) -> None:
    trials = sorted(sweep.trials, key=lambda trial: (trial.setting.max_batch_size, trial.setting.max_wait_ms))
    names = [f"{trial.setting.max_batch_size:,} series, {trial.setting.max_wait_ms:g} ms" for trial in trials]
    colours = [_GREEN if trial.setting == sweep.recommended else _SKY for trial in trials]
    bars = axes.barh(names, [trial.peak.achieved_per_s for trial in trials], color=colours)
    axes.bar_label(bars, [f"p99 {figure(trial.steady.p99_ms)} ms" for trial in trials], padding=3)
    axes.margins(x=0.25)
    axes.set_xlabel(f"{_THROUGHPUT} in a closed loop")
    axes.xaxis.set_major_formatter(_PLAIN)
    axes.invert_yaxis()
