"""Bringing a fit up to a newer log without fitting it again."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd
import xarray as xr

from bayesclv.business.ensemble import EnsembleFit
from bayesclv.business.value import MEAN_DRAWS, value, worth_of
from bayesclv.data.answers import in_library_of
from bayesclv.data.dates import iso
from bayesclv.data.engines import Table, open_frame, to_pandas
from bayesclv.data.log import daily_totals
from bayesclv.data.log_checks import check_reaches_back
from bayesclv.data.orders import Orders
from bayesclv.data.summary import summarize
from bayesclv.data.units import Horizon
from bayesclv.effects.calendar.effect import CalendarEffect
from bayesclv.effects.calendar.specification import month_of
from bayesclv.forecast.streams import stream
from bayesclv.models.purchases.forecaster import PurchaseForecaster
from bayesclv.models.spend.fit import SpendFit
from bayesclv.models.spend.later_prices import with_later_prices
from bayesclv.notices import counted, notice, recorded

_ENOUGH_CUSTOMERS, _FEWEST_DRAWS = 10_000, 20
_MOST_SURPRISE = 2.5  # standard deviations
_OTHER_BASE = 1.1  # a log with this many times more or fewer of the fitted customers is not the same base's
_DAY_VARIANCE = 0.07  # of a single day's log purchases around its month's, from weekdays, weather and mailings
_STALE_DAYS, _STALE_SHARE, _FEWEST_JUDGED_DAYS, _SURPRISING = 91, 0.25, 28, 0.005


@dataclass(frozen=True)
class Fits:
    """A study's purchase `fit` and any `spend` fit, and the last day that they score."""

    fit: PurchaseForecaster
    spend: SpendFit | None
    end: int


@dataclass(frozen=True)
class Refresh:
    """What a study that was brought up to date keeps of its past.

    Attributes:
        fitted: The fits as they were made. Every update starts from them.
        size: The customers in the log that they were fitted to, or 0 if that is not known.
        reasons: Why a refit is due, if it is.
        earlier: The fits before the latest update.
        orders: The latest log.
    """

    fitted: Fits
    size: int
    reasons: Sequence[str] = ()
    earlier: Fits | None = None
    orders: Orders | None = None

    def after(self, orders: Orders, customers: Table, size: int, last: int, earlier: Fits) -> tuple[Fits, Self]:
        """The fits for a log of `size` customers that runs through day `last`, and what to keep of this step."""
        fit, end, reasons = self.fitted.fit, self.fitted.end, []
        spend = self.fitted.spend if "amount" in orders.measures else None
        if calendar := next((effect for effect in fit.effects if isinstance(effect, CalendarEffect)), None):
            check_reaches_back(orders, calendar.first_day, calendar.end_day)
        if orders.first_day <= end < last:
            since = Since.of(orders, fit.unit or "week", end, last)
            fitted = since.scale * len(since.customers)
            if self.size and not 1 / _OTHER_BASE < fitted / self.size < _OTHER_BASE:
                notice(
                    f"By {iso(end)} this log has {counted(fitted, 'customer')}, and the fitted one had "
                    f"{self.size:,}. Check that it holds every customer's whole history."
                )
            fit, reasons = caught_up(fit, since), reasons_to_refit(fit, spend, since, size / fitted)
            spend = spend and with_later_prices(spend, customers, orders, last)
        if reasons:
            notice(f"A refit is due: {'; '.join(reasons)}.")
        return Fits(fit, spend, last), replace(self, reasons=reasons, earlier=earlier, orders=orders)

    def movers(self, fit: PurchaseForecaster, spend: SpendFit | None, table: Table, horizon: Horizon) -> Table:
        """The customers of both the earlier table and this one, by the size of the change in their forecast."""
        assert self.earlier
        with recorded(silent=True):
            earlier = summarize(self.orders, unit=fit.unit or "week", end=iso(self.earlier.end))
        sides, spend_before = [], spend and (self.earlier.spend or spend)
        for buying, spending, customers in ((self.earlier.fit, spend_before, earlier), (fit, spend, table)):
            own = to_pandas(open_frame(customers, "customer table"))
            worth = worth_of(buying, spending, own, horizon)
            sides.append(own[["customer_id", "frequency"]].assign(worth=worth.mean().to_numpy()))
        both, name = sides[0].merge(sides[1], on="customer_id", suffixes=("_before", "")), worth.question.name
        found = both[["customer_id"]].assign(
            bought_since=both["frequency"] - both["frequency_before"],
            **{f"{name}_before": both["worth_before"], name: both["worth"]},
            change=both["worth"] - both["worth_before"],
        )
        return in_library_of(table, found.sort_values("change", key=abs, ascending=False, kind="stable"))


