"""Reading the config again, and having it served. Reloads run one at a time, and those that wait share the next."""

import asyncio
import logging
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from time import monotonic, time
from typing import Any, NoReturn

from evenstep.errors import EvenstepError, InvalidInputError, SetupError, UnavailableError, UnknownPipelineError, quote
from evenstep.metrics.table import STREAMS_ROW
from evenstep.models.python.spec import PythonSpec
from evenstep.plan.config import Config, Pipeline
from evenstep.plan.digests import file_digest
from evenstep.plan.settings import changed_server_keys, reload_config
from evenstep.supervisor.children import Child
from evenstep.supervisor.model_copies import ModelCopies
from evenstep.supervisor.processes import Processes
from evenstep.supervisor.workers import Workers

log = logging.getLogger(__name__)

Outcome = dict[str, Any] | EvenstepError
"""The reply to a reload, or why it failed."""

# A load that has taken this long may have hung. It gives way to a reload that is waiting with newer files.
_GIVES_WAY_AFTER_S = 10.0
_CHECK_INTERVAL_S = 0.5


class _FilesChangedError(Exception):
    pass


class Reloader:
    """Takes requests to reload, from any source, and answers each."""

    def __init__(self, processes: Processes, workers: Workers, copies: ModelCopies) -> None:
        self._processes = processes
        self._workers = workers
        self._copies = copies
        self._settings = processes.settings
        self._metrics = processes.metrics
        self._server_at_start = processes.config.server
        self._waiting: dict[str, list[Callable[[Outcome], object]]] = {}
        """By the name of the only pipeline to reload, or by "" for all."""
        self._is_asked = asyncio.Event()
        self._has_stopped = False
        self.digests = processes.config.digests()
        """Of the files as they were last read, whether or not they could be served."""

    def request(self, trigger: str, only: str = "", on_outcome: Callable[[Outcome], object] = lambda _: None) -> None:
        if self._has_stopped:
            on_outcome(_stopping())
            return
        log.info("reloading", extra={"trigger": trigger} | ({"pipeline": only} if only in self._served else {}))
        self._waiting.setdefault(only, []).append(on_outcome)
        self._is_asked.set()

    async def run(self) -> NoReturn:
        """Until it is cancelled, which answers all who wait."""
        _log_versions(self._processes.config)
        self._record(succeeded=True)
        try:
            while True:
                await self._is_asked.wait()
                await self._workers.wait_for_one()
                await self._run_next()
                if not self._waiting:
                    self._is_asked.clear()
        finally:
            self._has_stopped = True
            for callbacks in self._waiting.values():
                for on_outcome in callbacks:
                    on_outcome(_stopping())

    @property
    def _served(self) -> dict[str, Pipeline]:
        return self._processes.config.pipelines

    async def _run_next(self) -> None:
        only = next(iter(self._waiting))
        callbacks = self._waiting.pop(only)
        outcome: Outcome
        try:
            outcome = await self._reload(only)
        except (_FilesChangedError, asyncio.CancelledError) as error:
            self._waiting.setdefault(only, []).extend(callbacks)
            if isinstance(error, asyncio.CancelledError):
                raise
            log.warning("giving up a slow load, because its files have changed again")
            return
        except UnknownPipelineError as error:
            outcome = error
        except Exception as error:
            cause = str(error) if isinstance(error, EvenstepError) else f"{type(error).__name__}: {error}"
            log.error("the reload failed; the old pipelines go on serving", extra={"cause": cause})
            self._metrics.add(("reloads_total", "failure"))
            self._record(succeeded=False)
            outcome = InvalidInputError(cause, code="reload_failed")
        else:
            self._metrics.add(("reloads_total", "success"))
            self._record(succeeded=True)
        for on_outcome in callbacks:
            on_outcome(outcome)

    async def _reload(self, only: str) -> dict[str, Any]:
        began_s = monotonic()
        old = self._processes.config
        read = await asyncio.to_thread(self._read, only)
        needs_restart = [] if only else changed_server_keys(self._server_at_start, read.server)
        config = _merged(old, read, only)
        check_streams(config)
        failed_streams = {}
        if config.pipelines != old.pipelines or config.streams != old.streams:
            await self._check_running_streams(config)
            try:
                config = await asyncio.to_thread(self._copies.copy, config)
                failed_streams = await self._workers.switch(config, await self._load(config, read))
            except Exception:
                await asyncio.to_thread(self._copies.keep_only, self._processes.config)
                raise
            _log_versions(config)

        if needs_restart:
            log.warning("only a restart applies changes to [server]", extra={"keys": needs_restart})
        changed = [name for name, pipeline in config.pipelines.items() if _is_new(pipeline, old)]
        removed = [name for name in old.pipelines if name not in config.pipelines]
        log.info("reloaded", extra={"changed": changed, "removed": removed, "seconds": round(monotonic() - began_s, 2)})
        pipelines = [
            {"name": name, "version": pipeline.version, "changed": name in changed}
            for name, pipeline in config.pipelines.items()
        ]
        return {
            "pipelines": pipelines,
            "removed": removed,
            "needs_restart": needs_restart,
            "failed_streams": failed_streams,
        }

    def _read(self, only: str) -> Config:
        if only:
            return reload_config(self._settings)
        self.digests = current_digests(self.digests)
        config = reload_config(self._settings)
        self.digests = config.digests()
        return config

    async def _check_running_streams(self, config: Config) -> None:
        """The config alone does not show the streams that requests have made, nor any stream's columns."""
        if streams := self._processes.ready.get(STREAMS_ROW):
            for name, cause in (await streams.streams_broken_by(config)).items():
                raise SetupError(f"stream {quote(name)} could not work with this config: {cause}")

    async def _load(self, config: Config, read: Config) -> Child:
        starting = asyncio.create_task(self._workers.start_next(config))
        try:
            await asyncio.wait([starting], timeout=_GIVES_WAY_AFTER_S)
            while not starting.done():
                is_outdated = bool(self._waiting) and await asyncio.to_thread(read.is_outdated)
                if is_outdated and not starting.done():
                    raise _FilesChangedError
                await asyncio.wait([starting], timeout=_CHECK_INTERVAL_S)
        finally:
            if starting.cancel():
                await asyncio.wait([starting])
        return starting.result()

    def _record(self, *, succeeded: bool) -> None:
        self._metrics.set("last_reload_successful", succeeded)
        if succeeded:
            self._metrics.set("last_reload_success_timestamp_seconds", time())


