import numpy as np
import pandas as pd
import pytest

from evenstep.kernels.constants import WARM_UP
from tests.support.calls import START_S, floats, only, run, series

CELLS = np.arange(1500)


def noisy_sine(seed=0, cells=CELLS):
    return 10 * np.sin(cells / 8) + np.random.default_rng(seed).normal(0, 0.3, len(cells))


def detect(values, device, query=""):
    return only(series(values), f"step=1min&{query}", pipeline="anomaly", device=device)


def flagged(result):
    return np.flatnonzero(result["value_anomaly"]).tolist()


@pytest.mark.parametrize(
    "base", [noisy_sine(), np.full(1500, 4e9 + 0.1), np.zeros(1500)], ids=["sine", "constant", "zero"]
)
def test_a_spike_is_flagged_once_and_a_step_again_when_it_lasts(device, base):
    assert flagged(detect(base + 25 * (CELLS == 900), device)) == [900]
    onset, lasting = flagged(detect(base + 25 * (CELLS >= 900), device))
    assert onset == 900 < lasting <= 932


def test_a_change_of_shape_within_the_usual_range_is_flagged(device):
    values = noisy_sine()
    values[1000:1100] = values[1000]
    assert any(1000 <= cell < 1040 for cell in flagged(detect(values, device)))


@pytest.mark.parametrize("values", [np.full(1500, 0.1), CELLS * 0.1, CELLS % 24 * 1.0, noisy_sine()])
def test_the_usual_is_not_flagged(device, values):
    assert flagged(detect(values, device)) == []


@pytest.mark.parametrize("slope", [0, 0.01, 0.04, 0.3, -0.3])
@pytest.mark.parametrize("gap_at", [215, 270, 330, 400])
def test_a_gap_in_a_young_series_does_not_narrow_the_band(device, slope, gap_at):
    values = slope * np.arange(450) + np.random.default_rng(gap_at).normal(0, 1, 450)
    values[gap_at : gap_at + 12] = np.nan
    result = detect(values, device, "explain=true")
    widths = floats(result["value_upper"]) - floats(result["value_lower"])
    assert widths[gap_at + 12] >= 0.9 * widths[gap_at - 1]
    assert not any(result["value_anomaly"][: gap_at + 20])


def test_expected_follows_a_pattern(device):
    values = CELLS % 24 * 1.0
    np.testing.assert_allclose(detect(values, device)["value_expected"][WARM_UP:], values[WARM_UP:])


def test_scores_are_null_until_enough_cells_have_been_observed(device):
    values = noisy_sine()
    values[10:20] = np.nan
    assert np.isnan(floats(detect(values, device)["value_score"])).tolist() == [cell < WARM_UP + 10 for cell in CELLS]
    assert detect([1, 99], device)["value_score"] == [None, None]


@pytest.mark.parametrize("fill", ["linear", "zero", "none"])
def test_appending_never_changes_an_observed_cell_and_an_imputed_one_is_never_flagged(device, fill):
    values = noisy_sine(1)
    values[np.random.default_rng(1).random(len(values)) < 0.1] = np.nan
    values[[400, 700]] = (60, 300)
    values[650:699] = np.nan
    whole = detect(values, device, f"fill={fill}&threshold=1")
    observed = ~np.isnan(values)
    assert 400 in flagged(whole)
    assert observed[flagged(whole)].all()
    for length in (256, 401, 680, 1025):
        part = detect(values[:length], device, f"fill={fill}&threshold=1")
        for name in ("value_score", "value_anomaly", "value_expected"):
            np.testing.assert_array_equal(
                floats(part[name])[observed[:length]], floats(whole[name])[:length][observed[:length]]
            )


def test_a_poller_gets_only_new_anomalies(device):
    values = noisy_sine()
    values[[500, 1400]] += 40, 90
    assert detect(values, device, f"only=anomalies&since={START_S + 60 * 1000}")["value"] == [values[1400]]


DAY = 1440
ONSET = 5000


def sensor(seed=0, cells=ONSET + 400, day=DAY):
    """Normal noise of deviation 1 on a daily cycle."""
    return (
        70 + 12 * np.sin(np.arange(cells) * 2 * np.pi / day) + np.random.default_rng(seed).normal(size=cells)
    ).round(2)


def reasons(values, device, query=""):
    """By cell, counted from ONSET."""
    result = detect(values, device, f"explain=true&{query}")
    return {cell - ONSET: result["value_reason"][cell] for cell in flagged(result)}


