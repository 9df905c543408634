"""A pyarrow Dataset as a table in memory."""

import contextlib
from typing import Any

import pyarrow as pa
import pyarrow.dataset as ds

from evenstep.backfill.tables import Header, check_names, repeated_dates
from evenstep.core.options import Options
from evenstep.errors import InvalidInputError
from evenstep.formats.column_names import names_a_row_index


def read_dataset(dataset: Any, options: Options) -> pa.Table:
    files = []
    if isinstance(dataset, ds.FileSystemDataset):
        with contextlib.suppress(ValueError):  # a filtered one does not give its files
            files = list(dataset.get_fragments())
    if files:
        _check_columns(dataset, files)
    try:
        table = dataset.to_table()
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError, pa.ArrowTypeError):
        for file in files:
            _check_types(dataset, file)
        raise
    in_files = files[0].physical_schema.names if files else table.column_names
    in_folders = [name for name in _folder_columns(dataset) if name in table.column_names and name not in in_files]
    own = {name: table[name] for name in table.column_names if name not in in_folders} if in_folders else {}
    return table.drop_columns(list(repeated_dates(in_folders, own, options, from_text=False)))


def _folder_columns(dataset: Any) -> list[str]:
    partitioning = getattr(dataset, "partitioning", None)
    return partitioning.schema.names if partitioning else []


def _header(file: Any) -> Header:
    fields = (field for field in file.physical_schema if not names_a_row_index(field.name))
    return Header(file.path, {field.name: field.type for field in fields})


def _check_columns(dataset: Any, files: list[Any]) -> None:
    """Arrow takes the first file's columns, and without a word leaves out any that another adds or lacks."""
    first = _header(files[0])
    names = {name for name in dataset.schema.names if not names_a_row_index(name)}
    if names != {*first.types, *_folder_columns(dataset)}:  # the caller has chosen a schema
        return
    for header in map(_header, files[1:]):
        check_names(
            header,
            first,
            first.types,
            header.types,
            advice="to read only columns that all have, give the dataset a schema of those",
        )


def _check_types(dataset: Any, file: Any) -> None:
    try:
        file.to_table(schema=dataset.schema)
    except pa.ArrowException as error:
        raise InvalidInputError(
            f"{file.path}: its columns do not fit the dataset's schema: {error}", code="mismatched_files"
        ) from None
