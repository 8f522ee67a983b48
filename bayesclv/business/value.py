"""What customers are worth: a purchase fit and a spend fit together."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from bayesclv.data.engines import Table
from bayesclv.data.rows import Columns, Rows
from bayesclv.data.units import ForecastWindow, Horizon, check_margin, describe
from bayesclv.effects.calendar.specification import month_of
from bayesclv.forecast.events import Events, first_purchases
from bayesclv.forecast.periods import TimedAnswers, TimedForecast
from bayesclv.forecast.streams import Streams
from bayesclv.models.purchases.forecaster import PurchaseForecaster, Scorers, new_customer
from bayesclv.models.spend.fit import SpendFit, SpendScorers
from bayesclv.models.spend.prices import PricePath

MEAN_DRAWS = 400  # enough for a mean
_FADING_DAYS = 1000  # after so long, a typical base buys at half its present rate


def value(
    fit: PurchaseForecaster,
    spend: SpendFit,
    table: Table,
    horizon: Horizon,
    discount: float = 0,
    margin: float = 1,
    *,
    seed: int | None = None,
) -> TimedForecast:
    """What each customer will bring in, net of refunds. Its `total()` is the customer equity.

    An outcome gives an amount to each of the purchases that `fit.purchases` simulates in the same draw. The two fits'
    draws are paired, cycling through the shorter.

    Args:
        fit: A fitted purchase model.
        spend: A fitted `GammaGamma`.
        table: A customer table with amounts.
        horizon: A number in the fit's unit, text such as "12 months", a timedelta or `math.inf`.
        discount: A yearly rate, by which each purchase is discounted from when it happens.
        margin: The share of revenue that is profit.
        seed: Fixes the outcomes. By default the purchase fit's.
    """
    return _value(fit, spend, table, horizon, discount, margin, seed, with_first_purchase=False)


def new_customer_value(
    fit: PurchaseForecaster,
    spend: SpendFit,
    horizon: Horizon,
    discount: float = 0,
    margin: float = 1,
    *,
    seed: int | None = None,
    **covariates: object,
) -> TimedForecast:
    """The value of a customer not yet acquired, first purchase included, as a forecast with one row.

    `probability_above(cost)` is the chance that the customer repays an acquisition cost. The arguments are those of
    `value`; covariates and the cohort are given by column name.
    """
    _require_fits(fit, spend)
    table = new_customer(covariates, [*fit.table_columns, *spend.table_columns])
    return _value(fit, spend, table, horizon, discount, margin, seed, with_first_purchase=True)


def value_from_first_purchase(
    fit: PurchaseForecaster,
    spend: SpendFit,
    table: Table,
    horizon: Horizon,
    discount: float,
    margin: float,
    seed: int | None,
) -> TimedForecast:
    """`new_customer_value` for each row of a table of customers who have only just been won."""
    return _value(fit, spend, table, horizon, discount, margin, seed, with_first_purchase=True)


def worth_of(
    fit: PurchaseForecaster,
    spend: SpendFit | None,
    table: Table,
    horizon: Horizon,
    discount: float = 0,
    margin: float = 1,
    seed: int | None = None,
) -> TimedForecast:
    """Value, or purchases where there are no amounts, from enough draws for a mean."""
    if spend is None:
        return fit.thin(MEAN_DRAWS).purchases(table, horizon, discount, seed=seed)
    _require_fits(fit, spend)
    return value(fit.thin(MEAN_DRAWS), spend.thin(MEAN_DRAWS), table, horizon, discount, margin, seed=seed)


@dataclass(frozen=True)
class _Worth:
    """The answers for a chunk of rows. `timing` weights the months' `prices` in the mean, and `kept` is what counts."""

    purchases: Scorers
    spend: SpendScorers
    prices: PricePath
    timing: Callable[[], np.ndarray]
    rate: float
    kept: float
    with_first_purchase: bool

    @cached_property
    def _month_weights(self) -> np.ndarray:
        """Worked out only when a mean is asked for."""
        return self.timing()

    def __call__(self, columns: Columns) -> TimedAnswers:
        buying, spending = self.purchases(columns), self.spend(columns)

        def expected(draws: np.ndarray) -> np.ndarray:
            worth = buying.purchases(draws)
            worth *= self.kept * self.prices.average(draws, self._month_weights)
            worth *= spending.per_repeat(draws)
            if self.with_first_purchase:
                today = self.prices.average(draws, np.arange(len(self.prices.days)) == 0)
                worth += self.kept * today * spending.per_first(draws)
            return worth

        def scenario(draws: np.ndarray, streams: Streams) -> Iterator[Events]:
            amounts, prices = spending.amounts(draws), self.prices.in_draws(draws)
            for events in first_purchases(draws, streams) if self.with_first_purchase else ():
                yield events.times(amounts(events, first=True) * prices(events) * self.kept)
            for events in buying.events(draws, streams):
                yield events.times(amounts(events, first=False) * prices(events) * self.kept)

        return TimedAnswers.of(expected, scenario, self.rate)


