"""The stream process's own objects on a real folder, with an engine in this process as their worker."""

import asyncio
import json
import pickle
from itertools import count

import numpy as np

from evenstep.core.arrays import offsets_of
from evenstep.core.limits import Limits
from evenstep.core.readings import Faults, Readings
from evenstep.errors import ModelError
from evenstep.ipc.messages import Done
from evenstep.metrics.shared import SharedMetrics
from evenstep.metrics.table import STREAMS_ROW
from evenstep.plan.config import load_config
from evenstep.plan.job import plan_job
from evenstep.plan.query import make_query
from evenstep.plan.recipe import recipe_for
from evenstep.plan.settings import Settings
from evenstep.runtime.batch_slice import batch_slices
from evenstep.runtime.engine import Engine
from evenstep.runtime.packed_job import PackedJob
from evenstep.streams import calls
from evenstep.streams.context import Context
from evenstep.streams.store.database import Database
from evenstep.streams.store.folder import Folder
from evenstep.streams.streams import Streams

SECOND = 10**9
MINUTE = 60 * SECOND
START = 1_736_157_600 * SECOND  # 2025-01-06T10:00:00Z


class Worker:
    ready = True

    def __init__(self, config, device):
        self.engine = Engine(config.pipelines.values(), device)
        self.device = device
        self.new_number = count(1).__next__
        self.calls = []
        self.failure = None

    async def call(self, submit):
        if self.failure:
            raise self.failure
        recipe = recipe_for(submit.packing.key)
        self.calls.append(recipe.call)
        payload = bytearray(submit.packing.output_bytes)
        buffers = np.frombuffer(submit.payload, np.uint8), np.frombuffer(payload, np.uint8)
        try:
            self.engine.start(recipe, batch_slices(submit.packing, *buffers, False), self.device).finish()
        except ArithmeticError as error:
            raise ModelError(str(error)) from None
        return Done(submit.number, payload, 0, 0, 0, self.device)


class InProcess:
    """Use it as an async context manager. Its stream is called `s`."""

    def __init__(self, folder, device="cpu", config=None, **settings):
        self.folder = Folder(folder)
        self.device = device
        self.config = load_config(config)
        self.settings = Settings(front_ends=1, **settings)

    async def __aenter__(self):
        memory = np.zeros(SharedMetrics.size(1, 0), np.uint8)
        self.context = Context(self.settings, Database(self.folder), SharedMetrics(memory, 1, STREAMS_ROW))
        self.streams = Streams(self.context, self.config)
        await self.streams.configure(self.config)
        self.replace_worker()
        return self

    async def __aexit__(self, *_):
        for name, upkeep in self.streams._upkeep.items():
            async with self.streams._streams[name].lock:
                await upkeep.interrupt_fold()
                upkeep.stop()
        self.context.folding.shutdown()
        self.context.database.close()

    async def restart(self):
        await self.__aexit__()
        await self.__aenter__()

    def replace_worker(self):
        self.worker = Worker(self.config, self.device)
        self.streams.use_worker(self.worker)

    @property
    def stream(self):
        return self.streams._streams["s"]

    async def create(self, **options):
        return await self.streams.answer(calls.Create("s", options))

    async def append(self, readings, reply=None, **call):
        sent = pickle.dumps(calls.Append("s", readings, reply=reply or {}, **call))
        return await self.streams.answer(pickle.loads(sent))

    async def rows(self, readings, reply=None, **call):
        appended = await self.append(readings, reply, **call)
        return by_series(appended.rows.table, [name for name in readings.ids if name not in appended.refused])

    async def events(self, ids=(), since=None, only_open=False):
        rows = await self.streams.answer(calls.ListEvents("s", list(ids), since, only_open))
        return by_series(rows.table, rows.table.ids)

    async def history(self, *ids):
        return await self.streams.answer(calls.ReadHistory("s", list(ids)))

    async def fold(self, merges_all=False):
        upkeep = self.streams._upkeep["s"]
        async with self.stream.lock:
            await self._folded(upkeep)
            upkeep.must_rewrite = merges_all
            self.stream.contents.history.is_due = lambda _: True
            upkeep._start_fold(self.stream.contents)
            del self.stream.contents.history.is_due
            await self._folded(upkeep)

    async def fold_if_due(self):
        upkeep = self.streams._upkeep["s"]
        async with self.stream.lock:
            upkeep._start_fold(self.stream.contents)
            await self._folded(upkeep)

    async def _folded(self, upkeep):
        while upkeep._fold:
            await asyncio.wait([upkeep._fold])
            await asyncio.sleep(0)

    async def pass_time(self, nanoseconds):
        """As if every series had last sent so much earlier."""
        async with self.stream.lock:
            self.stream.listening_since -= nanoseconds
            self.stream.contents.table.progress.sent -= nanoseconds
            await self.streams._upkeep["s"]._follow_clock(self.stream.contents)

    def one_request(self, readings, pipeline="anomaly", **options):
        query = make_query(self.config.pipeline(pipeline), options)
        job = plan_job(readings, query, Limits(), Faults())
        packed = PackedJob(job)
        self.worker.engine.start(packed.recipe, packed.slices, self.device).finish()
        (piece,) = job.result(packed.outputs).pieces
        return by_series(piece(), readings.ids)


def readings_of(series, columns=("x",)):
    """From {id: (times, values)}. The values are [columns, rows], or one column's."""
    times = [np.asarray(own, np.int64) for own, _ in series.values()]
    values = [np.array(own, float).reshape(len(columns), -1) for _, own in series.values()]
    offsets = offsets_of([len(each) for each in times])
    return Readings(list(series), tuple(columns), offsets, np.concatenate(times), list(np.hstack(values)))


def minutes(values, first=0):
    return START + MINUTE * (first + np.arange(np.shape(values)[-1])), values


def by_series(table, ids):
    columns = {"timestamp": table.times} | table.columns
    spans = zip(ids, table.offsets, table.offsets[1:], strict=False)
    return {name: {key: column[start:stop] for key, column in columns.items()} for name, start, stop in spans}


def joined(replies):
    parts = {}
    for reply in replies:
        for name, columns in reply.items():
            parts.setdefault(name, []).append(columns)
    return {name: {key: np.concatenate([part[key] for part in own]) for key in own[0]} for name, own in parts.items()}


def assert_same(actual, expected, rtol=0):
    assert actual.keys() == expected.keys()
    for name, columns in expected.items():
        assert list(actual[name]) == list(columns)
        for key, column in columns.items():
            where = json.dumps([name, key])
            if column.dtype.kind == "f":
                np.testing.assert_allclose(actual[name][key], column, rtol=rtol, atol=rtol, err_msg=where)
            else:
                np.testing.assert_array_equal(actual[name][key], column, err_msg=where)
