"""The worker process: warm up, then run batches until the supervisor goes."""

import logging
import os
import socket
import threading
import time
from importlib.util import find_spec
from typing import TYPE_CHECKING, NoReturn

from evenstep.errors import EvenstepError
from evenstep.ipc.channel import Channel
from evenstep.ipc.child import ChildSpec, start_child, tune_interpreter
from evenstep.ipc.messages import Message, Ready, StartFailed
from evenstep.ipc.wire import encode_frame
from evenstep.plan.settings import Settings
from evenstep.runtime.engine import Engine
from evenstep.runtime.warm_up import warm_up
from evenstep.worker.connection import FrontEndConnection
from evenstep.worker.executor import Executor
from evenstep.worker.recorder import Recorder
from evenstep.worker.scheduler import Scheduler

if TYPE_CHECKING:
    from evenstep.worker.cudf_parquet import GpuParquet

log = logging.getLogger("evenstep.worker")

_STAND_IN_INTERVAL_S = 0.01
_UTILIZATION_INTERVAL_S = 1.0


def _die(error: BaseException | None) -> NoReturn:
    """The worker's state cannot be trusted. Its end answers every waiter and brings a replacement."""
    log.critical("worker is ending", exc_info=error)
    os._exit(os.EX_SOFTWARE)


def _keep_house(engine: Engine, scheduler: Scheduler, recorder: Recorder) -> NoReturn:
    while True:
        for _ in range(round(_UTILIZATION_INTERVAL_S / _STAND_IN_INTERVAL_S)):
            time.sleep(_STAND_IN_INTERVAL_S)
            scheduler.stand_in()
        if engine.gpu:
            recorder.sample_utilization()


def _open_cudf(engine: Engine, settings: Settings) -> "GpuParquet | None":
    if engine.gpu is None or settings.gpu_parquet_rows == 0 or find_spec("pylibcudf") is None:
        return None
    try:
        from evenstep.worker.cudf_parquet import GpuParquet

        return GpuParquet(engine.gpu, settings.max_body_bytes)
    except (ImportError, RuntimeError) as error:
        log.warning("Parquet will be decoded on the CPU", extra={"cause": str(error)[:200]})
        return None


def _serve(launch: ChildSpec, engine: Engine, parquet: "GpuParquet | None") -> NoReturn:
    metrics = launch.metrics()
    scheduler, recorder = Scheduler(launch.settings.policy, metrics), Recorder(metrics, engine)
    on_gpu = tuple(name for name in launch.config.pipelines if parquet and "cuda" in engine.devices_for(name))
    ready = Ready(os.getpid(), "cuda" if engine.gpu else "cpu", on_gpu)

    def link(messages: list[Message]) -> None:
        for _ in messages:
            FrontEndConnection(control.descriptors.popleft(), engine, parquet, scheduler, ready)

    tune_interpreter()
    control = Channel(launch.control_descriptor, link, lambda: os._exit(0), scheduler.poller)
    control.send([ready])
    threading.excepthook = lambda failure: _die(failure.exc_value)
    threading.Thread(target=_keep_house, args=(engine, scheduler, recorder), daemon=True).start()
    Executor(engine, scheduler, recorder).run_forever()


def main() -> NoReturn:
    launch = start_child("worker")
    settings = launch.settings
    try:
        engine = Engine(launch.config, settings.device, settings.vram_limit, owns_process=True)
        parquet = _open_cudf(engine, settings)
        warm_up(engine)
    except Exception as error:
        cause = str(error) if isinstance(error, EvenstepError) else f"{type(error).__name__}: {error}"
        socket.socket(fileno=launch.control_descriptor).sendall(encode_frame([StartFailed(cause)]))
        os._exit(1)
    if engine.crossovers:
        log.info("measured where the GPU wins", extra={"cells": {k: f"{v:.0f}" for k, v in engine.crossovers.items()}})

    try:
        _serve(launch, engine, parquet)
    except BaseException as error:
        _die(error)


if __name__ == "__main__":
    main()
