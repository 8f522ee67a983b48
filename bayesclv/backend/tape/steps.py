"""Recording arithmetic on flat arrays as the steps of a tape."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from bayesclv.backend.tape.machine import Do

_BY_NUMBER = {Do.ADD: Do.SHIFT, Do.MULTIPLY: Do.SCALE}


@dataclass(eq=False, slots=True)
class Value:
    """A flat array: some `data`, the position, or the result of a step. One of size 1 broadcasts."""

    size: int
    data: np.ndarray | None = None
    step: "Step | None" = None

    def is_number(self, number: float) -> bool:
        return self.data is not None and self.size == 1 and self.data.item() == number

    def of(self, do: Do) -> "Value | None":
        """The first operand, if this is the result of such a step."""
        return self.step.operands[0] if self.step and self.step.do == do else None


@dataclass(eq=False, slots=True)
class Step:
    """A call also has `words`, its function and its operands' shapes, and a way to `pull` its results' slopes back."""

    do: Do
    operands: Sequence[Value]
    results: Sequence[Value] = ()
    words: Sequence[int] = ()
    pull: Callable[[list[Value | None]], Iterable[Value | None]] | None = None


class Steps:
    """The steps so far, in order. One that has been recorded is not recorded again."""

    def __init__(self) -> None:
        self.steps: list[Step] = []
        self._known: dict[object, Value] = {}

    def record(self, do: Do, operands: Sequence[Value], sizes: Sequence[int]) -> Step:
        self.steps.append(step := Step(do, operands))
        step.results = [Value(size, None, step) for size in sizes]
        return step

    def step(self, do: Do, size: int, *operands: Value) -> Value:
        if (key := (do, size, *operands)) not in self._known:
            self._known[key] = self.record(do, operands, [size]).results[0]
        return self._known[key]

    def number(self, number: float) -> Value:
        if number not in self._known:
            self._known[number] = Value(1, np.array([number], np.float64))
        return self._known[number]

    def data(self, values: np.ndarray) -> Value:
        return self.number(float(values.item())) if values.size == 1 else stored(values, np.float64)

    def each(self, do: Do, *operands: Value) -> Value:
        """An elementwise step."""
        size = max(operand.size for operand in operands)
        if do in _BY_NUMBER and operands[0].size != operands[1].size:
            return self.step(_BY_NUMBER[do], size, *(operands if operands[0].size == size else operands[::-1]))
        return self.step(do, size, *(self.filled(operand, size) for operand in operands))

    def filled(self, value: Value, size: int) -> Value:
        return value if value.size == size else self.step(Do.FILL, size, value)

    def copied(self, value: Value) -> Value:
        """The same entries in the memory of a run."""
        return self.step(Do.SHIFT, value.size, value, self.number(0))

    def add(self, a: Value, b: Value) -> Value:
        if a.is_number(0) or b.is_number(0):
            return b if a.is_number(0) else a
        return self.each(Do.ADD, a, b)

    def subtract(self, a: Value, b: Value) -> Value:
        if a.is_number(1) and (logit := b.of(Do.SIGMOID)):
            return self.each(Do.SIGMOID, self.negative(logit))
        if b.size < a.size or b.is_number(0):
            return self.add(a, self.negative(b))
        return self.add(self.negative(b), a) if a.size < b.size else self.each(Do.SUBTRACT, a, b)

    def multiply(self, a: Value, b: Value) -> Value:
        if a.is_number(0) or b.is_number(1):
            return a
        if b.is_number(0) or a.is_number(1):
            return b
        if a.size == b.size == 1 and a.data is not None and b.data is not None:
            return self.number(a.data.item() * b.data.item())
        return self.each(Do.MULTIPLY, a, b)

    def chain(self, slope: Value, factor: Value) -> Value:
        is_plain = slope.size != factor.size or (slope.size == 1 and slope.data is not None)
        return self.multiply(slope, factor) if is_plain else self.each(Do.CHAIN, slope, factor)

    def divide(self, a: Value, b: Value) -> Value:
        if b.size < a.size:
            return self.multiply(a, self.each(Do.DIVIDE, self.number(1), b))
        return a if b.is_number(1) else self.each(Do.DIVIDE, a, b)

    def negative(self, a: Value) -> Value:
        return self.multiply(a, self.number(-1))

    def select(self, condition: Value, chosen: Value, other: Value) -> Value:
        if condition.data is not None and condition.data.all() == condition.data.any():
            return chosen if condition.data.any() else other
        if condition.data is not None and other.is_number(0):
            return self.each(Do.CHAIN, self.data(condition.data != 0), chosen)
        return self.each(Do.SELECT, condition, chosen, other)

    def power(self, a: Value, b: Value) -> Value:
        if b.is_number(1) or b.is_number(2):
            return a if b.is_number(1) else self.multiply(a, a)
        if b.is_number(-2):
            return self.divide(self.number(1), self.multiply(a, a))
        return self.each(Do.POWER, a, b)

    # A prior takes the logs of a parameter that is itself an exp or a sigmoid, which may have rounded to 0 or 1.

    def log(self, a: Value) -> Value:
        if logit := a.of(Do.SIGMOID):
            return self.negative(self.each(Do.SOFTPLUS, self.negative(logit)))
        return a.of(Do.EXP) or self.each(Do.LOG, a)

    def log1p(self, a: Value) -> Value:
        is_negated = a.step and a.step.do in (Do.MULTIPLY, Do.SCALE) and a.step.operands[1].is_number(-1)
        if a.step and is_negated and (logit := a.step.operands[0].of(Do.SIGMOID)):
            return self.negative(self.each(Do.SOFTPLUS, logit))
        return self.each(Do.SOFTPLUS, exponent) if (exponent := a.of(Do.EXP)) else self.each(Do.LOG1P, a)

    def sum(self, a: Value) -> Value:
        if a.size == 1:
            return a
        if a.step and a.step.do in (Do.MULTIPLY, Do.CHAIN):
            return self.step(Do.DOT, 1, *a.step.operands)
        if a.step and a.step.do == Do.SCALE:
            return self.multiply(self.sum(a.step.operands[0]), a.step.operands[1])
        return self.step(Do.SUM, 1, a)

    def gather(self, a: Value, index: np.ndarray) -> Value:
        if a.size == 1 or (a.size == index.size and (index.ravel() == np.arange(a.size)).all()):
            return self.filled(a, index.size)
        if index.size > 1 and not np.ptp(index):
            return self.filled(self.gather(a, index.ravel()[:1]), index.size)
        return self.step(Do.GATHER, index.size, a, stored(index, np.int64))

    def scatter(self, a: Value, index: np.ndarray, size: int) -> Value:
        """The sums of the entries of `a` that have each `index`."""
        a = self.filled(a, index.size)
        return self.sum(a) if size == 1 else self.step(Do.SCATTER, size, a, stored(index, np.int64))

    def product(self, vector: Value, matrix: np.ndarray) -> Value:
        """vector @ matrix, with the inner loop along the longer side."""
        rows, columns = matrix.shape
        do, laid = (Do.MIX_ROWS, matrix) if columns >= rows else (Do.DOT_ROWS, matrix.T)
        return self.step(do, columns, self.filled(vector, rows), stored(laid, np.float64))


def stored(values: np.ndarray, dtype: type | str) -> Value:
    return Value(values.size, np.ascontiguousarray(values, dtype).ravel())
