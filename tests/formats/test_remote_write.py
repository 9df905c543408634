import math

import orjson
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from evenstep.core import bounded_cache
from evenstep.core.bounded_cache import BoundedCache
from evenstep.core.limits import Limits
from evenstep.errors import BodyTooLargeError, EvenstepError, MalformedBodyError, UnsupportedFormatError
from evenstep.formats.json_series import prometheus_entry
from evenstep.formats.labelled_ids import OUTPUT_PREFIX
from evenstep.formats.remote_write import check_headers, read_remote_write
from tests.support.remote_write import STALE, field, request, series, varint

UP = {"__name__": "up", "job": "a"}


def read(*messages):
    return read_remote_write(request(*messages), Limits())


def by_id(write):
    readings = write.readings
    samples = list(zip((readings.times // 10**6).tolist(), readings.values[0].tolist(), strict=True))
    assert len(set(readings.ids)) == len(readings.ids)
    return {name: samples[readings.offsets[i] : readings.offsets[i + 1]] for i, name in enumerate(readings.ids)}


def test_samples_are_grouped_by_series_and_sorted_by_time():
    write = read(
        series(UP, (2000, 1.5)),
        series({"Zone": "z", "__name__": "load", "empty": ""}, (0, 0.0), (-5, -0.0), (7, math.inf)),
        series({"job": "a", "__name__": "up"}, (1000, 0.0)),
    )
    assert by_id(write) == {
        'up{job="a"}': [(1000, 0.0), (2000, 1.5)],
        'load{Zone="z"}': [(-5, 0.0), (0, 0.0), (7, math.inf)],
    }
    assert (write.ended, write.refused) == ([], [])


@given(st.dictionaries(st.text(min_size=1) | st.just("__name__"), st.text(min_size=1), max_size=4))
def test_an_id_is_that_of_a_range_query(labels):
    assume(OUTPUT_PREFIX not in labels.get("__name__", ""))
    entry = prometheus_entry(orjson.loads(orjson.dumps({"metric": labels, "values": []})))
    for _ in ("computed", "cached"):
        assert read(series(labels, (1, 1.0))).readings.ids == [entry.id]


def test_a_series_has_ended_if_its_last_sample_is_the_stale_marker():
    write = read(
        series({"__name__": "gone"}, (5, STALE)),
        series({"__name__": "back"}, (9, 2.0), (5, STALE)),
        series({"__name__": "going"}, (1, 3.0), (5, STALE)),
        series({"__name__": "no_number"}, (5, math.nan)),
    )
    samples = by_id(write)
    assert math.isnan(samples.pop("no_number")[0][1])
    assert samples == {"gone": [], "back": [(9, 2.0)], "going": [(1, 3.0)]}
    assert write.ended == ["gone", "going"]


def test_metadata_exemplars_and_histograms_are_ignored():
    metadata = field(3, b"\x08\x01" + field(2, "up"))
    exemplar = field(3, field(1, field(1, "trace") + field(2, "1")) + b"\x18\x05")
    assert by_id(read(metadata)) == by_id(read()) == by_id(read_remote_write(b"", Limits())) == {}
    # As many samples as series, but not one each.
    write = read(series({"__name__": "h"}, extra=field(4, b"\x08\x01")), series(UP, (1, 1.0), (2, 2.0), extra=exemplar))
    assert by_id(write) == {'up{job="a"}': [(1, 1.0), (2, 2.0)]}


def test_a_streams_own_scores_are_not_taken_back():
    names = ("evenstep_series_score", "job:evenstep_series_score:max", "evenstep_stream_series")
    write = read(*(series({"__name__": name}, (1, 1.0)) for name in names))
    assert (write.readings.ids, write.refused) == (["evenstep_stream_series"], [])


@pytest.mark.parametrize(
    ("bad", "code"),
    [
        (series({"__name__": "x", "long": "y" * 5000}, (1, 9.0)), "invalid_id"),
        (series([("a", "1"), ("a", "2")], (1, 9.0)), "invalid_id"),
        (series({"__name__": "x", "a": b"\xff"}, (1, 9.0)), "invalid_id"),
        (series({"__name__": "x"}, (1, 9.0), (1_800_000_000 * 10**9, 9.0)), "invalid_time"),
        (series({"__name__": "x"}, (-(2**63), 9.0)), "invalid_time"),
    ],
    ids=["long", "twice", "not UTF-8", "nanoseconds", "lowest"],
)
def test_a_bad_series_harms_no_other(bad, code):
    write = read(series(UP, (1, 1.0)), bad, series({"__name__": "b"}, (2, 2.0)))
    assert by_id(write) == {'up{job="a"}': [(1, 1.0)], "b": [(2, 2.0)]}
    assert [error.code for error in write.refused] == [code]


def test_a_bomb_is_refused_by_its_stated_length():
    with pytest.raises(BodyTooLargeError, match="once decompressed"):
        read_remote_write(varint(2**32 - 1) + b"\x00a", Limits())
    with pytest.raises(BodyTooLargeError, match="samples"):
        read(series(UP, extra=b"\x12\x00" * 500_001))


@pytest.mark.parametrize("body", [b"up 1\n", series(UP, (1, 1.0)), request(b"\x0a\x7f"), request(series(UP))[:-2]])
def test_other_bytes_are_malformed(body):
    with pytest.raises(MalformedBodyError):
        read_remote_write(body, Limits())


@given(st.data())
def test_damaged_messages_raise_only_our_errors(data):
    message = bytearray(series(UP, (1, 1.0), (2, STALE)) + series({"__name__": "b"}, (2, 2.0)))
    for _ in range(data.draw(st.integers(1, 3))):
        message[data.draw(st.integers(0, len(message) - 1))] = data.draw(st.integers(0, 255))
    try:
        write = read(message)
    except EvenstepError:
        return
    assert all(samples or name in write.ended for name, samples in by_id(write).items())


def test_only_version_one_is_taken():
    check_headers("application/x-protobuf", "snappy")
    check_headers("application/x-protobuf; proto=prometheus.WriteRequest", "Snappy")
    with pytest.raises(UnsupportedFormatError, match=r"1\.0"):
        check_headers("application/x-protobuf;proto=io.prometheus.write.v2.Request", "snappy")
    with pytest.raises(UnsupportedFormatError, match="snappy"):
        check_headers("application/x-protobuf", "zstd")


def test_a_full_cache_keeps_what_it_has_until_it_is_old(monkeypatch):
    computed = []
    monkeypatch.setattr(bounded_cache, "monotonic", lambda: 0)
    cache = BoundedCache(lambda key: computed.append(key) or -key, lambda *_: 750, 3000)
    for _ in range(2):
        assert cache.get_all([1, 2, 3, 4, 5]) == [-1, -2, -3, -4, -5]
    assert computed == [1, 2, 3, 4, 5, 4, 5]
    monkeypatch.setattr(bounded_cache, "monotonic", lambda: 601)
    assert (cache.get(6), len(cache)) == (-6, 1)
