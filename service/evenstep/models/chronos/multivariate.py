"""Chronos-2 and Chronos-3, which forecast a series together with its covariates.

Each series is a group of its own. Series in one group would learn from each other, and so from other clients' data.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import torch

from evenstep.core.budget import checkpoint
from evenstep.core.options import DEFAULT_HORIZON
from evenstep.errors import InvalidInputError
from evenstep.models.chronos.cuda_graphs import CudaGraphs, Shape
from evenstep.models.chronos.families import Family
from evenstep.models.chronos.model import ChronosModel, Inputs, in_chunks
from evenstep.models.model import Call

_GRAPH_SIZES = (1, 2, 4, 8, 16, 24, 32, 48, 64, 96, 128, 192, 256)
_GRAPH_CELLS = 2**17


class _Multivariate(ChronosModel):
    def _check(self, call: Call) -> None:
        if call.length > self._steps:
            raise InvalidInputError(
                f"option 'horizon': this model forecasts at most {self._steps} cells",
                code="invalid_option",
                option="horizon",
            )


def _stock_forward(network: Any, cells: Any, length: int) -> Any:
    count, width, _ = cells.shape
    rows = cells.flatten(0, 1)
    quantiles = network(
        context=rows[:, :length],
        group_ids=torch.arange(count, device=cells.device).repeat_interleave(width),
        future_covariates=rows[:, length:] if width > 1 else None,
        num_output_patches=(rows.shape[1] - length) // network.chronos_config.output_patch_size,
    ).quantile_preds
    return quantiles[::width].float()


class Chronos2(_Multivariate):
    """A Chronos-2 network."""

    family = Family.CHRONOS_2

    def _prepare(self, pipeline: Any, forward: Callable[..., Any] | None) -> None:
        self._block = pipeline.model.chronos_config.output_patch_size
        self._pass: Callable[[Any, int], Any] = partial(in_chunks, forward or partial(_stock_forward, pipeline.model))
        # The stock network waits for the GPU as it checks its input, which a graph cannot do.
        if forward and (memory := self._device.memory):
            ahead = self._in_blocks(min(DEFAULT_HORIZON, self._steps))
            self._pass = CudaGraphs(
                self._torch_context,
                memory,
                forward,
                sizes=_GRAPH_SIZES,
                most_cells=_GRAPH_CELLS,
                usual=[Shape((1, length + ahead), (length,)) for length in self._lengths],
                tf32=self._tf32,
            )

    def _predict(self, inputs: Inputs, horizon: int) -> Any:
        count, length = inputs.contexts.shape
        covariates = inputs.covariates
        width = 1 if covariates is None else 1 + covariates.shape[1]
        cells = inputs.contexts.new_full((count, width, length + self._in_blocks(horizon)), math.nan)
        cells[:, 0, :length] = inputs.contexts
        if covariates is not None:
            cells[:, 1:, : length + horizon] = covariates[..., : length + horizon]
        return self._pass(cells, length)


class Chronos3(_Multivariate):
    """A Chronos-3 network, run by its own pipeline, which averages several passes on the host."""

    family = Family.CHRONOS_3
    reads_scales = True

    def _prepare(self, pipeline: Any, forward: Callable[..., Any] | None) -> None:
        self._pipeline = pipeline
        self._block = max(int(pipeline.model_output_patch_size // pipeline.upsampling_factor), 1)

    def _predict(self, inputs: Inputs, horizon: int) -> Any:
        length = inputs.contexts.shape[1]
        # The pipeline treats a series whose least value is 0 differently, so move those from -1 back to 0.
        lifts = (inputs.scales[:, :1] == inputs.scales[:, 1:]).float()
        tasks: list[dict[str, Any]] = [{"target": target} for target in (inputs.contexts + lifts).cpu()]
        if inputs.covariates is not None:
            for task, covariates in zip(tasks, inputs.covariates.cpu(), strict=True):
                task["past_covariates"] = {f"{at:02}": each[:length] for at, each in enumerate(covariates)}
                task["future_covariates"] = {f"{at:02}": each[length:][:horizon] for at, each in enumerate(covariates)}
        quantiles = self._pipeline.predict(
            tasks,
            prediction_length=horizon,
            cross_learning=False,
            clip_nonnegative=False,  # the contexts are scaled, so neither their signs nor their whole numbers are real
            snap_integers=False,
            after_batch=checkpoint,
        )
        return torch.cat(quantiles).to(lifts.device) - lifts[:, None]
