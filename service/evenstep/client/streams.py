"""`Stream` and `AsyncStream`: one stream of a service, as `Client.stream` gives it."""

from collections.abc import Mapping
from typing import Any, Literal, Protocol, TypeAlias
from urllib.parse import quote

import narwhals as nw

from evenstep.client import stream_calls
from evenstep.client.remote import Operation, Remote, Skipped, T
from evenstep.client.stream_append import append_frame
from evenstep.client.stream_calls import Ids
from evenstep.errors import SkippedSeriesWarning
from evenstep.formats.dataframes import Frame, library_of

Library: TypeAlias = Literal["pandas", "polars", "pyarrow", "cudf"] | None


class _Client(Protocol):
    remote: Remote

    def execute(self, operation: Operation[T]) -> T: ...


class _AsyncClient(Protocol):
    remote: Remote

    async def execute(self, operation: Operation[T]) -> T: ...


class _BaseStream:
    def __init__(self, remote: Remote, description: dict[str, Any]) -> None:
        self.name: str = description["name"]
        self.late_readings = 0
        """How many of the readings appended through this object were for closed cells, and so not applied."""
        self.repeated_readings = 0
        """How many were at a time that their series already held, and so ignored."""
        self._remote = remote
        self._description = description
        self._path = stream_calls.stream_path(self.name)
        self._library: Any = "pyarrow"

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.name!r}: {self._description['pipeline']} at {self._description['step']}>"

    def _append(self, frame: Frame, options: Mapping[str, Any]) -> Operation[tuple[Frame, Skipped]]:
        result, appended = yield from append_frame(self._remote, self._description, frame, options)
        self.late_readings += appended.late
        self.repeated_readings += appended.repeated
        self._library = library_of(frame)
        return result, appended.skipped

    def _run(self, pipeline: str, ids: Ids, library: Library, options: Mapping[str, Any]) -> Operation[Any]:
        return self._read(f"pipelines/{quote(pipeline, safe='')}", ids, library, options)

    def _read(self, route: str, ids: Ids, library: Library, options: Mapping[str, Any]) -> Operation[Any]:
        table, skipped = yield from stream_calls.read_table(self._remote, f"{self._path}/{route}", ids, options)
        return nw.from_arrow(table, backend=library or self._library).to_native(), skipped


class Stream(_BaseStream):
    """A stream of a service, which keeps each series' history so that only new readings need be sent.

    `run` and `events` give a frame of `library`. By default that is the last appended frame's, or else pyarrow.
    """

    def __init__(self, client: _Client, description: dict[str, Any]) -> None:
        super().__init__(client.remote, description)
        self._execute = client.execute

    def append(self, frame: Frame, **options: Any) -> Frame:
        """Store these readings, and return the pipeline's rows for the cells that they closed."""
        result, skipped = self._execute(self._append(frame, options))
        SkippedSeriesWarning.issue(skipped)
        return result

    def run(self, pipeline: str, *, id: Ids = None, library: Library = None, **options: Any) -> Any:
        """Any pipeline's result on the kept history of these series, or of all."""
        result, skipped = self._execute(self._run(pipeline, id, library, options))
        SkippedSeriesWarning.issue(skipped)
        return result

    def events(self, *, id: Ids = None, library: Library = None, **options: Any) -> Any:
        """A row for each event. `since` and `open=True` choose among them."""
        return self._execute(self._read("events", id, library, options))[0]

    def series(self, search: str | None = None) -> list[dict[str, Any]]:
        """Each series whose id contains `search`, or every one."""
        return self._execute(stream_calls.list_series(self._remote, self._path, search))

    def info(self) -> dict[str, Any]:
        """The stream's options, columns and counts, as they are now."""
        return self._execute(stream_calls.open_stream(self._remote, self.name, {}))

    def delete_series(self, id: Ids) -> None:
        self._execute(stream_calls.delete(self._remote, self._path, [] if id is None else id))

    def delete(self) -> None:
        """Delete the stream and all that it holds."""
        self._execute(stream_calls.delete(self._remote, self._path, None))


class AsyncStream(_BaseStream):
    """`Stream` for asyncio."""

    def __init__(self, client: _AsyncClient, description: dict[str, Any]) -> None:
        super().__init__(client.remote, description)
        self._execute = client.execute

    async def append(self, frame: Frame, **options: Any) -> Frame:
        """Store these readings, and return the pipeline's rows for the cells that they closed."""
        result, skipped = await self._execute(self._append(frame, options))
        SkippedSeriesWarning.issue(skipped)
        return result

    async def run(self, pipeline: str, *, id: Ids = None, library: Library = None, **options: Any) -> Any:
        """Any pipeline's result on the kept history of these series, or of all."""
        result, skipped = await self._execute(self._run(pipeline, id, library, options))
        SkippedSeriesWarning.issue(skipped)
        return result

    async def events(self, *, id: Ids = None, library: Library = None, **options: Any) -> Any:
        """A row for each event. `since` and `open=True` choose among them."""
        return (await self._execute(self._read("events", id, library, options)))[0]

    async def series(self, search: str | None = None) -> list[dict[str, Any]]:
        """Each series whose id contains `search`, or every one."""
        return await self._execute(stream_calls.list_series(self._remote, self._path, search))

    async def info(self) -> dict[str, Any]:
        """The stream's options, columns and counts, as they are now."""
        return await self._execute(stream_calls.open_stream(self._remote, self.name, {}))

    async def delete_series(self, id: Ids) -> None:
        await self._execute(stream_calls.delete(self._remote, self._path, [] if id is None else id))

    async def delete(self) -> None:
        """Delete the stream and all that it holds."""
        await self._execute(stream_calls.delete(self._remote, self._path, None))
