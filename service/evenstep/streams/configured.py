"""The streams that a config declares."""

from typing import Any, NamedTuple

from pydantic import ValidationError

from evenstep.core.options import explain
from evenstep.errors import InvalidInputError, SetupError
from evenstep.plan.config import Config
from evenstep.streams.definition import check_name, define
from evenstep.streams.outputs import Destinations


class Configured(NamedTuple):
    """A `[streams.NAME]` table."""

    options: dict[str, Any]
    destinations: Destinations


def configured_streams(config: Config) -> dict[str, Configured]:
    """Every error names its key."""
    streams = {}
    for name, table in config.streams.items():
        options = {key: value for key, value in table.items() if key not in Destinations.model_fields}
        try:
            check_name(name)
            define(config, options)
            destinations = Destinations.model_validate({key: table[key] for key in table.keys() - options.keys()})
        except InvalidInputError as error:
            cause = str(error).removeprefix(f"option {error.option!r}: ")
            raise SetupError(f"{'.'.join(filter(None, ['streams', name, error.option]))}: {cause}") from None
        except ValidationError as error:
            key, cause = explain(error, Destinations.model_fields)
            raise SetupError(f"streams.{name}.{key}: {cause}") from None
        streams[name] = Configured(options, destinations)
    return streams
