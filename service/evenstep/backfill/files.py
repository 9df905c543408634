"""The files that some paths, folders and globs name, and how they are shared out among input partitions."""

import glob
import math
import mmap
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path, PurePath
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from evenstep.backfill.settings import SAMPLE_FIELDS, Settings, in_file, settle
from evenstep.backfill.tables import InputTable, repeated_dates
from evenstep.core.limits import NO_LIMITS
from evenstep.core.options import Options
from evenstep.core.readings import Faults
from evenstep.errors import EvenstepError, InvalidInputError, UnsupportedFormatError
from evenstep.formats.body_table import BodyTable
from evenstep.formats.json_body import Parsed
from evenstep.formats.media import BodyFormat, Media, file_format, parse
from evenstep.formats.parquet_body import ParquetBody

_FEWEST_FIELDS = 2**19
_MOST_FIELDS = 12 * 2**20
"""Of a partition. A thread needs some 50 bytes of memory for each."""
_FIELDS_A_PIECE = 2**17
_PARTITIONS_A_THREAD = 2
_BYTES_PER_FIELD = 8
_FEWEST_SAMPLED = 3
_NOT_DATA = (".", "_", "~$")  # markers such as _SUCCESS, checksums, and Excel's lock files
_NULL_FOLDER = "__HIVE_DEFAULT_PARTITION__"
_TABLE_LOGS = ("_delta_log", ".hoodie", "metadata/version-hint.text")


@dataclass(frozen=True, slots=True)
class InputFile:
    """A file to read, or some row groups of a large Parquet file."""

    name: str
    """Its path as the user gave it."""
    path: Path
    form: BodyFormat
    folder_values: dict[str, str | None]
    """The columns that folders such as `site=north` give it."""
    fields: int
    """An estimate of its rows times its columns."""
    row_groups: range | None = None
    rows_before: int = 0

    def read(self, options: Options) -> InputTable:
        faults = Faults(options.on_error == "skip")
        try:
            parsed = self._parse(options, faults)
            if isinstance(parsed, list):
                table = InputTable.of_entries(self.name, parsed, options)
            else:
                table = InputTable.of_body(self.name, self._with_folder_columns(parsed, options), options)
        except EvenstepError as error:
            if error.code != "no_readings":
                raise in_file(error, self.name) from None
            table = InputTable.of_body(self.name, BodyTable({}), options)
        table.numbers += self.rows_before
        table.errors = {series: in_file(error, self.name) for series, error in faults.errors.items()}
        return table

    def _parse(self, options: Options, faults: Faults) -> Parsed:
        if self.row_groups is None:
            return parse(self.path.read_bytes(), self.form, options, NO_LIMITS, faults)
        with self.path.open("rb") as file:
            content = memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))
        return ParquetBody(content, NO_LIMITS).table(self.row_groups)

    def _with_folder_columns(self, body: BodyTable, options: Options) -> BodyTable:
        values = {name: value for name, value in self.folder_values.items() if name not in body.columns}
        if not values or not body.columns:
            return body
        dates = repeated_dates(values, body.columns, options, from_text=body.text is not None)
        zeros = np.zeros(len(next(iter(body.columns.values()))), np.int8)
        added = {
            name: pa.DictionaryArray.from_arrays(zeros, [value]) if value else pa.nulls(len(zeros))
            for name, value in values.items()
            if name not in dates
        }
        return body._replace(columns=body.columns | added)


