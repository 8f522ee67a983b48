"""The mixture of trial and repeat unit sales, from section 3 of Mahmood (2025)."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from scipy.linalg import toeplitz

from bayesclv.backend import arrays
from bayesclv.backend.arrays import Array, exp, log, where
from bayesclv.distributions import baskets
from bayesclv.distributions.base import FormulaDistribution, Formulas
from bayesclv.distributions.baskets import Basket
from bayesclv.distributions.rng import ArrayRNG

_YEAR = 52  # weeks
_UNDERFLOW = 1e-300  # keeps the log of an empty cell finite where its chance is 0


def in_market(gamma: Array, delta: Array, age: Array) -> Array:
    """The chance of being a possible repeat buyer `age` weeks after trial: γ · age^δ, capped at 1."""
    return exp(arrays.minimum(log(gamma) + delta * log(age), 0.0))


def log_staying(age: Array) -> Array:
    """The log of the share of triers who have not left for good, at an `attrition` of 1. It is 0 at the age of 1."""
    return -arrays.log1p((age - 1) / _YEAR)


class TrialCohorts:
    """The mixture's known weights.

    Args:
        triers: The new customers of each week.
        data: Makes a model's input from a name and an array. By default the arrays stay as they are.

    Attributes:
        ages: 1, 2, 3, ... weeks since trial.
        by_age: The customers of each age in each week, over (age, week).
        earlier: The customers who tried before each week.
    """

    def __init__(self, triers: np.ndarray, data: Callable[[str, np.ndarray], Array] = lambda _, values: values) -> None:
        triers = np.asarray(triers, np.float64)
        self.triers = data("triers", triers)
        self.earlier = data("earlier_triers", np.cumsum(triers) - triers)
        self.ages = data("ages", np.arange(1.0, len(triers) + 1))
        self.by_age = data("triers_by_age", toeplitz(np.zeros(len(triers)), np.r_[0, triers[:-1]]))


@dataclass(frozen=True)
class UnitSales:
    """The whole model, at scalar tensors or at arrays over (draw, 1). The trial submodel alone has no `repeat`.

    Three fields go beyond the paper. `shocks` multiply each week's chance of being in the market, over (..., week), and
    `bend` · log(age) is added to the power `delta`. With `attrition` triers leave for good, after lifetimes like
    those of the Pareto/NBD.
    """

    trial: Basket
    repeat: Basket | None = None
    gamma: Array = None
    delta: Array = None
    shocks: Array = None
    bend: Array = None
    attrition: Array = None

    def possible_buyers(self, cohorts: TrialCohorts) -> Array:
        """The expected number of earlier triers who are in the market in each week."""
        power = self.delta if self.bend is None else self.delta + self.bend * log(cohorts.ages)
        staying = 1.0 if self.attrition is None else exp(self.attrition * log_staying(cohorts.ages))
        usual = arrays.dot(in_market(self.gamma * staying, power, cohorts.ages), cohorts.by_age)
        return usual if self.shocks is None else arrays.minimum(usual * self.shocks, cohorts.earlier)

    def expected_counts(self, cohorts: TrialCohorts, units: Array) -> Array:
        """The customers in each bin of `units`, over (..., week, bin): P(X_w = x) times the triers so far."""
        counts = cohorts.triers[:, None] * self.trial.binned(units)[..., None, :]
        if self.repeat is None:
            return counts
        possible = self.possible_buyers(cohorts)
        absent = arrays.maximum(cohorts.earlier - possible, 0.0)
        return counts + possible[..., None] * self.repeat.binned(units)[..., None, :] + absent[..., None] * (units < 1)

    def log_likelihood(self, cohorts: TrialCohorts, units: Array, counts: Array) -> Array:
        """Each week's multinomial log-likelihood, without its constant."""
        customers = cohorts.earlier + cohorts.triers
        cells = counts * log(self.expected_counts(cohorts, units) + _UNDERFLOW)
        return cells.sum(axis=-1) - customers * log(arrays.maximum(customers, 1.0))

    def draw_possible_buyers(self, rng: np.random.Generator, cohorts: TrialCohorts) -> np.ndarray:
        """Over (draw, week). As in the mixture, each earlier trier is of a cohort drawn by its weight."""
        share = np.minimum(self.possible_buyers(cohorts) / np.maximum(cohorts.earlier, 1), 1)
        return rng.binomial(cohorts.earlier.astype(np.int64)[:, None], share.T).T

    def draw_counts(self, rng: np.random.Generator, cohorts: TrialCohorts, units: np.ndarray) -> np.ndarray:
        """Tables over (draw, week, bin), in which every one of a week's triers buys."""
        counts = deal(rng, cohorts.triers, self.trial.binned(units)[:, None])
        if self.repeat is not None:
            possible = self.draw_possible_buyers(rng, cohorts)
            counts += deal(rng, possible, self.repeat.binned(units)[:, None])
            counts[..., 0] += cohorts.earlier.astype(np.int64) - possible
        return counts