def with_fault(kind, size=1):
    values = sensor()
    after = values[ONSET:]
    if kind == "spike":
        after[0] += 12 * size
    elif kind == "shift":
        after += 2.7 * size
    elif kind == "drift":
        after += size * np.linspace(0, 8, len(after))
    elif kind == "noise":
        after += np.random.default_rng(1).uniform(-5, 5, len(after))
    elif kind == "stuck":
        after[:] = values[ONSET - 1]
    else:
        after[:50] = np.nan
    return values


@pytest.mark.parametrize(
    ("kind", "within"), [("spike", 1), ("shift", 40), ("drift", 200), ("noise", 60), ("stuck", 30), ("silent", 10)]
)
def test_each_kind_of_fault_is_flagged_with_its_reason(device, kind, within):
    found = reasons(with_fault(kind), device, "silence=10min")
    assert min(found) >= 0
    assert any(cell < within and reason == kind for cell, reason in found.items()), found
    assert len(found) <= 2


@pytest.mark.parametrize("noise", ["normal", "heavy tails", "autocorrelated", "counts", "rare events"])
def test_a_healthy_sensor_is_not_flagged(device, noise):
    random = np.random.default_rng(3)
    values = {
        "normal": sensor(3, 8000),
        "heavy tails": random.standard_t(5, 8000),
        "autocorrelated": np.convolve(random.normal(size=8000), 0.8 ** np.arange(40), "same"),
        "counts": random.poisson(3, 8000),
        "rare events": random.poisson(0.03, 8000).clip(max=1),
    }[noise]
    assert [cell for cell in reasons(values, device) if cell >= 0] == []


@pytest.mark.parametrize("base", [sensor(), noisy_sine(0, np.arange(ONSET + 400))], ids=["sensor", "pattern"])
@pytest.mark.parametrize("earlier", [20, 100, 700, DAY])
def test_one_wild_reading_changes_no_later_score_much(device, base, earlier):
    values = base.copy()
    values[ONSET] += 40
    clean = detect(values, device)
    values[ONSET - earlier] = 9999
    result = detect(values, device)
    assert flagged(result) == [ONSET - earlier, ONSET]
    assert result["value_score"][ONSET] > clean["value_score"][ONSET] / 2
    assert floats(result["value_expected"])[WARM_UP:].max() < 150


def test_a_wild_code_that_comes_three_times_still_hides_nothing(device):
    values = with_fault("spike")
    values[[2000, 3000, 4000]] = 9999
    assert flagged(detect(values, device)) == [2000, 3000, 4000, ONSET]


def test_a_spike_is_an_event_of_one_cell(device):
    events = detect(with_fault("spike", 3), device, "only=events&time_format=epoch_s")
    assert (events["timestamps"], events["end"]) == ([START_S + 60 * ONSET], [START_S + 60 * (ONSET + 1)])


def test_a_weak_flag_hides_its_like_but_not_what_is_worse_or_of_another_kind(device):
    values = sensor()
    values[[ONSET, ONSET + 10, ONSET + 20]] += 9, 9, 26
    values[ONSET + 25 :] = values[ONSET + 24]
    assert list(reasons(values, device).items())[:3] == [(0, "spike"), (20, "spike"), (41, "stuck")]


@pytest.mark.parametrize("kind", ["spike", "shift", "drift"])
@pytest.mark.parametrize(("sign", "same", "other"), [(1, "up", "down"), (-1, "down", "up")])
def test_direction(device, kind, sign, same, other):
    values = with_fault(kind, 4 * sign)
    assert min(reasons(values, device, f"direction={same}")) == min(reasons(values, device))
    assert reasons(values, device, f"direction={other}") == {}


def test_a_departure_that_is_ruled_out_hides_no_other(device):
    values = sensor()
    values[[ONSET, ONSET + 10, ONSET + 20]] += -40, 9, 14
    assert reasons(values, device, "direction=up&min_change=11.5") == {20: "spike"}


def test_a_drift_is_flagged_once_it_reaches_min_change(device):
    result = detect(with_fault("drift", 3), device, "min_change=7")
    (cell, *_) = flagged(result)
    assert abs(result["value"][cell] - result["value_expected"][cell]) >= 7


