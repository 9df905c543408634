"""Computing a Dask frame on this machine's threads or on a cluster, with progress."""

import contextlib
import tempfile
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, ThreadPoolExecutor
from pathlib import Path
from typing import Any, Protocol

import dask
import dask.threaded
from dask.callbacks import Callback

from evenstep.core.threads import usable_cores
from evenstep.errors import SetupError, UnavailableError

OnProgress = Callable[[int, int], None]
"""Hears how many tasks are done, and how many there are."""

_CONNECT_TIMEOUT_S = 10


class Scheduler(Protocol):
    """Where a graph runs."""

    threads: int
    shuffle_method: str
    piece_folder: Path | None

    def compute(self, frame: Any, on_progress: OnProgress) -> list[Any]:
        """The frame's partitions."""


@contextlib.contextmanager
def open_scheduler(address: str | None) -> Iterator[Scheduler]:
    if address is None:
        with tempfile.TemporaryDirectory(prefix="evenstep-", dir=dask.config.get("temporary_directory", None)) as name:
            yield _Threads(Path(name))
        return
    from distributed import Client

    try:
        client = Client(address, timeout=_CONNECT_TIMEOUT_S, set_as_default=False)
    except (OSError, ValueError) as error:
        raise SetupError(f"cannot reach a Dask scheduler at {address}: {error}", option="scheduler") from None
    with client:
        _check_versions(client)
        yield _Cluster(client)


def _check_versions(client: Any) -> None:
    def installed() -> str:  # nested, so that it is sent whole and not by its name
        try:
            from evenstep.core.version import __version__
        except ImportError:
            return "no Evenstep, or an old one"
        return f"Evenstep {__version__}"

    found = {"the scheduler": client.run_on_scheduler(installed)}
    found |= {f"worker {address}": version for address, version in client.run(installed, on_error="ignore").items()}
    for name, version in found.items():
        if version != installed():
            raise SetupError(f"{name} has {version}; the whole cluster needs {installed()}", option="scheduler")


class _Threads:
    """The kernels and Arrow release the GIL, so threads use every core."""

    # Dask's disk shuffle would keep 2 GB in memory, copy each piece several times, and sync a file for each.
    shuffle_method = "tasks"

    def __init__(self, piece_folder: Path) -> None:
        self.piece_folder: Path | None = piece_folder
        self.threads = usable_cores()

    def compute(self, frame: Any, on_progress: OnProgress) -> list[Any]:
        def on_task(_key: Any, _result: Any, _graph: Any, state: dict[str, Any], _thread: Any) -> None:
            done = len(state["finished"])
            on_progress(done, done + sum(len(state[name]) for name in ("ready", "waiting", "running")))

        # The further thread computes while one waits for the disk.
        with ThreadPoolExecutor(self.threads + 1) as pool, Callback(posttask=on_task):
            optimized = frame.optimize()
            return list(dask.threaded.get(optimized.dask, optimized.__dask_keys__(), pool=pool))


class _Cluster:
    """A `distributed` cluster, which runs again what a lost worker had done."""

    shuffle_method = "p2p"
    piece_folder: Path | None = None

    def __init__(self, client: Any) -> None:
        self._client = client
        self.threads = max(sum(client.nthreads().values()), 1)

    def compute(self, frame: Any, on_progress: OnProgress) -> list[Any]:
        from distributed import KilledWorker, futures_of
        from distributed.diagnostics.progressbar import ProgressBar

        class Reporter(ProgressBar):  # type: ignore[misc]
            def _draw_bar(self, **counts: int) -> None:
                on_progress(counts["all"] - counts["remaining"], counts["all"])

        client = self._client
        try:
            futures = futures_of(client.persist(frame))
            client.sync(Reporter(futures, client.scheduler.address, interval="200ms").listen)
            return list(client.gather(futures))
        except KilledWorker as error:
            raise UnavailableError(
                f"one task has ended several workers, most likely for lack of memory: {error}", code="worker_lost"
            ) from None
        except CancelledError:
            raise UnavailableError("the connection to the Dask cluster was lost; run the backfill again") from None
