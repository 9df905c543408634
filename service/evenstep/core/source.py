"""What `schema=input` needs to know of the input."""

from dataclasses import dataclass

import pyarrow as pa


@dataclass(frozen=True, slots=True)
class Source:
    """The input's id and time columns, so that a reply can have the same ones and be joined back."""

    ids: pa.Table
    """The id columns, with a row for each of `names`."""
    names: list[str]
    """The series' ids."""
    time: pa.Field
