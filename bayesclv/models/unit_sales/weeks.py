"""A weekly units table as the trial/repeat model reads it."""

from dataclasses import dataclass

import narwhals as nw
import numpy as np

from bayesclv.data.engines import Table, is_lazy, open_frame
from bayesclv.data.rows import Rows
from bayesclv.data.unit_counts import unit_counts

MOST_WEEKS, MOST_TRIERS = 1040, 10**12
LIMITS = f"{MOST_WEEKS:,} weeks or {MOST_TRIERS:.0e} customers"


@dataclass(frozen=True)
class Weeks:
    """Each week's `triers`, its `counts` of customers over (week, units), and the `library` of the table."""

    triers: np.ndarray
    counts: np.ndarray
    library: Table

    @property
    def units(self) -> np.ndarray:
        return np.arange(self.counts.shape[1], dtype=np.float64)

    @property
    def buyers(self) -> np.ndarray:
        return self.counts[:, 1:].sum(axis=1)

    @property
    def information(self) -> np.ndarray:
        """Roughly the precision of the log of each week's repeat buying. Its triers add noise to its buyers."""
        return np.maximum(self.buyers - self.triers, 0) ** 2.0 / np.maximum(self.buyers, 1)

    @property
    def has_repeat_weeks(self) -> bool:
        return bool(self.triers[:-1].any())

    def rows(self, through: int) -> Rows:
        """The weeks from 1 as the rows of a forecast."""
        columns = {"week": np.arange(1, through + 1)}
        return Rows(nw.from_dict(columns, backend=self.library), None, columns, np.ones(through), "week")


def read_weeks(table: Table) -> Weeks:
    triers, counts = unit_counts(table)
    if len(triers) > MOST_WEEKS or triers.sum(dtype=np.float64) > MOST_TRIERS:
        raise ValueError(f"The weekly units table is past the limit of {LIMITS}.")
    frame = open_frame(table, "weekly units table")
    return Weeks(triers, counts, "pandas" if is_lazy(frame) else frame.implementation)
