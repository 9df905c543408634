"""Seeing the service."""

from tests.ui.using import expect, fact, rows

NONE = "\N{EN DASH}"
BODY = {"series": [{"id": name, "timestamps": [0, 60, 120], "values": [1, 2, 4]} for name in "abcde"]}


def tile(page, name):
    return page.get_by_role("region", name=name).locator("b")


def test_it_shows_the_device_the_pipelines_and_the_load(page, served):
    page.goto("ui#/service")
    expect(fact(page, "Device")).to_have_text("CPU")
    expect(tile(page, "VRAM")).to_have_text(NONE)
    pipelines = served.client.get("/v1/pipelines").json()["pipelines"]
    listed = [[each["name"] + each["description"], each["model"] or NONE, each["version"]] for each in pipelines]
    assert [row[:3] for row in rows(page, "Pipelines")] == listed

    served.client.post("/v1/pipelines/swing", json=BODY).raise_for_status()
    expect(tile(page, "Batch size")).to_have_text("5")
    expect(tile(page, "Queue wait")).to_contain_text("s")
    requests = served.metrics()("requests_total", pipeline="swing")
    assert rows(page, "Pipelines")[-1][3] == f"{requests:.0f}"


def test_a_lost_connection_leaves_the_figures_under_a_warning_until_it_is_back(page):
    page.goto("ui#/service")
    expect(fact(page, "Device")).to_be_visible()
    page.context.set_offline(True)
    expect(page.get_by_text("Not up to date: the service cannot be reached")).to_be_visible()
    expect(fact(page, "Device")).to_be_visible()
    page.context.set_offline(False)
    expect(page.get_by_text("Not up to date")).to_have_count(0)


def test_a_gpus_memory_and_utilisation_are_shown(page, served):
    gpu = {"memory_used_bytes": 3 * 2**29, "memory_limit_bytes": 2**33, "utilization_ratio": 0.42}
    lines = "".join(f"evenstep_gpu_{name} {value:e}\n" for name, value in gpu.items())
    page.route("**/metrics", lambda route: route.fulfill(body=served.client.get("/metrics").text + lines))
    page.goto("ui#/service")
    expect(page.get_by_role("region", name="VRAM")).to_contain_text("1.5 GiBof 8 GiB")
    expect(tile(page, "GPU utilisation")).to_have_text("42%")
