"""The loop that runs a tape.

A step is a row of whole numbers: what to do, to how many entries, and the places of its result and its operands.
A place is the address of some data or, if it is not positive, minus an offset into the memory of the run.
"""

import math
from enum import IntEnum, auto

import numpy as np

from bayesclv.backend import addresses
from bayesclv.backend.addresses import doubles, integers
from bayesclv.backend.elementary import add, exp, expm1, log, log1p, sigmoid, softplus
from bayesclv.backend.kernels import inlined, subroutine

WORDS = 6  # in a step


class Do(IntEnum):
    """What a step does. Up to `FILL`, each entry of the result comes from the same entry of the operands."""

    ADD = auto()
    SUBTRACT = auto()
    MULTIPLY = auto()
    DIVIDE = auto()
    SHIFT = auto()  # by one number
    SCALE = auto()
    CHAIN = auto()  # multiply, but keep a slope of 0 so: a branch that is not taken may be infinite
    CHAIN_OVER = auto()  # the same for dividing
    LESS = auto()
    AT_MOST = auto()
    EQUAL = auto()
    SELECT = auto()
    SQRT = auto()
    EXP = auto()
    EXPM1 = auto()
    LOG = auto()
    LOG1P = auto()
    SIGMOID = auto()
    SOFTPLUS = auto()
    POWER = auto()
    LOG_GAMMA = auto()
    DIGAMMA = auto()
    FILL = auto()
    SUM = auto()
    DOT = auto()  # the sum of a `CHAIN`
    GATHER = auto()  # from an operand and an index
    SCATTER = auto()  # adds up, with the length of the index last
    CUMSUM = auto()
    MIX_ROWS = auto()  # vector @ matrix, with the length of the vector last
    DOT_ROWS = auto()  # matrix @ vector, likewise
    CALL = auto()  # a C function, on a table of places and shapes


@inlined
def address(place: int, memory: int) -> int:
    return place if place > 0 else memory - place


@subroutine
def _digamma(x: float) -> float:
    """Of a positive number, by recurrence and then the asymptotic series (Abramowitz and Stegun 6.3.18)."""
    total = 0.0
    while 0 < x < 12:
        total, x = total - 1 / x, x + 1
    s = 1 / (x * x)
    return total + math.log(x) - 0.5 / x - s * (1 / 12 - s * (1 / 120 - s * (1 / 252 - s * (1 / 240 - s / 132))))


@inlined
def _arithmetic(do: int, size: int, out: np.ndarray, a: np.ndarray, b: np.ndarray) -> None:
    if do == Do.ADD:
        for i in range(size):
            out[i] = a[i] + b[i]
    elif do == Do.SUBTRACT:
        for i in range(size):
            out[i] = a[i] - b[i]
    elif do == Do.MULTIPLY:
        for i in range(size):
            out[i] = a[i] * b[i]
    elif do == Do.DIVIDE:
        for i in range(size):
            out[i] = a[i] / b[i]
    elif do == Do.SHIFT:
        number = b[0]
        for i in range(size):
            out[i] = a[i] + number
    elif do == Do.SCALE:
        number = b[0]
        for i in range(size):
            out[i] = a[i] * number
    elif do == Do.CHAIN:
        for i in range(size):
            slope = a[i] * b[i]
            out[i] = slope if a[i] else 0.0
    else:
        for i in range(size):
            slope = a[i] / b[i]
            out[i] = slope if a[i] else 0.0


@subroutine
def _choice(do: int, size: int, out: np.ndarray, a: np.ndarray, b: np.ndarray, c: np.ndarray) -> None:
    if do == Do.SELECT:
        for i in range(size):
            chosen, other = b[i], c[i]
            out[i] = chosen if a[i] else other
    else:
        if_less, if_equal = do != Do.EQUAL, do != Do.LESS
        for i in range(size):
            out[i] = 1.0 if (if_less & (a[i] < b[i])) | (if_equal & (a[i] == b[i])) else 0.0


@subroutine
def _function(do: int, size: int, out: np.ndarray, a: np.ndarray, b: np.ndarray) -> None:
    if do == Do.SQRT:
        for i in range(size):
            out[i] = math.sqrt(a[i])
    elif do == Do.EXP:
        for i in range(size):
            out[i] = exp(a[i])
    elif do == Do.EXPM1:
        for i in range(size):
            out[i] = expm1(a[i])
    elif do == Do.LOG:
        for i in range(size):
            out[i] = log(a[i])
    elif do == Do.LOG1P:
        for i in range(size):
            out[i] = log1p(a[i])
    elif do == Do.SIGMOID:
        for i in range(size):
            out[i] = sigmoid(a[i])
    elif do == Do.SOFTPLUS:
        for i in range(size):
            out[i] = softplus(a[i])
    else:
        for i in range(size):
            out[i] = a[i] ** b[i] if do == Do.POWER else math.lgamma(a[i]) if do == Do.LOG_GAMMA else _digamma(a[i])


@subroutine
def linear(do: int, size: int, out: np.ndarray, a: np.ndarray, data: int, length: int) -> None:
    total, index, matrix = 0.0, integers(data), doubles(data)
    if do == Do.SUM:
        for i in range(size):
            total = add(total, a[i])
        out[0] = total
    elif do == Do.DOT:
        for i in range(size):
            term = a[i] * matrix[i]
            total = add(total, term if a[i] else 0.0)
        out[0] = total
    elif do == Do.GATHER:
        for i in range(size):
            out[i] = a[index[i]]
    elif do == Do.CUMSUM:
        for i in range(size):
            out[i] = total = total + a[i]
    elif do == Do.DOT_ROWS:
        for row in range(size):
            total = 0.0
            for i in range(length):
                total = add(total, a[i] * matrix[row * length + i])
            out[row] = total
    else:
        start = a[0] if do == Do.FILL else 0.0
        for i in range(size):
            out[i] = start
        if do == Do.SCATTER:
            eighth = length // 8  # neighbours often share an index, and each would wait for the last one's sum
            for i in range(eighth):
                for part in range(8):
                    out[index[part * eighth + i]] += a[part * eighth + i]
            for i in range(8 * eighth, length):
                out[index[i]] += a[i]
        elif do == Do.MIX_ROWS:
            for row in range(length):
                factor = a[row]
                for i in range(size):
                    out[i] += factor * matrix[row * size + i]


@subroutine
def run(tape: int, steps: int, memory: int) -> bool:
    """Take the steps at an address, and return whether all went well."""
    for row in range(steps):
        step = integers(tape + 8 * WORDS * row)
        do, size, out = step[0], step[1], doubles(address(step[2], memory))
        a, b = doubles(address(step[3], memory)), address(step[4], memory)
        if do <= Do.CHAIN_OVER:
            _arithmetic(do, size, out, a, doubles(b))
        elif do <= Do.SELECT:
            _choice(do, size, out, a, doubles(b), doubles(address(step[5], memory)))
        elif do <= Do.DIGAMMA:
            _function(do, size, out, a, doubles(b))
        elif do != Do.CALL:
            linear(do, size, out, a, b, step[5])
        elif not addresses.call(step[2], step[3], memory):
            return False
    return True
