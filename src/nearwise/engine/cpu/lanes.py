"""A vector of `LANES` float32 numbers, which a kernel keeps in registers and treats as one number.

Vectors add, subtract and multiply with each other and with floats. Nothing here checks bounds.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic, models, overload, register_jitable, register_model

from nearwise.engine.cpu.simd import sum_of_lanes

LANES = 64  # Four of the widest registers, so that no sum waits for the one before it.

_FLOATS, _INT = ir.VectorType(ir.FloatType(), LANES), ir.IntType(32)
_FUSED = ("contract",)
_ROUNDER = 1.5 * 2**23 + 127  # Adding it leaves a whole number, as an exponent, in the low bits.
_LOWEST_POWER = -58.0  # It keeps products clear of subnormal numbers, which are very slow.
_POINTS = np.polynomial.chebyshev.chebpts1(6)
# This meets 2 ** x at the Chebyshev points of [-1/2, 1/2], and is off by 2e-7 at most.
_POLYNOMIAL = np.polynomial.chebyshev.cheb2poly(
    np.polynomial.chebyshev.chebfit(_POINTS, 2 ** (_POINTS / 2), 5)
) * 2.0 ** np.arange(6)


class _Vector(types.Type):
    def __init__(self) -> None:
        super().__init__("Lanes")


@register_model(_Vector)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, _FLOATS)


_VECTOR = _Vector()


def _as_vector(context: Any, builder: Any, kind: Any, value: Any) -> Any:
    if kind == _VECTOR:
        return value
    number = context.cast(builder, value, kind, types.float32)
    first = builder.insert_element(_FLOATS(None), number, _INT(0))
    return builder.shuffle_vector(first, first, ir.VectorType(_INT, LANES)(None))


def _by_lane(operation: Callable[..., Any]) -> Any:
    """An intrinsic on two vectors, either of which may be a float that stands in every lane."""

    def typed(_: Any, a: Any, b: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            pairs = zip(signature.args, args, strict=True)
            return operation(builder, *(_as_vector(context, builder, *pair) for pair in pairs))

        return _VECTOR(a, b), emit

    return intrinsic(typed)


def _define(operators: tuple[Any, Any], instruction: str) -> None:
    apply = _by_lane(lambda builder, a, b: getattr(builder, instruction)(a, b, flags=_FUSED))
    for function in operators:
        overload(function)(lambda a, b: (lambda a, b: apply(a, b)) if _VECTOR in (a, b) else None)


_define((operator.add, operator.iadd), "fadd")
_define((operator.sub, operator.isub), "fsub")
_define((operator.mul, operator.imul), "fmul")

minimum = _by_lane(lambda builder, a, b: builder.select(builder.fcmp_ordered("<", a, b), a, b))
equal = _by_lane(
    lambda builder, a, b: builder.select(
        builder.fcmp_ordered("==", a, b), _FLOATS([1.0] * LANES), _FLOATS(None)
    )
)


@intrinsic
def spread(_: Any, number: Any) -> Any:
    """The vector with `number` in every lane."""
    return _VECTOR(number), lambda context, builder, signature, args: _as_vector(
        context, builder, signature.args[0], args[0]
    )


@register_jitable
def vectors(count: int) -> np.ndarray:
    """An unfilled matrix for `load` and `store`, whose rows begin at cache lines."""
    raw = np.empty(count * LANES + 16, np.float32)
    start = -np.int64(raw.ctypes.data) % 64 // 4
    return raw[start : start + count * LANES].reshape((count, LANES))


def _row(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, args[0]).data
    row = context.cast(builder, args[1], signature.args[1], types.intp)
    return builder.gep(builder.bitcast(data, _FLOATS.as_pointer()), [row])


@intrinsic
def load(_: Any, A: Any, i: Any) -> Any:
    """``A[i]``, for a matrix from `vectors`."""
    return _VECTOR(A, i), lambda context, builder, *rest: builder.load(
        _row(context, builder, *rest), align=4
    )


@intrinsic
def store(_: Any, A: Any, i: Any, vector: Any) -> Any:
    """``A[i] = vector``"""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        builder.store(args[2], _row(context, builder, signature, args), align=4)
        return context.get_dummy_value()

    return types.void(A, i, vector), emit


@intrinsic
def total(_: Any, vector: Any) -> Any:
    """The sum of the lanes, in a fixed order."""
    return types.float32(vector), lambda _, builder, __, args: sum_of_lanes(builder, args[0])


@intrinsic
def exp2(_: Any, power: Any) -> Any:
    """``2 ** max(power, -58)`` for a vector or a float32 below 127. Loops over it vectorise."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        floats, count = args[0].type, LANES if power == _VECTOR else 0
        ints = ir.VectorType(_INT, count) if count else _INT

        def constant(value: float, kind: Any = floats) -> Any:
            return kind([value] * count if count else value)

        lowest, rounder = constant(_LOWEST_POWER), constant(_ROUNDER)
        x = builder.select(builder.fcmp_ordered("<", args[0], lowest), lowest, args[0])
        # Instructions with flags of their own are not reordered, even in a `summing_kernel`.
        whole = builder.fadd(x, rounder, flags=_FUSED)
        x = builder.fsub(x, builder.fsub(whole, rounder, flags=_FUSED), flags=_FUSED)
        result = constant(float(_POLYNOMIAL[-1]))
        for coefficient in _POLYNOMIAL[-2::-1].tolist():
            product = builder.fmul(result, x, flags=_FUSED)
            result = builder.fadd(product, constant(coefficient), flags=_FUSED)
        scale = builder.shl(builder.bitcast(whole, ints), constant(23, ints))
        return builder.fmul(result, builder.bitcast(scale, floats), flags=_FUSED)

    return power(power), emit
