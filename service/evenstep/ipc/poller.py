"""Waiting on the worker's sockets, with the part of an event loop's interface that a `Channel` needs."""

import select
import selectors
import threading
from collections.abc import Callable

Callback = Callable[[], object]


class Poller:
    """A selector with callbacks. Unlike an event loop, any thread may poll it, and it times out to the microsecond."""

    def __init__(self) -> None:
        self._selector = selectors.DefaultSelector()
        self._lock = threading.Lock()
        self._callbacks: dict[int, dict[int, Callback]] = {}

    def add_reader(self, descriptor: int, callback: Callback) -> None:
        self._set(descriptor, selectors.EVENT_READ, callback)

    def add_writer(self, descriptor: int, callback: Callback) -> None:
        self._set(descriptor, selectors.EVENT_WRITE, callback)

    def remove_reader(self, descriptor: int) -> None:
        self._set(descriptor, selectors.EVENT_READ, None)

    def remove_writer(self, descriptor: int) -> None:
        self._set(descriptor, selectors.EVENT_WRITE, None)

    def _set(self, descriptor: int, event: int, callback: Callback | None) -> None:
        with self._lock:
            callbacks = self._callbacks.pop(descriptor, {})
            if callbacks:
                self._selector.unregister(descriptor)
            callbacks = {e: c for e, c in (callbacks | {event: callback}).items() if c is not None}
            if callbacks:
                self._selector.register(descriptor, sum(callbacks))
                self._callbacks[descriptor] = callbacks

    def poll(self, timeout_s: float | None) -> bool:
        """Run the callbacks of the sockets that are ready. False if none was."""
        if timeout_s:  # epoll rounds up to a millisecond
            select.select([self._selector], [], [], timeout_s)
        ready = self._selector.select(None if timeout_s is None else 0)
        for key, events in ready:
            for event in (selectors.EVENT_READ, selectors.EVENT_WRITE):
                if events & event and (callback := self._callbacks.get(key.fd, {}).get(event)):
                    callback()
        return bool(ready)
