"""What the Chronos networks share: they are fed on the device, in groups of about equal length."""

import contextlib
import math
from abc import abstractmethod
from bisect import bisect_left
from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple

import numpy as np
import torch

from evenstep.core.arrays import Array, Ints
from evenstep.core.batch import SERIES, Batch, BatchShape, OutputBuffer
from evenstep.core.budget import checkpoint
from evenstep.errors import InvalidInputError
from evenstep.kernels.device import Device
from evenstep.models.chronos.families import Family
from evenstep.models.chronos.layers import PATCH
from evenstep.models.forecaster import outputs_of
from evenstep.models.model import Call, Model
from evenstep.models.partial_cells import hide_partial_cells
from evenstep.models.torch.context import TorchContext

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


class Inputs(NamedTuple):
    """Some series as a network takes them, in float32 tensors with NaN where nothing is known."""

    contexts: Any
    """[series, one of the lengths], from -1 to 1."""
    scales: Any
    """[series, 2]: the centre and the unit of each context. None unless the model `reads_scales`."""
    covariates: Any
    """[series, covariates, that length + at least the horizon], or None."""

    def of(self, series: Any, length: int) -> "Inputs":
        """These series alone, with only the last `length` cells of their contexts."""
        dropped = self.contexts.shape[1] - length
        covariates = None if self.covariates is None else self.covariates[series, :, dropped:]
        scales = None if self.scales is None else self.scales[series]
        return Inputs(self.contexts[series, dropped:], scales, covariates)


