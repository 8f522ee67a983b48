"""The forecaster protocol: all that value, validation, plots, reports and the command know of a purchase model.

A forecaster reads a table and hands out scorers. Every question is written here, once, in terms of those two.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal, Protocol

import numpy as np
import pandas as pd
import xarray as xr

from bayesclv.data.checks import require_whole
from bayesclv.data.customers import AMOUNTS, HISTORY, end_day_of, read_customers
from bayesclv.data.engines import Table
from bayesclv.data.rows import Columns, Rows
from bayesclv.data.units import ForecastWindow, Horizon, describe, horizon_in
from bayesclv.forecast.events import Events, making
from bayesclv.forecast.forecast import Forecast
from bayesclv.forecast.periods import TimedAnswers, TimedForecast
from bayesclv.forecast.question import Answers, Question
from bayesclv.forecast.streams import Streams
from bayesclv.models.base.fit import Fit
from bayesclv.models.base.metadata import Metadata
from bayesclv.models.purchases.heterogeneity import Heterogeneity
from bayesclv.models.spend.fit import SpendFit

LARGEST_COUNT = 10_000


class PurchaseScorer(Protocol):
    """A fit's formulas for one chunk of customers and one window of time ahead.

    Every method takes the numbers of some draws, and all but `events` answer over (draw, row). An outcome is added up
    over the `Streams.counts` customers of each row.
    """

    def log_likelihood(self, draws: np.ndarray) -> np.ndarray:
        """Of one customer's history."""

    def p_alive(self, draws: np.ndarray) -> np.ndarray:
        """At the end of observation."""

    def p_alive_later(self, draws: np.ndarray) -> np.ndarray:
        """At the end of the window."""

    def purchases(self, draws: np.ndarray) -> np.ndarray:
        """The mean number within the window, discounted."""

    def probability(self, draws: np.ndarray, n: int) -> np.ndarray:
        """Of exactly `n` purchases within the window."""

    def events(self, draws: np.ndarray, streams: Streams) -> Iterator[Events]:
        """The purchases within the window in each draw's scenario, not discounted."""

    def replicates(self, draws: np.ndarray, streams: Streams) -> np.ndarray:
        """The frequency of new customers observed for as long as these."""

    def as_if_new(self, draws: np.ndarray, n: int | None) -> np.ndarray:
        """For new customers like these, from their first purchase through the window: the probability of exactly `n`
        repeat purchases, or with None their mean number.
        """

    def trait_mean(self, draws: np.ndarray, trait: str) -> np.ndarray:
        """Of a customer's own value of the trait."""

    def trait_draws(self, draws: np.ndarray, streams: Streams, trait: str) -> np.ndarray:
        """Outcomes of the same."""


type Scorers = Callable[[Columns], PurchaseScorer]  # must pickle, as a `partial` of a class does


@dataclass(frozen=True, kw_only=True)
class PurchaseMetadata(Metadata):
    """What a purchase fit remembers beside.

    Attributes:
        end_day: The last day of observation, if the table had dates.
        daily: Whether the table's purchases were days, so that a forecast may have only one on each.
        spend: The spend fit that `bayesclv forecast --save` keeps beside this one.
    """

    end_day: int | None = None
    daily: bool = False
    spend: SpendFit | None = None


