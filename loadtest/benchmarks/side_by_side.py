"""Evenstep and each peer in turn, on the same cores, sent the same one-series JSON request over loopback."""

import argparse
import contextlib
import json
import resource
import time
from dataclasses import asdict, dataclass, replace
from importlib.util import find_spec
from itertools import zip_longest
from pathlib import Path

import numpy as np

from evenstep.core.threads import usable_cores
from loadtest.peers.agreement import replies_from, requests_for, require_same_replies
from loadtest.peers.running import PEERS, running, tunings
from loadtest.peers.setup import Tuning
from loadtest.support.measure import print_machine, report
from loadtest.support.service import Service
from loadtest.support.traffic import Load, Traffic

_WARM_UP_SHARE = 0.25
_LONE_SECONDS = _ROUND_SECONDS = 1.0
_LAST_START_S = 20
_REPLY_TIMEOUT_S = 10
_LONE_FORECAST_TARGET_MS = 2
_TARGETS = {("outliers", "mosec"): 1.8, ("outliers", "fastapi"): 15} | {("forecast", peer): 3.5 for peer in PEERS}


@dataclass(frozen=True)
class Figures:
    """One server's latency and peak rate with one setting."""

    server: str
    settings: str
    lone_median_ms: float
    requests_per_second: float
    p99_ms: float
    connections: int


def _drive(load: Load, processes: int) -> tuple[float, np.ndarray]:
    """Successes a second and their milliseconds, after a warm-up."""
    with Traffic(replace(load, reply_timeout_s=_REPLY_TIMEOUT_S), processes) as traffic:
        outcomes = traffic.outcomes()
    if outcomes.counts().keys() != {200}:
        print(f"  not every request succeeded; by status: {outcomes.counts()}")
    start_s = _WARM_UP_SHARE * load.seconds
    timed = outcomes.latency_s[(outcomes.status == 200) & (outcomes.finished_s >= start_s)]
    if len(timed) == 0:
        raise RuntimeError(f"no request succeeded in {load.seconds:g} seconds; give it more with --seconds")
    return outcomes.successes_per_second(start_s, load.seconds), 1e3 * timed


def measure(server: str, settings: str, port: int, request: bytes, flags: argparse.Namespace) -> Figures:
    print(f"\n{server} {settings}", flush=True)
    lone_ms = float(np.median(_drive(Load(port, request, min(_LONE_SECONDS, flags.seconds), 1), 1)[1]))
    has_target = server == "evenstep" and flags.pipeline == "forecast" and flags.device != "cpu"
    report("  a lone client, median", lone_ms, "ms", at_most=_LONE_FORECAST_TARGET_MS if has_target else None)
    runs = []
    for connections in flags.connections:
        rate, latencies = _drive(Load(port, request, flags.seconds, connections), flags.processes)
        runs.append(Figures(server, settings, lone_ms, rate, float(np.percentile(latencies, 99)), connections))
        report(f"  {connections} connections, closed loop (p99 {runs[-1].p99_ms:,.1f} ms)", rate, "/s")
    return max(runs, key=lambda run: run.requests_per_second)


def alternate(ours: int, theirs: int, request: bytes, flags: argparse.Namespace) -> None:
    """Load two ports in short alternating rounds, so that a drift in the machine's speed affects both."""
    loads = [Load(port, request, _ROUND_SECONDS, flags.connections[0]) for port in (ours, theirs)]
    rates = np.array([[_drive(load, flags.processes)[0] for load in loads] for _ in range(flags.rounds)])
    low, ratio, high = np.percentile(rates[:, 0] / rates[:, 1], [25, 50, 75])
    medians = "{:,.0f} and {:,.0f}/s".format(*np.median(rates, axis=0))
    report(f"  Evenstep over it, by turns ({medians}; quartiles {low:.2f}, {high:.2f})", ratio, "times")


def compare(pipeline: str, ours: Figures, trials: list[Figures]) -> None:
    for peer in dict.fromkeys(trial.server for trial in trials):
        own = [trial for trial in trials if trial.server == peer]
        best = max(own, key=lambda t: t.requests_per_second)
        lone_ms = min(t.lone_median_ms for t in own)
        print(f"\n{peer}, by its best setting for each figure; its peak is at {best.settings}")
        report("  a lone client, median", lone_ms, "ms")
        report(f"  peak rate (p99 {best.p99_ms:,.1f} ms)", best.requests_per_second, "/s")
        report("  its lone client's wait over Evenstep's", lone_ms / ours.lone_median_ms, "times")
        if best.requests_per_second == 0:
            print("  no ratio: no reply came within the timed part; give it more with --seconds")
            continue
        ratio = ours.requests_per_second / best.requests_per_second
        report("  Evenstep's peak rate over its", ratio, "times", at_least=_TARGETS.get((pipeline, peer)))


