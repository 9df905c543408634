"""Mistakes that resampling tools are known to make. Each expected value is worked out by hand from the manual."""

from datetime import UTC, datetime, timedelta

import pytest

from evenstep.errors import InvalidInputError
from tests.support import calls

DAY = "2024-05-14"  # a Tuesday


def at(*clocks, day=DAY):
    """UTC times, from the likes of "07:30" and "07:30:15"."""
    return [f"{day}T{clock}Z" if clock.count(":") == 2 else f"{day}T{clock}:00Z" for clock in clocks]


def midnights(*days):
    return [f"{day}T00:00:00Z" for day in days]


def hourly(values, id="a"):
    length = len(next(iter(values.values())) if isinstance(values, dict) else values)
    return calls.series(values, at(*(f"{hour:02}:00" for hour in range(length))), id)


@pytest.fixture
def run(device):
    return lambda body, query="": calls.run(body, query, device=device)


@pytest.fixture
def only(device):
    return lambda body, query="": calls.only(body, query, device=device)


def refusal(body, query=""):
    with pytest.raises(InvalidInputError) as caught:
        calls.reply(body, query)
    return caught.value


# The grid


def test_a_gap_is_interpolated_and_marked(only):
    result = only(calls.series([40, 20, 26], at("06:00", "10:00", "13:00")), "step=1h")
    assert result["timestamps"] == at(*(f"{hour:02}:00" for hour in range(6, 14)))
    assert result["value"] == pytest.approx([40, 35, 30, 25, 20, 22, 24, 26])
    assert result["value_imputed"] == [False, True, True, True, False, True, True, False]


def test_readings_that_miss_every_label_are_not_dropped(only):
    result = only(calls.series([70, 10, 40], at("06:04:59", "06:05:01", "06:12:30")), "step=5min")
    assert result["timestamps"] == at("06:00", "06:05", "06:10")
    assert result["value"] == [70, 10, 40]
    assert not any(result["value_imputed"])


@pytest.mark.parametrize(("agg", "value"), [("mean", 5), ("sum", 15), ("count", 3), ("first", 9), ("last", 4)])
def test_every_reading_at_a_repeated_time_counts(only, agg, value):
    assert only(calls.series([9, 2, 4], at("06:00") * 3), f"step=1h&agg={agg}")["value"] == [value]


def test_shuffled_rows_of_several_ids_are_sorted(run):
    rows = [("y", "08:00", 30), ("x", "07:00", 2), ("y", "06:00", 10), ("x", "06:00", 1), ("y", "07:00", 25)]
    result = run("id,time,v\n" + "".join(f"{name},{DAY} {clock},{v}\n" for name, clock, v in rows), "step=1h")
    assert [(name, each["v"]) for name, each in result.items()] == [("y", [10, 25, 30]), ("x", [1, 2])]


def test_cells_start_at_the_same_times_wherever_the_data_starts(run):
    # This day starts 28,594,080 minutes after 1970, which is 8 more than a multiple of 13.
    body = {"series": [calls.series([1, 2], at("00:06", "00:20"), "early"), calls.series([2], at("00:29"), "late")]}
    result = run(body, "step=13min")
    assert result["early"]["timestamps"] == at("00:05", "00:18")
    assert result["late"]["timestamps"] == at("00:18")


def test_a_week_runs_from_monday_and_has_that_label(only):
    times = ["2024-05-12T23:59:59Z", "2024-05-13T00:00:00Z", "2024-05-19T23:59:59Z", "2024-05-20T00:00:00Z"]
    result = only(calls.series([1, 10, 100, 1000], times), "step=1w&agg=sum")
    assert result["timestamps"] == midnights("2024-05-06", "2024-05-13", "2024-05-20")
    assert result["value"] == [1, 110, 1000]


def test_monthly_data_gets_calendar_months_and_not_thirty_days(only):
    days = ["2023-11-01", "2023-12-01", "2024-01-01", "2024-03-01", "2024-04-01"]
    result = only(calls.series([5, 6, 7, 9, 10], days), "fill=none")
    assert result["step"] == "1mo"
    assert result["timestamps"] == midnights(*days[:3], "2024-02-01", *days[3:])
    assert result["value"] == [5, 6, 7, None, 9, 10]


def test_every_id_gets_the_requested_grid_and_nothing_is_extrapolated(run):
    body = {"series": [calls.series([4, 8], at("07:00", "09:00"), "inner"), calls.series([3], at("10:00"), "last")]}
    start, end = at("06:00", "11:00")
    result = run(body, f"step=1h&start={start}&end={end}")
    assert (
        result["inner"]["timestamps"] == result["last"]["timestamps"] == at("06:00", "07:00", "08:00", "09:00", "10:00")
    )
    assert result["inner"]["value"] == [None, 4, 6, 8, None]
    assert result["last"]["value"] == [None, None, None, None, 3]


