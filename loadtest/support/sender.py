"""One process of the load generator; `traffic.py` starts it.

It shares cores with the service, so a request costs no task, future or header callback, and nothing heavy is imported.
Times are seconds since a start that all senders share.
"""

import asyncio
import gc
import math
import random
import resource
import signal
import sys
from array import array
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import cycle, islice
from multiprocessing.connection import Connection
from time import monotonic, process_time

import httptools
import uvloop

UNANSWERED, UNSENT = 0, -1
"""In place of a status."""
_SHORTEST_SLEEP_S = 200e-6
_LAST_CALL_S = 0.5
_RECONNECT_S, _CONNECT_TIMEOUT_S = 0.05, 30


@dataclass(frozen=True)
class Load:
    port: int
    request: bytes | Sequence[bytes]
    """Several are sent in turn."""
    seconds: float
    connections: int
    rate: float | None = None
    """Poisson arrivals a second, whatever the replies do. None sends each request on the last one's reply."""
    host: str = "127.0.0.1"
    tls: bool = False
    patience_s: float = 30
    """How long after the end a reply is still awaited."""
    samples: int = 0
    """Replies to keep, spread over the run."""


@dataclass
class Record:
    due_s: array = field(default_factory=lambda: array("d"))
    finished_s: array = field(default_factory=lambda: array("d"))
    status: array = field(default_factory=lambda: array("h"))
    late_s: array = field(default_factory=lambda: array("d"))
    """How long after each arrival this process got to it."""
    starved: int = 0
    """Arrivals that found every connection in use."""
    samples: list[tuple[int, bytes]] = field(default_factory=list)
    """A request's place in the pool, and its whole reply."""
    cpu_s: float = 0
    elapsed_s: float = 0


class _Line(asyncio.Protocol):
    """A connection, with at most one request on it."""

    __slots__ = ("_parser", "_sender", "due_s", "kept", "number", "transport")

    def __init__(self, sender: "_Sender") -> None:
        self._sender, self._parser = sender, httptools.HttpResponseParser(self)
        self.due_s: float | None = None
        self.kept: list[bytes] | None = None

    def connection_made(self, transport: asyncio.Transport) -> None:
        self.transport = transport
        transport.set_write_buffer_limits(0)  # or uvloop holds the write until the end of its turn
        self._sender.lines.add(self)
        self._sender.use(self, monotonic() - self._sender.start)

    def data_received(self, data: bytes) -> None:
        if self.kept is not None:
            self.kept.append(data)
        try:
            self._parser.feed_data(data)
        except httptools.HttpParserError:
            self.transport.abort()

    def on_message_complete(self) -> None:
        now = self._sender.finish(self, self._parser.get_status_code())
        if self._parser.should_keep_alive():
            self._sender.use(self, now)
        else:
            self.transport.close()

    def connection_lost(self, _: Exception | None) -> None:
        self._sender.replace(self)


