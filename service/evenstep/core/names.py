"""Columns are found by name in any letter case, wherever a user names one."""

import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from typing import TypeVar

from evenstep.errors import InvalidInputError, quote, suggestion

Setting = TypeVar("Setting")
_LONGEST_NORMALIZED = 256  # the time is quadratic in a run of combining marks


def fold(name: str) -> str:
    if len(name) <= _LONGEST_NORMALIZED:
        name = unicodedata.normalize("NFC", name)
    return name.strip().casefold()


class Names:
    """A table's column names, looked up exactly or else in any letter case."""

    def __init__(self, names: Iterable[str]) -> None:
        self._exact = dict.fromkeys(names)
        self._folded = {fold(name): name for name in reversed(self._exact)}

    def find(self, wanted: str, named_by: str, *, option: str | None = None) -> str:
        """`named_by` starts the message if there is no such column."""
        name = wanted if wanted in self._exact else self._folded.get(fold(wanted))
        if name is None:
            raise InvalidInputError(
                f"{named_by}: there is no column {quote(wanted)}; {suggestion(wanted, self._exact)}",
                code="unknown_column",
                column=wanted,
                option=option,
            )
        return name


def per_column(
    option: str, setting: Setting | Mapping[str, Setting], columns: Sequence[str], default: Setting
) -> list[Setting]:
    """Each column's setting, from one for all or a table by column. `default` is for those that a table leaves out."""
    if not isinstance(setting, Mapping):
        return [setting] * len(columns)
    known = Names(columns)
    settings = {known.find(name, f"option {quote(option)}", option=option): value for name, value in setting.items()}
    return [settings.get(name, default) for name in columns]
