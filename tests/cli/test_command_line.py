import gzip
import io
import json

import pandas as pd
import pyarrow.parquet as pq
import pytest

from evenstep.cli.main import main
from tests.formats.test_xlsx import SHEET, workbook

CSV = "id;Zeit;x\n$a_$;13.01.2025;1\n$a_$;14.01.2025;2\n$a_$;17.01.2025;5\nb;14.01.2025;7,5\n"


@pytest.fixture
def file(tmp_path):
    (tmp_path / "in.CSV").write_text(CSV)
    return str(tmp_path / "in.CSV")


def test_the_table_goes_to_stdout_and_the_summary_to_stderr(file, capfd):
    assert main(["run", file, "--step", "1d", "--tail", "1"]) == 0
    out, err = capfd.readouterr()
    assert out.splitlines() == [
        "id,timestamp,x,x_imputed",
        "$a_$,2025-01-17T00:00:00Z,5,false",
        "b,2025-01-14T00:00:00Z,7.5,false",
    ]
    assert err.splitlines()[-4:] == [
        "series:      2",
        "step:        1d",
        "imputed:     33.3% of 6 cells",
        "longest gap: 2 cells from 2025-01-15T00:00:00Z, in column 'x' of series '$a_$'",
    ]


def test_the_output_format_follows_its_name(file, tmp_path):
    for name in ("out.parquet", "out.json.gz"):
        assert main(["run", file, "--step", "1d", "-o", str(tmp_path / name)]) == 0
    assert pq.read_table(tmp_path / "out.parquet")["x"].to_pylist() == [1, 2, 3, 4, 5, 7.5]
    assert json.loads(gzip.decompress((tmp_path / "out.json.gz").read_bytes()))["series"][1]["columns"]["x"] == [7.5]


@pytest.mark.parametrize(
    "options",
    [
        ["--features", "calendar", "--fill", "none"],
        ["--pipeline", "outliers", "--tail", "2", "--time-format", "epoch_s"],
        ["--schema", "input", "--missing-values", "-1,2"],
    ],
)
def test_a_service_gives_what_this_process_does(file, service, capfd, options):
    assert main(["run", file, "--step", "1d", *options]) == 0
    local = capfd.readouterr()
    assert main(["run", file, "--step", "1d", "--url", service.url, *options]) == 0
    remote = capfd.readouterr()
    pd.testing.assert_frame_equal(pd.read_csv(io.StringIO(remote.out)), pd.read_csv(io.StringIO(local.out)), rtol=1e-9)
    assert remote.err.splitlines()[-4:] == local.err.splitlines()[-4:]


@pytest.mark.parametrize("on_service", [False, True])
def test_a_workbook_comes_back_under_its_own_names(tmp_path, service, capfd, on_service):
    rows = [[*row, "Any, note" if row is SHEET[0] else "fine"] for row in SHEET[:3]]
    (tmp_path / "in.xlsx").write_bytes(workbook(Old=SHEET, New=rows))
    options = ["--sheet", "New", "--schema", "input", "--missing-values", "-9999,1200", "--columns", "kWh"]
    assert main(["run", str(tmp_path / "in.xlsx"), *options, *(["--url", service.url] if on_service else [])]) == 0
    out, err = capfd.readouterr()
    assert out.splitlines() == ["Meter,Read at,kWh", "north,2026-02-03 00:00:00,1.234", "north,2026-02-03 00:15:00,"]
    assert err.splitlines()[-1] == "left out:    'Any, note'"


@pytest.mark.parametrize("on_service", [False, True])
def test_no_series_give_the_header_alone(tmp_path, service, capfd, on_service):
    (tmp_path / "in.json").write_text('{"status": "success", "data": {"resultType": "matrix", "result": []}}')
    assert main(["run", str(tmp_path / "in.json"), *(["--url", service.url] if on_service else [])]) == 0
    assert capfd.readouterr().out == "id,timestamp,value,value_imputed\n"


def test_a_plot_shows_filled_cells_and_anomalies(file, tmp_path):
    from matplotlib.image import imread

    plot = tmp_path / "plot.png"
    assert main(["run", file, "--step", "1d", "--pipeline", "outliers", "--threshold", "1", "--plot", str(plot)]) == 0
    below_the_legend = (imread(plot)[40:, :, :3] * 255).round().reshape(-1, 3)
    assert {(230, 159, 0), (208, 28, 28)} <= set(map(tuple, below_the_legend.astype(int).tolist()))


@pytest.mark.parametrize(
    ("arguments", "mention"),
    [
        (["--step", "soon"], "'step'"),
        (["--pipeline", "nope"], "'nope'"),
        (["-o", "out.xlsx"], ".csv"),
        (["--device", "gpu"], "gpu"),
        (["--model", "amazon/chronos-bolt-tiny"], "'forecast'"),
        (["--pipeline", "forecast", "--model", ""], "Chronos"),
        (["--pipeline", "forecast", "--model", "a/b", "--url", "http://localhost:1"], "--model"),
    ],
)
def test_an_error_is_one_line(file, capsys, arguments, mention):
    assert main(["run", file, *arguments]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert mention in line
