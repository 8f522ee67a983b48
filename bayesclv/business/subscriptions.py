"""A book of subscriptions with its fitted churn and returns, and the questions that they answer together."""

import math
import numbers
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self, TypedDict, Unpack

import narwhals as nw
import numpy as np
import pandas as pd

from bayesclv.data.acquisitions import read_plan
from bayesclv.data.dates import DateLike, day_number, iso
from bayesclv.data.engines import Table, open_frame
from bayesclv.data.periods import first_days, period_numbers
from bayesclv.data.rows import Rows
from bayesclv.data.subscriptions.book import Book
from bayesclv.data.units import DAYS, Horizon, check_margin, continuous_rate, conversion
from bayesclv.effects.calendar.specification import as_dates
from bayesclv.forecast.question import Question
from bayesclv.models.acquisition.fit import AcquisitionFit
from bayesclv.models.acquisition.model import Acquisition
from bayesclv.models.subscriptions.fit import ChurnFit
from bayesclv.models.subscriptions.forecast import Asked, LevelForecast, Newcomers, SubscriptionForecast, days_in
from bayesclv.models.subscriptions.future import Future
from bayesclv.models.subscriptions.measures import Billings, Level, Measure
from bayesclv.models.subscriptions.model import SubscriptionChurn
from bayesclv.models.subscriptions.standing import AT_RISK, joining, progress_quantiles, standing
from bayesclv.notices import notice, recorded

LONGEST_DAYS = int(100 * DAYS["year"])
_FADED = math.log(1000)  # an endless horizon stops once a payment is worth a thousandth of today's

type PriceChange = Mapping[DateLike, float] | None


class Sampling(TypedDict):
    method: str
    chains: int
    draws: int
    seed: int


