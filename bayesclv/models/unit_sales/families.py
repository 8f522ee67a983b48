"""The distributions that `TrialRepeat` offers for each part, with their parameters' names and priors."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields

import numpy as np
import pytensor.tensor as pt
from pymc.logprob.transforms import Transform

from bayesclv.backend.arrays import Array
from bayesclv.distributions import baskets
from bayesclv.distributions.baskets import Basket
from bayesclv.distributions.trial_repeat import UnitSales
from bayesclv.effects.traits import POSITIVE, GammaRate, Pair, Trait
from bayesclv.inference.draws import Draws
from bayesclv.inference.graph import Graph
from bayesclv.inference.priors import Prior
from bayesclv.models.unit_sales.shocks import shocks_through

FAMILIES: dict[str, dict[str, type[Basket]]] = {
    "trial": {
        "beta_geometric": baskets.ShiftedBetaGeometricBasket,
        "shifted_nbd": baskets.ShiftedNBDBasket,
        "truncated_nbd": baskets.TruncatedNBDBasket,
    },
    "repeat": {"beta_geometric": baskets.BetaGeometricBasket, "nbd": baskets.NBDBasket},
}


class Reciprocal(Transform):
    """Coordinates for x > 0 that are nearly linear in 1 / x from about 1 to 20, and logarithmic beyond.

    Counts pin down a weighted sum of the two parts' 1 / alpha. In logs that ridge is bent, and NUTS mixes poorly.
    """

    name = "reciprocal"
    ndim_supp = 0

    def forward(self, value: Array, *inputs: Array) -> Array:
        return pt.log(pt.expm1(20 * pt.log1p(1 / value))) / 4 - 1

    def backward(self, value: Array, *inputs: Array) -> Array:
        return 1 / pt.expm1(pt.softplus(4 * (value + 1)) / 20)

    def log_jac_det(self, value: Array, *inputs: Array) -> Array:
        x = self.backward(value)
        return pt.log(x) + pt.log1p(x) - pt.softplus(-4 * (value + 1)) + np.log(4 / 20)


class StoppingChance(Trait):
    """A chance to stop buying that is Beta(alpha, beta), sampled as alpha − 1 and the `odds` beta / alpha of going on.

    The prior density of alpha − 1 vanishes at 0, so the posterior mean of beta / (alpha − 1) is finite.
    """

    @property
    def level(self) -> str:
        return f"{self.name}_odds"

    def declare(self, graph: Graph, scale: Array) -> Pair:
        excess = f"{self.first}_minus_one"
        if self.first in graph.given:
            raise ValueError(f"Give the prior of {self.first} as that of {excess!r}: the mean is finite only above 1.")
        alpha = graph.model["least_alpha"] + graph.sample(excess, Prior("LogNormal", mu=1.5, sigma=1), Reciprocal())
        if graph.has_prior(self.second):
            return alpha, graph.sample(self.second, POSITIVE)
        return alpha, alpha * graph.sample(self.level, Prior("LogNormal", mu=0, sigma=1.5))


@dataclass(frozen=True)
class Families:
    """A choice of distribution for each part. The trial submodel alone has None for `repeat`."""

    trial: str
    repeat: str | None

    @property
    def traits(self) -> list[Trait]:
        return [self._trait(part) for part in self._baskets]

    @property
    def parameters(self) -> tuple[str, ...]:
        pairs = (name for trait in self.traits for name in (trait.first, trait.second))
        return (*pairs, *(("gamma", "delta") if self.repeat else ()))

    def at(self, values: Mapping[str, Array]) -> UnitSales:
        """The model at these values of its parameters."""
        parts = {
            trait.name: self._baskets[trait.name](*(values[name] for name in (trait.first, trait.second)))
            for trait in self.traits
        }
        return UnitSales(
            parts["trial"], parts.get("repeat"), *map(values.get, ("gamma", "delta", "shocks", "bend", "attrition"))
        )

    def over(self, posterior: Draws, weeks: int, seed: int) -> Callable[[np.ndarray], UnitSales]:
        """From the numbers of some draws of a posterior to the model in them, for so many weeks."""
        shocks = shocks_through(posterior, weeks, seed)
        names = [name for name in (*self.parameters, "bend", "attrition") if name in posterior]
        return lambda draws: self.at(
            {name: posterior.at(name, draws) for name in names} | {"shocks": shocks[draws % len(shocks)]}
        )

    @property
    def _baskets(self) -> dict[str, type[Basket]]:
        return {part: FAMILIES[part][family] for part, family in vars(self).items() if family}

    def _trait(self, part: str) -> Trait:
        kind = StoppingChance if getattr(self, part) == "beta_geometric" else GammaRate
        return kind(part, *(f"{field.name}_{part}" for field in fields(self._baskets[part])))
