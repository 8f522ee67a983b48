"""The BG/CNBD-k and MBG/CNBD-k of Reutterer, Platzer and Schröder (2021), whose gaps between purchases are Erlang-k."""

import math
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np
from scipy.special import betainc

from bayesclv.backend import arrays
from bayesclv.backend.arrays import Array, gammaln, log
from bayesclv.distributions.base import FormulaDistribution, Formulas
from bayesclv.distributions.beta_geo_nbd import BetaGeoNBDProcess, ModifiedBetaGeoNBDProcess
from bayesclv.distributions.purchases import log_negative_binomial, next_arrival
from bayesclv.distributions.rng import ArrayRNG
from bayesclv.distributions.simulator import simulator
from bayesclv.special.random import uniform
from bayesclv.special.regular_counts import log_first_terms, mean_regular_count
from bayesclv.special.rising import log_beta_survival, log_rising


@simulator(6)
def _step(
    parameters: tuple[float, ...], purchases: float, time: float, state: float, rng: np.uint64
) -> tuple[float, float, bool]:
    """The `state` counts events since the last purchase before time 0. The first step draws those already past."""
    r, alpha, a, b, k, silent = parameters
    if state == 0 and silent > 0:
        term = total = 1.0
        for phase in range(1, int(k)):
            term *= (r + phase - 1) * silent / (alpha * phase)
            total += term
            state = phase if uniform(rng, 1 + phase) * total < term else state
    left = (purchases > 0) & (state == k * purchases) & (uniform(rng, 1) * (a + b + purchases - 1) < a)
    following = next_arrival(r, alpha, state, time, rng)
    return math.inf if left else following, state + 1, state + 1 == k * (purchases + 1)


@dataclass(frozen=True)
class BetaGeoCNBDProcess(BetaGeoNBDProcess):
    """The BG/NBD, where only every kth event at the rate λ is a purchase. So customers buy at the rate λ / k.

    A living customer has been `silent` for some time since their last purchase, in which 0 to k − 1 events have
    happened: their *phase*. The terms of the likelihood leave out the gaps' factor, which no other parameter changes.
    """

    k: Array
    silent: Array = 0.0

    simulator = _step
    remembers_recency = True
    irregular: ClassVar[type[BetaGeoNBDProcess]] = BetaGeoNBDProcess

    def _irregular(self, x: Array) -> BetaGeoNBDProcess:
        """The BG/NBD in which x purchases say as much of λ as the k · x events do here."""
        return self.irregular(self.r + (self.k - 1) * x, self.alpha, self.a, self.b)

    def log_common(self, x: Array) -> Array:
        extra = (self.k - 1) * x
        return log_rising(self.r, extra) - extra * log(self.alpha) + self._irregular(x).log_common(x)

    def log_last(self, x: Array, t_x: Array, T: Array) -> Array:
        return self._irregular(x).log_last(x, t_x, T)

    def log_alive(self, x: Array, T: Array) -> Array:
        phases = log_first_terms(self.r + self.k * x, self.silent / (self.alpha + T), self.k)
        return self._irregular(x).log_alive(x, T) + phases

    @classmethod
    def is_plain_without_repeats(cls) -> bool:
        return cls.irregular.is_plain_without_repeats()

    def log_likelihood(self, x: Array, t_x: Array, T: Array) -> Array:
        rest = BetaGeoNBDProcess.log_likelihood(replace(self, silent=T - t_x), x, t_x, T)
        return rest + log_mean_gap_factor(self.k, x, t_x)

    def newcomer(self) -> tuple[Array, "BetaGeoCNBDProcess"]:
        zero = np.zeros(())
        return self._irregular(zero).newcomer()[0], replace(self, silent=zero).survivor(zero, zero)

    def survivor(self, x: Array, T: Array) -> "BetaGeoCNBDProcess":
        return BetaGeoCNBDProcess(**vars(self._irregular(x).survivor(x, T)), k=self.k, silent=self.silent)

    def departed(self, x: Array, t_x: Array, T: Array, level: Array) -> BetaGeoNBDProcess:
        return self._irregular(x).departed(x, t_x, T, level)

    def stayed(self, x: Array, T: Array, rng: ArrayRNG) -> "BetaGeoCNBDProcess":
        survivor, level = self.survivor(x, T), rng.uniform()
        return replace(
            survivor, r=survivor.r + (level > np.cumsum(survivor._phases(level)[1][:-1], axis=0)).sum(axis=0)
        )

    def expected(self, t: Array) -> np.ndarray:
        phase, weight = self._phases(t)
        means = mean_regular_count(self.r + phase, t / self.alpha, self.a, self.b, phase, len(phase))
        return np.where(weight > 0, weight * means, 0.0).sum(axis=0)

    def probability(self, n: int, t: Array) -> np.ndarray:
        """As in the BG/NBD, from the events that n purchases take in each phase."""
        phase, weight = self._phases(t)
        r, fewest, time = self.r + phase, len(phase) * n - phase, t / self.alpha
        counts = (fewest + extra for extra in range(len(phase)))
        offered = sum((count >= 0) * np.exp(log_negative_binomial(np.maximum(count, 0), r)(time)) for count in counts)
        chance = np.exp(log_beta_survival(self.a, self.b, n)) * offered
        if n:
            left = np.exp(log_beta_survival(self.a, self.b, n - 1)) * self.a / (self.a + self.b + n - 1)
            chance = chance + left * betainc(fewest, r, time / (1 + time))
        return (weight * chance).sum(axis=0)

    def _phases(self, t: Array) -> tuple[np.ndarray, np.ndarray]:
        """The phases and their probabilities, along a new first axis before all those of the fields and of `t`."""
        phase = np.arange(np.max(self.k)).reshape(-1, *[1] * np.broadcast(t, *vars(self).values()).ndim)
        terms = np.cumprod(
            np.where(phase, (self.r + phase - 1) * self.silent / (self.alpha * phase.clip(1)), 1), axis=0
        )
        return phase, terms / terms.sum(axis=0)


