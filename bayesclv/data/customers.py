"""The checks that a customer table passes before a model reads it."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from bayesclv.data.rows import Rows, read_rows
from bayesclv.data.units import conversion

HISTORY = ("frequency", "recency", "T")
AMOUNTS = ("paid_repeats", "first_amount")
MOST_OPPORTUNITIES = 10_000
_HINT = "Make one from an order log with `summarize`."
_RECENCY = "Recency is the time from the first purchase to the last, not the time since the last."


def read_customers(table: Any, needed: Iterable[str], optional: Iterable[str] = ()) -> Rows:
    rows = read_rows(table, "customer table", list(needed), optional, _HINT)
    rows.refuse(rows.count != np.floor(rows.count), "Column 'count' is not a whole number")
    return rows


def with_histories(rows: Rows, unit: str | None) -> Rows:
    """Add `frequency`, `T` and `recency`, with times in `unit`."""
    x, t_x, T = rows.non_negative("frequency", whole=True), rows.non_negative("recency"), rows.non_negative("T")
    rows.refuse(t_x > T * (1 + 1e-12), "Column 'recency' exceeds 'T'", _RECENCY)
    rows.refuse((x == 0) & (t_x > 0), "Column 'recency' is above 0 with no repeat purchase", _RECENCY)
    counting = "Frequency counts the repeat purchases, not the first."
    rows.refuse((x > 0) & (t_x == 0), "Column 'recency' is 0 despite repeat purchases", f"{_RECENCY} {counting}")
    return rows.adding(frequency=x).with_times(unit, T=T, recency=np.minimum(t_x, T))


def check_opportunities(rows: Rows) -> None:
    """Refuse histories that are not counts of discrete opportunities in the rows' unit."""
    fix = "Make the table with `summarize_opportunities`."
    for name in ("recency", "T"):
        rows.refuse(
            rows.numbers(name) != rows.columns[name], f"Column {name!r} counts another unit than the {rows.unit}"
        )
        rows.refuse(rows.columns[name] % 1 != 0, f"Column {name!r} is not a whole number of opportunities", fix)
    rows.refuse(rows.columns["T"] > MOST_OPPORTUNITIES, f"Column 'T' is over the limit of {MOST_OPPORTUNITIES:,}")
    cause = "Column 'frequency' exceeds 'recency', the last opportunity that was taken,"
    rows.refuse(rows.columns["frequency"] > rows.columns["recency"], cause, fix)


def with_amounts(rows: Rows, *, first_purchase: bool) -> Rows:
    """Add `paid` (the repeats that say something on spend), their `mean` amount and the `first` amount, or 0."""
    x = rows.non_negative("frequency", whole=True)
    mean = rows.numbers("monetary_value", blank=-1e-300)
    rows.refuse((x > 0) & (mean == -1e-300), "Column 'monetary_value' is blank despite repeat purchases")
    rows.refuse((x > 0) & (mean < 0), "Column 'monetary_value' is negative", "`summarize` nets refunds rightly.")
    paid = rows.non_negative("paid_repeats", whole=True) if "paid_repeats" in rows else x
    rows.refuse(paid > x, "Column 'paid_repeats' exceeds 'frequency'")
    paid = paid * (mean > 0)
    known = first_purchase and "first_amount" in rows
    first = rows.non_negative("first_amount", blank=0) if known else np.zeros(len(rows))
    return rows.adding(paid=paid, mean=np.where(paid > 0, mean * (x / np.maximum(paid, 1)), 0.0), first=first)


def first_and_last_day(rows: Rows) -> tuple[np.ndarray, int]:
    """Each customer's first purchase and the table's one end of observation, in days since 1970-01-01."""
    dates = pd.to_datetime(rows.frame["first_date"].to_pandas(), format="ISO8601", errors="coerce")
    rows.refuse(dates.isna().to_numpy(), "Column 'first_date' is blank or not a date")
    first = dates.dt.tz_localize(None).to_numpy().astype("datetime64[D]").astype(np.int64)
    ends = first + np.round(rows.columns["T"] * conversion(rows.unit, "day")).astype(np.int64)
    fix = "Calendar effects need one end of observation for the whole table, as `summarize` gives."
    rows.refuse(
        ends != np.bincount(ends - ends.min()).argmax() + ends.min(), "'first_date' plus 'T' is another day", fix
    )
    return first, int(ends[0])
