"""exp, log and sums without branches or library calls, so that LLVM turns loops over them into vector instructions.

Each exp and log is within a few units in the last place of the C library's, and treats zeros, infinities and
NaN as it does.
"""

import math

from llvmlite import ir
from numba import types
from numba.core.base import BaseContext
from numba.core.typing import Signature
from numba.extending import intrinsic

from bayesclv.backend.kernels import Function, Intrinsic, inlined, njit

_LN2_HIGH, _LN2_LOW = 0.6931471803691238, 1.9082149292705877e-10  # the first has 21 spare bits for an exponent
_ROUNDER = 1.5 * 2.0**52  # adding it leaves the nearest integer in the low bits
_ROUNDER_BITS = 0x4338000000000000
_SQRT_HALF_BITS = 0x3FE6A09E667F3BCD
_INVERSE_FACTORIALS = tuple(1 / math.factorial(k) for k in range(13, 1, -1))
_INVERSE_ODDS = tuple(2 / k for k in range(21, 1, -2))


def _reinterpreter(source: types.Type, target: types.Type) -> Function:
    @intrinsic
    def reinterpret(typing_context: object, value: types.Type) -> Intrinsic:
        def generate(
            context: BaseContext, builder: ir.IRBuilder, signature: Signature, arguments: list[ir.Value]
        ) -> ir.Value:
            return builder.bitcast(arguments[0], context.get_value_type(target))

        return target(source), generate

    return reinterpret


_bits = _reinterpreter(types.float64, types.int64)
_from_bits = _reinterpreter(types.int64, types.float64)


@njit(fastmath={"reassoc", "contract"}, forceinline=True, no_cpython_wrapper=True, no_cfunc_wrapper=True)
def add(total: float, term: float) -> float:
    """A sum whose terms the compiler may reorder, so that a loop around it can use vector instructions."""
    return total + term


@inlined
def _reduce(x: float) -> tuple[int, float]:
    """k and exp(f) − 1, where x = k ln 2 + f."""
    x = -746.0 if x < -746.0 else x
    x = 710.0 if x > 710.0 else x
    rounded = x * (1 / math.log(2)) + _ROUNDER
    k = rounded - _ROUNDER
    f = (x - k * _LN2_HIGH) - k * _LN2_LOW
    c = _INVERSE_FACTORIALS
    square = f * f
    even = ((((c[1] * square + c[3]) * square + c[5]) * square + c[7]) * square + c[9]) * square + c[11]
    odd = ((((c[0] * square + c[2]) * square + c[4]) * square + c[6]) * square + c[8]) * square + c[10]
    return _bits(rounded) - _ROUNDER_BITS, f + square * (even + f * odd)


@inlined
def _scale(value: float, k: int) -> float:
    half = k >> 1  # two steps reach the subnormals and infinity
    return value * _from_bits((half + 1023) << 52) * _from_bits((k - half + 1023) << 52)


@inlined
def exp(x: float) -> float:
    k, excess = _reduce(x)
    return _scale(1.0 + excess, k)


@inlined
def expm1(x: float) -> float:
    k, excess = _reduce(x)
    far = _scale(1.0 + excess, k) - 1.0
    return excess if k == 0 else far


@inlined
def log(x: float) -> float:
    subnormal = x < 2.0**-1022
    bits = _bits(x * (2.0**54 if subnormal else 1.0))
    k = (bits - _SQRT_HALF_BITS) >> 52
    f = _from_bits(bits - (k << 52)) - 1.0
    exponent = _from_bits(k + _ROUNDER_BITS) - (_ROUNDER + 54.0 if subnormal else _ROUNDER)
    s = f / (2.0 + f)  # log(1 + f) = 2 artanh(s)
    c = _INVERSE_ODDS
    square = s * s
    fourth = square * square
    even = (((c[1] * fourth + c[3]) * fourth + c[5]) * fourth + c[7]) * fourth + c[9]
    odd = (((c[0] * fourth + c[2]) * fourth + c[4]) * fourth + c[6]) * fourth + c[8]
    value = exponent * _LN2_HIGH + (f - s * (f - square * (even + square * odd)) + exponent * _LN2_LOW)
    value = value if x < math.inf else x
    value = -math.inf if x == 0.0 else value
    return math.nan if x < 0.0 else value


@inlined
def log1p(x: float) -> float:
    rounded = 1.0 + x
    lost = (x - (rounded - 1.0)) / rounded
    return log(rounded) + (lost if abs(lost) < 1.0 else 0.0)


@inlined
def sigmoid(x: float) -> float:
    return 1.0 / (1.0 + exp(-x))


@inlined
def softplus(x: float) -> float:
    return (x if x > 0.0 else 0.0) + log1p(exp(-abs(x)))
