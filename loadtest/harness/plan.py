"""The command line, checked and turned into a plan."""

import argparse
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from evenstep.core.threads import usable_cores
from evenstep.errors import quote
from evenstep.formats.media import Media
from evenstep.plan.settings import Settings

MAX_RATE = 200_000
_MAX_REQUESTS = 30_000_000
_DESCRIPTION = "Find the highest request rate at which Evenstep meets a p99 latency, and write a report."
_EPILOG = "Without --url, the flags of `evenstep serve` apply too: --device, --model, --config, --front-ends and so on."
_SERVICE_FLAGS = [
    name for name, field in Settings.model_fields.items() if field.description and name not in ("host", "port")
]


@dataclass(frozen=True)
class Plan:
    """What a load test is to do, from its flags."""

    url: str | None
    settings: dict[str, object]
    """For the service that the harness starts."""
    pipeline: str
    options: dict[str, str]
    files: list[Path]
    series: int | None
    readings: int
    media: Media
    mode: Literal["search", "rates", "closed", "wrk"]
    rates: list[float]
    generator_only: bool
    p99_ms: float
    max_rate: float
    seconds: float
    connections: int | None
    processes: int
    sweep: bool
    batch_sizes: list[int]
    waits_ms: list[float]
    output: Path


def _number(kind: type, low: float, high: float) -> Callable[[str], float]:
    def parse(text: str) -> float:
        if not low <= (value := kind(text)) <= high:
            raise argparse.ArgumentTypeError(f"{quote(text)} is not between {low:,} and {high:,}")
        return value

    parse.__name__ = kind.__name__  # argparse names it in errors
    return parse


def _option(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not equals:
        raise argparse.ArgumentTypeError(f"{quote(text)} is not NAME=VALUE")
    return name, value


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("python -m loadtest", description=_DESCRIPTION, epilog=_EPILOG, allow_abbrev=False)
    rate = _number(float, 0.1, MAX_RATE)
    processes = max(1, usable_cores() * 3 // 16)
    parser.add_argument("--url", help="load this service, with EVENSTEP_API_KEY (default: start one on loopback)")
    parser.add_argument("--output", type=Path, default=Path("build/loadtest"), help="(default: %(default)s)")
    for name in _SERVICE_FLAGS:
        parser.add_argument(f"--{name.replace('_', '-')}", default=argparse.SUPPRESS, help=argparse.SUPPRESS)

    add = parser.add_argument_group("requests").add_argument
    add("--pipeline", metavar="NAME", help="(default: outliers, or forecast with --model)")
    add("--option", type=_option, action="append", default=[], metavar="NAME=VALUE", help="of the pipeline; repeatable")
    add("--file", type=Path, nargs="+", default=[], dest="files", metavar="FILE", help="send these, not made-up series")
    add("--series", type=_number(int, 1, 10_000), metavar="N", help="in a request (default: 1, or each whole file)")
    add("--readings", type=_number(int, 2, 10**6), default=300, metavar="N", help="in a made-up series (default: 300)")
    add("--format", choices=["json", "arrow", "parquet"], default="json", help="of bodies and replies (default: json)")

    add = parser.add_argument_group("instead of the search").add_mutually_exclusive_group().add_argument
    add("--rate", type=rate, nargs="+", default=[], dest="rates", metavar="N", help="open loop at these rates a second")
    add("--closed-loop", action="store_true", help="each connection sends its next request on the last one's reply")
    add("--wrk", action="store_true", help="compare closed-loop rates with wrk's, in alternating rounds")

    add = parser.add_argument_group("load").add_argument
    add("--p99-ms", type=_number(float, 0.1, 30_000), default=50.0, metavar="MS", help="the target (default: 50)")
    add("--max-rate", type=rate, default=MAX_RATE, metavar="N", help="the most that the search's open loop offers")
    add("--seconds", type=_number(float, 0.1, 600), default=3.0, metavar="S", help="measured in each run (default: 3)")
    add("--connections", type=_number(int, 1, 20_000), metavar="N", help="(default: from the cores or the rate)")
    add("--processes", type=_number(int, 1, 64), default=processes, metavar="N", help="(default: %(default)s)")
    add("--generator-only", action="store_true", help="load a stand-in that answers at once, to measure the generator")

    add = parser.add_argument_group("sweep").add_argument
    add("--no-sweep", action="store_false", dest="sweep", help="stop after the search")
    sizes = _number(int, 1, 2**30)
    waits = _number(float, 0, 10_000)
    add("--batch-sizes", type=sizes, nargs="+", default=[1, 32, 1024], metavar="N", help="(default: 1 32 1024)")
    add("--waits-ms", type=waits, nargs="+", default=[0.0, 2.0, 10.0], metavar="MS", help="(default: 0 2 10)")
    return parser


def parse_plan(arguments: Sequence[str] | None) -> Plan:
    parser = _parser()
    flags = vars(parser.parse_args(arguments))
    settings = {name: flags.pop(name) for name in _SERVICE_FLAGS if name in flags}
    if flags["url"] is not None and settings:
        parser.error(f"--{next(iter(settings)).replace('_', '-')} cannot change a service that --url names")
    if max(flags["rates"], default=0) * flags["seconds"] > _MAX_REQUESTS:
        parser.error(f"--rate times --seconds is over {_MAX_REQUESTS:,}")
    chosen = {"closed": flags.pop("closed_loop"), "wrk": flags.pop("wrk"), "rates": flags["rates"]}
    mode = next((name for name, on in chosen.items() if on), "closed" if flags["generator_only"] else "search")
    flags["sweep"] &= mode == "search" and flags["url"] is None
    flags["pipeline"] = flags["pipeline"] or ("forecast" if "model" in settings else "outliers")
    options = dict(flags.pop("option"))
    media = Media[flags.pop("format").upper()]
    return Plan(**flags, settings=settings, options=options, media=media, mode=mode)
