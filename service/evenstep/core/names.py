"""Columns are found by name in any letter case, wherever a user names one."""

import unicodedata
from collections.abc import Iterable

from evenstep.errors import InvalidInputError, quote, suggestion


def fold(name: str) -> str:
    return unicodedata.normalize("NFC", name).strip().casefold()


class Names:
    def __init__(self, names: Iterable[str]) -> None:
        self._exact = dict.fromkeys(names)
        self._folded = {fold(name): name for name in reversed(self._exact)}

    def find(self, wanted: str, named_by: str) -> str:
        name = wanted if wanted in self._exact else self._folded.get(fold(wanted))
        if name is None:
            raise InvalidInputError(
                f"{named_by}: there is no column {quote(wanted)}; {suggestion(wanted, self._exact)}"
            )
        return name
