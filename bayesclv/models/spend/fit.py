"""What a fit of the Gamma-Gamma says of each customer's next purchase."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from bayesclv.data.customers import AMOUNTS, read_customers
from bayesclv.data.engines import Table
from bayesclv.data.rows import Columns, Rows
from bayesclv.data.units import ForecastWindow
from bayesclv.effects.traits import Trait
from bayesclv.forecast.events import by_row, first_purchases
from bayesclv.forecast.forecast import Forecast
from bayesclv.forecast.question import Answers
from bayesclv.forecast.streams import Streams
from bayesclv.models.base.metadata import Metadata
from bayesclv.models.base.mixture import MixtureFit
from bayesclv.models.spend.free_orders import FIRST, REPEAT
from bayesclv.models.spend.pace import Pace
from bayesclv.models.spend.prices import PricePath, Prices
from bayesclv.models.spend.reading import TIMES, encoded, last_day
from bayesclv.models.spend.scoring import SpendScorer

type SpendScorers = Callable[[Columns], SpendScorer]


@dataclass(frozen=True, kw_only=True)
class SpendMetadata(Metadata):
    """Adds `SpendFit`'s three shares."""

    refund_share: float = 0.0
    paid_share: float = 1.0
    paid_first_share: float = 1.0


class SpendFit(MixtureFit):
    """A fitted `GammaGamma`."""

    metadata: SpendMetadata

    @property
    def refund_share(self) -> float:
        """The share of the fitted base's sales that came back as refunds on later days. `value` is net of it."""
        return self.metadata.refund_share

    @property
    def paid_share(self) -> float:
        """The share of the fitted base's repeat purchases that were not free."""
        return self.metadata.paid_share

    @property
    def paid_first_share(self) -> float:
        """The share of the fitted base's first purchases that were not free."""
        return self.metadata.paid_first_share

    @property
    def free_traits(self) -> list[Trait]:
        """The chances of a free order that differ between customers in this fit."""
        return [trait for trait in (FIRST, REPEAT) if trait.first in self.draws]

    def spend(self, table: Table, *, seed: int | None = None) -> Forecast:
        """The amount of each customer's next paid purchase, before later refunds. Its mean is their mean spend.

        With calendar effects it is in the average prices of the coming year.
        """
        rows, seed = self.read(table), self.seed_for(seed)
        prices = self.prices(rows, ForecastWindow(364), seed, "day")
        answers = partial(_next_amounts, self.scorers(rows, seed), prices, np.diff(np.r_[prices.days, 365]))
        return Forecast(self.question("spend", "spend per purchase", answers, seed), rows, partial(self.read, table))

    def pointwise(self, table: Table, *, log: Table = None) -> Forecast:
        answers = partial(_pointwise, partial(SpendScorer, self, self.seed))
        return Forecast(self.question("monetary_value", "log-likelihood", answers, self.seed), self.read(table))

    def prices(self, rows: Rows, window: ForecastWindow, seed: int, unit: str | None = None) -> PricePath:
        """The path that all customers' spend shares in each draw. The `window` is in `unit`, or else in the rows'."""
        return PricePath.of(
            self.structure.find(Prices), self.draws, self.last_day(rows), window.horizon, unit or rows.unit, seed
        )

    def last_day(self, rows: Rows) -> int:
        """The day after which the rows' prices are forecast."""
        prices = self.structure.find(Prices)
        return last_day(rows, prices, self.unit) if prices else 0

    @property
    def needed_columns(self) -> list[str]:
        """All that a table must have to be scored."""
        return ["frequency", "monetary_value", *self.table_columns]

    @property
    def optional_columns(self) -> list[str]:
        """What else is read of a table that has it."""
        return [*AMOUNTS, *(TIMES if self.structure.find(Prices) or self.structure.find(Pace) else ())]

    def read(self, table: Table, needed: Sequence[str] = ()) -> Rows:
        return self.with_amounts(read_customers(table, [*self.needed_columns, *needed], self.optional_columns))

    def with_amounts(self, rows: Rows) -> Rows:
        first, free = "p_first" in self.draws, REPEAT in self.free_traits
        return encoded(rows, self.structure, self.unit, first_purchase=first, free_orders=free)

    def scorers(self, rows: Rows, seed: int) -> SpendScorers:
        """A function from a chunk of the `rows` to its formulas. Refuses rows whose expected spend is infinite."""
        scorers = partial(SpendScorer, self, seed)
        if self.is_point:
            shape = scorers(rows.columns).least_shape()
            unseen = (shape <= 1) & (rows.columns["paid"] + rows.columns["first"] == 0)
            fix = "A fit by NUTS keeps it finite."
            rows.refuse(unseen, "Expected spend is infinite, because q <= 1,", fix)
            rows.refuse(shape <= 1, "Expected spend is infinite, because p n + q <= 1 for n purchases,", fix)
        return scorers


def _next_amounts(scorers: SpendScorers, prices: PricePath, weights: np.ndarray, columns: Columns) -> Answers:
    scorer = scorers(columns)

    def outcomes(draws: np.ndarray, streams: Streams) -> np.ndarray:
        amounts = scorer.amounts(draws, free=False)
        scenario = (events.times(amounts(events, first=False)) for events in first_purchases(draws, streams))
        return by_row(scenario, (len(draws), len(streams.keys))) * prices.average(draws, weights)

    return Answers(lambda draws: scorer.expected(draws) * prices.average(draws, weights), outcomes)


def _pointwise(scorers: SpendScorers, columns: Columns) -> Answers:
    scorer = scorers(columns)
    return Answers(scorer.log_likelihood, scorer.replicates)
