"""Whether a table is plain enough to be read on the GPU, judged without its values.

The GPU reads only what can go wrong in no interesting way. Anything else takes the host's path, which alone words
errors, so both paths give the same answer.
"""

import pyarrow as pa

from evenstep.core.options import Options
from evenstep.errors import EvenstepError
from evenstep.formats.columns import is_text
from evenstep.formats.roles import Roles, find_roles
from evenstep.formats.stated_zones import zone_in_name, zone_of_type

HOST_ONLY = {b"evenstep": b"host only"}
"""Marks a field that cuDF could misread, as it does INT96 times outside the range of nanoseconds."""


def plain_roles(schema: pa.Schema, options: Options, texts: dict[str, pa.Array] | None = None) -> Roles | None:
    """`texts` has each text column's distinct values, if those are known."""
    if options.missing_values or options.schema == "input":
        return None
    if options.backtest or options.covariates or (options.holidays and options.horizon):  # planned from the rows
        return None
    columns = {field.name: pa.nulls(0, field.type) for field in schema} | (texts or {})
    try:
        roles = find_roles(columns, options, from_text=False)
    except EvenstepError:
        return None
    kinds = {
        field.name: field.type.value_type if pa.types.is_dictionary(field.type) else field.type for field in schema
    }
    seen = {*roles.ids, *(texts or ())}
    used = {*roles.ids, *roles.values}
    unseen = [name for name, kind in kinds.items() if is_text(kind) and name not in seen]
    if unseen and (options.id_column is None or not options.value_columns or not options.time_column):
        return None
    if roles.hour or roles.booleans or roles.numbered or (roles.left_over and options.id_column is None):
        return None  # only the rows can settle the roles
    if not roles.ids and len(roles.values) > 1 and options.id_column is None and not options.value_columns:
        return None  # one of the values may number the series

    time = schema.field(roles.time[0]).type
    plain = (
        len(roles.time) == 1
        and pa.types.is_timestamp(time)
        and (time.tz is not None or (zone_in_name(roles.time[0]) or options.zone) == options.zone == "UTC")
        and schema.field(roles.time[0]).metadata != HOST_ONLY
        and len(roles.ids) <= 1
        and all(is_text(kinds[name]) or pa.types.is_integer(kinds[name]) for name in roles.ids)
        and all(_is_plain_number(schema.field(name).type) for name in roles.values)
        and all(
            pa.types.is_integer(kind) for name, kind in kinds.items() if _is_left_out_number(name, kind, used, options)
        )
    )
    return roles if plain else None


def stated_zone(schema: pa.Schema, roles: Roles) -> str | None:
    """`Readings.zone` for a table that `plain_roles` has accepted."""
    return zone_of_type(schema.field(roles.time[0]).type)


def _is_plain_number(kind: pa.DataType) -> bool:
    return bool(pa.types.is_integer(kind) or kind in (pa.float32(), pa.float64()))


def _is_left_out_number(name: str, kind: pa.DataType, used: set[str], options: Options) -> bool:
    """Such a column was taken for a row index, which only whole numbers are."""
    return _is_plain_number(kind) and not options.value_columns and name not in used
