import json
import os
import subprocess
import sys
from html.parser import HTMLParser
from pathlib import Path
from shutil import which

import numpy as np
import pytest

from loadtest.harness.checker import difference
from loadtest.harness.wrk import wrk_rate
from loadtest.support.raw_client import post_bytes
from loadtest.support.traffic import Load
from tests.loadtest.mock_service import MIB, STAGE_MS, MockService, first_value

# A target that the slowest machine meets.
BRIEF = ["--seconds=0.6", "--connections=4", "--processes=1", "--p99-ms=20000"]


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags = set()
        self.plots = []
        self.text = ""
        self.feed(path.read_text("utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        if tag == "img":
            assert dict(attributes)["src"].startswith("data:image/svg+xml;base64,")
            self.plots.append(dict(attributes)["alt"])

    def handle_data(self, data):
        self.text += data


@pytest.fixture
def loadtest(tmp_path):
    def run(*flags, status=0, **environment):
        command = [sys.executable, "-m", "loadtest", *BRIEF, "--output", tmp_path, *flags]
        root = Path(__file__).parents[2]
        ended = subprocess.run(command, cwd=root, env=os.environ | environment, capture_output=True, text=True)
        assert (ended.returncode, "Traceback" in ended.stderr) == (status, False), ended.stdout + ended.stderr
        if not (tmp_path / "report.json").exists():
            return ended.stderr
        return json.loads((tmp_path / "report.json").read_bytes()), Page(tmp_path / "report.html")

    return run


def test_with_no_url_it_starts_services_and_sweeps(loadtest):
    report, page = loadtest("--device=cpu", "--front-ends=1", "--max-rate=30", "--batch-sizes=1", "--seconds=0.5")

    assert 0 < report["capacity"]["rate"] <= 30
    assert report["checked_against"].startswith("evenstep.transform")
    assert sum(run["checked"] for run in report["runs"]) > 0
    trials = report["sweep"]["trials"]
    assert [trial["setting"]["max_batch_size"] for trial in trials] == [1024, 1]
    assert trials[1]["peak"]["inside"]["mean_batch_size"] == 1
    assert page.plots[-2:] == ["Utilisation", "Batch size and wait"]
    assert "The service has no GPU" in page.text


@pytest.mark.parametrize("flags", [["--option=time_format=epoch_ms"], ["--series=2", "--format=arrow"]], ids=str)
def test_a_users_file_is_sent_and_its_name_stays_text(loadtest, service, tmp_path, flags):
    file = tmp_path / "<script>&amp;.csv"
    rows = (f"{pump};0{day}.02.2026;{day},5;{day * day}\n" for pump in "abcd" for day in (1, 2, 4, 5))
    file.write_text("pump;when;flow;head\n" + "".join(rows))

    report, page = loadtest("--url", service.url, "--closed-loop", "--file", file, "--option=dayfirst=true", *flags)

    [run] = report["runs"]
    assert run["checked"] > 0
    assert (run["wrong"], run["failed"], report["sweep"]) == ([], 0, None)
    assert file.name in page.text
    assert not page.tags & {"script", "link"}


def test_a_gpus_metrics_are_read_and_plotted(loadtest, tmp_path):
    with MockService() as mock:
        report, page = loadtest("--url", mock.url, "--pipeline=risk", "--rate", "30", "60", EVENSTEP_API_KEY="s3cret")

    inside = report["runs"][1]["inside"]
    assert inside["stage_ms"] == pytest.approx(STAGE_MS | {"queue": 1})
    assert [size for size, batches in inside["batches_by_size"].items() if batches] == ["4"]
    assert list(inside["gpu"].values()) == [200 * MIB, 300 * MIB, 1024 * MIB, 0.4, 1]
    assert "VRAM" in page.plots
    assert "The high-water mark is 300 MiB, and the limit 1,024 MiB." in page.text
    assert {headers["Authorization"] for headers, _ in mock.seen} == {"Bearer s3cret"}
    assert len({body for _, body in mock.seen}) == 64
    assert "s3cret" not in page.text + json.dumps(report)


def test_a_reply_that_changes_under_load_fails_the_test(loadtest):
    def crossed(handler, body):
        unloaded = "python-httpx" in handler.headers.get("User-Agent", "")
        first_value(handler, body if unloaded else body.replace(b'"values":[', b'"values":[-'))

    with MockService(crossed) as mock:
        report, page = loadtest("--url", mock.url, "--pipeline=risk", "--closed-loop", status=1)

    assert report["runs"][0]["miss"] == "wrong replies"
    assert "column 'risk', row 0: -" in page.text


def test_a_run_in_which_everything_fails_still_has_a_report(loadtest):
    def shedding(handler, body):
        first_value(handler, body) if "User-Agent" in handler.headers else handler.answer(b"", 429)

    with MockService(shedding) as mock:
        report, page = loadtest("--url", mock.url, "--pipeline=risk", "--rate=50")

    assert (report["runs"][0]["achieved_per_s"], report["runs"][0]["p99_ms"]) == (0, None)
    assert "with status 429" in page.text


def test_the_generator_alone_leaves_the_service_be(loadtest):
    with MockService() as mock:
        report, _ = loadtest("--url", mock.url, "--pipeline=risk", "--generator-only")

    assert report["runs"][0]["statuses"]["200"] > len(mock.seen) == 2


@pytest.mark.skipif(not which("wrk"), reason="needs wrk")
def test_wrk_is_given_the_same_requests():
    bodies = {b"a\0b", b"\xff\r\n"}
    with MockService(lambda handler, _: handler.answer(b"")) as mock:
        rate = wrk_rate(mock.url, Load(0, [post_bytes("/", {}, body) for body in bodies], 1, 2), 1)

    assert 0 < rate <= len(mock.seen) * 1.01
    assert {body for _, body in mock.seen} == bodies


@pytest.mark.parametrize(
    ("flags", "status", "message"),
    [
        (["--rate=nan"], 2, "'nan' is not between"),
        (["--device=cpu"], 2, "--device cannot change a service that --url names"),
        (["--url=localhost:80"], 1, "is not like http://127.0.0.1:8000"),
        (["--pipeline=outlier"], 1, "did you mean 'outliers'?"),
        (["--option=stepp=1h"], 1, "did you mean 'step'?"),
        (["--file=absent.csv"], 1, "No such file"),
    ],
)
def test_bad_input_is_explained(loadtest, service, flags, status, message):
    assert message in loadtest("--url", service.url, *flags, status=status)


@pytest.mark.parametrize(
    ("change", "fault"),
    [
        ({"x": [1 + 1e-12, np.nan]}, None),
        ({"x": [1.001, np.nan]}, "column 'x', row 0: 1.001, not 1.0"),
        ({"x": [1.0, 0.0]}, "column 'x', row 1: 0.0, not nan"),
        ({"id": ["a", "b"]}, "column 'id', row 1: b, not a"),
        ({"id": ["a"], "x": [1.0]}, "1 rows, not 2"),
        ({"y": [0.0, 0.0]}, "the columns id, x, y, not id, x"),
    ],
)
def test_differences_are_named(change, fault):
    expected = {"id": np.array(["a", "a"]), "x": np.array([1, np.nan])}
    assert (
        difference(expected | {name: np.array(values) for name, values in change.items()}, expected, 1e-9, 1) == fault
    )
