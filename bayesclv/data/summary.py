"""From a log to one row per customer."""

from collections.abc import Iterable
from typing import Unpack

import narwhals as nw

from bayesclv.data.columns import Column, kept_columns
from bayesclv.data.dates import DateLike, with_date
from bayesclv.data.engines import Frame, Table, finished
from bayesclv.data.grouping import by_customer
from bayesclv.data.log import Window, observed_days, repeat_terms, window_of
from bayesclv.data.log_checks import check_history
from bayesclv.data.options import OrderOptions
from bayesclv.data.orders import Orders, orders_of
from bayesclv.data.storing import scratch, stored
from bayesclv.data.units import DAYS, unit_name

_HISTORY = ("customer_id", "frequency", "recency", "T", "monetary_value", "unit", "first_date")
_MONEY = ("first_amount", "paid_repeats", "refunds")
_HOLDOUT = ("holdout_frequency", "holdout_T", "holdout_spend")
OWN_COLUMNS = _HISTORY + _MONEY + _HOLDOUT


def summarize(
    log: Table,
    *,
    unit: str = "week",
    end: DateLike | None = None,
    holdout_end: DateLike | None = None,
    customer: str | None = None,
    date: str | None = None,
    amount: Column = None,
    quantity: Column = None,
    price: Column = None,
    date_format: str | None = None,
    keep: str | Iterable[str] = (),
    **options: Unpack[OrderOptions],
) -> Table:
    """Turn a log of orders into the customer table that the purchase and spend models take.

    The rows of one customer on one calendar day are one purchase, unless refunds cancel or exceed them. Guests, failed
    and cancelled orders and repeats of an order are left out with a notice. The work runs in the log's own engine.
    Of a lazy log, the customer table is computed once and kept there.

    Args:
        log: A pandas, Polars, PyArrow, DuckDB or PySpark table with a row per order or order line.
        unit: `"day"`, `"week"`, `"month"`, `"quarter"` or `"year"`. Times are never rounded.
        end: The last day of observation, included whole. Defaults to the log's last day.
        holdout_end: The last day of a holdout that starts the day after `end`.
        customer: The column of customer ids. This and the next four are recognised if they have a usual name.
        date: The column of dates: timestamps, dates, text or integers such as 20240131.
        amount: The column with each row's total, negative for a refund. `False` leaves money out.
        quantity: The column of units.
        price: The column with the price of one unit, where the amount is `quantity` times `price`.
        date_format: The spelling of text dates in `strptime` codes, such as `"%d/%m/%Y"`.
        keep: Columns to carry over as covariates, with their values on the day of the customer's first purchase.
        **options: How to read order ids, statuses, refunds, currencies and guests, as in `OrderOptions`.

    Returns:
        A table of the same kind as `log`, sorted by id unless it is lazy. It has `customer_id`, `frequency` (repeat
        purchases), `recency` (first to last purchase), `T` (first purchase to `end`), `unit` and `first_date`. With
        amounts it has `monetary_value` (the mean repeat purchase, 0 with none), `first_amount`, `paid_repeats` (those
        above 0) and `refunds` (the total of the days that net below zero). With a holdout it has `holdout_frequency`,
        `holdout_T` and `holdout_spend` (a total, net of refunds).

    Raises:
        ValueError: If a column is missing or ambiguous, or a date or amount is blank or unreadable, or the log
            has an unknown status, several currencies, a stray row or a stretch that is plainly missing.
    """
    unit = unit_name(unit)
    orders = orders_of(
        log,
        customer=customer,
        date=date,
        amount=amount,
        quantity=quantity,
        price=price,
        date_format=date_format,
        keep=keep,
        **options,
    )
    window = window_of(orders, end, holdout_end, date_format)
    check_history(orders, window.holdout_end)
    with scratch() as store:
        sums = observed_days(orders, window, lambda days: store(customer_sums(days, orders, window)))
        return customer_table(sums, orders, window, unit, DAYS[unit])


def customer_sums(days: Frame, orders: Orders, window: Window) -> Frame:
    """Add up each customer's merged days."""
    day, first_day = nw.col("day"), nw.col("first_day")
    sums = repeat_terms(orders, window.end if window.has_holdout else None)
    if window.has_holdout:
        sums["holdout_frequency"] = (nw.col("is_purchase") & (day > window.end)).cast(nw.Int64)
    if "amount" in orders.measures:
        sums["first_amount"] = nw.col("amount") * (nw.col("is_purchase") & (day == first_day)).cast(nw.Float64)
        if window.has_holdout:
            sums["holdout_spend"] = nw.col("amount") * (day > window.end).cast(nw.Float64)
    return by_customer(days, {"recency": (day - first_day) * sums["repeats"]}, sums)


def customer_table(
    table: Frame, orders: Orders, window: Window, unit: str, unit_length: float, first_dates: Frame | None = None
) -> Table:
    """The user's table, from the `customer_sums` of a clock that ticks `unit_length` times per `unit`.

    Where that clock does not count days, `first_dates` gives each customer's `first_day` on the calendar.
    """
    kept_columns(orders.kept, orders.kept, OWN_COLUMNS)
    counts = [name for name in ("paid_repeats", "holdout_frequency") if name in table.columns]
    table = table.with_columns(
        *(nw.col(name).cast(nw.Int64) for name in counts),
        frequency=nw.col("repeats").cast(nw.Int64),
        recency=nw.col("recency").cast(nw.Float64) / unit_length,
        T=(window.end - nw.col("first_day")).cast(nw.Float64) / unit_length,
        unit=nw.lit(unit, nw.String),
    )
    if "amount" in orders.measures:
        table = table.with_columns(monetary_value=nw.col("repeat_spend") / nw.col("frequency").clip(lower_bound=1))
    if window.has_holdout:
        table = table.with_columns(holdout_T=nw.lit((window.holdout_end - window.end) / unit_length, nw.Float64))
    if first_dates is not None:
        table = table.drop("first_day").join(first_dates, on="customer_id")
    table = with_date(table, "first_day", "first_date", orders.first_day, orders.last_day)
    if orders.kept:
        table = table.join(_first_values(orders, table), on="customer_id")
    names = [name for name in (*_HISTORY, *_MONEY, *orders.kept, *_HOLDOUT) if name in table.columns]
    # A lazy engine's sums differ in their last digits from one scan to the next, and answers are joined on them.
    return finished(stored(table.select(names)), "customer_id")


def _first_values(orders: Orders, table: Frame) -> Frame:
    """The kept values of each customer's first purchase. Of several rows that day, the fullest and then the least."""
    firsts = table.select("customer_id", day=nw.col("first_day"))
    rows = orders.rows.select("customer_id", "day", *orders.kept).join(firsts, on=["customer_id", "day"])
    rows = rows.with_columns(_blanks=nw.sum_horizontal(nw.col(name).is_null().cast(nw.Int64) for name in orders.kept))
    return rows.unique("customer_id", keep="first", order_by=["_blanks", *orders.kept]).drop("day", "_blanks")
