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
from multiprocessing.connection import Connection as Pipe
from time import monotonic, process_time

import httptools
import uvloop

# These two stand in place of an HTTP status.
UNANSWERED = 0
UNSENT = -1
_MIN_SLEEP_S = 200e-6
_SEND_GRACE_S = 0.5  # after the run, how long a queued request may still be sent
_RECONNECT_S = 0.05
_CONNECT_TIMEOUT_S = 30


@dataclass(frozen=True)
class Load:
    """The requests to send, where to, at what rate and for how long."""

    port: int
    request: bytes | Sequence[bytes]
    """Several are sent in turn."""
    seconds: float
    connections: int
    rate: float | None = None
    """Poisson arrivals a second, whatever the replies do. None sends each request on the last one's reply."""
    host: str = "127.0.0.1"
    tls: bool = False
    reply_timeout_s: float = 30
    """How long after the end a reply is still awaited."""
    samples: int = 0
    """Replies to keep, spread over the run."""


@dataclass
class Record:
    """What one sender process saw, with an entry for each request."""

    due_s: array = field(default_factory=lambda: array("d"))
    finished_s: array = field(default_factory=lambda: array("d"))
    status: array = field(default_factory=lambda: array("h"))
    late_s: array = field(default_factory=lambda: array("d"))
    """How long after each arrival this process handled it."""
    starved: int = 0
    """Arrivals that found every connection in use."""
    samples: list[tuple[int, bytes]] = field(default_factory=list)
    """A request's place in the pool, and its whole reply."""
    cpu_s: float = 0
    elapsed_s: float = 0


class _Connection(asyncio.Protocol):
    """A connection, with at most one request on it."""

    __slots__ = ("_parser", "_sender", "due_s", "number", "sample_chunks", "transport")

    def __init__(self, sender: "_Sender") -> None:
        self._sender = sender
        self._parser = httptools.HttpResponseParser(self)
        self.due_s: float | None = None
        self.sample_chunks: list[bytes] | None = None

    def connection_made(self, transport: asyncio.Transport) -> None:
        self.transport = transport
        transport.set_write_buffer_limits(0)  # or uvloop holds the write until the end of the loop's iteration
        self._sender.connections.add(self)
        self._sender.assign(self, monotonic() - self._sender.start)

    def data_received(self, data: bytes) -> None:
        if self.sample_chunks is not None:
            self.sample_chunks.append(data)
        try:
            self._parser.feed_data(data)
        except httptools.HttpParserError:
            self.transport.abort()

    def on_message_complete(self) -> None:
        now = self._sender.finish(self, self._parser.get_status_code())
        if self._parser.should_keep_alive():
            self._sender.assign(self, now)
        else:
            self.transport.close()

    def connection_lost(self, _: Exception | None) -> None:
        self._sender.replace(self)


