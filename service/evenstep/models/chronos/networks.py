"""Chronos-Bolt and Chronos-2, from the chronos-forecasting package, fed on the device."""

import contextlib
import math
from abc import abstractmethod
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch
from chronos import BaseChronosPipeline, Chronos2Pipeline, ChronosBoltPipeline
from transformers.utils.logging import disable_progress_bar

from evenstep.core.arrays import Array, Ints
from evenstep.core.batch import SERIES, Batch, BatchShape, OutputBuffer
from evenstep.core.budget import checkpoint
from evenstep.errors import InvalidInputError, SetupError, quote
from evenstep.kernels.device import Device
from evenstep.models.model import Call, Model
from evenstep.models.partial_cells import hide_partial_cells
from evenstep.models.torch.context import TorchContext

_PATCH = 16
# Contexts are padded to one of these. Each costs a CUDA graph for every size of batch.
_GPU_LENGTHS = (64, 128, 192, 256, 288, 320, 352, 384, 416, 448, 512, 768, 1024, 1536, 2048, 4096, 8192)
# Padding of about this many cells costs as much as one more pass through the network.
_CELLS_PER_PASS = {"cuda": 40_000, "cpu": 4_000}
# The most that one pass takes without a graph.
_EAGER_CELLS = 2**17
_EAGER_SERIES = 256
_SECONDS_PER_WEIGHT_AND_PATCH = 10e-12
_MOST_CACHED_QUANTILE_LISTS = 256
_CELLS_WORD = SERIES.names.index("cells") if SERIES.names else 0


def load_chronos(name: str, precision: str, device: Device) -> Model:
    torch_context = TorchContext(device)
    disable_progress_bar()
    try:
        pipeline = BaseChronosPipeline.from_pretrained(
            name, dtype=torch.bfloat16 if precision == "bfloat16" else torch.float32
        )
    except (OSError, ValueError) as error:
        raise SetupError(f"cannot load the Chronos model {quote(name)}: {str(error).splitlines()[0]}") from None
    if not isinstance(pipeline, ChronosBoltPipeline | Chronos2Pipeline):
        raise SetupError(f"{quote(name)} is neither a Chronos-Bolt nor a Chronos-2 model")
    with torch_context.running():
        pipeline.model.to(torch_context.device).eval()
        if device.memory is None:
            # The weights are mapped from their file, and would change if it were overwritten.
            for weights in pipeline.model.parameters():
                weights.data = weights.data.clone()
    kind = _Bolt if isinstance(pipeline, ChronosBoltPipeline) else _Chronos2
    return kind(pipeline, device, torch_context, precision == "tf32")


