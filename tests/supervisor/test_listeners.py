"""Which addresses are served, and the warning about an open one. Nothing here listens beyond loopback."""

import os
import shutil
import socket
import subprocess
import sys
from types import SimpleNamespace

import pytest

from evenstep.supervisor.listeners import is_loopback

# The missing GPU ends the service once it has logged its start.
SERVE = """
import sys
from evenstep.supervisor import listeners
if sys.argv[1] == "open":
    listeners.is_loopback = lambda listener: False
from evenstep.cli.main import main
sys.exit(main(["serve", "--port=0", "--front-ends=1", "--device=cuda:99"]))
"""


@pytest.mark.parametrize(
    ("address", "expected"),
    [("127.0.0.1", True), ("127.8.9.1", True), ("::1", True), ("0.0.0.0", False), ("::", False), ("192.0.2.7", False)],
)
def test_which_addresses_are_loopback(address, expected):
    assert is_loopback(SimpleNamespace(getsockname=lambda: (address, 8000))) == expected


@pytest.mark.parametrize(
    ("address", "keys", "warns"), [("open", "", True), ("open", "k", False), ("loopback", "", False)]
)
def test_an_open_address_without_keys_is_warned_of(address, keys, warns):
    environment = os.environ | {"EVENSTEP_API_KEYS": keys, "EVENSTEP_HOST": "127.0.0.1"}
    command = [sys.executable, "-c", SERVE, address]
    ended = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=200)
    assert ended.returncode == 1
    assert "device cuda" in ended.stderr.splitlines()[-1]
    assert ("EVENSTEP_API_KEYS" in ended.stderr) == warns


# A new network namespace has only a loopback interface, which starts down.
REACH = """
import fcntl, socket, struct, sys
from evenstep.plan.settings import Settings
from evenstep.supervisor.listeners import open_listeners
SIOCSIFFLAGS, IFF_UP = 0x8914, 1
with socket.socket() as any_socket:
    fcntl.ioctl(any_socket, SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))
listeners = open_listeners(Settings(host=sys.argv[1], port=0, front_ends=2))
for family, address in [(socket.AF_INET, "127.0.0.1"), (socket.AF_INET6, "::1")]:
    with socket.socket(family) as client:
        if client.connect_ex((address, listeners[0].getsockname()[1])) == 0:
            print(address)
"""


@pytest.mark.parametrize(
    ("host", "reached"), [("::", ["127.0.0.1", "::1"]), ("::1", ["::1"]), ("0.0.0.0", ["127.0.0.1"])]
)
def test_which_ip_versions_a_host_serves(host, reached):
    isolated = ["unshare", "--map-root-user", "--net"]
    if not shutil.which("unshare") or subprocess.run([*isolated, "true"]).returncode or not socket.has_dualstack_ipv6():
        pytest.skip("needs IPv6 and a network namespace")
    ended = subprocess.run([*isolated, sys.executable, "-c", REACH, host], capture_output=True, text=True)
    assert ended.stdout.split() == reached, ended.stderr
