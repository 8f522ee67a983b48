"""What the purchase models share, given the terms that each supplies.

A history is (x, t_x, T): the repeat purchases, the time of the last, and the length of observation. Its likelihood is
common(x) · [last(x, t_x) + now(x, T)], so a large table needs each term only on its few distinct pairs.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from bayesclv.backend import arrays
from bayesclv.backend.arrays import Array
from bayesclv.backend.elementary import expm1
from bayesclv.backend.kernels import inlined
from bayesclv.distributions.base import Formulas
from bayesclv.distributions.rng import ArrayRNG
from bayesclv.distributions.simulator import Simulator
from bayesclv.special.future import Future
from bayesclv.special.random import exponential
from bayesclv.special.rising import log_rising


@dataclass(frozen=True)
class PurchaseProcess(Formulas):
    """Repeat buying with unobserved dropout. The fields are the parameters of its traits, by the names they give them.

    Attributes:
        simulator: The story of a customer who is alive at time 0. Every simulation of the process comes from it.
        discrete: Whether time is a count of opportunities.
        cost_follows_time: Whether the likelihood's loops lengthen with the time, rather than with the frequency.
            Histories that cost alike are put side by side.
        remembers_recency: Whether a living customer's future depends on the time since their last purchase. The process
            then has a field `silent` for that time, which is set wherever T is given.
    """

    simulator: ClassVar[Simulator]
    discrete: ClassVar[bool] = False
    cost_follows_time: ClassVar[bool] = False
    remembers_recency: ClassVar[bool] = False

    # The likelihood, for arrays or tensors

    def log_common(self, x: Array) -> Array:
        raise NotImplementedError

    def log_last(self, x: Array, t_x: Array, T: Array) -> Array:
        """Only a model of discrete opportunities may use T."""
        raise NotImplementedError

    def log_now(self, x: Array, T: Array) -> Array:
        return self.log_alive(x, T)

    def log_alive(self, x: Array, T: Array) -> Array:
        """The part of last + now that belongs to customers who are still alive."""
        raise NotImplementedError

    @classmethod
    def is_plain_without_repeats(cls) -> bool:
        """Whether `log_common` and `log_last` at x = 0 are the same for everyone, so that each is needed only once."""
        return False

    def log_likelihood(self, x: Array, t_x: Array, T: Array) -> Array:
        return self.log_common(x) + arrays.logaddexp(self.log_last(x, t_x, T), self.log_now(x, T))

    def is_possible(self, x: Array, t_x: Array, T: Array) -> Array:
        return (x >= 0) & arrays.equal(x, arrays.floor(x)) & (t_x >= 0) & (t_x <= T) & ((x > 0) | (t_x <= 0))

    def logp(self, value: Array, T: Array) -> Array:
        possible = self.is_possible(value[..., 0], value[..., 1], T)
        x, t_x = arrays.where(possible, value[..., 0], 0.0), arrays.where(possible, value[..., 1], 0.0)
        return arrays.where(possible, self.log_likelihood(x, t_x, T), -np.inf)

    def possible_value(self, T: Array) -> Array:
        return np.zeros(2)

    def requirements(self, *conditions: Array) -> dict[str, Array]:
        return super().requirements() | {"T >= 0": conditions[0] >= 0}

    def newcomer(self) -> tuple[Array, "PurchaseProcess"]:
        """The probability that a customer stays beyond their first purchase, and the process of one who does."""
        zero = np.zeros(())
        return arrays.exp(self.log_common(zero) + self.log_alive(zero, zero)), self.survivor(zero, zero)

    def draw(self, rng: ArrayRNG, T: Array) -> Array:
        return arrays.stack(*self.draw_history(rng, T))

    def draw_history(self, rng: ArrayRNG, T: Array) -> Iterator[Array]:
        """The frequency of a new customer, and then the recency."""
        staying, survivor = self.newcomer()
        T, level = arrays.where(rng.uniform() < staying, T, -1.0), rng.uniform()
        for recency in (False, True):
            yield self.simulator.history(list(vars(survivor).values()), T, level, recency=recency)

    # What a history says of its customer

    def survivor(self, x: Array, T: Array) -> "PurchaseProcess":
        """The process, from T on, of a customer known to be alive."""
        raise NotImplementedError

    def departed(self, x: Array, t_x: Array, T: Array, level: Array) -> "PurchaseProcess":
        """The mixing distributions of a customer who left at the time that they outlived with probability `level`.

        To have been alive at t is as likely as a history whose last purchase was at t.
        """
        raise NotImplementedError

    def stayed(self, x: Array, T: Array, rng: ArrayRNG) -> "PurchaseProcess":
        """The mixing distributions of a customer who is alive at T. Of a mixture of them, it is one part at random."""
        return self.survivor(x, T)

    # The future of a customer who is alive at time 0, for arrays

    def expected(self, t: Array) -> np.ndarray:
        """The mean number of purchases by t, which may be infinite."""
        raise NotImplementedError

    def surviving(self, t: Array) -> np.ndarray:
        """The chance of still being alive at t."""
        raise ValueError(
            f"{type(self).__name__} has no formula for life at a later date. Give it a `surviving` method."
        )

    def time_scale(self) -> Array:
        """The shortest time over which `expected` bends."""
        raise NotImplementedError

    def probability(self, n: int, t: Array) -> np.ndarray:
        """The chance of exactly n purchases by t."""
        raise NotImplementedError

    def discounted(self, future: Future, draws: np.ndarray) -> np.ndarray:
        """The mean number of purchases by the horizon, each discounted from when it happens, over (draw, entry)."""
        if not future.rate or not future.horizon:
            return self.expected(future.span(draws))
        flat = type(self)(*(values.ravel() for values in np.broadcast_arrays(*vars(self).values())))
        scale = flat.time_scale().reshape(len(draws), -1)
        return future.present_value(draws, lambda some, times: flat.of(some).expected(times), scale)


@inlined
def next_arrival(r: float, alpha: float, arrivals: float, time: float, rng: np.uint64) -> float:
    """The next event of a Poisson process whose rate is Gamma(r, alpha), given its `arrivals` by `time`.

    It is for simulators, and uses the first uniform of `rng`.
    """
    return time + (alpha + time) * expm1(exponential(rng, 0) / (r + arrivals))


def log_negative_binomial(n: Array, r: Array) -> Callable[[Array], Array]:
    """As a function of the time, the log chance of n events of a Poisson process whose rate is Gamma(r, 1)."""
    constant = log_rising(r, n) - arrays.gammaln(n + 1)
    return lambda time: constant + n * arrays.log(arrays.where(n > 0, time, 1.0)) - (r + n) * arrays.log1p(time)


def log_last_with_nonbuyers(log_last: Array, log_common_at_zero: Array, x: Array, share: Array) -> Array:
    """The `last` term when a `share` of customers never buy again; `common` is then multiplied by 1 − share."""
    nonbuyers = arrays.log(share) - arrays.log1p(-share) - log_common_at_zero
    return arrays.where(x > 0, log_last, arrays.logaddexp(log_last, nonbuyers))
