"""What a front end's requests share."""

from evenstep.errors import UnavailableError
from evenstep.frontend.admission import Admission
from evenstep.frontend.request_group import RequestGroups
from evenstep.frontend.segments import SegmentPool
from evenstep.frontend.stream_connection import StreamConnection
from evenstep.ipc.worker_connection import WorkerConnection, call_numbers
from evenstep.metrics.shared import SharedMetrics
from evenstep.plan.config import Config
from evenstep.plan.settings import Settings


class FrontEnd:
    """One front-end process's state. A request reads `config` once, so it may be replaced while others run."""

    def __init__(self, settings: Settings, config: Config, metrics: SharedMetrics, row: int) -> None:
        self.settings = settings
        self.config = config
        self.metrics = metrics
        self.limits = settings.limits
        self.policy = settings.policy
        self.admission = Admission(settings, metrics)
        self.segments = SegmentPool(metrics, settings.max_queue_bytes // 2)
        self.groups = RequestGroups(self.policy)
        self.worker: WorkerConnection | None = None
        self.streams = StreamConnection(settings.data_dir)
        self.draining = False
        self._numbers = call_numbers(row)

    def connect_worker(self, descriptor: int) -> None:
        if self.worker:
            self.worker.close()
        self.worker = WorkerConnection(descriptor, self._numbers, lambda: self.metrics.of_worker("running_alone"))

    def require_worker(self) -> WorkerConnection:
        if self.worker is None or self.worker.ready is None:
            raise UnavailableError("the worker is starting; retry shortly", code="starting")
        return self.worker
