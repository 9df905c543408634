from collections import deque

import pytest
from hypothesis import given
from hypothesis import strategies as st

from evenstep.batching.batcher import LONG, MEDIUM, SHORT, Batcher, tier_for
from evenstep.batching.tier import LOW_PRIORITY_DELAY_S, QueuedSlice, QueueEntry, ScheduledBatch
from evenstep.core.limits import BatchPolicy

TICK = 1e-6


def entry(name, *, key="k", series=1, cells=10, slices=1, size=100, low=False, requests=1, seconds=0.0):
    names = [name] if slices == 1 else [f"{name}{i}" for i in range(slices)]
    queued = deque(QueuedSlice(series, cells, each, seconds) for each in names)
    return QueueEntry(key, queued, size, low, requests, tier=tier_for(seconds), seconds=seconds * slices)


def of_cells(cells):
    return ScheduledBatch([], "idle", "", SHORT, cells, 0.0)


def fixed(**policy):
    return Batcher(BatchPolicy(**{"adaptive": False, "max_wait_s": 2, **policy}))


def test_a_request_is_held_until_its_timeout_and_no_longer():
    batcher = fixed()
    batcher.offer(entry("a"), 10)
    batcher.offer(entry("b"), 11)
    assert batcher.due_s() == 12
    assert batcher.take(12 - TICK) is None
    assert batcher.take(12)[:2] == (["a", "b"], "timeout")
    assert (batcher.depth, batcher.bytes, batcher.due_s()) == (0, 0, None)


def test_a_full_batch_goes_at_once_and_the_rest_keeps_its_own_timeout():
    batcher = fixed(max_series=4)
    for at, name in enumerate("abc"):
        batcher.offer(entry(name, series=2), at / 10)
    assert batcher.take(0.2)[:2] == (["a", "b"], "size")
    assert batcher.due_s() == 2.2


def test_cells_bound_a_batch_too():
    batcher = fixed(max_cells=25)
    for name in "abc":
        batcher.offer(entry(name), 0)
    assert batcher.take(0)[:2] == (["a", "b"], "size")


def test_a_series_larger_than_any_batch_runs_alone():
    batcher = fixed(max_cells=25)
    batcher.offer(entry("huge", cells=1000), 0)
    batcher.offer(entry("b"), 0)
    assert batcher.take(0)[:2] == (["huge"], "size")


def test_keys_never_mix_and_the_oldest_runs_first():
    batcher = fixed()
    for at, (name, key) in enumerate([("a", 1), ("b", 2), ("c", 2), ("d", 1)]):
        batcher.offer(entry(name, key=key), at)
    assert [batcher.take(9).items for _ in range(2)] == [["a", "d"], ["b", "c"]]


def test_a_full_queue_refuses_until_there_is_room():
    batcher = fixed(max_requests=2)
    first = entry("a")
    assert [batcher.offer(each, 0) for each in (first, entry("b"), entry("c"))] == [True, True, False]
    batcher.cancel(first)
    batcher.cancel(first)
    assert [batcher.offer(entry(name), 0) for name in "de"] == [True, False]
    assert batcher.take(2).items == ["b", "d"]


def test_an_entry_for_several_requests_takes_a_place_for_each():
    batcher = fixed(max_requests=5)
    assert [batcher.offer(entry("a", requests=count), 0) for count in (3, 3, 2, 1)] == [True, False, True, False]
    assert (batcher.depth, batcher.take(2).items, batcher.depth) == (5, ["a", "a"], 0)


def test_bytes_bound_the_queue_but_an_empty_one_takes_anything():
    batcher = fixed(max_bytes=150)
    assert [batcher.offer(entry("a", size=size), 0) for size in (999, 1)] == [True, False]
    batcher.take(2)
    assert [batcher.offer(entry("a", size=size), 0) for size in (100, 51, 50)] == [True, False, True]


def test_the_queue_is_full_when_its_work_would_outlast_a_newcomer():
    batcher = fixed(max_series=1, max_backlog_s=10)
    for name in "zabc":
        batcher.offer(entry(name), 0)
    for _ in range(2):
        batch = batcher.take(0)
        batcher.batch_took(batch, seconds=4)
    assert [batcher.offer(entry(name), 4) for name in "de"] == [True, False]
    batcher.take(4)
    assert batcher.offer(entry("f"), 4)


@pytest.mark.parametrize("earlier_batches", [0, 3])
def test_one_stalled_batch_does_not_make_a_burst_fill_the_queue(earlier_batches):
    batcher = fixed(max_backlog_s=10)
    for _ in range(earlier_batches):
        batcher.batch_took(of_cells(10), seconds=0.001)
    for number in range(100):
        batcher.offer(entry(number), 0)
    batcher.batch_took(of_cells(10), seconds=0.2)
    assert batcher.offer(entry("next"), 0)


