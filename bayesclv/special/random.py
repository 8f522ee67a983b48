"""Random numbers that are pure functions of a 64-bit word, so that any one of them can be found again on its own.

A word is a place in an endless random sequence, and `substream` gives the word of something that belongs to it, such
as a customer's third purchase. Nothing here branches, so loops over many words use vector instructions.
"""

import math

import numpy as np

from bayesclv.backend.elementary import exp, log
from bayesclv.backend.kernels import inlined, kernel

_SINE = tuple((-1) ** k / math.factorial(2 * k + 1) for k in range(7, -1, -1))


@inlined
def substream(rng: np.uint64, number: int) -> np.uint64:
    """The `number`th word that follows from `rng`, by SplitMix64 (Steele, Lea and Flood 2014)."""
    word = rng + np.uint64(number + 1) * np.uint64(0x9E3779B97F4A7C15)
    word = (word ^ (word >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    word = (word ^ (word >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return word ^ (word >> np.uint64(31))


@inlined
def uniform(rng: np.uint64, number: int) -> float:
    """The `number`th uniform of `rng`, strictly between 0 and 1."""
    return (np.int64(substream(rng, number) >> np.uint64(12)) + 0.5) * 2.0**-52


@inlined
def exponential(rng: np.uint64, number: int) -> float:
    """Minus the log of that uniform."""
    return -log(uniform(rng, number))


@inlined
def normal(rng: np.uint64, number: int) -> float:
    """Box and Muller's standard normal, from the uniforms `number` and `number + 1`."""
    angle, c = math.pi * (uniform(rng, number + 1) - 0.5), _SINE
    s = angle * angle
    sine = angle * (((((((c[0] * s + c[1]) * s + c[2]) * s + c[3]) * s + c[4]) * s + c[5]) * s + c[6]) * s + c[7])
    return math.sqrt(2 * exponential(rng, number)) * sine


@inlined
def _try_gamma(shape: float, rng: np.uint64) -> float:
    """One attempt of Marsaglia and Tsang (2000) at a gamma, which gives −1 if it is rejected."""
    d = (shape + 1 if shape < 1 else shape) - 1 / 3
    x = normal(rng, 0)
    root = 1 + x / math.sqrt(9 * d)
    cube = root * root * root
    accepted = (root > 0) & (log(uniform(rng, 2)) < x * x / 2 + d * (1 - cube + log(abs(cube))))
    return d * cube if accepted else -1.0


@kernel
def uniforms(words: np.ndarray, number: int) -> np.ndarray:
    """A uniform for each word, from its substream `number`."""
    values = np.empty(len(words))
    for i in range(len(words)):
        values[i] = uniform(substream(words[i], number), 0)
    return values


@kernel
def gammas(shapes: np.ndarray, words: np.ndarray, number: int) -> np.ndarray:
    """A Gamma(shape, 1) for each word, from its substream `number`."""
    values, small = np.empty(len(shapes)), 0
    for i in range(len(shapes)):
        values[i] = _try_gamma(shapes[i], substream(words[i], number))
        small += shapes[i] < 1
    for i in range(len(shapes)):
        attempt = 4
        while values[i] < 0 and shapes[i] > 0:
            values[i] = _try_gamma(shapes[i], substream(substream(words[i], number), attempt))
            attempt += 1
    for i in range(len(shapes) if small else 0):
        lowered = exp(-exponential(substream(words[i], number), 3) / shapes[i])
        values[i] *= lowered if shapes[i] < 1 else 1.0
    return values
