"""A pipeline and its options, in a form that another process can run."""

import os
import threading
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from evenstep.errors import SetupError, quote
from evenstep.local.engine import LocalEngine, local_engine
from evenstep.plan.query import Query, make_query

_OPENING = threading.Lock()  # or each of a worker's threads would load the models, on one GPU


@dataclass(frozen=True, slots=True)
class PortableQuery:
    """What each worker of a backfill needs to arrive at the caller's own query."""

    pipeline: str
    config: Path | None
    model: bool | str
    """As for `transform`."""
    device: str
    requested: dict[str, object]
    now: int | None = None
    version: str | None = None

    @classmethod
    def of(
        cls,
        pipeline: str,
        config: str | os.PathLike[str] | None,
        model: bool | str,
        device: str | None,
        requested: Mapping[str, object],
    ) -> tuple["PortableQuery", Query]:
        """Checks the options and reads the clock. By default a worker uses its GPU, if it has one."""
        if isinstance(model, str) and Path(model).is_dir():
            model = str(Path(model).absolute())
        path = None if config is None else Path(config).absolute()
        on_cpu = cls(pipeline, path, model, "cpu", dict(requested))
        _, query = on_cpu.open()
        return replace(on_cpu, device=device or "auto", now=query.now, version=query.pipeline.version), query

    def open(self) -> tuple[LocalEngine, Query]:
        with _OPENING:
            local = local_engine(self.config, self.device, self.model if isinstance(self.model, str) else None)
        chosen = local.config.pipeline(self.pipeline)
        if self.version not in (None, chosen.version):
            raise SetupError(
                f"pipeline {quote(self.pipeline)} is not as it was when the backfill began: {self.config} or a "
                "model's file has changed, or is different on a worker",
                option="config",
            )
        return local, make_query(chosen if self.model else chosen.without_model(), self.requested, self.now)