@dataclass(frozen=True)
class ModifiedBetaGeoCNBDProcess(BetaGeoCNBDProcess):
    """The BG/CNBD-k with a chance to leave after the first purchase too."""

    irregular = ModifiedBetaGeoNBDProcess


def log_gap_factor(k: Array, gaps: Array, log_gaps: Array) -> Array:
    """What so many `gaps` between purchases add to the log-likelihood, given the sum of their logs."""
    return (k - 1) * log_gaps - gaps * gammaln(k)


def log_mean_gap_factor(k: Array, x: Array, t_x: Array) -> Array:
    """The same where only the time of the last purchase is known: the factor's mean over the earlier times."""
    some, length = arrays.maximum(x, 1.0), arrays.where(x > 0, t_x, 1.0)
    return arrays.where(x > 0, (k - 1) * x * log(length) + gammaln(some) - gammaln(k * some), 0.0)


@dataclass(frozen=True)
class RegularHistory(Formulas):
    """The history of a new customer, who has not been silent."""

    r: Array
    alpha: Array
    a: Array
    b: Array
    k: Array

    process: ClassVar[type[BetaGeoCNBDProcess]] = BetaGeoCNBDProcess

    def logp(self, value: Array, T: Array) -> Array:
        return self.process(*vars(self).values()).logp(value, T)

    def draw(self, rng: ArrayRNG, T: Array) -> Array:
        return self.process(*vars(self).values()).draw(rng, T)

    def possible_value(self, T: Array) -> Array:
        return np.zeros(2)

    def requirements(self, *conditions: Array) -> dict[str, Array]:
        own = {"k is whole": arrays.equal(self.k, arrays.floor(self.k)), "T >= 0": conditions[0] >= 0}
        return super().requirements() | own


@dataclass(frozen=True)
class ModifiedRegularHistory(RegularHistory):
    process = ModifiedBetaGeoCNBDProcess


class BetaGeoCNBD(FormulaDistribution):
    """`BetaGeoCNBD(name, r, alpha, a, b, k, T)`: as `BetaGeoNBD`, with Erlang-k gaps between purchases.

    `logp` is the density of the purchase times, averaged over those that the pair (frequency, recency) leaves open.
    """

    formulas = RegularHistory
    width = 2


class ModifiedBetaGeoCNBD(FormulaDistribution):
    """`ModifiedBetaGeoCNBD(name, r, alpha, a, b, k, T)`: as `BetaGeoCNBD`, but a one-time buyer can have left."""

    formulas = ModifiedRegularHistory
    width = 2
