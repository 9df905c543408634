"""Id columns to series."""

from uuid import UUID

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from evenstep.core.arrays import Ints, Mask
from evenstep.core.budget import charge, checkpoint
from evenstep.core.readings import Faults
from evenstep.errors import InvalidInputError, listed, quote
from evenstep.formats.checkpoints import with_checkpoints
from evenstep.formats.columns import Column, as_one_array, as_text, distinct, is_binary, mask_of, take, value_type
from evenstep.formats.rows import DEFAULT_ID, Rows, check_id_length

_WIDEST_AS_WORDS = 40
_BYTES_PER_RUN = 56
_BYTES_PER_ID = 200  # its text object, and its places in lists and dictionaries
_UUID_BYTES = pa.binary(16)


def rows_by_id(id_columns: dict[str, Column], length: int, faults: Faults, *, trim: bool) -> Rows:
    """`trim` is for tables read from text, where spaces around an id do not count."""
    columns = {name: as_text(column) if isinstance(column, list) else column for name, column in id_columns.items()}
    # Files mostly keep an id's rows together, so look at one row of each run and not at all of them.
    changes = np.zeros(length - 1, bool)
    for name, column in columns.items():
        checkpoint()
        changes |= _changes(name, column)
    charge(_BYTES_PER_RUN * int(np.count_nonzero(changes)))
    run_offsets = np.concatenate([[0], np.flatnonzero(changes) + 1, [length]])

    run_keys = np.zeros(len(run_offsets) - 1, np.int64)
    names = [""]
    for position, (name, column) in enumerate(columns.items()):
        spellings, codes = spell_ids(name, column, run_offsets[:-1], trim=trim)
        keys, run_keys = distinct(pa.array(run_keys * len(spellings) + codes))
        heads, lasts = np.divmod(keys.to_numpy(), len(spellings))
        names = _joined(names, heads, spellings, lasts) if position else [spellings[last] for last in lasts.tolist()]

    series: dict[str, int] = {}
    run_series = np.array([series.setdefault(name, len(series)) for name in with_checkpoints(names)])[run_keys]
    return Rows([DEFAULT_ID] if list(series) == [""] else list(series), run_series, run_offsets, faults)


def _joined(starts: list[str], start_of: Ints, ends: list[str], end_of: Ints) -> list[str]:
    """Each pair as one id. A few long parts can make many long ids, so those are measured first."""
    lengths = np.array(list(map(len, starts)))[start_of] + np.array(list(map(len, ends)))[end_of]
    longest = lengths.argmax()
    check_id_length(f"{starts[start_of[longest]]}/{ends[end_of[longest]]}")
    charge(int(lengths.sum()) + _BYTES_PER_ID * len(lengths))
    pairs = zip(start_of.tolist(), end_of.tolist(), strict=True)
    return [f"{starts[start]}/{ends[end]}" for start, end in with_checkpoints(pairs)]


def without_id(rows: Rows) -> Mask | None:
    """The rows whose id is blank while others have one, if there are any."""
    return rows.series() == rows.ids.index("") if "" in rows.ids else None


def reject_missing_ids(rows: Rows, names: tuple[str, ...]) -> None:
    if (blank := without_id(rows)) is not None:
        rows.reject(blank, lambda _: f"the id in column {listed(names)} is missing", "invalid_id", names[0])


def _changes(name: str, column: Column) -> Mask:
    """Where a row's value may differ from the row before."""
    if pa.types.is_dictionary(column.type):
        column = as_one_array(column)
        codes = distinct(column)[1] if column.indices.null_count else column.indices.to_numpy()
        return np.asarray(codes[1:] != codes[:-1])
    if pa.types.is_nested(column.type):
        raise _not_an_id(name, column)
    if isinstance(column.type, pa.UuidType):
        column = column.cast(_UUID_BYTES)
    try:
        return mask_of(lambda rows: _neighbours_differ(column[rows.start : rows.stop + 1]), len(column) - 1)
    except pa.ArrowNotImplementedError:
        return np.ones(len(column) - 1, bool)


def _not_an_id(name: str, column: Column) -> InvalidInputError:
    kind = str(value_type(column))[:80]
    return InvalidInputError(
        f"column {quote(name)} holds {kind}, which cannot be an id", code="invalid_id", column=name
    )


def _neighbours_differ(column: Column) -> Column:
    if isinstance(column, pa.ChunkedArray) and column.num_chunks == 1:
        column = column.chunk(0)
    if isinstance(column, pa.StringArray | pa.LargeStringArray) and column.null_count == 0:
        _, offsets, letters = column.buffers()
        ends = np.frombuffer(offsets, np.int32 if isinstance(column, pa.StringArray) else np.int64)
        ends = ends[column.offset : column.offset + len(column) + 1]
        start = int(ends[0])
        width = int(ends[1] - ends[0])
        # Ids mostly have one length. They can then be compared as whole words, several times as fast as texts.
        if 0 < width <= _WIDEST_AS_WORDS and (np.diff(ends) == width).all():
            size = min(8, 1 << width.bit_length() - 1)
            differ = np.zeros(len(column) - 1, bool)
            for at in {*range(0, width - size, size), width - size}:
                words = np.ndarray(len(column), f"u{size}", letters, start + at, (width,)).copy()
                differ |= words[1:] != words[:-1]
            return differ
    return pc.not_equal(column[1:], column[:-1]).fill_null(True)


def spell_ids(name: str, column: Column, rows: Ints, *, trim: bool) -> tuple[list[str], Ints]:
    """The distinct texts in these rows, and each row's index into them."""
    is_uuid = isinstance(column.type, pa.UuidType)
    if is_uuid or pa.types.is_null(column.type):
        column = column.cast(_UUID_BYTES if is_uuid else pa.large_string())
    try:
        values, codes = distinct(take(column, rows))
        charge(_BYTES_PER_ID * len(values) + 2 * values.nbytes)
        if is_binary(values.type):
            return _spell_bytes(values.to_pylist(), is_uuid), codes
        texts = values.cast(pa.large_string()).fill_null("")
    except pa.ArrowException:
        raise _not_an_id(name, column) from None
    return (pc.utf8_trim_whitespace(texts) if trim else texts).to_pylist(), codes


def _spell_bytes(values: list[bytes | None], is_uuid: bool) -> list[str]:
    """As text if all of them are, else as UUIDs if all have 16 bytes, else in hexadecimal."""
    ids = [value or b"" for value in values]
    texts = [value.decode(errors="surrogateescape") for value in with_checkpoints(ids)]
    if not is_uuid and all("".join(text.split()).isprintable() for text in texts):
        return texts
    if all(len(value) in (0, 16) for value in ids):
        return [str(UUID(bytes=value)) if value else "" for value in with_checkpoints(ids)]
    return [value.hex() for value in ids]
