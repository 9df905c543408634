"""A front end's connection to the worker. Every call ends with the worker's answer or with an error."""

import asyncio
import weakref
from collections.abc import Callable
from itertools import count

from evenstep.errors import ModelError, UnavailableError, error_from
from evenstep.frontend.segments import Segment
from evenstep.ipc.channel import Channel
from evenstep.ipc.messages import Attach, Cancel, Decoded, Detach, Done, Failed, Message, Ready
from evenstep.metrics.shared import FIRST_FRONT_END_ROW, SharedMetrics
from evenstep.plan.settings import MAX_FRONT_ENDS

WORKER_LOST = "the worker was lost and is being replaced; retry shortly"


class WorkerLink:
    def __init__(self, metrics: SharedMetrics, row: int) -> None:
        self.worker: Ready | None = None
        self._metrics, self._loop = metrics, asyncio.get_running_loop()
        self._numbers = count(row, FIRST_FRONT_END_ROW + MAX_FRONT_ENDS)  # no two front ends share one
        self._channel: Channel | None = None
        self._waiters: dict[int, Callable[[Message], object]] = {}
        self._attached: set[int] = set()

    def connect(self, descriptor: int) -> None:
        if self._channel:
            self._channel.close()
        self._channel = Channel(descriptor, self._receive, self._lose_worker)

    def require_worker(self) -> Ready:
        if self.worker is None:
            raise UnavailableError("the worker is starting; retry shortly")
        return self.worker

    def new_number(self) -> int:
        return next(self._numbers)

    def send(self, number: int, message: Message, on_answer: Callable[[Message], object]) -> None:
        """A caller that stops waiting must `cancel`."""
        self.require_worker()
        self._waiters[number] = on_answer
        self._post(message)

    async def call(self, number: int, message: Message, segment: Segment | None = None) -> Message:
        self.require_worker()
        if segment and segment.number not in self._attached:
            self._attach(segment)
        answer: asyncio.Future[Message] = self._loop.create_future()
        self.send(number, message, lambda reply: None if answer.cancelled() else answer.set_result(reply))
        reply = await answer
        if isinstance(reply, Failed):
            raise error_from(reply.status, {"detail": reply.detail})
        return reply

    def cancel(self, number: int) -> None:
        self._waiters.pop(number, None)
        self._post(Cancel(number))

    def _attach(self, segment: Segment) -> None:
        assert self._channel is not None
        self._attached.add(segment.number)
        self._channel.send([Attach(segment.number, segment.bytes.size)], segment.descriptor)
        # The last holder may be a thread that is still packing or encoding for a client who has left.
        weakref.finalize(segment, self._loop.call_soon_threadsafe, self._detach, segment.number).atexit = False

    def _detach(self, number: int) -> None:
        if number in self._attached:
            self._attached.remove(number)
            self._post(Detach(number))

    def _post(self, message: Message) -> None:
        if self._channel:
            self._channel.send([message])

    def _receive(self, messages: list[Message]) -> None:
        for message in messages:
            if isinstance(message, (Done, Decoded, Failed)):
                self._settle(message.number, message)
            elif isinstance(message, Ready):
                self.worker = message

    def _settle(self, number: int, reply: Message) -> None:
        if on_answer := self._waiters.pop(number, None):
            on_answer(reply)

    def _lose_worker(self) -> None:
        self.worker = self._channel = None
        self._attached.clear()
        alone = self._metrics.of_worker("running_alone")
        for number in list(self._waiters):
            if number == alone:  # the likely cause, which a retry would only repeat
                failure = ModelError.status, "the worker died or hung while running this request alone"
            else:
                failure = UnavailableError.status, WORKER_LOST
            self._settle(number, Failed(number, *failure))
