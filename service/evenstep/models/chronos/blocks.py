"""The parts that Chronos-Bolt and Chronos-2 have in common, built from a stock network's weights.

A norm's weights are folded into the matrices that follow it. A block that has no result adds to the tokens in place.
"""

from typing import Any

import torch

from evenstep.models.chronos.layers import HEAD, PATCH, Layers, Patches, UnknownNetworkError


def check_shape(network: Any, **more: bool) -> None:
    """Raise unless the network is like every published one in these ways, and in those that the caller adds."""
    config = network.config
    forecasting = network.chronos_config
    usual = {
        "dense_act_fn": config.dense_act_fn == "relu",
        "is_gated_act": not config.is_gated_act,
        "d_kv": config.d_kv == HEAD,
        "d_model": config.d_model % 4 == 0,
        "d_ff": config.d_ff % 4 == 0,
        "input_patch_size": forecasting.input_patch_size == PATCH,
        "input_patch_stride": forecasting.input_patch_stride == PATCH,
        "context_length": forecasting.context_length % PATCH == 0,
        "use_reg_token": forecasting.use_reg_token,
    }
    if unusual := [name for name, holds in (usual | more).items() if not holds]:
        raise UnknownNetworkError(f"its config differs in {', '.join(unusual)}")


class Perceptron:
    """One hidden layer beside a direct connection, which takes patches to tokens, or tokens to quantiles."""

    def __init__(self, layers: Layers, stock: Any, norm_weights: Any = 1) -> None:
        self._layers = layers
        self._hidden = layers.matrix(stock.hidden_layer.weight * norm_weights)
        self._hidden_bias = layers.constant(stock.hidden_layer.bias)
        self._output = layers.matrix(stock.output_layer.weight)
        self._direct = layers.matrix(stock.residual_layer.weight * norm_weights)
        self._bias = layers.constant(stock.output_layer.bias + stock.residual_layer.bias)

    def __call__(self, operand: Any) -> Any:
        layers = self._layers
        out = self._bias.repeat(len(operand), 1)
        layers.add_product(out, operand, self._direct)
        hidden = layers.activate(layers.multiply(operand, self._hidden), self._hidden_bias)
        layers.add_product(out, hidden, self._output)
        return out


class Embedding:
    """From patches to tokens."""

    def __init__(self, layers: Layers, network: Any) -> None:
        self._perceptron = Perceptron(layers, network.input_patch_embedding)
        self._separator = layers.constant(network.shared.weight[network.config.reg_token_id])

    def __call__(self, patches: Patches, length: int) -> Any:
        tokens = self._perceptron(patches.features)
        tokens.unflatten(0, patches.visible.shape)[:, length // PATCH] = self._separator
        return tokens


class Block:
    """A step that reads the normalized tokens, and adds its result to them."""

    def __init__(self, layers: Layers, norm: Any, inward: Any) -> None:
        self._layers = layers
        self._epsilon = norm.variance_epsilon
        self._inward = layers.matrix(inward * norm.weight)

    def _read(self, tokens: Any) -> Any:
        return self._layers.multiply(self._layers.normalize(tokens, self._epsilon), self._inward)


class FeedForward(Block):
    """One hidden layer."""

    def __init__(self, layers: Layers, norm: Any, stock: Any) -> None:
        super().__init__(layers, norm, stock.wi.weight)
        self._outward = layers.matrix(stock.wo.weight)

    def __call__(self, tokens: Any) -> None:
        self._layers.add_product(tokens, self._layers.activate(self._read(tokens)), self._outward)


class SelfAttention(Block):
    """Attention among tokens, with one matrix for queries, keys and values."""

    def __init__(self, layers: Layers, norm: Any, stock: Any, *, rotary: bool = False) -> None:
        queries_and_keys = torch.cat([stock.q.weight, stock.k.weight])
        if rotary:  # the stock network pairs a head's first half with its second, and the layers pair neighbours
            queries_and_keys = queries_and_keys.unflatten(0, (-1, 2, HEAD // 2)).transpose(1, 2).flatten(0, 2)
        super().__init__(layers, norm, torch.cat([queries_and_keys, stock.v.weight]))
        self._outward = layers.matrix(stock.o.weight)

    def __call__(self, tokens: Any, visible: Any, *, bias: Any = None, rotations: Any = None) -> None:
        attended = self._layers.attend(self._read(tokens), visible, bias=bias, rotations=rotations)
        self._layers.add_product(tokens, attended, self._outward)


class LoneAttention(Block):
    """Attention of a token that has only itself to attend to, which is one matrix."""

    def __init__(self, layers: Layers, norm: Any, stock: Any) -> None:
        super().__init__(layers, norm, stock.o.weight.double() @ stock.v.weight.double())

    def __call__(self, tokens: Any) -> None:
        self._layers.add_product(tokens, self._layers.normalize(tokens, self._epsilon), self._inward)
