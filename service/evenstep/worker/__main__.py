"""The worker process: warm up, then run batches until the supervisor goes."""

import logging
import os
import socket
import threading
import time
from importlib.util import find_spec
from typing import NoReturn

from evenstep.errors import EvenstepError
from evenstep.ipc.channel import Channel
from evenstep.ipc.child import HEARTBEAT_INTERVAL_S, ChildSpec, start_child, tune_interpreter
from evenstep.ipc.messages import Message, Ready, StartFailed
from evenstep.ipc.poller import Poller
from evenstep.ipc.wire import encode_frame
from evenstep.metrics.shared import SharedMetrics
from evenstep.plan.settings import Settings
from evenstep.runtime.engine import Engine
from evenstep.runtime.warm_up import open_engine, warm_up
from evenstep.worker.connection import Decoder, FrontEndConnection
from evenstep.worker.executor import Executor
from evenstep.worker.recorder import Recorder
from evenstep.worker.scheduler import Scheduler

log = logging.getLogger("evenstep.worker")

_BACKGROUND_POLL_INTERVAL_S = 0.01
_UTILIZATION_INTERVAL_S = 1.0


def main() -> NoReturn:
    spec = start_child("worker")
    settings = spec.settings
    try:
        engine = open_engine(spec.config.pipelines.values(), settings.device, settings.vram_limit, owns_process=True)
        decoder = _open_cudf(engine, settings)
        warm_up(engine)
    except Exception as error:
        cause = str(error) if isinstance(error, EvenstepError) else f"{type(error).__name__}: {error}"
        socket.socket(fileno=spec.control_descriptor).sendall(encode_frame([StartFailed(cause)]))
        os._exit(1)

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

    def connect_front_ends(messages: list[Message]) -> None:
        for _ in messages:
            FrontEndConnection(control.descriptors.popleft(), engine, decoder, scheduler, ready)

    tune_interpreter()
    control = Channel(spec.control_descriptor, connect_front_ends, lambda: os._exit(0), scheduler.poller)
    control.send([ready])
    threading.excepthook = lambda failure: _exit_on(failure.exc_value)
    threading.Thread(target=_poll_and_sample, args=(engine, scheduler, recorder), daemon=True).start()
    _start_heartbeat(scheduler.poller, metrics)
    Executor(engine, scheduler, recorder).run_forever()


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
            scheduler.poll_in_background()
        if engine.gpu:
            recorder.sample_utilization()


def _exit_on(error: BaseException | None) -> NoReturn:
    """The worker's state cannot be trusted. Once it has exited, every waiter is answered and it is replaced."""
    log.critical("worker is ending", exc_info=error)
    os._exit(os.EX_SOFTWARE)


if __name__ == "__main__":
    main()
