"""A network captured as one CUDA graph for each bucket of the number of series, and each shape of a series.

A small transformer spends ten times as long launching kernels as running them. A graph launches them all at once.
"""

import math
from bisect import bisect_left
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import torch

from evenstep.core.arrays import Array
from evenstep.models.torch.context import TorchContext

if TYPE_CHECKING:
    from evenstep.kernels.gpu_memory import GpuMemory

_SHARE_OF_LIMIT = 0.25
# Each holds host and GPU memory, and clients choose the shapes. Further shapes run without a graph.
_MOST_GRAPHS = 512


class Shape(NamedTuple):
    """One series' part of the network's first argument, and its other arguments."""

    series: tuple[int, ...]
    arguments: tuple[int, ...] = ()

    @property
    def cells(self) -> int:
        return math.prod(self.series)


class _Graph(NamedTuple):
    graph: Any
    source: Any
    result: Any
    peak_bytes: int


class CudaGraphs:
    """A callable that replays the smallest graph that fits its input, capturing it first if need be."""

    def __init__(
        self,
        torch_context: TorchContext,
        memory: "GpuMemory",
        network: Callable[..., Any],
        *,
        sizes: Sequence[int],
        most_cells: int,
        usual: Sequence[Shape],
        tf32: bool,
    ) -> None:
        """A graph takes one of `sizes` series, and `most_cells` in all. A service captures the `usual` shapes now."""
        self._torch_context = torch_context
        self._memory = memory
        self._network = network
        self._sizes = sizes
        self._tf32 = tf32
        # Graphs run one at a time, so they share their working memory, their input and their output.
        self._pool = torch.cuda.graph_pool_handle()
        self._graphs: dict[tuple[int, Shape], _Graph] = {}
        largest = max(usual, key=lambda shape: shape.cells)
        with torch_context.running(tf32=tf32):
            self._sources = torch.zeros(max(most_cells, largest.cells), device=torch_context.device)
            self._source_array = torch_context.array(self._sources)
            self._results = self._sources.new_empty(0)
            sample = self._sources.new_zeros((4, *largest.series))
            network(sample, *largest.arguments)
        memory.start_batch()
        with torch_context.running(tf32=tf32):
            network(sample, *largest.arguments)
        self._bytes_per_cell = memory.batch_peak() / sample.numel()
        affordable = _SHARE_OF_LIMIT * memory.limit / max(self._bytes_per_cell, 1)
        self._most_cells = max(int(min(most_cells, affordable)), largest.cells)
        if memory.owns_process:  # a service must not stall on a new size of batch
            self._capture_all(usual)

    def _sizes_for(self, shape: Shape) -> Sequence[int]:
        return self._sizes[: max(bisect_left(self._sizes, self._most_cells // shape.cells + 1), 1)]

    def _capture_all(self, shapes: Iterable[Shape]) -> None:
        """Largest first, so that the rest fit in the memory which that one leaves in the pool."""
        keys = [(size, shape) for shape in shapes for size in self._sizes_for(shape)]
        for key in sorted(keys, key=lambda key: key[0] * key[1].cells, reverse=True):
            self._capture(*key)

    def _capture(self, size: int, shape: Shape) -> _Graph:
        source = self._sources[: size * shape.cells].view(size, *shape.series)
        graph = torch.cuda.CUDAGraph()
        with self._torch_context.running(tf32=self._tf32):
            # Libraries choose and load their kernels on first use, which capture forbids.
            result_shape = self._network(source, *shape.arguments).shape
            if len(self._results) < result_shape.numel():
                self._results = source.new_empty(max(result_shape.numel(), 2 * len(self._results)))
            result = self._results[: result_shape.numel()].view(result_shape)
            torch.cuda.empty_cache()
            with self._torch_context.capturing(graph, self._pool):
                result.copy_(self._network(source, *shape.arguments))
        self._graphs[size, shape] = _Graph(graph, source, result, int(self._bytes_per_cell * source.numel()))
        return self._graphs[size, shape]

    def source(self, count: int, length: int) -> tuple[Array, Any] | None:
        """The graphs' own input as an array and as a tensor, if one takes so many rows. Filling it spares a copy."""
        if count > self._sizes_for(Shape((length,)))[-1]:
            return None
        shape = count, length
        return self._source_array[: count * length].reshape(shape), self._sources.as_strided(shape, (length, 1))

    def __call__(self, series: Any, *arguments: int) -> Any:
        """As the network. The result may be overwritten by the next call."""
        count, *rest = series.shape
        shape = Shape(tuple(rest), arguments)
        sizes = self._sizes_for(shape)
        if count > sizes[-1]:
            return torch.cat([self(chunk, *arguments).clone() for chunk in series.split(sizes[-1])])
        size = sizes[bisect_left(sizes, count)]
        graph = self._graphs.get((size, shape))
        if graph is None:
            if shape.cells > self._most_cells or len(self._graphs) >= _MOST_GRAPHS:
                with self._torch_context.running(tf32=self._tf32):
                    return self._network(series, *arguments)
            graph = self._capture(size, shape)
        if series.data_ptr() != graph.source.data_ptr():
            graph.source[:count].copy_(series)  # series are independent, so stale ones below do no harm
        graph.graph.replay()
        self._memory.count_for_batch(graph.peak_bytes)
        return graph.result[:count]
