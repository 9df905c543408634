"""What a device gives back for a batch."""

from dataclasses import dataclass, field
from typing import Protocol

from evenstep.core.batch import BatchShape


@dataclass(slots=True)
class BatchReport:
    """The measurements of one finished batch."""

    device: str
    shape: BatchShape
    stage_seconds: dict[str, float]
    empty_cells: int = 0
    transfer_bytes: dict[str, int] = field(default_factory=dict)
    peak_gpu_bytes: int = 0


class RunningBatch(Protocol):
    """A batch that has been launched."""

    def done(self) -> bool:
        """Whether `finish` would return, or raise, at once."""

    def finish(self) -> BatchReport:
        """Wait until every slice's output is written."""
