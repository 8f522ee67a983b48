"""What a study says of the whole business, put in front of what it says of its customers."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np
import pandas as pd

from bayesclv.business.whole.business import NewCustomers
from bayesclv.business.whole.tables import PeriodDraws
from bayesclv.data.periods import period_labels
from bayesclv.data.units import Horizon, horizon_in
from bayesclv.report.content import Answer, Cell, Evidence, Outlook, Picture, Result, Section, Table
from bayesclv.report.customers import KNOWN_ONLY, LONGEST_PICTURE, worth_of
from bayesclv.report.figures import estimate
from bayesclv.study import Study

_MOST_LABELS = 20
_MEASURES = {"revenue": "Revenue", "orders": "Purchases", "new_customers": "New customers"}


@dataclass(frozen=True)
class WholeBusiness:
    """One simulation of known and new customers, from which every total and table is added up.

    Attributes:
        months: The draws by month, for at most five years.
        worth: The value asked for, or purchases if there are no amounts, over (draw, label).
        labels: The labels of `worth`.
        known: Draws of the known customers' "purchases" and "value", where this simulation gives them.
    """

    study: Study
    outlook: Outlook
    by: str | None
    new_customers: NewCustomers
    months: PeriodDraws
    worth: np.ndarray
    labels: list[int | str]
    known: dict[str, np.ndarray]

    @classmethod
    def of(cls, study: Study, outlook: Outlook, by: str | None, plan: pd.DataFrame | None) -> Self:
        new_customers: NewCustomers = True if plan is None else plan
        horizon, name = _shown_horizon(outlook), "value" if study.spend else "purchases"
        months = PeriodDraws.of(study.business, "month", horizon, by, new_customers, None)
        known = {"purchases": months.ahead["orders"].known} if horizon == outlook.horizon else {}
        if known and not (study.spend and outlook.discount) and by != "cohort":  # cohorts are quarters here
            sums, scale = (months.ahead["revenue"], outlook.margin) if study.spend else (months.ahead["orders"], 1)
        else:
            rate = outlook.discount * outlook.is_endless
            whole = (
                study.business.value(outlook.horizon, outlook.discount, outlook.margin, new_customers, None)
                if study.spend
                else study.business.purchases(outlook.horizon, rate, new_customers, None)
            )
            sums, scale = whole.split_sums(by, np.zeros(1), "quarter"), 1
        known[name] = sums.known * scale
        return cls(study, outlook, by, new_customers, months, sums.draws.sum(axis=2) * scale, sums.labels, known)

    @property
    def has_forecast_newcomers(self) -> bool:
        return self.new_customers is True and not self.study.acquisition.has_stopped

    def added_to(self, result: Result) -> Result:
        """The known customers' result, with the whole business in front."""
        findings, tables = result.findings, [self._by_label(self.by)] if self.by else []
        if self._has_newcomers:
            source = "the trend and season of those won so far" if self.has_forecast_newcomers else "the plan"
            counted = f"Known customers have bought already. New customers are yet to be won, and follow {source}."
            findings = replace(
                findings,
                answers=self._answers(*findings.answers),
                assumptions=[line.replace(KNOWN_ONLY, counted) for line in findings.assumptions],
            )
        findings = replace(findings, title="Business forecast", highlight=tables[0] if tables else findings.highlight)

        def evidence() -> Evidence:
            ahead = Section(pictures=self._pictures(), tables=[*tables, self._by_dates()])
            return replace(result.evidence(), ahead=ahead)

        return replace(result, findings=findings, periods=self.months.table(self.study.orders, 0.9), evidence=evidence)

    @property
    def _has_newcomers(self) -> bool:
        return self.new_customers is not True or self.has_forecast_newcomers

    def _answers(self, known: Answer, *others: Answer) -> list[Answer]:
        outlook, name = self.outlook, worth_of(self.study, self.outlook)
        whole, unit = self.worth.sum(axis=1), known.unit
        new = whole - self.known["value" if self.study.spend else "purchases"]
        answers = [
            Answer(f"{known.label}, whole business", estimate(whole, known.estimate.mean + new.mean()), unit),
            replace(known, label=f"{name} from known customers"),
            Answer(f"{name} from new customers", estimate(new), unit),
        ]
        if _shown_horizon(outlook) == outlook.horizon:
            answers.append(Answer("New customers", estimate(self.months.ahead["new_customers"].draws.sum(axis=(1, 2)))))
        labels = ["Purchases by known customers" + ", discounted" * outlook.is_endless, "Known customers still active"]
        return answers + [replace(one, label=label) for one, label in zip(others, labels[-len(others) :], strict=True)]

    def _by_label(self, by: str) -> Table:
        means, name = self.worth.mean(axis=0), worth_of(self.study, self.outlook)
        parts = {str(self.labels[i]): self.worth[:, i] for i in np.argsort(-means, kind="stable")}
        if by == "cohort" and self.outlook.is_endless:  # the last year of cohorts stands for all that follow it
            (latest,) = period_labels(np.array([self.study.business.end_day]), "quarter")
            if later := [parts.pop(label) for label in list(parts) if label > latest]:
                parts = {f"After {latest}": np.sum(later, axis=0), **parts}
        if rest := [parts.pop(label) for label in list(parts)[_MOST_LABELS:]]:
            parts[f"{len(rest):,} more"] = np.sum(rest, axis=0)
        rows: list[list[Cell]] = [
            [label, estimate(draws), f"{draws.mean() / (means.sum() or 1):.0%}"] for label, draws in parts.items()
        ]
        columns = [by[:1].upper() + by[1:], self.outlook.priced(name) if self.study.spend else name, "Share"]
        return Table(f"The whole business by {by}", f"{name} {self.outlook.span}, the largest first.", columns, rows)

    def _by_dates(self) -> Table:
        """Months, or quarters or years if the months are too many to read."""
        names = [name for name in _MEASURES if name in self.months.ahead and self.months.ahead[name].draws.any()]
        dates = self.months.dates_ahead()
        every, code = ("month", "M") if len(dates) <= 7 else ("quarter", "Q") if len(dates) <= 37 else ("year", "Y")
        rows: list[list[Cell]] = [
            [
                f"{some['first_date'].min():%Y-%m-%d}",
                f"{some['last_date'].max():%Y-%m-%d}",
                *(estimate(self.months.ahead[name].draws[..., some.index].sum(axis=(1, 2))) for name in names),
            ]
            for _, some in dates.groupby(dates["first_date"].dt.to_period(code))
        ]
        columns = [self.outlook.priced("Revenue") if name == "revenue" else _MEASURES[name] for name in names]
        note = "Known and new customers together." if self._has_newcomers else "All of it is from known customers."
        if "revenue" in names and self.outlook.worth != "Revenue":
            note += " Revenue has no margin or discount."
        return Table(f"The whole business by {every}", note, ["From", "To", *columns], rows)

    def _pictures(self) -> list[Picture]:
        from bayesclv import plots  # Matplotlib is slow to import

        study, horizon = self.study, _shown_horizon(self.outlook)
        what = self.outlook.priced("Revenue") if study.spend else "Purchases"
        caption = f"{what} in each quarter. A colour is a cohort: the customers who first bought in the same quarter."
        stacked = partial(plots.cohort_revenue, study, "quarter", horizon, new_customers=self.new_customers)
        pictures = [Picture(caption, stacked, is_wide=True)]
        if self.has_forecast_newcomers:
            won = partial(plots.acquisitions, study, horizon)
            pictures.append(Picture("How many customers have been won in each month, and will be.", won, is_wide=True))
        return pictures


def _shown_horizon(outlook: Outlook) -> Horizon:
    return outlook.horizon if horizon_in("month", outlook.horizon) <= LONGEST_PICTURE else f"{LONGEST_PICTURE} months"