@dataclass(frozen=True, repr=False)
class Subscriptions:
    """The questions are about the people in the book: those who are active, and those who may come back.

    Attributes:
        book: Every subscription, as it was read.
        fit: The fit of churn.
        returns: The same model's fit of how soon people come back, or None if nobody has.
        sampling: How those were fitted.
    """

    book: Book
    fit: ChurnFit
    returns: ChurnFit | None
    sampling: Sampling

    @classmethod
    def fitted(
        cls,
        book: Book,
        model: SubscriptionChurn | ChurnFit,
        returns: ChurnFit | None = None,
        **sampling: Unpack[Sampling],
    ) -> Self:
        """A fit that is given, of churn or of `returns`, is used as it is."""
        fit = model if isinstance(model, ChurnFit) else model.fit(book, **sampling)
        fit.require_like(book)
        if not (book.returned.any() and book.lapses.churned.any()):
            returns = None
        elif returns is None:
            options: Sampling = {**sampling, "chains": fit.shape[0], "draws": fit.shape[1]}
            with recorded(silent=True):
                returns = SubscriptionChurn(calendar=bool(fit.model.calendar)).fit(book.lapses, **options)
            for said in returns.notices:
                notice(f"In the model of returns: {said}")
        return cls(book, fit, returns, sampling)

    @property
    def as_of(self) -> pd.Timestamp | None:
        """The last day of observation, or None for a table with no dates."""
        return pd.Timestamp(iso(self.book.as_of)) if self.book.dated else None

    @property
    def has_prices(self) -> bool:
        return "price" in self.book.rows.columns

    @property
    def subscribers(self) -> Table:
        """The rows of every answer: each active subscription, and the last one of each person who has none.

        Beside the labels and kept columns, it has `active`, `renewals` so far, any `price`, and a table's `count`.
        """
        rows, current = self._standing, self.book.current
        columns = {"active": rows.columns["state"] >= AT_RISK, "renewals": self.book.renewals[current]}
        columns |= {"price": self.book["price"][current]} if self.has_prices else {}
        columns |= {"count": rows.count} if (rows.count != 1).any() else {}
        series = (nw.new_series(name, values, backend=rows.frame.implementation) for name, values in columns.items())
        return rows.frame.with_columns(*series).to_native()

    @property
    def lacks_last_cohort(self) -> bool:
        """Whether it is a table with no row for those who joined in its last period, and have faced no renewal yet."""
        book = self.book
        newest, last = period_numbers(np.array([book["start"].max(), book.as_of]), self._joining_period)
        return bool(book.step and newest < last)

    @property
    def _joining_period(self) -> str:
        return {3: "quarter", 12: "year"}.get(self.book.step, "month")

    @cached_property
    def acquisition(self) -> AcquisitionFit:
        """The fit of how many people subscribe for the first time, which is made when it is first needed."""
        book = self.book
        if not book.ordered:
            raise ValueError("The table does not say when people joined. Give a plan of new subscribers, with as_of=.")
        period = self._joining_period
        if self.lacks_last_cohort:
            raise ValueError(
                f"The table does not say how many joined in its last {period}, which would be read as nobody. Add the "
                "missing cohorts, the newest with its size alone, or give a plan of new subscribers."
            )
        seen = book.first & (book["since"] == book["start"])
        days = first_days(period_numbers(book["start"], period), period) if book.step else book["start"]
        won = pd.Series(book.rows.count[seen]).groupby(days[seen]).sum().round()
        table = pd.DataFrame({"date": as_dates(won.index), "customers": won.to_numpy()})
        return Acquisition(period=period).fit(table, end=iso(book.as_of), **self.sampling)

    def active(
        self, horizon: Horizon, *, new_subscribers: bool | Table = False, seed: int | None = None
    ) -> LevelForecast:
        """Who is subscribed at the end of a horizon: a number of the study's units, or a time such as "12 months".

        A row's interval is for its probability. `new_subscribers` is as for `value`.
        """
        return self._ask(LevelForecast, "active", Level(self._future(horizon, 0, seed)), new_subscribers)

    def mrr(
        self,
        horizon: Horizon,
        *,
        price_change: PriceChange = None,
        new_subscribers: bool | Table = False,
        seed: int | None = None,
    ) -> LevelForecast:
        """Monthly recurring revenue at the end of a horizon: each active subscriber's price, per month of their plan.

        `movements()` splits its changes into new, returned, repriced and churned. The options are those of `value`.
        """
        measure = Level(self._future(horizon, 0, seed), True, self._changes(price_change))
        return self._ask(LevelForecast, "mrr", measure, new_subscribers)

    def renewals(
        self, horizon: Horizon, discount: float = 0, *, new_subscribers: bool | Table = False, seed: int | None = None
    ) -> SubscriptionForecast:
        """The number of times that each subscriber will be billed, which needs no price."""
        rate = self._daily_rate(discount)
        measure = Billings(self._future(horizon, rate, seed), rate=rate)
        return self._ask(SubscriptionForecast, "renewals", measure, new_subscribers)

    def value(
        self,
        horizon: Horizon = math.inf,
        discount: float = 0,
        margin: float = 1,
        *,
        price_change: PriceChange = None,
        new_subscribers: bool | Table = False,
        seed: int | None = None,
    ) -> SubscriptionForecast:
        """What each subscriber will be billed, on the dates of their own renewals, with any later returns.

        Args:
            horizon: A number of the study's units, a time such as "12 months", or `math.inf` with a discount.
            discount: A yearly rate, by which each payment is discounted from its date.
            margin: The share of revenue that is profit.
            price_change: From dates to the factors by which every price is multiplied at renewals from then on, as in
                `{"2025-07-01": 1.1}`. It moves churn only through a known event of the model's `Calendar`.
            new_subscribers: True to add a forecast of those yet to join. Or your own plan: a table with a `date`, the
                first day of a month, and the number of `subscribers` won in it.
            seed: Fixes the outcomes. By default the fit's.
        """
        measure = self._billings(horizon, discount, margin, price_change, seed)
        return self._ask(SubscriptionForecast, "value", measure, new_subscribers)

    def new_subscriber_value(
        self, horizon: Horizon = math.inf, discount: float = 0, margin: float = 1, *, seed: int | None = None
    ) -> SubscriptionForecast:
        """The value of one who joins tomorrow, first payment included, with a row for each plan and its covariates."""
        measure = self._billings(horizon, discount, margin, None, seed)
        labels = [name for name in ("interval", *self.fit.model.covariates) if name in self.book.rows]
        asked = Asked(measure, joining(self.book, self.fit, by_kind=True))
        return SubscriptionForecast(self._question("value", asked, tuple(labels)), asked, None)

    @cached_property
    def _progress(self) -> np.ndarray:
        own = progress_quantiles(self.book)
        return np.vstack([own, progress_quantiles(self.book.lapses) if self.returns else own[:1]])

    @cached_property
    def _standing(self) -> Rows:
        return standing(self.book, self.fit, self.returns, self._progress)

    def _future(self, horizon: Horizon, rate: float, seed: int | None) -> Future:
        days = days_in(self.book, horizon)
        if days == math.inf and rate:
            days = min(_FADED / rate, LONGEST_DAYS)
        elif days > LONGEST_DAYS:
            raise ValueError(
                f"horizon={horizon!r} is past the limit of 100 years. Give a shorter one or, for value with no end, a "
                "discount such as discount=0.10."
            )
        return Future(self.book, self.fit, self.returns, self._progress, int(days), self.fit.seed_for(seed))

    def _daily_rate(self, discount: float) -> float:
        return continuous_rate(self.book.unit, discount) * conversion("day", self.book.unit)

    def _billings(
        self, horizon: Horizon, discount: float, margin: float, price_change: PriceChange, seed: int | None
    ) -> Billings:
        check_margin(margin)
        rate = self._daily_rate(discount)
        return Billings(self._future(horizon, rate, seed), True, self._changes(price_change), rate, margin)

    def _changes(self, price_change: PriceChange) -> tuple[tuple[int, float], ...]:
        if not self.has_prices:
            raise ValueError("Value and MRR need prices, and this study has none. Give a number or a column as price=.")
        if price_change is None:
            return ()
        factors = price_change.values() if isinstance(price_change, Mapping) else [None]
        if not all(isinstance(factor, numbers.Real) and 0 < float(factor) <= 100 for factor in factors):
            raise ValueError('price_change maps dates to factors above 0, as in {"2025-07-01": 1.1} for a rise of 10%.')
        if not self.book.dated:
            raise ValueError("price_change needs dates. Label the cohorts like 2024-01, or give as_of= for a triangle.")
        changes = tuple((day_number(date, "price_change") - self.book.as_of, by) for date, by in price_change.items())
        if any(day < 1 for day, _ in changes):
            raise ValueError(f"A price_change must come after {iso(self.book.as_of)}. The prices given are today's.")
        return changes

    def _question(self, name: str, asked: Asked, labels: tuple[str, ...]) -> Question:
        measure, future = asked.measure, asked.measure.future
        span = f"on {iso(future.book.as_of + future.days)}" if self.as_of else f"{future.days:,} days ahead"
        description = f"{name} {span if isinstance(measure, Level) else 'up to ' + span.removeprefix('on ')}"
        question = self.fit.question(name, description, asked, future.seed, row_labels=labels)
        return replace(question, simulates_customers=False, interval_of="expected" if name == "active" else "outcomes")

    def _ask[Kind: SubscriptionForecast](
        self, kind: type[Kind], name: str, measure: Measure, new_subscribers: bool | Table
    ) -> Kind:
        asked = Asked(measure, self._standing)
        newcomers = None if new_subscribers is False else self._newcomers(measure.future, new_subscribers)
        return kind(self._question(name, asked, ("customer_id", "cohort")), asked, newcomers)

    def _newcomers(self, future: Future, plan: bool | Table) -> Newcomers:
        book = self.book
        if plan is True:
            arrivals = self.acquisition.acquisitions(f"{future.days} days", seed=future.seed, shape=self.fit.shape)
            counts, edges = arrivals.counts[:, 0], arrivals.edges
        else:
            if not book.dated:
                raise ValueError(
                    "A plan of new subscribers needs dates. Label the cohorts like 2024-01, or give as_of=."
                )
            frame = open_frame(plan, "plan of new subscribers")
            frame = frame.rename({"subscribers": "customers"}) if "subscribers" in frame.collect_schema() else frame
            planned, last = read_plan(frame.to_native(), book.as_of, ()), book.as_of + future.days
            months = np.arange(*period_numbers(np.array([book.as_of + 1, last]), "month") + np.array([0, 2]))
            counts = planned.groupby("month")["customers"].sum().reindex(months[:-1], fill_value=0).to_numpy()[None]
            edges = np.clip(first_days(months, "month") - 1 - book.as_of, 0, future.days)
        return Newcomers(np.ascontiguousarray(counts, np.int64), edges.astype(np.int64), self._recent)

    @cached_property
    def _recent(self) -> Rows:
        return joining(self.book, self.fit, by_kind=False)
