"""What the worker keeps for a request from its arrival to its answer."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import msgspec

from evenstep.batching.tier import QueueEntry
from evenstep.ipc.channel import Channel
from evenstep.ipc.messages import Submit
from evenstep.plan.recipe import Recipe
from evenstep.runtime.batch_slice import BatchSlice
from evenstep.runtime.running_batch import BatchReport


class PendingRequest(msgspec.Struct, eq=False, gc=False):
    """A `Submit` that has not been answered. Its slices point back to it, until they are taken or dropped."""

    submit: Submit
    channel: Channel
    unanswered: dict[int, "PendingRequest | DecodeTask"]
    """All of its front end's, by number."""
    recipe: Recipe
    entry: "QueueEntry[QueueItem]"
    slices_left: int
    segment: Any
    """Held so that it stays mapped and pinned while the GPU may still copy to it."""
    payload: bytearray
    """The output buffer, unless that lies in the segment."""
    started_s: float = 0.0
    batch_size: int = 0
    device: str = ""

    @property
    def number(self) -> int:
        return self.submit.number

    @property
    def is_awaited(self) -> bool:
        return self.submit.number in self.unanswered

    def mark_answered(self) -> bool:
        """False if it was cancelled or already answered, so that no answer must be sent."""
        return self.unanswered.pop(self.submit.number, None) is not None


@dataclass(slots=True, eq=False)
class DecodeTask:
    """Decoding a request's body on the device. It waits in the queue as a batch does, and runs alone."""

    number: int
    pipeline: str
    entry: "QueueEntry[QueueItem]"
    run: Callable[[], BatchReport]


QueueItem = BatchSlice | DecodeTask
