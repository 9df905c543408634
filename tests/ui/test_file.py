"""Trying a file."""

import gzip
import io
import json
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pytest

import evenstep
from evenstep.formats.media import _BY_SUFFIX, _CODEC_BY_SUFFIX, file_format
from tests.deploy.programs import program
from tests.ui.using import (
    MARKUP,
    START,
    chart,
    choose,
    choose_columns,
    enter,
    expect,
    fact,
    flags_drawn,
    legend,
    open_file,
    refusal,
    rows,
    sensor,
    traces,
)

AS_CSV = {"Content-Type": "text/csv"}
GAPPY = "time,value\n2026-03-02 08:00,60\n2026-03-02 08:01,62\n2026-03-02 08:02,64\n2026-03-02 08:05,70\n"


def test_a_browser_at_the_root_gets_from_an_example_to_a_flag_and_its_reason(page):
    page.goto("")
    page.get_by_role("button", name="Pump sensors").click()
    assert legend(page) == ["Flags", "Imputed", "Grid", "Expected", "Readings", "Normal band"]
    for label, found in {"Id": "pump", "Time": "time", "Values": "pressure"}.items():
        expect(page.get_by_label(label, exact=True)).to_have_text(f"{found}found")
    expect(fact(page, "Series")).to_have_text("12")

    choose(page, "pump-03")
    assert [label for label in flags_drawn(page)["text"] if label] == ["spike", "shift"]
    page.get_by_role("button", name="2026-03-13 00:50").click()
    expect(chart(page).get_by_role("status")).to_contain_text("2026-03-13 00:50 UTCFlagsspike, score")

    enter(page, "Threshold", "5.3")
    expect(page.get_by_role("radio", name="pump-03 1 flag")).to_be_checked()
    page.reload()
    assert flags_drawn(page)["text"] == ["spike"]


def test_the_summary_and_the_chart_show_how_a_file_was_understood(page):
    open_file(page, "gappy.csv", GAPPY)
    for name, value in {"Rows": "4", "Series": "1", "Step": "1min", "Gaps": "1 33.3% of cells"}.items():
        expect(fact(page, name)).to_have_text(value)
    readings, grid, _, imputed = (trace["y"] for trace in traces(page))
    assert (readings, grid) == ([60, 62, 64, 70], [60, 62, 64, 66, 68, 70])
    assert imputed == [None, None, None, 66, 68, None]
    assert rows(page, "Rows")[3] == ["2026-03-02 08:03", "66", "yes"]

    page.get_by_label("Zone of the times shown").select_option("Asia/Tokyo")
    expect(page.get_by_role("columnheader").first).to_have_text("Time (Asia/Tokyo)")
    assert rows(page, "Rows")[3][0] == "2026-03-02 17:03"
    enter(page, "Step", "2min")
    expect(fact(page, "Step")).to_have_text("2min")
    assert traces(page)[1]["y"] == [61, 64, 70]


def test_every_format_can_be_dropped_and_text_can_be_pasted(page):
    frame = sensor("a", 5).assign(time=lambda each: each.time.dt.tz_localize(None))
    workbook = io.BytesIO()
    frame.to_excel(workbook, index=False)
    files = {
        "a.PARQUET": frame.to_parquet(),
        "a.xlsx": workbook.getvalue(),
        "a.jsonl.zst": pa.compress(
            frame.to_json(orient="records", lines=True, date_format="iso").encode(), "zstd", True
        ),
        "a.b.csv.gz": gzip.compress(frame.to_csv(index=False).encode()),
        "no ending": frame.to_csv(index=False, sep=";").encode("utf-16"),
    }
    page.goto("ui")
    page.get_by_text("Drop a file here").wait_for()
    transfer = """([name, bytes]) => {
        const transfer = new DataTransfer();
        transfer.items.add(new File([new Uint8Array(bytes)], name));
        return transfer;
    }"""
    for name, content in files.items():
        page.dispatch_event("main", "drop", {"dataTransfer": page.evaluate_handle(transfer, [name, list(content)])})
        expect(page.get_by_role("heading", level=1)).to_have_text(name)
        assert traces(page)[1]["y"] == frame.value.tolist()

    page.get_by_role("button", name="Change file").click()
    page.get_by_role("button", name="Paste data").click()
    page.get_by_role("textbox").fill(json.dumps({"timestamps": [0, 60], "values": {"heat": [1, 2]}}))
    page.get_by_role("button", name="Use it").click()
    assert traces(page)[1]["y"] == [1, 2]
    expect(page.get_by_label("Time", exact=True)).to_be_disabled()

    names = [f"a{ending}{compression}" for ending in _BY_SUFFIX for compression in ("", *_CODEC_BY_SUFFIX)]
    declared = """async (names) => {
        const { headersOf, sourceOf } = await import("./ui/file/source.js");
        return names.map((name) => headersOf(sourceOf(new File([], name))));
    }"""
    for name, headers in zip(names, page.evaluate(declared, names), strict=True):
        form = file_format(Path(name))
        assert (headers["Content-Type"], headers.get("Content-Encoding")) == (form.media, form.codec)


