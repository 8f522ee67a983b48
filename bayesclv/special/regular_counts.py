"""Counts of purchases that each take k events of a Poisson process, whose rate has a gamma distribution."""

import math

import numpy as np

from bayesclv.backend.arrays import Array
from bayesclv.backend.elementary import exp, expm1, log, log1p
from bayesclv.backend.kernels import inlined, kernel, subroutine
from bayesclv.backend.ops import elementwise
from bayesclv.special.rising import log_rising_rows

_MOST_TERMS = 300  # past this many terms of the series, it is cheaper to take strides
_DELAY = 19.0  # strides start within e^−19 of the whole numbers
_NARROWEST = 1e7  # a gamma of a larger shape is as good as one of this
_LANES = 64


def log_first_terms(r: Array, z: Array, k: Array) -> Array:
    """The log of the first k terms of the series (1 − z)^−r = Σ (r)_j z^j / j!."""
    return elementwise(_log_first_terms, r, z, k)


@kernel
def _log_first_terms(arguments: np.ndarray, results: np.ndarray) -> None:
    """By Horner's rule, which carries the two slopes along."""
    r, z, k, value = arguments[0], arguments[1], arguments[2], results[0]
    by_r, by_z = (results[1], results[2]) if len(results) > 1 else (np.empty(len(r)), np.empty(len(r)))
    most = 1
    for i in range(len(r)):
        value[i], by_r[i], by_z[i], most = 0.0, 0.0, 0.0, max(most, int(k[i]))
    for j in range(most - 1, 0, -1):
        for i in range(len(r)):
            weight, rising, rest = (1 / j) if j < k[i] else 0.0, r[i] + (j - 1), 1 + value[i]
            value[i] = weight * rising * z[i] * rest
            by_r[i] = weight * z[i] * (rest + rising * by_r[i])
            by_z[i] = weight * rising * (rest + z[i] * by_z[i])
    for i in range(len(r)):
        inverse = 1 / (1 + value[i])
        value[i], by_r[i], by_z[i] = log1p(value[i]), by_r[i] * inverse, by_z[i] * inverse
    for i in range(len(r) if len(results) > 1 else 0):
        results[3, i] = 0.0


def mean_regular_count(
    r: np.ndarray, time: np.ndarray, a: np.ndarray, b: np.ndarray, phase: np.ndarray, k: int
) -> np.ndarray:
    """E min(⌊(N + phase) / k⌋, K), where N ~ NBD(r, 1) over `time` and K is geometric with p ~ Beta(a, b).

    `phase` events, from 0 to k − 1, have already happened. It is a sum over N, in strides if the time is long.
    """
    arguments = np.array(np.broadcast_arrays(r, time, a, b, phase), np.float64, order="C")
    flat = arguments.reshape(5, -1)
    is_new = np.r_[True, (flat[:, 1:] != flat[:, :-1]).any(axis=0)]  # histories that differ in recency come together
    return _mean_regular_count(flat.compress(is_new, 1), k)[np.cumsum(is_new) - 1].reshape(arguments.shape[1:])


@inlined
def _most_events(r: float, time: float) -> float:
    return r * time + 8 * math.sqrt(r * time * (1 + time)) + 25 * time


@inlined
def _is_short(r: float, time: float, k: int) -> bool:
    """Strides need N to spread over more than k values, and the series needs P(N = 0) not to underflow."""
    return (_most_events(r, time) < max(_MOST_TERMS, 4 * k * k)) & (r * log1p(time) < 700)


@kernel
def _mean_regular_count(arguments: np.ndarray, k: int) -> np.ndarray:
    means, lanes = np.empty(arguments.shape[1]), np.empty((10, _LANES))
    r, z, a, b, lacking, chance = lanes[0], lanes[1], lanes[2], lanes[3], lanes[4], lanes[5]
    survival, capped, total, short = lanes[6], lanes[7], lanes[8], lanes[9]
    for start in range(0, len(means), _LANES):
        size, given = min(_LANES, len(means) - start), arguments[:, start:]
        for i in range(size):
            r[i], z[i], a[i], b[i], lacking[i] = given[0, i], given[1, i], given[2, i], given[3, i], k - given[4, i]
        for i in range(size):
            short[i] = _is_short(r[i], z[i], k)
        for i in range(size):
            time = z[i] if short[i] else 0.0
            chance[i], z[i] = exp(-r[i] * log1p(time)), time / (1 + time)
        for i in range(size):
            survival[i], capped[i], total[i] = 1.0, 0.0, 0.0
        # Each round of k events brings one more purchase, at the event that a lane's phase was lacking.
        events, bought, unfinished = 0.0, 0.0, 1
        while unfinished and events < 20 * _MOST_TERMS:
            for event in range(1, k + 1):
                inverse = 1 / (events + 1)
                for i in range(size):
                    chance[i] *= z[i] * (r[i] + events) * inverse
                    total[i] += chance[i] * (capped[i] + (survival[i] if event >= lacking[i] else 0.0))
                events += 1
            unfinished, inverse = 0, 1 / (events + 1)
            for i in range(size):
                capped[i] += survival[i]
                survival[i] *= (b[i] + bought) / (a[i] + b[i] + bought)
                decay = z[i] * (max(r[i], 1.0) + events) * inverse  # no later term falls slower
                unfinished += chance[i] * capped[i] * decay > 1e-11 * total[i] * (1 - decay)
            bought += 1
        for i in range(size):
            means[start + i] = total[i] if short[i] else math.nan
    _by_strides(arguments, k, means)
    return means


