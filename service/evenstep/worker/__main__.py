"""The worker process: warm up, then run batches until the supervisor goes."""

import logging
import os
import socket
import threading
import time
from importlib.util import find_spec
from typing import NoReturn

from evenstep.errors import EvenstepError
from evenstep.ipc.child import HEARTBEAT_INTERVAL_S, ChildSpec, start_child, tune_interpreter
from evenstep.ipc.messages import Loading, Ready, StartFailed
from evenstep.ipc.poller import Poller
from evenstep.ipc.wire import encode_frame
from evenstep.metrics.shared import SharedMetrics
from evenstep.plan.settings import Settings
from evenstep.runtime.engine import Engine
from evenstep.runtime.warm_up import open_engine, warm_up
from evenstep.worker.connection import Decoder
from evenstep.worker.control import Control
from evenstep.worker.executor import Executor
from evenstep.worker.recorder import Recorder
from evenstep.worker.scheduler import Scheduler

log = logging.getLogger("evenstep.worker")

_BACKGROUND_POLL_INTERVAL_S = 0.01
_UTILIZATION_INTERVAL_S = 1.0


def main() -> NoReturn:
    spec = start_child("worker")
    settings = spec.settings
    control = socket.socket(fileno=spec.control_descriptor)
    try:
        engine = open_engine(spec.config.pipelines.values(), settings.device, settings.vram_limit, owns_process=True)
        decoder = _open_cudf(engine, settings)
        warm_up(engine, lambda pipeline: control.sendall(encode_frame([Loading(pipeline)])))
    except Exception as error:
        cause = str(error) if isinstance(error, EvenstepError) else f"{type(error).__name__}: {error}"
        control.sendall(encode_frame([StartFailed(cause)]))
        os._exit(1)

    control.detach()
    try:
        _serve(spec, engine, decoder)
    except BaseException as error:
        _exit_on(error)


def _open_cudf(engine: Engine, settings: Settings) -> Decoder | None:
    if engine.gpu is None or settings.gpu_parquet_rows == 0 or find_spec("pylibcudf") is None:
        return None
    try:
        from evenstep.worker.cudf_parquet import CudfParquetDecoder

        return CudfParquetDecoder(engine.gpu, settings.max_body_bytes)
    except (ImportError, RuntimeError) as error:
        log.warning("Parquet will be decoded on the CPU", extra={"cause": str(error)[:200]})
        return None


def _serve(spec: ChildSpec, engine: Engine, decoder: Decoder | None) -> NoReturn:
    metrics = SharedMetrics(spec.map_metrics(), spec.settings.front_ends, spec.metrics_row)
    scheduler = Scheduler(spec.settings.policy, metrics)
    recorder = Recorder(metrics, engine)
    on_gpu = tuple(pipeline.name for pipeline in engine.pipelines if "cuda" in engine.devices_for(pipeline))
    ready = Ready(os.getpid(), "cuda" if engine.gpu else "cpu", on_gpu if decoder else ())
    executor = Executor(engine, scheduler, recorder)
    tune_interpreter()
    Control(spec.control_descriptor, engine, decoder, scheduler, executor).channel.send([ready])
    threading.excepthook = lambda failure: _exit_on(failure.exc_value)
    threading.Thread(target=_poll_and_sample, args=(engine, scheduler, recorder), daemon=True).start()
    _start_heartbeat(scheduler.poller, metrics)
    executor.run_forever()


def _start_heartbeat(poller: Poller, metrics: SharedMetrics) -> None:
    """Call on the executor's thread. Only that thread beats, so it cannot be stuck behind another that is alive."""
    executor = threading.get_ident()
    readable, writable = os.pipe()

    def beat() -> None:
        os.read(readable, 4096)
        if threading.get_ident() == executor:
            metrics.add(("heartbeats",))

    def wake_the_poller() -> NoReturn:
        while True:
            os.write(writable, b".")
            time.sleep(HEARTBEAT_INTERVAL_S)

    poller.add_reader(readable, beat)
    threading.Thread(target=wake_the_poller, daemon=True).start()


def _poll_and_sample(engine: Engine, scheduler: Scheduler, recorder: Recorder) -> NoReturn:
    while True:
        for _ in range(round(_UTILIZATION_INTERVAL_S / _BACKGROUND_POLL_INTERVAL_S)):
            time.sleep(_BACKGROUND_POLL_INTERVAL_S)
            # Between short batches the executor reads them soon enough, and this thread would only hold it up.
            if time.monotonic() - scheduler.polled_s > _BACKGROUND_POLL_INTERVAL_S / 2:
                scheduler.poll_in_background()
        if engine.gpu:
            recorder.sample_utilization()


def _exit_on(error: BaseException | None) -> NoReturn:
    """The worker's state cannot be trusted. Once it has exited, every waiter is answered and it is replaced."""
    log.critical("worker is ending", exc_info=error)
    os._exit(os.EX_SOFTWARE)


if __name__ == "__main__":
    main()
