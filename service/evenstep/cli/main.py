"""Parsing the command line. Each command imports only what it needs, so that the supervisor does not load Numba."""

import argparse
import asyncio
import os
import re
import signal
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from pydantic.fields import FieldInfo

from evenstep.core.logs import configure_logging
from evenstep.core.options import Options
from evenstep.core.threads import limit_arrow_threads
from evenstep.core.version import __version__
from evenstep.errors import EvenstepError
from evenstep.plan.settings import Settings, load_settings, warn_of_unknown_variables

_FILE_HELP = "CSV, JSON, NDJSON, Arrow, Parquet or .xlsx, perhaps with .gz or .zst"
_DEVICE_HELP = "cpu (the default) or cuda[:N]"
_SWITCHES = {
    f"--{name.replace('_', '-')}"
    for name, field in (Options.model_fields | Settings.model_fields).items()
    if field.annotation in (bool, bool | None)
}
_NOT_FOR_CALIBRATE = {
    *("columns", "only", "time_format", "schema", "explain"),
    *("horizon", "quantiles", "timeout_ms", "priority"),
}


def _add_flags(parser: argparse._ActionsContainer, fields: Mapping[str, FieldInfo]) -> None:
    for name, field in fields.items():
        if field.description is None:  # a key on the command line would show in the process list
            continue
        default = field.get_default(call_default_factory=True)
        shown = default.human_readable() if hasattr(default, "human_readable") else default
        text = field.description.replace("%", "%%")
        if default not in (None, ()) and default is not False:
            text += f" (default: {shown})"
        flag = f"--{name.replace('_', '-')}"
        switch: dict[str, Any] = {"nargs": "?", "const": "true"} if flag in _SWITCHES else {}
        parser.add_argument(flag, default=argparse.SUPPRESS, help=text, metavar="X", **switch)
        if default is True:
            off: dict[str, Any] = {"action": "store_const", "const": "false", "help": f"do not {field.description}"}
            parser.add_argument(f"--no-{flag[2:]}", dest=name, default=argparse.SUPPRESS, **off)


def _add_input_flags(parser: argparse.ArgumentParser, pipeline: str) -> None:
    parser.add_argument("--pipeline", default=pipeline, metavar="NAME", help=f"(default: {pipeline})")
    parser.add_argument("--config", type=Path, metavar="TOML", help="file of pipelines")
    parser.add_argument("--charset", default="utf-8", help="of a CSV or JSON file (default: utf-8)")


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("evenstep", description="Regular grids and models for messy time series.")
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(dest="command", required=True)

    epilog = "Each flag is also an EVENSTEP_* variable and a key of the config's [server] table."
    _add_flags(commands.add_parser("serve", help="start the service", epilog=epilog), Settings.model_fields)

    run = commands.add_parser("run", help="run a pipeline on files")
    run.add_argument("files", nargs="+", metavar="FILE", help=f"{_FILE_HELP}; or a folder or a glob of them")
    _add_input_flags(run, "preprocess")
    run.add_argument("--device", help="cpu, cuda[:N] or auto (default: cpu for one file, and auto for a backfill)")
    output_help = "its ending picks the format, and a closing / a folder of Parquet (default: CSV on stdout)"
    run.add_argument("-o", "--output", metavar="OUT", help=output_help)
    run.add_argument("--scheduler", metavar="ADDRESS", help="run on this Dask cluster")
    run.add_argument("--plot", type=Path, metavar="PNG", help="draw a few series, the flagged ones first")
    run.add_argument("--url", help="use this service; EVENSTEP_API_KEY holds its key")
    run.add_argument("--model", metavar="NAME", help=Settings.model_fields["model"].description)
    _add_flags(run.add_argument_group("pipeline options"), Options.model_fields)

    calibrate = commands.add_parser("calibrate", help="count a file's anomaly flags at each threshold")
    calibrate.add_argument("file", type=Path, help=_FILE_HELP)
    _add_input_flags(calibrate, "anomaly")
    calibrate.add_argument("--device", default="cpu", help=_DEVICE_HELP)
    calibrate.add_argument("--labels", type=Path, metavar="CSV", help="known events, as id,start,end")
    fields = {name: field for name, field in Options.model_fields.items() if name not in _NOT_FOR_CALIBRATE}
    _add_flags(calibrate.add_argument_group("pipeline options"), fields)

    check = commands.add_parser("check", help="validate a config and load its models")
    check.add_argument("config", type=Path)
    check.add_argument("--device", default="cpu", help=_DEVICE_HELP)

    backup = commands.add_parser("backup", help="copy the streams' folder, even while a service uses it")
    backup.add_argument("data_dir", type=Path)
    backup.add_argument("destination", type=Path, help="a new folder, which --data-dir can then name")

    bench = commands.add_parser("bench", help="find where the GPU starts to beat this machine's CPU")
    _add_flags(bench, {name: Settings.model_fields[name] for name in ("device", "config", "model", "model_precision")})
    bench.add_argument("--json", action="store_true", help="print the figures as JSON")
    return parser


