"""Each customer's purchase days in order, for the models that a summary of them cannot fit."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Self

import narwhals as nw
import numpy as np
import pandas as pd

from bayesclv.data.customers import HISTORY, read_customers
from bayesclv.data.engines import Table, is_lazy, open_frame
from bayesclv.data.rows import Rows, distinct
from bayesclv.data.timing import repeat_days


@dataclass(frozen=True)
class Sequences:
    """The `days` of some rows' purchases, first ones included, with each row's starting at its entry of `offsets`."""

    offsets: np.ndarray
    days: np.ndarray

    @classmethod
    def of(cls, log: Table, rows: Rows) -> Self:
        """From the log behind some rows that have their calendar days."""
        x, first = rows.columns["frequency"].astype(np.int64), rows.columns["first_day"]
        offsets = np.r_[0, np.cumsum(x + 1)]
        days, is_repeat = np.repeat(first, x + 1), np.ones(offsets[-1], bool)
        is_repeat[offsets[:-1]] = False
        if x.any():
            repeats = repeat_days(log, rows.taking(np.flatnonzero(x)))
            repeats.sort_indices()
            days[is_repeat] = repeats.indices + first[x > 0].min()
        return cls(offsets, days)

    def of_rows(self, rows: np.ndarray) -> Self:
        lengths = np.diff(self.offsets)[rows]
        offsets = np.r_[0, np.cumsum(lengths)]
        places = np.arange(offsets[-1]) + np.repeat(self.offsets[rows] - offsets[:-1], lengths)
        return type(self)(offsets, self.days[places])

    def daily_repeats(self, count: np.ndarray, first_day: int, end_day: int) -> np.ndarray:
        """On each day after `first_day`, when the rows stand for `count` customers."""
        weights = np.repeat(count, np.diff(self.offsets))
        weights[self.offsets[:-1]] = 0
        return np.bincount(self.days - first_day, weights, end_day - first_day + 1)[1:]


def read_with_ids(table: Table, columns: Iterable[str]) -> Rows:
    """A customer table with the ids that find its rows in a log. A lazy table's one-time buyers still merge."""
    frame = open_frame(table, "customer table")
    if is_lazy(frame) and {"customer_id", "frequency"} <= set(frame.collect_schema()):
        table = frame.with_columns(customer_id=nw.when(nw.col("frequency") > 0).then("customer_id")).to_native()
    return read_customers(table, [*HISTORY, "customer_id", "first_date", *columns])


def representatives(rows: Rows, most_repeats: int | None) -> Rows:
    """One row for all those whose purchase days are sure to be equal, in order of their last purchases.

    Past `most_repeats` purchases, customers are kept at even steps along their order by frequency and last purchase.
    So the sample has the table's mix of histories, far more closely than a random one would.
    """
    x, own = rows.columns["frequency"], np.zeros(len(rows), np.uint64)
    ids = rows.frame["customer_id"][np.flatnonzero(x > 1)]
    own[x > 1] = pd.util.hash_array(ids.to_numpy(), categorize=False)
    first, kinds = distinct([x, rows.columns["last_day"], rows.columns["first_day"], *rows.columns.values(), own])
    count = np.bincount(kinds, rows.count)
    if not count.any():
        raise ValueError("Column 'count' is 0 in every row.")
    if most_repeats is not None and (repeats := rows.count @ x) > most_repeats:
        count = np.diff(np.floor(np.cumsum(count) * (most_repeats / repeats) + 0.5), prepend=0)
    kept = np.flatnonzero(count)
    kept = kept[np.argsort(rows.columns["last_day"][first[kept]], kind="stable")]
    return replace(rows.taking(first[kept]), count=count[kept])
