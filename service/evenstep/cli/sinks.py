"""Where `evenstep run` writes one table: a file, or standard output."""

import contextlib
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

import pyarrow as pa

from evenstep.backfill.outputs import staged_file
from evenstep.cli.progress import Progress
from evenstep.core.options import TimeFormat
from evenstep.core.table import Result
from evenstep.formats.media import BodyFormat, Media, encode, file_format


def write_result(result: Result, path: Path | None, time_format: TimeFormat, progress: Progress) -> None:
    form = file_format(path) if path else BodyFormat(Media.CSV)
    progress.stage("writing", unit="B")
    with _open_output(path, form.codec) as sink:
        for chunk in encode(result, form.media, time_format):
            progress.advance(sink.write(chunk))


@contextlib.contextmanager
def _open_output(path: Path | None, codec: str | None) -> Iterator[BinaryIO]:
    if path is None:
        yield sys.stdout.buffer
        sys.stdout.flush()
    else:
        with staged_file(path) as staged, pa.output_stream(str(staged), compression=codec) as sink:
            yield sink
