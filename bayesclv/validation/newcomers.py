"""What a purchase fit expects of a table's customers from their first purchases alone, as the papers' checks ask."""

import numpy as np

from bayesclv.backend.tiles import draw_blocks, row_chunks
from bayesclv.data.rows import Columns, Rows, select
from bayesclv.data.units import ForecastWindow
from bayesclv.forecast import budgets
from bayesclv.models.purchases.forecaster import PurchaseForecaster


class Newcomers:
    """A table's customers with their repeat purchases forgotten, merged, under some of a fit's draws."""

    def __init__(self, fit: PurchaseForecaster, rows: Rows) -> None:
        blank = dict.fromkeys(["frequency", "recency"], np.zeros(len(rows)))
        if "last_day" in rows.columns:
            blank["last_day"] = rows.columns["first_day"]
        self._rows = rows
        self._columns, self._count = rows.adding(**blank).merged()
        self._fit = fit.thin(budgets.NEWCOMERS.draws(len(self._count)))

    def making(self, purchases: int) -> np.ndarray:
        """How many are expected to make exactly so many repeat purchases while observed, in each draw."""
        return self._sum(purchases, self._columns, 0.0)

    def purchases_by(self, days: int, day_length: float) -> np.ndarray:
        """The repeat purchases expected by so many days after the end, or before it if negative, in each draw."""
        columns, back = dict(self._columns), max(-days, 0)
        columns["T"] = np.maximum(columns["T"] - back * day_length, 0)
        if "end_day" in columns:
            columns["end_day"] = np.maximum(columns["end_day"] - back, columns["first_day"])
        return self._sum(None, columns, max(days, 0) * day_length)

    def _sum(self, purchases: int | None, columns: Columns, horizon: float) -> np.ndarray:
        fit, total = self._fit, np.zeros(self._fit.size)
        scorers = fit.scorers(self._rows, ForecastWindow(horizon), fit.seed)
        # The formulas of discrete opportunities take one length of time at a time.
        lengths = columns["T"] * fit.discrete
        for length in np.unique(lengths):
            group = np.flatnonzero(lengths == length)
            for chunk in row_chunks(len(group)):
                scorer = scorers(select(columns, group[chunk]))
                for draws in draw_blocks(len(total), chunk):
                    with np.errstate(all="ignore"):
                        values = scorer.as_if_new(draws, purchases)
                    total[draws] += values @ self._count[group[chunk]]
        return total
