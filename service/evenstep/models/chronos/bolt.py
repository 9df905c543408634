"""Chronos-Bolt, which forecasts a series from its own past alone."""

import contextlib
import math
from collections.abc import Callable
from functools import partial
from typing import Any

import torch

from evenstep.core.arrays import Array
from evenstep.errors import InvalidInputError
from evenstep.models.chronos.cuda_graphs import CudaGraphs, Shape
from evenstep.models.chronos.families import Family
from evenstep.models.chronos.model import ChronosModel, Inputs, in_chunks
from evenstep.models.model import Call

_GRAPH_SIZES = (1, 4, 16, 32, 64, 96, 128, 160, 192, 224, 256, 288, 320, 384, 448, 512, 768, 1024)
_GRAPH_CELLS = 1024 * 512


def _stock_forward(network: Any, contexts: Any) -> Any:
    return network(context=contexts).quantile_preds.to(torch.float32)


def _fuse_norms(network: Any) -> None:
    """The same arithmetic in one kernel, not six."""
    for layer in network.modules():
        if type(layer).__name__ == "T5LayerNorm":
            weight = layer.weight
            eps = layer.variance_epsilon
            layer.forward = partial(torch.nn.functional.rms_norm, normalized_shape=weight.shape, weight=weight, eps=eps)


class Bolt(ChronosModel):
    """A Chronos-Bolt network."""

    family = Family.BOLT

    def _prepare(self, pipeline: Any, forward: Callable[..., Any] | None) -> None:
        network = forward or partial(_stock_forward, pipeline.model)
        self._pass: Callable[[Any], Any] = partial(in_chunks, network)
        if memory := self._device.memory:
            if forward is None:
                _fuse_norms(pipeline.model)
            self._pass = CudaGraphs(
                self._torch_context,
                memory,
                network,
                sizes=_GRAPH_SIZES,
                most_cells=_GRAPH_CELLS,
                usual=[Shape((length,)) for length in self._lengths],
                tf32=self._tf32,
            )

    def _check(self, call: Call) -> None:
        if call.future or call.past or call.holidays is not None:
            option = "future_columns" if call.future else "past_columns" if call.past else "holidays"
            others = "" if call.past else ", and so can the built-in forecaster"
            raise InvalidInputError(
                f"option '{option}': Chronos-Bolt cannot use them; Chronos-2 can (--model amazon/chronos-2){others}",
                code="inapplicable_option",
                option=option,
            )

    def _scope(self, call: Call) -> contextlib.AbstractContextManager[object]:
        only_replays = self._device.memory and call.length <= self._steps
        return self._torch_context.on_stream() if only_replays else super()._scope(call)

    def _empty_contexts(self, count: int, length: int, horizon: int, *, is_one_group: bool) -> tuple[Array, Any]:
        is_one_pass = is_one_group and horizon <= self._steps
        if is_one_pass and isinstance(self._pass, CudaGraphs) and (source := self._pass.source(count, length)):
            return source
        return super()._empty_contexts(count, length, horizon, is_one_group=is_one_group)

    def _predict(self, inputs: Inputs, horizon: int) -> Any:
        contexts = inputs.contexts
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
