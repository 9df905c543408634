"""One front end's connection to the worker: its segments, and its requests until they are answered."""

import weakref
from collections import deque
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from evenstep.batching.batcher import QueueEntry, Slice
from evenstep.errors import QueueFullError
from evenstep.ipc.channel import Channel
from evenstep.ipc.messages import (
    Attach,
    Cancel,
    Decode,
    Decoded,
    Detach,
    Failed,
    Message,
    Ready,
    Submit,
    lay_out_slices,
)
from evenstep.ipc.shared_memory import SharedMemory
from evenstep.plan.recipe import recipe_for
from evenstep.runtime.batch_slice import BatchReport, BatchSlice
from evenstep.runtime.engine import Engine
from evenstep.worker.scheduler import DecodeTask, Item, Request, Scheduler

if TYPE_CHECKING:
    from evenstep.runtime.cudf_readings import ResidentReadings
    from evenstep.worker.cudf_parquet import GpuParquet

_FILLS_A_BATCH = 2**62


class _Segment:
    def __init__(self, memory: SharedMemory, engine: Engine) -> None:
        self.bytes, gpu = memory.bytes, engine.gpu
        self.pinned = gpu is not None and gpu.pin(self.bytes)
        if gpu and self.pinned:
            weakref.finalize(self, gpu.unpin, self.bytes)


class FrontEndConnection:
    def __init__(
        self, descriptor: int, engine: Engine, parquet: "GpuParquet | None", scheduler: Scheduler, ready: Ready
    ) -> None:
        self._engine, self._parquet, self._scheduler = engine, parquet, scheduler
        self._segments: dict[int, _Segment] = {}
        self._pending: dict[int, Request | DecodeTask] = {}
        self._resident: dict[int, ResidentReadings] = {}
        self._channel = Channel(descriptor, self._receive, self._drop_all, scheduler.poller)
        self._channel.send([ready])

    def _receive(self, messages: list[Message]) -> None:
        refusals: list[Message] = []
        for message in messages:
            if isinstance(message, (Submit, Decode)):
                waiting = self._request(message) if isinstance(message, Submit) else self._chore(message)
                self._pending[message.number] = waiting
                if not self._scheduler.offer(waiting.entry):
                    self._drop(message.number)
                    refusals.append(Failed(message.number, QueueFullError.status, "the queue is full; retry shortly"))
            elif isinstance(message, Cancel):
                self._drop(message.number)
            elif isinstance(message, Attach):
                memory = SharedMemory(message.size, self._channel.descriptors.popleft())
                self._segments[message.segment] = _Segment(memory, self._engine)
            elif isinstance(message, Detach):
                del self._segments[message.segment]
        if refusals:
            self._channel.send(refusals)

    def _request(self, submit: Submit) -> Request:
        recipe, resident = recipe_for(submit.key), self._resident.pop(submit.number, None)
        widths, segment = recipe.widths, self._segments.get(submit.segment)
        key = submit.number if resident else submit.key  # readings on the GPU cannot be staged with others
        entry: QueueEntry[Item] = QueueEntry(key, deque(), 0, submit.low, submit.requests)
        request = Request(submit, self._channel, self._pending, recipe, entry, len(submit.slices), segment)

        batches, frames = lay_out_slices([shape for shape, _ in submit.slices], widths)
        request.reply, entry.bytes = bytearray(0 if segment else frames[-1].stop), batches[-1].stop + frames[-1].stop
        source = segment.bytes if segment else np.frombuffer(submit.payload, np.uint8)
        target = source[batches[-1].stop :] if segment else np.frombuffer(request.reply, np.uint8)
        series = slice(0, 0)
        for (shape, cells), batch, frame in zip(submit.slices, batches, frames, strict=True):
            series = slice(series.stop, series.stop + shape.series)
            work = BatchSlice(
                shape, widths, source[batch], target[frame], segment is not None and segment.pinned, request
            )
            work.resident = resident.of(series) if resident else None
            entry.slices.append(Slice(shape.series, cells, work))
        return request

    def _chore(self, decode: Decode) -> DecodeTask:
        entry: QueueEntry[Item] = QueueEntry(decode.number, deque(), decode.size, decode.low)
        chore = DecodeTask(
            decode.number, decode.pipeline, entry, partial(self._decode, decode, self._segments[decode.segment])
        )
        entry.slices.append(Slice(1, _FILLS_A_BATCH, chore))
        return chore

    def _decode(self, decode: Decode, segment: _Segment) -> BatchReport:
        assert self._parquet is not None
        readings, report = self._parquet.decode(segment.bytes[: decode.size], decode)
        with self._scheduler.turn:  # a cancellation must find the request either pending or resident
            if self._pending.pop(decode.number, None):
                if readings:
                    self._resident[decode.number] = readings
                self._channel.send([Decoded.of(decode.number, readings.summary if readings else None)])
        return report

    def _drop(self, number: int) -> None:
        self._resident.pop(number, None)
        if request := self._pending.pop(number, None):
            self._scheduler.cancel(request.entry)

    def _drop_all(self) -> None:
        for number in [*self._pending, *self._resident]:
            self._drop(number)
        self._segments.clear()
