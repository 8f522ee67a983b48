"""What a study of subscriptions says of the whole business and of each cohort, and its test on unseen data."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
import xarray as xr

from bayesclv.business.subscriptions import Subscriptions
from bayesclv.data.periods import period_numbers
from bayesclv.data.units import DAYS
from bayesclv.effects.calendar.effect import CalendarEffect
from bayesclv.models.acquisition.fit import MOST_YEARS
from bayesclv.models.subscriptions.forecast import LevelForecast, SubscriptionForecast, days_in
from bayesclv.notices import counted, recorded
from bayesclv.report.cohort_forecasts import (
    FEWEST_RENEWALS,
    KNOWN_ONLY,
    CohortForecasts,
    money_assumed,
    named_subscribers,
    periods_ahead,
    too_short,
)
from bayesclv.report.content import (
    Answer,
    Cell,
    Check,
    Comparison,
    Evidence,
    Findings,
    Outlook,
    Picture,
    Result,
    Section,
    Table,
)
from bayesclv.report.figures import cautions, comparisons, doubts, estimate, troubles
from bayesclv.report.model_names import model_name
from bayesclv.report.text import number
from bayesclv.validation.results import Holdout
from bayesclv.validation.subscriptions import require_dates, subscription_targets

_MOST_ROWS, _FEWEST_COHORTS = 24, 3
_CHECKED = {"active": "Still active", "renewals": "Renewals", "billings": "Billings", "mrr": "MRR"}
_WITH_NEW = "The whole business counts those yet to join, who follow the trend and season of past sign-ups."


def subscriber_result(study: Subscriptions, outlook: Outlook, source: str) -> Result:
    book, periods = study.book, periods_ahead(outlook, study.book.unit)
    active, totals = study.active(periods), {"renewals": study.renewals(periods).total("cohort")}
    value, mrr, columns = None, None, {}
    has_newcomers = _has_newcomers(study, periods)
    assumptions = [_WITH_NEW if has_newcomers else KNOWN_ONLY]
    if study.as_of:
        last = study.as_of + pd.Timedelta(days=int(days_in(book, periods)))
        dates = f"{study.as_of + pd.Timedelta(days=1):%Y-%m-%d} to {last:%Y-%m-%d}"
        assumptions[0] = f"The forecast runs from {dates}. {assumptions[0]}"
    if study.returns:
        assumptions.append("Those who have left may come back, at their last plan and price.")
    if study.has_prices:
        value = study.value(outlook.horizon if outlook.is_endless else periods, outlook.discount, outlook.margin)
        mrr, billings = study.mrr(periods), study.value(periods).by_period(by="cohort")
        columns = {"billings": billings.pad(period=(1, 0), constant_values=0), "mrr": _from_now(study, mrr)}
        totals |= {"value": value.total("cohort"), "mrr": columns["mrr"].isel(period=-1)}
        now = number(book.history(np.array([book.as_of]), priced=True)[0])
        assumptions += [*money_assumed(outlook), f"MRR is monthly recurring revenue, which is {now} today."]

    codes, labels = book.rows.labels("cohort")
    joined = pd.Series(np.bincount(codes, book.rows.count * book.first), list(map(str, labels)))
    span = counted(periods, book.unit or "period")
    forecasts = CohortForecasts(_from_now(study, active), joined, totals, span, outlook)
    whole_active, whole_mrr, answers = active, mrr, list(forecasts.answers().values())
    if has_newcomers:
        whole_active = study.active(periods, new_subscribers=True)
        whole: dict[str, SubscriptionForecast] = {"active": whole_active}
        if study.has_prices:
            whole["mrr"] = whole_mrr = study.mrr(periods, new_subscribers=True)
            if not outlook.is_endless:
                whole["value"] = study.value(periods, outlook.discount, outlook.margin, new_subscribers=True)
        answers = _whole_first(forecasts.answers(), whole)
    moves = (
        ", the cohort and the calendar"
        if any(isinstance(e, CalendarEffect) for e in study.fit.effects)
        else " and the cohort"
    )
    findings = Findings(
        title="Retention forecast",
        subject=forecasts.subject(source),
        answers=answers,
        highlight=forecasts.by_cohort(),
        assumptions=assumptions,
        model=model_name(study.fit.model) + moves,
        troubles=troubles(study.fit, study.returns, study.acquisition if has_newcomers else None),
        cautions=cautions(study.fit, study.returns),
    )

    def evidence() -> Evidence:
        tables = [_movements(whole_mrr or whole_active, periods, outlook), forecasts.by_cohort()]
        people, named = pd.DataFrame(study.subscribers), []
        if "customer_id" in people:
            worth = None if value is None else value.mean().to_numpy()
            named = named_subscribers(people, active.mean().to_numpy(), worth, forecasts)
        pictures = _pictures(study, active, whole_active, whole_mrr, has_newcomers)
        return Evidence(Section([], pictures, tables), Section(tables=named))

    check = partial(_check, study, periods, outlook.currency, has_newcomers)
    return Result(findings, forecasts.by_period(**columns), "Cohorts", check, evidence)


def _has_newcomers(study: Subscriptions, periods: int) -> bool:
    """Whether the data show when people joined, over enough periods to forecast from, and that they still do."""
    book = study.book
    if not (book.dated and book.ordered) or study.lacks_last_cohort:
        return False
    if days_in(book, periods) > MOST_YEARS * DAYS["year"]:
        return False
    joined = book["start"][book.first & (book["since"] == book["start"])]
    if len(np.unique(period_numbers(joined, "month"))) < _FEWEST_COHORTS:
        return False
    with recorded(silent=True):  # it would ask for a plan, which the command does not take
        return not study.acquisition.has_stopped


def _whole_first(known: dict[str, Answer], whole: dict[str, SubscriptionForecast]) -> list[Answer]:
    """The whole business's answers, and then the known subscribers'. Renewals give way to the billings of both."""
    both = [
        Answer(
            f"{one.label.replace('Still active', 'Active')}, whole business", estimate(whole[name].total()), one.unit
        )
        for name, one in known.items()
        if name in whole
    ]
    shown = [one for name, one in known.items() if name != "renewals" or "value" not in whole]
    return both + [replace(one, label=f"{one.label}, known subscribers") for one in shown]


def _from_now(study: Subscriptions, forecast: LevelForecast) -> xr.DataArray:
    """Each cohort's level today, and at the end of each period."""
    found = forecast.movements(by="cohort").drop_vars(["end", "first_date"], errors="ignore")
    today = found.sel(movement="opening", drop=True).isel(period=[0]).assign_coords(period=[0])
    if study.as_of:
        today = today.assign_coords(last_date=("period", [study.as_of.to_datetime64()]))
    return xr.concat([today, found.sel(movement="closing", drop=True)], "period")