def _choice(text: str) -> tuple[str, Tuning | None]:
    peer, _, settings = text.partition(":")
    if peer not in PEERS:
        raise argparse.ArgumentTypeError(f"{peer!r} is not one of {', '.join(PEERS)}")
    if find_spec(PEERS[peer]) is None:
        raise argparse.ArgumentTypeError(f"{PEERS[peer]} is not installed; run: pip install '.[peers]'")
    try:
        return peer, Tuning.parse(settings) if settings else None
    except ValueError as error:
        raise argparse.ArgumentTypeError(f"{text}: {error}") from None


def _flags() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pipeline", choices=["outliers", "forecast"])
    parser.add_argument(
        "--model", default="amazon/chronos-bolt-tiny", help="of forecast: a Chronos-Bolt name or folder"
    )
    parser.add_argument("--device", default="cpu", help="cpu or cuda[:N]")
    parser.add_argument(
        "--peers",
        nargs="*",
        type=_choice,
        default=[(peer, None) for peer, package in PEERS.items() if find_spec(package)],
        metavar="PEER",
        help="a name tries a few settings, and mosec:workers=4,batch=256,wait_ms=2,front_ends=0 just one "
        f"(default: those installed of {', '.join(PEERS)})",
    )
    parser.add_argument("--seconds", type=float, default=4, help="of each closed loop; the first quarter is not timed")
    parser.add_argument("--connections", type=int, nargs="+", default=[64], help="the peak is the best of these")
    parser.add_argument("--processes", type=int, default=max(1, usable_cores() // 5), help="that generate the load")
    parser.add_argument("--rounds", type=int, default=0, help="also load Evenstep and each peer by turns, so often")
    parser.add_argument("--limit", type=float, default=600, help="seconds of peers, after which no other is started")
    parser.add_argument("--json", type=Path, metavar="FILE", help="save every figure, after each trial")
    return parser.parse_args()


def _save(figures: list[Figures], path: Path | None) -> None:
    if path:
        path.write_text(json.dumps([asdict(each) for each in figures], indent=2))


def _run_peers(flags: argparse.Namespace, model: str | None, ours: int, expected: list, figures: list[Figures]) -> int:
    pipeline = flags.pipeline
    device = flags.device
    requests = requests_for(flags.pipeline)
    # Peers take turns, so that a limit leaves each with its likeliest setting tried.
    plans = [[(peer, t) for t in ([one] if one else tunings(peer, pipeline, device))] for peer, one in flags.peers]
    deadline = time.monotonic() + flags.limit
    failed = False
    _save(figures, flags.json)
    for peer, tuning in (trial for turn in zip_longest(*plans) for trial in turn if trial):
        if (left_s := deadline - time.monotonic()) < 0:
            print(f"\n{peer} {tuning}: not run, for lack of time")
            continue
        try:
            with running(peer, pipeline, model, device, tuning, left_s + _LAST_START_S) as port:
                require_same_replies(replies_from(port, requests), expected, neural=bool(model))
                figures.append(measure(peer, str(tuning), port, requests[0], flags))
                if flags.rounds:
                    alternate(ours, port, requests[0], flags)
        except (AssertionError, OSError, RuntimeError) as error:
            print(f"\n{peer} {tuning}: FAILED, and is left out: {type(error).__name__}: {error}", flush=True)
            failed = True
        _save(figures, flags.json)
    compare(pipeline, figures[0], figures[1:])
    return int(failed)


def main() -> int:
    flags = _flags()
    pipeline = flags.pipeline
    device = flags.device
    requests = requests_for(flags.pipeline)
    model = None
    if pipeline == "forecast":
        model = str(Path(flags.model).absolute()) if Path(flags.model).is_dir() else flags.model
    with contextlib.suppress(ValueError):  # the peers inherit this, and need a descriptor for each connection
        resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    print_machine()
    with Service(device=device, **({"model": model} if model else {})) as service:
        expected = replies_from(service.port, requests)
        figures = [measure("evenstep", "by default", service.port, requests[0], flags)]
        return _run_peers(flags, model, service.port, expected, figures)


if __name__ == "__main__":
    raise SystemExit(main())
