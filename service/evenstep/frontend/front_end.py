"""What a front end's requests share."""

import pickle

from evenstep.frontend.admission import Admission
from evenstep.frontend.generation import Generation
from evenstep.frontend.reload_calls import ReloadCalls
from evenstep.frontend.segments import SegmentPool
from evenstep.frontend.stream_connection import StreamConnection
from evenstep.ipc.messages import Connect
from evenstep.ipc.worker_connection import WorkerConnection, call_numbers
from evenstep.metrics.shared import SharedMetrics
from evenstep.plan.config import Config
from evenstep.plan.settings import Settings


class FrontEnd:
    """One front-end process's state."""

    def __init__(self, settings: Settings, config: Config, metrics: SharedMetrics, row: int) -> None:
        self.settings = settings
        self.metrics = metrics
        self.limits = settings.limits
        self.policy = settings.policy
        self.generation = Generation(config, self.policy)
        """The one that new requests join."""
        self.admission = Admission(settings, metrics)
        self.segments = SegmentPool(metrics, settings.max_queue_bytes // 2)
        self.streams = StreamConnection(settings.data_dir)
        self.reloads = ReloadCalls()
        self.draining = False
        self._numbers = call_numbers(row)

    @property
    def config(self) -> Config:
        return self.generation.config

    def connect_worker(self, descriptor: int, connect: Connect) -> None:
        if connect.config:
            self.generation.leave()
            self.generation = Generation(pickle.loads(connect.config), self.policy)
        elif self.generation.worker:
            self.generation.worker.close()
        self.generation.worker = WorkerConnection(descriptor, connect, self._numbers, self.metrics)
