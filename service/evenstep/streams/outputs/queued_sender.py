"""An output that sends everything, in order, from a bounded queue."""

from abc import abstractmethod
from collections import deque
from collections.abc import AsyncIterator
from time import monotonic
from typing import ClassVar, Generic, NamedTuple, TypeVar

from evenstep.streams.outputs.metrics import Meter
from evenstep.streams.outputs.sender import LONGEST_QUEUED_S, DeliveryError, Sender

Part = TypeVar("Part")

MAX_QUEUE_BYTES = 64 * 2**20


class Body(NamedTuple):
    """A request's body, and how many items it holds."""

    content: bytes
    items: int


class _Entry(NamedTuple, Generic[Part]):
    part: Part
    items: int
    size: int
    queued_s: float


class QueuedSender(Sender, Generic[Part]):
    """A part is what one append gave. It is encoded when its turn comes. A full queue drops its oldest parts."""

    batch_size: ClassVar[int]

    def __init__(self, url: str, headers: dict[str, str], meter: Meter) -> None:
        super().__init__(url, headers, meter)
        self._entries: deque[_Entry[Part]] = deque()
        self._bytes = 0
        self._items = 0
        # The parts that have left the queue, and are being sent.
        self._bodies: AsyncIterator[Body] | None = None
        self._body: Body | None = None
        self._unsent_items = 0
        self._expires_s = 0.0

    @abstractmethod
    def encode(self, parts: list[Part]) -> AsyncIterator[Body]:
        """Bodies of up to `batch_size` items."""

    def put(self, part: Part, items: int, size: int) -> None:
        while self._entries and self._bytes + size > MAX_QUEUE_BYTES:
            self.meter.count("dropped", self._pop().items)
        self._entries.append(_Entry(part, items, size, monotonic()))
        self._bytes += size
        self._items += items
        self._update_metrics()
        self.wake()

    async def send_next(self) -> bool:
        if self._bodies is None:
            if not self._entries:
                return False
            self._bodies = self.encode(self._take_parts())
        try:
            if monotonic() > self._expires_s:
                self._end_parts()
            elif body := self._body or await anext(self._bodies, None):
                self._body = body
                await self.post(body.content, body.items)
                self._body = None
                self._unsent_items -= body.items
            else:
                self._end_parts()
        except DeliveryError:
            raise
        except Exception:  # a part that cannot be encoded must not hold up the rest
            self._end_parts()
            raise
        finally:
            self._update_metrics()
        return True

    def _take_parts(self) -> list[Part]:
        taken = [self._pop()]
        self._unsent_items = taken[0].items
        while self._entries and self._unsent_items + self._entries[0].items <= self.batch_size:
            taken.append(self._pop())
            self._unsent_items += taken[-1].items
        self._expires_s = taken[-1].queued_s + LONGEST_QUEUED_S
        return [entry.part for entry in taken]

    def _end_parts(self) -> None:
        self.meter.count("dropped", self._unsent_items)
        self._unsent_items = 0
        self._bodies = None
        self._body = None

    def _pop(self) -> _Entry[Part]:
        entry = self._entries.popleft()
        self._bytes -= entry.size
        self._items -= entry.items
        return entry

    def _update_metrics(self) -> None:
        self.meter.set_queued(self._items + self._unsent_items)