# Times


@pytest.mark.parametrize(
    ("labels", "hours"),
    [(["2024-11-03T05:00:00Z", "2024-11-04T06:00:00Z"], 25), (["2024-03-10T06:00:00Z", "2024-03-11T05:00:00Z"], 23)],
)
def test_a_day_on_which_the_clocks_change_is_not_24_hours(only, labels, hours):
    midnight = datetime.fromisoformat(labels[0])
    times = [(midnight + timedelta(hours=hour)).isoformat() for hour in range(hours + 24)]
    result = only(calls.series([2] * len(times), times), "step=1d&agg=sum&tz=America/Chicago")
    assert result["timestamps"] == labels
    assert result["value"] == [2 * hours, 48]


def test_row_order_tells_the_two_passes_of_a_repeated_hour_apart(only):
    clocks = ["00:30", "01:00", "01:30", "01:00", "01:30", "02:00"]
    body = calls.series([6, 5, 4, 3, 2, 1], [f"2024-11-03 {clock}" for clock in clocks])
    result = only(body, "step=30min&tz=America/Chicago")
    assert result["timestamps"] == at("05:30", "06:00", "06:30", "07:00", "07:30", "08:00", day="2024-11-03")
    assert result["value"] == [6, 5, 4, 3, 2, 1]


def test_each_time_keeps_its_own_offset(only):
    times = [f"{DAY}T02:30:00-03:30", f"{DAY}T11:45:00+05:45", f"{DAY}T07:00:00Z"]
    result = only(calls.series([10, 20, 1], times), "step=1h")
    assert result["timestamps"] == at("06:00", "07:00")
    assert result["value"] == [15, 1]


EPOCH_S = int(datetime(2024, 5, 14, 6, tzinfo=UTC).timestamp())


def test_each_series_has_its_own_epoch_unit(run):
    units = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
    series = [calls.series([1, 2], [EPOCH_S * scale, (EPOCH_S + 10) * scale], unit) for unit, scale in units.items()]
    result = run({"series": series}, "step=10s")
    assert {name: each["timestamps"] for name, each in result.items()} == dict.fromkeys(units, at("06:00", "06:00:10"))


def test_two_epoch_units_in_one_series_are_refused():
    error = refusal(calls.series([1, 2, 3], [EPOCH_S * 10**6, EPOCH_S + 60, EPOCH_S + 120], "fan"), "step=1min")
    assert (error.series, error.row) == ("fan", 2)


def test_a_clock_that_was_reset_is_refused_before_the_grid_is_built():
    body = calls.series([1, 2, 3], ["1980-01-06T00:00:00Z", *at("06:00", "06:01")], "tracker")
    with pytest.raises(InvalidInputError, match="1980-01-06") as caught:
        calls.plan(body, "step=100ms")
    assert caught.value.series == "tracker"


def test_dates_that_read_two_ways_are_refused_until_the_order_is_given(only):
    body = "date,v\n04/05/2024,1\n04/06/2024,2\n"
    assert "dayfirst" in str(refusal(body, "step=1d"))
    assert only(body, "step=1mo&dayfirst=true")["timestamps"] == midnights("2024-05-01", "2024-06-01")
    assert only(body, "step=1d&dayfirst=false")["timestamps"] == midnights("2024-04-05", "2024-04-06")


# Gaps


def test_the_sum_of_an_empty_cell_is_a_gap_and_a_true_zero_is_not(only):
    result = only(calls.series([3, -3, 7], at("06:10", "06:50", "08:00")), "step=1h&agg=sum&fill=none")
    assert result["value"] == [0, None, 7]
    assert result["value_imputed"] == [False, True, False]


@pytest.mark.parametrize(("fill", "filled"), [("linear", [20, 30, 40]), ("ffill", [10] * 3), ("zero", [0] * 3)])
def test_a_gap_over_the_limit_is_not_partly_filled(only, fill, filled):
    body = calls.series([10, 50, 90], at("00:00", "04:00", "09:00"))
    assert only(body, f"step=1h&max_gap=3&fill={fill}")["value"] == [10, *filled, 50, None, None, None, None, 90]


def test_forward_fill_takes_nothing_from_later_cells(only):
    result = only(hourly([None, 8, None, None, 2, None]), "step=1h&fill=ffill")
    assert result["value"] == [None, 8, 8, 8, 2, 2]


@pytest.mark.parametrize("fill", ["linear", "ffill"])
def test_a_series_without_values_borrows_none_from_its_neighbours(run, fill):
    body = {"series": [hourly([5, 7], "before"), hourly([None, None], "empty"), hourly([None, 9], "after")]}
    result = run(body, f"step=1h&fill={fill}")
    assert [each["value"] for each in result.values()] == [[5, 7], [None, None], [None, 9]]


