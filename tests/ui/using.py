"""What a user does on the page, and what they see there."""

import numpy as np
import pandas as pd
import pytest

expect = pytest.importorskip("playwright.sync_api").expect

MARKUP = "<a href='x'><b>%{y}</b></a> &amp; \"é\" #?/+"
START = pd.Timestamp("2026-03-02", tz="UTC")


def sensor(name, cells, *, start=START, spikes=(), column="value", seed=0):
    """A reading a minute. `spikes` are pairs of a cell and its value."""
    values = np.random.default_rng(seed).normal(20, 0.5, cells).round(2)
    for cell, value in spikes:
        values[cell] = value
    return pd.DataFrame({"id": name, "time": pd.date_range(start, periods=cells, freq="min"), column: values})


def open_file(page, name, content, options=""):
    page.goto("about:blank")
    page.goto(f"ui#/file?{options}")
    content = content.encode() if isinstance(content, str) else content
    with page.expect_file_chooser() as chooser:
        page.get_by_role("button", name="Choose a file").click()
    chooser.value.set_files({"name": name, "mimeType": "application/octet-stream", "buffer": content})


def enter(page, label, text):
    page.get_by_label(label, exact=True).fill(text)
    page.keyboard.press("Enter")


def choose_columns(page, role, *names):
    page.get_by_label(role, exact=True).click()
    for box in page.locator(".picker-panel").get_by_role("checkbox").all():
        box.set_checked(box.get_attribute("aria-label") in names)
    page.get_by_role("button", name="Apply").click()


def chart(page):
    """Waits until it shows the latest result."""
    expect(page.locator('.outcome[aria-busy="true"]')).to_have_count(0)
    area = page.locator('.plot-area[aria-busy="false"]')
    area.wait_for()
    return area


def traces(page):
    """What plotly was given to draw."""
    return chart(page).locator(".plot").evaluate("(plot) => plot.data")


def flags_drawn(page):
    (flags,) = [trace for trace in traces(page) if trace["mode"] == "markers+text"]
    return flags


def legend(page):
    chart(page)
    return page.get_by_role("group", name="Layers").get_by_role("button").all_inner_texts()


def fact(page, name):
    return page.locator(".facts > div").filter(has=page.get_by_text(name, exact=True)).locator("dd")


def rows(page, table):
    body = page.get_by_role("table", name=table, exact=True).locator("tbody")
    body.wait_for()
    return body.evaluate("(body) => [...body.rows].map((row) => [...row.cells].map((cell) => cell.textContent))")


def refusal(page, label):
    """The message beside a control."""
    return page.locator(".field").filter(has=page.get_by_label(label, exact=True)).get_by_role("alert")


def choose(page, name):
    page.get_by_role("radio", name=name).check()
