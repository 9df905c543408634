"""Watching streams."""

import re

import orjson
import pandas as pd
import pytest

from loadtest.support.service import wait_until
from tests.ui.using import MARKUP, chart, enter, expect, flags_drawn, legend, refusal, rows, sensor, traces

CELLS = 1500
SMALL_SPIKE = 1200


def append(served, frame, stream="plant"):
    headers = {"Content-Type": "application/vnd.apache.parquet"}
    served.client.post(
        f"/v1/streams/{stream}?close=true", content=frame.to_parquet(), headers=headers
    ).raise_for_status()


def minute(time):
    return f"{time:%Y-%m-%d %H:%M}"


@pytest.fixture(scope="module")
def faulty(served):
    """A series whose newest cell is a spike, and that had a smaller one before."""
    start = pd.Timestamp.now("UTC").floor("min") - pd.Timedelta(minutes=CELLS + 2)
    frame = sensor(MARKUP, CELLS, start=start, spikes=[(SMALL_SPIKE, 25), (CELLS - 1, 60)])
    calm = [sensor(f"calm-{number:02}", 5, start=frame.time.iloc[-5]) for number in range(20)]
    append(served, pd.concat([frame[:-1], *calm]))
    append(served, frame[-1:])
    return frame


def test_an_alerts_link_opens_its_series_at_that_time(page, receiver, faulty):
    def first_posted(path):
        return orjson.loads(wait_until(lambda: [each for each in receiver.taken if each.path == path])[0].body)

    [alert] = first_posted("/api/v2/alerts")
    [event] = first_posted("/hook")["events"]
    assert alert["generatorURL"] == alert["annotations"]["url"] == event["url"]
    page.goto(event["url"])
    expect(page.get_by_role("heading", level=1)).to_have_text(MARKUP)
    expect(chart(page).get_by_role("status")).to_contain_text(f"{minute(faulty.time.iloc[-1])} UTCFlagsspike")
    assert legend(page) == ["Flags", "Grid", "Expected", "Normal band", "Events"]
    assert flags_drawn(page)["y"] == [60]


def test_a_stream_lists_its_events_and_its_series(page, faulty):
    page.goto("ui#/streams")
    expect(page.get_by_role("row", name="plant")).to_contain_text("open event")
    page.get_by_role("link", name="plant").click()
    assert [row[:2] for row in rows(page, "Open events")] == [[MARKUP, minute(faulty.time.iloc[-1])]]
    assert [row[:2] for row in rows(page, "Past events")] == [[MARKUP, minute(faulty.time[SMALL_SPIKE])]]
    expect(page.get_by_role("button", name="Delete")).to_have_count(0)

    series = page.get_by_role("table", name="Series").get_by_role("link")
    expect(series).to_have_count(15)
    page.get_by_role("button", name="Next page").click()
    expect(series).to_have_text([f"calm-{number}" for number in range(14, 20)])
    page.get_by_role("searchbox").fill("M-07")
    expect(series).to_have_text(["calm-07"])

    page.get_by_role("table", name="Past events").get_by_role("link").click()
    assert flags_drawn(page)["y"] == [25]
    page.go_back()
    expect(page.get_by_role("heading", level=1)).to_have_text("plant")


def test_another_threshold_shows_what_would_have_been_flagged_and_changes_nothing(page, served, faulty):
    before = served.client.get("/v1/streams/plant/events").json()
    methods = set()
    page.on("request", lambda request: methods.add(request.method))
    page.goto("ui#/streams/plant")
    page.get_by_role("table", name="Series").get_by_role("link", name=MARKUP).click()
    assert flags_drawn(page)["y"] == [25, 60]

    enter(page, "Try another threshold", "6")
    expect(page.get_by_text("1 event in the kept history, where the stream raised 2 at its own 1.5.")).to_be_visible()
    assert flags_drawn(page)["y"] == [60]
    expect(page).to_have_url(re.compile("threshold=6"))
    enter(page, "Try another threshold", "high")
    expect(refusal(page, "Try another threshold")).to_contain_text("option 'threshold'")
    page.get_by_role("button", name="Reset").click()
    expect(page.get_by_role("alert")).to_have_count(0)
    assert flags_drawn(page)["y"] == [25, 60]
    assert methods == {"GET"}
    assert served.client.get("/v1/streams/plant/events").json() == before


def test_a_stream_is_created_watched_live_and_deleted_after_a_confirmation(page, served):
    page.goto("ui#/streams")
    page.get_by_role("button", name="New stream").click()
    enter(page, "Name", "no spaces")
    expect(refusal(page, "Name")).to_contain_text("is not a stream's name")
    page.get_by_label("Name").fill("hall")
    enter(page, "Lateness", "a while")
    expect(refusal(page, "Lateness")).to_contain_text("is not a duration")
    enter(page, "Lateness", "0s")
    expect(page.get_by_text("Waiting for readings", exact=True)).to_be_visible()

    frame = sensor("pump", 4, start=pd.Timestamp.now("UTC").floor("min") - pd.Timedelta(minutes=5))
    append(served, frame[:3], "hall")
    page.get_by_role("link", name="pump").click()
    expect(page.get_by_text("There is no band yet")).to_be_visible()
    append(served, frame[3:], "hall")
    expect(page.get_by_text(f"Newest cell {minute(frame.time[3])}")).to_be_visible()
    assert frame.value.tolist() in [trace["y"] for trace in traces(page)]

    page.get_by_role("link", name="hall").click()
    page.get_by_role("button", name="Delete stream").click()
    page.keyboard.press("Enter")  # the focus starts on Cancel
    expect(page.get_by_role("dialog")).to_have_count(0)
    assert served.client.get("/v1/streams/hall").status_code == 200
    page.get_by_role("button", name="Delete stream").click()
    page.get_by_role("dialog").get_by_role("button", name="Delete").click()
    expect(page.get_by_role("heading", level=1)).to_have_text("Streams")
    page.goto("ui#/streams/hall")
    expect(page.get_by_role("alert")).to_contain_text("there is no stream 'hall'")


def test_a_silent_series_is_flagged_after_its_last_cell(page, served):
    served.client.put("/v1/streams/quiet?step=1min&silence=1s").raise_for_status()
    append(served, sensor("pump", 3, start=pd.Timestamp.now("UTC").floor("min") - pd.Timedelta(minutes=5)), "quiet")
    page.goto("ui#/streams/quiet")
    page.get_by_role("table", name="Open events").get_by_role("link").click()
    expect(chart(page).get_by_role("status")).to_contain_text("Flagssilent")
    assert flags_drawn(page)["text"] == ["silent"]
    served.client.delete("/v1/streams/quiet").raise_for_status()


def test_no_view_is_wider_than_a_phone(new_page, served, faulty):
    page = new_page(served.url, viewport={"width": 340, "height": 700}, color_scheme="dark", has_touch=True)
    overflow = "document.documentElement.scrollWidth - document.documentElement.clientWidth"
    for address, last_to_come in {
        "file": ".examples",
        "file?example=sales": '.plot-area[aria-busy="false"]',
        "service": "table",
        "streams": "table",
        "streams/plant": "table",
    }.items():
        page.goto("about:blank")
        page.goto(f"ui#/{address}")
        page.locator(last_to_come).first.wait_for()
        assert page.evaluate(overflow) == 0, address
    page.get_by_role("link", name=MARKUP).first.tap()
    chart(page)
    assert page.evaluate(overflow) == 0
