import re

import pytest

from evenstep import transform
from evenstep.cli.calibrate import THRESHOLDS
from evenstep.cli.main import main

LABELS = """id,start,end
$pump_$,2025-03-13 16:35,2025-03-13 16:45
s7,2025-03-13 20:00:30,2025-03-13 20:00:30
s1,2025-03-13 12:00,2025-03-13 13:00
s1,2025-03-13 00:10,2025-03-13 00:20
"""


@pytest.fixture
def calibrate(capsys, tmp_path):
    """Gives the lines above the table, and the table's rows by threshold. Or else the one line of an error."""

    def call(file, *flags, labels=None, status=0):
        if labels is not None:
            (tmp_path / "labels.csv").write_text(labels, "utf-8")
            flags = (*flags, "--labels", str(tmp_path / "labels.csv"))
        assert main(["calibrate", str(file), *flags]) == status
        out, err = capsys.readouterr()
        if status:
            return err.splitlines()[-1]
        heading, table = out.split("\n\n")
        rows = [re.split(" {2,}", line.strip()) for line in table.splitlines()[1:]]
        return heading.splitlines(), {threshold: cells for threshold, *cells in rows}

    return call


def test_each_row_is_what_the_pipeline_flags_in_the_time_that_has_scores(calibrate, plant, plant_file):
    heading, rows = calibrate(plant_file, "--threshold", "0.5")
    assert heading == ["series:    8", "scored:    0.8611 days a series"]  # 1,240 minutes
    assert list(map(float, rows)) == [0.5, *THRESHOLDS]
    assert {threshold: cells[3:] for threshold, cells in rows.items() if cells[3:]} == {
        "0.5": ["given"],
        "1.5": ["default"],
    }
    for threshold, (flags, rate, series, *_) in rows.items():
        flagged = transform(plant, "anomaly", threshold=threshold, only="anomalies")
        assert (int(flags), int(series)) == (len(flagged), flagged["id"].nunique())
        assert float(rate) == pytest.approx(len(flagged) / (8 * 1240 / 1440), rel=5e-3)


@pytest.mark.parametrize(
    ("labels", "flags"),
    [
        (LABELS, []),
        (LABELS, ["--tz", "Asia/Tokyo"]),
        (re.sub(r" (\d\d:\d\d(:\d\d)?)", r"T\1+09:00", LABELS), ["--tz", "Asia/Tokyo"]),
        ("\ufeff" + LABELS.replace(",", " ; ").replace("2025-03-13", "13.03.2025").replace("\n", "\r\n"), []),
        ("Outages in March\n\n" + LABELS.replace("id,start,end", "Sensor,Start time,End time") + ",,\n", []),
    ],
    ids=["plain", "in tz", "with offsets", "from a German spreadsheet", "with a title"],
)
def test_labels_are_caught_or_missed_and_other_flags_are_false(calibrate, plant_file, labels, flags):
    heading, rows = calibrate(plant_file, *flags, labels=labels)
    assert heading[-1] == "labels:    4; 1 outside the time that has scores, and not counted"
    assert rows["3"][3:] == ["2", "1", "1"]


@pytest.mark.parametrize(
    ("label", "counts"),
    [
        ("2025-03-13,2025-03-13", ["1", "0", "0"]),
        ("2025-03-13 17:00,", ["1", "0", "1"]),
        ("2025-03-13 16:00,2025-03-13 16:40", ["1", "0", "1"]),
        ("2025-03-13 16:00,2025-03-13 16:39:59", ["0", "1", "2"]),
        ("2025-03-13 16:41,2025-03-13 17:00", ["0", "1", "2"]),
        ("2025-03-14 00:00,2025-03-15", ["0", "0", "2"]),
    ],
)
def test_one_series_needs_no_id(calibrate, plant, tmp_path, label, counts):
    plant[plant["id"] == "$pump_$"].drop(columns="id").to_csv(tmp_path / "one.csv", index=False)
    _, rows = calibrate(tmp_path / "one.csv", labels=f"start,end\n{label}\n")
    assert rows["3"][3:] == counts


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        (LABELS + "$pump$,2025-03-13,2025-03-13", "row 5: the data has no series '$pump$'; did you mean '$pump_$'?"),
        (LABELS + ",2025-03-13,2025-03-13", "row 5: the id is missing"),
        (LABELS + "s1,2025-03-13 10:00,2025-03-13 09:00", "row 5: the end, '2025-03-13 09:00', is before the start"),
        (LABELS + "s1,2025-03-13 10:00,lunch", "row 5: 'lunch' in column 'end' is not a time"),
        ("id,start,end\ns1,01/03/2025 10:00,01/03/2025 11:00", "dayfirst"),
        ("start,end\n2025-03-13,2025-03-13", "the data has 8 series, so it needs a column id"),
        ("id,when\ns1,2025-03-13", "it needs the columns start and end, but has 'id', 'when'"),
        ("id,start,end\n", "there are no labels"),
    ],
)
def test_a_bad_label_is_named(calibrate, plant_file, labels, message):
    line = calibrate(plant_file, labels=labels, status=1)
    assert line.startswith("evenstep: --labels 'labels.csv': ")
    assert message in line


def test_a_polling_pipeline_is_calibrated_on_the_whole_file(calibrate, plant_file, tmp_path):
    config = tmp_path / "pipelines.toml"
    config.write_text(
        "[pipelines.page]\nstart = 'now-3d'\nend = 'now'\nsince = 'now-5min'\nonly = 'events'\n"
        "model = { kind = 'anomaly', threshold = { x = 3 } }"
    )
    _, rows = calibrate(plant_file, "--config", str(config), "--pipeline", "page")
    assert rows["by column"] == [*rows["3"], "configured"]
    assert rows["3"][0] == "3"


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--step", "10min"], "after 200 cells with a reading, and the longest series has 144 at step 10min"),
        (["--step", "10min", "--silence", "1h", "--end", "2025-03-15"], "too little history"),
        (["--since", "2026-01-01"], "no cell in the range that was asked for has a score"),
        (["--pipeline", "forecast"], "'forecast' has no threshold"),
    ],
)
def test_nothing_to_count_says_why(calibrate, plant_file, flags, message):
    assert message in calibrate(plant_file, *flags, status=1)
