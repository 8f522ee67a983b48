"""A spend fit's formulas for one chunk of customers."""

from typing import TYPE_CHECKING, Protocol

import numpy as np

from bayesclv.data.rows import Columns
from bayesclv.distributions.gamma_gamma import RepeatSpend, SpendProcess
from bayesclv.distributions.rng import ArrayRNG
from bayesclv.effects.structure import Parameters, Structure
from bayesclv.effects.traits import Trait
from bayesclv.forecast.events import Events
from bayesclv.forecast.streams import Streams
from bayesclv.models.spend.free_orders import FIRST, REPEAT, WEIGHT
from bayesclv.models.spend.pace import ELASTICITY, next_step
from bayesclv.special.random import gammas, uniforms

if TYPE_CHECKING:
    from bayesclv.models.spend.fit import SpendFit

_NU, _AMOUNT, _FREE = 2, 100, 101  # substreams of a customer and of a purchase, apart from those that simulators use


class Amounts(Protocol):
    def __call__(self, events: Events, *, first: bool) -> np.ndarray: ...


def spend_process(parameters: Parameters) -> SpendProcess:
    return SpendProcess(**parameters) if "p_first" in parameters else RepeatSpend(**parameters).process


def deflated(columns: Columns) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The number of paid repeats, their mean and the first amount, in the log's usual prices."""
    mean, first = columns["mean"] / columns.get("repeat_price", 1), columns["first"] / columns.get("first_price", 1)
    return columns["paid"], mean, first


class SpendScorer:
    """Every method takes the numbers of some draws. Forecast amounts are in the log's usual prices, before refunds."""

    def __init__(self, fit: "SpendFit", seed: int, columns: Columns) -> None:
        self._posterior, self._metadata, self._columns = fit.draws, fit.metadata, columns
        self._amounts, self._traits = deflated(columns), {}
        for trait in [*fit.model.traits, *fit.free_traits]:
            structure = Structure([trait], fit.effects)
            profiles = structure.profiles(columns)
            self._traits[trait.name] = profiles.picker(slice(None)), structure.evaluator(fit.draws, profiles, seed)
        self._spend = fit.model.traits[0]

    def process(self, draws: np.ndarray) -> SpendProcess:
        shared = {
            name: self._posterior.at(name, draws) for name in ("p", "p_first", "first_ratio") if name in self._posterior
        }
        return spend_process(shared | self._parameters(self._spend, draws))

    def log_likelihood(self, draws: np.ndarray) -> np.ndarray:
        """Of the paid amounts as they were charged."""
        (n, _, first), columns = self._amounts, self._columns
        rescaling = (n > 0) * np.log(columns.get("repeat_price", 1)) + (first > 0) * np.log(
            columns.get("first_price", 1)
        )
        return self.process(draws).log_likelihood(*self._amounts) - rescaling

    def expected(self, draws: np.ndarray) -> np.ndarray:
        """The mean amount of a paid repeat purchase."""
        worth = self._own_mean(self.process(draws))
        worth *= self._for_buying_again(draws)
        return worth

    def per_repeat(self, draws: np.ndarray) -> np.ndarray:
        """The mean amount of a repeat purchase, free ones included."""
        worth = self.expected(draws)
        worth *= self._paid_repeat(draws)
        return worth

    def per_first(self, draws: np.ndarray) -> np.ndarray:
        """The mean amount of a new customer's first purchase, free ones included."""
        process = self.process(draws)
        return self._own_mean(process) * process.first_ratio * self._paid_first(draws)

    def amounts(self, draws: np.ndarray, *, free: bool = True) -> Amounts:
        """A function that gives events their amounts, of which some may be `free`. A customer has one ν in all."""
        process = self.process(draws)
        shape, rate = process.updated(*self._amounts)
        of_repeats = process.p, rate * self._for_buying_again(draws), self._paid_repeat(draws)

        def amounts(events: Events, *, first: bool) -> np.ndarray:
            own, scale, paid = (
                (process.p_first, rate / process.first_weight, self._paid_first(draws)) if first else of_repeats
            )
            values = gammas(events.of(own), events.word, _AMOUNT)
            values *= events.of(scale)
            values /= gammas(events.of(shape), events.customer, _NU)
            if free and np.any(paid < 1):
                levels = uniforms(events.word, _FREE)
                values *= levels < (events.of(paid) if isinstance(paid, np.ndarray) else paid)
            return values

        return amounts

    def least_shape(self) -> np.ndarray:
        """The shape of each customer's ν in the first draw. Their mean spend is finite only if it is above 1."""
        return self.process(np.zeros(1, int)).updated(*self._amounts)[0][0]

    def replicates(self, draws: np.ndarray, streams: Streams) -> np.ndarray:
        """The mean repeat amount of new customers with as many repeats as these, at the same prices."""
        process, n = self.process(draws), self._amounts[0]

        def means(generator: np.random.Generator, rows: np.ndarray) -> np.ndarray:
            return process.of(rows).draw(ArrayRNG(generator, (len(draws), len(rows))), n[rows])[..., 0]

        return streams.each(draws, means) * self._columns.get("repeat_price", 1)

    def _parameters(self, trait: Trait, draws: np.ndarray) -> Parameters:
        pick, parameters = self._traits[trait.name]
        return pick(parameters(draws))

    def _own_mean(self, process: SpendProcess) -> np.ndarray:
        shape, rate = process.updated(*self._amounts)
        shape -= 1
        rate *= process.p
        return np.divide(rate, shape, out=rate)

    def _for_buying_again(self, draws: np.ndarray) -> np.ndarray | float:
        if ELASTICITY not in self._posterior:
            return 1.0
        counts, position = np.unique(self._columns["repeats"], return_inverse=True)
        return np.exp(self._posterior.at(ELASTICITY, draws) * next_step(counts)).take(position, axis=1)

    def _paid_first(self, draws: np.ndarray) -> np.ndarray | float:
        if FIRST.name not in self._traits:
            return self._metadata.paid_first_share
        return self._parameters(FIRST, draws)[FIRST.second]

    def _paid_repeat(self, draws: np.ndarray) -> np.ndarray | float:
        if REPEAT.name not in self._traits:
            return self._metadata.paid_share
        own, columns = self._parameters(REPEAT, draws), self._columns
        paid = own[REPEAT.second] + columns["paid"]
        orders = paid + own[REPEAT.first] + columns["free_repeats"]
        was_free = np.where(columns["free_first"] < 0, 1 - self._paid_first(draws), columns["free_first"])
        return paid * ((1 - was_free) / orders + was_free / (orders + self._posterior.at(WEIGHT, draws)))