def _timing(fit: PurchaseForecaster, prices: PricePath, end: int, window: ForecastWindow, seed: int) -> np.ndarray:
    """How a typical customer's discounted purchases fall over the months of `prices`, which start after day `end`.

    An outcome has the price of its own date. A mean has these months' average, which is the same for everyone.
    """
    edges = np.r_[prices.days, max(min(window.horizon / prices.day, 3 * prices.days[-1] + 31), prices.days[-1] + 1e-6)]
    middles = (edges[1:] + edges[:-1]) / 2
    weights = np.diff(edges) * np.exp(-window.rate * prices.day * middles) / (1 + middles / _FADING_DAYS)
    if prices.moves_means and getattr(fit.model, "calendar", False) and fit.metadata.end_day is not None:
        days = max(end + edges[-2] + 1 - fit.metadata.end_day, 0)
        busy = fit.multiplier(days * prices.day, seed=seed).mean(["chain", "draw"])
        months = busy["month"].to_numpy().astype("M8[M]").astype(np.int64)
        weights *= np.interp(month_of(end + 1) + np.arange(len(weights)), months, busy.to_numpy())
    return weights


def _value(
    fit: PurchaseForecaster,
    spend: SpendFit,
    table: Table,
    horizon: Horizon,
    discount: float,
    margin: float,
    seed: int | None,
    *,
    with_first_purchase: bool,
) -> TimedForecast:
    _require_fits(fit, spend)
    check_margin(margin)
    histories, seed = fit.read(table, spend.needed_columns, spend.optional_columns), fit.seed_for(seed)
    rows = spend.with_amounts(histories)
    window, kept = fit.window(rows, horizon, discount), margin * (1 - spend.refund_share)
    prices = spend.prices(rows, window, seed)
    timing = partial(_timing, fit, prices, spend.last_day(rows), window, seed)
    scorers = fit.scorers(rows, window, seed), spend.scorers(rows, seed)
    answers = _Worth(*scorers, prices, timing, window.rate, kept, with_first_purchase)
    question = fit.in_scenario("value", f"value {describe(window, rows.unit, discount)}", answers, seed, histories)
    if spend.size > fit.size:
        question = replace(question, shape=spend.shape)
    return TimedForecast(question, rows, partial(_read, fit, spend, table), window, fit.end_day_of)


def _require_fits(fit: object, spend: object) -> None:
    if not isinstance(fit, PurchaseForecaster) or not isinstance(spend, SpendFit):
        raise ValueError("Value needs the fit of a purchase model first, and the fit of a GammaGamma second.")


def _read(fit: PurchaseForecaster, spend: SpendFit, table: Table, needed: Sequence[str]) -> Rows:
    return spend.with_amounts(fit.read(table, [*spend.needed_columns, *needed], spend.optional_columns))