def test_the_overhead_of_tiny_batches_does_not_make_a_large_request_fill_the_queue():
    batcher = fixed(max_backlog_s=10)
    batcher.batch_took(of_cells(5), seconds=0.02)
    batcher.offer(entry("tiny", cells=5), 0)
    batch = batcher.take(2)
    batcher.offer(entry("large", cells=100_000), 2)
    batcher.batch_took(batch, seconds=0.02)
    assert batcher.offer(entry("next"), 2)


def test_requests_with_other_options_count_towards_one_measured_backlog():
    batcher = fixed(max_backlog_s=10)
    batcher.offer(entry("first", key="first"), 0)
    for _ in range(2):
        batcher.batch_took(of_cells(10), seconds=4)
    assert [batcher.offer(entry(key, key=key), 0) for key in "abc"] == [True, True, False]


def test_expected_work_fills_the_queue_before_any_has_run_but_only_for_work_as_long():
    batcher = fixed(max_backlog_s=10)
    assert [batcher.offer(entry(key, key=key, seconds=2, slices=2), 0) for key in "abcd"] == [True] * 3 + [False]
    assert batcher.take(9).items == ["a0"]
    assert not batcher.offer(entry("while it runs", seconds=1), 9)
    assert [batcher.offer(entry("shorter", seconds=seconds), 9) for seconds in (0.05, 0)] == [True, True]
    assert not batcher.full


def test_the_tiers_run_side_by_side_and_the_longer_two_a_batch_at_a_time():
    batcher = fixed()
    for name, seconds in [("l1", 5), ("l2", 5), ("m1", 0.04), ("m2", 0.04), ("m3", 0.04), ("s1", 0), ("s2", 0.001)]:
        batcher.offer(entry(name, seconds=seconds), 0)
    batches = list(iter(lambda: batcher.take(9), None))
    assert [(each.tier, each.items) for each in batches] == [
        (LONG, ["l1"]),
        (MEDIUM, ["m1", "m2"]),
        (SHORT, ["s1", "s2"]),
    ]
    assert (batcher.depth, batcher.due_s()) == (2, None)
    batcher.release(MEDIUM)
    assert (batcher.take(9).items, batcher.take(9)) == (["m3"], None)


def of_model(name, pipeline="model"):
    return QueueEntry(name, deque([QueuedSlice(1, 10, name)]), 100, pipeline=pipeline, tier=pipeline)


def test_a_model_with_a_tier_of_its_own_runs_a_batch_at_a_time_beside_the_others():
    batcher = fixed()
    for each in (of_model("a1", "a"), of_model("a2", "a"), of_model("b1", "b"), entry("short")):
        batcher.offer(each, 0)
    assert sorted(batch.items[0] for batch in iter(lambda: batcher.take(9), None)) == ["a1", "b1", "short"]
    assert (batcher.depth, batcher.bytes, batcher.due_s()) == (1, 100, None)
    batcher.release("a")
    assert (batcher.due_s(), batcher.take(9).items, batcher.depth) == (2, ["a2"], 0)


def test_its_next_batch_follows_the_short_requests_that_came_during_its_last_and_no_later_ones():
    batcher = Batcher(BatchPolicy(max_wait_s=0))
    for name in ("m1", "m2"):
        batcher.offer(of_model(name), 0)
    assert batcher.take(0).items == ["m1"]
    batcher.release("model")
    batcher.offer(entry("during", key=1), 5)
    assert batcher.take(5).items == ["during"]
    batcher.offer(entry("after", key=2), 6)
    assert [batcher.take(6).items for _ in range(2)] == [["m2"], ["after"]]


def test_its_backlog_refuses_only_its_own_requests():
    batcher = fixed(max_backlog_s=10)
    for name in "abcd":
        batcher.offer(of_model(name), 0)
    batch = batcher.take(2)
    for _ in range(2):
        batcher.batch_took(batch, seconds=4)
    others = of_model("e"), of_model("f", "other"), entry("short"), entry("long", seconds=5)
    assert ([batcher.offer(each, 2) for each in others], batcher.full) == ([False, True, True, True], False)


def test_the_bounds_on_requests_and_bytes_hold_over_all_tiers():
    for policy in ({"max_requests": 2}, {"max_bytes": 250}):
        batcher = fixed(**policy)
        assert [batcher.offer(entry("a", seconds=seconds), 0) for seconds in (5, 0.05, 0)] == [True, True, False]


