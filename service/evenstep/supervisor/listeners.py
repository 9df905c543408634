"""A listening socket for each front end, so that the kernel spreads connections evenly among them."""

import ipaddress
import os
import socket

from evenstep.errors import SetupError
from evenstep.plan.settings import Settings

_BACKLOG = 4096


def open_listeners(settings: Settings) -> list[socket.socket]:
    try:
        family, *_, address = socket.getaddrinfo(settings.host, settings.port, type=socket.SOCK_STREAM)[0]
        # SO_REUSEPORT would quietly share a port that another Evenstep has, so first bind without it.
        with socket.create_server(address, family=family, dualstack_ipv6=_is_dual_stack(address[0])) as probe:
            address = probe.getsockname()
        return [_listen(address, family, settings) for _ in range(settings.front_ends)]
    except OSError as error:
        # `create_server` appends the address to `strerror`, so go by errno. A failed look-up's code is not an errno.
        cause = error.strerror if isinstance(error, socket.gaierror) or not error.errno else os.strerror(error.errno)
        raise SetupError(f"cannot listen on {settings.host}:{settings.port}: {cause or error}") from None


def _listen(address: tuple[str, int], family: socket.AddressFamily, settings: Settings) -> socket.socket:
    listener = socket.create_server(
        address, family=family, backlog=_BACKLOG, reuse_port=True, dualstack_ipv6=_is_dual_stack(address[0])
    )
    if hasattr(socket, "TCP_USER_TIMEOUT"):  # a client that stops reading cannot keep its reply in memory
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, max(settings.timeout_ms, 10_000))
    return listener


def _is_dual_stack(host: object) -> bool:
    """`::` means every address, those of IPv4 included."""
    return host == "::" and socket.has_dualstack_ipv6()


def url_of(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def external_url_of(listener: socket.socket) -> str:
    """No browser can go to the address that means all, so the host's name stands for it, as in Prometheus' links."""
    host, port = listener.getsockname()[:2]
    return f"http://{socket.gethostname()}:{port}" if ipaddress.ip_address(host).is_unspecified else url_of(listener)


def is_loopback(listener: socket.socket) -> bool:
    return ipaddress.ip_address(listener.getsockname()[0]).is_loopback
