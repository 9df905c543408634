"""Chronos-Bolt's forward pass: a T5 encoder over the context's patches, and a decoder of one token."""

from typing import Any

import torch

from evenstep.models.chronos.blocks import (
    Block,
    Embedding,
    FeedForward,
    LoneAttention,
    Perceptron,
    SelfAttention,
    check_shape,
)
from evenstep.models.chronos.layers import PATCH, Layers


class _CrossAttention(Block):
    def __init__(self, layers: Layers, norm: Any, stock: Any, encoder_norm: Any) -> None:
        super().__init__(layers, norm, stock.q.weight)
        self._keys_and_values = layers.matrix(torch.cat([stock.k.weight, stock.v.weight]) * encoder_norm.weight)
        self._outward = layers.matrix(stock.o.weight)

    def __call__(self, tokens: Any, encoded: Any, visible: Any) -> None:
        attended = self._layers.attend_across(self._read(tokens), encoded, self._keys_and_values, visible)
        self._layers.add_product(tokens, attended, self._outward)


class BoltForward:
    """From contexts, [series, a multiple of PATCH], to [series, levels, steps]. It keeps nothing of the network."""

    def __init__(self, layers: Layers, network: Any) -> None:
        check_shape(network)
        encoder = network.encoder
        decoder = network.decoder
        self._layers = layers
        self._epsilon = network.config.layer_norm_epsilon
        self._levels = len(network.chronos_config.quantiles)
        self._embedding = Embedding(layers, network)
        most_tokens = network.chronos_config.context_length // PATCH + 1
        # It depends on distance alone, so its corner serves fewer tokens. Every layer uses the first one's.
        self._bias = layers.constant(encoder.block[0].layer[0].SelfAttention.compute_bias(most_tokens, most_tokens)[0])
        self._encoder = [
            (
                SelfAttention(layers, own.layer_norm, own.SelfAttention),
                FeedForward(layers, dense.layer_norm, dense.DenseReluDense),
            )
            for own, dense in (block.layer for block in encoder.block)
        ]
        self._start = layers.constant(decoder.embed_tokens.weight[network.config.decoder_start_token_id])
        self._decoder = [
            (
                LoneAttention(layers, own.layer_norm, own.SelfAttention),
                _CrossAttention(layers, cross.layer_norm, cross.EncDecAttention, encoder.final_layer_norm),
                FeedForward(layers, dense.layer_norm, dense.DenseReluDense),
            )
            for own, cross, dense in (block.layer for block in decoder.block)
        ]
        self._quantiles = Perceptron(layers, network.output_patch_embedding, decoder.final_layer_norm.weight)

    def __call__(self, contexts: Any) -> Any:
        count, length = contexts.shape
        patches = self._layers.patches(contexts, length)
        tokens = self._embedding(patches, length)
        for attention, feed_forward in self._encoder:
            attention(tokens, patches.visible[..., None], bias=self._bias)
            feed_forward(tokens)
        encoded = self._layers.normalize(tokens, self._epsilon)

        tokens = self._start.repeat(count, 1)
        for lone_attention, cross_attention, feed_forward in self._decoder:
            lone_attention(tokens)
            cross_attention(tokens, encoded, patches.visible)
            feed_forward(tokens)
        quantiles = self._quantiles(self._layers.normalize(tokens, self._epsilon))
        return torch.addcmul(patches.means, quantiles, patches.deviations).view(count, self._levels, -1)