def test_small_requests_go_between_the_slices_of_a_large_one():
    batcher = Batcher(BatchPolicy(max_series=8))
    batcher.offer(entry("bulk", series=8, slices=3), 0)
    batcher.offer(entry("same key"), 0.1)
    batcher.offer(entry("other key", key="other"), 0.2)
    order = [batcher.take(now).items for now in (1, 2, 3, 4, 5)]
    assert order == [["bulk0"], ["same key"], ["other key"], ["bulk1"], ["bulk2"]]


def test_cancelling_drops_the_slices_that_are_left():
    batcher, bulk = fixed(max_series=8), entry("bulk", series=8, slices=3)
    batcher.offer(bulk, 0)
    batcher.take(0)
    assert (batcher.depth, batcher.bytes) == (1, 100)
    batcher.cancel(bulk)
    assert (batcher.depth, batcher.bytes, batcher.take(99)) == (0, 0, None)


def test_low_priority_yields_but_does_not_starve():
    batcher = Batcher(BatchPolicy(max_series=1))
    batcher.offer(entry("low", low=True), 0)
    batcher.offer(entry("early"), LOW_PRIORITY_DELAY_S - TICK)
    batcher.offer(entry("late"), LOW_PRIORITY_DELAY_S + TICK)
    assert [batcher.take(1).items for _ in range(3)] == [["early"], ["low"], ["late"]]


def test_low_priority_does_not_wait_on_an_idle_worker():
    batcher = Batcher(BatchPolicy())
    batcher.offer(entry("low", low=True), 0)
    assert batcher.take(0)[:2] == (["low"], "idle")


def test_adaptive_never_holds_a_single_client():
    batcher = Batcher(BatchPolicy(max_wait_s=2))
    for now in (0, 0.1, 0.2):
        batcher.offer(entry("a"), now)
        assert batcher.take(now)[:2] == (["a"], "idle")
        batcher.batch_took(of_cells(0), 5)


def after_a_batch_of_three(seconds):
    batcher = Batcher(BatchPolicy(max_wait_s=2))
    for name in "abc":
        batcher.offer(entry(name), 0)
    batcher.take(0)
    batcher.batch_took(of_cells(0), seconds)
    batcher.offer(entry("d"), 10)
    return batcher


def test_adaptive_holds_for_as_many_requests_as_the_last_batch_had():
    batcher = after_a_batch_of_three(seconds=5)
    batcher.offer(entry("e"), 10.1)
    assert batcher.take(10.1) is None
    batcher.offer(entry("f"), 10.2)
    assert batcher.take(10.2)[:2] == (["d", "e", "f"], "idle")


def test_adaptive_holds_no_longer_than_the_timeout_or_than_a_batch_costs():
    slow, quick = after_a_batch_of_three(seconds=5), after_a_batch_of_three(seconds=0.5)
    assert (slow.take(12 - TICK), slow.take(12)[:2]) == (None, (["d"], "timeout"))
    assert (quick.take(10.5 - TICK), quick.take(10.5)[:2]) == (None, (["d"], "idle"))


arrivals = st.tuples(st.floats(0, 1), st.sampled_from("xyz"), st.integers(1, 8), st.integers(1, 3), st.booleans())


@given(st.lists(arrivals, max_size=40), st.booleans())
def test_every_slice_runs_once_within_the_written_bound(requests, adaptive):
    policy, batch_s = BatchPolicy(max_series=8, max_wait_s=0.1, adaptive=adaptive), 0.03
    batcher, waiting, now, ran, bounds = Batcher(policy), deque(sorted(requests)), 0.0, [], {}
    while waiting or batcher.depth:
        while waiting and waiting[0][0] <= now:
            at, key, series, slices, low = waiting.popleft()
            items = deque(QueuedSlice(series, 1, (len(bounds), index, key, series)) for index in range(slices))
            # Later arrivals can overtake only a low-priority request.
            ahead = batcher.depth + low * sum(3 for other in waiting if other[0] <= at + LOW_PRIORITY_DELAY_S)
            bounds[len(bounds)] = at + policy.max_wait_s + (1 + ahead) * batch_s + low * LOW_PRIORITY_DELAY_S
            assert batcher.offer(QueueEntry(key, items, 1, low), at)
        batch = batcher.take(now)
        if batch is None:
            now = min(time for time in (batcher.due_s(), waiting[0][0] if waiting else None) if time is not None)
            continue
        assert len({key for _, _, key, _ in batch.items}) == 1
        assert sum(series for *_, series in batch.items) <= policy.max_series
        assert all(now <= bounds[number] + TICK for number, index, _, _ in batch.items if index == 0)
        ran += batch.items
        now += batch_s
        batcher.batch_took(batch, batch_s)
    assert len(set(ran)) == len(ran) == sum(slices for _, _, _, slices, _ in requests)
    assert batcher.bytes == 0
