"""Vectors of doubles for compiled code, where Numba would vectorise only the innermost loop and that is the wrong one.

LLVM maps them to whatever registers the CPU has. Each lane rounds as a scalar would. No index is checked or wraps.
"""

from typing import Any, Final

from llvmlite import ir
from numba import types
from numba.extending import intrinsic, models, register_model

LANES: Final = 8
Vector = Any

_DOUBLES = ir.VectorType(ir.DoubleType(), LANES)
_INDEX = ir.IntType(32)
_MASK = ir.IntType(LANES)


class _VectorType(types.Type):  # type: ignore[misc]
    pass


_vector = _VectorType("vector")
register_model(_VectorType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _DOUBLES))


def _address(context: Any, builder: Any, array_type: Any, array: Any, at: Any) -> Any:
    assert (array_type.dtype, array_type.layout) == (types.float64, "C")
    items = context.make_array(array_type)(context, builder, array).data
    return builder.bitcast(builder.gep(items, [at]), _DOUBLES.as_pointer())


def _load(_typing: Any, array: Any, _at: Any) -> Any:
    def emit(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, array, *arguments), align=8)

    return _vector(array, types.intp), emit


def _store(_typing: Any, array: Any, _at: Any, _value: Any) -> Any:
    def emit(context: Any, builder: Any, _signature: Any, arguments: Any) -> None:
        builder.store(arguments[2], _address(context, builder, array, *arguments[:2]), align=8)

    return types.void(array, types.intp, _vector), emit


def _broadcast(_typing: Any, _number: Any) -> Any:
    def emit(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        first = builder.insert_element(_DOUBLES(ir.Undefined), arguments[0], _INDEX(0))
        return builder.shuffle_vector(first, first, ir.VectorType(_INDEX, LANES)(None))

    return _vector(types.float64), emit


def _any_less(_typing: Any, _left: Any, _right: Any) -> Any:
    def emit(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        return builder.icmp_unsigned("!=", builder.bitcast(builder.fcmp_ordered("<", *arguments), _MASK), _MASK(0))

    return types.boolean(_vector, _vector), emit


def _by_lane(instruction: str) -> Any:
    def emit(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        return getattr(builder, instruction)(*arguments)

    return intrinsic(lambda _typing, _left, _right: (_vector(_vector, _vector), emit))


load: Any = intrinsic(_load)
"""`load(array, at)`: the items from `at`."""
store: Any = intrinsic(_store)
"""`store(array, at, vector)`"""
broadcast: Any = intrinsic(_broadcast)
any_less: Any = intrinsic(_any_less)
"""Whether some lane of the first is less than that of the second. NaN is not."""
add = _by_lane("fadd")
subtract = _by_lane("fsub")
multiply = _by_lane("fmul")
