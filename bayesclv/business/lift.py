"""What a campaign added, from its treated and control customers."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Unpack

import narwhals as nw
import numpy as np
import pandas as pd
import xarray as xr

from bayesclv.business.treatment_effect import effect_on_the_treated, imbalance
from bayesclv.business.value import value
from bayesclv.data.checks import require_probability, require_whole
from bayesclv.data.dates import DateLike, day_number, iso
from bayesclv.data.engines import Table, open_frame, to_pandas
from bayesclv.data.experiments import Experiment, experiment_of
from bayesclv.data.log_checks import check_history, check_no_late_strays
from bayesclv.data.orders import LogColumns, Orders, orders_of
from bayesclv.data.summary import summarize
from bayesclv.data.units import Horizon, horizon_in
from bayesclv.models.base.model import chosen_seed
from bayesclv.models.gamma_gamma import GammaGamma
from bayesclv.models.pareto_nbd import ParetoNBD
from bayesclv.notices import notice, recorded

_PLAINLY_DIFFERENT = 4.2  # standard deviations: one of four checks passes this in one random split of 10,000
_YEAR = 364  # whole weeks


@dataclass(frozen=True, repr=False)
class Lift:
    """Draws, over (chain, draw), of what a campaign added to the treated group's totals.

    Attributes:
        purchases: The extra purchases between `start` and `end`.
        revenue: The extra revenue in that time, net of refunds, or None for a log with no amounts.
        future_value: The change in revenue over the horizon after `end`, or None where it cannot be forecast.
        treated: The number of treated customers.
        control: The number of control customers.
        observed: What the treated group did between `start` and `end`: its "purchases" and its "revenue".
    """

    purchases: xr.DataArray
    revenue: xr.DataArray | None
    future_value: xr.DataArray | None
    treated: int
    control: int
    observed: dict[str, float]

    def summary(self, prob: float = 0.9) -> pd.DataFrame:
        """Each quantity's `mean`, the `lower` and `upper` ends of its interval, and its `chance_of_gain`."""
        require_probability(prob)
        found = {"purchases": self.purchases, "revenue": self.revenue, "future_value": self.future_value}
        rows = {
            name: [
                draws.values.mean(),
                *np.quantile(draws, [0.5 - prob / 2, 0.5 + prob / 2]),
                (draws.values > 0).mean(),
            ]
            for name, draws in found.items()
            if draws is not None
        }
        return pd.DataFrame.from_dict(rows, orient="index", columns=["mean", "lower", "upper", "chance_of_gain"])

    def __repr__(self) -> str:
        groups = f"{self.treated:,} treated customers against {self.control:,} controls"
        return f"Lift in total, for {groups}, with 90% intervals\n{self.summary().round(2)}"


def lift(
    log: Table,
    *,
    treated: Iterable[object],
    control: Iterable[object],
    start: DateLike,
    end: DateLike,
    horizon: Horizon = "12 months",
    draws: int = 4000,
    seed: int | None = None,
    **columns: Unpack[LogColumns],
) -> Lift:
    """What a campaign added to its customers' purchases, revenue and future value, against a random control group.

    Each customer's forecast from before the campaign takes out part of the noise. A poor forecast takes out less, and
    does not bias the answer.

    Args:
        log: A table of orders, from well before the campaign to at least its end.
        treated: The ids of all who were meant to get the campaign, whether or not they opened it or bought.
        control: The ids of those who were held back at random.
        start: The first day on which the campaign could have had an effect.
        end: The last day to count.
        horizon: How long after `end` the future value runs, as text such as "12 months" or a number of days.
        draws: The number of draws of each quantity.
        seed: Fixes the draws.
        **columns: How to read the log, as in `summarize`.

    Raises:
        ValueError: If the groups overlap, are too small, or plainly differed before the campaign, or if
            `summarize` would refuse the log.
    """
    require_whole("draws", draws, 1, 10_000_000)
    days_ahead = horizon_in("day", horizon)
    if np.isinf(days_ahead):
        raise ValueError('The future value is not discounted, so it needs a horizon, such as horizon="12 months".')
    orders = orders_of(log, **columns)
    check_no_late_strays(orders)
    check_history(orders, orders.last_day)
    first, last = (
        day_number(day, name, columns.get("date_format")) for name, day in {"start": start, "end": end}.items()
    )
    trial = experiment_of(orders, treated, control, first, last)
    _refuse_unlike_groups(trial)

    has_amounts = "amount" in orders.measures
    happened, predictors = trial.totals(first, last), predictors_of(orders, trial, last)
    rng = np.random.default_rng(chosen_seed(seed))

    def effect(outcome: pd.Series, name: str) -> np.ndarray:
        return effect_on_the_treated(outcome.to_numpy(), trial.is_treated, predictors[name]).draw(rng, draws)

    found = {name: effect(happened[name], name) for name in happened}
    if has_amounts and (futures := _future_revenue(orders, trial, first, last, round(days_ahead))):
        lasting, passing = (effect(future, "revenue") for future in futures)
        found["future_value"] = np.where(rng.random(draws) < 0.5, lasting, passing)
    labelled = {name: xr.DataArray(values[None], dims=["chain", "draw"], name=name) for name, values in found.items()}
    return Lift(
        labelled["purchases"],
        labelled.get("revenue"),
        labelled.get("future_value"),
        int(trial.is_treated.sum()),
        int((~trial.is_treated).sum()),
        {name: float(happened[name][trial.is_treated].sum()) for name in happened},
    )