@pytest.mark.parametrize("query", ["", "threshold=3", "min_change=20"])
@pytest.mark.parametrize(("bound", "sign"), [("value_upper", 1), ("value_lower", -1)])
def test_a_cell_is_flagged_just_outside_the_band_and_not_inside(device, query, bound, sign):
    values = sensor(cells=ONSET + 1)
    edge = detect(values, device, f"explain=true&{query}")[bound][ONSET]
    for beyond, expected in ((-0.01, {}), (0.01, {0: "spike"})):
        values[ONSET] = edge + sign * beyond
        assert reasons(values, device, query) == expected


def test_silence_needs_no_history_and_runs_to_the_end(device):
    result = detect([1, 2, *[None] * 4, 3], device, f"silence=3min&end={START_S + 60 * 20}&threshold=9&explain=true")
    assert flagged(result) == [4, 9]
    assert result["value_reason"][9] == "silent"
    assert flagged(detect([1, 2], device, f"silence=1min&end={START_S + 121}")) == []
    months = series([1, 2, 3], ["2025-01-01", "2025-02-01", "2025-06-01"])
    assert flagged(only(months, "step=1mo&silence=61d", pipeline="anomaly", device=device)) == [3]


def test_the_season_tells_a_daily_rise_from_a_fault(device):
    values = np.random.default_rng(0).normal(size=9000) + 5 * (np.arange(9000) % 1000 > 500)
    values[8200:8400] += 3
    assert min(cell for cell in reasons(values, device, "season=1000") if cell >= 0) in range(3200, 3240)
    assert not any(3200 <= cell < 3400 for cell in reasons(values, device, "season=1"))


def test_a_daily_pattern_by_the_clock_is_not_flagged_at_a_clock_change(device):
    times = pd.date_range("2025-02-20", "2025-04-04", freq="15min", tz="Europe/Berlin")
    values = 20 * ((times.hour >= 8) & (times.hour < 18)) + np.random.default_rng(0).normal(size=len(times))
    body = series(values, [time.isoformat() for time in times])
    result = only(body, "step=15min&tz=Europe/Berlin", pipeline="anomaly", device=device)
    assert [cell for cell in flagged(result) if cell > 1000] == []


@pytest.mark.parametrize("tail", [1, 63, 300])
def test_rows_that_are_not_returned_change_none_that_are(device, tail):
    values = noisy_sine(2, np.arange(4000))
    values[[2700, 3650, 3690, 3750, 3940, 3999]] += 9, 9, 9, 30, 8, 7
    whole = detect(values, device, "explain=true")
    part = detect(values, device, f"explain=true&tail={tail}")
    assert part == {name: column if name == "step" else column[-tail:] for name, column in whole.items()}


@pytest.mark.parametrize("cells", [4608 + 2, 4608 + 64, 4608 + 65])
def test_the_oldest_blocks_that_bear_on_a_returned_row_are_not_skipped(device, cells):
    # A shift's limit reaches furthest back, here to the last block of a tile.
    values = np.random.default_rng(0).normal(size=cells) + 2 * (np.arange(cells) >= cells - 30)
    whole = detect(values, device, "explain=true&season=1")
    part = detect(values, device, "explain=true&season=1&tail=1")
    assert part == {name: column if name == "step" else column[-1:] for name, column in whole.items()}


@pytest.mark.parametrize("factor", [2.0**-400, 2.0**400])
def test_the_unit_does_not_matter(device, factor):
    values = with_fault("shift")
    assert reasons(values * factor, device) == reasons(values, device)


@pytest.mark.gpu
@pytest.mark.parametrize("query", ["", "season=50&silence=2min&direction=up&min_change=1", "tail=100&threshold=1"])
def test_both_devices_agree(query):
    random = np.random.default_rng(0)
    entries = []
    for number, length in enumerate([1, 31, 255, 257, 700, 5000, 9000]):
        values = noisy_sine(number, np.arange(length)).round(number % 3) + 50 * (random.random(length) < 0.002)
        entries.append(series(np.where(random.random(length) < 0.1 * (number % 2), np.nan, values), id=str(number)))
    on_cpu, on_gpu = (
        run({"series": entries}, f"step=1min&explain=true&{query}", pipeline="anomaly", device=device)
        for device in ("cpu", "cuda")
    )
    assert sum(sum(each["value_anomaly"]) for each in on_cpu.values()) > 0
    for name, columns in on_cpu.items():
        assert on_gpu[name]["value_reason"] == columns["value_reason"]
        for column in ("value_score", "value_anomaly", "value_expected", "value_lower", "value_upper"):
            np.testing.assert_allclose(floats(on_gpu[name][column]), floats(columns[column]), rtol=1e-9, atol=1e-9)
