"""Progress on stderr, shown only once the work has taken a while."""

import sys
import threading
from time import monotonic

from tqdm import tqdm

_SHOW_AFTER_S = 1.0


class Progress:
    """A progress bar. A thread redraws it, so that the elapsed time advances even in a stage with no count."""

    def __init__(self) -> None:
        self._shown_from_s = monotonic() + _SHOW_AFTER_S
        self._closed = threading.Event()
        self._interval_s = 0.2 if sys.stderr.isatty() else 5.0
        self._bar = tqdm(disable=True)
        self._lock = threading.Lock()

    def __enter__(self) -> "Progress":
        threading.Thread(target=self._redraw, daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._closed.set()
        with self._lock:
            self._bar.close()

    def stage(self, name: str, *, total: int | None = None, unit: str = "") -> None:
        with self._lock:
            self._bar.close()
            self._bar = tqdm(
                desc=name,
                total=total,
                unit=unit,
                unit_scale=unit != " tasks",
                leave=False,
                miniters=0,
                mininterval=self._interval_s,
                delay=max(self._shown_from_s - monotonic(), self._interval_s),
                bar_format=None if unit else "{desc}: {elapsed}",
            )

    def advance(self, amount: int) -> None:
        with self._lock:
            self._bar.update(amount)

    def reach(self, done: int, total: int) -> None:
        with self._lock:
            self._bar.total = total
            self._bar.update(done - self._bar.n)

    def _redraw(self) -> None:
        while not self._closed.wait(self._interval_s):
            self.advance(0)
