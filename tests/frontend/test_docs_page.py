import re

import httpx

from evenstep.formats.media import Media
from tests.http.hosting import on_a_host


@on_a_host(api_keys="k")
async def test_the_page_and_its_files_need_no_key_and_stay_under_a_prefix(host):
    page = await host.client.get("/docs")
    assert (page.status_code, page.headers["content-type"]) == (200, "text/html; charset=utf-8")
    links = [link for link in re.findall(r'(?:src|href)="([^"]*)"', page.text) if not link.startswith("data:")]
    assert len(links) == 3
    for link in links:
        url = str(httpx.URL("https://proxy.example.com/prefix/docs").join(link))
        assert url.startswith("https://proxy.example.com/prefix/")
        assert (await host.client.get(url.partition("/prefix")[2])).status_code == 200


@on_a_host(api_keys="k")
async def test_nothing_else_is_opened_with_the_page(host):
    for path in ("/openapi.json", "/docs/other", "/docs/%2e%2e/openapi.json", "/v1/pipelines"):
        assert (await host.client.get(path)).status_code == 401


@on_a_host()
async def test_every_format_is_described_as_a_body(host):
    document = (await host.client.get("/openapi.json")).json()
    assert document["paths"]["/v1/pipelines/preprocess"]["post"]["requestBody"]["content"].keys() == set(Media)
