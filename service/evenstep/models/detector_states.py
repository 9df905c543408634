"""The detector's state for streams' series, on its device. It is a cache: the stream process can rebuild any of it."""

import threading
from typing import NamedTuple

import numpy as np

from evenstep.core.arrays import Array
from evenstep.kernels.constants import BLOCK
from evenstep.kernels.detector_state import STATE, STATE_BYTES
from evenstep.kernels.device import Device
from evenstep.models.model import StateRef


class Page(NamedTuple):
    """Some series' states. Each array is [columns, slots, ...]."""

    states: Array
    rings: Array
    observed: Array


class DetectorStates:
    """The pages of every stream that one detector serves. Jobs that run together on a page ask for equal `slots`."""

    def __init__(self, device: Device) -> None:
        self._device = device
        self._pages: dict[tuple[int, int], tuple[int, Page]] = {}
        self._lock = threading.Lock()

    def page(self, wanted: StateRef, columns: int) -> Page:
        with self._lock:
            epoch, page = self._pages.get(wanted.key, (None, None))
            if page is not None and epoch != wanted.epoch:
                del self._pages[wanted.key]
                page = None
            if page is None or page.rings.shape[1] < wanted.slots:
                larger = self._empty(columns, wanted.slots, wanted.reach)
                for new, old in zip(larger, page or (), strict=False):
                    new[:, : old.shape[1]] = old
                self._pages[wanted.key] = wanted.epoch, larger
                page = larger
            return page

    def free(self, key: tuple[int, int]) -> None:
        with self._lock:
            self._pages.pop(key, None)

    def _empty(self, columns: int, slots: int, ring_cells: int) -> Page:
        zeros = self._device.xp.zeros
        on_cpu = self._device.name == "cpu"  # CuPy has no record types
        return Page(
            zeros((columns, slots), STATE) if on_cpu else zeros((columns, slots, STATE_BYTES), np.uint8),
            zeros((columns, slots, ring_cells)),
            zeros((columns, slots, ring_cells // BLOCK), np.int64),
        )
