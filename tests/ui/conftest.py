"""One browser and one service for all the page's tests."""

import re

import pytest

from loadtest.support.service import Service
from tests.deploy.programs import program
from tests.support.receiver import Receiver

CONFIG = """
[pipelines.comfort]
description = "Unusual hours of <i>felt</i> temperature."
step = "1h"
agg = {{ temperature = "max" }}
derive = {{ felt = "temperature + 0.1 * humidity" }}
model = {{ kind = "outliers", threshold = 2.5 }}

[pipelines.swing]
step = "1min"
model = {{ kind = "python", entry = "models:swing", window = 3, inputs = ["value"], outputs = ["swing"] }}

[streams.plant]
step = "1min"
alertmanager = "{alertmanager}"
webhook = "{webhook}"
"""
MODELS = "def swing(windows):\n    return windows.max(axis=1) - windows.min(axis=1)\n"
FLAGS = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
PATIENCE_MS = 60_000
REPORT_VIOLATIONS = "addEventListener('securitypolicyviolation', (event) => reportError(event.violatedDirective))"


# Not for the session, because Playwright keeps an event loop running, beside which no async test could.
@pytest.fixture(scope="package")
def browser():
    sync_api = pytest.importorskip("playwright.sync_api")
    chromium = program("chromium")
    sync_api.expect.set_options(timeout=PATIENCE_MS)
    with sync_api.sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=FLAGS)


@pytest.fixture(scope="package")
def receiver():
    with Receiver() as running:
        yield running


@pytest.fixture(scope="package")
def served(browser, receiver, tmp_path_factory):
    folder = tmp_path_factory.mktemp("config")
    (folder / "models.py").write_text(MODELS)
    (folder / "evenstep.toml").write_text(CONFIG.format(alertmanager=receiver.url, webhook=f"{receiver.url}/hook"))
    patient = {"timeout_ms": 240_000, "batch_timeout_ms": 240_000}  # the first append may compile its kernels
    with Service(device="cpu", front_ends=1, config=folder / "evenstep.toml", **patient) as running:
        yield running


@pytest.fixture
def new_page(browser):
    """Fails the test if a script throws, the policy is violated, or the page asks for anything outside `url`."""
    contexts = []
    faults = []

    def new_page(url, **settings):
        usual = {"viewport": {"width": 1280, "height": 900}, "timezone_id": "Asia/Tokyo", "reduced_motion": "reduce"}
        context = browser.new_context(base_url=f"{url}/", **(usual | settings))
        contexts.append(context)
        context.set_default_timeout(PATIENCE_MS)
        context.add_init_script(REPORT_VIOLATIONS)
        context.on("weberror", lambda fault: faults.append(fault.error.stack or fault.error.message))
        is_own = re.compile(f"blob:|{re.escape(url)}/").match
        context.on("request", lambda request: is_own(request.url) or faults.append(request.url))
        return context.new_page()

    yield new_page
    for context in contexts:
        context.close()
    assert faults == []


@pytest.fixture
def page(new_page, served):
    return new_page(served.url)
