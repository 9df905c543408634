"""Two replicas behind a real nginx, with the config that deploy/ ships."""

import contextlib
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor

import httpx

from loadtest.support.service import Service, wait_until
from tests.deploy.programs import ROOT, program

CLIENTS = 4
TEMPORARY_FOLDERS = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")


def replica(port=0):
    return Service(port=port, device="cpu", front_ends=1, drain_delay_ms=500)


@contextlib.contextmanager
def nginx(folder, ports):
    """Only the addresses differ from the shipped file. Yields the path of its socket."""
    site, address = (ROOT / "deploy/nginx.conf").read_text(), folder / "socket"
    for shipped, ours in {
        8001: f"127.0.0.1:{ports[0]}",
        8002: f"127.0.0.1:{ports[1]}",
        8080: f"unix:{address}",
    }.items():
        assert f"127.0.0.1:{shipped}" in site
        site = site.replace(f"127.0.0.1:{shipped}", ours)
    paths = "".join(f"{name}_temp_path {name};" for name in TEMPORARY_FOLDERS)
    main = "daemon off; master_process off; pid pid; error_log log; events {}"
    (folder / "nginx.conf").write_text(f"{main} http {{ access_log off; {paths}\n{site}}}")
    with subprocess.Popen([program("nginx"), "-p", folder, "-c", "nginx.conf", "-e", "stderr"]) as process:
        try:
            wait_until((folder / "pid").exists)  # written once it listens
            yield str(address)
        finally:
            process.kill()


class Load:
    """Clients that never retry, and check that each reply is their own."""

    def __init__(self, address):
        self.address, self.stop, self.answered, self.failed = address, threading.Event(), [], []

    def send_until_stopped(self, number):
        with httpx.Client(transport=httpx.HTTPTransport(uds=self.address), timeout=120) as client:
            while not self.stop.is_set():
                number += CLIENTS
                body = {"timestamps": [0, 120], "values": [number, number + 2]}
                reply = client.post("http://localhost/v1/pipelines/preprocess?step=1min", json=body)
                values = reply.is_success and reply.json()["series"][0]["columns"]["value"]
                (self.answered if values == [number, number + 1, number + 2] else self.failed).append(reply.text)

    def wait_for_more(self):
        wanted = len(self.answered) + 50
        wait_until(lambda: len(self.answered) >= wanted)


def wait_for_its_share(service):
    wait_until(lambda: service.metrics()("requests_total", code="200") >= 50)


def test_no_request_fails_while_replicas_restart_in_turn(tmp_path_factory):
    program("nginx")
    with contextlib.ExitStack() as stack:
        replicas = [stack.enter_context(replica()) for _ in range(2)]
        load = Load(stack.enter_context(nginx(tmp_path_factory.mktemp("nginx"), [each.port for each in replicas])))
        with ThreadPoolExecutor(CLIENTS) as pool:
            clients = [pool.submit(load.send_until_stopped, number) for number in range(CLIENTS)]
            try:
                for old in replicas:
                    wait_for_its_share(old)
                    old.process.terminate()
                    assert old.process.wait(60) == 0
                    load.wait_for_more()
                    wait_for_its_share(stack.enter_context(replica(old.port)))
            finally:
                load.stop.set()
        assert ([client.exception() for client in clients], load.failed) == ([None] * CLIENTS, [])
