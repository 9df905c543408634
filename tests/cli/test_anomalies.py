"""`evenstep run` with the `anomaly` pipeline: its flags, its summary and its plot."""

import io

import pandas as pd
import pyarrow.parquet as pq
import pytest
from matplotlib.dates import num2date
from matplotlib.figure import Figure

from evenstep.cli.main import main

ANOMALY = ["--pipeline", "anomaly", "--threshold", "3"]


def test_every_option_has_a_flag(plant_file, capfd):
    options = ["--silence", "10min", "--direction", "up", "--min-change", "100", "--season", "60"]
    times = ["--start", "2025-03-13", "--end", "2025-03-14 00:30"]
    assert main(["run", *ANOMALY, *options, *times, "--only", "anomalies", "--explain", plant_file]) == 0
    flagged = pd.read_csv(io.StringIO(capfd.readouterr().out))
    assert flagged["x_reason"].value_counts().to_dict() == {"silent": 8, "spike": 1}


@pytest.mark.parametrize(
    ("flags", "line"),
    [
        (["--only", "events"], "events:      3 (3 spike)"),
        (["--only", "events", "--end", "2025-03-13 20:01"], "events:      2 (2 spike); 1 not over"),
        (["--only", "events", "--columns", "score", "--time-format", "epoch_s"], "events:      3"),
        (["--only", "events", "--tail", "5"], "events:      0"),
        (["--only", "anomalies", "--tail", "5", "--explain"], "anomalies:   0"),
        (["--tail", "5", "--explain"], "anomalies:   0"),
        (["--explain"], "anomalies:   3"),
    ],
)
def test_a_service_gives_the_same_table_and_summary(plant_file, service, tmp_path, capfd, flags, line):
    tables = []
    for where in ([], ["--url", service.url]):
        assert main(["run", plant_file, *ANOMALY, *flags, *where, "-o", str(tmp_path / "out.parquet")]) == 0
        assert capfd.readouterr().err.splitlines()[-1] == line
        tables.append(pq.read_table(tmp_path / "out.parquet"))
    assert tables[0].schema == tables[1].schema
    pd.testing.assert_frame_equal(tables[0].to_pandas(), tables[1].to_pandas(), rtol=1e-9)


@pytest.fixture
def plot(plant_file, tmp_path, monkeypatch):
    """Gives the panels of the picture that is saved."""
    figures = []
    save = Figure.savefig

    def keep(figure, *arguments, **options):
        figures.append(figure)
        save(figure, *arguments, **options)

    monkeypatch.setattr(Figure, "savefig", keep)

    def call(*flags):
        assert main(["run", plant_file, *flags, "-o", str(tmp_path / "o.csv"), "--plot", str(tmp_path / "p.png")]) == 0
        return figures[-1].axes

    return call


@pytest.mark.parametrize(
    ("flags", "on_service"),
    [
        (["--since", "2025-03-13 18:00"], False),
        (["--tail", "360", "--only", "anomalies", "--columns", "x"], False),
        (["--since", "2025-03-13 18:00", "--only", "events"], True),
    ],
)
def test_a_plot_has_the_worst_series_first_over_the_range_asked_for(plot, service, flags, on_service):
    panels = plot(*ANOMALY, *flags, *(["--url", service.url] if on_service else []))
    assert [axes.get_title("left") for axes in panels[:3]] == ["s7: x", "$pump_$: x", "s0: x"]
    assert [[text.get_text() for text in axes.texts] for axes in panels[:3]] == [["spike"], ["spike"], []]
    handles, names = panels[1].get_legend_handles_labels()
    drawn = dict(zip(names, handles, strict=True))
    assert drawn["expected"].get_ydata() == pytest.approx([50] * 360, abs=3)
    band = drawn["band"].get_paths()[0].vertices[:, 1]
    assert band.min() < 49 < 51 < band.max()
    ((place, value),) = drawn["anomaly"].get_xydata()
    assert (f"{num2date(place):%H:%M}", value) == ("21:40", pytest.approx(80, abs=1))
    assert panels[1].get_title("right") == "from 2025-03-13T18:00:00Z"
    assert "17:30" < f"{num2date(panels[1].get_xlim()[0]):%H:%M}" <= "18:00"


def test_a_range_without_cells_is_drawn_as_such(plot):
    assert plot(*ANOMALY, "--since", "2026-01-01")[0].texts[0].get_text() == "no cells in this range"