def _movements(level: LevelForecast, periods: int, outlook: Outlook) -> Table:
    title = outlook.priced("MRR") if level.question.name == "mrr" else "Active subscribers"
    found = level.movements(-(-periods // _MOST_ROWS))
    ends = (
        found["last_date"].dt.strftime("%Y-%m-%d") if "last_date" in found.coords else found["end"].round().astype(int)
    )
    names = [name for name in ("new", "returned", "churned", "closing") if found.sel(movement=name).any()]
    rows: list[list[Cell]] = [
        [str(end), *(estimate(abs(found.sel(movement=name).isel(period=i))) for name in names)]
        for i, end in enumerate(ends.to_numpy())
    ]
    columns = ["Up to", *("At the end" if name == "closing" else name.capitalize() for name in names)]
    return Table(title, "What is won and lost in each period, and the level at its end.", columns, rows)


def _check(study: Subscriptions, periods: int, currency: str | None, has_newcomers: bool) -> Check:
    """Hold out the horizon, or the last third of the data if that is less."""
    book, unit = study.book, study.book.unit or "month"
    if (oldest := int(book.renewals.max())) < FEWEST_RENEWALS:
        return Check(too_short(oldest))
    held = max(min(periods, int((book.as_of - book["since"].min()) / DAYS[unit] + 0.1) // 3), 1)
    require_dates(book)
    then = book.cut(book.as_of + int(days_in(book, held, times=-1)))
    earlier = Subscriptions.fitted(then, study.fit.model, **study.sampling)
    span = f"the last {counted(held, book.unit or 'period').removeprefix('1 ')}"
    found = comparisons(Holdout.of(subscription_targets(earlier, book, book.as_of, None), 0.9, ""), _CHECKED)
    found = [replace(one, unit=currency) if one.label in ("Billings", "MRR") else one for one in found]
    method = f"The same model was fitted again without {span}. It then forecast what the subscribers known by then"
    if has_newcomers and _has_newcomers(earlier, held):
        label, level, unit_of = ("MRR", earlier.mrr, currency) if study.has_prices else ("Active", earlier.active, None)
        draws = level(f"{book.as_of - then.as_of} days", new_subscribers=True).total()
        actual = book.history(np.array([book.as_of]), priced=study.has_prices)[0]
        whole = Comparison(f"{label}, whole business", estimate(draws), actual, unit=unit_of)
        found = [whole, *(replace(one, label=f"{one.label}, known subscribers") for one in found)]
        method += ", and those yet to join,"
    return Check(f"{method} would do.", found, span, doubts(earlier.fit, earlier.returns))


def _pictures(
    study: Subscriptions, known: LevelForecast, active: LevelForecast, mrr: LevelForecast | None, has_newcomers: bool
) -> list[Picture]:
    from bayesclv import plots  # Matplotlib is slow to import

    who = "with those yet to join" if has_newcomers else "with nobody new from today on"
    drawn: dict[str, Callable[..., object]] = {
        f"All who are active, {who}.": partial(plots.subscribers, study, active),
        "Some of the cohorts' active subscribers.": partial(plots.subscribers, study, known, by="cohort"),
        "The share who leave at each renewal. Dots are the data.": partial(plots.churn_by_age, study),
    }
    if mrr is not None:
        drawn = {f"MRR, {who}.": partial(plots.subscribers, study, mrr), **drawn}
    return [Picture(caption, draw) for caption, draw in drawn.items()]
