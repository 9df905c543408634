"""How the page's files are served. tests/ui uses the page itself."""

import socket

import pytest

from evenstep.cli.main import _parser
from evenstep.errors import SetupError
from evenstep.plan.settings import load_settings
from evenstep.supervisor.listeners import external_url_of
from tests.http.hosting import on_a_host

AS_A_BROWSER = {"Accept": "text/html,*/*;q=0.8"}


@on_a_host()
async def test_only_a_browser_is_sent_from_the_root_to_the_page(host):
    assert (await host.client.get("/", headers=AS_A_BROWSER)).headers["location"] == "ui"
    assert (await host.client.get("/")).json()["code"] == "unknown_route"


@on_a_host(api_keys="k")
async def test_the_pages_files_need_no_key_and_nothing_else_is_opened_with_them(host):
    for path in ("/ui", "/ui/main.js", "/ui/lib/pack-worker.js", "/ui/styles/base.css", "/ui/plotly.min.js"):
        reply = await host.client.get(path)
        assert reply.status_code == 200
        assert "default-src 'none'" in reply.headers["content-security-policy"]
        assert "unsafe" not in reply.headers["content-security-policy"]
    for path in ("/ui/other.js", "/ui/%2e%2e/routes.py", "/ui/%2e%2e/v1/info"):
        assert (await host.client.get(path)).status_code == 401
        assert (await host.client.get(path, headers={"Authorization": "Bearer k"})).status_code == 404


@on_a_host()
async def test_a_file_is_compressed_if_that_is_wanted_and_is_not_sent_twice(host):
    compressed = await host.client.get("/ui/main.js")
    plain = await host.client.get("/ui/main.js", headers={"Accept-Encoding": "identity"})
    assert (compressed.headers["content-encoding"], plain.headers.get("content-encoding")) == ("gzip", None)
    assert compressed.content == plain.content
    again = await host.client.get("/ui/main.js", headers={"If-None-Match": plain.headers["etag"]})
    assert (again.status_code, again.content) == (304, b"")


@on_a_host(ui=False)
async def test_the_page_can_be_off(host):
    for path in ("/", "/ui", "/ui/", "/ui/plotly.min.js"):
        assert (await host.client.get(path, headers=AS_A_BROWSER)).status_code == 404


@pytest.mark.parametrize(("flags", "is_on"), [([], True), (["--no-ui"], False), (["--ui=false"], False)])
def test_the_flag_that_turns_it_off(flags, is_on):
    given = vars(_parser().parse_args(["serve", *flags]))
    del given["command"]
    assert load_settings(given, {})[0].ui == is_on


def test_the_external_url_is_one_that_a_path_can_follow():
    assert load_settings({"external_url": "https://a.example/tools/"}, {})[0].external_url == "https://a.example/tools"
    for text in ("a.example", "https://a.example/?x=1", "https://user:secret@a.example"):
        with pytest.raises(SetupError, match=r"^--external-url: it is not a URL") as raised:
            load_settings({"external_url": text}, {})
        assert "secret" not in str(raised.value)


def test_links_name_the_host_when_the_service_listens_on_every_address():
    with socket.socket() as unbound:
        assert external_url_of(unbound) == f"http://{socket.gethostname()}:0"