class ChronosModel(Model):
    """A Chronos network of any family, with the kernels that feed it and place its forecasts."""

    family: ClassVar[Family]
    reads_scales: ClassVar[bool] = False

    def __init__(
        self,
        pipeline: Any,
        device: Device,
        torch_context: TorchContext,
        *,
        forward: Callable[..., Any] | None = None,
        tf32: bool = False,
    ) -> None:
        """With our own `forward` pass, nothing of the stock pipeline is kept."""
        self._device = device
        self._torch_context = torch_context
        self._tf32 = tf32
        self._levels: list[float] = list(pipeline.quantiles)
        self._steps: int = pipeline.model_prediction_length
        lengths = _GPU_LENGTHS if device.memory else range(PATCH, pipeline.model_context_length, PATCH)
        self._lengths = [length for length in lengths if length < pipeline.model_context_length]
        self._lengths.append(pipeline.model_context_length)
        self._weight_count: int = pipeline.model.num_parameters()
        self._level_indices: dict[tuple[float, ...], Any] = {}
        self._block = self._steps
        """The network predicts a multiple of this many cells."""
        self._prepare(pipeline, forward)

    @abstractmethod
    def _prepare(self, pipeline: Any, forward: Callable[..., Any] | None) -> None:
        """Keep what `_predict` needs, with no reference cycle: that would hold it after the model is dropped."""

    def _in_blocks(self, horizons: Array) -> Array:
        return -(-horizons // self._block) * self._block

    @abstractmethod
    def _check(self, call: Call) -> None:
        """Refuse what the network cannot do."""

    @abstractmethod
    def _predict(self, inputs: Inputs, horizon: int) -> Any:
        """[series, levels, at least horizon]"""

    def _scope(self, call: Call) -> contextlib.AbstractContextManager[object]:
        return self._torch_context.running(tf32=self._tf32)

    def _length_for(self, cells: int) -> int:
        return self._lengths[bisect_left(self._lengths, cells, hi=len(self._lengths) - 1)]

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
        covariates = 2 * len(_covariate_columns(call)) * (length + call.length)
        return 4 * shape.series * (length + call.length * len(self._levels) + covariates)

    def cpu_seconds(self, shape: BatchShape, series: Array, call: Call) -> float:
        patches = shape.series * self._length_for(shape.cells // shape.series) / PATCH
        passes = 1 + len(self._levels) * ((call.length - 1) // self._steps)
        passes *= 1 + len(_covariate_columns(call))
        return len(call.inputs) * passes * patches * self._weight_count * _SECONDS_PER_WEIGHT_AND_PATCH

    def run(self, batch: Batch, call: Call, grid: OutputBuffer, out: OutputBuffer) -> None:
        self._check(call)
        device = self._device
        count = batch.shape.series
        groups = self._groups(batch.host_series["cells"])
        length = groups[0][1]
        # A skipped hour moves rows further ahead, so keep all that the network gives for this horizon.
        predicted = self._in_blocks(call.length) if batch.shape.edges or call.future else call.length
        scales = device.xp.empty((count, 2))
        with self._scope(call):
            contexts, as_tensor = self._empty_contexts(count, length, predicted, is_one_group=len(groups) == 1)
            level_indices = self._find_levels(call.quantiles)
            covariates = self._covariates(batch, call, grid, length, predicted)
            for position, (index, zero_filled) in enumerate(zip(call.inputs, call.zero_filled, strict=True)):
                hide_partial_cells(device, batch, call, index, grid.numbers[index])  # the grid is not returned
                column = batch.edges, grid.numbers[index], grid.flags[index], zero_filled
                device.over_series("fill_context", batch, *column, length, contexts, scales)
                inputs = Inputs(
                    as_tensor, self._torch_context.tensor(scales) if self.reads_scales else None, covariates
                )
                if call.future:
                    forecasts = self._by_horizon(batch, inputs, predicted)
                else:
                    forecasts = self._by_length(batch, groups, inputs, predicted)
                rows = self._torch_context.array(forecasts.transpose(1, 2).index_select(2, level_indices))
                target, codes = outputs_of(call, out, position)
                sizes = predicted, call.length, len(target)
                device.over_series(
                    "place_rows", batch, batch.edges, rows, *sizes, True, scales, batch.shape.rows, target
                )
                if call.explains:
                    codes[:] = device.xp.where(device.xp.isnan(target[0]), np.nan, float(self.family))

    def _empty_contexts(self, count: int, length: int, horizon: int, *, is_one_group: bool) -> tuple[Array, Any]:
        """The same memory as an array and as a tensor."""
        contexts = self._device.xp.empty((count, length), np.float32)
        return contexts, self._torch_context.tensor(contexts)

    def _covariates(self, batch: Batch, call: Call, grid: OutputBuffer, length: int, ahead: int) -> Any:
        columns = _covariate_columns(call)
        if not columns:
            return None
        covariates = self._device.xp.empty((batch.shape.series, len(columns), length + ahead), np.float32)
        for position, index in enumerate(columns):
            column = batch.edges, grid.numbers[index], index not in call.past
            self._device.over_series(
                "fill_covariate", batch, *column, position, len(columns), length, ahead, covariates
            )
        return self._torch_context.tensor(covariates)

    def _groups(self, cells: Ints) -> list[tuple[int, int]]:
        """Counts and lengths, longest first, so that short series do not pay for long ones."""
        if len(cells) == 1:
            return [(1, self._length_for(cells.item()))]
        counts = np.bincount(np.searchsorted(self._lengths[:-1], cells)).tolist()
        groups: list[tuple[int, int]] = []
        for count, length in reversed(list(zip(counts, self._lengths, strict=False))):
            if groups and count * (groups[-1][1] - length) < _CELLS_PER_PASS[self._device.name]:
                groups[-1] = groups[-1][0] + count, groups[-1][1]
            else:
                groups.append((count, length))
        return groups

    def _by_length(self, batch: Batch, groups: list[tuple[int, int]], inputs: Inputs, horizon: int) -> Any:
        if len(groups) == 1:
            return self._predict(inputs, horizon)[..., :horizon]
        count = batch.shape.series
        cells = self._torch_context.tensor(batch.series.view(np.int64)).view(count, -1)[:, _CELLS_WORD]
        forecasts = inputs.contexts.new_empty((count, len(self._levels), horizon))
        members = cells.argsort(descending=True, stable=True).split([count for count, _ in groups])
        for rows, (_, length) in zip(members, groups, strict=True):
            forecasts[rows] = self._predict(inputs.of(rows, length), horizon)[..., :horizon]
        return forecasts

    def _by_horizon(self, batch: Batch, inputs: Inputs, longest: int) -> Any:
        """A forecast depends on how far the network is asked to go, so series of other horizons are run apart."""
        horizons = self._in_blocks(batch.host_series["horizon"])
        if (horizons == longest).all():
            return self._predict(inputs, longest)[..., :longest]
        forecasts = inputs.contexts.new_empty((len(horizons), len(self._levels), longest))
        for horizon in np.unique(horizons).tolist():
            members = np.flatnonzero(horizons == horizon)
            rows = torch.as_tensor(members, device=forecasts.device)
            length = self._length_for(batch.host_series["cells"][members].max())
            found = self._predict(inputs.of(rows, length), horizon)[..., :horizon]
            forecasts[rows] = torch.nn.functional.pad(found, (0, longest - horizon), mode="replicate")
        return forecasts


def _covariate_columns(call: Call) -> tuple[int, ...]:
    return (*call.future, *call.past, *(() if call.holidays is None else (call.holidays,)))


def in_chunks(network: Callable[..., Any], series: Any, *arguments: int) -> Any:
    """Run it on a few of these series at a time. Each is a context, or several with its covariates."""
    rows = math.prod(series.shape[1:-1])
    size = max(1, min(_EAGER_SERIES, _EAGER_CELLS // series.shape[-1]) // rows)
    results = []
    for chunk in series.split(size):
        checkpoint()
        results.append(network(chunk, *arguments))
    return torch.cat(results)