def deal(rng: np.random.Generator, customers: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Deal customers into the bins along the last axis, in proportion to `weights`."""
    shares = weights / np.maximum(weights.sum(axis=-1, keepdims=True), _UNDERFLOW)
    return rng.multinomial(np.round(customers).astype(np.int64), shares)


@dataclass(frozen=True)
class ZeroInflated(Formulas):
    """One customer's repeat units in a week. The fields are those of the `basket`, then `gamma` and `delta`."""

    basket: ClassVar[type[Basket]]

    def _parts(self, age: Array) -> tuple[Basket, Array]:
        first, second, gamma, delta = vars(self).values()
        return self.basket(first, second), in_market(gamma, delta, age)  # type: ignore[call-arg]

    def logp(self, value: Array, age: Array) -> Array:
        basket, chance = self._parts(age)
        nothing = arrays.log1p(chance * arrays.expm1(basket.log_chance(0 * age)))
        return where(arrays.equal(value, 0), nothing, log(chance) + basket.logp(value))

    def draw(self, rng: ArrayRNG, age: Array) -> Array:
        basket, chance = self._parts(age)
        return where(rng.uniform() < chance, basket.draw(rng), 0)

    def possible_value(self, age: Array) -> Array:
        return np.float64(0)

    def requirements(self, *conditions: Array) -> dict[str, Array]:
        positive = {wording: holds for wording, holds in super().requirements().items() if wording != "delta > 0"}
        return positive | {"age > 0": conditions[0] > 0}


@dataclass(frozen=True)
class ZeroInflatedBetaGeometric(ZeroInflated):
    alpha: Array
    beta: Array
    gamma: Array
    delta: Array

    basket = baskets.BetaGeometricBasket


@dataclass(frozen=True)
class ZeroInflatedNBD(ZeroInflated):
    r: Array
    alpha: Array
    gamma: Array
    delta: Array

    basket = baskets.NBDBasket


class TrialUnits(FormulaDistribution):
    """`TrialUnits(name, alpha, beta)`: the 1, 2, 3, ... units of a first week, from the shifted beta-geometric."""

    formulas = baskets.ShiftedBetaGeometricBasket


class TrialUnitsShiftedNBD(FormulaDistribution):
    """`TrialUnitsShiftedNBD(name, r, alpha)`: one unit, plus an NBD number with mean r / alpha."""

    formulas = baskets.ShiftedNBDBasket


class TrialUnitsTruncatedNBD(FormulaDistribution):
    """`TrialUnitsTruncatedNBD(name, r, alpha)`: an NBD number of units, given that it is above 0."""

    formulas = baskets.TruncatedNBDBasket


class RepeatUnits(FormulaDistribution):
    """`RepeatUnits(name, alpha, beta, gamma, delta, age)`: the units of the week that is `age` weeks after trial.

    This is the time-dependent, zero-inflated beta-geometric. With chance min(gamma · age^delta, 1) the customer is in
    the market and buys a beta-geometric number of units, which may be 0.
    """

    formulas = ZeroInflatedBetaGeometric


class RepeatUnitsNBD(FormulaDistribution):
    """`RepeatUnitsNBD(name, r, alpha, gamma, delta, age)`: as `RepeatUnits`, with an NBD for those in the market."""

    formulas = ZeroInflatedNBD
