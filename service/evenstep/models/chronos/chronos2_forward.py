"""Chronos-2's forward pass: an encoder over past and future patches, which attends along time and across covariates.

The stock network attends across all rows of a batch and masks the other series. Here they are never read.
"""

from typing import Any

import torch

from evenstep.models.chronos.blocks import Embedding, FeedForward, LoneAttention, Perceptron, SelfAttention, check_shape
from evenstep.models.chronos.layers import HEAD, PATCH, Layers


class Chronos2Forward:
    """From [series, the target and its covariates, cells] to the targets' [series, levels, cells past `length`].

    Both counts of cells are multiples of PATCH. It keeps nothing of the network.
    """

    def __init__(self, layers: Layers, network: Any) -> None:
        forecasting = network.chronos_config
        # Without the arcsinh, nothing bounds a covariate's future by its past.
        check_shape(network, use_arcsinh=forecasting.use_arcsinh)
        self._layers = layers
        self._epsilon = network.config.layer_norm_epsilon
        self._time_scale = forecasting.time_encoding_scale
        self._embedding = Embedding(layers, network)
        positions = torch.arange(forecasting.context_length // PATCH + 1 + forecasting.max_output_patches)
        frequencies = network.config.rope_theta ** (torch.arange(0, HEAD, 2, dtype=torch.float64) / -HEAD)
        angles = positions[:, None] * frequencies
        self._rotations = layers.constant(torch.stack([angles.cos(), angles.sin()], dim=2))
        self._encoder = [
            (
                SelfAttention(layers, time.layer_norm, time.self_attention, rotary=True),
                SelfAttention(layers, group.layer_norm, group.self_attention),
                LoneAttention(layers, group.layer_norm, group.self_attention),
                FeedForward(layers, dense.layer_norm, dense.mlp),
            )
            for time, group, dense in (block.layer for block in network.encoder.block)
        ]
        self._quantiles = Perceptron(layers, network.output_patch_embedding, network.encoder.final_layer_norm.weight)

    def __call__(self, cells: Any, length: int) -> Any:
        count, width, _ = cells.shape
        patches = self._layers.patches(cells.flatten(0, 1), length, arcsinh=True, time_scale=self._time_scale)
        tokens = self._embedding(patches, length)
        by_series = patches.visible.view(count, width, -1)
        for along_time, across_covariates, without_covariates, feed_forward in self._encoder:
            along_time(tokens, patches.visible[..., None], rotations=self._rotations)
            if width > 1:
                across_covariates(tokens, by_series)
            else:
                without_covariates(tokens)
            feed_forward(tokens)

        future = tokens.unflatten(0, by_series.shape)[:, 0, length // PATCH + 1 :]
        quantiles = self._quantiles(self._layers.normalize(future.contiguous().flatten(0, 1), self._epsilon))
        quantiles = quantiles.view(*future.shape[:2], -1, PATCH).transpose(1, 2).flatten(2).sinh()
        return torch.addcmul(patches.means[::width, None], quantiles, patches.deviations[::width, None])
