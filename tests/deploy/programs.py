"""Programs that a user's machine may lack. `.ci/run` installs them all."""

import contextlib
import os
import shutil
import subprocess
from pathlib import Path

import httpx
import psutil
import pytest
import yaml

from loadtest.support.service import wait_until

ROOT = Path(__file__).parents[2]


def program(name):
    return shutil.which(name) or pytest.skip(f"needs {name}")


def output_of(name, *arguments):
    """Without the caller's variables, which Compose would substitute."""
    environment = {"PATH": os.environ["PATH"]}
    return subprocess.check_output([program(name), *arguments], cwd=ROOT, env=environment, text=True)


@contextlib.contextmanager
def serving(name, *arguments, folder, ready="/-/ready"):
    """Run a server that was told to listen on 127.0.0.1:0. Yields its process, and a client for it."""
    folder.mkdir(exist_ok=True)
    with psutil.Popen([program(name), *arguments], cwd=folder, env={"PATH": os.environ["PATH"]}) as process:

        def listeners():
            assert process.poll() is None, f"{name} has ended"
            return [each for each in process.net_connections() if each.status == "LISTEN"]

        try:
            (listener,) = wait_until(listeners)
            url = f"http://127.0.0.1:{listener.laddr.port}"
            with httpx.Client(base_url=url, timeout=60, trust_env=False) as client:
                wait_until(lambda: client.get(ready).status_code == 200)
                yield process, client
        finally:
            process.kill()


def prometheus(folder, config, *flags):
    folder.mkdir(exist_ok=True)
    (folder / "prometheus.yml").write_text(yaml.safe_dump(config))
    own = ("--config.file=prometheus.yml", "--storage.tsdb.path=data", "--log.level=warn")
    return serving("prometheus", *own, "--web.listen-address=127.0.0.1:0", *flags, folder=folder)


def vmagent(folder, config, url, *flags):
    folder.mkdir(exist_ok=True)
    (folder / "scrape.yml").write_text(yaml.safe_dump(config))
    own = ("-promscrape.config=scrape.yml", f"-remoteWrite.url={url}", "-loggerLevel=WARN")
    return serving("vmagent", *own, "-httpListenAddr=127.0.0.1:0", *flags, folder=folder, ready="/health")


def alertmanager(folder, config):
    folder.mkdir(exist_ok=True)
    (folder / "alertmanager.yml").write_text(yaml.safe_dump(config))
    own = ("--config.file=alertmanager.yml", "--storage.path=data", "--log.level=warn", "--cluster.listen-address=")
    return serving("prometheus-alertmanager", *own, "--web.listen-address=127.0.0.1:0", folder=folder)
