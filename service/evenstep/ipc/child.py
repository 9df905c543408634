"""What the supervisor hands a child process, and how the child takes it up."""

import ctypes
import gc
import os
import pickle
import signal
import sys
from dataclasses import dataclass

from evenstep.core.logs import configure_logging
from evenstep.metrics.shared import SharedMetrics
from evenstep.plan.config import Config
from evenstep.plan.settings import Settings

_PR_SET_PDEATHSIG = 1
_OBJECTS_BETWEEN_COLLECTIONS = 5000
_SWITCH_INTERVAL_S = 0.0005  # by default a busy thread keeps the GIL for 5 ms


@dataclass(frozen=True, slots=True)
class ChildSpec:
    """The config travels whole, so that editing its file cannot make a replacement differ from its peers."""

    settings: Settings
    config: Config
    row: int
    control_descriptor: int
    metrics_descriptor: int
    listener_descriptor: int | None

    def metrics(self) -> SharedMetrics:
        return SharedMetrics(list(self.config.pipelines), self.settings.front_ends, self.row, self.metrics_descriptor)


def start_child(name: str) -> ChildSpec:
    if sys.platform == "linux":  # die with the supervisor, even while stuck in a model
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    launch: ChildSpec = pickle.load(sys.stdin.buffer)
    os.set_inheritable(launch.control_descriptor, False)
    configure_logging(name, launch.settings.log_level)
    return launch


def tune_interpreter() -> None:
    """Call once started. A process under load holds thousands of short-lived objects, and next to no cycles."""
    gc.freeze()
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    sys.setswitchinterval(_SWITCH_INTERVAL_S)
