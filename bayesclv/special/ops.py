"""From a Numba kernel to a function of arrays or tensors, with its gradient."""

import importlib
from collections.abc import Sequence
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.gradient import DisconnectedType, grad_not_implemented
from pytensor.graph.basic import Apply
from pytensor.graph.op import Op
from pytensor.graph.replace import _vectorize_node
from pytensor.link.numba.dispatch.basic import numba_njit, register_funcify_and_cache_key

from bayesclv.special.arrays import Array, as_float64, is_symbolic
from bayesclv.special.kernels import source_key


def elementwise(kernel: Any, *arguments: Array) -> Array:
    """Apply `kernel(arguments, results)` to broadcast arguments.

    The kernel reads one argument from each row of its first matrix. It writes the value to row 0 of the second and,
    if there are more rows, the partial derivative in each argument to those.
    """
    if is_symbolic(*arguments):
        stacked = pt.stack(pt.broadcast_arrays(*map(as_float64, arguments)))
        return KernelOp(kernel.__module__, kernel.__name__)(stacked)[0]
    shape = np.broadcast_shapes(*map(np.shape, arguments))
    rows = np.empty((len(arguments), *shape))
    for row, argument in enumerate(arguments):
        rows[row] = argument
    values = np.empty(shape)
    kernel(rows.reshape(len(arguments), -1), values.reshape(1, -1))
    return values


class KernelOp(Op):
    """An elementwise kernel's value and partial derivatives, from one pass. Arguments lie along the first axis."""

    __props__ = ("module", "kernel_name")

    def __init__(self, module: str, kernel_name: str) -> None:
        # Held by name, so that models pickle for PyMC's worker processes.
        self.module, self.kernel_name = module, kernel_name

    @property
    def kernel(self) -> Any:
        return getattr(importlib.import_module(self.module), self.kernel_name)

    def make_node(self, *inputs: Any) -> Apply:
        (arguments,) = inputs
        return Apply(self, [arguments], [pt.tensor(dtype="float64", shape=arguments.type.shape[1:]), arguments.type()])

    def infer_shape(self, *context: Any) -> list[Any]:
        (shape,) = context[-1]
        return [shape[1:], shape]

    def perform(self, node: Apply, inputs: Sequence[Any], output_storage: Any) -> None:
        (arguments,) = inputs
        results = np.empty((len(arguments) + 1, *arguments.shape[1:]))
        self.kernel(np.array(arguments, order="C").reshape(len(arguments), -1), results.reshape(len(results), -1))
        output_storage[0][0], output_storage[1][0] = results[0, ...], results[1:]

    def pullback(self, inputs: Any, outputs: Any, cotangents: Any) -> list[Any]:
        if not isinstance(cotangents[1].type, DisconnectedType):
            return [grad_not_implemented(self, 0, inputs[0], "Second derivatives are not available.")]
        return [outputs[1] * cotangents[0][None]]


@_vectorize_node.register(KernelOp)
def _batch_kernel(op: KernelOp, node: Apply, arguments: Any) -> list[Any]:
    batch_dims = arguments.ndim - node.inputs[0].ndim
    value, partials = op.make_node(pt.moveaxis(arguments, batch_dims, 0)).outputs
    return [value, pt.moveaxis(partials, 0, batch_dims)]


@register_funcify_and_cache_key(KernelOp)
def _kernel_to_numba(op: KernelOp, node: Apply, **kwargs: Any) -> tuple[Any, str]:
    kernel = op.kernel

    @numba_njit
    def apply_kernel(arguments: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        rows, size = len(arguments), arguments.size // len(arguments)
        results = np.empty((rows + 1, size))
        kernel(arguments.copy().reshape((rows, size)), results)
        return results[0].reshape(arguments.shape[1:]), results[1:].reshape(arguments.shape)

    return apply_kernel, f"bayesclv_{op.kernel_name}_{source_key()}"
