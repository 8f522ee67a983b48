"""From a graph and its data to a tape. Whatever depends on the data alone is worked out here, once."""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import partial, reduce
from typing import Any, NamedTuple, cast

import numpy as np
import pytensor
import pytensor.scalar as ps
import pytensor.tensor as pt
from pymc.logprob.utils import CheckParameterValue
from pytensor.compile.ops import ViewOp
from pytensor.graph.basic import Apply, Constant, Variable
from pytensor.graph.traversal import toposort
from pytensor.raise_op import CheckAndRaise
from pytensor.tensor.basic import Alloc, Join, MakeVector, ScalarFromTensor, TensorFromScalar
from pytensor.tensor.elemwise import DimShuffle, Elemwise
from pytensor.tensor.extra_ops import CumOp
from pytensor.tensor.math import All, Sum
from pytensor.tensor.shape import Reshape, Shape, Shape_i, SpecifyShape
from pytensor.tensor.subtensor import AdvancedSubtensor, Subtensor

from bayesclv.backend.ops import KernelOp
from bayesclv.backend.plain import double_precision, performed
from bayesclv.backend.products import Product
from bayesclv.backend.sums import SumOp
from bayesclv.backend.tape.calls import callback
from bayesclv.backend.tape.gradient import gradient
from bayesclv.backend.tape.layout import Tape, laid_out
from bayesclv.backend.tape.machine import Do
from bayesclv.backend.tape.steps import Step, Steps, Value, stored

_UNCHANGED = (ViewOp, ScalarFromTensor, TensorFromScalar, SpecifyShape)
_MOVES = (DimShuffle, Subtensor, AdvancedSubtensor, Reshape, Alloc)


class _Tensor(NamedTuple):
    value: Value
    shape: tuple[int, ...]

    @property
    def places(self) -> np.ndarray:
        return np.arange(self.value.size).reshape(self.shape)


type _Traced = Any  # a `_Tensor` if it depends on the position, and otherwise its data


def trace(
    position: Variable, size: int, density: Variable, data: Mapping[str, np.ndarray], live: Sequence[np.ndarray]
) -> Tape:
    """The tape of a density and its gradient.

    `data` replaces the values of some shared variables, by name. Those that are `live` are read again in every run.
    """
    tracer, start = _Tracer(data, live), Value(size)
    with np.errstate(all="ignore"), double_precision(), pytensor.config.change_flags(cxx=""):
        height = tracer.flat(*tracer.follow([density], {position: _Tensor(start, (size,))}))
        slope = gradient(tracer, height, start)
    return laid_out(tracer.steps, start, tracer.copied(height), tracer.copied(slope))


