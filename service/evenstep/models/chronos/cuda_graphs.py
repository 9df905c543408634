"""A network of [series, length] captured as one CUDA graph for each bucket of both sizes.

A small transformer spends ten times as long launching kernels as running them. A graph launches them all at once.
"""

from bisect import bisect_left
from collections.abc import Callable
from typing import Any, NamedTuple

import torch

from evenstep.kernels.gpu_memory import GpuMemory
from evenstep.models.torch.context import TorchContext

_SIZES = (1, 4, 16, 32, 64, 96, 128, 160, 192, 224, 256, 288, 320, 384, 448, 512, 768, 1024)
_MOST_CELLS = 1024 * 512
_SHARE_OF_LIMIT = 0.25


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
        memory: GpuMemory,
        network: Callable[[Any], Any],
        lengths: list[int],
        *,
        tf32: bool,
    ) -> None:
        self._torch_context = torch_context
        self._memory = memory
        self._network = network
        self._lengths = lengths
        self._tf32 = tf32
        # Graphs run one at a time, so they share their working memory, their input and their output.
        self._pool = torch.cuda.graph_pool_handle()
        self._graphs: dict[tuple[int, int], _Graph] = {}
        with torch_context.running(tf32=tf32):
            self._sources = torch.zeros(_MOST_CELLS, device=torch_context.device)
            longest = self._sources[: 4 * lengths[-1]].view(4, -1)
            self._results = network(longest).new_empty((_SIZES[-1], *network(longest).shape[1:]))
        memory.start_batch()
        with torch_context.running(tf32=tf32):
            network(longest)
        self._bytes_per_cell = memory.batch_peak() / longest.numel()
        affordable = _SHARE_OF_LIMIT * memory.limit / max(self._bytes_per_cell, 1)
        self._most_cells = max(min(_MOST_CELLS, affordable), lengths[-1])

    def _sizes(self, length: int) -> list[int]:
        return [size for size in _SIZES if size * length <= self._most_cells]

    def capture_all(self) -> None:
        """Largest first, so that the rest fit in the memory which that one leaves in the pool."""
        shapes = [(size, length) for length in self._lengths for size in self._sizes(length)]
        for shape in sorted(shapes, key=lambda shape: shape[0] * shape[1], reverse=True):
            self._graph(*shape)

    def _graph(self, size: int, length: int) -> _Graph:
        if (size, length) not in self._graphs:
            source = self._sources[: size * length].view(size, length)
            result = self._results[:size]
            graph = torch.cuda.CUDAGraph()
            with self._torch_context.running(tf32=self._tf32):
                self._network(source)  # libraries choose and load their kernels on first use, which capture forbids
                torch.cuda.empty_cache()
                graph.capture_begin(self._pool, capture_error_mode="thread_local")
                try:
                    result.copy_(self._network(source))
                finally:
                    graph.capture_end()
            self._graphs[size, length] = _Graph(graph, source, result, int(self._bytes_per_cell * size * length))
        return self._graphs[size, length]

    def __call__(self, contexts: Any) -> Any:
        """`contexts` has one of the lengths. The result may be overwritten by the next call."""
        sizes = self._sizes(contexts.shape[1])
        if len(contexts) > sizes[-1]:
            return torch.cat([self(chunk).clone() for chunk in contexts.split(sizes[-1])])
        graph = self._graph(sizes[bisect_left(sizes, len(contexts))], contexts.shape[1])
        graph.source[: len(contexts)].copy_(contexts)  # rows are independent, so stale ones below do no harm
        graph.graph.replay()
        self._memory.count_for_batch(graph.peak_bytes)
        return graph.result[: len(contexts)]
