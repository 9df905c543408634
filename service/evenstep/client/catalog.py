"""What a service says of itself, in the types that it uses itself, so that a client can judge a request as it would."""

from dataclasses import dataclass
from typing import Any, Self

from evenstep.core.limits import Limits
from evenstep.plan.config import Config, Pipeline


@dataclass(frozen=True, eq=False)
class _ListedPipeline(Pipeline):
    """Its model is unknown here, so the service says which options apply."""

    listed_options: tuple[str, ...] = ()

    def option_names(self) -> list[str]:
        return list(self.listed_options)


@dataclass(frozen=True, slots=True)
class Catalog:
    config: Config
    limits: Limits

    @classmethod
    def of(cls, info: dict[str, Any], listing: dict[str, Any]) -> Self:
        """From the replies of `/v1/info` and `/v1/pipelines`."""
        pipelines: dict[str, Pipeline] = {}
        for each in listing["pipelines"]:
            fixed = {name: option["fixed"] for name, option in each["options"].items() if "fixed" in option}
            pipelines[each["name"]] = _ListedPipeline(each["name"], options=fixed, listed_options=(*each["options"],))
        return cls(Config(pipelines, {}), Limits(*(int(info["limits"][name]) for name in Limits._fields)))
