import numpy as np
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


@pytest.mark.gpu
def test_both_devices_agree():
    random = np.random.default_rng(0)
    entries = []
    for number, length in enumerate([1, 31, 255, 257, 700, 5000, 9000]):
        values = noisy_sine(number, np.arange(length)).round(number % 3) + 50 * (random.random(length) < 0.002)
        entries.append(series(np.where(random.random(length) < 0.1 * (number % 2), np.nan, values), id=str(number)))
    on_cpu, on_gpu = (
        run({"series": entries}, "step=1min", pipeline="anomaly", device=device) for device in ("cpu", "cuda")
    )
    assert sum(sum(each["value_anomaly"]) for each in on_cpu.values()) > 5
    for name, columns in on_cpu.items():
        for column in ("value_score", "value_anomaly", "value_expected"):
            np.testing.assert_allclose(floats(on_gpu[name][column]), floats(columns[column]), rtol=1e-9, atol=1e-9)
