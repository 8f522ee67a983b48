"""Ratios of gamma functions, exact where the difference of two log-gammas would lose its digits."""

import numpy as np

from bayesclv.backend import arrays
from bayesclv.backend.arrays import Array
from bayesclv.backend.elementary import log, log1p
from bayesclv.backend.kernels import inlined, kernel
from bayesclv.backend.ops import elementwise

_SHIFT = 10  # Stirling's series has full precision from here on


def log_rising(base: Array, steps: Array) -> Array:
    """log Γ(base + steps) − log Γ(base), for base > 0 and 0 <= steps < 1e30."""
    return elementwise(log_rising_rows, base, steps)


def log_beta_survival(a: Array, b: Array, trials: Array) -> Array:
    """log B(a, b + trials) − log B(a, b): the log of the mean of (1 − p)^trials over p ~ Beta(a, b)."""
    # It is symmetric in a and trials; stepping by the smaller keeps both terms small.
    fewer, more = arrays.where(a < trials, a, trials), arrays.where(a < trials, trials, a)
    return log_rising(b, fewer) - log_rising(b + more, fewer)


@kernel
def log_rising_rows(arguments: np.ndarray, results: np.ndarray) -> None:
    """Short loops let the processor overlap more rows than one long chain of dependent steps would."""
    base, steps, value = arguments[0], arguments[1], results[0]
    size = np.uint64(len(base))  # with a signed index, the loops that hold another do not use vector instructions
    for i in range(size):
        inverse = 1 / (base[i] + _SHIFT)
        excess, scale = 0.0, 1.0  # excess / scale + 1 is the product of (base + k + steps) / (base + k)
        for k in range(_SHIFT):
            factor, extra = (base[i] + k) * inverse, steps[i] * inverse
            excess, scale = excess * (factor + extra) + scale * extra, scale * factor
        value[i] = excess / scale
    for i in range(size):
        low = base[i] + _SHIFT
        value[i] = (_stirling_tail(low + steps[i]) - _stirling_tail(low)) - log1p(value[i])
    # The value and the slopes share two logs, which wait in the slopes' rows.
    by_base, by_steps = (results[1], results[2]) if len(results) > 1 else (np.empty(len(base)), np.empty(len(base)))
    for i in range(size):
        by_base[i] = log1p(steps[i] / (base[i] + _SHIFT))
    for i in range(size):
        by_steps[i] = log(base[i] + _SHIFT + steps[i])
    for i in range(size):
        value[i] += (base[i] + (_SHIFT - 0.5)) * by_base[i] + steps[i] * (by_steps[i] - 1)
    for i in range(size if len(results) > 1 else np.uint64(0)):
        remainder = _digamma_remainder(base[i] + steps[i])
        by_base[i] += remainder - _digamma_remainder(base[i])
        by_steps[i] += remainder


@inlined
def _stirling_tail(x: float) -> float:
    s = (1 / x) ** 2
    return (1 / 12 - s * (1 / 360 - s * (1 / 1260 - s * (1 / 1680 - s * (1 / 1188 - s * (691 / 360360)))))) * (1 / x)


@inlined
def _digamma_remainder(x: float) -> float:
    """ψ(x) − log(x + 10)."""
    inverse = 1 / (x + _SHIFT)
    numerator, denominator = 0.0, 1.0  # the sum of 1 / (x + k), with one division
    for k in range(_SHIFT):
        factor = (x + k) * inverse
        numerator, denominator = numerator * factor + denominator, denominator * factor
    s = inverse**2
    series = s * (1 / 12 - s * (1 / 120 - s * (1 / 252 - s * (1 / 240 - s * (1 / 132 - s * (691 / 32760))))))
    return -inverse * (0.5 + numerator / denominator) - series
