"""A body that has been parsed as far as its columns, none of which has a role yet."""

from typing import NamedTuple

import pyarrow as pa

from evenstep.core.options import Options
from evenstep.core.readings import Faults, Readings
from evenstep.formats.columns import Column
from evenstep.formats.long_table import TextSource, read_with_roles
from evenstep.formats.roles import Roles
from evenstep.formats.stated_zones import zone_of_type


class BodyTable(NamedTuple):
    """A body's columns, and what its format says about reading them."""

    columns: dict[str, Column]
    text: TextSource | None = None
    time_unit: str | None = None
    """The unit of its epoch numbers, if the format has one."""
    zone: str | None = None
    """The zone of its times, if the format states one apart from them."""

    def read(self, options: Options, faults: Faults) -> Readings:
        return self.read_with_roles(options, faults)[0]

    def read_with_roles(self, options: Options, faults: Faults) -> tuple[Readings, Roles]:
        if self.time_unit:
            options = options.model_copy(update={"time_unit": self.time_unit})
        readings, roles = read_with_roles(self.columns, options, faults, self.text)
        if self.zone is not None:
            readings.zone = zone_of_type(pa.timestamp("s", self.zone))
        return readings, roles
