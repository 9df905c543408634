"""Once `retention` is reached, more readings take no more room."""

import gc
import tracemalloc

import numpy as np

from evenstep.streams import calls
from evenstep.streams.store import history
from tests.streams.in_process import InProcess, minutes, readings_of


async def test_disk_and_memory_stay_flat(tmp_path, monkeypatch):
    monkeypatch.setattr(history, "_FOLDED_ENTRIES", 4)
    rng = np.random.default_rng(0)
    disk = []
    memory = []
    async with InProcess(tmp_path) as streams:
        await streams.create(pipeline="preprocess", step="1min", features="rolling_mean:10", retention="500min")
        tracemalloc.start()
        for turn in range(120):
            await streams.append(readings_of({str(n): minutes(rng.random(50), 50 * turn) for n in range(20)}))
            await streams.fold_if_due()
            if turn % 4 == 3:
                streams.worker.calls.clear()
                streams.context.database.shrink()
                disk.append(sum(path.stat().st_size for path in tmp_path.rglob("*") if path.is_file()))
            if turn in (59, 119):
                gc.collect()
                memory.append(tracemalloc.get_traced_memory()[0])
        tracemalloc.stop()
        kept = await streams.history("0")
    assert len(kept.times) == 501
    assert max(disk[15:]) <= 1.1 * max(disk[:15])
    assert memory[1] - memory[0] < 100_000, "the readings in between are 960,000 bytes"


async def test_deleting_a_stream_gives_its_disk_back(tmp_path):
    def size():
        return sum(path.stat().st_size for path in tmp_path.rglob("*") if path.is_file())

    async with InProcess(tmp_path) as streams:
        await streams.create(pipeline="preprocess", step="1min", retention="1y")
        values = np.random.default_rng(0).random(100_000)
        await streams.append(readings_of({"a": minutes(values)}))
        await streams.fold()
        await streams.append(readings_of({"b": minutes(values)}))
        assert size() > 2_000_000
        await streams.streams.answer(calls.Delete("s", []))
        assert size() < 150_000
