"""A holdout check's result, built alike from every kind of model's forecasts."""

from collections.abc import Sequence
from dataclasses import dataclass
from html import escape

import numpy as np
import pandas as pd
import xarray as xr

from bayesclv.forecast.forecast import Forecast
from bayesclv.validation.reliability import Reliability
from bayesclv.validation.scores import pit_shares, point_scores, row_scores, total_scores


@dataclass(frozen=True)
class Target:
    """One forecast quantity beside what happened. Each array is for one customer of each row.

    Attributes:
        name: Labels the scores.
        forecast: The model's forecast.
        actual: What happened, or NaN where it is not defined.
        naive: The baseline's forecast.
        adds_up: False for a mean, which has no total and is scored only as a point.
        periods: Draws of the total in each period, over (chain, draw, period), if they are at hand.
    """

    name: str
    forecast: Forecast
    actual: np.ndarray
    naive: np.ndarray
    adds_up: bool = True
    periods: xr.DataArray | None = None

    def totals(self) -> np.ndarray:
        return (self.forecast.repeated().total() if self.periods is None else self.periods.sum("period")).to_numpy()


@dataclass(frozen=True, repr=False)
class Holdout:
    """How forecasts compare with what happened next.

    Attributes:
        scores: A row per target. Of the whole table: the `actual` total, the `forecast` mean, its interval from `lower`
            to `upper`, whether it `held`, its `total_crps` and the baseline's `naive` total. Per customer: `mae`,
            `rmse`, `bias` (forecast less actual), `correlation`, `crps` and `coverage`, then the baseline's first four.
            `coverage` is the share of randomised PIT values inside the interval, which should be near `prob`.
        customers: For each target, a table of each row's `actual`, `forecast`, `naive`, `crps`, `pit_lower`,
            `pit_upper` and `count`.
        months: With a log, the same scores of the total for each target and calendar month. Otherwise None.
        reliability: For a purchase model, its chances of buying at all and its P(alive) against who bought.
        business: If it was asked for, the scores of the total with the new customers in it, beside `last_year`'s.
        prob: The probability of every interval.
        description: The model and the holdout in words.
    """

    scores: pd.DataFrame
    customers: dict[str, pd.DataFrame]
    prob: float
    description: str
    months: pd.DataFrame | None = None
    reliability: Reliability | None = None
    business: pd.DataFrame | None = None

    @classmethod
    def of(cls, targets: Sequence[Target], prob: float, description: str) -> "Holdout":
        customers = {target.name: _by_customer(target) for target in targets}
        scores = [_scores(target, customers[target.name], prob) for target in targets]
        return cls(pd.DataFrame(scores, pd.Index(list(customers), name="target")), customers, prob, description)

    def pit(self, target: str | None = None, bins: int = 10) -> np.ndarray:
        """The share of customers in each equal bin of the randomised PIT. A calibrated forecast's are all alike."""
        names = [name for name, table in self.customers.items() if "pit_lower" in table]
        if target is not None and target not in names:
            raise ValueError(f"target must be one of {', '.join(map(repr, names))}, not {target!r}.")
        return _pit(self.customers[target or names[0]], np.linspace(0, 1, bins + 1))

    def _parts(self) -> list[tuple[str, pd.DataFrame]]:
        parts = [(f"{self.description}, with {self.prob:.0%} intervals", self.scores.T.rename_axis(columns=None))]
        if self.months is not None:
            parts.append(("By calendar month", self.months.drop(columns="total_crps")))
        if self.business is not None:
            parts.append(("The whole business, new customers included", self.business))
        if self.reliability is not None:
            parts.append((self.reliability.verdict, self.reliability.groups))
        return [(heading, table.map(_shown)) for heading, table in parts]

    def __repr__(self) -> str:
        return "\n\n".join(f"{heading}\n{table.to_string(max_rows=30)}" for heading, table in self._parts())

    def _repr_html_(self) -> str:
        return "".join(
            f"<p>{escape(heading)}</p>{table.to_html(max_rows=30, border=0)}" for heading, table in self._parts()
        )


def _by_customer(target: Target) -> pd.DataFrame:
    rows = target.forecast.rows
    columns = {"actual": target.actual, "forecast": target.forecast.mean().to_numpy(), "naive": target.naive}
    if target.adds_up:
        columns |= row_scores(target.forecast, target.actual)
    ids = None if rows.ids is None else pd.Index(rows.ids, name="customer_id")
    return pd.DataFrame(columns | {"count": rows.count}, ids)


def _scores(target: Target, table: pd.DataFrame, prob: float) -> dict[str, float]:
    actual, forecast, naive, count = table.dropna()[["actual", "forecast", "naive", "count"]].to_numpy().T
    scores: dict[str, float] = {"customers": round(count.sum())}
    if target.adds_up:
        scores |= total_scores(target.totals(), count @ actual, prob)
        scores |= {"forecast": count @ forecast, "naive": count @ naive}
    scores |= point_scores(forecast, actual, count)
    if target.adds_up:
        scores["crps"] = np.average(table["crps"], weights=count)
        scores["coverage"] = _pit(table, np.array([1 - prob, 1 + prob]) / 2).item()
    return scores | {f"naive_{name}": score for name, score in point_scores(naive, actual, count).items()}


def _pit(table: pd.DataFrame, edges: np.ndarray) -> np.ndarray:
    lower, upper, count = table[["pit_lower", "pit_upper", "count"]].to_numpy().T
    return pit_shares(lower, upper, count, edges)


def _shown(value: float) -> str:
    if isinstance(value, bool | np.bool_):
        return "yes" if value else "no"
    return "" if pd.isna(value) else f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"