class _Sender:
    def __init__(self, load: Load, seed: int) -> None:
        self.start, self.lines = math.inf, set[_Line]()
        self._load, self._record, self._loop = load, Record(), asyncio.get_running_loop()
        pool, chance = [load.request] if isinstance(load.request, bytes) else load.request, random.Random(seed)
        self._requests = islice(cycle(enumerate(pool)), chance.randrange(len(pool)), None)
        # Given how many there are, Poisson arrivals are uniform. Fixing the number keeps a short run at its rate.
        times = sorted(load.seconds * chance.random() for _ in range(round((load.rate or 0) * load.seconds)))
        self._arrivals = array("d", [*times, math.inf])
        self._arrived = self._taken = self._in_flight = 0
        self._next_sample_s = 0.0 if load.samples else math.inf
        self._idle: deque[_Line] = deque()
        self._reconnecting: set[asyncio.Task[None]] = set()
        self._over = asyncio.Event()

    async def connect(self) -> None:
        connecting = self._loop.create_connection(
            lambda: _Line(self), self._load.host, self._load.port, ssl=self._load.tls or None
        )
        await asyncio.wait_for(connecting, _CONNECT_TIMEOUT_S)

    async def run(self, start: float) -> Record:
        # uvloop rounds its timers to a millisecond, which would bunch arrivals. The interval timer does not.
        self._loop.add_signal_handler(signal.SIGALRM, self._wake)
        await asyncio.sleep(start - monotonic())
        self.start, cpu_s, record = start, process_time(), self._record
        if self._load.rate:
            self._wake()
        else:
            for _ in range(len(self._idle)):
                self._send(self._idle.popleft(), monotonic() - start)
        await asyncio.sleep(start + self._load.seconds - monotonic())
        record.cpu_s, record.elapsed_s = process_time() - cpu_s, monotonic() - start
        while self._unfinished(now := monotonic() - start):
            await asyncio.sleep(0.005)

        self._over.set()
        signal.setitimer(signal.ITIMER_REAL, 0)
        for line in self.lines:
            self.finish(line, UNANSWERED)
            line.transport.abort()
        unsent = self._arrivals[self._taken : -1]
        record.due_s.extend(unsent)
        record.finished_s.extend([now] * len(unsent))
        record.status.extend([UNSENT] * len(unsent))
        return record

    def _unfinished(self, now: float) -> bool:
        overtime_s, unsent = now - self._load.seconds, self._taken < len(self._arrivals) - 1
        if overtime_s < (_LAST_CALL_S if unsent else 0):  # a sleep may end a little early
            return True
        return self._in_flight > 0 and overtime_s < self._load.patience_s

    def _wake(self) -> None:
        self._admit()
        if (due_s := self._arrivals[self._arrived]) < math.inf and not self._over.is_set():
            signal.setitimer(signal.ITIMER_REAL, max(self.start + due_s - monotonic(), _SHORTEST_SLEEP_S))

    def _admit(self) -> None:
        """An arrival with no free connection waits for one, and its clock runs meanwhile."""
        arrivals, record = self._arrivals, self._record
        while (late_s := monotonic() - self.start - arrivals[self._arrived]) >= 0:
            record.late_s.append(late_s)
            self._arrived += 1
            if self._idle:
                self._send(self._idle.popleft(), arrivals[self._taken])
                self._taken += 1
            else:
                record.starved += 1

    def use(self, line: _Line, now: float) -> None:
        """Give a free connection its next request, or else let it wait for one."""
        if not self._load.rate:
            if 0 <= now < self._load.seconds:
                self._send(line, now)
            else:
                self._idle.append(line)
        elif self._taken == self._arrived:
            self._idle.append(line)
        elif now < self._load.seconds + _LAST_CALL_S:
            self._send(line, self._arrivals[self._taken])
            self._taken += 1
        if now >= self._arrivals[self._arrived]:  # the timer cannot cut into a long run of replies
            self._admit()

    def _send(self, line: _Line, due_s: float) -> None:
        line.due_s = due_s
        line.number, request = next(self._requests)
        if self._next_sample_s <= due_s:
            line.kept, self._next_sample_s = [], self._next_sample_s + self._load.seconds / self._load.samples
        self._in_flight += 1
        if not line.transport.is_closing():  # else it is about to be counted as lost
            line.transport.write(request)

    def finish(self, line: _Line, status: int) -> float:
        now, record = monotonic() - self.start, self._record
        if line.due_s is not None:
            record.due_s.append(line.due_s)
            record.finished_s.append(now)
            record.status.append(status)
            if line.kept and status == 200:
                record.samples.append((line.number, b"".join(line.kept)))
            line.due_s = line.kept = None
            self._in_flight -= 1
        return now

    def replace(self, line: _Line) -> None:
        if not self._over.is_set():
            self.finish(line, UNANSWERED)
            self.lines.remove(line)
            if line in self._idle:
                self._idle.remove(line)
            self._reconnecting.add(task := self._loop.create_task(self._reconnect()))
            task.add_done_callback(self._reconnecting.remove)

    async def _reconnect(self) -> None:
        while not self._over.is_set():
            try:
                return await self.connect()
            except OSError:
                await asyncio.sleep(_RECONNECT_S)
        return None


async def _obey(parent: Connection) -> None:
    load, seed = parent.recv()
    sender = _Sender(load, seed)
    try:
        for _ in range(load.connections):
            await sender.connect()
    except OSError as error:
        return parent.send(error)
    parent.send(None)
    return parent.send(await sender.run(parent.recv()))


def allow_many_connections() -> None:
    """In this process and those that it starts."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, 2**16)), hard))


def main() -> None:
    gc.disable()
    allow_many_connections()
    uvloop.run(_obey(Connection(int(sys.argv[1]))))