class _Tracer(Steps):
    def __init__(self, data: Mapping[str, np.ndarray], live: Sequence[np.ndarray]) -> None:
        super().__init__()
        self._data, self._live = data, live
        one, each = self.number(1), self.each
        self._scalar: dict[type, Callable[..., Value]] = {
            ps.Identity: lambda a: a,
            ps.Second: lambda _, b: b,
            ps.Add: lambda *terms: reduce(self.add, sorted(terms, key=lambda term: term.size)),
            ps.Mul: lambda *terms: reduce(self.multiply, sorted(terms, key=lambda term: term.size)),
            ps.Sub: self.subtract,
            ps.TrueDiv: self.divide,
            ps.Neg: self.negative,
            ps.Reciprocal: partial(self.divide, one),
            ps.Sqr: lambda a: self.multiply(a, a),
            ps.Pow: self.power,
            ps.Log: self.log,
            ps.Log1p: self.log1p,
            ps.Sqrt: partial(each, Do.SQRT),
            ps.Exp: partial(each, Do.EXP),
            ps.Expm1: partial(each, Do.EXPM1),
            ps.Sigmoid: partial(each, Do.SIGMOID),
            ps.Softplus: partial(each, Do.SOFTPLUS),
            ps.GammaLn: partial(each, Do.LOG_GAMMA),
            ps.Switch: self.select,
            ps.Maximum: lambda a, b: self.select(each(Do.LESS, a, b), b, a),
            ps.Minimum: lambda a, b: self.select(each(Do.LESS, b, a), b, a),
            ps.Abs: lambda a: self.select(each(Do.LESS, a, self.number(0)), self.negative(a), a),
            ps.LT: partial(each, Do.LESS),
            ps.LE: partial(each, Do.AT_MOST),
            ps.GT: lambda a, b: each(Do.LESS, b, a),
            ps.GE: lambda a, b: each(Do.AT_MOST, b, a),
            ps.EQ: partial(each, Do.EQUAL),
            ps.NEQ: lambda a, b: self.subtract(one, each(Do.EQUAL, a, b)),
            ps.Invert: partial(self.subtract, one),
            ps.AND: self.multiply,
            ps.OR: lambda a, b: self.select(a, one, b),
        }

    def follow(self, outputs: Sequence[Variable], known: dict[Variable, _Traced]) -> list[_Traced]:
        def traced(variable: Any) -> _Traced:
            if variable not in known:
                known[variable] = variable.data if isinstance(variable, Constant) else self._shared(variable)
            return known[variable]

        for node in toposort(outputs, list(known)):
            known.update(zip(node.outputs, self._outputs(node, [traced(x) for x in node.inputs]), strict=True))
        return [traced(output) for output in outputs]

    def _shared(self, variable: Any) -> _Traced:
        values = self._data.get(variable.name, variable.get_value(borrow=True))
        if any(values is one for one in self._live):
            return _Tensor(self.copied(Value(values.size, values)), values.shape)
        return np.asarray(values, variable.type.dtype)

    def _outputs(self, node: Apply, inputs: list[_Traced]) -> Sequence[_Traced]:
        op, varying = node.op, [isinstance(x, _Tensor) for x in inputs]
        if isinstance(op, CheckParameterValue):
            met = reduce(self.multiply, (self.flat(x, ()) for x in inputs[1:]))
            return [self._shaped(self.select(met, self.flat(inputs[0]), self.number(-np.inf)), inputs[0].shape)]
        if not any(varying):
            return performed(node, inputs)
        if isinstance(op, Elemwise) and (formula := self._formula(node)):
            return [self._elementwise(formula, inputs, node.outputs[0].type.dtype)]
        if isinstance(op, KernelOp | SumOp):
            return self._kernel(node, inputs)
        if isinstance(op, MakeVector):
            return [self._joined([_Tensor(self.flat(x), (1,)) for x in inputs], 0)]
        if isinstance(op, Join):
            return [self._joined([_Tensor(self.flat(x), x.shape) for x in inputs], op.axis)]
        found = None if any(varying[1:]) else self._of_one(node, inputs[0], inputs[1:])
        return self._any(node, inputs) if found is None else [found]

    def flat(self, x: _Traced, shape: tuple[int, ...] | None = None) -> Value:
        """Its entries when broadcast to a shape, or its only one."""
        shape = x.shape if shape is None else shape
        if not isinstance(x, _Tensor):
            return self.data(np.asarray(x) if x.size == 1 else np.broadcast_to(x, shape))
        if x.value.size in (1, math.prod(shape)):
            return x.value
        return self.gather(x.value, np.broadcast_to(x.places, shape))

    def _shaped(self, value: Value, shape: tuple[int, ...]) -> _Traced:
        if value.data is not None:
            return np.full(shape, value.data.item()) if value.size == 1 else value.data.reshape(shape)
        return _Tensor(self.filled(value, math.prod(shape)), shape) if all(shape) else np.zeros(shape)

    def _formula(self, node: Apply) -> Callable[..., Value] | None:
        scalar, dtype = node.op.scalar_op, node.outputs[0].type.dtype
        if isinstance(scalar, ps.AND | ps.OR | ps.Invert) and dtype != "bool":
            return None
        return self._scalar.get(ps.Identity if isinstance(scalar, ps.Cast) and dtype == "float64" else type(scalar))

    def _elementwise(self, formula: Callable[..., Value], inputs: list[_Traced], dtype: str) -> _Traced:
        shape = np.broadcast_shapes(*(x.shape for x in inputs))
        found = self._shaped(formula(*(self.flat(x, shape) for x in inputs)), shape) if all(shape) else np.zeros(shape)
        return found if isinstance(found, _Tensor) else found.astype(dtype)

    def _of_one(self, node: Apply, x: _Tensor, data: list[np.ndarray]) -> _Traced:
        """An operation of which only the first input varies, or None if the machine has no step for it."""
        op = node.op
        if isinstance(op, _UNCHANGED) or (isinstance(op, CheckAndRaise) and all(data)):
            return x
        if isinstance(op, Shape | Shape_i):
            return performed(node, [x.places])[0]
        if isinstance(op, _MOVES):  # done to the entries' places, it says where each one goes
            index = np.asarray(performed(node, [x.places, *data])[0], np.int64)
            return self._shaped(self.gather(x.value, index), index.shape)
        if isinstance(op, Sum | All):
            kept = np.zeros(x.shape).sum(op.axis, keepdims=True)
            index = np.broadcast_to(np.arange(kept.size).reshape(kept.shape), x.shape)
            terms = x.value if isinstance(op, Sum) else self.each(Do.EQUAL, x.value, self.number(0))
            sums = self.scatter(terms, index, kept.size)
            sums = sums if isinstance(op, Sum) else self.each(Do.EQUAL, sums, self.number(0))
            return _Tensor(sums, kept.sum(op.axis).shape)
        if isinstance(op, CumOp) and op.mode == "add" and len(x.shape) == 1:
            return _Tensor(self.step(Do.CUMSUM, x.value.size, x.value), x.shape)
        if isinstance(op, Product):
            matrix = data[0].T if op.transposed else data[0]
            return self._shaped(self.product(x.value, matrix), matrix.shape[1:])
        return None

    def _joined(self, parts: list[_Tensor], axis: int) -> _Tensor:
        starts = np.cumsum([0, *(part.value.size for part in parts)])
        sources = np.concatenate([start + part.places for start, part in zip(starts, parts, strict=False)], axis)
        targets = np.split(np.argsort(sources, None), starts[1:-1])
        spread = (
            self.scatter(part.value, own, sources.size) for part, own in zip(parts, targets, strict=True) if own.size
        )
        return _Tensor(reduce(self.add, spread), sources.shape)

    def _kernel(self, node: Apply, inputs: list[_Traced]) -> list[_Traced]:
        """A kernel gives its value and then its partial derivatives."""
        op: Any = node.op
        if isinstance(op, KernelOp):  # on vectors alone, so that one compiled call serves every use of the kernel
            shape = np.broadcast_shapes(*(x.shape for x in inputs))
            if not (size := math.prod(shape)):
                return [np.zeros(shape)] * len(node.outputs)
            inputs = [_Tensor(self.filled(self.flat(x, shape), size), (size,)) for x in inputs]
            node, shapes = op.make_node(*(pt.dvector() for _ in inputs)), [shape] * len(node.outputs)
        else:
            shapes = op.infer_shape([x.shape for x in inputs])
        step = self._call(node, inputs, shapes)
        step.pull = lambda slopes: (slopes[0] and self.chain(slopes[0], own) for own in step.results[1:])
        return [_Tensor(*result) for result in zip(step.results, shapes, strict=True)]

    def _any(self, node: Apply, inputs: list[_Traced]) -> list[_Traced]:
        """An operation for which the machine has no step is compiled and differentiated by PyTensor."""
        node = node.op.make_node(*(x if isinstance(x, Constant) else x.type() for x in node.inputs))
        typed = zip(inputs, node.inputs, strict=True)
        trial = [np.ones(x.shape, given.type.dtype) if isinstance(x, _Tensor) else x for x, given in typed]
        shapes = [np.shape(result) for result in performed(node, trial)]
        step = self._call(node, inputs, shapes)
        outputs = [_Tensor(*result) for result in zip(step.results, shapes, strict=True)]

        def pull(slopes: list[Value | None]) -> list[Value | None]:
            known, given = dict(zip([*node.inputs, *node.outputs], [*inputs, *outputs], strict=True)), {}
            for output, slope, shape in zip(node.outputs, slopes, shapes, strict=True):
                if slope is not None:
                    given[output] = output.type()
                    known[given[output]] = self._shaped(slope, shape)
            varying = [x for x in node.inputs if isinstance(known[x], _Tensor)]
            graphs = cast(list[Variable], pt.grad(None, varying, known_grads=given, disconnected_inputs="ignore"))
            found = dict(zip(varying, map(self.flat, self.follow(graphs, known)), strict=True))
            return [found.get(x) for x in node.inputs]

        step.pull = pull
        return outputs

    def _call(self, node: Apply, inputs: list[_Traced], shapes: Sequence[tuple[int, ...]]) -> Step:
        varying = [isinstance(x, _Tensor) for x in inputs]
        typed = zip(inputs, node.inputs, strict=True)
        operands = [x.value if isinstance(x, _Tensor) else stored(x, given.type.dtype) for x, given in typed]
        step = self.record(Do.CALL, operands, [*map(math.prod, shapes)])
        step.words = [callback(node, varying).address, *(length for x in inputs for length in x.shape)]
        return step