def test_each_refusal_is_beside_the_control_that_fixes_it(page, served):
    lines = [f"{site},{kind},0{day}/02/2026,{day}" for site in ("Köln", "Ulm") for kind in "xy" for day in (1, 2, 3)]
    body = "\n".join(["site,kind,day,load", *lines, "Ulm,y,04/02/2026,broken"]).encode("cp1252")

    def words(query="", charset="windows-1252"):
        headers = {"Content-Type": f"text/csv; charset={charset}"}
        return served.client.post(f"/v1/pipelines/preprocess?{query}", content=body, headers=headers).json()["detail"]

    open_file(page, "export.csv", body)
    expect(refusal(page, "Charset")).to_have_text(words(charset="utf-8"))
    page.get_by_role("button", name="Go to “Charset”").click()
    page.keyboard.type("windows-1252\n")
    expect(refusal(page, "Day comes first")).to_have_text(words())
    page.get_by_label("Day comes first").select_option("yes")
    expect(refusal(page, "Id")).to_have_text(words("dayfirst=true"))
    assert rows(page, "First rows")[0] == ["Köln", "x", "01/02/2026", "1"]
    choose_columns(page, "Id", "site", "kind")
    expect(refusal(page, "Missing values")).to_contain_text(words("dayfirst=true&id_column=site,kind"))
    page.get_by_role("button", name="Leave out such series").click()
    expect(page.get_by_text("1 series left out")).to_be_visible()
    expect(page.get_by_role("radiogroup", name="Series")).to_have_text("Köln/xKöln/yUlm/x")
    expect(page.get_by_role("alert")).to_have_count(0)

    enter(page, "Step", "soon")
    expect(refusal(page, "Step")).to_have_text(words("step=soon"))


def test_a_back_test_shows_the_services_scores_beside_the_naive_forecasts(page, served):
    page.goto("ui#/file?example=sales")
    assert legend(page) == ["Forecast", "80% band", "Imputed", "Grid", "Readings"]
    assert rows(page, "Rows")[0][0] == "2026-03-02"
    enter(page, "Back-test windows", "2")
    expect(page.get_by_role("radio", name="Scores")).to_be_checked()
    choose(page, "York/tea")
    own, mean = rows(page, "Back-test scores")
    assert "Cutoffs" in legend(page)

    choose(page, "curl")
    with page.expect_download() as saved:
        page.get_by_role("button", name="Save sales.csv").click()
    url = "/v1/pipelines/forecast?id_column=Store,Item&future_columns=Price,Promo&backtest=2&only=scores"
    reply = served.client.post(url, content=saved.value.path().read_bytes(), headers=AS_CSV | {"Accept": "text/csv"})
    scores = pd.read_csv(io.StringIO(reply.text), index_col="id")[["Units_mae", "Units_naive_mae"]]
    assert list(map(float, own[1:3])) == pytest.approx(scores.loc["York/tea"].tolist(), rel=1e-3)
    assert list(map(float, mean[1:3])) == pytest.approx(scores.mean().tolist(), rel=1e-3)


