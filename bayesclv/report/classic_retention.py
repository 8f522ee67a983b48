"""What a classic retention fit says of each cohort's subscribers, and how the same model did on later renewals."""

from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd

from bayesclv.forecast.periods import MOST_PERIODS
from bayesclv.models.retention.fit import RetentionFit
from bayesclv.notices import counted
from bayesclv.report.cohort_forecasts import (
    FEWEST_RENEWALS,
    KNOWN_ONLY,
    CohortForecasts,
    money_assumed,
    named_subscribers,
    periods_ahead,
    too_short,
)
from bayesclv.report.content import Check, Evidence, Findings, Outlook, Picture, Result, Section
from bayesclv.report.figures import cautions, comparisons, doubts, troubles
from bayesclv.report.model_names import model_name
from bayesclv.validation.holdout import holdout
from bayesclv.validation.renewals import cohort_ages, split_renewals

_POOLING = {"partial": ", with cohorts that learn from each other", "none": ", with each cohort fitted by itself"}


def classic_result(
    fit: RetentionFit,
    table: pd.DataFrame,
    outlook: Outlook,
    price: float | str | None,
    source: str,
    fitted: Callable[[pd.DataFrame], RetentionFit],
) -> Result:
    """`fitted` fits the same model to another table."""
    table = table if "count" in table else table.assign(count=1)
    periods, unit = periods_ahead(outlook, fit.unit), fit.unit or "period"
    span = counted(periods, unit)
    paths = fit.active(table, periods).by_period("cohort")
    totals = {"renewals": paths.isel(period=slice(1, None)).sum("period")} if fit.model.formulas.discrete else {}
    value = None
    if price is not None:
        horizon = outlook.horizon if outlook.is_endless else periods
        value = fit.value(table, price, horizon, outlook.discount, outlook.margin)
        totals["value"] = value.total("cohort")
    joined = table.groupby(table["cohort"].astype(str))["count"].sum()
    forecasts = CohortForecasts(paths, joined, totals, span, outlook)
    findings = Findings(
        title="Retention forecast",
        subject=forecasts.subject(source),
        answers=list(forecasts.answers().values()),
        highlight=forecasts.by_cohort(),
        assumptions=[KNOWN_ONLY, *money_assumed(outlook)],
        model=f"{model_name(fit.model)}{_POOLING.get(fit.pooling, '')}",
        troubles=troubles(fit),
        cautions=cautions(fit),
    )

    def evidence() -> Evidence:
        named = []
        if "customer_id" in table:
            staying, worth = (
                fit.active(table, periods).mean().to_numpy(),
                None if value is None else value.mean().to_numpy(),
            )
            named = named_subscribers(table.assign(active=~table["churned"]), staying, worth, forecasts)
        return Evidence(Section([], _pictures(fit, table, periods), [forecasts.by_cohort()]), Section(tables=named))

    return Result(findings, forecasts.by_period(), "Cohorts", partial(_check, table, periods, fitted), evidence)


def _check(table: pd.DataFrame, periods: int, fitted: Callable[[pd.DataFrame], RetentionFit]) -> Check:
    """Hold out the horizon, or the last third of the oldest cohort's renewals if that is less."""
    table = _levelled(table)
    if (oldest := int(cohort_ages(table)[1].max())) < FEWEST_RENEWALS:
        return Check(too_short(oldest))
    held = min(periods, oldest // 3)
    earlier = split_renewals(table, end=oldest - held)
    fit = fitted(earlier)
    span, then = counted(held, fit.unit or "period"), table[table["cohort"].isin(earlier["cohort"])]

    def details() -> Section:
        from bayesclv import plots  # Matplotlib is slow to import

        caption = f"The earlier fit beside what happened. It had not seen each cohort's last {span}."
        return Section(pictures=[Picture(caption, partial(plots.survival_curve, fit, then, oldest))])

    return Check(
        f"The same model was fitted again without the last {span}. It then forecast what the subscribers who were "
        "active at that point would do.",
        comparisons(holdout(fit, earlier), {"active": "Still active", "renewals": "Renewals"}),
        f"the last {span}",
        doubts(fit),
        details,
    )


def _levelled(table: pd.DataFrame) -> pd.DataFrame:
    """A list's cohort may be partway through a renewal. Follow it only as far as all its members have come."""
    active = table["renewals"].where(~table["churned"] | table.get("pending", False))
    reached = active.groupby(table["cohort"]).transform("min").fillna(np.inf)
    levelled = table.assign(
        renewals=np.minimum(table["renewals"], reached).astype(np.int64),
        churned=table["churned"] & (table["renewals"] < reached),
    ).drop(columns=["tenure", "entry_tenure", "pending"], errors="ignore")
    return levelled[levelled["entry"] <= levelled["renewals"]] if "entry" in levelled else levelled


def _pictures(fit: RetentionFit, table: pd.DataFrame, periods: int) -> list[Picture]:
    from bayesclv import plots

    age = min(int(table["renewals"].max()) + periods, MOST_PERIODS)
    pictures = [
        Picture("The share still active. Dots are the data.", partial(plots.survival_curve, fit, table, age)),
        Picture(
            "Retention tends to rise with age, as those most likely to leave go first.",
            partial(plots.retention_curve, fit, table, age),
        ),
        Picture("How much subscribers differ in their readiness to leave.", partial(plots.churn_distribution, fit)),
    ]
    if table["renewals"].groupby(table["cohort"]).max().nunique() > 1:
        pictures.append(
            Picture("The cohort table, with its future filled in.", partial(plots.cohort_triangle, fit, table))
        )
    return pictures
