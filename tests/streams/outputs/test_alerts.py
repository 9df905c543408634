"""When alerts fire and resolve, on a clock of the test's own."""

from evenstep.streams.event import Event
from evenstep.streams.outputs import alerts as module
from evenstep.streams.outputs.alerts import Alerts

MINUTE = 60 * 10**9


def event(start, end, reason, series="a"):
    return Event(series, "value", start * MINUTE, end and end * MINUTE, reason, 2.0)


def posts(events_by_second, seconds, *, down=(), keep_firing_s=None):
    """What Alertmanager takes, as (second, reason or "resolved")."""
    alerts = Alerts(keep_firing_s)
    taken = []
    for second in range(seconds):
        for each in events_by_second.get(second, ()):
            alerts.update(each, second)
        alerts.review(second)
        batch = alerts.take(10)
        if second in down:
            alerts.put_back(batch)
        else:
            alerts.sent(batch, second)
            taken += [(second, "resolved" if alert.is_resolved else alert.event.reason) for alert in batch]
    return taken, alerts


def resolutions(taken):
    return [second for second, what in taken if what == "resolved"]


def test_an_open_event_is_sent_again_until_it_ends():
    taken, alerts = posts({0: [event(0, None, "shift")], 630: [event(0, 10, "shift")]}, 900)
    assert taken == [*((second, "shift") for second in range(0, 630, 60)), (630, "resolved")]
    assert len(alerts) == 0


def test_a_brief_event_outlives_group_wait_and_group_interval():
    one_second = Event("a", "value", 0, 10**9, "spike", 2.0)
    taken, _ = posts({0: [one_second]}, 900)
    assert taken[0] == (0, "spike")
    assert resolutions(taken) == [360]


def test_a_spike_that_proves_a_shift_is_one_alert():
    changes = {0: [event(0, None, "spike")], 60: [event(0, 1, "spike")], 480: [event(0, None, "shift")]}
    taken, _ = posts(changes | {1000: [event(0, 16, "shift")]}, 1200)
    assert (480, "shift") in taken
    assert resolutions(taken) == [1000]


def test_an_alert_lasts_while_any_of_its_events_does():
    changes = {0: [event(0, None, "drift")], 60: [event(1, 2, "spike")], 2000: [event(0, 33, "drift")]}
    assert resolutions(posts(changes, 2100)[0]) == [2000]


def test_silence_is_an_alert_of_its_own():
    taken, _ = posts({0: [event(0, None, "silent"), event(1, None, "stuck")], 400: [event(0, 6, "silent")]}, 500)
    assert taken[:2] == [(0, "silent"), (0, "stuck")]
    assert taken[-1] == (480, "stuck")
    assert resolutions(taken) == [400]


def test_keep_firing_for_replaces_the_defaults():
    assert resolutions(posts({0: [event(0, 1, "spike")]}, 100, keep_firing_s=5)[0]) == [5]


def test_an_event_during_an_outage_pages_afterwards():
    taken, _ = posts({0: [event(0, 1, "spike")]}, 2000, down=range(1000))
    assert taken[0] == (1000, "spike")
    assert resolutions(taken) == [1360]


def test_an_outage_holds_a_bounded_number_of_alerts_for_a_bounded_time(monkeypatch):
    monkeypatch.setattr(module, "MOST_ALERTS", 2)
    events = [event(0, None, "shift", "a"), event(0, 1, "shift", "b"), event(0, 1, "shift", "c")]
    taken, alerts = posts({0: events}, 4001, down=range(4000))
    assert taken == [(4000, "shift")]
    assert alerts.take_dropped() == 2


def test_an_event_that_opens_while_its_resolution_is_in_flight_fires_again():
    alerts = Alerts(0)
    alerts.update(event(0, 1, "spike"), 0)
    alerts.sent(alerts.take(1), 0)
    alerts.review(1)
    in_flight = alerts.take(1)
    alerts.update(event(0, None, "shift"), 1)
    alerts.sent(in_flight, 1)
    assert [(alert.is_resolved, alert.event.reason) for alert in in_flight + alerts.take(1)] == [
        (True, "spike"),
        (False, "shift"),
    ]
