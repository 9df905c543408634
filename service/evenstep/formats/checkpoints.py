"""Checkpoints for loops whose steps are too short to have one each."""

from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import TypeVar

from evenstep.core.budget import checkpoint

Item = TypeVar("Item")

_ITEMS_PER_CHECKPOINT = 256
_SIZED = (list, tuple, dict, range)


def with_checkpoints(items: Iterable[Item]) -> Iterable[Item]:
    """The same items, for steps of some microseconds. An iterator is read a few hundred items ahead."""
    if isinstance(items, _SIZED) and len(items) <= _ITEMS_PER_CHECKPOINT:
        return items
    return chain.from_iterable(_blocks(iter(items)))


def _blocks(items: Iterator[Item]) -> Iterator[list[Item]]:
    while block := list(islice(items, _ITEMS_PER_CHECKPOINT)):
        checkpoint()
        yield block
