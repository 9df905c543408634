"""The log: its compressed entries, and the rows that are kept decoded between reads."""

import numpy as np

from evenstep.streams.store import history
from tests.streams.in_process import InProcess, minutes, readings_of

PLAIN = {"pipeline": "preprocess", "step": "1min"}


async def test_a_compressed_entry_is_read_back_and_counts_towards_a_fold_at_its_full_size(tmp_path, monkeypatch):
    monkeypatch.setattr(history, "_FOLDED_BYTES", 200_000)
    values = np.random.default_rng(0).normal(size=(1100, 3))
    async with InProcess(tmp_path) as streams:
        await streams.create(**PLAIN)
        for minute in range(3):
            assert minute == 0 or not streams.stream.contents.history.is_due(0)
            await streams.append(
                readings_of({f"{n:04}": minutes([own[minute]], minute) for n, own in enumerate(values)})
            )
        for _ in range(2):
            assert streams.stream.contents.history.disk_bytes < 100_000
            assert streams.stream.contents.history.is_due(0)
            await streams.restart()
        np.testing.assert_array_equal((await streams.history()).values[0], values.ravel())
        await streams.fold()
        await streams.restart()
        rows = await streams.rows(readings_of({"1099": minutes([0], 3)}))
    assert rows["1099"]["x"].tolist() == [values[-1, -1]]


async def test_reads_decode_the_log_once_and_again_when_they_need_other_entries(tmp_path, monkeypatch):
    decoded = []
    decode_entry = history.decode_entry
    monkeypatch.setattr(history, "decode_entry", lambda entry: decoded.append(entry) or decode_entry(entry))
    async with InProcess(tmp_path) as streams:
        await streams.create(**PLAIN)
        for minute in range(2):
            await streams.append(readings_of({"a": minutes([minute], minute), "b": minutes([10 + minute], minute)}))
        stored = streams.stream.contents.history

        def read(number, *since):
            return stored.read(np.array([number]), *since).values[0].tolist()

        assert (read(1), read(2), len(decoded)) == ([0, 1], [10, 11], 2)
        assert read(1, int(minutes([0], 1)[0][0])) == [1]
        assert read(1) == [0, 1]

        # A read on another thread may put back what it decoded before a commit or a fold.
        outdated = stored._last_decoded
        await streams.append(readings_of({"a": minutes([2], 2)}))
        stored._last_decoded = outdated
        assert read(1) == [0, 1, 2]
        outdated = stored._last_decoded
        await streams.fold()
        stored._last_decoded = outdated
        assert read(1) == [0, 1, 2]
