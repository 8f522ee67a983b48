"""A user's table as NumPy columns, and the merging of its equal rows."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

import narwhals as nw
import numpy as np
import pandas as pd

from bayesclv.data.checks import refuse_rows, require_columns
from bayesclv.data.engines import Table, open_frame
from bayesclv.data.units import conversion, unit_name
from bayesclv.data.weights import with_count

type Columns = dict[str, np.ndarray]


@dataclass(frozen=True)
class Rows:
    """The rows of an eager table, or the merged rows of a lazy one.

    Attributes:
        frame: The rows as they came, in an eager narwhals frame.
        lazy: The lazy table that `frame` was merged from, or None.
        columns: The checked numbers that a model reads, by name.
        count: How many customers each row stands for.
        unit: The unit of every time in `columns`, or None if it is not known.
    """

    frame: nw.DataFrame
    lazy: nw.LazyFrame | None
    columns: Columns
    count: np.ndarray
    unit: str | None = None

    def __len__(self) -> int:
        return len(self.count)

    def __contains__(self, column: str) -> bool:
        return column in self.frame.columns

    @property
    def ids(self) -> np.ndarray | None:
        return self.frame["customer_id"].to_numpy() if "customer_id" in self else None

    def adding(self, **columns: np.ndarray) -> Self:
        return replace(self, columns=self.columns | columns)

    def taking(self, positions: np.ndarray) -> Self:
        """The rows at some positions, as an eager table."""
        frame, columns = nw.maybe_reset_index(self.frame[positions]), select(self.columns, positions)
        return replace(self, frame=frame, lazy=None, columns=columns, count=self.count[positions])

    def refuse(self, bad: np.ndarray, cause: str, fix: str = "") -> None:
        """Refuse the table if any row is `bad`."""
        if bad.any():
            among = " (among the table's distinct rows)" if self.lazy is not None else ""
            refuse_rows(bad, cause + among, ids=self.ids, fix=fix)

    def numbers(self, column: str, *, blank: float | None = None) -> np.ndarray:
        """A column of finite numbers. Blanks are refused unless `blank` gives their value."""
        series = self.frame[column]
        if series.dtype.is_temporal():
            raise ValueError(f"Column {column!r} holds dates or durations, where plain numbers are needed.")
        if series.dtype.is_numeric() or series.dtype == nw.Boolean:
            values = np.array(series.cast(nw.Float64).to_numpy(), np.float64)
        else:
            values = np.array(pd.to_numeric(series.to_pandas().astype(object), errors="coerce"), np.float64)
            self.refuse(np.isnan(values) & ~series.is_null().to_numpy(), f"Column {column!r} is not a number")
        if blank is not None:
            values[np.isnan(values)] = blank
        self.refuse(~np.isfinite(values), f"Column {column!r} is blank or infinite")
        return values

    def non_negative(self, column: str, *, whole: bool = False, blank: float | None = None) -> np.ndarray:
        values = self.numbers(column, blank=blank)
        self.refuse(values < 0, f"Column {column!r} is negative")
        if whole:
            self.refuse(values != np.floor(values), f"Column {column!r} is not a whole number")
        return values

    def days(self, column: str) -> np.ndarray:
        """A column of dates, or of text such as 2024-01-31, as days since 1970-01-01."""
        values = self.frame[column].to_pandas()
        dates = (
            values
            if values.dtype.kind == "M"
            else pd.to_datetime(values.astype(str), format="ISO8601", errors="coerce")
        )
        self.refuse(dates.isna().to_numpy(), f"Column {column!r} is blank or not a date like 2024-01-31")
        return dates.dt.tz_localize(None).to_numpy().astype("datetime64[D]").astype(np.int64)

    def labels(self, column: str) -> tuple[np.ndarray, list[int | str]]:
        """Each row's position among a column's distinct labels, and those labels in the column's own order."""
        codes, distinct_values = pd.factorize(self.frame[column].to_pandas(), sort=True)
        self.refuse(codes < 0, f"Column {column!r} is blank")
        return codes, [label(value) for value in distinct_values]

    def with_times(self, unit: str | None, **times: np.ndarray) -> Self:
        """Add columns of times, converted from the table's `unit` column to `unit` or, without one, to the table's."""
        if "unit" not in self:
            return replace(self.adding(**times), unit=unit)
        codes, spellings = self.labels("unit")
        names = [unit_name(str(spelling)) for spelling in spellings]
        unit = unit or names[0]
        factors = np.array([conversion(name, unit) for name in names])[codes]
        return replace(self.adding(**{name: values * factors for name, values in times.items()}), unit=unit)

    def merged(self) -> tuple[Columns, np.ndarray]:
        """The distinct rows in a fixed order, with their total counts."""
        first, inverse = distinct(self.columns.values())
        count = np.bincount(inverse, self.count)
        if not count.any():
            raise ValueError("Column 'count' is 0 in every row.")
        return select(self.columns, first[count > 0]), count[count > 0]


def read_rows(table: Table, kind: str, needed: Sequence[str], optional: Iterable[str] = (), hint: str = "") -> Rows:
    """Start reading a table of any library. A lazy one is merged on the named columns before it is collected."""
    optional = list(optional)
    frame = with_count(open_frame(table, kind), [*needed, *optional])
    present = frame.collect_schema().names()
    require_columns(present, needed, kind, hint)
    lazy = frame if isinstance(frame, nw.LazyFrame) else None
    if lazy is not None:
        keys = [name for name in dict.fromkeys([*needed, *optional, "unit"]) if name in present and name != "count"]
        weight = nw.col("count").sum() if "count" in present else nw.len()
        frame = lazy.group_by(keys).agg(weight.alias("count")).collect(backend="pyarrow")
    if not len(frame):
        raise ValueError(f"The {kind} has no rows.")
    rows = Rows(frame, lazy, {}, np.ones(len(frame)))
    return replace(rows, count=rows.non_negative("count")) if "count" in rows else rows


def label(value: object) -> int | str:
    """A cohort or category as a whole number or text, the same whichever library or column type held it."""
    if isinstance(value, bool | np.bool_):
        return str(value)
    if isinstance(value, int | float | np.number) and float(value).is_integer():
        return int(value)
    return str(value).removesuffix(" 00:00:00")


def distinct(columns: Iterable[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """The position of one row of each distinct kind, sorted by the columns in turn, and each row's kind."""
    packed, size = np.zeros(1, np.int64), 1
    for column in columns:
        codes, values = pd.factorize(column, sort=True, use_na_sentinel=False)
        if size * len(values) >= 2**63:
            packed, seen = pd.factorize(packed, sort=True)
            size = len(seen)
        packed, size = packed * len(values) + codes, size * len(values)
    kinds = pd.factorize(packed, sort=True)[0]
    first = np.empty(kinds.max() + 1, np.int64)
    first[kinds] = np.arange(len(kinds))
    return first, kinds.astype(np.int64)


def select(columns: Mapping[str, np.ndarray], rows: np.ndarray | slice) -> Columns:
    return {name: values[rows] for name, values in columns.items()}
