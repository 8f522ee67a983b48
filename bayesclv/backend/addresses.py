"""Memory and C functions by their addresses, inside compiled code."""

from llvmlite import ir
from numba import types
from numba.core.base import BaseContext
from numba.core.typing import Signature
from numba.extending import intrinsic

from bayesclv.backend.kernels import Function, Intrinsic


def _pointer_to(target: types.Type) -> Function:
    @intrinsic
    def pointer(typing_context: object, address: types.Type) -> Intrinsic:
        def generate(
            context: BaseContext, builder: ir.IRBuilder, signature: Signature, arguments: list[ir.Value]
        ) -> ir.Value:
            return builder.inttoptr(arguments[0], context.get_value_type(target))

        return target(types.int64), generate

    return pointer


pointer = _pointer_to(types.voidptr)
doubles = _pointer_to(types.CPointer(types.float64))
integers = _pointer_to(types.CPointer(types.int64))

CALLED = types.int64(types.int64, types.int64)


@intrinsic
def call(typing_context: object, address: types.Type, first: types.Type, second: types.Type) -> Intrinsic:
    """The C function at an address, whose signature is `CALLED`."""

    def generate(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, arguments: list[ir.Value]
    ) -> ir.Value:
        word = ir.IntType(64)
        return builder.call(
            builder.inttoptr(arguments[0], ir.FunctionType(word, [word] * 2).as_pointer()), arguments[1:]
        )

    return types.int64(types.int64, *CALLED.args), generate
