"""Covariates that vary by customer and date, held in one column of the customer table each.

A cell lists its customer's changes as text, such as "2024-01-05=1;2024-01-12=0", and a plain number never changes. So
the table stays the only thing that a question needs, and its size follows the changes rather than the days.
"""

from dataclasses import dataclass
from typing import Self

import narwhals as nw
import numpy as np
import pandas as pd

from bayesclv.data.engines import Table
from bayesclv.data.ids import spelled_as_in_logs
from bayesclv.data.rows import Rows, read_rows

_ALWAYS, _DAYS = -(1 << 22), 1 << 23  # a day before any date, and a span that holds all dates
_KEYS = ("customer_id", "date")


def with_changes(customers: Table, changes: Table) -> Table:
    """Add covariates that vary by date to a customer table, for a model's `varying=`.

    Args:
        customers: An eager table with `customer_id`, or for `analyze` and `backtest` an order log. A column that it has
            already is replaced.
        changes: An eager table with `customer_id`, `date` and a numeric column for each covariate. A value holds from
            its date until the customer's next, a blank changes nothing, and before the first the value is 0. Dates
            after the end of observation are the plan that forecasts follow.
    """
    table, listed = read_rows(customers, "customer table", _KEYS[:1]), read_rows(changes, "table of changes", _KEYS)
    names = [name for name in listed.frame.columns if name not in _KEYS]
    if table.lazy is not None or listed.lazy is not None or not names:
        raise ValueError("with_changes takes eager tables, and changes need a column beside customer_id and date.")
    ours, theirs = (pd.Index(rows.ids) for rows in (table, listed))
    if not (ours.dtype.kind in "iuf" and theirs.dtype.kind in "iuf"):
        ours, theirs = spelled_as_in_logs(ours), spelled_as_in_logs(theirs)
    customer, ours = pd.factorize(ours, use_na_sentinel=False)
    row, day = ours.get_indexer(theirs), listed.days("date")
    if (row < 0).all():
        raise ValueError("No customer_id in the table of changes is in the customer table. Check how they are written.")
    columns = [_cells(listed, name, row, day, len(ours))[customer].tolist() for name in names]
    backend = table.frame.implementation
    added = (nw.new_series(name, cells, nw.String, backend=backend) for name, cells in zip(names, columns, strict=True))
    return table.frame.with_columns(*added).to_native()


def _cells(listed: Rows, name: str, row: np.ndarray, day: np.ndarray, customers: int) -> np.ndarray:
    tiny = np.finfo(float).tiny
    table = pd.DataFrame({"row": row, "day": day, "value": listed.numbers(name, blank=tiny)})
    table = table[(table["value"] != tiny) & (table["row"] >= 0)].drop_duplicates()
    clashes = np.isin(np.arange(len(listed)), table.index[table.duplicated(["row", "day"])])
    listed.refuse(clashes, f"Column {name!r} has two values for one customer and date")
    table = table.sort_values(["row", "day"])
    table = table[table["value"] != table.groupby("row")["value"].shift(fill_value=0)]
    dates = table["day"].to_numpy().astype("datetime64[D]").astype(str)
    text = pd.Series([f"{date}={value:.12g}" for date, value in zip(dates, table["value"], strict=True)], dtype=object)
    return text.groupby(table["row"].to_numpy()).agg(";".join).reindex(range(customers), fill_value="0").to_numpy()


def path_ids(rows: Rows, column: str) -> np.ndarray:
    """A number for each row's changes, which is the same in any table."""
    return _hashed(_text(rows, column))


@dataclass(frozen=True)
class Paths:
    """The distinct cells of a column. Each starts with a change before any date.

    Attributes:
        ids: Their `path_ids`, rising.
        path, day, value: For each change, in order: its path's position, its date, and the new value.
    """

    ids: np.ndarray
    path: np.ndarray
    day: np.ndarray
    value: np.ndarray

    @classmethod
    def of(cls, rows: Rows, column: str) -> Self:
        text = _text(rows, column)
        ids, first, inverse = np.unique(_hashed(text), return_index=True, return_inverse=True)
        items = pd.Series(text[first], dtype=object).str.split(";").explode()
        parts, path = items.str.rpartition("="), items.index.to_numpy()
        dates = pd.to_datetime(parts[0], format="%Y-%m-%d", errors="coerce")
        value, is_dated = pd.to_numeric(parts[2], errors="coerce").to_numpy(float), (parts[1] == "=").to_numpy()
        day = np.where(is_dated, dates.to_numpy().astype("datetime64[D]").astype(np.int64), _ALWAYS + 1)
        bad = ~np.isfinite(value) | (is_dated & dates.isna().to_numpy())
        bad[1:] |= (path[1:] == path[:-1]) & (day[1:] <= day[:-1])
        cause = f"Column {column!r} is neither a number nor a list of changes"
        rows.refuse(np.isin(inverse, path[bad]), cause, "Make it with `with_changes`.")
        starts = np.searchsorted(path, every := np.arange(len(ids)))
        return cls(ids, np.insert(path, starts, every), np.insert(day, starts, _ALWAYS), np.insert(value, starts, 0))

    def position(self, ids: np.ndarray, day: np.ndarray) -> np.ndarray:
        """The change that is in force on each of these paths on its day."""
        wanted = np.searchsorted(self.ids, ids) * _DAYS + np.clip(day, _ALWAYS, -_ALWAYS - 1).astype(np.int64)
        return np.searchsorted(self.path * _DAYS + self.day, wanted, side="right") - 1

    def after(self, ids: np.ndarray, day: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The later changes: for each, which of these paths it is on, and its position."""
        start = self.position(ids, day) + 1
        sizes = self.position(ids, np.full(len(ids), np.inf)) + 1 - start
        owner = np.repeat(np.arange(len(ids)), sizes)
        return owner, np.arange(len(owner)) + (start - np.cumsum(sizes) + sizes)[owner]

    def fingerprint(self, ids: np.ndarray, day: np.ndarray) -> np.ndarray:
        """A number that is the same for paths that agree from their day on."""
        values = pd.util.hash_array(self.value, categorize=False)
        sums = np.cumsum(pd.util.hash_array(values + self.day.astype(np.uint64), categorize=False))
        now = self.position(ids, day)
        return values[now] + sums[self.position(ids, np.full(len(ids), np.inf))] - sums[now]


def _text(rows: Rows, column: str) -> np.ndarray:
    cells = rows.frame[column].to_pandas()
    rows.refuse(cells.isna().to_numpy(), f"Column {column!r} is blank")
    return (cells.astype(float) if cells.dtype.kind in "biu" else cells).astype(str).to_numpy(object)


def _hashed(text: np.ndarray) -> np.ndarray:
    return (pd.util.hash_array(text) >> np.uint64(1)).astype(np.int64)
