"""Forecasts that read one scenario of how long each subscriber stays."""

import math
from typing import Protocol

import numpy as np
import xarray as xr

from bayesclv.data.rows import Columns, Rows
from bayesclv.forecast.crowds import Stays, sums_of_stays
from bayesclv.forecast.forecast import LARGEST_ARRAY, Forecast, Reread
from bayesclv.forecast.periods import MOST_PERIODS
from bayesclv.forecast.question import Answers, Question


class StayQuestion(Protocol):
    """A question whose outcome is any `price` times the `worth` of the time that a subscriber has yet to stay."""

    @property
    def horizon(self) -> float: ...

    def __call__(self, columns: Columns) -> Answers: ...

    def stays(self, columns: Columns) -> Stays: ...

    def worth(self, stays: np.ndarray) -> np.ndarray: ...

    def times(self, rows: Rows) -> np.ndarray:
        """The times at which a large cell's subscribers must be counted to tell their worth."""

    def periods(self, rows: Rows, ends: np.ndarray) -> tuple[np.ndarray, dict[str, object]]:
        """What one who is active at each of `ends` adds to that period, and any coordinates that date the periods."""


class CellForecast(Forecast):
    """A `Forecast` about subscribers. With one seed, every question about a table reads the same stays in each draw.

    So totals by any column add up to `total()`. A total costs the same whatever the number of equal subscribers, unless
    they differ in price or in the column that it is by.
    """

    def __init__(self, question: Question, asked: StayQuestion, rows: Rows, reread: Reread | None) -> None:
        super().__init__(question, rows, reread)
        self._asked = asked

    def total(self, by: str | None = None) -> xr.DataArray:
        """Draws of the outcome's sum over all subscribers, over (chain, draw), or of one sum for each label of `by`."""
        table, groups, labels = self.grouped(by)
        totals = self._labelled(self._sums(table, groups), ["chain", "draw", *([] if by is None else [by])])
        return totals if by is None else totals.assign_coords({by: labels})

    def draws(self) -> xr.DataArray:
        self._require_room("draws()")
        if (self._rows.count != 1).any():
            return super().draws()
        return self._labelled(self._sums(self._rows, np.arange(len(self._rows))), ["chain", "draw", "row"])

    def by_period(self, by: str | None = None) -> xr.DataArray:
        """Joint outcome draws in each of the periods 0, 1, 2, ... from now, over (chain, draw, period).

        They are the number active at each period's end, or what its renewals bring, and do not depend on the horizon.
        With `by`, such as "cohort", there is one path for each label, over (chain, draw, label, period). Where the
        cohorts' labels are dates, `last_date` is the last day of each period.
        """
        (table, groups, labels), horizon = self.grouped(by), self._asked.horizon
        if horizon > MOST_PERIODS or self._question.draws * len(labels) * horizon > LARGEST_ARRAY:
            raise ValueError(
                f"Paths are limited to {MOST_PERIODS:,} periods and {LARGEST_ARRAY:,} values in all. "
                "Ask for fewer periods or labels, or use fewer draws with fit.thin()."
            )
        ends = np.minimum(np.arange(math.ceil(horizon - 1e-9) + 1), horizon)
        each, coords = self._asked.periods(self._rows, ends)
        paths = each * sums_of_stays(self._question, self._asked.stays, table, groups, ends[1:], None)
        coords |= {"period": ends.astype(int) if horizon % 1 == 0 else ends}
        if by is None:
            return self._labelled(paths[:, 0], ["chain", "draw", "period"]).assign_coords(coords)
        return self._labelled(paths, ["chain", "draw", by, "period"]).assign_coords({by: labels} | coords)

    def _sums(self, table: Rows, groups: np.ndarray) -> np.ndarray:
        asked = self._asked
        return sums_of_stays(self._question, asked.stays, table, groups, asked.times(self._rows), asked.worth)[..., 0]
