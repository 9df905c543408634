"""Chronos-Bolt, which forecasts a series from its own past alone."""

import contextlib
import math
from functools import partial
from typing import Any

import torch

from evenstep.errors import InvalidInputError
from evenstep.kernels.device import Device
from evenstep.models.chronos.families import Family
from evenstep.models.chronos.model import ChronosModel, Inputs, in_chunks
from evenstep.models.model import Call
from evenstep.models.torch.context import TorchContext


def _bolt_forward(network: Any, contexts: Any) -> Any:
    return network(context=contexts).quantile_preds.to(torch.float32)


class Bolt(ChronosModel):
    """A Chronos-Bolt network."""

    family = Family.BOLT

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
        return self._torch_context.on_stream() if self._graphs and call.length <= self._steps else super()._scope(call)

    def _pass(self, contexts: Any) -> Any:
        return self._graphs(contexts) if self._graphs else in_chunks(self._forward, contexts)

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
