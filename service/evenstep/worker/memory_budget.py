"""How large a batch may be before it is tried: from `--vram-limit`, and from what has lately run out of memory."""

import math
from collections.abc import Sequence
from time import monotonic

from evenstep.plan.recipe import Recipe
from evenstep.runtime.batch_slice import BatchSlice
from evenstep.runtime.engine import Engine

# Another process may have caused the shortage, so a lowered budget does not last for ever.
_LOWERED_FOR_S = 300.0


class MemoryBudget:
    def __init__(self) -> None:
        self._lowered: dict[tuple[str, str], tuple[float, float]] = {}

    def allows(self, engine: Engine, recipe: Recipe, works: Sequence[BatchSlice], device: str) -> bool:
        ceiling, until_s = self._lowered.get((recipe.pipeline, device), (math.inf, math.inf))
        if until_s < monotonic():
            del self._lowered[recipe.pipeline, device]
            ceiling = math.inf
        if device == "cuda" and engine.gpu:
            ceiling = min(ceiling, engine.gpu.memory.room / 2)  # two batches overlap
        return ceiling == math.inf or engine.bytes_needed(recipe, works, device) <= ceiling

    def lower(self, engine: Engine, recipe: Recipe, failed: Sequence[BatchSlice], device: str) -> None:
        ceiling = 0.6 * engine.bytes_needed(recipe, failed, device)  # room for an uneven half
        self._lowered[recipe.pipeline, device] = ceiling, monotonic() + _LOWERED_FOR_S
