"""A config together with the worker that has loaded it. A reload starts a new generation."""

from evenstep.core.limits import BatchPolicy
from evenstep.errors import UnavailableError
from evenstep.frontend.request_group import RequestGroups
from evenstep.ipc.worker_connection import WorkerConnection
from evenstep.plan.config import Config


class Generation:
    """What a request is planned by and run on, from its first byte to its last, even if a reload comes between."""

    def __init__(self, config: Config, policy: BatchPolicy) -> None:
        self.config = config
        self.version_headers = {name: version_header(each.version) for name, each in config.pipelines.items()}
        self.groups = RequestGroups(policy)
        self.worker: WorkerConnection | None = None
        self.users = 1
        """The requests that have not ended, and the front end itself until the next generation starts."""

    def require_worker(self) -> WorkerConnection:
        if self.worker is None or self.worker.ready is None:
            raise UnavailableError("the worker is starting; retry shortly", code="starting")
        return self.worker

    def leave(self) -> None:
        """The last user closes the connection, and the worker exits when all its connections are closed."""
        self.users -= 1
        if not self.users and self.worker:
            self.worker.close()


def version_header(version: str) -> bytes:
    return b"x-model-version: %b\r\n" % version.encode()