def test_a_gap_in_one_column_is_no_gap_in_another(only):
    result = only(hourly({"flow": [None, 4, 6, 1], "head": [10, None, None, 40]}), "step=1h")
    assert result["flow"] == [None, 4, 6, 1]
    assert result["flow_imputed"] == [True, False, False, False]
    assert result["head"] == pytest.approx([10, 20, 30, 40])
    assert result["head_imputed"] == [False, True, True, False]


# Counters


def test_a_counters_rise_between_two_cells_is_not_lost(only):
    body = calls.series([20, 27, 38, 40, 53], at("06:05", "06:55", "07:05", "07:55", "08:05"))
    assert only(body, "step=1h&agg=increase")["value"] == [7, 13, 13]


@pytest.mark.parametrize(
    ("readings", "rise"),
    [([800, 850, 30, 45], 50 + 30 + 15), ([800, 802, 801.5, 803], 3)],
    ids=["a reset counts from zero", "a small dip is not a reset"],
)
def test_a_counter_that_falls(only, readings, rise):
    assert only(hourly(readings), "step=1d&agg=increase")["value"] == pytest.approx([rise])


# Rounding


def test_a_huge_reading_leaves_no_trace_once_it_is_out_of_the_window(only):
    result = only(hourly([5, 7e11, 10, 14, 18, 22]), "step=1h&features=rolling_std:3,rolling_mean:3&tail=2")
    assert result["value_rolling_std_3"] == pytest.approx([4, 4], rel=1e-12)
    assert result["value_rolling_mean_3"] == pytest.approx([14, 18], rel=1e-12)


@pytest.mark.parametrize("level", [0.7, 1e9 / 3])
@pytest.mark.parametrize("feature", ["zscore", "minmax", "robust"])
def test_rounding_gives_a_constant_series_no_spread(only, level, feature):
    assert only(hourly([level] * 7), f"step=1h&features={feature}")[f"value_{feature}"] == [0] * 7


def test_small_changes_survive_on_a_level_too_large_for_float32(only):
    result = only(hourly([2**36, 2**36 + 0.25, 2**36 + 1]), "step=1h&features=diff")
    assert result["value_diff"] == [None, 0.25, 0.75]


# Reading


def test_ids_that_look_like_numbers_or_nulls_stay_text(run):
    ids = ["0042", "42", "42.0", "4.2e1", "null", "NaN"]
    result = run("id,time,v\n" + "".join(f"{name},{DAY},{number}\n" for number, name in enumerate(ids)), "step=1d")
    assert [(name, each["v"]) for name, each in result.items()] == [(name, [n]) for n, name in enumerate(ids)]


@pytest.mark.parametrize("values", [[1], [1, 2, 3]])
def test_times_and_values_of_different_lengths_are_refused(values):
    assert refusal({"series": [hourly([1]), calls.series(values, at("06:00", "07:00"), "fan")]}).series == "fan"


def test_a_word_among_numbers_is_refused_and_not_read_as_missing():
    error = refusal({"series": [hourly([1]), hourly([4, 5, "overflow"], "fan")]}, "step=1h")
    assert (error.series, error.row) == ("fan", 3)
    assert "'overflow'" in str(error)


def test_a_misspelt_option_is_refused_with_the_right_spelling():
    message = str(refusal(hourly([1, 2]), "max_gaps=2"))
    assert "'max_gaps'" in message
    assert "'max_gap'" in message


def test_a_file_saved_by_a_european_spreadsheet(only):
    lines = ["\ufeffRelevé mensuel;", ";", "Jour;Débit", "28.02.2024;1.200,5", "01.03.2024;1.210,5", ";", ";", ""]
    result = only("\r\n".join(lines), "step=1d")
    assert result["timestamps"] == midnights("2024-02-28", "2024-02-29", "2024-03-01")
    assert result["Débit"] == [1200.5, 1205.5, 1210.5]


def test_a_prometheus_reply_has_sorted_labels_text_values_and_fractional_times(run):
    samples = [[EPOCH_S + 0.25, "8"], [EPOCH_S + 15.25, "+Inf"], [EPOCH_S + 30.25, "1e1"]]
    matrix = [{"metric": {"queue": "mail", "__name__": "depth", "host": "h1"}, "values": samples}]
    result = run({"status": "success", "data": {"resultType": "matrix", "result": matrix}}, "step=15s")
    assert list(result) == ['depth{host="h1",queue="mail"}']
    (series,) = result.values()
    assert series["timestamps"] == at("06:00", "06:00:15", "06:00:30")
    assert series["value"] == [8, 9, 10]
