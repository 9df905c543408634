"""What a back end must provide, and the codes that its kernels switch on."""

from enum import IntEnum
from types import ModuleType
from typing import TYPE_CHECKING, Protocol

from evenstep.core.arrays import Array
from evenstep.core.batch import Batch
from evenstep.core.reasons import Reason

if TYPE_CHECKING:
    from evenstep.kernels.gpu_memory import GpuMemory

DEVICE_PATTERN = r"^(auto|cpu|cuda(:\d+)?)$"

Agg = IntEnum("Agg", "MEAN SUM MIN MAX FIRST LAST MEDIAN COUNT INCREASE TIME_MEAN CIRCULAR_MEAN")
Fill = IntEnum("Fill", "LINEAR FFILL ZERO NONE HOLD HOLD_BETWEEN SHARE_RISE ARC")
"""The last three are what `fill=linear` means for some aggs: see `ops`."""
Scaling = IntEnum("Scaling", "ZSCORE MINMAX")
Pointwise = IntEnum("Pointwise", "DIFF LAG LOG1P SCALE")
Rolling = IntEnum("Rolling", "MEAN STD MIN MAX")
Measure = IntEnum("Measure", "SMOOTH SEASONAL LAST MATCHED SHAPE JUMP SHIFT DRIFT NOISE RUN VALUE", start=0)
"""What the detector measures at each cell. The first four are the errors of its predictions."""
Found = IntEnum("Found", "READING DISTANCE CHANGE SHORT_MEAN MEAN ROUGHNESS", start=0)
"""What it keeps about the window that ends at each cell. CHANGE predicts the step to the next cell."""


class Trait(IntEnum):
    """A bit of the first code that describes a forecast."""

    REPEATED = 1
    CONSTANT = 2
    INTERMITTENT = 4
    RISING = 8
    FALLING = 16
    ADDITIVE = 32
    MULTIPLICATIVE = 64


CODES = (Trait, Agg, Fill, Scaling, Pointwise, Rolling, Measure, Found, Reason)


class Device(Protocol):
    """A back end that runs kernels by name, in order. Their arguments are its arrays, ints, floats and bools."""

    name: str
    xp: ModuleType
    """NumPy or CuPy."""

    @property
    def memory(self) -> "GpuMemory | None": ...

    def over_tiles(self, kernel: str, batch: Batch, *arguments: Array) -> None: ...

    def over_series(self, kernel: str, batch: Batch, *arguments: Array) -> None: ...