@dataclass(frozen=True, slots=True)
class InputFiles:
    """What the paths on a command line name."""

    files: list[InputFile]
    folders: list[Path]
    """Those that were read whole."""
    passed_over: list[str]
    """Files in those whose names give no format."""

    def settle(self, options: Options, more: Sequence[InputTable] = ()) -> Settings:
        """From every file if they are small, and else from a few that are evenly spread, and `more`."""
        fields = sum(file.fields for file in self.files)
        is_whole = fields <= SAMPLE_FIELDS
        count = min(len(self.files), max(_FEWEST_SAMPLED, len(self.files) * SAMPLE_FIELDS // max(fields, 1)))
        chosen = np.linspace(0, len(self.files) - 1, count).round().astype(int)
        sample = [self.files[index].read(options).sampled(is_whole) for index in chosen]
        others = iter(self.files)
        while not is_whole and not any(len(each.table) for each in sample) and (file := next(others, None)):
            sample.append(file.read(options).sampled(is_whole))
        return settle([*sample, *more], options, is_whole=is_whole)[0]

    def partitions(self, threads: int) -> tuple[list[list[InputFile]], int]:
        """The input partitions, which are adjoining files, and how many output partitions to have."""
        total = sum(file.fields for file in self.files)
        # Small partitions stay in the caches, but there is a piece, with a fixed cost, for each pair of them.
        fields = min(math.isqrt(total * _FIELDS_A_PIECE), total // (_PARTITIONS_A_THREAD * threads))
        fields = min(max(fields, _FEWEST_FIELDS), _MOST_FIELDS)
        partitions: list[list[InputFile]] = [[]]
        size = 0
        for file in self.files:
            if size and size + file.fields > fields:
                partitions.append([])
                size = 0
            partitions[-1].append(file)
            size += file.fields
        return partitions, max(math.ceil(total / fields), 1)


def is_pattern(path: str) -> bool:
    return glob.escape(path) != path and not os.path.exists(path)


def find_files(arguments: Sequence[str], charset: str) -> InputFiles:
    """In the order of the arguments, and within a folder or glob by name. A file that is named twice counts once."""
    named = [path for argument in arguments for path in _matches(argument)]
    folders = dict.fromkeys(filter(os.path.isdir, named))
    common = os.path.commonpath([os.path.abspath(path if path in folders else os.path.dirname(path)) for path in named])
    files: dict[Path, list[InputFile]] = {}
    passed_over = []
    for argument in named:
        is_folder = argument in folders
        for name in _files_under(argument) if is_folder else [argument]:
            try:
                form = file_format(PurePath(name))._replace(charset=charset)
            except UnsupportedFormatError:
                if is_folder or argument not in arguments:
                    passed_over.append(name)
                elif not os.path.basename(name).startswith(_NOT_DATA):  # the shell's globs match those too
                    os.stat(name)
                    raise
                continue
            path = Path(name).resolve()
            if path not in files:
                file = InputFile(name, path, form, _folder_values(name, common), _estimated_fields(name, form))
                files[path] = list(_by_row_groups(file))
    if not files:
        raise InvalidInputError(
            f"{', '.join(arguments)}: no file ends in .csv, .parquet or another known format", code="no_readings"
        )
    return InputFiles([part for parts in files.values() for part in parts], list(map(Path, folders)), passed_over)


def _matches(argument: str) -> list[str]:
    if not is_pattern(argument):
        return [argument]
    # A folder under `**` has its files matched too, each of which counts once.
    fixed = len(PurePath(re.split(r"[*?[]", argument)[0] + "x").parts) - 1
    found = [name for name in glob.glob(argument, recursive=True) if _is_data(PurePath(name).parts[fixed:])]
    if not found:
        raise InvalidInputError(f"no file matches {argument}", code="no_readings")
    return sorted(found, key=_natural_order)


def _files_under(folder: str) -> list[str]:
    if any(Path(folder, log).exists() for log in _TABLE_LOGS):
        raise UnsupportedFormatError(
            f"{folder} is a Delta, Hudi or Iceberg table, whose files include deleted rows; read it as a Dask frame"
        )
    names = []
    for parent, children, files in os.walk(folder, onerror=_raise, followlinks=True):
        children[:] = [child for child in children if _is_data([child])]
        names += [os.path.join(parent, name) for name in files if _is_data([name])]
    return sorted(names, key=_natural_order)


def _raise(error: OSError) -> None:
    raise error


def _is_data(parts: Sequence[str]) -> bool:
    return not any(part.startswith(_NOT_DATA) and "=" not in part for part in parts)


def _natural_order(name: str) -> list[str | int]:
    """Puts part-9 before part-10."""
    return [int(part) if index % 2 else part for index, part in enumerate(re.split(r"([0-9]+)", name))]


def _folder_values(name: str, root: str) -> dict[str, str | None]:
    folders = PurePath(os.path.relpath(os.path.abspath(name), root)).parts[:-1]
    pairs = [folder.split("=", 1) for folder in folders if "=" in folder]
    return {unquote(key): None if value == _NULL_FOLDER else unquote(value) for key, value in pairs}


def _estimated_fields(name: str, form: BodyFormat) -> int:
    size = os.path.getsize(name)
    return size if form.codec or form.media is Media.XLSX else size // _BYTES_PER_FIELD


def _by_row_groups(file: InputFile) -> Iterator[InputFile]:
    """A Parquet file with its true size, in parts if it is larger than a partition."""
    footer = None
    if file.form.media is Media.PARQUET and not file.form.codec:
        with suppress(pa.ArrowException, OSError):  # the reader says what is wrong with it
            footer = pq.read_metadata(file.path)
    if footer is None or footer.num_rows * footer.num_columns <= _MOST_FIELDS:
        yield replace(file, fields=footer.num_rows * footer.num_columns) if footer else file
        return
    start = 0
    rows_before = 0
    rows = 0
    for group in range(footer.num_row_groups):
        rows += footer.row_group(group).num_rows
        if 4 * rows * footer.num_columns >= _MOST_FIELDS or group == footer.num_row_groups - 1:
            groups = range(start, group + 1)
            yield replace(file, fields=rows * footer.num_columns, row_groups=groups, rows_before=rows_before)
            start = group + 1
            rows_before += rows
            rows = 0
