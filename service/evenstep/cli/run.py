"""`evenstep run`: one file through one pipeline, in this process or on a service."""

import contextlib
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import BinaryIO

import pyarrow as pa

from evenstep.cli.progress import Progress
from evenstep.cli.sources import LocalSource, RemoteSource, Source
from evenstep.cli.summary import summarise
from evenstep.client.clients import Client
from evenstep.errors import SetupError, UnsupportedFormatError, install_hint
from evenstep.formats.media import REPLY_MEDIA, BodyFormat, Media, encode, file_format


@dataclass(frozen=True, slots=True)
class RunArguments:
    """The flags of `evenstep run`."""

    file: Path
    pipeline: str
    config: Path | None
    output: Path | None
    plot: Path | None
    url: str | None
    device: str
    model: str | None
    charset: str
    options: dict[str, object]


def run(arguments: RunArguments) -> None:
    output_format = file_format(arguments.output) if arguments.output else BodyFormat(Media.CSV)
    if output_format.media not in REPLY_MEDIA:
        raise UnsupportedFormatError("results are written as .csv, .json, .arrow or .parquet", option="output")
    if arguments.plot and find_spec("matplotlib") is None:
        raise SetupError(install_hint("--plot", "plot"), option="plot")
    if arguments.url and arguments.config:
        raise SetupError("a service has its own config, so --url and --config cannot go together", option="config")
    if arguments.url and arguments.model is not None:
        raise SetupError("a service has its own model, so --url and --model cannot go together", option="model")

    with Progress() as progress, _open_source(arguments, progress) as source:
        result = source.result()
        progress.stage("writing", unit="B")
        with _open_output(arguments.output, output_format.codec) as sink:
            for chunk in encode(result, output_format.media, source.options.time_format):
                progress.advance(sink.write(chunk))
        # The summary describes the whole grid, even if only part of it was returned.
        grid = result if source.returns_whole_grid() else source.grid()
        if arguments.plot:
            from evenstep.cli.plot import draw

            progress.stage("drawing")
            readings = source.readings()
            draw(arguments.plot, readings, grid, source.explained() or result, source.query.in_zone(readings.zone))
    print(summarise(grid, result, source.ignored(), are_events=source.options.only == "events"), file=sys.stderr)


@contextlib.contextmanager
def _open_source(arguments: RunArguments, progress: Progress) -> Iterator[Source]:
    progress.stage("reading")
    input_format = file_format(arguments.file)._replace(charset=arguments.charset)
    request = arguments.file.read_bytes(), input_format, arguments.pipeline, arguments.options, progress
    if arguments.url:
        with Client(arguments.url) as client:
            yield RemoteSource(*request, client=client)
    else:
        yield LocalSource(*request, config=arguments.config, device=arguments.device, model=arguments.model)


@contextlib.contextmanager
def _open_output(path: Path | None, codec: str | None) -> Iterator[BinaryIO]:
    if path is None:
        yield sys.stdout.buffer
        sys.stdout.flush()
    else:
        with pa.output_stream(str(path), compression=codec) as sink:
            yield sink
