"""Evenstep: messy time series in, a regular grid and a model's answer out."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from evenstep.core.version import __version__

if TYPE_CHECKING:
    from evenstep.client.clients import AsyncClient, Client
    from evenstep.local.transform import transform
    from evenstep.plots.frames import plot

__all__ = ["AsyncClient", "Client", "__version__", "plot", "transform"]

_MODULES = {
    "AsyncClient": "client.clients",
    "Client": "client.clients",
    "plot": "plots.frames",
    "transform": "local.transform",
}


def __getattr__(name: str) -> Any:
    # Every process imports this package, and only some may import the kernels.
    if name in _MODULES:
        return getattr(import_module(f"evenstep.{_MODULES[name]}"), name)
    raise AttributeError(f"module 'evenstep' has no attribute {name!r}")
