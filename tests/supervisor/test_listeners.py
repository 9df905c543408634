"""The warning about an open address. Nothing here listens beyond loopback."""

import os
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
