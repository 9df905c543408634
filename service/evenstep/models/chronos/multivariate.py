"""Chronos-2 and Chronos-3, which forecast a series together with its covariates.

Each series is a group of its own. Series in one group would learn from each other, and so from other clients' data.
"""

import math
from typing import Any

import torch

from evenstep.core.budget import checkpoint
from evenstep.errors import InvalidInputError
from evenstep.models.chronos.families import Family
from evenstep.models.chronos.model import ChronosModel, Inputs, in_chunks
from evenstep.models.model import Call


class _Multivariate(ChronosModel):
    def _check(self, call: Call) -> None:
        if call.length > self._steps:
            raise InvalidInputError(
                f"option 'horizon': this model forecasts at most {self._steps} cells",
                code="invalid_option",
                option="horizon",
            )


class Chronos2(_Multivariate):
    """A Chronos-2 network."""

    family = Family.CHRONOS_2

    @property
    def _block(self) -> int:
        return int(self._network.chronos_config.output_patch_size)

    def _predict(self, inputs: Inputs, horizon: int) -> Any:
        patches = math.ceil(horizon / self._block)
        length = inputs.contexts.shape[1]

        def forward(chunk: Any) -> Any:
            """From [series, the target and its covariates, cells]."""
            count, width, _ = chunk.shape
            rows = chunk.flatten(0, 1)
            quantiles = self._network(
                context=rows[:, :length],
                group_ids=torch.arange(count, device=chunk.device).repeat_interleave(width),
                future_covariates=rows[:, length : length + horizon] if width > 1 else None,
                num_output_patches=patches,
            ).quantile_preds
            return quantiles[::width].float()

        targets = inputs.contexts[:, None]
        if inputs.covariates is None:
            return in_chunks(forward, targets)
        targets = torch.nn.functional.pad(targets, (0, inputs.covariates.shape[2] - length), value=math.nan)
        return in_chunks(forward, torch.cat([targets, inputs.covariates], dim=1))


class Chronos3(_Multivariate):
    """A Chronos-3 network, run by its own pipeline, which averages several passes on the host."""

    family = Family.CHRONOS_3
    reads_scales = True

    @property
    def _block(self) -> int:
        return max(int(self._pipeline.model_output_patch_size // self._pipeline.upsampling_factor), 1)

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