def test_the_download_and_each_copied_request_give_one_result_and_names_stay_text(page, tmp_path):
    column = "<i>it's</i> $HOME `x` [1]"
    name = "-it's $(a) file.csv"
    frame = pd.concat([sensor("calm", 300, column=column), sensor(MARKUP, 300, column=column, spikes=[(280, 99)])])
    frame["other"] = 1
    frame.to_csv(tmp_path / name, index=False)
    open_file(page, name, (tmp_path / name).read_bytes(), "pipeline=anomaly&threshold=2")
    expect(page.get_by_role("heading", name=MARKUP)).to_be_visible()
    choose_columns(page, "Values", column)
    chart(page).press("ArrowLeft")
    assert page.locator("main").locator("a, i").count() == 0
    figure = chart(page).locator(".plot").evaluate("(plot) => JSON.stringify([plot.data, plot.layout])")
    assert "href" not in figure
    assert "HOME" not in figure

    page.get_by_label("Format of the download").select_option("Parquet")
    with page.expect_download() as saved:
        page.get_by_role("button", name="Download").click()
    result = pd.read_parquet(saved.value.path())
    assert result.loc[result[f"{column}_anomaly"], ["id", f"{column}_reason"]].values.tolist() == [[MARKUP, "spike"]]

    def copied(tab):
        choose(page, tab)
        page.get_by_role("button", name="Copy").click()
        expect(page.get_by_role("button", name="Copied")).to_be_visible()
        return page.evaluate("navigator.clipboard.readText()")

    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    direct = {"cwd": tmp_path, "env": {"PATH": str(Path(program("curl")).parent)}}
    by_curl = pd.read_csv(io.BytesIO(subprocess.check_output(["/bin/sh", "-c", copied("curl")], **direct)))
    subprocess.check_call([sys.executable, "-c", f"{copied('Python')}\nresult.to_parquet('out')"], **direct)
    (tmp_path / "evenstep.toml").write_text(copied("Config"))
    by_config = evenstep.transform(frame, "it_s_a_file_anomaly", config=tmp_path / "evenstep.toml")
    for other in (by_curl, pd.read_parquet(tmp_path / "out"), by_config):
        assert list(other.columns) == list(result.columns)
        assert other[f"{column}_upper"].tolist() == pytest.approx(result[f"{column}_upper"].tolist(), nan_ok=True)


def test_thousands_of_series_are_ranked_and_searched(page):
    cells = 20
    frame = sensor("", cells * 3000, spikes=[(cells * 2345 + 7, 900), (cells * 17 + 3, 30)])
    frame["id"] = [f"s{row // cells}" for row in range(len(frame))]
    open_file(page, "many.parquet", frame.to_parquet(), "pipeline=outliers&threshold=4")
    listed = page.get_by_role("radiogroup", name="Series").locator(".name")
    expect(listed.first).to_have_text("s2345")
    expect(listed.nth(1)).to_have_text("s17")
    assert flags_drawn(page)["y"] == [900]
    page.get_by_role("searchbox").fill("S299")
    expect(listed).to_have_count(11)
    choose(page, "s2999")
    assert traces(page)[1]["y"] == frame.value[-cells:].tolist()


