"""One front end's connection to the worker: its segments, and its requests until they are answered."""

import weakref
from collections import deque
from collections.abc import Callable
from functools import partial

import numpy as np

from evenstep.batching.batcher import tier_for
from evenstep.batching.tier import QueuedSlice, QueueEntry
from evenstep.core.arrays import Array
from evenstep.errors import EvenstepError, InvalidInputError, QueueFullError
from evenstep.ipc.channel import Channel
from evenstep.ipc.messages import Attach, Cancel, DecodeParquet, Detach, Failed, Message, ParquetDecoded, Submit
from evenstep.ipc.shared_memory import SharedMemory
from evenstep.plan.recipe import recipe_for
from evenstep.runtime.batch_slice import Slicer, batch_slices
from evenstep.runtime.engine import Engine
from evenstep.runtime.running_batch import BatchReport
from evenstep.worker.pending import DecodeTask, PendingRequest, QueueItem
from evenstep.worker.scheduler import Scheduler

Decoder = Callable[[Array, DecodeParquet], tuple[ParquetDecoded, Slicer, BatchReport]]
"""From a body: the answer, how to make the slices of the `Submit` that follows, and what decoding took."""

_FILLS_A_BATCH = 2**62


class _Segment:
    def __init__(self, memory: SharedMemory, engine: Engine) -> None:
        memory.fault_in()
        self.bytes = memory.bytes
        self.pinned = engine.gpu is not None and engine.gpu.pin(self.bytes)
        if engine.gpu and self.pinned:
            weakref.finalize(self, engine.gpu.unpin, self.bytes)


class FrontEndConnection:
    """Turns one front end's messages into queue entries. If that front end dies, its work is dropped."""

    def __init__(
        self,
        descriptor: int,
        engine: Engine,
        decoder: Decoder | None,
        scheduler: Scheduler,
        on_close: Callable[[], None],
    ) -> None:
        self._engine = engine
        self._decoder = decoder
        self._scheduler = scheduler
        self._on_close = on_close
        self._segments: dict[int, _Segment] = {}
        self._unanswered: dict[int, PendingRequest | DecodeTask] = {}
        self._slicers: dict[int, Slicer] = {}
        """By number, what finished decode tasks have left."""
        self._channel = Channel(descriptor, self._receive, self._drop_all, scheduler.poller)

    def _receive(self, messages: list[Message]) -> None:
        refusals: list[Message] = []
        for message in messages:
            if isinstance(message, (Submit, DecodeParquet)):
                try:
                    self._enqueue(self._request(message) if isinstance(message, Submit) else self._decode_task(message))
                except EvenstepError as error:
                    self._drop(message.number)
                    refusals.append(Failed.of(message.number, error))
            elif isinstance(message, Cancel):
                self._drop(message.number)
            elif isinstance(message, Attach):
                memory = SharedMemory(self._channel.descriptors.popleft())
                self._segments[message.segment] = _Segment(memory, self._engine)
            elif isinstance(message, Detach):
                del self._segments[message.segment]
        if refusals:
            self._channel.send(refusals)

    def _enqueue(self, pending: PendingRequest | DecodeTask) -> None:
        self._unanswered[pending.number] = pending
        entry = pending.entry
        longest_s = self._scheduler.policy.max_request_s
        if entry.seconds > longest_s:
            raise InvalidInputError(
                f"the request would take about {entry.seconds:,.0f} s of this service's CPUs, over the limit of "
                f"{longest_s:,.0f} s, which is twice --timeout-ms; send fewer series, columns or cells at a time",
                code="too_much_work",
            )
        if not self._scheduler.offer(entry):
            raise QueueFullError("the queue is full; retry shortly")

    def _request(self, submit: Submit) -> PendingRequest:
        packing = submit.packing
        slicer = self._slicers.pop(submit.number, batch_slices)
        segment = self._segments.get(submit.segment)
        payload = bytearray(0 if segment else packing.output_bytes)
        if segment:
            slices = slicer(packing, segment.bytes, segment.bytes[packing.input_bytes :], segment.pinned)
        else:
            slices = slicer(packing, np.frombuffer(submit.payload, np.uint8), np.frombuffer(payload, np.uint8), False)

        recipe = recipe_for(packing.key)
        expected = [self._engine.expected_seconds(recipe, each) for each in slices]
        seconds = [each or 0.0 for each in expected]
        entry: QueueEntry[QueueItem] = QueueEntry(
            key=submit.number if slices[0].only_device else packing.key,
            slices=deque(),
            bytes=packing.input_bytes + packing.output_bytes,
            low=submit.low,
            requests=submit.requests,
            pipeline=recipe.pipeline,
            tier=recipe.pipeline if None in expected else tier_for(max(seconds) / submit.requests),
            seconds=sum(seconds),
        )
        request = PendingRequest(submit, self._channel, self._unanswered, recipe, entry, len(slices), segment, payload)
        for each, cost, slice_s in zip(slices, packing.costs, seconds, strict=True):
            each.request = request
            entry.slices.append(QueuedSlice(each.shape.series, cost, each, slice_s))
        return request

    def _decode_task(self, message: DecodeParquet) -> DecodeTask:
        entry: QueueEntry[QueueItem] = QueueEntry(message.number, deque(), message.size, message.low)
        run = partial(self._decode, message, self._segments[message.segment])
        task = DecodeTask(message.number, message.pipeline, entry, run)
        entry.slices.append(QueuedSlice(1, _FILLS_A_BATCH, task))
        return task

    def _decode(self, message: DecodeParquet, segment: _Segment) -> BatchReport:
        assert self._decoder is not None
        answer, slicer, report = self._decoder(segment.bytes[: message.size], message)
        with self._scheduler.lock:  # a cancellation must find either the task or its slicer
            if self._unanswered.pop(message.number, None):
                self._slicers[message.number] = slicer
                self._channel.send([answer])
        return report

    def _drop(self, number: int) -> None:
        self._slicers.pop(number, None)
        if pending := self._unanswered.pop(number, None):
            self._scheduler.cancel(pending.entry)

    def _drop_all(self) -> None:
        for number in [*self._unanswered, *self._slicers]:
            self._drop(number)
        self._segments.clear()
        self._on_close()
