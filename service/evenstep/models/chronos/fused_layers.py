"""The operations of layers.py on a GPU: matrix products on the tensor cores, and one kernel between each two.

Tensor cores multiply float16 many times as fast as the GPU multiplies float32, and add in float32. To keep float32's
accuracy, each number is split into the nearest float16 and the rest, and x·w is taken as
x_rest·w_near + x_near·w_rest + x_near·w_near. That is one product of an operand and a matrix of three times the width.
Without `split`, operands, matrices and products are plain float16. Tokens are float32 either way.
"""

import math
from functools import cache
from importlib.resources import files
from types import ModuleType
from typing import Any, NamedTuple

import torch

from evenstep.models.chronos.layers import (
    HEAD,
    HIDDEN_SCORE,
    LEAST_DEVIATION,
    PATCH,
    Layers,
    Patches,
    UnknownNetworkError,
)

OPTIONS = ("--std=c++17",)
_THREADS = 128
_ROWS_PER_BLOCK = 4
_QUERIES_PER_BLOCK = 32
_LARGEST_HALF = 65504
_LONGEST_PATCH = 400  # as a vector: each of its values is standardised, or is the arcsinh of a float32


def source(split: bool) -> str:
    whole = {"PATCH": PATCH, "HEAD": HEAD, "THREADS": _THREADS, "ROWS": _ROWS_PER_BLOCK, "QUERIES": _QUERIES_PER_BLOCK}
    real = {"HIDDEN_SCORE": HIDDEN_SCORE, "LEAST_DEVIATION": LEAST_DEVIATION}
    lines = [f"#define SPLIT {split:d}"]
    lines += [f"constexpr int {name} = {value};" for name, value in whole.items()]
    lines += [f"constexpr float {name} = {value}f;" for name, value in real.items()]
    return "\n".join([*lines, '#line 1 "fused_layers.cu"', (files(__package__) / "fused_layers.cu").read_text()])


@cache
def _kernel(cupy: ModuleType, split: bool, name: str) -> Any:
    return cupy.RawModule(code=source(split), options=OPTIONS).get_function(name)


class _Matrix(NamedTuple):
    halves: Any
    """[inputs, outputs], in units that are a power of two, so that small weights and their rests keep their digits."""
    unit: float


class FusedLayers(Layers):
    """The operations as CUDA kernels and cuBLAS calls. CuPy's and PyTorch's current streams must be the same."""

    def __init__(self, device: Any, cupy: ModuleType, *, split: bool) -> None:
        super().__init__(device)
        self._cupy = cupy
        self._split = split
        self._product_type = torch.float32 if split else torch.float16

    def matrix(self, weights: Any) -> _Matrix:
        weights = self.constant(weights)
        longest_row = weights.norm(dim=1).max().item()
        inputs = weights.shape[1]
        longest_operand = _LONGEST_PATCH if inputs <= 3 * PATCH else math.sqrt(inputs)  # that of a normalized token
        if not longest_row * longest_operand < _LARGEST_HALF:
            raise UnknownNetworkError("its weights are so large that float16 could overflow")
        exponent = math.frexp(longest_row)[1] - (14 if self._split else 0)
        weights *= 2.0**-exponent
        near = weights.half()
        halves = torch.cat([near, (weights - near).half(), near], dim=1) if self._split else near
        return _Matrix(halves.T, 2.0**exponent)

    def patches(self, cells: Any, length: int, *, arcsinh: bool = False, time_scale: int = 0) -> Patches:
        cells = cells.contiguous()
        rows, width = cells.shape
        tokens = width // PATCH + 1
        features = self._operand(rows * tokens, PATCH * (3 if time_scale else 2))
        visible = cells.new_empty((rows, tokens), dtype=torch.bool)
        means, deviations = cells.new_empty((2, rows, 1))
        found = Patches(features, visible, means, deviations)
        self._launch("patches", -(-rows // _ROWS_PER_BLOCK), cells, rows, width, length, arcsinh, time_scale, *found)
        return found

    def normalize(self, tokens: Any, epsilon: float) -> Any:
        rows, width = tokens.shape
        out = self._operand(rows, width)
        self._launch("normalize", -(-rows // _ROWS_PER_BLOCK), tokens, rows, width, float(epsilon), out)
        return out

    def multiply(self, operand: Any, matrix: _Matrix) -> Any:
        out = operand.new_empty((len(operand), matrix.halves.shape[1]), dtype=self._product_type)
        return torch.addmm(out, operand, matrix.halves, out.dtype, beta=0, alpha=matrix.unit, out=out)

    def add_product(self, tokens: Any, operand: Any, matrix: _Matrix) -> None:
        torch.addmm(tokens, operand, matrix.halves, tokens.dtype, alpha=matrix.unit, out=tokens)

    def activate(self, product: Any, bias: Any = None) -> Any:
        rows, width = product.shape
        out = self._operand(rows, width)
        self._launch("activate", rows, product, bias, width, out)
        return out

    def attend(self, product: Any, visible: Any, *, bias: Any = None, rotations: Any = None) -> Any:
        width = product.shape[1] // 3
        return self._attend(product[:, :width], product[:, width:], visible, bias, rotations)

    def attend_across(self, queries: Any, operand: Any, matrix: _Matrix, visible: Any) -> Any:
        return self._attend(queries, self.multiply(operand, matrix), visible[..., None], None, None)

    def _attend(self, queries: Any, keys_and_values: Any, visible: Any, bias: Any, rotations: Any) -> Any:
        outer, key_count, inner = visible.shape
        rows, width = queries.shape
        query_count = rows // (outer * inner)
        heads = width // HEAD
        out = self._operand(rows, width)
        blocks = outer * inner * heads * -(-query_count // _QUERIES_PER_BLOCK)
        inputs = queries, queries.stride(0), keys_and_values, keys_and_values.stride(0), visible
        positions = bias, 0 if bias is None else bias.shape[1], rotations
        self._launch("attend", blocks, *inputs, *positions, query_count, key_count, inner, heads, out)
        return out

    def _operand(self, rows: int, width: int) -> Any:
        return torch.empty((rows, 3 * width if self._split else width), dtype=torch.float16, device=self.device)

    def _launch(self, name: str, blocks: int, *arguments: Any) -> None:
        """CuPy passes an int as 64 bits, which serves for an address, and a float as a double."""
        values = [each.data_ptr() if torch.is_tensor(each) else 0 if each is None else each for each in arguments]
        _kernel(self._cupy, self._split, name)((blocks,), (_THREADS,), tuple(values))
