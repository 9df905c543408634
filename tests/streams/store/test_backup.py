import asyncio

import numpy as np
import pytest

from evenstep.errors import EvenstepError, SetupError
from evenstep.streams.store.backup import back_up
from tests.streams.in_process import InProcess, minutes, readings_of


async def test_a_backup_under_appends_and_folds_has_all_that_was_acknowledged_before_it(tmp_path):
    acknowledged = 0

    async def write(streams):
        nonlocal acknowledged
        for turn in range(60):
            await streams.append(readings_of({"a": minutes(np.arange(10.0) + 10 * turn, 10 * turn)}))
            acknowledged += 10
            await streams.fold(merges_all=True)

    backups = {}
    async with InProcess(tmp_path / "data") as streams:
        await streams.create(pipeline="preprocess", step="1min")
        writing = asyncio.create_task(write(streams))
        while not writing.done() and len(backups) < 20:
            await asyncio.sleep(0.01)
            if acknowledged:
                target = tmp_path / str(len(backups))
                backups[target] = acknowledged
                await asyncio.to_thread(back_up, tmp_path / "data", target)
        await writing
    assert backups
    for target, count in backups.items():
        async with InProcess(target) as restored:
            values = (await restored.history()).values[0].tolist()
            assert values == list(range(max(len(values), count)))
            assert restored.context.database.warnings == []


async def test_a_backup_that_fails_leaves_nothing_and_replaces_nothing(tmp_path):
    with pytest.raises(SetupError, match="is not a data folder"):
        back_up(tmp_path, tmp_path / "copy")
    async with InProcess(tmp_path / "data") as streams:
        await streams.create(pipeline="preprocess", step="1min")
        await streams.append(readings_of({"a": minutes([1.0])}))
        await streams.fold()
    with pytest.raises(SetupError, match="exists already"):
        back_up(tmp_path / "data", tmp_path / "data")
    (segment,) = (tmp_path / "data/segments").iterdir()
    segment.write_bytes(b"other")
    with pytest.raises(EvenstepError, match=f"{segment} is damaged"):
        back_up(tmp_path / "data", tmp_path / "copy")
    assert [path.name for path in tmp_path.iterdir()] == ["data"]
