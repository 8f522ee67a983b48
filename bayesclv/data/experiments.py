"""The customers of an experiment, and what each of them bought."""

from collections.abc import Iterable
from dataclasses import dataclass

import narwhals as nw
import numpy as np
import pandas as pd

from bayesclv.data.checks import SHOWN_ROWS
from bayesclv.data.dates import iso
from bayesclv.data.engines import Frame, to_pandas
from bayesclv.data.ids import spelled_as_in_logs
from bayesclv.data.log import merged_days
from bayesclv.data.orders import Orders
from bayesclv.data.rows import label
from bayesclv.notices import counted, notice

FEWEST_IN_A_GROUP = 10


@dataclass(frozen=True)
class Experiment:
    """Two groups of customers, and the log's `purchase_days`. Every table is in the order of `ids`."""

    ids: pd.Index
    is_treated: np.ndarray
    days: Frame
    start: int

    def aligned(self, table: pd.DataFrame) -> pd.DataFrame:
        """A table indexed by the log's ids, with 0 for the experiment's customers that it lacks."""
        return table.set_axis(_as_text(table.index)).reindex(self.ids, fill_value=0).astype(float)

    def totals(self, first: int, last: int) -> pd.DataFrame:
        """Each customer's `purchases`, and `revenue` if the log has amounts, between two days inclusive."""
        return self._aggregated(first, last, *self._sums())

    def before(self) -> pd.DataFrame:
        """What could be known of each customer before the start, under names that a message can use."""
        dates = [nw.col("day").min().alias("first"), nw.col("day").max().alias("last")]
        table = self._aggregated(-(10**6), self.start - 1, *self._sums(), *dates)
        table[["first", "last"]] = self.start - table[["first", "last"]]
        return table.rename(
            columns={
                "purchases": "number of purchases",
                "revenue": "spend",
                "first": "time since the first purchase",
                "last": "time since the last purchase",
            }
        )

    def _sums(self) -> list[nw.Expr]:
        return [nw.col(name).sum() for name in ("purchases", "revenue") if name in self.days.columns]

    def _aggregated(self, first: int, last: int, *aggregates: nw.Expr) -> pd.DataFrame:
        days = self.days.filter(nw.col("day").is_between(first, last))
        return self.aligned(to_pandas(days.group_by("customer_id").agg(*aggregates)).set_index("customer_id"))


def experiment_of(
    orders: Orders, treated: Iterable[object], control: Iterable[object], start: int, end: int
) -> Experiment:
    """Check the groups and the window against the log."""
    if end < start:
        raise ValueError(f"end={iso(end)} is before start={iso(start)}.")
    if start > orders.last_day or end < orders.first_day:
        raise ValueError(
            f"The log runs from {iso(orders.first_day)} to {iso(orders.last_day)}, so it has no order between "
            f"start={iso(start)} and end={iso(end)}."
        )
    if end > orders.last_day:
        notice(f"The log stops on {iso(orders.last_day)}, so the lift counts nothing from then to {iso(end)}.")
    groups = {"treated": _group("treated", treated), "control": _group("control", control)}
    if len(both := groups["treated"].intersection(groups["control"])):
        raise ValueError(
            f"treated and control share {counted(len(both), 'customer')} ({', '.join(both[:SHOWN_ROWS])}). "
            "Each customer belongs to one group."
        )
    known = _as_text(pd.Index(to_pandas(orders.rows.select("customer_id").unique())["customer_id"]))
    for name, ids in groups.items():
        if len(unknown := ids.difference(known)) == len(ids):
            raise ValueError(
                f"None of the ids in {name}= is in the log: they look like {ids[0]!r}, and the log's like {known[0]!r}."
            )
        if len(unknown):
            notice(f"The log has no order of {counted(len(unknown), f'{name} customer')}, who count as buying nothing.")
    revenue = {"revenue": nw.col("amount")} if "amount" in orders.measures else {}
    days = merged_days(orders).select("customer_id", "day", purchases=nw.col("is_purchase").cast(nw.Float64), **revenue)
    ids = groups["treated"].append(groups["control"])
    return Experiment(ids, np.arange(len(ids)) < len(groups["treated"]), days, start)


def _group(name: str, ids: Iterable[object]) -> pd.Index:
    if isinstance(ids, str) or not isinstance(ids, Iterable) or hasattr(ids, "columns"):
        raise ValueError(f"{name}= is a list or one column of customer ids, not {type(ids).__name__}.")
    values = pd.Index(list(ids) if not hasattr(ids, "to_numpy") else np.asarray(ids))
    if values.dtype == bool or values.hasnans:
        raise ValueError(f"{name}= holds blanks or true and false. Give the customers' ids.")
    if len(values := spelled_as_in_logs(_as_text(values)).dropna().unique().sort_values()) < FEWEST_IN_A_GROUP:
        raise ValueError(f"{name}= has {counted(len(values), 'customer')}, and a comparison needs {FEWEST_IN_A_GROUP}.")
    return values


def _as_text(ids: pd.Index) -> pd.Index:
    """Ids that match whether a file gave them as 17, 17.0 or "17"."""
    return (ids.map(label) if ids.dtype.kind == "f" else ids).astype(str)
