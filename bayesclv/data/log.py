"""From a log's rows to its purchase days, the step shared by every table made from a log."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Unpack

import narwhals as nw
import pandas as pd

from bayesclv.data.dates import DateLike, day_number, iso
from bayesclv.data.engines import Frame, Table, aggregate, count_of, stacked, to_pandas
from bayesclv.data.grouping import RUN_START, in_parts, sum_by_customer_day, with_customer_minimum
from bayesclv.data.log_checks import check_last_days
from bayesclv.data.orders import LogColumns, Orders, orders_of
from bayesclv.notices import counted, notice, tell

NEVER = 1_000_000  # the `first_day` of a customer who has only refunds


@dataclass(frozen=True)
class Window:
    """The last day of observation and the last day of the holdout, which are equal without one."""

    end: int
    holdout_end: int

    @property
    def has_holdout(self) -> bool:
        return self.holdout_end > self.end


def purchase_days(log: Table, **columns: Unpack[LogColumns]) -> Frame:
    """A log with the rows of each customer and calendar day merged, in the log's own engine.

    Args:
        log: A table of orders.
        **columns: `customer`, `date`, `amount`, `quantity`, `price` and `date_format`, as in `summarize`.

    Returns:
        A narwhals frame in no set order, with `customer_id`, `day` (days since 1970-01-01), the net `amount` if the
        log has amounts, `is_purchase` (false where refunds cancel or exceed the day's purchases) and `first_day`
        (the customer's first purchase, or `NEVER`).
    """
    return merged_days(orders_of(log, **columns)).drop(RUN_START, strict=False)


def daily_totals(
    log: Table, *, end: DateLike | None = None, holdout_end: DateLike | None = None, **columns: Unpack[LogColumns]
) -> pd.DataFrame:
    """What the customers of `summarize` did on each calendar day, computed in the log's own engine.

    Args:
        log: A table of orders.
        end: The last day. Customers who first bought later are left out. Defaults to the log's last day.
        holdout_end: A later day to which the same customers are followed.
        **columns: `customer`, `date`, `amount`, `quantity`, `price` and `date_format`, as in `summarize`.

    Returns:
        One row per day from the first purchase on: `day` (days since 1970-01-01), `new_customers` and `repeats`,
        and if the log has amounts, `repeat_spend`, `paid_repeats` and `refunds`.
    """
    orders = orders_of(log, **columns)
    window = window_of(orders, end, holdout_end, columns.get("date_format"))
    terms = {"new_customers": (nw.col("day") == nw.col("first_day")).cast(nw.Int64), **repeat_terms(orders)}

    def by_day(days: Frame) -> Frame:
        return nw.from_native(to_pandas(days.select("day", **terms).group_by("day").agg(nw.col(*terms).sum())))

    totals = observed_days(orders, window, by_day).to_native()
    totals = totals.astype({name: float if name in ("repeat_spend", "refunds") else "int64" for name in totals})
    first = totals["day"][totals["new_customers"] > 0].min()
    # A refund that precedes every purchase counts on the first day, so that the totals equal the customer table's.
    totals = totals.assign(day=totals["day"].clip(lower=first)).groupby("day").sum()
    return totals.reindex(pd.RangeIndex(first, window.holdout_end + 1, name="day"), fill_value=0).reset_index()


def window_of(orders: Orders, end: DateLike | None, holdout_end: DateLike | None, date_format: str | None) -> Window:
    if end is None:
        if holdout_end is not None:
            raise ValueError("holdout_end= needs end=, the last day before the holdout.")
        check_last_days(orders)
        tell(f"Observation ends on {iso(orders.last_day)}, the log's last day. Set end= if it ran longer.")
        return Window(orders.last_day, orders.last_day)
    last = day_number(end, "end", date_format)
    if last < orders.first_day:
        raise ValueError(
            f"There is no purchase on or before end={iso(last)}: the log starts on {iso(orders.first_day)}."
        )
    if holdout_end is None:
        return Window(last, last)
    window = Window(last, day_number(holdout_end, "holdout_end", date_format))
    if not window.has_holdout:
        raise ValueError(
            f"The holdout has no length: holdout_end={iso(window.holdout_end)} must be after end={iso(last)}."
        )
    if window.holdout_end > orders.last_day:
        tell(f"The log stops on {iso(orders.last_day)}, so the holdout has no purchases from then to its end.")
    return window


def merged_days(orders: Orders) -> Frame:
    """One row per customer and day; see `purchase_days`."""
    sums = list(orders.measures)
    if not orders.has_refunds:
        days = sum_by_customer_day(orders.rows, sums).with_columns(is_purchase=nw.lit(True))
        return with_customer_minimum(days, "day", "first_day")

    measure = nw.col(name := sums[0])
    days = sum_by_customer_day(orders.rows.with_columns(_gross=measure.abs()), [name, "_gross"])
    # In floating point 0.1 + 0.2 - 0.3 is above zero, yet that day is no purchase.
    net = measure * (measure.abs() > orders.precision * nw.col("_gross")).cast(nw.Float64)
    days = days.with_columns(net.alias(name)).with_columns(is_purchase=(measure > 0) | (nw.col("_gross") == 0))
    days = days.with_columns(first_day=nw.when("is_purchase").then("day").otherwise(NEVER)).drop("_gross")
    return with_customer_minimum(days, "first_day", "first_day")


def observed_days(orders: Orders, window: Window, reduce: Callable[[Frame], Frame] = lambda days: days) -> Frame:
    """The merged days, through the holdout, of the customers who bought by the end. Says what is left out.

    `reduce` is applied to some whole customers' days at a time, and its results are stacked.
    """
    size = int(orders.daily.sum())
    if orders.last_day <= window.end and not orders.has_refunds:
        return stacked(in_parts(orders.rows, size, lambda rows: reduce(merged_days(replace(orders, rows=rows)))))
    day, first_day = nw.col("day"), nw.col("first_day")

    def observe(rows: Frame) -> tuple[Frame | None, Counter[str]]:
        days = merged_days(replace(orders, rows=rows)).filter(day <= window.holdout_end)
        counts = aggregate(
            days,
            cancelled=count_of(~nw.col("is_purchase")),
            acquired=count_of((day == first_day) & (day <= window.end)),
            late=count_of((day == first_day) & (day > window.end)),
        )
        if counts["cancelled"]:
            never = days.filter(first_day > window.holdout_end).select("customer_id").unique()
            counts |= aggregate(never, refunded=nw.len())
        observed = reduce(days.filter(first_day <= window.end)) if counts["acquired"] else None
        return observed, Counter({name: count for name, count in counts.items() if count})

    parts = in_parts(orders.rows, size, observe)
    counts = sum((own for _, own in parts), Counter[str]())
    if not counts["acquired"]:
        raise ValueError(f"There is no purchase on or before {iso(window.end)}: every day nets to a refund.")
    if counts["cancelled"]:
        message = (
            f"Refunds bring {counted(counts['cancelled'], 'customer-day')} to zero or less: these are not purchases."
        )
        if counts["refunded"]:
            message += f" Left out {counted(counts['refunded'], 'customer')} with nothing but such days."
        notice(message)
    if counts["late"]:
        notice(f"Left out {counted(counts['late'], 'customer')} whose first purchase came after {iso(window.end)}.")
    return stacked(part for part, _ in parts if part is not None)


def tell_account(orders: Orders, end: int) -> None:
    """Say how the rows that were read add up to the purchases through `end`, for a user to check against their shop."""
    observed = orders.until(end)
    rows, account = int(observed.daily.sum()), replace(orders.account, left_out=dict(orders.account.left_out))
    money = {"total": nw.col("amount").sum()} if "amount" in orders.measures else {}
    found = aggregate(merged_days(observed), days=nw.len(), purchases=count_of(nw.col("is_purchase")), **money)
    account.add(f"after {iso(end)}", account.used - rows)
    account.add("merged with another of the same customer and day", rows - found["days"])
    account.add("for a day on which refunds leave no purchase", found["days"] - found["purchases"])
    total = f" The total amount, net of refunds, is {found['total']:,.2f}." if money else ""
    parts = [account.causes()] * bool(account.left_out) + [counted(account.used, "purchase")]
    tell(f"Read {counted(account.read, 'row')}: {'; '.join(parts)}.{total}")


def repeat_terms(orders: Orders, through: int | None = None) -> dict[str, nw.Expr]:
    """What one merged day adds to the repeat purchases and the refunds, if it is no later than `through`."""
    repeat, refund = nw.col("is_purchase") & (nw.col("day") > nw.col("first_day")), ~nw.col("is_purchase")
    if through is not None:
        repeat, refund = (kind & (nw.col("day") <= through) for kind in (repeat, refund))
    terms = {"repeats": repeat.cast(nw.Int64)}
    if "amount" in orders.measures:
        amount = nw.col("amount")
        terms["repeat_spend"] = amount * repeat.cast(nw.Float64)
        terms["paid_repeats"] = (repeat & (amount > 0)).cast(nw.Int64)
        terms["refunds"] = amount.abs() * refund.cast(nw.Float64)
    return terms
