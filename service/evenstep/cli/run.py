"""`evenstep run`: one file through one pipeline, in this process or on a service. Anything larger is a backfill."""

import contextlib
import sys
from collections.abc import Iterator
from pathlib import Path

from evenstep.backfill.extra import require_dask
from evenstep.backfill.outputs import refuse_overlap
from evenstep.cli.arguments import RunArguments
from evenstep.cli.progress import Progress
from evenstep.cli.sinks import write_result
from evenstep.cli.sources import LocalSource, RemoteSource, Source, returns_whole_grid
from evenstep.cli.summary import Summary
from evenstep.client.clients import Client
from evenstep.formats.media import file_format


def run(arguments: RunArguments) -> None:
    arguments.check()
    if arguments.is_backfill():
        require_dask("a run with several files, -o DIR/ or --scheduler")
        from evenstep.cli.backfill import backfill

        summary = backfill(arguments)
    else:
        summary = _run_file(Path(arguments.files[0]), arguments)
    print(summary, file=sys.stderr)


def _run_file(file: Path, arguments: RunArguments) -> Summary:
    output = Path(arguments.output) if arguments.output else None
    if output:
        refuse_overlap(output, [file])
    with Progress() as progress, _open_source(file, arguments, progress) as source:
        result = source.result()
        write_result(result, output, source.options.time_format, progress)
        # The summary describes the whole grid, even if only part of it was returned.
        grid = result if returns_whole_grid(source.query) else source.grid()
        if arguments.plot:
            from evenstep.cli.plot import draw

            progress.stage("drawing")
            readings = source.readings()
            draw(arguments.plot, readings, grid, source.explained() or result, source.query.in_zone(readings.zone))
    summary = Summary.of(grid, result, source.options, source.ignored())
    return summary.advising(source.advice())


@contextlib.contextmanager
def _open_source(file: Path, arguments: RunArguments, progress: Progress) -> Iterator[Source]:
    progress.stage("reading")
    input_format = file_format(file)._replace(charset=arguments.charset)
    request = file.read_bytes(), input_format, arguments.pipeline, arguments.options, progress
    if arguments.url:
        with Client(arguments.url) as client:
            yield RemoteSource(*request, client=client)
    else:
        yield LocalSource(*request, config=arguments.config, device=arguments.device or "cpu", model=arguments.model)