def _serve(flags: dict[str, Any]) -> None:
    signal.signal(signal.SIGHUP, signal.SIG_IGN)  # until there is something to reload
    from evenstep.supervisor.service import Supervisor

    settings, config = load_settings(flags, os.environ)
    configure_logging("supervisor", settings.log_level)
    warn_of_unknown_variables(os.environ)
    asyncio.run(Supervisor(settings, config).run())


def _check(flags: dict[str, Any]) -> None:
    from evenstep.plan.samples import required_columns
    from evenstep.runtime.timing import time_batch
    from evenstep.runtime.warm_up import open_engine, warm_up
    from evenstep.streams.configured import configured_streams
    from evenstep.streams.trial import trial_jobs

    settings, config = load_settings(flags, {})
    streams = configured_streams(config)
    engine = open_engine(config.pipelines.values(), settings.device)
    warm_up(engine)
    for job in trial_jobs(config):
        time_batch(engine, job, "cuda" if engine.gpu else "cpu", repeats=1)
    for name, pipeline in config.pipelines.items():
        columns = required_columns(pipeline)
        if columns == ("value",):
            print(f"{name}: ok")
        else:
            print(f"{name}: ok; needs the columns {', '.join(columns)}")
    for name in streams:
        print(f"stream {name}: ok")


def _backup(flags: dict[str, Any]) -> None:
    from evenstep.streams.store.backup import back_up

    back_up(flags["data_dir"], flags["destination"])


def _run(flags: dict[str, Any]) -> None:
    from evenstep.cli.arguments import RunArguments
    from evenstep.cli.run import run

    limit_arrow_threads()
    run(RunArguments(**_with_options_apart(flags)))


def _calibrate(flags: dict[str, Any]) -> None:
    from evenstep.cli.calibrate import CalibrateArguments, calibrate

    limit_arrow_threads()
    calibrate(CalibrateArguments(**_with_options_apart(flags)))


def _with_options_apart(flags: dict[str, Any]) -> dict[str, Any]:
    options = {name: flags.pop(name) for name in Options.model_fields if name in flags}
    return flags | {"options": options}


def _bench(flags: dict[str, Any]) -> None:
    from evenstep.cli.bench import bench

    as_json = flags.pop("json")
    settings, config = load_settings(flags, {})
    bench(config, settings.device, as_json=as_json)


_COMMANDS = {"serve": _serve, "run": _run, "calibrate": _calibrate, "check": _check, "backup": _backup, "bench": _bench}


def _with_values_attached(arguments: Sequence[str]) -> list[str]:
    """argparse would take the value in `--missing-values -9999,ERR` for a flag, and FILE for a switch's value."""
    attached: list[str] = []
    for argument in arguments:
        if attached[-1:] == ["--missing-values"] and not re.match(r"--[a-z]|-[oh]$", argument):
            attached[-1] += f"={argument}"
            continue
        if attached and attached[-1] in _SWITCHES and (re.search(r"[./*]", argument) or os.path.isdir(argument)):
            attached[-1] += "=true"
        attached.append(argument)
    return attached


def main(arguments: Sequence[str] | None = None) -> int:
    flags = vars(_parser().parse_args(_with_values_attached(sys.argv[1:] if arguments is None else arguments)))
    command = _COMMANDS[flags.pop("command")]
    try:
        command(flags)
    except BrokenPipeError:  # as under `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except (EvenstepError, OSError) as error:
        print(f"evenstep: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    return 0
