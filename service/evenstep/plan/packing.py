"""The one way in which a job is cut into slices and packed, and its output split again.

packing = job.packing(policy)
packing.pack(job, input_buffer)
...                                  # runtime/batch_slice.py makes batches of it, here or in the worker
outputs = packing.split(output_buffer)
"""

from collections.abc import Iterable, Sequence
from typing import Protocol

import msgspec
import numpy as np

from evenstep.core.arrays import Array, Ints
from evenstep.core.batch import BatchShape, OutputBuffer, Widths
from evenstep.core.limits import BatchPolicy
from evenstep.core.threads import parallel_map

Section = Array
"""One column of a `Batch`, as bytes or a contiguous array."""


class Packable(Protocol):
    """A job, as far as packing needs to know it."""

    def sections(self, series: slice) -> Sequence[Section]:
        """The `Batch` of these series, a column at a time."""


class Packing(msgspec.Struct, array_like=True, gc=False):
    """A job's slices, which each fit in a batch and lie end to end in one input buffer and one output buffer."""

    key: bytes
    """The encoded `Recipe`. Slices with equal keys can share a batch."""
    widths: Widths
    shapes: list[BatchShape]
    costs: list[int]
    """Each slice's work, in cells."""
    input_bytes: int
    output_bytes: int

    @classmethod
    def of(cls, key: bytes, widths: Widths, shapes: list[BatchShape], costs: list[int]) -> "Packing":
        input_bytes = output_bytes = 0
        for shape in shapes:
            input_bytes += widths.input_bytes(shape)
            output_bytes += (widths.output_bytes(shape) + 7) & ~7  # each slice starts at a whole word
        return cls(key, widths, shapes, costs, input_bytes, output_bytes)

    def series(self) -> list[slice]:
        """Which of the job's series each slice has."""
        ranges = []
        start = 0
        for shape in self.shapes:
            ranges.append(slice(start, start + shape.series))
            start += shape.series
        return ranges

    def inputs(self, buffer: Array) -> list[Array]:
        """Each slice's bytes of the input buffer."""
        return _regions(buffer, map(self.widths.input_bytes, self.shapes))

    def outputs(self, buffer: Array) -> list[Array]:
        """Each slice's bytes of the output buffer."""
        return _regions(buffer, map(self.widths.output_bytes, self.shapes))

    def pack(self, job: Packable, buffer: Array) -> None:
        """Write the job into a byte array of `input_bytes`, a slice to a thread."""

        def pack_slice(place: tuple[slice, Array]) -> None:
            series, region = place
            np.concatenate([np.frombuffer(section, np.uint8) for section in job.sections(series)], out=region)

        parallel_map(pack_slice, list(zip(self.series(), self.inputs(buffer), strict=True)))

    def packed(self, job: Packable) -> bytearray:
        """What `pack` writes, for a job that crosses in a message."""
        sections: list[Section] = []
        for series in self.series():
            sections += job.sections(series)
        return bytearray().join(sections)

    def split(self, buffer: Array) -> list[OutputBuffer]:
        """Each slice's view of a byte array of `output_bytes`."""
        if len(self.shapes) == 1:
            return [OutputBuffer.over(buffer, self.shapes[0], self.widths)]
        regions = zip(self.outputs(buffer), self.shapes, strict=True)
        return [OutputBuffer.over(region, shape, self.widths) for region, shape in regions]


class JobGroup:
    """Jobs of one slice each and with equal keys, concatenated into one job of one slice."""

    def __init__(self, jobs: Sequence[Packable], packings: Sequence[Packing]) -> None:
        self._jobs = jobs
        self._shapes = [packing.shapes[0] for packing in packings]
        cost = sum([packing.costs[0] for packing in packings])
        self.packing = Packing.of(packings[0].key, packings[0].widths, [BatchShape.total(self._shapes)], [cost])

    def sections(self, _: slice) -> list[Section]:
        by_job = [job.sections(slice(0, shape.series)) for job, shape in zip(self._jobs, self._shapes, strict=True)]
        return [b"".join(column) for column in zip(*by_job, strict=True)]

    def split(self, outputs: list[OutputBuffer]) -> list[list[OutputBuffer]]:
        """From the group's outputs, each job's."""
        return [[output] for output in outputs[0].split(self._shapes)]


def cut_slices(costs: Ints, policy: BatchPolicy) -> list[tuple[slice, int]]:
    """Runs of whole series that each fit in a batch, with their cost. A series that fits in none goes alone."""
    ends = costs.cumsum()
    slices = []
    start = spent = 0
    while start < len(costs):
        affordable = int(ends.searchsorted(spent + policy.max_cells, "right"))
        stop = max(start + 1, min(start + policy.max_series, affordable))
        slices.append((slice(start, stop), int(ends[stop - 1]) - spent))
        start = stop
        spent = int(ends[stop - 1])
    return slices


def _regions(buffer: Array, sizes: Iterable[int]) -> list[Array]:
    regions = []
    at = 0
    for size in sizes:
        regions.append(buffer[at : at + size])
        at += (size + 7) & ~7
    return regions
