"""Tables for finance: what happened in each calendar period, and then what will."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import narwhals as nw
import numpy as np
import pandas as pd
import xarray as xr

from bayesclv.business.whole.business import Business, NewCustomers
from bayesclv.business.whole.forecast import BusinessForecast, SplitSums
from bayesclv.business.whole.recent import labels_of
from bayesclv.data.checks import require_probability
from bayesclv.data.engines import Table, aggregate, open_frame, to_pandas, with_mapped
from bayesclv.data.log import purchase_days
from bayesclv.data.periods import MONTHS, first_days, period_labels, period_numbers, timestamps
from bayesclv.data.units import DAYS, Horizon, horizon_in, unit_name
from bayesclv.forecast.periods import Periods
from bayesclv.models.acquisition.fit import MOST_YEARS
from bayesclv.notices import recorded

MEASURES = ("revenue", "orders", "buyers", "new_customers")
_RATIOS = {
    "revenue_per_customer": ("revenue", "customers"),
    "active_share": ("buyers", "customers"),
    "orders_per_buyer": ("orders", "buyers"),
    "revenue_per_order": ("revenue", "orders"),
}


def happened(log: Table, last: int, every: str, by: str | None = None, customers: Table = None) -> pd.DataFrame:
    """The `MEASURES` through day `last`, by `period` number and `label`: a column of `customers`, or the cohort."""
    with recorded(silent=True):  # `summarize` has said what it left out
        days = purchase_days(log)
    day, first_day = nw.col("day"), nw.col("first_day")
    days = days.filter((day <= last) & (first_day <= last)).with_columns(day=nw.max_horizontal(day, first_day))
    span = np.arange(int(aggregate(days, first=first_day.min())["first"]), last + 1)
    periods = dict(zip(span.tolist(), period_numbers(span, every).tolist(), strict=True))
    if customers is not None and by is not None:
        days = days.join(open_frame(customers, "customer table").select("customer_id", label=by), on="customer_id")
    else:
        days = with_mapped(days, "first_day", "label", periods) if by else days.with_columns(label=nw.lit(0))
    sums = {"orders": nw.col("is_purchase"), "new_customers": nw.col("is_purchase") & (day == first_day)}
    sums |= {"revenue": nw.col("amount")} if "amount" in days.collect_schema() else {}
    days = with_mapped(days, "day", "period", periods).with_columns(**{k: v.cast(nw.Float64) for k, v in sums.items()})
    each = days.group_by("label", "period", "customer_id").agg(nw.col(*sums).sum())
    each = each.with_columns(buyers=(nw.col("orders") > 0).cast(nw.Float64))
    table = to_pandas(each.group_by("label", "period").agg(nw.col(*sums, "buyers").sum())).astype({"period": np.int64})
    if by and customers is None:
        return table.assign(label=period_labels(first_days(table["label"].to_numpy(np.int64), every), every))
    return table.assign(label=labels_of(table["label"]))


@dataclass(frozen=True)
class PeriodDraws:
    """Each measure's draws for the calendar `periods` ahead. `orders` is one of the forecasts behind them."""

    business: Business
    every: str
    horizon: Horizon
    by: str | None
    orders: BusinessForecast
    periods: Periods
    ahead: dict[str, SplitSums]

    @classmethod
    def of(
        cls,
        business: Business,
        every: str,
        horizon: Horizon,
        by: str | None,
        new_customers: NewCustomers,
        seed: int | None,
        measures: Sequence[str] = MEASURES,
    ) -> Self:
        every, end = _calendar_period(every), business.end_day
        orders = business.purchases(horizon, 0, new_customers, seed)
        forecasts = {"revenue": business.value(horizon, 0, 1, new_customers, seed)} if business.spend else {}
        forecasts |= {
            "orders": orders,
            "buyers": replace(orders, name="buyers"),
            "new_customers": orders.of_acquisitions(),
        }
        periods, now = Periods.of(every, orders.horizon, business.unit, end), period_numbers(np.array(end + 1), every)
        starts = np.r_[(first_days(now, every) - end - 1) / DAYS[business.unit], periods.starts[1:]]
        ahead, asked = {}, [name for name in forecasts if name in measures]
        if shared := [name for name in asked if name != "new_customers" and forecasts[name].shape == orders.shape]:
            first, *counts = (forecasts[name] for name in shared)
            ahead = dict(zip(shared, first.split_with(counts, by, starts, every), strict=True))
        ahead = {name: ahead.get(name) or forecasts[name].split_sums(by, starts, every) for name in asked}
        return cls(business, every, horizon, by, orders, periods, ahead)

    def dates_ahead(self) -> pd.DataFrame:
        """The `first_date` and `last_date` of what is forecast in each period."""
        return xr.Dataset(coords=self.periods.coords)[["first_date", "last_date"]].to_dataframe().reset_index(drop=True)

    def table(self, log: Table, prob: float) -> pd.DataFrame:
        """What happened in the log, and then the forecast."""
        business, every, by, orders, ahead = self.business, self.every, self.by, self.orders, self.ahead
        end = business.end_day
        now = period_numbers(np.array(end + 1), every)
        if orders.is_dated(by) or not orders.is_column(by):
            past = happened(log, end, every, by if orders.is_dated(by) else None)
        else:
            past = happened(log, end, every, by, business.customers)
        labels, numbers = (
            next(iter(ahead.values())).labels,
            np.arange(past["period"].min(), now + len(self.periods.ends)),
        )
        names = pd.Index(map(str, labels))
        seen = np.maximum(names.get_indexer(past["label"]), 0), past["period"].to_numpy() - numbers[0]
        last_days = np.minimum(first_days(numbers + 1, every) - 1, end + _whole_days(business, self.horizon))
        table = pd.DataFrame({"period": timestamps(first_days(numbers, every)), "last_date": timestamps(last_days)})
        table = pd.DataFrame({by or "all": labels}).merge(table.assign(forecast=numbers >= now), how="cross")
        for name, (draws, own, _) in ahead.items():
            figures, position = np.zeros((3, len(labels), len(numbers))), names.get_indexer(list(map(str, own)))
            figures[:, *seen] = past[name].to_numpy()
            ends = np.quantile(draws, [(1 - prob) / 2, (1 + prob) / 2], axis=0, method="inverted_cdf")
            figures[:, position, now - numbers[0] :] += np.r_[[draws.mean(axis=0)], ends]
            table[[name, f"{name}_lower", f"{name}_upper"]] = figures.reshape(3, -1).T
        if orders.is_dated(by):  # a cohort has no rows before it is won
            table = table[table[by] <= np.tile(period_labels(first_days(numbers, every), every), len(labels))]
        return (table if by else table.drop(columns="all")).reset_index(drop=True)


