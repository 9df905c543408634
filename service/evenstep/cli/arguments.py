"""The flags of `evenstep run`, and which of them can go together."""

import os
import re
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

from evenstep.backfill.files import is_pattern
from evenstep.errors import SetupError, UnsupportedFormatError, install_hint
from evenstep.formats.media import REPLY_MEDIA, file_format

_is_url = re.compile(r"[a-z][a-z0-9]+://").match


@dataclass(frozen=True, slots=True)
class RunArguments:
    """The flags of `evenstep run`."""

    files: list[str]
    pipeline: str
    config: Path | None
    output: str | None
    """As text, since a closing slash makes it a folder."""
    plot: Path | None
    url: str | None
    scheduler: str | None
    device: str | None
    model: str | None
    charset: str
    options: dict[str, object]

    def writes_folder(self) -> bool:
        return self.output is not None and (self.output.endswith(("/", os.sep)) or os.path.isdir(self.output))

    def is_backfill(self) -> bool:
        first, *others = self.files
        return bool(others or self.scheduler or self.writes_folder() or os.path.isdir(first) or is_pattern(first))

    def check(self) -> None:
        if url := next(filter(_is_url, [*self.files, self.output or ""]), None):
            raise SetupError(f"{url} is not a path; mount it, or give `evenstep.transform` a Dask frame of it")
        if self.output and not self.writes_folder():
            _check_output_name(Path(self.output))
        if self.is_backfill() and (self.url or self.plot):
            option = "url" if self.url else "plot"
            raise SetupError(f"--{option} takes one file, and neither -o DIR/ nor --scheduler", option=option)
        if self.scheduler and not self.output:
            raise SetupError("--scheduler needs -o, on a disk that the workers share", option="output")
        if self.plot and find_spec("matplotlib") is None:
            raise SetupError(install_hint("--plot", "plot"), option="plot")
        if self.url and self.config:
            raise SetupError("a service has its own config, so --url and --config cannot go together", option="config")
        if self.url and self.model is not None:
            raise SetupError("a service has its own model, so --url and --model cannot go together", option="model")


def _check_output_name(path: Path) -> None:
    if not path.suffix:
        raise UnsupportedFormatError(
            f"-o {path} needs an ending such as .csv or .parquet, or a closing / for a folder", option="output"
        )
    if file_format(path).media not in REPLY_MEDIA:
        raise UnsupportedFormatError("results are written as .csv, .json, .arrow or .parquet", option="output")