@dataclass(frozen=True)
class Since:
    """What the customers who were known on day `end` have done since.

    Attributes:
        customers: Their table on that day, or an even sample of it.
        scale: How many customers each of its rows stands for.
        end: That day.
        days: The `daily_totals` of all of them on each later day.
    """

    customers: pd.DataFrame
    scale: float
    end: int
    days: pd.DataFrame

    @classmethod
    def of(cls, orders: Orders, unit: str, end: int, last: int) -> Self:
        with recorded(silent=True):  # they would say that later customers are left out
            table = to_pandas(open_frame(summarize(orders, unit=unit, end=iso(end)), "customer table"))
            days = daily_totals(orders, end=iso(end), holdout_end=iso(last))
        # Sorted by how much they are likely to buy, so that an even sample has its share of each kind.
        pace = (table["frequency"] + 0.5) / (table["T"] - table["recency"] + table["T"].mean() / 10 + 1e-9)
        step = len(table) // _ENOUGH_CUSTOMERS + 1
        sample = table.iloc[np.argsort(pace.to_numpy(), kind="stable")[step // 2 :: step]]
        return cls(sample, len(table) / len(sample), end, days[days["day"] > end])

    @property
    def horizon(self) -> str:
        return f"{len(self.days)} days"


def caught_up(fit: PurchaseForecaster, since: Since) -> PurchaseForecaster:
    """The fit, with calendar levels for the months since its end that agree with what was bought in them.

    Each draw has a path for those months and simulates their purchases. The path is then moved by as much as the
    simulation missed, times the regression of paths on simulations: an ensemble Kalman filter (Evensen 1994).
    """
    if isinstance(fit, EnsembleFit):
        members = [caught_up(member, since) for member in fit.members.values()]
        return EnsembleFit.of(fit.model, members, fit.metadata.draws, fit.seed)
    last = since.end + len(since.days)
    calendar = next((one for one in fit.effects if isinstance(one, CalendarEffect) and one.trait == "purchase"), None)
    if calendar is None or fit.size < _FEWEST_DRAWS:
        return fit.with_metadata(end_day=last)

    later, levels = calendar.extended(fit.draws, last, fit.seed)
    month = month_of(since.days["day"]) - month_of(since.end + 1)
    lengths, rng = np.bincount(month), stream(fit.seed, "since")
    simulated = fit.purchases(since.customers, since.horizon).by_period("month").to_numpy().reshape(fit.size, -1)
    noise = np.sqrt(_DAY_VARIANCE * np.maximum(1 / lengths - 1 / 30, 0)) * rng.normal(size=simulated.shape)
    misses = np.log1p(np.bincount(month, since.days["repeats"]) / since.scale) - np.log1p(simulated) - noise

    known = fit.draws.values["calendar_level"].shape[1]
    state = _widened(misses, levels[:, known:])
    for one in range(len(lengths)):
        spread = state - state.mean(axis=0)
        state -= np.outer(state[:, one], spread[:, one] @ spread / (spread[:, one] @ spread[:, one] + 1e-12))
    levels = np.hstack([levels[:, :known], state[:, len(lengths) :]])

    months = np.datetime_as_string(later.periods[: levels.shape[1]].astype("M8[M]")).tolist()
    path = xr.DataArray(levels.reshape(*fit.shape, -1), {"month": months}, ("chain", "draw", "month"))
    idata = fit.idata.copy()
    idata["posterior"] = fit.idata["posterior"].to_dataset().drop_dims("month").assign(calendar_level=path)
    effects = [later if effect is calendar else effect for effect in fit.effects]
    return replace(fit, idata=idata).with_metadata(end_day=last, effects=effects)


def _widened(misses: np.ndarray, paths: np.ndarray) -> np.ndarray:
    """Both side by side, with the paths spread out if what happened is far outside them.

    A calm past makes for narrow paths, which would take a real shock for mostly luck.
    """
    surprise = np.sqrt(np.mean(misses.mean(axis=0) ** 2 / (misses.var(axis=0) + 1e-12)))
    spread = paths - paths.mean(axis=0)
    added = max(surprise / _MOST_SURPRISE - 1, 0) * spread
    return np.hstack([misses + added @ np.linalg.lstsq(spread, misses)[0], paths + added])


def reasons_to_refit(fit: PurchaseForecaster, spend: SpendFit | None, since: Since, growth: float) -> list[str]:
    """`growth` is the number of customers now over the number fitted."""
    days, reasons = len(since.days), []
    if days > _STALE_DAYS:
        reasons.append(f"the fit is {counted(days, 'day')} old")
    if growth > 1 + _STALE_SHARE:
        reasons.append(f"the base has grown by {growth - 1:.0%}")
    if days < _FEWEST_JUDGED_DAYS:
        return reasons
    fit, actual = fit.thin(MEAN_DRAWS), since.days["repeats"].sum()
    bought = np.ravel(fit.purchases(since.customers, since.horizon).repeated().total()) * since.scale
    checks = {"purchases": (actual, bought)}
    if spend and "repeat_spend" in since.days and actual:
        spent = np.ravel(value(fit, spend.thin(fit.size), since.customers, since.horizon).repeated().total())
        if len(spent) == len(bought):
            net = since.days["repeat_spend"].sum() - since.days["refunds"].sum()
            checks["spend per purchase"] = net / actual, spent * since.scale / np.maximum(bought, 1)
    for name, (happened, draws) in checks.items():
        low, high = np.quantile(draws, [_SURPRISING, 1 - _SURPRISING])
        if draws.mean() > 0 and not low <= happened <= high and abs(miss := happened / draws.mean() - 1) > 0.1:
            reasons.append(
                f"its customers' {name} came out {abs(miss):.0%} {'above' if miss > 0 else 'below'} forecast"
            )
    return reasons