def period_table(
    business: Business,
    log: Table,
    every: str,
    horizon: Horizon,
    by: str | None,
    new_customers: NewCustomers,
    prob: float,
    seed: int | None,
    measures: Sequence[str] = MEASURES,
) -> pd.DataFrame:
    """See `Study.periods`."""
    require_probability(prob)
    return PeriodDraws.of(business, every, horizon, by, new_customers, seed, measures).table(log, prob)


def cohort_table(
    business: Business,
    log: Table,
    every: str,
    horizon: Horizon,
    new_customers: NewCustomers,
    prob: float,
    seed: int | None,
    measures: Sequence[str] = MEASURES,
) -> pd.DataFrame:
    """See `Study.cohorts`."""
    horizon = in_whole_periods(business, horizon, every)
    table = period_table(business, log, every, horizon, "first_date", new_customers, prob, seed, measures)
    table = table.rename(columns={"first_date": "cohort"})
    cohorts = table.groupby("cohort", sort=False)
    table.insert(1, "age", cohorts.cumcount())
    table.insert(2, "customers", cohorts["new_customers"].transform("sum"))
    table = table.drop(columns=["last_date", *table.filter(like="new_customers")])
    ratios = {name: pair for name, pair in _RATIOS.items() if set(pair) <= set(table)}
    seen = table.filter(["customers", *MEASURES]).mul(~table["forecast"], axis=0)
    earlier = seen.groupby(table["age"]).cumsum() - seen
    table = table.assign(**{name: table[top] / table[bottom] for name, (top, bottom) in ratios.items()})
    indices = {f"{name}_index": table[name] * earlier[bottom] / earlier[top] for name, (top, bottom) in ratios.items()}
    return table.assign(**indices).replace([np.inf, -np.inf], np.nan)


def in_whole_periods(business: Business, horizon: Horizon, every: str) -> str:
    """The horizon, lengthened to the end of the calendar period in which it falls."""
    every = _calendar_period(every)
    last = period_numbers(np.array(business.end_day + _whole_days(business, horizon)), every)
    return f"{first_days(last + 1, every) - 1 - business.end_day} days"


def _whole_days(business: Business, horizon: Horizon) -> int:
    days = horizon_in(business.unit, horizon) * DAYS[business.unit]
    if days > MOST_YEARS * DAYS["year"]:
        raise ValueError(f"A table by period needs a horizon of at most {MOST_YEARS} years, not {horizon!r}.")
    return max(int(days + 1e-9), 1)


def _calendar_period(every: str) -> str:
    if not (isinstance(every, str) and every.strip().isalpha() and unit_name(every) in MONTHS):
        raise ValueError(f"every must be 'month', 'quarter' or 'year', not {every!r}.")
    return unit_name(every)
