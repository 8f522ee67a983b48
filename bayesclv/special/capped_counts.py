"""The mean of a negative binomial count that a beta-geometric one cuts short."""

import math

import numpy as np

from bayesclv.special.beta_quadrature import beta_nodes
from bayesclv.special.elementary import exp, expm1, log1p, sigmoid
from bayesclv.special.kernels import inlined, kernel, subroutine
from bayesclv.special.ops import elementwise

MOST_TERMS = 1200  # past this many terms of the series, quadrature is cheaper
_LANES = 64


def mean_capped_count(r: np.ndarray, time: np.ndarray, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """E min(N, K), where N ~ NBD(r, 1) over `time` and K is geometric with p ~ Beta(a, b).

    This is equation 9 of Fader, Hardie and Lee (2005) with `time` = t / α. It is summed as Σ P(N = n) E min(n, K), or
    averaged as E[(1 − (1 + p · time)^−r) / p]. Neither has that equation's poles at a = 1 and a + b = 1.
    """
    return elementwise(_mean_capped_count, r, time, a, b)


@inlined
def _is_short(r: float, time: float) -> bool:
    terms = r * time + 8 * math.sqrt(r * time * (1 + time)) + 30 * time
    return (terms < MOST_TERMS) & (r * time < 600)  # P(N = 0) must not underflow


@kernel
def _mean_capped_count(arguments: np.ndarray, results: np.ndarray) -> None:
    lanes = np.empty((8, _LANES))
    r, z, a, b = lanes[0], lanes[1], lanes[2], lanes[3]
    chance, survival, capped, total = lanes[4], lanes[5], lanes[6], lanes[7]
    for start in range(0, arguments.shape[1], _LANES):
        size = min(_LANES, arguments.shape[1] - start)
        shapes, times = arguments[0, start:], arguments[1, start:]
        given_a, given_b = arguments[2, start:], arguments[3, start:]
        for i in range(size):
            r[i], a[i], b[i] = shapes[i], given_a[i], given_b[i]
        for i in range(size):
            time = times[i] if _is_short(r[i], times[i]) else 0.0
            z[i] = time / (1 + time)
            chance[i] = exp(-r[i] * log1p(time))
        for i in range(size):
            survival[i], capped[i], total[i] = 1.0, 0.0, 0.0
        n, unfinished = 0.0, 1
        while unfinished:
            inverses = (1 / (n + 1), 1 / (n + 2), 1 / (n + 3), 1 / (n + 4), 1 / (n + 5))
            unfinished = 0
            for i in range(size):
                term, alive, count, partial = chance[i], survival[i], capped[i], total[i]
                for k in range(4):
                    term *= z[i] * (r[i] + (n + k)) * inverses[k]
                    count += alive
                    partial += term * count
                    alive *= (b[i] + (n + k)) / (a[i] + b[i] + (n + k))
                chance[i], survival[i], capped[i], total[i] = term, alive, count, partial
                decay = z[i] * (max(r[i], 1.0) + n + 4) * inverses[3]  # no later term falls slower
                unfinished += term * count * decay > 1e-14 * partial * (1 - decay)
            n += 4
        for i in range(size):
            results[0, start + i] = (
                total[i] if _is_short(r[i], times[i]) else _by_quadrature(r[i], times[i], a[i], b[i])
            )


@subroutine
def _by_quadrature(r: float, time: float, a: float, b: float) -> float:
    if time == math.inf:
        return (a + b - 1) / (a - 1) if a > 1 else math.inf
    if not (1e-200 < a < 1e200 and 1e-200 < b < 1e200 and (1 + r) * time < 1e200):
        return math.nan
    logits, weights = beta_nodes(a, b, -math.log1p((1 + r) * time))
    for i in range(len(logits)):
        p = max(sigmoid(logits[i]), 1e-250)
        weights[i] *= -expm1(-r * log1p(p * time)) / p
    mean = 0.0
    for i in range(len(logits)):
        mean += weights[i]
    return mean
