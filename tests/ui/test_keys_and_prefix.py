"""The page with API keys on, behind nginx under a path prefix."""

import socket
import subprocess

import pytest

from loadtest.support.service import Service, wait_until
from tests.deploy.programs import program
from tests.deploy.test_rolling_restart import TEMPORARY_FOLDERS
from tests.ui.using import chart, choose, enter, expect


@pytest.fixture(scope="module")
def proxied(browser, tmp_path_factory):
    nginx = program("nginx")
    folder = tmp_path_factory.mktemp("nginx")
    keys = {"EVENSTEP_API_KEYS": "plain-clé", "EVENSTEP_ADMIN_KEYS": "admin-key"}
    with Service(keys, device="cpu", front_ends=1) as service, socket.socket() as reserved:
        reserved.setsockopt(
            socket.SOL_SOCKET, socket.SO_REUSEPORT, 1
        )  # so that nginx can listen on the port that it holds
        reserved.bind(("127.0.0.1", 0))
        port = reserved.getsockname()[1]
        paths = "".join(f"{name}_temp_path {name};" for name in TEMPORARY_FOLDERS)
        location = f"location /tools/evenstep/ {{ proxy_pass {service.url}/; }}"
        site = f"server {{ listen 127.0.0.1:{port} reuseport; {location} }}"
        main = "daemon off; master_process off; pid pid; error_log log; events {}"
        (folder / "nginx.conf").write_text(f"{main} http {{ access_log off; {paths} {site} }}")
        command = [nginx, "-p", folder, "-c", "nginx.conf", "-e", "stderr"]
        with subprocess.Popen(command) as process:
            try:
                wait_until((folder / "pid").exists)
                yield f"http://127.0.0.1:{port}/tools/evenstep"
            finally:
                process.kill()


def test_the_key_is_asked_for_once_and_stays_out_of_what_is_copied(new_page, proxied):
    page = new_page(proxied)
    page.goto("")
    page.get_by_role("button", name="Meter export").click()
    enter(page, "API key", "wrong")
    expect(page.get_by_text("That key was not accepted.")).to_be_visible()
    enter(page, "API key", "plain-clé")
    chart(page)
    choose(page, "curl")
    expect(page.locator("pre")).to_contain_text(f"{proxied}/v1/pipelines/preprocess")
    expect(page.locator("pre")).to_contain_text("Bearer $EVENSTEP_API_KEY")
    assert "plain" not in page.url + page.content()

    other_tab = page.context.new_page()
    other_tab.goto("ui/#/service")
    expect(other_tab.get_by_role("table", name="Pipelines")).to_be_visible()
    other_tab.get_by_role("button", name="Forget key").click()
    other_tab.get_by_role("dialog").get_by_role("button", name="Cancel").click()
    expect(other_tab.get_by_role("alert")).to_contain_text("send a valid key")


def test_the_admin_key_is_asked_for_when_a_stream_is_created_and_not_again(new_page, proxied):
    page = new_page(proxied)
    page.goto("ui#/streams")
    enter(page, "API key", "plain-clé")
    page.get_by_role("button", name="Create the first").click()
    enter(page, "Name", "hall")
    enter(page, "Admin key", "admin-key")
    page.get_by_role("button", name="Delete stream").click()
    page.get_by_role("dialog").get_by_role("button", name="Delete").click()
    expect(page.get_by_text("No streams yet")).to_be_visible()
