"""A cache for what is worked out once for each series, and then needed at its every reading."""

from collections.abc import Callable, Hashable, Sequence
from time import monotonic
from typing import Any, Generic, TypeVar

from evenstep.core.budget import checkpoint

Key = TypeVar("Key", bound=Hashable)
Value = TypeVar("Value")

_ENTRY_BYTES = 250  # the objects' headers, and a place in the dictionary
_SHORTEST_LIFE_S = 600


class BoundedCache(Generic[Key, Value]):
    """A function's results, up to so many bytes. Threads may share one. The function never returns None.

    Series come round in turn, so evicting the least recently used would miss every time once they do not all fit.
    A full cache takes nothing new instead, and starts again every ten minutes to be rid of series that have ended.
    """

    def __init__(self, function: Callable[[Key], Value], size_of: Callable[[Key, Value], int], max_bytes: int) -> None:
        self._function = function
        self._size_of = size_of
        self._max_bytes = max_bytes
        self._values: dict[Key, Value] = {}
        self._bytes = 0
        self._began_s = monotonic()

    def __len__(self) -> int:
        return len(self._values)

    def get(self, key: Key) -> Value:
        value = self._values.get(key)
        return self._compute(key) if value is None else value

    def get_all(self, keys: Sequence[Key]) -> list[Value]:
        values: list[Any] = list(map(self._values.get, keys))
        if None in values:
            return [self.get(key) if value is None else value for key, value in zip(keys, values, strict=True)]
        return values

    def _compute(self, key: Key) -> Value:
        checkpoint()
        value = self._function(key)
        if self._bytes >= self._max_bytes and monotonic() - self._began_s > _SHORTEST_LIFE_S:
            self._values = {}
            self._bytes = 0
            self._began_s = monotonic()
        if self._bytes < self._max_bytes:
            self._values[key] = value
            self._bytes += _ENTRY_BYTES + self._size_of(key, value)
        return value
