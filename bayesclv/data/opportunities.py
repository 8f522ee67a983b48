"""From a log to the customer table of discrete opportunities."""

from collections.abc import Iterable
from typing import Unpack

import narwhals as nw
import numpy as np

from bayesclv.data.dates import DateLike, iso
from bayesclv.data.engines import Table, with_mapped
from bayesclv.data.log import Window, observed_days, window_of
from bayesclv.data.log_checks import check_amounts
from bayesclv.data.orders import LogColumns, orders_of
from bayesclv.data.periods import period_labels, period_numbers
from bayesclv.data.summary import customer_sums, customer_table
from bayesclv.data.units import unit_name
from bayesclv.notices import notice


def summarize_opportunities(
    log: Table,
    *,
    unit: str = "year",
    end: DateLike | None = None,
    holdout_end: DateLike | None = None,
    keep: str | Iterable[str] = (),
    **columns: Unpack[LogColumns],
) -> Table:
    """Turn a log into the table of `BetaGeoBetaBinomial`, where each calendar period is one opportunity to buy.

    Opportunities are counted from the period after a customer's first purchase. All the purchases of one period are
    one purchase, with their amounts added.

    Args:
        log: A table of orders, in any engine that `summarize` takes.
        unit: The calendar period: `"year"`, `"quarter"`, `"month"`, `"week"` (from Monday) or `"day"`.
        end: The last day of observation. A period that it cuts short still counts, with a notice.
        holdout_end: The last day of a holdout. With one, `end` must be the last day of a period.
        keep: Columns to carry over as covariates.
        **columns: `customer`, `date`, `amount`, `quantity`, `price` and `date_format`, as in `summarize`.

    Returns:
        The columns of `summarize`: `frequency` counts the opportunities taken, `recency` is the last of them and `T`
        is the number of opportunities.
    """
    unit = unit_name(unit)
    orders = orders_of(log, keep=keep, **columns)
    window = window_of(orders, end, holdout_end, columns.get("date_format"))
    check_amounts(orders.until(window.holdout_end))
    calendar = np.arange(orders.first_day, window.holdout_end + 2)
    period = dict(zip(calendar.tolist(), period_numbers(calendar, unit).tolist(), strict=True))
    if window.has_holdout and period[window.end] == period[window.end + 1]:
        raise ValueError(f"With a holdout, end must be the last day of a {unit}, and {iso(window.end)} is not.")
    if period[window.holdout_end] == period[window.holdout_end + 1]:
        notice(
            f"{period_labels(calendar[-1:], unit)[0]} counts as a whole opportunity, though it is observed only to "
            f"{iso(window.holdout_end)}. Unless it is complete, stop at the last day of a {unit}."
        )

    days = observed_days(orders, window)
    first_dates = days.group_by("customer_id").agg(nw.col("first_day").min())
    days = with_mapped(days, "day", "_period", period).with_columns(nw.col("_period").cast(nw.Int64))
    money = [nw.col("amount").sum()] if "amount" in orders.measures else []
    # Refunds stay apart from purchases, as they do on the clock of days.
    periods = days.group_by("customer_id", "_period", "is_purchase").agg(nw.col("first_day").min(), *money)
    periods = with_mapped(periods, "first_day", "_first", period)
    periods = periods.with_columns(day=nw.col("_period"), first_day=nw.col("_first").cast(nw.Int64))
    clock = Window(period[window.end], period[window.holdout_end])
    return customer_table(customer_sums(periods, orders, clock), orders, clock, unit, 1.0, first_dates)