@subroutine
def _by_strides(arguments: np.ndarray, k: int, means: np.ndarray) -> None:
    """Fill in the `means` that are NaN, with Σ over m of P(m purchases are offered) · E min(m, K).

    The terms are smooth in m, so they may be taken at the points m(s) = s + exp(h s − 19) / h for whole s, with the
    weights m′(s). These start as the whole numbers, and end up a factor e^h apart. All that does not depend on the
    time is kept in a table for the next element.
    """
    known, first, table, terms = (0.0, 0.0, 0.0, 0.0), 0, np.empty((k + 2, 0)), np.empty((2, 0))
    for i in range(len(means)):
        if not math.isnan(means[i]):
            continue
        r, time, a, b, phase = arguments[0, i], arguments[1, i], arguments[2, i], arguments[3, i], arguments[4, i]
        if time == math.inf:
            means[i] = (a + b - 1) / (a - 1) if a > 1 else math.inf
        if not (1e-200 < a < 1e29 and 1e-200 < b < 1e200 and 0 < (1 + r) * time < 1e200):
            continue
        r, time = min(r, _NARROWEST), time * max(r / _NARROWEST, 1.0)
        h = 1 / math.sqrt(5 + 2 * r)
        fewest = r * time * math.exp(-6 * math.sqrt((1 + 1 / time) / r) - 18 / r)
        low, high = max(_stride(h, fewest / k) - 1, 1), _stride(h, _most_events(r, time) / k + 2) + 1
        if known != (r, a, b, phase) or low < first or high > first + table.shape[1]:
            known, first = (r, a, b, phase), max(low - 2, 1)
            table = _stride_table(r, a, b, phase, k, h, first, high + 2)
            terms = np.empty((2, table.shape[1]))
        size, z, log_z, log_none = high - low, time / (1 + time), -math.log1p(1 / time), -r * math.log1p(time)
        events, logs, term, block = table[0, low - first :], table[1, low - first :], terms[0], terms[1]
        for s in range(size):
            term[s], block[s] = exp(max(logs[s] + events[s] * log_z + log_none, -700.0)), 1.0
        for further in range(k, 1, -1):
            ratios = table[further, low - first :]
            for s in range(size):
                block[s] = 1 + block[s] * ratios[s] * z
        mean = 0.0
        for s in range(size):
            mean += term[s] * block[s]
        means[i] = mean


@inlined
def _stride(h: float, m: float) -> int:
    """About the s at which m(s) = m, by Newton's method from above."""
    s = min(m, (_DELAY + math.log1p(h * m)) / h)
    for _ in range(20):
        rise = math.exp(h * s - _DELAY)
        step = (s + rise / h - m) / (1 + rise)
        s -= step
        if step < 0.3:
            break
    return int(s + 0.5)


@subroutine
def _stride_table(r: float, a: float, b: float, phase: float, k: int, h: float, first: int, stop: int) -> np.ndarray:
    """For each s: the fewest events n that offer m purchases, the log of the term's factor, and the k − 1 ratios that
    lead from P(N = n) to P(N = n + k − 1).
    """
    size, power = stop - first, a - 1 if a != 1 else 1e-9
    table, given, found = np.empty((k + 2, size)), np.empty((2, 2 * size + 1)), np.empty((1, 2 * size + 1))
    events, logs, weights = table[0], table[1], table[k + 1]
    for s in range(size):
        rise = exp(h * (first + s) - _DELAY)
        m = first + s + rise / h
        events[s], weights[s] = k * m - phase, 1 + rise
        given[0, s], given[1, s], given[0, size + s], given[1, size + s] = events[s] + 1, r - 1, b + m, power
    given[0, -1], given[1, -1] = b + 1, power
    log_rising_rows(given, found)
    whole, later, at_one = math.lgamma(r), found[0, size:], found[0, -1]
    for s in range(size):
        capped = 1 - b / power * expm1(at_one - later[s])
        logs[s] = found[0, s] - whole + log(capped * weights[s])
    for further in range(k - 1):
        for s in range(size):
            table[2 + further, s] = (r + events[s] + further) / (events[s] + further + 1)
    return table
