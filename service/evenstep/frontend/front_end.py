"""What a front end's routes share."""

import hashlib
import hmac

from evenstep.errors import UnauthorizedError
from evenstep.frontend.admission import Admission
from evenstep.frontend.request_group import Convoys
from evenstep.frontend.segments import SegmentPool
from evenstep.frontend.worker_connection import WorkerLink
from evenstep.http.request import HttpRequest
from evenstep.ipc.child import ChildSpec


def is_open_path(path: str) -> bool:
    """Whether it needs no key."""
    return path in ("/healthz", "/readyz", "/metrics", "/v2/health/live", "/v2/health/ready")


def _digest(key: bytes) -> bytes:
    """Digests have one length, so comparing them does not reveal a key's."""
    return hashlib.sha256(key).digest()


class FrontEnd:
    def __init__(self, launch: ChildSpec) -> None:
        self.settings, self.config, self.metrics = launch.settings, launch.config, launch.metrics()
        self.limits, self.policy = self.settings.limits, self.settings.policy
        self.link = WorkerLink(self.metrics, launch.row)
        self.convoys = Convoys(self.link, self.policy)
        self.admission = Admission(self.settings, self.metrics)
        self.segments = SegmentPool(self.metrics, self.settings.max_queue_bytes // 2)
        self.draining = False
        self._keys = [_digest(key.get_secret_value().encode()) for key in self.settings.api_keys]

    def authorize(self, exchange: HttpRequest) -> None:
        if not self._keys:
            return
        scheme, _, key = exchange.headers.get(b"authorization", b"").partition(b" ")
        offered = _digest(key.strip())
        matches = sum(hmac.compare_digest(offered, known) for known in self._keys)
        if not matches or scheme.lower() != b"bearer":
            raise UnauthorizedError("send a valid key as 'Authorization: Bearer KEY'")
