"""What a study says of its customers: the totals, the table, and who to look at."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from datetime import timedelta
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike

from bayesclv.business.at_risk import if_alive
from bayesclv.data.rhythm import RULE
from bayesclv.data.segments import rfm_segments
from bayesclv.data.units import horizon_in
from bayesclv.effects.calendar.effect import CalendarEffect
from bayesclv.forecast import budgets
from bayesclv.forecast.forecast import Forecast
from bayesclv.notices import counted, recorded
from bayesclv.report.content import (
    Answer,
    Cell,
    Check,
    Estimate,
    Evidence,
    Findings,
    Outlook,
    Picture,
    Result,
    Section,
    Table,
)
from bayesclv.report.figures import bounds, cautions, estimate, estimate_columns, estimate_in, troubles
from bayesclv.report.model_names import model_name
from bayesclv.report.text import justified, number, percent
from bayesclv.study import Study

KNOWN_ONLY = "Customers yet to be won are not counted."
LONGEST_PICTURE = 60  # months
_LISTED = 10
_DATED_DAYS = 365_000  # a longer horizon's last day is of no use
_WHO = ("Customer", "Last bought", "Still active")


def customer_result(
    study: Study, outlook: Outlook, source: str, check: Callable[[], Check], simulated: Mapping[str, np.ndarray]
) -> Result:
    """`simulated` has the draws of any total, "purchases" or "value", that is at hand already."""
    study = replace(study, customers=rfm_segments(study.customers))
    forecasts: dict[str, Forecast] = {
        "p_alive": study.p_alive(),
        "purchases": study.purchases(outlook.horizon, outlook.discount if outlook.is_endless else 0),
    }
    labels = {"p_alive": "Still active", "purchases": f"Purchases {outlook.span}{', discounted' * outlook.is_endless}"}
    if study.spend:
        forecasts["value"] = study.value(outlook.horizon, outlook.discount, outlook.margin)
        labels["value"] = f"{outlook.worth} {outlook.span}"
    table, worth = _table(study, forecasts), list(forecasts)[-1]
    answers = [
        Answer(
            labels[name],
            _total(name, simulated[name] if name in simulated else forecast.total(), table[name].sum(), study.size),
            outlook.currency if name == "value" else None,
        )
        for name, forecast in reversed(forecasts.items())
    ]
    note = f"Those with the highest expected {worth_of(study, outlook).lower()} {outlook.span}."
    top = _listed("Top customers", note, table, outlook)
    refit = [said for said in study.notices if any(reason in said for reason in study.refit_due)]
    findings = Findings(
        title="Customer forecast",
        subject=(
            f"{source}: {counted(study.size, 'customer')} and {counted(table['past_purchases'].sum(), 'purchase')}, "
            f"{table['first_purchase'].min():%Y-%m-%d} to {study.end:%Y-%m-%d}."
        ),
        answers=answers,
        highlight=top,
        assumptions=_assumptions(study, outlook),
        model=_model(study),
        troubles=troubles(study.fit, study.spend),
        cautions=cautions(study.fit, study.spend) + refit,
    )

    def evidence() -> Evidence:
        totals = {name: forecast.total("segment") for name, forecast in forecasts.items()}
        tables = [_at_risk(table, worth, outlook), top, _segments(table, totals, outlook)]
        fan, *others = _pictures(study, outlook, forecasts[worth])
        return Evidence(Section(pictures=[fan]), Section(pictures=others, tables=tables))

    return Result(findings, table, "Customers", check, evidence)


def worth_of(study: Study, outlook: Outlook) -> str:
    """The name of what customers are ranked by."""
    return outlook.worth if study.spend else "Purchases"


def thinned(study: Study) -> Study:
    """The study with no more draws than its figures need and its size can afford."""
    return with_draws(study, budgets.REPORT.draws(study.size))


def with_draws(study: Study, draws: int) -> Study:
    return replace(study, fit=study.fit.thin(draws), spend=study.spend and study.spend.thin(draws))


def _table(study: Study, forecasts: Mapping[str, Forecast]) -> pd.DataFrame:
    table, worth = _histories(study), list(forecasts)[-1]
    for name, forecast in forecasts.items():
        with recorded(silent=True):  # it would speak of its draws
            ends = forecast.per_row(lambda draws, rows, _: bounds(draws, 1)[:, rows], forecast.question.interval_of)
        table = table.assign(**estimate_columns(name, forecast.mean(), *ends))
    table = table.join(study.next_purchase().drop(columns="customer_id"))
    is_at_risk = study.customers["segment"] == "At risk"
    lost = if_alive(table[worth].to_numpy(), table["p_alive"].to_numpy())
    table = table.assign(at_risk=is_at_risk, **{f"{worth}_at_risk": lost * is_at_risk})
    table = table.assign(rfm=study.customers["rfm"], segment=study.customers["segment"])
    return table.sort_values(worth, ascending=False, kind="stable", ignore_index=True)


def _total(name: str, draws: ArrayLike, mean: float, customers: float) -> Estimate:
    return estimate(draws, mean).at_most(customers) if name == "p_alive" else estimate(draws, mean)


def _histories(study: Study) -> pd.DataFrame:
    """In dates and plain counts, which need no unit and no definition."""
    customers = study.customers
    first = pd.to_datetime(customers["first_date"])
    days = (customers["recency"] * horizon_in("day", f"1 {customers['unit'].iloc[0]}")).round()
    columns = {
        "customer_id": customers["customer_id"],
        "first_purchase": first,
        "last_purchase": first + pd.to_timedelta(days, unit="D"),
        "past_purchases": customers["frequency"] + 1,
    }
    if "first_amount" in customers:
        repeats = customers["frequency"] * customers["monetary_value"]
        columns["past_spend"] = customers["first_amount"] + repeats - customers["refunds"]
    return pd.DataFrame(columns)


def _assumptions(study: Study, outlook: Outlook) -> list[str]:
    dates = f"The forecast runs from {study.end + pd.Timedelta(days=1):%Y-%m-%d}"
    if (days := horizon_in("day", outlook.horizon)) < _DATED_DAYS:
        dates += f" to {study.end.date() + timedelta(days=int(days + 1e-9)):%Y-%m-%d}"
    money = f"{'Revenue is' if outlook.worth == 'Revenue' else f'Value is {outlook.money},'} net of refunds"
    return [
        f"{dates}. {KNOWN_ONLY}",
        "A customer's orders on one day are one purchase.",
        *([f"{money}, in {outlook.currency or "the log's currency"}."] if study.spend else []),
    ]


def _model(study: Study) -> str:
    calendar = any(isinstance(one, CalendarEffect) for one in study.fit.effects)
    parts = ["good and bad months"] * calendar + ([model_name(study.spend.model)] if study.spend else [])
    return f"{model_name(study.fit.model)}{', with ' * bool(parts)}{' and '.join(parts)}"


def _listed(title: str, note: str, table: pd.DataFrame, outlook: Outlook) -> Table:
    names = [name for name in ("purchases", "value") if name in table]
    rows: list[list[Cell]] = [
        [*_who(row), *(estimate_in(row, name) for name in names)] for row in table.head(_LISTED).to_dict("records")
    ]
    return Table(title, note, [*_WHO, "Purchases", outlook.priced(outlook.worth)][: len(_WHO) + len(names)], rows)


def _who(row: Mapping[Any, Any]) -> list[str]:
    return [str(row["customer_id"]), f"{row['last_purchase']:%Y-%m-%d}", percent(row["p_alive"])]


def _at_risk(table: pd.DataFrame, worth: str, outlook: Outlook) -> Table:
    overdue, stake = table[table["at_risk"]], f"{worth}_at_risk"
    rows = [
        [*_who(row), number(row["past_purchases"]), justified(row[stake], row[stake])]
        for row in overdue.nlargest(_LISTED, stake).to_dict("records")
    ]
    note = (
        f"The log has {counted(len(overdue), 'customer')} at risk, marked in the table's column at_risk. {RULE} "
        f"Those with the most at stake come first. That is what each will bring {outlook.span} if still active."
    )
    heading = outlook.priced("At stake") if worth == "value" else "Purchases at stake"
    return Table("Customers at risk", note, [*_WHO, "Past purchases", heading], rows)


def _segments(table: pd.DataFrame, totals: dict[str, xr.DataArray], outlook: Outlook) -> Table:
    groups = table.groupby("segment")
    means, sizes = groups[list(totals)].sum().sort_values(list(totals)[-1], ascending=False), groups.size()
    rows: list[list[Cell]] = [
        [
            str(segment),
            number(sizes[segment]),
            *(_total(name, draws.sel(segment=segment), row[name], sizes[segment]) for name, draws in totals.items()),
        ]
        for segment, row in means.iterrows()
    ]
    columns = ["Segment", "Customers", "Still active", "Purchases", outlook.priced(outlook.worth)][: 2 + len(totals)]
    note = (
        "The usual groups, by how recently and how often each customer has bought. Their names only rank the past, so "
        "a slow buyer can be called lost and still be active."
    )
    return Table("Segments", note, columns, rows)


def _pictures(study: Study, outlook: Outlook, worth: Forecast) -> list[Picture]:
    from bayesclv import plots  # Matplotlib is slow to import

    months = horizon_in("month", outlook.horizon)
    horizon = outlook.horizon if months <= LONGEST_PICTURE else f"{LONGEST_PICTURE} months"
    ahead = study.value(horizon, outlook.discount, outlook.margin) if study.spend else study.purchases(horizon)
    every = "1 month" if months >= 4 else "1 week" if months >= 0.9 else "1 day"
    return [
        Picture(
            f"When it will come, counted from {study.end:%Y-%m-%d}. The darker the band, the likelier.",
            partial(plots.fan, ahead, every),
            is_wide=True,
        ),
        Picture("How much rests on the best customers.", partial(plots.concentration, worth)),
        Picture(
            "The chance of still being active, by how often and how lately a customer has bought.",
            partial(plots.p_alive_map, study.fit, study.customers),
        ),
    ]