def check_streams(config: Config) -> None:
    """Its imports are left until there are streams to check."""
    if config.streams:
        from evenstep.streams.configured import configured_streams

        configured_streams(config)


def current_digests(files: dict[Path, str]) -> dict[Path, str]:
    return {path: file_digest(path) for path in files}


def _merged(old: Config, read: Config, only: str) -> Config:
    """The config to serve. A pipeline that need not be read again is the very one that is served."""
    names = [read.pipeline(only).name] if only else list(read.pipelines)
    pipelines = dict(old.pipelines) if only else {}
    for name in names:
        pipeline = read.pipelines[name]
        # A Python model may depend on what its version does not cover, such as an installed package.
        is_same = not _is_new(pipeline, old) and not isinstance(pipeline.model, PythonSpec)
        pipelines[name] = old.pipelines[name] if is_same else pipeline
    return replace(old if only else read, pipelines=pipelines)


def _is_new(pipeline: Pipeline, old: Config) -> bool:
    served = old.pipelines.get(pipeline.name)
    return served is None or served.version != pipeline.version


def _log_versions(config: Config) -> None:
    log.info("pipeline versions", extra={"versions": config.versions()})
    for pipeline in config.pipelines.values():
        if isinstance(pipeline.model, PythonSpec) and (files := pipeline.model.unlisted_files()):
            log.warning(
                "the model may open files that its version does not cover; list them in data_files",
                extra={"pipeline": pipeline.name, "files": [path.name for path in files]},
            )


def _stopping() -> EvenstepError:
    return UnavailableError("the service is draining", code="draining")
