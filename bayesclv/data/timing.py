"""When a customer table's repeat purchases fell, from the log behind it. The two must agree."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import narwhals as nw
import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from bayesclv.data.engines import Frame, Table, aggregate, count_of, in_engine_of, is_lazy, to_pandas
from bayesclv.data.log import purchase_days
from bayesclv.data.rows import Columns, Rows, distinct, select
from bayesclv.notices import recorded

_ENOUGH_PURCHASES = 500_000  # to measure prices by
_SAME_LOG = "Give the log that the table was summarised from."
_EAGER = "This reads each customer's own dates, and so needs an eager log and table, with customer_id."


def repeat_counts(log: Table, rows: Rows, keys: Sequence[str] = ()) -> tuple[Columns, np.ndarray]:
    """The table's repeat purchases, counted by their day, as `last_day`, and by `keys` from among `each_repeat`'s."""
    found = _repeats(log, rows)
    first, last = rows.columns["first_day"], rows.columns["last_day"]
    if "customer_id" in rows and not is_lazy(found):
        each = _listed(_by_customer(found, rows), rows)
        columns, count = {key: each[key] for key in ("last_day", *keys)}, rows.count[each["row"]]
        if not len(count):
            return columns, count
        kinds, kind = distinct(columns.values())
        return select(columns, kinds), np.bincount(kind, count)
    if set(keys) - {"first_day", "previous_day"}:
        raise ValueError(_EAGER)
    if rows.lazy is not None and is_lazy(found) and "customer_id" in rows.lazy.collect_schema():
        found = found.join(rows.lazy.select("customer_id"), on="customer_id", how="semi")
    if "previous_day" in keys:
        found = found.with_columns(previous_day=nw.col("day").shift(1).over("customer_id", order_by="day"))
        found = found.with_columns(previous_day=nw.coalesce("previous_day", "first_day"))
    counts = to_pandas(found.filter(nw.col("day") > int(first.min())).group_by("day", *keys).agg(nw.len()))
    counts = counts.rename(columns={"day": "last_day"}).sort_values(["last_day", *keys])
    columns, count = {key: counts[key].to_numpy(np.int64) for key in ("last_day", *keys)}, counts["len"].to_numpy(float)
    daily = np.bincount(columns["last_day"] - first.min(), count, rows.columns["end_day"][0] - first.min() + 1)
    expected = rows.count @ rows.columns["frequency"]
    latest = np.bincount(last - first.min(), rows.count * (last > first), len(daily))
    if (
        daily.sum() != expected
        or (daily < latest).any()
        or any((days < first.min()).any() for days in columns.values())
    ):
        raise ValueError(
            f"The log does not agree with the table: it has {daily.sum():,.0f} repeat purchases to the table's "
            f"{expected:,.0f}, or on other days. {_SAME_LOG}"
        )
    return columns, count


def each_repeat(log: Table, rows: Rows) -> Columns:
    """Each repeat purchase in order: its customer's `row` and columns, its own `last_day` and the `previous_day`."""
    return _listed(repeat_days(log, rows), rows)


def _listed(purchases: csr_array, rows: Rows) -> Columns:
    row = np.repeat(np.arange(len(rows)), np.diff(purchases.indptr))
    columns, day = select(rows.columns, row), purchases.sorted_indices().indices + rows.columns["first_day"].min()
    previous = np.where(np.diff(row, prepend=-1) > 0, columns["first_day"], np.roll(day, 1))
    return columns | {"row": row, "last_day": day.astype(np.int64), "previous_day": previous}


def repeat_days(log: Table, rows: Rows) -> csr_array:
    """A matrix over (row, day from the table's first purchase), with 1 for each repeat purchase."""
    repeats = _repeats(log, rows)
    if "customer_id" not in rows:
        raise ValueError(_EAGER)
    if is_lazy(repeats):
        wanted = in_engine_of(repeats, pd.DataFrame({"customer_id": rows.ids}))
        repeats = nw.from_native(to_pandas(repeats.join(wanted, on="customer_id", how="semi")))
    return _by_customer(repeats, rows)


def paid_purchases(log: Table, rows: Rows) -> pd.DataFrame:
    """The `customer_id`, `day`, `amount` and `is_first` of paid purchases up to the table's end of observation.

    Of a large log it collects only the customers who first bought on some evenly spaced days.
    """
    with _reading(log):
        days = purchase_days(log)
        if "amount" not in days.columns:
            raise ValueError("This one has no amounts.")
    day, first = nw.col("day"), nw.col("first_day")
    days = days.filter(nw.col("is_purchase") & (day <= int(rows.columns["end_day"][0])))
    found = aggregate(days, purchases=nw.len(), repeats=count_of(day > first))
    if (found["repeats"] or 0) < rows.count @ rows.columns["frequency"]:
        raise ValueError(f"The log does not agree with the table: it has fewer repeat purchases. {_SAME_LOG}")
    if (spacing := int(found["purchases"]) // _ENOUGH_PURCHASES) > 1:
        starts, position = np.unique(rows.columns["first_day"], return_inverse=True)
        busiest = int(starts[np.bincount(position, rows.count * rows.columns["frequency"]).argmax()])
        days = days.filter((first - busiest) % (spacing + (spacing % 7 == 0)) == 0)  # not always the same weekday
    paid = days.filter(nw.col("amount") > 0).select("customer_id", "day", "amount", is_first=day == first)
    return to_pandas(paid)


@contextmanager
def _reading(log: Table) -> Iterator[None]:
    if log is None:
        raise ValueError("This model needs the dates of purchases: pass the order log as log=, beside the table.")
    try:
        with recorded(silent=True):  # `summarize` has already said what it left out
            yield
    except ValueError as error:
        raise ValueError(f"log= takes the columns customer_id, date and amount, as `read_log` gives. {error}") from None


def _repeats(log: Table, rows: Rows) -> Frame:
    with _reading(log):
        days = purchase_days(log)
    day, end = nw.col("day"), int(rows.columns["end_day"][0])
    is_repeat = nw.col("is_purchase") & (day > nw.col("first_day")) & (day <= end)
    return days.filter(is_repeat).select("customer_id", "first_day", "day")


def _by_customer(repeats: nw.DataFrame, rows: Rows) -> csr_array:
    ids, buyers = pd.Index(rows.ids), pd.Index(repeats["customer_id"].to_numpy())
    rows.refuse(ids.duplicated(), "Column 'customer_id' repeats a customer")
    row = ids.get_indexer(buyers) if ids.dtype == buyers.dtype else ids.astype(str).get_indexer(buyers.astype(str))
    row, day = row[row >= 0], repeats["day"].to_numpy().astype(np.int64)[row >= 0]
    first, last = rows.columns["first_day"], rows.columns["first_day"].copy()
    np.maximum.at(last, row, day)
    early = np.bincount(row, day <= first[row], len(rows)) > 0
    differs = (np.bincount(row, minlength=len(rows)) != rows.columns["frequency"]) | (last != rows.columns["last_day"])
    rows.refuse(differs | early, "The log does not agree with the table's 'frequency' and 'recency'", _SAME_LOG)
    shape = len(rows), rows.columns["end_day"][0] - first.min() + 1
    return csr_array((np.ones(len(row)), (row, day - first.min())), shape=shape)
