"""Short vectors on a kernel's stack.

LLVM knows that such a vector overlaps nothing else. Before a loop over arrays it checks each pair of them, which for a
few dozen entries takes as long as the loop.
"""

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.base import BaseContext
from numba.core.typing import Signature
from numba.extending import intrinsic

from bayesclv.backend.kernels import Intrinsic


@intrinsic(prefer_literal=True)
def zeros(typing_context: object, length: types.IntegerLiteral) -> Intrinsic:
    """So many zeros, for a constant `length`. They can only be indexed, from 0, and last until the kernel returns."""

    def generate(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, arguments: list[ir.Value]
    ) -> ir.Value:
        vector = cgutils.alloca_once(builder, ir.ArrayType(ir.DoubleType(), length.literal_value), zfill=True)
        vector.align = 64
        return builder.bitcast(vector, ir.DoubleType().as_pointer())

    return types.CPointer(types.float64)(length), generate