class _Sender:
    """The connections and the arrival schedule of one process."""

    def __init__(self, load: Load, seed: int) -> None:
        self.start = math.inf
        self.connections = set[_Connection]()
        self._load = load
        self._record = Record()
        self._loop = asyncio.get_running_loop()
        pool = [load.request] if isinstance(load.request, bytes) else load.request
        rng = random.Random(seed)
        self._requests = islice(cycle(enumerate(pool)), rng.randrange(len(pool)), None)
        # Given how many there are, Poisson arrivals are uniform. Fixing the number keeps a short run at its rate.
        times = sorted(load.seconds * rng.random() for _ in range(round((load.rate or 0) * load.seconds)))
        self._arrivals = array("d", [*times, math.inf])
        self._arrived = self._taken = self._in_flight = 0
        self._next_sample_s = 0.0 if load.samples else math.inf
        self._idle: deque[_Connection] = deque()
        self._reconnecting: set[asyncio.Task[None]] = set()
        self._finished = asyncio.Event()

    async def connect(self) -> None:
        connecting = self._loop.create_connection(
            lambda: _Connection(self), self._load.host, self._load.port, ssl=self._load.tls or None
        )
        await asyncio.wait_for(connecting, _CONNECT_TIMEOUT_S)

    async def run(self, start: float) -> Record:
        # uvloop rounds its timers to a millisecond, which would bunch arrivals. The interval timer does not.
        self._loop.add_signal_handler(signal.SIGALRM, self._wake)
        await asyncio.sleep(start - monotonic())
        self.start = start
        cpu_s = process_time()
        record = self._record
        if self._load.rate:
            self._wake()
        else:
            for _ in range(len(self._idle)):
                self._send(self._idle.popleft(), monotonic() - start)
        await asyncio.sleep(start + self._load.seconds - monotonic())
        record.cpu_s = process_time() - cpu_s
        record.elapsed_s = monotonic() - start
        while self._unfinished(now := monotonic() - start):
            await asyncio.sleep(0.005)

        self._finished.set()
        signal.setitimer(signal.ITIMER_REAL, 0)
        for connection in self.connections:
            self.finish(connection, UNANSWERED)
            connection.transport.abort()
        unsent = self._arrivals[self._taken : -1]
        record.due_s.extend(unsent)
        record.finished_s.extend([now] * len(unsent))
        record.status.extend([UNSENT] * len(unsent))
        return record

    def _unfinished(self, now: float) -> bool:
        overtime_s = now - self._load.seconds
        unsent = self._taken < len(self._arrivals) - 1
        if overtime_s < (_SEND_GRACE_S if unsent else 0):  # a sleep may end a little early
            return True
        return self._in_flight > 0 and overtime_s < self._load.reply_timeout_s

    def _wake(self) -> None:
        self._admit()
        if (due_s := self._arrivals[self._arrived]) < math.inf and not self._finished.is_set():
            signal.setitimer(signal.ITIMER_REAL, max(self.start + due_s - monotonic(), _MIN_SLEEP_S))

    def _admit(self) -> None:
        """An arrival with no free connection waits for one, and the wait counts toward its latency."""
        arrivals = self._arrivals
        record = self._record
        while (late_s := monotonic() - self.start - arrivals[self._arrived]) >= 0:
            record.late_s.append(late_s)
            self._arrived += 1
            if self._idle:
                self._send(self._idle.popleft(), arrivals[self._taken])
                self._taken += 1
            else:
                record.starved += 1

    def assign(self, connection: _Connection, now: float) -> None:
        """Give a free connection its next request, or else let it wait for one."""
        if not self._load.rate:
            if 0 <= now < self._load.seconds:
                self._send(connection, now)
            else:
                self._idle.append(connection)
        elif self._taken == self._arrived:
            self._idle.append(connection)
        elif now < self._load.seconds + _SEND_GRACE_S:
            self._send(connection, self._arrivals[self._taken])
            self._taken += 1
        if now >= self._arrivals[self._arrived]:  # the timer's handler cannot run during a long burst of replies
            self._admit()

    def _send(self, connection: _Connection, due_s: float) -> None:
        connection.due_s = due_s
        connection.number, request = next(self._requests)
        if self._next_sample_s <= due_s:
            connection.sample_chunks = []
            self._next_sample_s += self._load.seconds / self._load.samples
        self._in_flight += 1
        if not connection.transport.is_closing():  # else it is about to be counted as lost
            connection.transport.write(request)

    def finish(self, connection: _Connection, status: int) -> float:
        now = monotonic() - self.start
        record = self._record
        if connection.due_s is not None:
            record.due_s.append(connection.due_s)
            record.finished_s.append(now)
            record.status.append(status)
            if connection.sample_chunks and status == 200:
                record.samples.append((connection.number, b"".join(connection.sample_chunks)))
            connection.due_s = connection.sample_chunks = None
            self._in_flight -= 1
        return now

    def replace(self, connection: _Connection) -> None:
        if not self._finished.is_set():
            self.finish(connection, UNANSWERED)
            self.connections.remove(connection)
            if connection in self._idle:
                self._idle.remove(connection)
            self._reconnecting.add(task := self._loop.create_task(self._reconnect()))
            task.add_done_callback(self._reconnecting.remove)

    async def _reconnect(self) -> None:
        while not self._finished.is_set():
            try:
                return await self.connect()
            except OSError:
                await asyncio.sleep(_RECONNECT_S)
        return None


async def _run_load(parent: Pipe) -> None:
    load, seed = parent.recv()
    sender = _Sender(load, seed)
    try:
        for _ in range(load.connections):
            await sender.connect()
    except OSError as error:
        parent.send(error)
        return
    parent.send(None)
    parent.send(await sender.run(parent.recv()))


def allow_many_connections() -> None:
    """Raise the limit on open files, for this process and its children."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, 2**16)), hard))


def main() -> None:
    gc.disable()
    allow_many_connections()
    uvloop.run(_run_load(Pipe(int(sys.argv[1]))))
