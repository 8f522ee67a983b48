"""`bayesclv forecast`."""

from argparse import Namespace
from dataclasses import replace
from functools import partial

import bayesclv
from bayesclv.analysis import analyze
from bayesclv.cli import inputs
from bayesclv.cli.arguments import PURCHASE_MODELS
from bayesclv.cli.outputs import check_room
from bayesclv.data.acquisitions import read_plan
from bayesclv.data.dates import iso
from bayesclv.data.log import tell_account, window_of
from bayesclv.data.reading import read_table
from bayesclv.forecast import budgets
from bayesclv.models.purchases.model import PurchaseModel
from bayesclv.report.business import WholeBusiness
from bayesclv.report.content import Result
from bayesclv.report.customer_checks import refitted_check
from bayesclv.report.customers import customer_result, thinned

_DRAWS = budgets.REPORT.most // 4  # in each chain, since no figure uses more
_DRAWS_TO_CHECK = 125  # enough to say whether an interval held


def run(options: Namespace) -> Result:
    outlook, plan = inputs.outlook(options), None if options.plan is None else read_table(options.plan)
    orders = inputs.orders(options, [] if options.by in (None, "cohort", "new") else [options.by])
    end = window_of(orders, options.end, None, options.date_format).end
    tell_account(orders, end)
    if plan is not None:
        read_plan(plan, end, orders.kept)  # so that a bad one is refused before the fit
    check_room(options, orders, end)
    outlook = replace(outlook, currency=orders.currency)
    analyzed = partial(analyze, orders, model=_model(options.model), seed=options.seed)
    study = analyzed(end=iso(end), draws=options.draws or _DRAWS)
    fewer = thinned(study)
    whole = WholeBusiness.of(fewer, outlook, options.by, plan)
    refitted = partial(analyzed, draws=options.draws or _DRAWS_TO_CHECK)
    check = partial(refitted_check, study, refitted, outlook, whole.has_forecast_newcomers)
    source = inputs.source(options, "The CDNOW sample")
    result = whole.added_to(customer_result(fewer, outlook, source, check, whole.known))
    return replace(result, save=study.fit.with_metadata(spend=study.spend).save)


def _model(name: str | None) -> PurchaseModel | None:
    return None if name is None else getattr(bayesclv, PURCHASE_MODELS[name])(calendar=True)
