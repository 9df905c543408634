"""What is settled once for a whole backfill, from a sample of its rows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from evenstep.backfill.evidence import one_of_each
from evenstep.backfill.tables import Header, InputTable, common_types, stack
from evenstep.core.names import Names
from evenstep.core.options import Options
from evenstep.core.readings import Faults, Readings
from evenstep.errors import EvenstepError, InvalidInputError, quote
from evenstep.formats.columns import Column, distinct, is_text, tidy
from evenstep.formats.content import Content, content_of
from evenstep.formats.long_table import TextSource, read_with_roles
from evenstep.formats.number_text import is_missing
from evenstep.formats.roles import Roles
from evenstep.formats.rows import count_from_one, no_readings

SAMPLE_FIELDS = 2**20
"""Input of up to this many fields is sampled whole."""

_TELLING_ROWS = 1000
# A sample may not show these. The roles do not depend on them, and the evidence of all rows settles them later.
_ASSUMED = {"dayfirst": True, "decimal": "point", "snap": "floor"}


class IncompleteSampleError(InvalidInputError):
    """A column that is blank in the sample holds something other than numbers in another table."""

    rows: InputTable
    """Some that show it. With these in the sample, the column gets its right role."""


@dataclass(frozen=True, slots=True)
class Settings:
    """How every table of a backfill is read."""

    options: Options
    roles: Roles
    header: Header
    """The first table's. Every other must agree with it."""
    checks_roles: bool
    """Whether the roles come from only some rows, so that the others may yet show a hidden id."""
    blank: tuple[str, ...]
    """Columns that are taken for values only because the sample has nothing in them."""
    no_series: Readings
    """Readings that have the columns and nothing else."""

    def carried_columns(self) -> list[str]:
        """Those that are shuffled with each row. The ids are sent once for each series."""
        roles = self.roles
        names = [*roles.time, *roles.values, *roles.booleans]
        if self.checks_roles:
            names += roles.left_over if self.options.id_column is None else ()
            names += [roles.hour] if roles.hour else ()
        return [name for name in dict.fromkeys(names) if name in self.header.types]


def wanted_part(each: InputTable, options: Options) -> InputTable:
    """If the options name every column to read, the others need not agree between tables."""
    if each.roles or options.id_column is None or not options.time_column or not options.value_columns:
        return each
    known = Names(each.table.column_names)
    wanted: dict[str, None] = {}
    for option in ("time_column", "id_column", "value_columns", "future_columns", "past_columns"):
        names = getattr(options, option)
        whole = [joint.join(names) for joint in (",", ", ") if names and joint.join(names) in each.table.column_names]
        try:
            wanted |= dict.fromkeys(whole or [known.find(name, option, option=option) for name in names])
        except InvalidInputError as error:
            raise in_file(error, each.name) from None
    return replace(each, table=each.table.select(list(wanted)))


def in_file(error: EvenstepError, name: str) -> EvenstepError:
    error.args = (f"{name}: {error}",)
    return error


def settle(sample: Sequence[InputTable], options: Options, *, is_whole: bool) -> tuple[Settings, Readings]:
    """Also gives the sample's readings. `is_whole` says that the sample has every row."""
    sample = [wanted_part(each, options) for each in sample if each.table.num_columns]
    if not sample:
        raise no_readings()
    sample = [each for each in sample if len(each.table)] or sample[:1]
    first = sample[0]
    sample = [each.named_as(first.header().types) for each in sample]
    types = common_types([each.header() for each in sample], options)
    columns = {name: stack([each.table[name] for each in sample], kind) for name, kind in types.items()}

    update: dict[str, object] = {"time_unit": options.time_unit or first.dialect.time_unit}
    if first.roles:
        update |= {"time_column": first.roles.time, "id_column": first.roles.ids, "value_columns": first.roles.values}
    from_text = any(each.dialect.from_text for each in sample)
    text = TextSource(first.dialect.semicolons, count_from_one) if from_text else None
    readings, roles = _read_sample(columns, options.model_copy(update=update), text)
    if first.roles:
        roles = first.roles
        readings.ignored = roles.ignored
    checks_roles = not is_whole and first.roles is None
    unnamed = roles.values if checks_roles and len(first.table) and not options.value_columns else ()
    blank = tuple(name for name in unnamed if _is_blank(columns[name], options))
    header = Header(first.name, {name: kind for name, kind in first.header().types.items() if name in types})
    return Settings(options, roles, header, checks_roles, blank, _without_series(readings)), readings


def _is_blank(column: Column, options: Options) -> bool:
    if is_text(column.type) and is_missing(tidy(column[:1]), options.missing_values).all():
        return bool(is_missing(tidy(distinct(column)[0]), options.missing_values).all())
    return bool(column.null_count == len(column))


def check_blank_columns(each: InputTable, settings: Settings) -> None:
    for name in settings.blank:
        column = each.table[name]
        if content_of(column, each.dialect.from_text, settings.options.missing_values) is not Content.NUMBER:
            error = IncompleteSampleError(
                f"{each.name}: column {quote(name)} holds no numbers, but was blank in the rows from which the "
                "columns' roles were settled; set value_columns",
                code="ambiguous_column",
                column=name,
                option="value_columns",
            )
            rows = np.arange(1) if pa.types.is_nested(column.type) else one_of_each(column)[:_TELLING_ROWS]
            error.rows = each.take(np.sort(rows))
            raise error


def _read_sample(
    columns: dict[str, pa.ChunkedArray], options: Options, text: TextSource | None
) -> tuple[Readings, Roles]:
    """Bad rows are passed over here. They are reported, with their files, when their series are read."""
    while True:
        try:
            return read_with_roles(columns, options, Faults(skip=True), text)
        except InvalidInputError as error:
            option = error.option or ""
            if option not in _ASSUMED or getattr(options, option) is not None:
                raise
            options = options.model_copy(update={option: _ASSUMED[option]})


def _without_series(readings: Readings) -> Readings:
    source = readings.source
    if source:
        ids = {name: stack([], getattr(column.type, "value_type", column.type)) for name, column in source.ids.items()}
        source = replace(source, ids=ids, positions={}, month_ends={})
    return replace(
        readings,
        ids=[],
        offsets=np.zeros(1, np.int64),
        times=np.empty(0, np.int64),
        values=[np.empty(0) for _ in readings.values],
        source=source,
    )
