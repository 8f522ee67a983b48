"""A PyTensor mode whose loops over rows use vector instructions.

LLVM vectorises a loop only if its body calls nothing. PyTensor's fused loops call their body, which calls the C
library for exp and log; this mode inlines the first and swaps the second for `elementary`'s.
"""

import hashlib
from typing import Any

import numpy as np
import pytensor.scalar as ps
import pytensor.tensor as pt
from pytensor.compile.mode import Mode, get_mode
from pytensor.graph.op import Op
from pytensor.graph.rewriting.basic import in2out, node_rewriter
from pytensor.link.numba.dispatch.basic import (
    numba_funcify,
    numba_funcify_and_cache_key,
    numba_njit,
    numba_typify,
    register_funcify_and_cache_key,
)
from pytensor.link.utils import fgraph_to_python
from pytensor.tensor.elemwise import Elemwise
from pytensor.tensor.math import Sum

from bayesclv.special import elementary
from bayesclv.special.kernels import njit, source_key

_BRANCHLESS = {
    ps.Exp: elementary.exp,
    ps.Expm1: elementary.expm1,
    ps.Log: elementary.log,
    ps.Log1p: elementary.log1p,
    ps.Sigmoid: elementary.sigmoid,
    ps.Softplus: elementary.softplus,
}
_JUST_AFTER_FUSION = 49.05


class InlinedComposite(ps.Composite):
    """The body of a loop, compiled into the loop."""


@register_funcify_and_cache_key(InlinedComposite)
def _inlined_composite_to_numba(op: InlinedComposite, node: Any, **kwargs: Any) -> tuple[Any, str | None]:
    def convert(scalar_op: Any, node: Any, **kwargs: Any) -> Any:
        if type(scalar_op) in _BRANCHLESS and node.inputs[0].dtype == "float64":
            return _BRANCHLESS[type(scalar_op)]
        return numba_funcify(scalar_op, node=node)

    body = fgraph_to_python(
        op.fgraph, convert, type_conversion_fn=numba_typify, squeeze_output=True, fgraph_name="inlined_composite"
    )
    _, key = numba_funcify_and_cache_key(op.fgraph, squeeze_output=True)
    compiled = njit(
        body,
        forceinline=True,
        error_model="numpy",
        fastmath={"arcp", "contract", "reassoc", "nsz"},  # sums vectorise only if they may be reordered
        no_cpython_wrapper=True,
        no_cfunc_wrapper=True,
    )
    return compiled, key and hashlib.sha256(f"{key}{source_key()}".encode()).hexdigest()


@node_rewriter([Elemwise])
def _inline_loop_body(fgraph: Any, node: Any) -> Any:
    body = node.op.scalar_op
    if all(node.outputs[0].type.broadcastable):
        return None
    if type(body) is ps.Composite:
        inputs, outputs = body.inputs, body.outputs
    elif type(body) in _BRANCHLESS:
        inputs = [ps.get_scalar_type(node.inputs[0].dtype)()]
        outputs = [body(*inputs)]
    else:
        return None
    return Elemwise(InlinedComposite(inputs, outputs))(*node.inputs, return_list=True)


class VectorSum(Op):
    """The sum of a vector. PyTensor's general reduction takes many times as long to compile."""

    __props__ = ()
    itypes, otypes = (pt.dvector,), (pt.dscalar,)

    def perform(self, node: Any, inputs: Any, output_storage: Any) -> None:
        output_storage[0][0] = np.asarray(inputs[0].sum())


@register_funcify_and_cache_key(VectorSum)
def _vector_sum_to_numba(op: VectorSum, node: Any, **kwargs: Any) -> tuple[Any, str]:
    @numba_njit
    def vector_sum(values: np.ndarray) -> np.ndarray:
        total = 0.0
        for i in range(len(values)):
            total += values[i]
        return np.array(total)

    return vector_sum, f"bayesclv_vector_sum_{source_key()}"


@node_rewriter([Sum])
def _sum_vectors_simply(fgraph: Any, node: Any) -> Any:
    is_vector_sum = node.inputs[0].type == pt.dvector and node.outputs[0].type == pt.dscalar
    return [VectorSum()(*node.inputs)] if is_vector_sum else None


def vector_mode() -> Mode:
    """The Numba mode, with vectorised loops."""
    # A loop that also gathers or scatters does not vectorise, which costs more than fusing them saves.
    mode = get_mode("NUMBA").excluding("fuse_indexed_into_elemwise")
    return mode.register((in2out(_inline_loop_body, _sum_vectors_simply), _JUST_AFTER_FUSION))
