"""How a study's models did on purchases that they had not seen."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from bayesclv.business.whole.tables import happened
from bayesclv.data.dates import iso
from bayesclv.data.units import horizon_in
from bayesclv.forecast import budgets
from bayesclv.notices import counted
from bayesclv.report.content import Check, Comparison, Outlook, Picture, Section
from bayesclv.report.customers import with_draws
from bayesclv.report.figures import doubts, estimate
from bayesclv.study import Study
from bayesclv.validation.purchases import HeldOut
from bayesclv.validation.reliability import GONE, Reliability
from bayesclv.validation.results import Holdout, Target

_SHORTEST_LOG = 84  # days, which leave eight weeks to fit and four to check

type StudyAt = Callable[..., Study]  # from `end=` and `holdout_end=`


def refitted_check(study: Study, study_at: StudyAt, outlook: Outlook, with_newcomers: bool) -> Check:
    """Hold out the horizon, or the last third of the log if that is shorter, and fit the rest again."""
    days = (study.end - pd.Timestamp(study.customers["first_date"].min())).days + 1
    if days < _SHORTEST_LOG:
        return Check(
            f"The data are too short to check the model: they cover {counted(days, 'day')}, and a check needs "
            f"{_SHORTEST_LOG}."
        )
    cut = study.end - pd.Timedelta(days=round(min(horizon_in("day", outlook.horizon), days // 3)))
    earlier = study_at(end=cut, holdout_end=study.end)
    return _check(earlier, study.end, outlook, "The same model was fitted again to the orders", with_newcomers)


def check_since_fit(study: Study, study_at: StudyAt, outlook: Outlook) -> Check:
    """Whatever has happened since a saved fit was made is a holdout already."""
    if (end_day := study.fit.metadata.end_day) is None:
        return Check("The saved fit does not record its last day, so nothing is known to be new to it.")
    if (cut := pd.Timestamp(iso(end_day))) >= study.end:
        return Check(f"The model could not be checked: the log has nothing after the fit's last day, {cut:%Y-%m-%d}.")
    earlier = study_at(end=cut, holdout_end=study.end)
    return _check(earlier, study.end, outlook, "The saved model was fitted to the orders", with_newcomers=False)


def _check(earlier: Study, end: pd.Timestamp, outlook: Outlook, fitted: str, with_newcomers: bool) -> Check:
    """The totals, which are all that the terminal needs. Each customer's scores wait for the page."""
    earlier, days = with_draws(earlier, budgets.REPORT.fewest), (end - earlier.end).days
    held = HeldOut.read(earlier.fit, earlier.customers, earlier.spend.needed_columns if earlier.spend else ())
    targets = [target for target in held.simulated(held.targets(earlier.spend, None)) if target.adds_up]
    draws, count = {target.name: target.totals().ravel() for target in targets}, held.rows.count
    whose = " from known customers" * with_newcomers
    found = [
        Comparison(
            one.name.capitalize() + whose,
            estimate(draws[one.name]),
            count @ one.actual,
            count @ one.naive,
            outlook.currency if one.name == "revenue" else None,
        )
        for one in reversed(targets)
    ]
    if with_newcomers:
        found = _with_newcomers(earlier, days, draws[targets[-1].name], found)
    return Check(
        f"{fitted} up to {earlier.end:%Y-%m-%d}, which had {counted(earlier.size, 'customer')}. It then forecast the "
        f"{counted(days, 'day')} that followed, without seeing them.",
        found,
        f"{earlier.end + pd.Timedelta(days=1):%Y-%m-%d} to {end:%Y-%m-%d}",
        doubts(earlier.fit, earlier.spend),
        partial(_details, earlier, held, targets[0], days),
    )


def _with_newcomers(earlier: Study, days: int, known: np.ndarray, found: list[Comparison]) -> list[Comparison]:
    business, horizon = earlier.business, f"{days} days"
    name, column = ("Revenue", "revenue") if earlier.spend else ("Purchases", "orders")
    whole = business.value(horizon, 0, 1, True, None) if earlier.spend else business.purchases(horizon, 0, True, None)
    daily = happened(earlier.orders, business.end_day + days, "day")
    actual = daily.loc[daily["period"] > business.end_day, [column, "new_customers"]].sum()
    total = estimate(known + whole.of_new_customers())
    return [
        Comparison(f"{name}, whole business", total, actual[column], unit=found[0].unit),
        *found,
        Comparison("New customers", estimate(whole.of_acquisitions().total()), actual["new_customers"]),
    ]


def _details(earlier: Study, held: HeldOut, purchases: Target, days: int) -> Section:
    from bayesclv import plots  # Matplotlib is slow to import

    result = replace(Holdout.of([purchases], 0.9, ""), reliability=(reliability := held.reliability()))
    scores, every = result.scores.loc["purchases"], "1 week" if days < 120 else "4 weeks"
    each = (
        f"For one customer, the forecast was off by {scores['mae']:,.2f} purchases on average, against "
        f"{scores['naive_mae']:,.2f} for going on at the past rate. Customers' own 90% intervals held "
        f"{scores['coverage']:.0%} of the time."
    )
    pictures = [
        Picture(
            "Past the dotted line, the model had not seen what happened.",
            partial(plots.tracking, earlier.fit, earlier.customers, earlier.orders, every),
        ),
        Picture(
            "Customers in ten equal groups, by their forecast chance of buying. Dots near the diagonal mean that the "
            "chances came true. P(alive) is the chance of still being active, and no dot should lie above it.",
            partial(plots.reliability, result),
        ),
    ]
    return Section([each, _in_words(reliability)], pictures)


def _in_words(found: Reliability) -> str:
    gap = f"The chance that a customer would buy at all was off by {100 * found.chance_gap:.1f} percentage points."
    if not found.written_off:
        return gap
    doubt = " So more customers come back than the model expects: do not write off those whom it thinks gone."
    return (
        f"{gap} The model gave {counted(found.written_off, 'customer')} less than a {GONE:.0%} chance of being active. "
        f"It thought that about {found.thought_alive:,.0f} of them were, and {found.came_back:,} bought again."
        f"{doubt if found.undead > 3 else ''}"
    )
