"""How a hidden trait varies across customers: its two parameters, their priors, and how covariates move them.

Default priors are on ratios that have no unit, in coordinates that the data pin down separately. A prior that the
user gives for a paper's parameter is on that parameter, in the table's unit, and is never rescaled.
"""

from dataclasses import dataclass

from scipy import stats
from scipy.stats.distributions import rv_frozen

from bayesclv.backend.arrays import Array, exp, log, log1p, sigmoid
from bayesclv.distributions.rng import ArrayRNG
from bayesclv.inference.graph import Graph
from bayesclv.inference.priors import Prior

type Pair = tuple[Array, Array]

POSITIVE = Prior("LogNormal", mu=0.5, sigma=1.5)  # for a parameter whose partner has the user's prior


@dataclass(frozen=True)
class Trait:
    """A mixing distribution.

    Attributes:
        name: What varies, such as "purchase". It starts the names of the trait's priors and coefficients.
        first: The paper's name for the first parameter.
        second: The paper's name for the second.
        meaning: What its value is, for the axis of a picture. "{unit}" stands for the unit of time.
    """

    name: str
    first: str
    second: str
    meaning: str = ""

    @property
    def parameters(self) -> tuple[str, str]:
        return self.first, self.second

    @property
    def level(self) -> str:
        """The free variable that sets the trait's typical size."""
        raise NotImplementedError

    @property
    def moved(self) -> tuple[str, ...]:
        """The parameters that a shift of location changes."""
        return (self.second,)

    def declare(self, graph: Graph, scale: Array) -> Pair:
        """The two parameters. `scale` is the table's typical time or amount."""
        raise NotImplementedError

    def shifted(self, pair: Pair, location: Array, polarisation: Array = None) -> Pair:
        """The parameters with the trait's log or logit raised by `location`, and spread out by `polarisation`."""
        raise NotImplementedError

    def distribution(self, pair: Pair) -> rv_frozen:
        """The trait across customers."""
        raise NotImplementedError

    def mean(self, pair: Pair) -> Array:
        raise NotImplementedError

    def draw(self, rng: ArrayRNG, pair: Pair) -> Array:
        raise NotImplementedError


class GammaRate(Trait):
    """A rate of events that is Gamma(shape, rate). Its `intensity` is the mean number of events in the typical time."""

    @property
    def level(self) -> str:
        return f"{self.name}_intensity"

    def declare(self, graph: Graph, scale: Array) -> Pair:
        shape = graph.sample(self.first, Prior("LogNormal", mu=0, sigma=1.25))
        if graph.has_prior(self.second):
            return shape, graph.sample(self.second, POSITIVE)
        return shape, shape * scale / graph.sample(self.level, Prior("LogNormal", mu=0.75, sigma=2))

    def shifted(self, pair: Pair, location: Array, polarisation: Array = None) -> Pair:
        if polarisation is None:
            return pair[0], pair[1] * exp(-location)
        return pair[0] * exp(-polarisation), pair[1] * exp(-location - polarisation)

    def distribution(self, pair: Pair) -> rv_frozen:
        return stats.gamma(pair[0], scale=1 / pair[1])

    def mean(self, pair: Pair) -> Array:
        return pair[0] / pair[1]

    def draw(self, rng: ArrayRNG, pair: Pair) -> Array:
        return rng.gamma(*pair)


class GammaHazard(GammaRate):
    """A hazard of leaving that is Gamma(shape, rate).

    Data fix the share gone by the typical time far better than either parameter. So the coordinates are the cumulative
    `hazard` then, and the `timescale`, which is the rate parameter over the typical time.
    """

    @property
    def level(self) -> str:
        return f"{self.name}_hazard"

    def declare(self, graph: Graph, scale: Array) -> Pair:
        if graph.has_prior(self.second):
            rate = graph.sample(self.second, POSITIVE)
        else:
            rate = scale * graph.sample(f"{self.name}_timescale", Prior("LogNormal", mu=0, sigma=1.5))
        if graph.has_prior(self.first):
            return graph.sample(self.first, POSITIVE), rate
        return graph.sample(self.level, Prior("LogNormal", mu=-0.75, sigma=1.5)) / log1p(scale / rate), rate


class BetaProbability(Trait):
    """A chance that is Beta(a, b), sampled as its `mean` and its `concentration`, a + b."""

    @property
    def level(self) -> str:
        return f"{self.name}_mean"

    @property
    def moved(self) -> tuple[str, ...]:
        return self.first, self.second

    def declare(self, graph: Graph, scale: Array) -> Pair:
        if graph.has_prior(self.first, self.second):
            return graph.sample(self.first, POSITIVE), graph.sample(self.second, POSITIVE)
        mean = graph.sample(self.level, Prior("Beta", alpha=1, beta=1))
        concentration = graph.sample(f"{self.name}_concentration", Prior("LogNormal", mu=1.5, sigma=1.5))
        return mean * concentration, (1 - mean) * concentration

    def shifted(self, pair: Pair, location: Array, polarisation: Array = None) -> Pair:
        logit, concentration = log(pair[0] / pair[1]) + location, pair[0] + pair[1]
        if polarisation is not None:
            concentration = concentration * exp(-polarisation)
        return concentration * sigmoid(logit), concentration * sigmoid(-logit)

    def distribution(self, pair: Pair) -> rv_frozen:
        return stats.beta(*pair)

    def mean(self, pair: Pair) -> Array:
        return pair[0] / (pair[0] + pair[1])

    def draw(self, rng: ArrayRNG, pair: Pair) -> Array:
        return rng.beta(*pair)


class LogNormalRate(Trait):
    """A rate of events with a median and a standard deviation of its log. `scale` is the time for a typical event."""

    @property
    def level(self) -> str:
        return f"{self.name}_intensity"

    @property
    def moved(self) -> tuple[str, ...]:
        return (self.first,)

    def declare(self, graph: Graph, scale: Array) -> Pair:
        spread = graph.sample(self.second, Prior("LogNormal", mu=0.1, sigma=0.4))
        if graph.has_prior(self.first):
            return graph.sample(self.first, POSITIVE), spread
        return graph.sample(self.level, Prior("LogNormal", mu=0, sigma=1.25)) / scale, spread

    def shifted(self, pair: Pair, location: Array, polarisation: Array = None) -> Pair:
        return pair[0] * exp(location), pair[1]


class SlopedProbability(Trait):
    """A chance that follows another trait: its value at a reference, and the slope of its logit."""

    @property
    def level(self) -> str:
        return self.first

    @property
    def moved(self) -> tuple[str, ...]:
        return (self.first,)

    def declare(self, graph: Graph, scale: Array) -> Pair:
        chance = graph.sample(self.first, Prior("Beta", alpha=4, beta=10))
        return chance, graph.sample(self.second, Prior("Normal", mu=0.2, sigma=0.35))

    def shifted(self, pair: Pair, location: Array, polarisation: Array = None) -> Pair:
        return sigmoid(log(pair[0] / (1 - pair[0])) + location), pair[1]
