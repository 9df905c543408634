"""The operations that our forward passes are made of, in plain PyTorch. fused_layers.py has them for a GPU.

Tokens are rows of float32. An *operand* is what a matrix is applied to, and a *product* is what that gives. Here both
are float32 too, but a forward pass only hands them on, since other layers keep them in other forms.
"""

from typing import Any, NamedTuple

import torch
from torch.nn import functional

PATCH = 16
HEAD = 64
LEAST_DEVIATION = 1e-5
HIDDEN_SCORE = -1e30
"""Added to the score of a key that is not visible. It is finite, since a query may have no visible key."""


class UnknownNetworkError(Exception):
    """Our forward pass does not cover this checkpoint. The message says why."""


class Patches(NamedTuple):
    """Rows of cells as tokens: the context's patches, a separator, and the patches of any cells beyond the context."""

    features: Any
    """An operand, with a row for each token. A separator's row means nothing."""
    visible: Any
    """[rows, tokens]. False for a patch of the context that has no reading."""
    means: Any
    deviations: Any
    """These two are [rows, 1], and standardise a row."""


class Layers:
    """The operations in float32, on any device."""

    def __init__(self, device: Any) -> None:
        self.device = device

    def constant(self, values: Any) -> Any:
        """A copy, since a checkpoint's weights are mapped from its file, and would change if it were overwritten."""
        return values.detach().to(self.device, torch.float32, copy=True).contiguous()

    def matrix(self, weights: Any) -> Any:
        """From [outputs, inputs], to the form that `multiply` and `add_product` take."""
        return self.constant(weights)

    def patches(self, cells: Any, length: int, *, arcsinh: bool = False, time_scale: int = 0) -> Patches:
        """The first `length` of each row's cells are its context. NaN is a missing cell.

        A token's features are its cells' times if there is a `time_scale`, their values, and which of them are known.
        """
        means = cells[:, :length].nanmean(1, keepdim=True).nan_to_num(0)
        centred = cells - means
        deviations = centred[:, :length].square().nanmean(1, keepdim=True).sqrt().nan_to_num(1)
        deviations = deviations.where(deviations > 0, LEAST_DEVIATION)
        values = (centred / deviations).nan_to_num(0)
        known = ~cells.isnan()
        parts = [values.asinh() if arcsinh else values, known.float()]
        if time_scale:
            times = (torch.arange(cells.shape[1], device=self.device) - length) / time_scale
            parts.insert(0, times.expand_as(cells))
        features = torch.cat([part.unflatten(1, (-1, PATCH)) for part in parts], dim=2)
        separator = length // PATCH
        features = torch.cat([features[:, :separator], features[:, :1], features[:, separator:]], dim=1)
        visible = known[:, :length].unflatten(1, (-1, PATCH)).any(2)
        visible = functional.pad(visible, (0, features.shape[1] - separator), value=True)
        return Patches(features.flatten(0, 1), visible, means, deviations)

    def normalize(self, tokens: Any, epsilon: float) -> Any:
        """An operand: each token over its root mean square."""
        squares = torch.linalg.vector_norm(tokens, dim=1, keepdim=True).square_()
        return tokens * squares.div_(tokens.shape[1]).add_(epsilon).rsqrt_()

    def multiply(self, operand: Any, matrix: Any) -> Any:
        return functional.linear(operand, matrix)

    def add_product(self, tokens: Any, operand: Any, matrix: Any) -> None:
        tokens.addmm_(operand, matrix.T)

    def activate(self, product: Any, bias: Any = None) -> Any:
        """An operand: the positive part of the product plus the bias. The product may be overwritten."""
        return (product if bias is None else product.add_(bias)).relu_()

    def attend(self, product: Any, visible: Any, *, bias: Any = None, rotations: Any = None) -> Any:
        """An operand: self-attention, from a product that has each token's queries, then keys, then values.

        Args:
            visible: [outer, positions, inner], in the order of the tokens. A token attends along the middle axis.
            bias: [heads, at least positions, as many], added to the scores.
            rotations: [at least positions, HEAD / 2, cosine and sine], for adjacent pairs of a query or key.
        """
        outer, positions, inner = visible.shape
        parts = product.view(outer, positions, inner, 3, -1, HEAD).permute(3, 0, 2, 4, 1, 5).flatten(1, 2)
        if rotations is not None:
            torch.view_as_complex(parts[:2].unflatten(-1, (-1, 2))).mul_(torch.view_as_complex(rotations[:positions]))
        mask = torch.where(visible, 0.0, HIDDEN_SCORE).transpose(1, 2).reshape(-1, 1, 1, positions)
        if bias is not None:
            mask = mask + bias[:, :positions, :positions]
        queries, keys, values = parts
        attended = functional.scaled_dot_product_attention(queries, keys, values, attn_mask=mask, scale=1.0)
        return attended.unflatten(0, (outer, inner)).permute(0, 3, 1, 2, 4).reshape(len(product), -1)

    def attend_across(self, queries: Any, operand: Any, matrix: Any, visible: Any) -> Any:
        """An operand: one token of each series attends to that series' tokens in `operand`.

        `queries` is a product, `matrix` gives keys and then values, and `visible` is [series, positions].
        """
        count, positions = visible.shape
        states = operand.view(count, positions, -1)
        # Applying the matrix to the one query and to its result spares applying it to every position.
        to_keys, to_values = matrix.view(2, -1, HEAD, states.shape[2])
        queries = (queries.view(count, -1, HEAD).transpose(0, 1) @ to_keys).transpose(0, 1)
        scores = (queries @ states.mT).masked_fill_(~visible[:, None], HIDDEN_SCORE)
        attended = (scores.softmax(2) @ states).transpose(0, 1) @ to_values.mT
        return attended.transpose(0, 1).reshape(count, -1)
