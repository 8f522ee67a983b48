"""The ladder of paces, on which customers lapse and return."""

import math
from dataclasses import dataclass

import numpy as np

from bayesclv.backend.arrays import Array, exp, log, sigmoid
from bayesclv.distributions.base import Formulas
from bayesclv.distributions.simulator import simulator
from bayesclv.special.ladder.rungs import KINDS, NEVER, PACES, RUNGS, SHAPES, WIDTHS, YEARLY
from bayesclv.special.random import exponential, uniform

CHANCES = (
    "dropout",
    "lapse",
    "daily_return",
    "steady_share",
    "yearly_share",
    "yearly_dropout",
    "yearly_lapse",
    "nonbuyer_share",
)
SLOPES = "dropout_slope", "lapse_slope"  # and every other parameter is positive

_KIND = np.arange(KINDS)
_RANDOM, _STEADY = 1.0 * (_KIND < RUNGS), 1.0 * (SHAPES == 2)
_ON_RUNGS, _YEARLY, _NEVER = _RANDOM + _STEADY, 1.0 * (_KIND == YEARLY), 1.0 * (_KIND == NEVER)
_LOG_PACES = np.log(np.where(_ON_RUNGS, PACES, 1.0))
_SLOWNESS = -(_LOG_PACES + math.log(90)) * _ON_RUNGS  # the log of a rung's mean gap over 90 days
_QUICKNESS = np.maximum(1 + _LOG_PACES / math.log(7), 0) * _ON_RUNGS  # from 1 for a daily pace to 0 for a weekly one
_FICKLENESS = np.array([[1.0], [-1.0]])  # its power in the odds of each half
_LEAST = 1e-9  # every chance stays this far from 0 and 1, so that no history is impossible
_OLD_AGE = 0.01  # an old customer who never leaves counts as 100 purchases old


@simulator(6)
def step(
    parameters: tuple[float, ...], purchases: float, time: float, state: float, rng: np.uint64
) -> tuple[float, float, bool]:
    """One phase of a gap. `state` is the number of phases left, and a lapse starts with 0."""
    rate, return_rate, shape, dropout, lapse, left_at_first = parameters
    level, renews = uniform(rng, 1), (time > 0) & (state == 0)
    afresh = 0.0 if level < dropout + (1 - dropout) * lapse else shape
    left = afresh if renews else (state if time > 0 else left_at_first)
    following = time + exponential(rng, 0) / (rate if left > 0 else return_rate)
    return math.inf if renews & (level < dropout) else following, max(left - 1, 0.0), left <= 1


@dataclass(frozen=True)
class Ladder(Formulas):
    """Each customer is of one kind for life. After every purchase they leave, lapse, or wait one of their usual gaps.

    The methods answer with a further last axis, over the kinds of `special.ladder.rungs`. Where a kind's fickle and
    loyal halves differ, an axis over them comes before it.

    Attributes:
        pace: The median number of purchases a day among random buyers, between lapses.
        pace_sd: The standard deviation of its log.
        dropout: The chance of leaving after a purchase, on the rung whose mean gap is 90 days.
        dropout_slope: The rise in its logit with the log of the mean gap.
        fickleness: The fickle half's odds of leaving are this many times those, and the loyal half's as much smaller.
        lapse: The chance there that a customer who stays lapses, which lasts a year on average.
        lapse_slope: The rise in its logit with the log of the mean gap.
        daily_return: The share of a daily buyer's lapses that ever end. It rises to 1 at a mean gap of a week.
        steady_share: Of those on the rungs, the share whose gaps are Erlang-2 and not exponential.
        steady_pace: Their median pace over that of random buyers.
        steady_dropout: Their odds of leaving over those of random buyers at the same pace.
        steady_lapse: The same of a lapse.
        yearly_share: Of all buyers, the share whose usual gap is close to a year.
        yearly_dropout: Their chance of leaving after a purchase.
        yearly_lapse: Their chance of a lapse.
        nonbuyer_share: The share who never buy again.
    """

    pace: Array
    pace_sd: Array
    dropout: Array
    dropout_slope: Array
    fickleness: Array
    lapse: Array
    lapse_slope: Array
    daily_return: Array
    steady_share: Array
    steady_pace: Array
    steady_dropout: Array
    steady_lapse: Array
    yearly_share: Array
    yearly_dropout: Array
    yearly_lapse: Array
    nonbuyer_share: Array

    def shares(self) -> Array:
        """Of each kind among new customers."""
        centre = _each(log(self.pace)) + _each(log(self.steady_pace)) * _STEADY
        density = WIDTHS * (exp(-0.5 * ((_LOG_PACES - centre) / _each(self.pace_sd)) ** 2) + 1e-100)
        random, steady = (density * style / _each((density * style).sum(axis=-1)) for style in (_RANDOM, _STEADY))
        on_rungs = random + _each(self.steady_share) * (steady - random)
        buyers = on_rungs * _each(1 - self.yearly_share) + _each(self.yearly_share) * _YEARLY
        return buyers * _each(1 - self.nonbuyer_share) + _each(self.nonbuyer_share) * _NEVER

    def dropouts(self) -> Array:
        """Over (..., half, kind)."""
        logits = _logits(self.dropout, self.dropout_slope, self.steady_dropout, self.yearly_dropout)
        chances = sigmoid(_both(logits) + _both(_each(log(self.fickleness))) * _FICKLENESS)
        chances = chances + (1 - chances) * _both(self._lapses()[1])
        return _LEAST + (1 - 2 * _LEAST) * (chances * (1 - _NEVER) + _NEVER)

    def lapses(self) -> Array:
        ending, endless = self._lapses()
        return _LEAST + (1 - 2 * _LEAST) * ending / (1 - endless + _LEAST**2) * (1 - _NEVER)

    def _lapses(self) -> tuple[Array, Array]:
        """The chances of a lapse that ends and of one that does not, which counts as leaving."""
        chances = sigmoid(_logits(self.lapse, self.lapse_slope, self.steady_lapse, self.yearly_lapse))
        ending = chances * exp(_each(log(self.daily_return + 1e-100)) * _QUICKNESS)
        return ending, chances - ending

    def shares_in_log(self, old_customers: Array, outlasting: Array, lapse_outlasting: Array) -> Array:
        """Over (..., half, kind), among those first seen some time into a log, of whom some bought before it began.

        In a shop of steady size, each new customer brings (1 - dropout) / dropout repeat purchases. One of them is a
        customer's first in the log if the gap before it outlasts the log so far. The last two arguments are the chances
        of that for a usual gap and a lapse, and `old_customers` scales the whole, with 1 for such a shop.
        """
        dropouts, unseen = self.dropouts(), outlasting + self.lapses() * (lapse_outlasting - outlasting)
        weights = _both(self.shares()) * (
            1 + _both(_each(old_customers) * unseen) * (1 - dropouts) / (dropouts + _OLD_AGE)
        )
        return weights / _both(_each(weights.sum(axis=(-2, -1))))


def _each(value: Array) -> Array:
    return value[..., None]


def _both(by_kind: Array) -> Array:
    return by_kind[..., None, :]


def _logits(chance: Array, slope: Array, steady: Array, yearly: Array) -> Array:
    on_rungs = _each(_logit(chance)) + _each(slope) * _SLOWNESS + _each(log(steady)) * _STEADY
    return on_rungs * _ON_RUNGS + _each(_logit(yearly)) * _YEARLY


def _logit(chance: Array) -> Array:
    return log((chance + 1e-100) / (1 - chance + 1e-100))
