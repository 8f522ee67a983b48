"""The sums of a ladder customer's gaps: the time that some purchases take, and the purchases within some time."""

import math

import numpy as np
from scipy.stats import binom

from bayesclv.backend.kernels import inlined, kernel, subroutine
from bayesclv.special.ladder import rungs
from bayesclv.special.ladder.rungs import FIRST_PHASES, KINDS, NEVER, PHASES, RETURN_RATE, SECOND_PHASES, SHAPES

_DAMPING = 22.0  # the inversion's error is about exp(-22), and rounding errors grow by exp(11)
_TERMS, _AVERAGED = 20, 12
_SHORTEST, _LONGEST = 1e-12, 1e13


@subroutine
def _wait(ticks: np.ndarray, chance: float) -> None:
    """Add to a number of ticks, given as probabilities, the ticks until an event that has this chance at each."""
    before, waited = 0.0, 0.0
    for tick in range(len(ticks)):
        waited = chance * before + (1 - chance) * waited
        before, ticks[tick] = ticks[tick], waited if waited > 1e-290 else 0.0


@kernel
def log_span_density(x: np.ndarray, span: np.ndarray, lapse: np.ndarray) -> np.ndarray:
    """The log density that `x` gaps add up to `span`, over (entry, kind). `x` is sorted, and at least 1.

    By uniformisation: every phase ends on a tick of one Poisson process. So the density is that of the m-th tick,
    averaged over the number m of ticks that the gaps take, and every term is positive.
    """
    logs = np.full((len(x), KINDS), -np.inf)
    for kind in range(NEVER):
        rate = max(rungs.RATES[kind], RETURN_RATE)
        most = max(rate * span.max(), float(x[-1]))
        usual, lapsed, made = np.zeros(int(most + 7 * math.sqrt(most)) + 42), np.empty(0), 0
        usual[0] = 1.0
        for entry in range(len(x)):
            while made < x[entry]:
                lapsed, made = usual.copy(), made + 1
                _wait(lapsed, RETURN_RATE / rate)
                for _ in range(SHAPES[kind]):
                    _wait(usual, rungs.RATES[kind] / rate)
                for tick in range(len(usual)):
                    usual[tick] += lapse[kind] * (lapsed[tick] - usual[tick])
            mean = rate * span[entry]
            peak = max(mean, float(made))
            low = max(int(mean - min(rungs.RATES[kind], RETURN_RATE) * span[entry] - 7 * math.sqrt(mean)), made)
            term, total = 1.0, 1e-300
            for tick in range(low, int(peak + 7 * math.sqrt(peak)) + 40):
                total += term * usual[tick]
                term *= mean / tick
            logs[entry, kind] = math.log(rate * total) + (low - 1) * math.log(mean) - mean - math.lgamma(low)
    return logs


def counts(staying: np.ndarray, lapse: np.ndarray, time: np.ndarray, n: int | None) -> np.ndarray:
    """A living customer's mean purchases by `time`, or their chance of exactly `n`, over (..., phase).

    `staying` and `lapse` are chances over (..., kind). Either answer has a rational Laplace transform, which is
    inverted by Euler summation (Abate and Whitt 1995), so the cost does not grow with the time.
    """
    terms = _TERMS + int(6 * math.sqrt(n or 0))
    node = np.arange(terms + _AVERAGED + 1)
    weights = (-1.0) ** node * binom.sf(node - terms - 1, _AVERAGED, 0.5) * np.exp(_DAMPING / 2) / (1 + (node == 0))
    nodes = _DAMPING / 2 + 1j * np.pi * node
    *chances, times = np.broadcast_arrays(staying, lapse, time[..., None])
    by_kind = (np.ascontiguousarray(one.reshape(-1, KINDS).T) for one in chances)
    speeds = 1 / np.clip(times[..., 0].ravel(), _SHORTEST, _LONGEST)
    found = _invert(*by_kind, speeds, nodes, weights / nodes, -1 if n is None else n).T.reshape(*times.shape[:-1], -1)
    found = np.maximum(found, 0) * (time[..., None] > 0)
    return 1 - np.minimum(found, 1) if n == 0 else found


@inlined
def _inverse(value: complex) -> complex:
    scale = 1 / (value.real * value.real + value.imag * value.imag)
    return complex(value.real * scale, -value.imag * scale)


@subroutine
def _multiply_by_power(values: np.ndarray, base: np.ndarray, power: int) -> None:
    """By repeated squaring, which overwrites `base`."""
    while power:
        if power & 1:
            for case in range(len(values)):
                values[case] *= base[case]
        power >>= 1
        for case in range(len(values) if power else 0):
            base[case] *= base[case]


@kernel
def _invert(
    staying: np.ndarray, lapse: np.ndarray, speed: np.ndarray, nodes: np.ndarray, weights: np.ndarray, n: int
) -> np.ndarray:
    """Over (phase, case): the mean if n is -1, the chance of any purchase if it is 0, and else that of exactly n."""
    cases = len(speed)
    found, scratch = np.zeros((PHASES, cases)), np.empty((5, cases), np.complex128)
    returning, phase, gap, later, base = scratch[0], scratch[1], scratch[2], scratch[3], scratch[4]
    for node in range(len(nodes)):
        s, weight = nodes[node], weights[node]
        for case in range(cases):
            returning[case] = _inverse(1 + s * (speed[case] * (1 / RETURN_RATE)))
        for kind in range(NEVER):
            length = 1 / rungs.RATES[kind]
            for case in range(cases):
                phase[case] = base[case] = gap[case] = _inverse(1 + s * (speed[case] * length))
            _multiply_by_power(gap, base, SHAPES[kind] - 1)
            for case in range(cases):  # the transform of staying and then buying again
                gap[case] = staying[kind, case] * (gap[case] + lapse[kind, case] * (returning[case] - gap[case]))
            if n < 0:
                for case in range(cases):
                    later[case] = weight * _inverse(1 - gap[case])
            else:
                for case in range(cases):
                    later[case] = weight * (1 - min(n, 1) * gap[case])
                _multiply_by_power(later, gap, max(n - 1, 0))
            for case in range(cases):
                found[kind, case] += (later[case] * returning[case]).real
            for done in range(SHAPES[kind] - 1, -1, -1):
                place = SECOND_PHASES + kind + done - 1 if done else FIRST_PHASES + kind
                for case in range(cases):
                    later[case] *= phase[case]
                    found[place, case] += later[case].real
    return found
