"""The BG/NBD of Fader, Hardie and Lee (2005), and its modification by Batislam, Denizel and Filiztekin (2007)."""

import math
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np
from scipy.special import betainc

from bayesclv.backend import arrays
from bayesclv.backend.arrays import LOG_ZERO, Array, log, log1p
from bayesclv.distributions.base import FormulaDistribution
from bayesclv.distributions.purchases import PurchaseProcess, log_negative_binomial, next_arrival
from bayesclv.distributions.simulator import simulator
from bayesclv.special.capped_counts import mean_capped_count
from bayesclv.special.random import uniform
from bayesclv.special.rising import log_beta_survival, log_rising


@simulator(4)
def _step(
    parameters: tuple[float, ...], purchases: float, time: float, state: float, rng: np.uint64
) -> tuple[float, float, bool]:
    r, alpha, a, b = parameters
    left = (purchases > 0) & (uniform(rng, 1) * (a + b + purchases - 1) < a)
    following = next_arrival(r, alpha, purchases, time, rng)
    return math.inf if left else following, state, True


@dataclass(frozen=True)
class BetaGeoNBDProcess(PurchaseProcess):
    """Purchases at a rate λ ~ Gamma(r, alpha); after each repeat the customer leaves with chance p ~ Beta(a, b).

    The three terms are A1·A2, A4 and A3 of the paper's section 7, with alpha^(r+x) moved into the last two.
    """

    r: Array
    alpha: Array
    a: Array
    b: Array

    simulator = _step
    first_chances: ClassVar[int] = 0  # chances to leave that come with the first purchase

    def log_common(self, x: Array) -> Array:
        return log_rising(self.r, x) - x * log(self.alpha) + log_beta_survival(self.a, self.b, x + self.first_chances)

    def log_last(self, x: Array, t_x: Array, T: Array) -> Array:
        passed = x + (self.first_chances - 1)
        odds = log(self.a / (self.b + arrays.maximum(passed, 0)))
        absent = np.array(LOG_ZERO)  # PyTensor 3.3 tries a plain number in single precision, and warns of overflow
        return arrays.where(passed < 0, absent, odds + self.log_alive(x, t_x))

    def log_alive(self, x: Array, T: Array) -> Array:
        return -(self.r + x) * log1p(T / self.alpha)

    @classmethod
    def is_plain_without_repeats(cls) -> bool:
        return not cls.first_chances

    def survivor(self, x: Array, T: Array) -> "BetaGeoNBDProcess":
        return BetaGeoNBDProcess(self.r + x, self.alpha + T, self.a, self.b + (x + self.first_chances))

    def departed(self, x: Array, t_x: Array, T: Array, level: Array) -> "BetaGeoNBDProcess":
        passed = np.maximum(x + self.first_chances - 1, 0)
        return BetaGeoNBDProcess(self.r + x, self.alpha + t_x, self.a + 1, self.b + passed)

    def expected(self, t: Array) -> np.ndarray:
        return mean_capped_count(self.r, t / self.alpha, self.a, self.b)

    def surviving(self, t: Array) -> np.ndarray:
        """The chance of having left is the mean of p times the purchases, and weighting by p adds 1 to `a`."""
        return np.maximum(1 - self.a / (self.a + self.b) * replace(self, a=self.a + 1).expected(t), 0)

    def time_scale(self) -> Array:
        return self.alpha / np.maximum(self.r * (self.a + 1) / (self.a + self.b + 1), 1)

    def probability(self, n: int, t: Array) -> np.ndarray:
        """Either n purchases were offered and all survived, or at least n were and the nth was the last."""
        stayed = np.exp(log_beta_survival(self.a, self.b, n) + log_negative_binomial(n, self.r)(t / self.alpha))
        if n == 0:
            return stayed
        left = np.exp(log_beta_survival(self.a, self.b, n - 1)) * self.a / (self.a + self.b + n - 1)
        return stayed + left * betainc(n, self.r, t / (self.alpha + t))


@dataclass(frozen=True)
class ModifiedBetaGeoNBDProcess(BetaGeoNBDProcess):
    """The BG/NBD with a chance to leave after the first purchase too."""

    first_chances = 1


class BetaGeoNBD(FormulaDistribution):
    """`BetaGeoNBD(name, r, alpha, a, b, T)`: the pair (frequency, recency) of a customer observed for a time `T`.

    `logp` is the papers' likelihood: the density of the purchase times, which depends on them only through the pair.
    """

    formulas = BetaGeoNBDProcess
    width = 2


class ModifiedBetaGeoNBD(FormulaDistribution):
    """`ModifiedBetaGeoNBD(name, r, alpha, a, b, T)`: as `BetaGeoNBD`, but a one-time buyer can have left."""

    formulas = ModifiedBetaGeoNBDProcess
    width = 2
