"""The steps that give a tape's gradient, by the chain rule from its last step to its first."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from bayesclv.backend.tape.machine import Do
from bayesclv.backend.tape.steps import Step, Steps, Value


def gradient(steps: Steps, height: Value, position: Value) -> Value:
    slopes = {height: steps.number(1)}  # one of size 1 is that of every entry
    for step in steps.steps[::-1]:
        if not any(given := [slopes.get(result) for result in step.results]):
            continue
        found = step.pull(given) if step.pull else _pulled_back(steps, step, slopes[step.results[0]])
        for operand, own in zip(step.operands, found, strict=False):
            if operand.data is None and own is not None:
                slopes[operand] = steps.add(slopes[operand], own) if operand in slopes else own
    return steps.filled(slopes.get(position, steps.number(0)), position.size)


def _pulled_back(steps: Steps, step: Step, slope: Value) -> Iterator[Value | None]:
    """The slope in each operand in turn, given that in the result. Steps that nothing needs are dropped later."""
    (out,), (a, *others), one = step.results, step.operands, steps.number(1)
    b = others[0] if others else one
    times = partial(steps.chain, slope)

    def over(divisor: Value) -> Value:
        return steps.each(Do.CHAIN_OVER, slope, divisor) if slope.data is None else steps.divide(slope, divisor)

    def total(entries: Value) -> Value:
        return steps.sum(entries) if entries.size > 1 else steps.multiply(entries, steps.number(out.size))

    match step.do:
        case Do.ADD:
            yield from (slope, slope)
        case Do.SUBTRACT:
            yield from (slope, steps.negative(slope))
        case Do.MULTIPLY | Do.CHAIN | Do.DOT:
            yield from (times(b), times(a))
        case Do.DIVIDE:
            yield (by_top := over(b))
            yield steps.negative(steps.each(Do.CHAIN, by_top, out))
        case Do.SHIFT:
            yield from (slope, total(slope))
        case Do.SCALE:
            yield times(b)
            yield times(steps.sum(a)) if slope.size == 1 else steps.sum(times(a))
        case Do.SELECT:
            yield from (None, steps.select(a, slope, steps.number(0)), steps.select(a, steps.number(0), slope))
        case Do.SQRT:
            yield over(steps.add(out, out))
        case Do.EXP:
            yield times(out)
        case Do.EXPM1:
            yield times(steps.each(Do.EXP, a))
        case Do.LOG:
            yield over(a)
        case Do.LOG1P:
            yield over(steps.add(a, one))
        case Do.SIGMOID:
            yield times(steps.multiply(out, steps.subtract(one, out)))
        case Do.SOFTPLUS:
            yield times(steps.each(Do.SIGMOID, a))
        case Do.POWER:
            yield times(steps.multiply(b, steps.power(a, steps.subtract(b, one))))
            yield times(steps.each(Do.CHAIN, out, steps.log(a)))
        case Do.LOG_GAMMA:
            yield times(steps.each(Do.DIGAMMA, a))
        case Do.FILL:
            yield total(slope)
        case Do.SUM:
            yield slope
        case Do.GATHER:
            yield steps.scatter(slope, np.asarray(b.data), a.size)
        case Do.SCATTER:
            yield slope if slope.size == 1 else steps.gather(slope, np.asarray(b.data))
        case Do.CUMSUM:
            backwards = np.arange(a.size)[::-1]
            yield steps.gather(steps.step(Do.CUMSUM, a.size, steps.gather(slope, backwards)), backwards)
        case Do.MIX_ROWS | Do.DOT_ROWS:
            other = Do.DOT_ROWS if step.do == Do.MIX_ROWS else Do.MIX_ROWS
            yield steps.step(other, a.size, steps.filled(slope, out.size), b)
