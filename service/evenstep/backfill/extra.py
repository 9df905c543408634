"""The check for the optional packages."""

from importlib.util import find_spec

from evenstep.errors import SetupError, install_hint


def require_dask(feature: str) -> None:
    if not all(map(find_spec, ("dask", "distributed", "pandas", "partd"))):
        raise SetupError(install_hint(feature, "dask"))