class PurchaseForecaster(Fit):
    """A fitted purchase model. Each question takes a customer table, and a `seed` that is by default the fit's."""

    metadata: PurchaseMetadata

    # What each kind of forecaster supplies, beside `pointwise`

    @property
    def discrete(self) -> bool:
        """Whether time is a count of opportunities."""
        raise NotImplementedError

    @property
    def history_columns(self) -> Sequence[str]:
        """The columns that `encode` reads if the table has them."""
        raise NotImplementedError

    def encode(self, rows: Rows) -> Rows:
        """Add the checked numbers that the scorers read, in the fit's unit."""
        raise NotImplementedError

    def scorers(self, rows: Rows, window: ForecastWindow, seed: int) -> Scorers:
        """A function from a chunk of the `rows` to its formulas."""
        raise NotImplementedError

    def heterogeneity(self, rows: Rows, trait: str) -> Heterogeneity:
        """How a trait varies across new customers with these rows' mix of covariates and cohorts."""
        raise NotImplementedError

    def multiplier(self, horizon: Horizon = "12 months", *, seed: int | None = None) -> xr.DataArray:
        """How much faster than usual buying was, and may be, in each month, over (chain, draw, month).

        It runs from the start of the log to `horizon` past the fit's end. The coordinate `future` marks the months that
        start after the end, which are the paths that forecasts with the same seed use.
        """
        raise NotImplementedError

    # The questions, and what they share

    def p_alive(self, table: Table, *, after: Horizon = 0, seed: int | None = None) -> Forecast:
        """The probability that each customer is still one, now or `after` some time. `total()` counts the living.

        The interval is for the probability. Under the BG/NBD it is 1 for every one-time buyer, since customers there
        leave only after a repeat purchase.
        """
        if (later := horizon_in(self.unit or "day", after, "after")) == np.inf:
            raise ValueError('after needs a finite length of time, such as "12 months".')
        description = f"the probability of being alive{f' after {after}' if later else ''}"
        return self._ask(table, "p_alive", description, partial(_alive, later > 0), after, seed, "expected")

    def purchases(
        self, table: Table, horizon: Horizon, discount: float = 0, *, seed: int | None = None
    ) -> TimedForecast:
        """Each customer's purchases after the end of observation.

        Args:
            table: A customer table.
            horizon: A number in the fit's unit, text such as "12 months", a timedelta or `math.inf`.
            discount: A yearly rate, by which each purchase is discounted from when it happens.
            seed: Fixes the outcomes.
        """
        rows, seed = self.read(table), self.seed_for(seed)
        window = self.window(rows, horizon, discount)
        answers = partial(_purchases, self.scorers(rows, window, seed), window.rate)
        question = self.in_scenario(
            "purchases", f"purchases {describe(window, rows.unit, discount)}", answers, seed, rows
        )
        return TimedForecast(question, rows, partial(self.read, table), window, self.end_day_of)

    def new_customer_purchases(
        self, horizon: Horizon, discount: float = 0, *, seed: int | None = None, **covariates: object
    ) -> TimedForecast:
        """The repeat purchases of a customer whose first is now. Covariates and the cohort are given by column name."""
        return self.purchases(new_customer(covariates, self.table_columns), horizon, discount, seed=seed)

    def purchase_probability(self, table: Table, horizon: Horizon, n: int, *, seed: int | None = None) -> Forecast:
        """The probability of exactly `n` purchases within the horizon. `total()` counts who makes that many."""
        n = require_whole("n", n, 0, LARGEST_COUNT)
        if horizon == np.inf:
            raise ValueError("The probability of a number of purchases needs a finite horizon.")
        description = f"the probability of exactly {n} purchases"
        return self._ask(table, "probability", description, partial(_count, n), horizon, seed, "expected")

    def purchase_rate(self, table: Table, *, seed: int | None = None) -> Forecast:
        """Each customer's own purchases per unit of time while alive, or chance of buying per opportunity."""
        description = "each customer's own purchase rate"
        return self._ask(table, "purchase_rate", description, partial(_trait, "purchase"), 0, seed, "outcomes")

    def dropout(self, table: Table, *, seed: int | None = None) -> Forecast:
        """Each customer's own dropout: a rate per unit of time for the Pareto/NBD, and otherwise a chance."""
        return self._ask(
            table, "dropout", "each customer's own dropout", partial(_trait, "dropout"), 0, seed, "outcomes"
        )

    def read(self, table: Table, needed: Sequence[str] = (), optional: Sequence[str] = ()) -> Rows:
        """A table's checked histories in the fit's unit. A lazy table's rows stay apart on the further columns."""
        needed = list(dict.fromkeys([*HISTORY, *self.table_columns, *needed]))
        return self.encode(read_customers(table, needed, [*self.history_columns, *optional]))

    def in_scenario(
        self, name: str, description: str, answers: Callable[[Columns], Answers], seed: int, rows: Rows
    ) -> Question:
        """A question whose customers have the same random streams as in every other about these `rows` from `read`."""
        streams = {"stream_columns": tuple(rows.columns), "tie_columns": ("monetary_value", *AMOUNTS)}
        return self.question(name, description, answers, seed, **streams)

    def end_day_of(self, rows: Rows) -> int | None:
        """The last day of the rows' observation, if they have dates."""
        return None if self.discrete else end_day_of(rows)

    def _ask(
        self,
        table: Table,
        name: str,
        description: str,
        answers: Callable[[Scorers, Columns], Answers],
        horizon: Horizon,
        seed: int | None,
        interval_of: Literal["outcomes", "expected"],
    ) -> Forecast:
        rows, seed = self.read(table), self.seed_for(seed)
        bound = partial(answers, self.scorers(rows, self.window(rows, horizon, 0), seed))
        question = replace(self.in_scenario(name, description, bound, seed, rows), interval_of=interval_of)
        return Forecast(question, rows, partial(self.read, table))


def require_forecaster(fit: object) -> None:
    if not isinstance(fit, PurchaseForecaster):
        raise ValueError(f"This needs the fit of a purchase model, such as study.fit, not {type(fit).__name__}.")


def new_customer(covariates: dict[str, object], needed: Sequence[str] = ()) -> pd.DataFrame:
    """The table of one customer who has only just made a first purchase, who must be given the `needed` columns."""
    if missing := [name for name in dict.fromkeys(needed) if name not in covariates]:
        raise ValueError(
            f"The fit depends on {' and '.join(map(repr, missing))}, so say what the new customer has, "
            f"as in {', '.join(f'{name}=...' for name in missing)}."
        )
    return pd.DataFrame([dict.fromkeys([*HISTORY, "monetary_value"], 0.0) | covariates])


def _alive(later: bool, scorers: Scorers, columns: Columns) -> Answers:
    scorer = scorers(columns)
    probability = scorer.p_alive_later if later else scorer.p_alive
    return Answers(probability, lambda draws, streams: streams.successes(draws, probability(draws)))


def _purchases(scorers: Scorers, rate: float, columns: Columns) -> Answers:
    scorer = scorers(columns)
    return TimedAnswers.of(scorer.purchases, scorer.events, rate)


def _count(n: int, scorers: Scorers, columns: Columns) -> Answers:
    scorer = scorers(columns)

    def outcomes(draws: np.ndarray, streams: Streams) -> np.ndarray:
        return making(n, scorer.events(draws, streams), len(draws), streams.counts)

    return Answers(partial(scorer.probability, n=n), outcomes)


def _trait(name: str, scorers: Scorers, columns: Columns) -> Answers:
    scorer = scorers(columns)
    return Answers(partial(scorer.trait_mean, trait=name), partial(scorer.trait_draws, trait=name))
