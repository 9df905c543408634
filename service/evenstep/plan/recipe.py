"""Which kernels a batch runs."""

from functools import lru_cache

import msgspec

from evenstep.core.batch import Widths
from evenstep.core.features import Feature
from evenstep.models.model import Call
from evenstep.plan.expressions import Expression

_CACHED_KEY_BYTES = 4096  # clients choose the columns and features, so bound what is kept


class Recipe(msgspec.Struct, frozen=True, array_like=True):
    """All that requests must have in common to share a batch. It holds no column names.

    The grid's number columns are the value, derived, feature and calendar columns, in that order.
    """

    pipeline: str
    version: str
    """The pipeline's, so that its old and new versions never share a batch."""
    values: tuple[tuple[str, str], ...]
    """Each value column's agg and fill."""
    edges: bool
    derived: tuple[Expression, ...]
    features: tuple[tuple[int, Feature], ...]
    """Each feature, with the index of the column that it is computed from."""
    call: Call | None
    widths: Widths
    backtest: Call | None = None
    """The columns whose actual values follow the model's output."""

    @property
    def looks_ahead(self) -> bool:
        """Whether each packed series is a window, whose grid goes on over its horizon."""
        call = self.call
        return call is not None and (bool(call.future) or call.holidays is not None or self.backtest is not None)

    @property
    def value_count(self) -> int:
        """The value and derived columns, which each have an `imputed` flag."""
        return len(self.values) + len(self.derived)

    @property
    def grid_column_count(self) -> int:
        """The number columns before the model's."""
        return self.value_count + len(self.features) + self.widths.calendar

    def key(self) -> bytes:
        return msgspec.msgpack.encode(self)


def recipe_for(key: bytes) -> Recipe:
    return _cached_recipe(key) if len(key) <= _CACHED_KEY_BYTES else _cached_recipe.__wrapped__(key)


@lru_cache(maxsize=256)
def _cached_recipe(key: bytes) -> Recipe:
    return msgspec.msgpack.decode(key, type=Recipe)
