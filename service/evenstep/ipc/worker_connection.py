"""A front end's or the stream process's connection to one worker process."""

import asyncio
import weakref
from collections.abc import Callable, Iterator
from functools import partial
from itertools import count
from typing import Any, Protocol

from evenstep.errors import EvenstepError, ModelError, UnavailableError
from evenstep.ipc.channel import Channel
from evenstep.ipc.messages import (
    Answer,
    Attach,
    Cancel,
    Connect,
    DecodeParquet,
    Detach,
    Done,
    Failed,
    Message,
    ParquetDecoded,
    Ready,
    Submit,
)
from evenstep.ipc.shared_memory import Segment
from evenstep.plan.settings import MAX_FRONT_ENDS


def call_numbers(metrics_row: int) -> Iterator[int]:
    """No two processes share a number."""
    return count(metrics_row, 2 * MAX_FRONT_ENDS)


class MetricsRows(Protocol):
    """The metrics that all processes share."""

    def of_row(self, name: str, row: int) -> float: ...


class WorkerConnection:
    """Sends calls and routes their answers. Every call is answered, with `Failed` if the worker is lost."""

    def __init__(self, descriptor: int, connect: Connect, numbers: Iterator[int], metrics: MetricsRows) -> None:
        self.ready: Ready | None = connect.worker
        """What the worker said of itself. None once it is lost."""
        self.new_number = numbers.__next__
        self.status = partial(metrics.of_row, row=connect.metrics_row)
        """Reads one of this worker's own metrics."""
        self._loop = asyncio.get_running_loop()
        self._waiters: dict[int, Callable[[Answer], object]] = {}
        self._attached: dict[int, weakref.finalize[Any, Segment]] = {}
        """By segment, what detaches it once it is freed."""
        self._channel = Channel(descriptor, self._receive, self._on_close)

    def send(self, call: Submit | DecodeParquet, on_answer: Callable[[Answer], object]) -> None:
        """A caller that stops waiting must `cancel`."""
        if self.ready is None:
            on_answer(Failed.of(call.number, worker_lost()))
            return
        self._waiters[call.number] = on_answer
        self._channel.send([call])

    async def call(self, call: Submit | DecodeParquet, segment: Segment | None = None) -> Done | ParquetDecoded:
        if segment and self.ready and segment.number not in self._attached:
            self._attach(segment)
        waiter: asyncio.Future[Answer] = self._loop.create_future()
        self.send(call, lambda answer: None if waiter.cancelled() else waiter.set_result(answer))
        answer = await waiter
        if isinstance(answer, Failed):
            raise answer.error()
        return answer

    def cancel(self, number: int) -> None:
        self._waiters.pop(number, None)
        self._channel.send([Cancel(number)])

    def close(self) -> None:
        self._channel.close()

    def _attach(self, segment: Segment) -> None:
        self._channel.send([Attach(segment.number)], segment.descriptor)
        # The last holder may be a thread that is still packing or encoding for a client who has left.
        finalizer = weakref.finalize(segment, self._loop.call_soon_threadsafe, self._detach, segment.number)
        finalizer.atexit = False
        self._attached[segment.number] = finalizer

    def _detach(self, number: int) -> None:
        del self._attached[number]
        self._channel.send([Detach(number)])

    def _receive(self, messages: list[Message]) -> None:
        for message in messages:
            if isinstance(message, (Done, ParquetDecoded, Failed)):
                self._answer(message)

    def _answer(self, answer: Answer) -> None:
        if on_answer := self._waiters.pop(answer.number, None):
            on_answer(answer)

    def _on_close(self) -> None:
        self.ready = None
        for finalizer in self._attached.values():  # a segment that is reused would keep this connection for ever
            finalizer.detach()
        ran_alone = self.status("running_alone")
        for number in list(self._waiters):
            error = worker_lost()
            if number == ran_alone:  # the likely cause, which a retry would only repeat
                error = ModelError("the worker died or hung while running this request alone", code="worker_crashed")
            self._answer(Failed.of(number, error))


def worker_lost() -> EvenstepError:
    return UnavailableError("the worker was lost and is being replaced; retry shortly", code="worker_lost")
