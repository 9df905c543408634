"""How large a batch may be before it is tried: from `--vram-limit`, and from what has lately run out of memory."""

import math
from collections.abc import Sequence
from time import monotonic

from evenstep.plan.recipe import Recipe
from evenstep.runtime.batch_slice import BatchSlice
from evenstep.runtime.engine import Engine

# Another process may have caused the shortage, so a lowered budget does not last for ever.
_LOWERED_FOR_S = 300.0
_LOWERED_TO = 0.6  # of the batch that failed, which leaves room for the larger of two uneven halves


class MemoryBudget:
    """The most bytes that a batch may need, for each version of a pipeline on each device."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._lowered: dict[tuple[str, str, str], tuple[float, float]] = {}
        """The bytes, and until when."""

    def allows(self, recipe: Recipe, slices: Sequence[BatchSlice], device: str) -> bool:
        key = recipe.pipeline, recipe.version, device
        most_bytes, until_s = self._lowered.get(key, (math.inf, math.inf))
        if until_s < monotonic():
            del self._lowered[key]
            most_bytes = math.inf
        if device == "cuda" and self._engine.gpu:
            most_bytes = min(most_bytes, self._engine.gpu.memory.room / 2)  # two batches overlap
        return most_bytes == math.inf or self._engine.bytes_needed(recipe, slices, device) <= most_bytes

    def lower(self, recipe: Recipe, failed: Sequence[BatchSlice], device: str) -> None:
        most_bytes = _LOWERED_TO * self._engine.bytes_needed(recipe, failed, device)
        self._lowered[recipe.pipeline, recipe.version, device] = most_bytes, monotonic() + _LOWERED_FOR_S
