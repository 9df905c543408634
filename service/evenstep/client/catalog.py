"""A service's pipelines and limits in the service's own types, so that a client validates a request as it would."""

from dataclasses import dataclass
from typing import Any, Self

from evenstep.core.limits import Limits
from evenstep.plan.config import Config, Pipeline


@dataclass(frozen=True, eq=False)
class _ListedPipeline(Pipeline):
    """A pipeline from `/v1/pipelines`. Its model is unknown here, so the listing says which options apply."""

    listed_options: tuple[str, ...] = ()

    def option_names(self) -> list[str]:
        return list(self.listed_options)


@dataclass(frozen=True, slots=True)
class Catalog:
    """The pipelines and limits of one service."""

    config: Config
    limits: Limits

    @classmethod
    def of(cls, info: dict[str, Any], listing: dict[str, Any]) -> Self:
        """From the replies of `/v1/info` and `/v1/pipelines`."""
        pipelines: dict[str, Pipeline] = {}
        for entry in listing["pipelines"]:
            options = entry["options"]
            fixed = {name: option["fixed"] for name, option in options.items() if "fixed" in option}
            pipelines[entry["name"]] = _ListedPipeline(entry["name"], options=fixed, listed_options=tuple(options))
        limits = Limits(*(int(info["limits"][name]) for name in Limits._fields))
        return cls(Config(pipelines, {}), limits)
