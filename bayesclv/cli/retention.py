"""`bayesclv retention`."""

from argparse import Namespace
from dataclasses import replace
from functools import partial

import pandas as pd

import bayesclv
from bayesclv import datasets
from bayesclv.cli import inputs
from bayesclv.cli.arguments import FILE_OPTIONS, RETENTION_MODELS, given
from bayesclv.data.currencies import currencies_in, require_one_currency
from bayesclv.data.engines import open_frame
from bayesclv.data.reading import read_table
from bayesclv.data.subscribers import renewals
from bayesclv.data.subscriptions.reading import is_list, read_book
from bayesclv.data.triangles import renewals_from_table
from bayesclv.data.units import continuous_rate
from bayesclv.models.subscriptions.model import SubscriptionChurn
from bayesclv.notices import tell
from bayesclv.report.classic_retention import classic_result
from bayesclv.report.cohort_forecasts import periods_ahead
from bayesclv.report.content import Outlook, Result
from bayesclv.report.subscribers import subscriber_result
from bayesclv.subscription_study import SubscriptionStudy

_LIST_OPTIONS = ("start", "end", "tenure", "churned", "observed_from", "cohort", "customer", "date_format")
_PLAN_OPTIONS = ("interval", "next_renewal", "cancels")


def run(options: Namespace) -> Result:
    outlook, source = inputs.outlook(options), inputs.source(options, "Fader and Hardie's two segments")
    cells = datasets.retention() if options.file is None else read_table(options.file, **given(options, *FILE_OPTIONS))
    options.size = options.size[0] if options.size and len(options.size) == 1 else options.size
    if options.file is None and options.size is None:
        options.size = 1000
        tell("These curves are published as percentages. The size of 1,000 each is notional: change it with size=.")
    listed = is_list(cells.columns, vars(options))
    if listed:
        inputs.refuse_unused(options, ["size", "percent"], "a list of subscribers")
        codes = currencies_in(open_frame(cells, "list of subscribers"))
        outlook = replace(outlook, currency=codes[0] if len(codes) == 1 else None)
    else:
        inputs.refuse_unused(options, _LIST_OPTIONS, "a cohort table")
    if options.model or options.pooling:
        return _classic(options, _renewals(cells, options, listed), outlook, source)

    book = read_book(
        cells, **given(options, "as_of", "unit", "price", "size", "percent", *_LIST_OPTIONS, *_PLAN_OPTIONS)
    )
    if not book.ordered:
        inputs.refuse_unused(options, ["as_of"], "subscribers with no dates")
    _check_question(outlook, book.unit, "price" in book.rows.columns)
    study = SubscriptionStudy.of(book, SubscriptionChurn(), "auto", 4, options.draws, options.seed)
    return replace(subscriber_result(study, outlook, source), save=study.fit.save)


def _check_question(outlook: Outlook, unit: str | None, has_prices: bool) -> None:
    """Refuse a bad question before the fit, not after it."""
    periods_ahead(outlook, unit)
    continuous_rate(unit, outlook.discount)
    if not has_prices and (outlook.discount or outlook.margin < 1 or outlook.is_endless):
        raise ValueError("A discount or a margin applies to value, which needs the price of a renewal. Give --price.")


def _classic(options: Namespace, table: pd.DataFrame, outlook: Outlook, source: str) -> Result:
    _check_question(outlook, table["unit"].iloc[0] if "unit" in table else None, options.price is not None)
    model = getattr(bayesclv, RETENTION_MODELS[options.model or "sbg"])(**given(options, "pooling"))
    fitted = partial(model.fit, seed=options.seed, **given(options, "draws"))
    fit = fitted(table)
    return replace(classic_result(fit, table, outlook, options.price, source, fitted), save=fit.save)


def _renewals(cells: pd.DataFrame, options: Namespace, listed: bool) -> pd.DataFrame:
    inputs.refuse_unused(options, _PLAN_OPTIONS, "renewals of one length, for a classic model")
    price_column = [options.price] if isinstance(options.price, str) else []
    if listed:
        if price_column:
            require_one_currency(open_frame(cells, "list of subscribers"))
        return renewals(cells, keep=price_column, **given(options, "unit", "as_of", *_LIST_OPTIONS))
    inputs.refuse_unused(options, ["as_of"], "a cohort table")
    if price_column:
        raise ValueError(f"A cohort table has no column of prices, so --price must be a number, not {options.price!r}.")
    return renewals_from_table(cells, size=options.size, unit=options.unit, percent=options.percent)
