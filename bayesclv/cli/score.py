"""`bayesclv score`."""

from argparse import Namespace
from dataclasses import replace
from functools import partial

import pandas as pd

from bayesclv.cli import inputs
from bayesclv.cli.arguments import given
from bayesclv.cli.outputs import check_room
from bayesclv.data.dates import iso
from bayesclv.data.log import tell_account, window_of
from bayesclv.data.summary import summarize
from bayesclv.loading import load
from bayesclv.models.purchases.forecaster import PurchaseForecaster
from bayesclv.models.spend.fit import SpendFit
from bayesclv.notices import notice, tell
from bayesclv.report.content import Result
from bayesclv.report.customer_checks import check_since_fit
from bayesclv.report.customers import customer_result, thinned
from bayesclv.study import Study
from bayesclv.subscription_study import SavedSubscriptionStudy


def run(options: Namespace) -> Result:
    outlook, (fit, spend) = inputs.outlook(options), _saved_fits(options.fit)
    fit = fit.with_metadata(**given(options, "seed"))
    keep = list(dict.fromkeys([*fit.model.table_columns, *(spend.model.table_columns if spend else ())]))
    orders = inputs.orders(options, keep)
    last = window_of(orders, options.end, None, options.date_format).end
    tell_account(orders, last)
    check_room(options, orders, last)
    outlook = replace(outlook, currency=orders.currency)
    if "amount" not in orders.measures:
        spend = None
    elif spend is None:
        tell("The saved fit has no model of spend, so there is no value.")
    for said in [*fit.notices, *(spend.notices if spend else ())]:
        notice(said)

    def scored(end: str, holdout_end: str | None = None) -> Study:
        customers = summarize(orders, unit=fit.unit or "week", end=end, holdout_end=holdout_end)
        return Study(customers, fit, spend, orders.as_log(), pd.Timestamp(end), len(customers), [])

    if fit.unit is None:
        raise ValueError(f"{options.fit!r} has no unit of time, so it cannot be applied to dates.")
    fitted_to = last if fit.metadata.end_day is None else fit.metadata.end_day
    saved = Study(None, fit, spend, None, pd.Timestamp(iso(fitted_to)), 0, [])
    study = saved.update(orders, end=iso(last))
    check = partial(check_since_fit, replace(study, fit=fit), scored, outlook)
    return customer_result(thinned(study), outlook, inputs.source(options, ""), check, {})


def _saved_fits(path: str) -> tuple[PurchaseForecaster, SpendFit | None]:
    saved = load(path)
    if isinstance(saved, Study):
        return saved.fit, saved.spend
    saved = saved.fit if isinstance(saved, SavedSubscriptionStudy) else saved
    if not isinstance(saved, PurchaseForecaster) or saved.discrete:
        raise ValueError(
            f"{path!r} holds a {type(saved.model).__name__}, which does not score an order log. "
            "Make a fit with `bayesclv forecast --save`."
        )
    return saved, saved.metadata.spend
