"""Starting and stopping a peer, and the settings that are worth trying for it."""

import contextlib
import os
import socket
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import msgspec
import psutil

from evenstep.core.threads import usable_cores
from loadtest.peers.setup import READY, VARIABLE, Setup, Tuning
from loadtest.support.service import wait_until

PEERS = {"mosec": "mosec", "litserve": "litserve", "fastapi": "pandas"}
"""Each with the package that it needs."""
_QUIET = {"HF_HUB_DISABLE_TELEMETRY": "1", "HF_HUB_DISABLE_PROGRESS_BARS": "1", "OTEL_SDK_DISABLED": "true"}
# Otherwise glibc returns a batch's arrays to the system each time, and faulting them in again doubles NumPy's cost.
_KEEP_MEMORY = {"MALLOC_MMAP_THRESHOLD_": str(2**25), "MALLOC_TRIM_THRESHOLD_": str(2**28)}


def tunings(peer: str, pipeline: str, device: str) -> list[Tuning]:
    """The likeliest to win comes first."""
    cores = usable_cores()
    most = max(1, cores * 5 // 8)
    half = max(1, cores // 2)
    few = max(1, cores // 4)
    if pipeline == "outliers":
        choices = {
            "mosec": [Tuning(most, 32, 1), Tuning(cores, 32, 1), Tuning(most, 64, 1), Tuning(cores, 16, 1), Tuning()],
            "litserve": [Tuning(few, 32, 0, few), Tuning(few, 32, 1, few), Tuning(half, 64, 5, half), Tuning()],
            "fastapi": [Tuning(cores), Tuning(most)],
        }
    elif device == "cpu":
        choices = {
            "mosec": [Tuning(cores, 32, 1), Tuning(1, 64, 1)],
            "litserve": [Tuning(cores, 32, 1, few), Tuning(1, 64, 1, few)],
            "fastapi": [Tuning(cores)],
        }
    else:
        choices = {
            "mosec": [Tuning(few, 256, 2), Tuning(most, 128, 2), Tuning(2, 512, 2, few)],
            "litserve": [Tuning(few, 128, 5, few)],
            "fastapi": [Tuning(most)],
        }
    return list(dict.fromkeys(choices[peer]))


@contextlib.contextmanager
def running(
    peer: str, pipeline: str, model: str | None, device: str, tuning: Tuning, start_timeout_s: float = 240
) -> Iterator[int]:
    """Gives the loopback port, once every worker has loaded. All that the peer writes goes to a temporary folder."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        setup = Setup(pipeline, model, device, free.getsockname()[1], tuning)
    threads = max(1, usable_cores() // tuning.workers) if model and device == "cpu" else 1
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder, Path(folder, "log").open("wb") as log:
        variables = {VARIABLE: msgspec.json.encode(setup).decode(), "TMPDIR": folder, "OMP_NUM_THREADS": str(threads)}
        process = psutil.Popen(
            [sys.executable, "-m", f"loadtest.peers.on_{peer}"],
            cwd=Path(__file__).parents[2],
            env=os.environ | _QUIET | _KEEP_MEMORY | variables,
            stdout=log,
            stderr=subprocess.STDOUT,
        )

        def ready() -> bool:
            output = Path(log.name).read_text(errors="replace")
            if process.poll() is not None or "Traceback" in output:
                raise RuntimeError(f"{peer} did not start:\n{output[-2000:]}")
            with socket.socket() as probe:
                return output.count(READY) >= tuning.workers and probe.connect_ex(("127.0.0.1", setup.port)) == 0

        try:
            wait_until(ready, start_timeout_s)
            yield setup.port
        finally:
            _kill(process)


def _kill(process: psutil.Popen) -> None:
    """A graceful stop takes seconds, so kill them. Python's resource tracker stays to remove their semaphores."""
    with contextlib.suppress(psutil.NoSuchProcess):
        for each in [process, *process.children(recursive=True)]:
            with contextlib.suppress(psutil.NoSuchProcess):
                if "resource_tracker" not in " ".join(each.cmdline()):
                    each.kill()
    process.wait()
