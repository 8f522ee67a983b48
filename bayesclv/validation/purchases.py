"""What a purchase fit, and a spend fit with it, said of a customer table's holdout."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self, Unpack

import numpy as np
import pandas as pd

from bayesclv.business.value import value
from bayesclv.data.checks import require_columns
from bayesclv.data.customers import AMOUNTS, with_calendar_days
from bayesclv.data.dates import iso
from bayesclv.data.engines import Table, open_frame
from bayesclv.data.log import daily_totals
from bayesclv.data.orders import LogColumns
from bayesclv.data.rows import Rows
from bayesclv.data.units import Horizon, conversion
from bayesclv.forecast import budgets
from bayesclv.forecast.periods import TimedForecast, as_they_are, counted
from bayesclv.models.purchases.forecaster import PurchaseForecaster, require_forecaster
from bayesclv.models.spend.fit import SpendFit
from bayesclv.notices import recorded
from bayesclv.validation.reliability import Reliability
from bayesclv.validation.results import Target
from bayesclv.validation.scores import total_scores

HOLDOUT_COLUMNS = ("holdout_frequency", "holdout_T", "holdout_spend")
_PROBABILITY_DRAWS = 250
_HINT = "Make the table with `summarize(log, end=..., holdout_end=...)`."


@dataclass(frozen=True)
class HeldOut:
    """A customer table's rows, of which a lazy table's are merged, and the length of its holdout in the fit's unit.

    For a large table, `fit` has only as many draws as a check needs.
    """

    fit: PurchaseForecaster
    rows: Rows
    horizon: float

    @classmethod
    def read(cls, fit: PurchaseForecaster, table: Table, further: Sequence[str] = (), *, required: bool = True) -> Self:
        """Without `required`, a table that has no holdout has one of no length."""
        require_forecaster(fit)
        present = open_frame(table, "customer table").collect_schema().names()
        if required:
            require_columns(present, HOLDOUT_COLUMNS[:2], "customer table", _HINT)
        rows = fit.read(table, further, [*HOLDOUT_COLUMNS, *AMOUNTS, "refunds", "first_date"])
        fit = fit.thin(budgets.HOLDOUT.draws(rows.count.sum()))
        if "holdout_T" not in rows:
            return cls(fit, rows, 0.0)
        lengths = rows.with_times(rows.unit, length=rows.non_negative("holdout_T")).columns["length"]
        rows.refuse(lengths == 0, "Column 'holdout_T' is 0", _HINT)
        rows.refuse(~np.isclose(lengths, lengths[0]), "Column 'holdout_T' differs from the first row's", _HINT)
        return cls(fit, rows, float(lengths[0]))

    @property
    def table(self) -> Table:
        return self.rows.frame.to_native()

    @property
    def actual(self) -> np.ndarray:
        return self.rows.non_negative("holdout_frequency", whole=True)

    @property
    def end_day(self) -> int:
        """The last day before the holdout."""
        if self.fit.discrete:
            raise ValueError(f"{self.fit.model!r} counts opportunities, and cannot be followed through a log's days.")
        require_columns(self.rows.frame.columns, ["first_date", "unit"], "customer table", _HINT)
        return int(with_calendar_days(self.rows, None).columns["end_day"][0])

    def targets(self, spend: SpendFit | None, seed: int | None) -> list[Target]:
        """Purchases, and with `spend` the revenue and the mean amount."""
        rows, x, T = self.rows, self.rows.columns["frequency"], self.rows.columns["T"]
        stretch = np.divide(self.horizon, T, out=np.zeros(len(T)), where=T > 0)
        purchases = self.fit.purchases(self.table, self.horizon, seed=seed)
        targets = [Target("purchases", purchases, self.actual, x * stretch)]
        if spend is None:
            return targets
        spend = spend.thin(replace(budgets.HOLDOUT, fewest=self.fit.size).draws(rows.count.sum()))
        require_columns(rows.frame.columns, ["holdout_spend"], "customer table", _HINT)
        revenue, actual = value(self.fit, spend, self.table, self.horizon, seed=seed), rows.numbers("holdout_spend")
        spent = x * rows.numbers("monetary_value", blank=0)
        refunds = rows.non_negative("refunds", blank=0) if "refunds" in rows else 0
        targets.append(Target("revenue", revenue, actual, np.maximum(spent - refunds, 0) * stretch))
        if rows.count @ self.actual:
            overall = rows.count @ spent / max(rows.count @ x, 1)
            first = rows.numbers("first_amount", blank=overall) if "first_amount" in rows else overall
            mean = np.divide(actual, self.actual, out=np.full(len(x), np.nan), where=self.actual > 0)
            past = np.where(x > 0, spent / np.maximum(x, 1), first)
            targets.append(Target("mean spend", spend.spend(self.table, seed=seed), mean, past, adds_up=False))
        return targets

    def simulated(self, targets: Sequence[Target], every: Horizon | None = None) -> list[Target]:
        """The `targets`, with the draws of their totals by period or as one. Revenue's give those of purchases too."""
        timed = {one.name: one.forecast.repeated() for one in targets if isinstance(one.forecast, TimedForecast)}
        every, names = every or self.horizon, list(timed)
        if len(timed) == 2 and timed["purchases"].question.shape == timed["revenue"].question.shape:
            draws = timed["revenue"].recounted_by_period(every, None, [counted, as_they_are])
        else:
            draws = [forecast.by_period(every) for forecast in timed.values()]
        return [replace(one, periods=draws[names.index(one.name)]) if one.name in timed else one for one in targets]

    def days(self, log: Table, **columns: Unpack[LogColumns]) -> pd.DataFrame:
        """The `purchases` and any `revenue` by day, through the holdout. Refuses another table's log."""
        end = self.end_day
        last = end + round(self.horizon * conversion(self.rows.unit, "day"))
        with recorded(silent=True):  # `summarize` has already said what it left out
            days = daily_totals(log, end=iso(end), holdout_end=iso(last) if last > end else None, **columns)
        stated = self.rows.count @ (self.rows.columns["frequency"] + (self.actual if self.horizon else 0))
        if days["repeats"].sum() != stated:
            raise ValueError(
                f"The log has {days['repeats'].sum():,} repeat purchases by {iso(last)}, and the table {stated:,.0f}. "
                "Give the log that the table was summarised from, with the same customers."
            )
        revenue = {"revenue": days["repeat_spend"] - days["refunds"]} if "refunds" in days else {}
        return pd.DataFrame({"purchases": days["repeats"], **revenue}).set_index(days["day"])

    def reliability(self) -> Reliability:
        fit = self.fit.thin(_PROBABILITY_DRAWS)
        none, alive = fit.purchase_probability(self.table, self.horizon, 0), fit.p_alive(self.table)
        return Reliability.of(1 - none.mean().to_numpy(), alive.mean().to_numpy(), self.actual > 0, self.rows.count)

    def by_month(self, targets: Sequence[Target], days: pd.DataFrame, prob: float) -> pd.DataFrame:
        """The scores of each target's total in each calendar month, which show what a long holdout's total hides."""
        days = days.loc[self.end_day + 1 :]
        actual, scores = days.groupby(days.index.to_numpy().astype("M8[D]").astype("M8[M]")).sum(), {}
        for target in targets:
            if target.periods is not None and target.name in days:
                for draws, (month, total) in zip(target.periods.T, actual[target.name].items(), strict=True):
                    scores[target.name, f"{month:%Y-%m}"] = total_scores(draws.to_numpy(), float(total), prob)
        return pd.DataFrame(list(scores.values()), pd.MultiIndex.from_tuples(scores, names=["target", "month"]))


def daily_draws(forecast: TimedForecast, days: int) -> np.ndarray:
    """Draws of the whole table's outcome over (draw, day)."""
    draws = forecast.repeated().by_period("1 day").to_numpy()
    return draws.reshape(-1, draws.shape[-1])[:, :days]
