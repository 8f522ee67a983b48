"""Graphs run as they are written, through PyTensor's public interface, with nothing compiled."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import cast

import numpy as np
import pytensor
import pytensor.tensor as pt
from pytensor.compile.sharedvalue import SharedVariable
from pytensor.graph.basic import Apply, Constant, Variable
from pytensor.graph.replace import vectorize_graph
from pytensor.graph.traversal import toposort


@contextmanager
def double_precision() -> Iterator[None]:
    """A block in which graphs are built in float64, whatever `floatX` the user has set for other work."""
    with pytensor.config.change_flags(floatX="float64", traceback__limit=0):  # a stack for each node is slow
        yield


def plain_density(position: Variable, density: Variable) -> Callable[[np.ndarray], list[np.ndarray]]:
    """A log density and its gradient. It is slow, and is what the compiled route is tested against."""
    outputs = [density, cast(Variable, pt.grad(density, position))]
    return lambda point: _perform(outputs, {position: point})


def over_rows(position: Variable, outputs: Sequence[Variable]) -> Callable[[np.ndarray], list[np.ndarray]]:
    """The `outputs` at each row of a matrix of positions. This runs once in a fit, and is not worth compiling."""
    positions = pt.dmatrix()
    with double_precision():
        batched = vectorize_graph(outputs, {position: positions})

    def evaluate(rows: np.ndarray) -> list[np.ndarray]:
        results = _perform(batched, {positions: rows})
        return [
            np.broadcast_to(result, (len(rows), *result.shape[result.ndim - output.type.ndim :])).astype(np.float64)
            for output, result in zip(outputs, results, strict=True)
        ]

    return evaluate


def _perform(outputs: Sequence[Variable], known: dict[Variable, np.ndarray]) -> list[np.ndarray]:
    """Each operation in turn. For one call, that takes less time than making a `pytensor.function`."""

    def value(variable: Variable) -> np.ndarray:
        if variable in known:
            return known[variable]
        return (
            variable.data if isinstance(variable, Constant) else cast(SharedVariable, variable).get_value(borrow=True)
        )

    # A switch also evaluates the branch that it does not take. A batched operation would call on the C compiler.
    with np.errstate(all="ignore"), pytensor.config.change_flags(cxx=""):
        for node in toposort(outputs):
            known.update(zip(node.outputs, performed(node, [value(x) for x in node.inputs]), strict=True))
    return [np.asarray(value(output)) for output in outputs]


def performed(node: Apply, inputs: Sequence[np.ndarray]) -> list[np.ndarray]:
    storage: list[list] = [[None] for _ in node.outputs]
    node.op.perform(node, inputs, storage)
    return [result for (result,) in storage]