class _Chronos(Model):
    def __init__(self, pipeline: Any, device: Device, torch_context: TorchContext, tf32: bool) -> None:
        self._network = pipeline.model
        self._device = device
        self._torch_context = torch_context
        self._tf32 = tf32
        self._levels: list[float] = list(pipeline.quantiles)
        self._steps: int = pipeline.model_prediction_length
        lengths = _GPU_LENGTHS if device.memory else range(_PATCH, pipeline.model_context_length, _PATCH)
        self._lengths = [length for length in lengths if length < pipeline.model_context_length]
        self._lengths.append(pipeline.model_context_length)
        self._weight_count: int = self._network.num_parameters()
        self._level_indices: dict[tuple[float, ...], Any] = {}

    @property
    def _block(self) -> int:
        """The network predicts a multiple of this many cells."""
        return self._steps

    @abstractmethod
    def _predict(self, contexts: Any, horizon: int) -> Any:
        """[series, levels, at least horizon] from [series, one of the lengths]."""

    def _scope(self, call: Call) -> contextlib.AbstractContextManager[object]:
        return self._torch_context.running(tf32=self._tf32)

    def _length_for(self, cells: int) -> int:
        return next((length for length in self._lengths if length >= cells), self._lengths[-1])

    def _find_levels(self, quantiles: tuple[float, ...]) -> Any:
        """Where the median and these quantiles are among the network's levels, as a tensor."""
        if (found := self._level_indices.get(quantiles)) is not None:
            return found
        for level in quantiles:
            if level not in self._levels:
                known = ", ".join(map(str, self._levels))
                raise InvalidInputError(
                    f"option 'quantiles': this model has no level {level}; it has {known}",
                    code="invalid_option",
                    option="quantiles",
                )
        if len(self._level_indices) >= _MOST_CACHED_QUANTILE_LISTS:
            self._level_indices.clear()
        indices = [self._levels.index(level) for level in (0.5, *quantiles)]
        found = self._level_indices[quantiles] = torch.tensor(indices, device=self._torch_context.device)
        return found

    def scratch_bytes(self, shape: BatchShape, series: Array, call: Call) -> int:
        length = self._length_for(series["cells"].max())
        return 4 * shape.series * (length + call.length * len(self._levels))

    def cpu_seconds(self, shape: BatchShape, series: Array, call: Call) -> float:
        patches = shape.series * self._length_for(shape.cells // shape.series) / _PATCH
        passes = 1 + len(self._levels) * ((call.length - 1) // self._steps)
        return len(call.inputs) * passes * patches * self._weight_count * _SECONDS_PER_WEIGHT_AND_PATCH

    def run(self, batch: Batch, call: Call, grid: OutputBuffer, out: OutputBuffer) -> None:
        device = self._device
        torch_context = self._torch_context
        count = batch.shape.series
        groups = self._groups(batch.host_series["cells"])
        length = groups[0][1]
        outputs = 1 + len(call.quantiles)
        # A skipped hour moves rows further ahead, so keep all that the network gives for this horizon.
        predicted = math.ceil(call.length / self._block) * self._block if batch.shape.edges else call.length
        contexts = device.xp.empty((count, length), np.float32)
        scales = device.xp.empty((count, 2))
        with self._scope(call):
            level_indices = self._find_levels(call.quantiles)
            for index, zero_filled in zip(call.inputs, call.zero_filled, strict=True):
                hide_partial_cells(device, batch, call, index, grid.numbers[index])  # the grid is not returned
                column = batch.edges, grid.numbers[index], grid.flags[index], zero_filled
                device.over_series("fill_context", batch, *column, length, contexts, scales)
                forecasts = self._by_group(batch, groups, torch_context.tensor(contexts), predicted)
                rows = torch_context.array(forecasts.transpose(1, 2).index_select(2, level_indices))
                target = out.numbers[index * outputs : (index + 1) * outputs]
                sizes = predicted, call.length, outputs
                device.over_series(
                    "place_rows", batch, batch.edges, rows, *sizes, True, scales, batch.shape.rows, target
                )

    def _groups(self, cells: Ints) -> list[tuple[int, int]]:
        """Counts and lengths, longest first, so that short series do not pay for long ones."""
        counts = np.bincount(np.searchsorted(self._lengths[:-1], cells)).tolist()
        groups: list[tuple[int, int]] = []
        for count, length in reversed(list(zip(counts, self._lengths, strict=False))):
            if groups and count * (groups[-1][1] - length) < _CELLS_PER_PASS[self._device.name]:
                groups[-1] = groups[-1][0] + count, groups[-1][1]
            else:
                groups.append((count, length))
        return groups

    def _by_group(self, batch: Batch, groups: list[tuple[int, int]], contexts: Any, horizon: int) -> Any:
        if len(groups) == 1:
            return self._predict(contexts, horizon)[..., :horizon]
        cells = self._torch_context.tensor(batch.series.view(np.int64)).view(len(contexts), -1)[:, _CELLS_WORD]
        forecasts = contexts.new_empty((len(contexts), len(self._levels), horizon))
        members = cells.argsort(descending=True, stable=True).split([count for count, _ in groups])
        for rows, (_, length) in zip(members, groups, strict=True):
            forecasts[rows] = self._predict(contexts[rows, -length:], horizon)[..., :horizon]
        return forecasts


def _in_chunks(network: Callable[[Any], Any], contexts: Any) -> Any:
    size = max(1, min(_EAGER_SERIES, _EAGER_CELLS // contexts.shape[1]))
    results = []
    for chunk in contexts.split(size):
        checkpoint()
        results.append(network(chunk))
    return torch.cat(results)


def _bolt_forward(network: Any, contexts: Any) -> Any:
    return network(context=contexts).quantile_preds.to(torch.float32)


class _Bolt(_Chronos):
    def __init__(self, pipeline: Any, device: Device, torch_context: TorchContext, tf32: bool) -> None:
        super().__init__(pipeline, device, torch_context, tf32)
        # Not a method: a reference cycle would keep the weights and graphs after the model is dropped.
        self._forward = partial(_bolt_forward, self._network)
        self._graphs = None
        if device.memory:
            for layer in self._network.modules():  # the same arithmetic in one kernel, not six
                if type(layer).__name__ == "T5LayerNorm":
                    shape = layer.weight.shape
                    eps = layer.variance_epsilon
                    layer.forward = partial(
                        torch.nn.functional.rms_norm, normalized_shape=shape, weight=layer.weight, eps=eps
                    )

            from evenstep.models.chronos.cuda_graphs import CudaGraphs

            self._graphs = CudaGraphs(torch_context, device.memory, self._forward, self._lengths, tf32=tf32)
            if device.memory.owns_process:  # a service must not stall on a new size of batch
                self._graphs.capture_all()

    def _scope(self, call: Call) -> contextlib.AbstractContextManager[object]:
        return self._torch_context.on_stream() if self._graphs and call.length <= self._steps else super()._scope(call)

    def _pass(self, contexts: Any) -> Any:
        return self._graphs(contexts) if self._graphs else _in_chunks(self._forward, contexts)

    def _predict(self, contexts: Any, horizon: int) -> Any:
        if horizon <= self._steps:
            return self._pass(contexts)
        # As the stock pipeline does: continue each quantile as a path, and take quantiles of all their quantiles.
        blocks = [self._pass(contexts).clone()]
        count = len(self._levels)
        paths = contexts[:, None].expand(-1, count, -1)
        positions = [level * (count * count - 1) for level in self._levels]
        while len(blocks) * self._steps < horizon:
            paths = torch.cat([paths, blocks[-1]], dim=-1)[..., -self._lengths[-1] :]
            padding = self._length_for(paths.shape[-1]) - paths.shape[-1]
            padded = torch.nn.functional.pad(paths.flatten(0, 1), (padding, 0), value=math.nan)
            ranked = self._pass(padded).reshape(len(contexts), count * count, -1).sort(dim=1).values
            quantiles = [torch.lerp(ranked[:, math.floor(at)], ranked[:, math.ceil(at)], at % 1) for at in positions]
            blocks.append(torch.stack(quantiles, dim=1))
        return torch.cat(blocks, dim=-1)


class _Chronos2(_Chronos):
    @property
    def _block(self) -> int:
        return int(self._network.chronos_config.output_patch_size)

    def _predict(self, contexts: Any, horizon: int) -> Any:
        if horizon > self._steps:
            raise InvalidInputError(
                f"option 'horizon': this model forecasts at most {self._steps} cells",
                code="invalid_option",
                option="horizon",
            )
        patches = math.ceil(horizon / self._block)

        def forward(chunk: Any) -> Any:
            # A group each: series in one group would learn from each other, and so from other clients' data.
            groups = torch.arange(len(chunk), device=chunk.device)
            return self._network(context=chunk, group_ids=groups, num_output_patches=patches).quantile_preds.float()

        return _in_chunks(forward, contexts)