def test_a_long_series_is_thinned_without_losing_a_spike_or_a_flag_and_can_be_cancelled(page):
    spikes = [(11, 70), (50_001, -40), (50_020, 80), (123_457, 26), (199_998, 90)]
    content = sensor("a", 200_000, spikes=spikes).to_parquet()
    held = []
    page.route("**/v1/pipelines/outliers*", lambda route: held.append(route))
    with page.expect_request("**/v1/pipelines/outliers*"):
        open_file(page, "long.parquet", content, "pipeline=outliers&threshold=50")
    expect(page.locator(".progress")).to_contain_text("Running the pipeline")
    with page.expect_event("requestfailed"):
        page.get_by_role("button", name="Cancel").click()
    held.pop().abort()
    page.unroute_all()
    page.get_by_role("button", name="Run again").click()

    readings, grid, _, flags = traces(page)
    assert flags["y"] == [70, -40, 80, 90]
    for trace in (readings, grid):
        assert len(trace["y"]) < 3000
        assert {(int(START.timestamp() * 1000) + 60_000 * cell, value) for cell, value in spikes} <= set(
            zip(trace["x"], trace["y"], strict=True)
        )
    page.get_by_role("table", name="Flags").get_by_role("button").nth(1).click()
    close_up = traces(page)[1]["x"]
    assert close_up == list(range(close_up[0], close_up[-1] + 1, 60_000))

    box = chart(page).bounding_box()
    page.mouse.move(box["x"] + 0.4 * box["width"], box["y"] + 100)
    page.mouse.down()
    page.mouse.move(box["x"] + 0.7 * box["width"], box["y"] + 100, steps=3)
    page.mouse.up()
    page.wait_for_function("() => document.querySelector('.plot').data[1].x.length < 70")
    page.mouse.dblclick(box["x"] + 200, box["y"] + 100)
    page.wait_for_function("() => document.querySelector('.plot').data[1].x.length > 1000")


def test_configured_pipelines_show_what_they_fix_and_what_they_add(page):
    frame = sensor("room", 3000, column="temperature", spikes=[(2000, 45)]).assign(humidity=50)
    open_file(page, "room.csv", frame.to_csv(index=False))
    page.get_by_label("Other pipelines").select_option("comfort")
    expect(page.get_by_label("Step", exact=True)).to_be_disabled()
    expect(page.get_by_label("Combine by")).to_have_value("temperature:max")
    page.get_by_label("Column", exact=True).select_option("felt")
    assert flags_drawn(page)["y"] == [50]

    open_file(page, "gappy.csv", GAPPY, "pipeline=swing")
    assert traces(page)[1]["y"] == [60, 62, 64, 66, 68, 70]
    assert rows(page, "Rows") == [["2026-03-02 08:05", "70", "no", "4"]]


def test_a_large_result_is_drawn_a_column_at_a_time_and_a_larger_one_can_still_be_downloaded(page):
    times = pd.date_range(START, periods=50_000, freq="90s")
    frame = pd.DataFrame({"time": times} | {f"v{number}": float(number) for number in range(4)})
    open_file(page, "wide.parquet", frame.to_parquet(), "pipeline=preprocess&step=10s&agg=v0:max,v3:sum")
    expect(page.get_by_text("one column at a time")).to_be_visible()
    page.get_by_label("Column", exact=True).select_option("v3")
    assert set(traces(page)[1]["y"]) == {3}
    enter(page, "Step", "1s")
    expect(page.get_by_role("heading", name="Too large to draw")).to_be_visible()
    expect(page.get_by_role("button", name="Download")).to_be_visible()


def test_the_keyboard_alone_opens_a_file_and_reads_its_cells(page):
    page.goto("ui")

    def tab_to(target):
        for _ in range(60):
            if target.evaluate("(element) => element === document.activeElement"):
                return
            page.keyboard.press("Tab")
        pytest.fail(f"Tab does not reach {target}")

    tab_to(page.get_by_role("button", name="Meter export"))
    page.keyboard.press("Enter")
    chart(page)
    tab_to(page.get_by_role("radio", name="south"))
    page.keyboard.press("ArrowDown")
    expect(page.get_by_role("heading", name="office")).to_be_visible()
    tab_to(chart(page))
    page.keyboard.press("ArrowRight")
    expect(chart(page).get_by_role("status")).to_contain_text("2026-01-27 23:00 UTC+01:00")
    page.keyboard.press("ArrowRight")
    expect(chart(page).get_by_role("status")).to_contain_text("2026-01-28 00:00 UTC+01:00")
    whole = len(traces(page)[0]["x"])
    page.keyboard.press("+")
    assert len(traces(page)[0]["x"]) == pytest.approx(whole / 2, rel=0.15)
