"""All the streams of a folder: creating, configuring and deleting them, and handing each call to one."""

import asyncio
import contextlib
import json
from collections.abc import AsyncIterator
from typing import Any

from prometheus_client import generate_latest

from evenstep.errors import ConflictError, EvenstepError, InvalidInputError, quote
from evenstep.ipc.worker_connection import WorkerConnection
from evenstep.models.anomaly import AnomalySpec
from evenstep.plan.config import Config
from evenstep.streams import calls, views
from evenstep.streams.configured import configured_streams
from evenstep.streams.context import Context
from evenstep.streams.definition import check_name, define
from evenstep.streams.outputs import Destinations
from evenstep.streams.plan import make_plan
from evenstep.streams.store.catalog import StoredStream, delete_stream, save_stream, stored_streams
from evenstep.streams.stream import Stream
from evenstep.streams.trial import run_trial_jobs
from evenstep.streams.upkeep import Upkeep

MAX_STREAMS = 1000


class Streams:
    """The streams by name. Call `configure` before anything else."""

    def __init__(self, context: Context, config: Config) -> None:
        self._context = context
        self._config = config
        self._streams: dict[str, Stream] = {}
        self._upkeep: dict[str, Upkeep] = {}
        self._changing = asyncio.Lock()
        """Held to create, configure or delete a stream."""
        self._trial: asyncio.Task[None] | None = None
        for stored in stored_streams(context.database):
            self._add(stored)

    @property
    def are_loaded(self) -> bool:
        if self._trial and not self._trial.done():
            return False
        return all(upkeep.is_loaded for upkeep in self._upkeep.values())

    async def configure(self, config: Config) -> None:
        """At start and after a reload. A stream whose options or pipeline have changed is opened afresh."""
        declared = configured_streams(config)
        async with self._changing:
            self._config = config
            for name, (options, _) in declared.items():
                options = json.loads(json.dumps(options, default=str))
                if name not in self._streams or self._streams[name].stored.options != options:
                    number = await asyncio.to_thread(save_stream, self._context.database, name, options)
                    stream = self._streams.get(name) or self._add(StoredStream(number, name, options))
                    async with stream.lock:
                        stream.stored = stream.stored._replace(options=options)
            for name, stream in self._streams.items():
                async with stream.lock:
                    await self._open(stream)
                    await stream.set_destinations(declared[name].destinations if name in declared else None)
            self._compile_detector()

    @contextlib.asynccontextmanager
    async def paused(self) -> AsyncIterator[None]:
        """While this lasts no job is running, and appends wait."""
        self._context.unpaused.clear()
        try:
            for stream in list(self._streams.values()):
                async with stream.lock:
                    pass
            yield
        finally:
            self._context.unpaused.set()

    def failures(self) -> dict[str, str]:
        """The streams that cannot work, and why."""
        return {name: str(stream.error) for name, stream in self._streams.items() if stream.error}

    def broken_by(self, config: Config) -> dict[str, str]:
        """The working streams that could not work with this config, and why. One that it drops does not count."""
        causes = {}
        declared = configured_streams(config)
        for name, stream in self._streams.items():
            if stream.error or (stream.destinations is not None and name not in declared):
                continue
            stored = stream.stored
            try:
                definition = define(config, declared[name].options if name in declared else stored.options)
                if stored.columns:
                    make_plan(definition, stored.columns, stored.zone)
            except EvenstepError as error:
                causes[name] = str(error)
        return causes

    def use_worker(self, worker: WorkerConnection) -> None:
        """One that has just started, and so holds no state. A job that finds none there says so."""
        self._context.worker = worker
        for stream in self._streams.values():
            if stream.contents and stream.contents.plan.ring_cells:
                stream.contents.table.is_loaded[:] = False
        self._compile_detector()

    def _compile_detector(self) -> None:
        """Once, if a stream needs it. Later workers find its kernels in the cache."""
        worker = self._context.worker
        definitions = (stream.definition for stream in self._streams.values())
        is_needed = any(each and isinstance(each.pipeline.model, AnomalySpec) for each in definitions)
        if worker and is_needed and self._trial is None:
            self._trial = asyncio.create_task(run_trial_jobs(self._config, worker))

    async def close(self) -> None:
        await asyncio.gather(*(stream.set_destinations(None) for stream in self._streams.values()))

    async def answer(self, call: calls.Call[Any]) -> Any:
        match call:
            case calls.Append():
                return await self._find(call.stream).append(call)
            case calls.GetOptions():
                stream = self._find(call.stream)
                definition = stream.check()
                return calls.Settled(definition.pipeline.name, definition.options, stream.stored.zone)
            case calls.Create():
                return await asyncio.shield(self._create(call.stream, call.options))
            case calls.Delete():
                return await asyncio.shield(self._delete_series(call) if call.ids else self._delete(call.stream))
            case calls.Describe():
                return views.describe(self._find(call.stream))
            case calls.ListStreams():
                streams = [views.describe(stream) for _, stream in sorted(self._streams.items())]
                return {"streams": streams, "warnings": self._context.database.warnings}
            case calls.ListSeries():
                return views.list_series(self._find(call.stream), call)
            case calls.ListEvents():
                return await views.list_events(self._find(call.stream), call)
            case calls.ReadHistory():
                return await views.read_history(self._find(call.stream), call.ids, self._context.settings.limits)
            case calls.ScrapeStream():
                return await views.scrape(self._find(call.stream))
            case calls.ScrapeService():
                return self._scrape()

    def _find(self, name: str) -> Stream:
        stream = self._streams.get(name)
        if stream is None or (stream.definition is None and stream.error is None):
            raise calls.unknown_stream(name, list(self._streams))
        return stream

    def _add(self, stored: StoredStream) -> Stream:
        stream = self._streams[stored.name] = Stream(self._context, stored)
        self._upkeep[stored.name] = Upkeep(stream)
        self._context.metrics.add(stored.name)
        return stream

    async def _open(self, stream: Stream) -> None:
        """With its lock held. A failure stays with this stream."""
        old = stream.definition
        try:
            new = define(self._config, stream.stored.options)
            if old and not stream.error and (old.given, old.pipeline.version) == (new.given, new.pipeline.version):
                return
            await self._upkeep[stream.name].interrupt_fold()
            await stream.open(new)
        except EvenstepError as error:
            stream.fail(error)

    async def _create(self, name: str, options: dict[str, str]) -> tuple[bool, calls.Document]:
        check_name(name)
        for key in options.keys() & Destinations.model_fields.keys():
            detail = (
                f"option {quote(key)}: outputs are set in the config, under [streams.{name}], and never by a request"
            )
            raise InvalidInputError(detail, code="inapplicable_option", option=key)
        async with self._changing:
            definition = define(self._config, options)
            if stream := self._streams.get(name):
                for option in stream.check().differences(definition):
                    had = stream.stored.options.get(option)
                    cause = f"with {option}={had!s:.80}" if had is not None else f"without {option}"
                    detail = f"stream {quote(name)} exists {cause}; delete it first, or choose another name"
                    raise ConflictError(detail, option=option)
                return False, views.describe(stream)
            if len(self._streams) >= MAX_STREAMS:
                raise InvalidInputError(f"the service has {MAX_STREAMS:,} streams, which is the limit; delete some")
            number = await asyncio.to_thread(save_stream, self._context.database, name, options)
            stream = self._add(StoredStream(number, name, options))
            async with stream.lock:
                await stream.open(definition)
            self._compile_detector()
            return True, views.describe(stream)

    async def _delete(self, name: str) -> None:
        async with self._changing:
            stream = self._find(name)
            if stream.destinations is not None:
                detail = (
                    f"the config declares stream {quote(name)}; remove it there first. Its series can be deleted by id"
                )
                raise ConflictError(detail, code="stream_configured")
            async with stream.lock:
                await self._upkeep[name].interrupt_fold()
                await asyncio.to_thread(delete_stream, self._context.database, stream.stored.number)
                stream.mark_deleted()
                self._upkeep.pop(name).stop()
                del self._streams[name]
                self._context.forget(name)
                await stream.close()

    async def _delete_series(self, call: calls.Delete) -> None:
        stream = self._find(call.stream)
        async with stream.lock:
            stream.check()
            slots = views.find_slots(stream, list(dict.fromkeys(call.ids)))
            assert stream.contents is not None
            await stream.remove(stream.contents, slots)
            self._upkeep[call.stream].must_rewrite = True

    def _scrape(self) -> bytes:
        metrics = self._context.metrics
        metrics.free_bytes.set(self._context.database.folder.free_bytes())
        for name, stream in self._streams.items():
            contents = stream.contents
            metrics.failed.labels(name).set(stream.error is not None)
            metrics.series.labels(name).set(len(contents.table) if contents else 0)
            metrics.unloaded_series.labels(name).set(len(self._upkeep[name].unloaded()))
            metrics.open_events.labels(name).set(len(contents.tracker.open_events()) if contents else 0)
            metrics.disk_bytes.labels(name).set(contents.history.disk_bytes if contents else 0)
            if most := stream.max_series():
                metrics.max_series.labels(name).set(most)
        return generate_latest(metrics.registry)
