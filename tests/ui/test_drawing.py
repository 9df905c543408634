"""The chart's arithmetic, run in the browser."""

import numpy as np
import pandas as pd
import pytest


@pytest.fixture
def call(page):
    page.goto("ui")
    script = "async ([module, name, values]) => (await import(`./ui/${module}.js`))[name](...values)"
    return lambda module, name, *values: page.evaluate(script, [module, name, values])


def ms(text):
    return pd.Timestamp(text).timestamp() * 1000


def test_thinning_keeps_each_spans_extremes_and_its_gaps(call):
    random = np.random.default_rng(0)
    times = np.sort(random.uniform(0, 1000, 3000))
    values = np.where((times > 400) & (times < 440), np.nan, random.standard_cauchy(len(times)))
    rows = call("chart/thin", "extremeRows", times.tolist(), values.tolist(), values.tolist(), [100, 900], 80)
    assert rows == sorted(set(rows))
    assert len(rows) <= 2 * 80 + 2
    assert times[rows[0]] < 100 < 900 < times[rows[-1]]
    series = pd.Series(values, times // 10).loc[10:89]
    drawn = pd.Series(values[rows], times[rows] // 10).loc[10:89]
    pd.testing.assert_frame_equal(*(each.groupby(level=0).agg(["min", "max"]) for each in (drawn, series)))


def test_value_ticks_have_the_digits_that_tell_them_apart(call):
    for values, labels in {
        (-0.25, 0.45): ["-0.2", "0", "0.2", "0.4"],
        (1013.251, 1013.269): ["1,013.255", "1,013.26", "1,013.265"],
        (0.9e6, 2.6e6): ["1M", "1.5M", "2M", "2.5M"],
        (1e9 + 0.5, 1e9 + 3.5): ["1,000,000,001", "1,000,000,002", "1,000,000,003"],
        (-1.5e308, 1.5e308): ["-1E308", "0", "1E308"],
    }.items():
        assert call("chart/value-ticks", "valueTicks", list(values), 4)["ticktext"] == labels


def test_ticks_follow_the_zones_clock_through_its_changes(call):
    def labels(start, end, zone):
        ticks = call("chart/time-ticks", "timeTicks", [ms(start), ms(end)], zone, 5)
        return [text.replace("<br>", " ") for text in ticks["ticktext"]], ticks["tickvals"]

    texts, times = labels("2026-10-24T23:00Z", "2026-10-25T02:00Z", "Europe/Berlin")
    assert texts == ["01:00 25 Oct 2026", "02:00", "02:00", "03:00"]
    assert set(np.diff(times)) == {3_600_000}
    texts, _ = labels("2026-03-29T00:00Z", "2026-03-29T03:00Z", "Europe/Berlin")
    assert texts == ["01:00 29 Mar 2026", "03:00", "04:00", "05:00"]
    texts, times = labels("1968-10-20T00:00Z", "1969-02-10T00:00Z", "-03:30")
    assert texts == ["Nov 1968", "Dec", "Jan 1969", "Feb"]
    assert times[2] == ms("1969-01-01T00:00-03:30")