def predictors_of(orders: Orders, trial: Experiment, last: int) -> dict[str, np.ndarray]:
    """For purchases and revenue through day `last`: each customer's forecast, and their total a year earlier."""
    first = trial.start
    expected = _forecast(orders, trial, first - 1, last - first + 1)
    if expected is None:
        expected = trial.totals(orders.first_day, first - 1)
    last_year = trial.totals(first - _YEAR, min(last - _YEAR, first - 1))
    return {name: np.column_stack([expected[name], last_year[name]]).clip(min=0) for name in last_year}


def _refuse_unlike_groups(trial: Experiment) -> None:
    for description, values in trial.before().items():
        if abs(distance := imbalance(values.to_numpy(), trial.is_treated)) > _PLAINLY_DIFFERENT:
            raise ValueError(
                f"The groups differed before the campaign: the treated had a {'higher' if distance > 0 else 'lower'} "
                f"{description}, by {abs(distance):.1f} standard deviations of a random split. That would be taken for "
                "the campaign's effect. Give groups that were drawn at random from one list, each of them whole, and a "
                "start no later than the first contact."
            )


def _forecast(orders: Orders, trial: Experiment, end: int, days: int) -> pd.DataFrame | None:
    """Each of the trial's customers' expected totals in the `days` after `end`, or None if the log is too thin."""
    try:
        with recorded(silent=True):
            table = to_pandas(open_frame(summarize(orders, unit="day", end=iso(end)), "customer table"))
            fit = ParetoNBD().fit(table, method="map")
            forecasts = {"purchases": fit.purchases(table, days)}
            if "amount" in orders.measures:
                forecasts["revenue"] = value(fit, GammaGamma().fit(table, method="map"), table, days)
            means = {name: forecast.mean().to_numpy() for name, forecast in forecasts.items()}
    except ValueError:
        return None
    return trial.aligned(pd.DataFrame(means, table["customer_id"]))


def _future_revenue(orders: Orders, trial: Experiment, first: int, last: int, days: int) -> list[pd.Series]:
    """Each customer's revenue in the `days` after the campaign: what the log shows of it, and a forecast of the rest.

    Purchases that a campaign prompted may say as much about the future as any other, or nothing, and the log cannot
    tell. So there are two forecasts: one from whole histories, and one with the campaign's days left out for everyone.
    """
    seen = trial.totals(last + 1, last + days)["revenue"]
    if (remaining := last + days - orders.last_day) <= 0:
        return [seen, seen]
    outside = replace(orders, rows=orders.rows.filter(~nw.col("day").is_between(first, last)))
    whole, without = (_forecast(one, trial, orders.last_day, remaining) for one in (orders, outside))
    if whole is None:
        notice("The log has too few repeat purchases to forecast from, so the lift has no future value.")
        return []
    return [seen + whole["revenue"], seen if without is None else seen + without["revenue"]]
