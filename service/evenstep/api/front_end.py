"""What a front end's routes share."""

import hashlib
import hmac

from evenstep.api.admission import Admission
from evenstep.api.convoy import Convoys
from evenstep.api.exchange import Exchange
from evenstep.api.link import WorkerLink
from evenstep.api.segments import SegmentPool
from evenstep.errors import UnauthorizedError
from evenstep.worker.child import Launch


def is_open_path(path: str) -> bool:
    """Whether it needs no key."""
    return path in ("/healthz", "/readyz", "/metrics", "/v2/health/live", "/v2/health/ready")


def _digest(key: bytes) -> bytes:
    """Digests have one length, so comparing them does not reveal a key's."""
    return hashlib.sha256(key).digest()


class FrontEnd:
    def __init__(self, launch: Launch) -> None:
        self.settings, self.config, self.board = launch.settings, launch.config, launch.board()
        self.limits, self.policy = self.settings.limits, self.settings.policy
        self.link = WorkerLink(self.board, launch.row)
        self.convoys = Convoys(self.link, self.policy)
        self.admission = Admission(self.settings, self.board)
        self.segments = SegmentPool(self.board, self.settings.max_queue_bytes // 2)
        self.draining = False
        self._keys = [_digest(key.get_secret_value().encode()) for key in self.settings.api_keys]

    def authorize(self, exchange: Exchange) -> None:
        if not self._keys:
            return
        scheme, _, key = exchange.headers.get(b"authorization", b"").partition(b" ")
        offered = _digest(key.strip())
        matches = sum(hmac.compare_digest(offered, known) for known in self._keys)
        if not matches or scheme.lower() != b"bearer":
            raise UnauthorizedError("send a valid key as 'Authorization: Bearer KEY'")
