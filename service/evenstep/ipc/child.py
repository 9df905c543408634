"""What the supervisor gives a child process, and how the child starts with it."""

import asyncio
import ctypes
import gc
import importlib
import os
import pickle
import signal
import sys
from collections.abc import Callable
from dataclasses import dataclass

from evenstep.core.arrays import Array
from evenstep.core.logs import configure_logging
from evenstep.core.threads import limit_arrow_threads
from evenstep.ipc.shared_memory import SharedMemory
from evenstep.plan.config import Config
from evenstep.plan.settings import Settings

HEARTBEAT_INTERVAL_S = 0.25

_PR_SET_PDEATHSIG = 1
_OBJECTS_BETWEEN_COLLECTIONS = 5000
_SWITCH_INTERVAL_S = 0.0005  # by default a busy thread keeps the GIL for 5 ms


@dataclass(frozen=True, slots=True)
class ChildSpec:
    """All that a child is started with. It is pickled to the child's standard input."""

    settings: Settings
    config: Config
    """Already parsed, so that editing its file cannot make a replacement differ from the other processes."""
    metrics_row: int
    control_descriptor: int
    metrics_descriptor: int
    listener_descriptor: int | None

    def map_metrics(self) -> Array:
        return SharedMemory(self.metrics_descriptor).bytes


def start_child(name: str) -> ChildSpec:
    if sys.platform == "linux":  # end with the supervisor, even while stuck in a model
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    signal.signal(signal.SIGHUP, signal.SIG_IGN)  # it is for the supervisor, but `pkill` sends it to all
    spec: ChildSpec = pickle.load(sys.stdin.buffer)
    os.set_inheritable(spec.control_descriptor, False)
    configure_logging(name, spec.settings.log_level)
    limit_arrow_threads()
    return spec


class _NoPandas:
    """pyarrow imports pandas wherever it is installed, which would add half again to a process's memory."""

    def find_spec(self, name: str, *_: object) -> None:
        if name == "pandas":
            raise ModuleNotFoundError("this process does without pandas", name=name)


def run_without_pandas(name: str, module: str) -> None:
    """Be a child that runs this module's `serve` on an event loop."""
    sys.meta_path.insert(0, _NoPandas())
    serve = importlib.import_module(module).serve

    import uvloop

    async def serve_and_exit() -> None:
        await serve(spec)
        os._exit(0)  # without waiting for threads whose work nobody wants

    spec = start_child(name)
    uvloop.run(serve_and_exit())


def start_heartbeat(beat: Callable[[], object]) -> None:
    """On the running event loop."""
    beat()
    asyncio.get_running_loop().call_later(HEARTBEAT_INTERVAL_S, start_heartbeat, beat)


def tune_interpreter() -> None:
    """Call once started. A process under load holds thousands of short-lived objects, and next to no cycles."""
    gc.freeze()
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    sys.setswitchinterval(_SWITCH_INTERVAL_S)
