"""From an order log to its study, in one call."""

from collections.abc import Iterable
from typing import Any, Unpack

import narwhals as nw
import pandas as pd

from bayesclv.business import defaults
from bayesclv.business.ensemble import Ensemble
from bayesclv.data.dates import DateLike, iso
from bayesclv.data.engines import Table, aggregate, open_frame
from bayesclv.data.log import window_of
from bayesclv.data.options import as_texts
from bayesclv.data.orders import LogColumns, orders_of
from bayesclv.data.samples import sample_of
from bayesclv.data.summary import summarize
from bayesclv.inference.posterior import POINT_METHODS
from bayesclv.models.acquisition.model import Acquisition
from bayesclv.models.base.model import chosen_seed
from bayesclv.models.gamma_gamma import GammaGamma
from bayesclv.models.purchases.model import PurchaseModel
from bayesclv.notices import notice, recorded, tell
from bayesclv.study import Study


def analyze(
    log: Table,
    *,
    end: DateLike | None = None,
    holdout_end: DateLike | None = None,
    unit: str = "week",
    model: PurchaseModel | Ensemble | None = None,
    spend: GammaGamma | bool = True,
    acquisition: Acquisition | None = None,
    keep: str | Iterable[str] = (),
    method: str = "auto",
    chains: int = 4,
    draws: int | None = None,
    seed: int | None = None,
    **columns: Unpack[LogColumns],
) -> Study:
    """Summarise an order log, and fit its purchases and, if it has amounts, its spend.

    With the default models and method, a base of over 50,000 customers is fitted on a random 50,000 of them. Every
    customer is still forecast from their own history.

    Args:
        log: A table of orders, from any supported library.
        end: The last day of observation. By default the log's last.
        holdout_end: The last day of a later period to check the forecast on, with `Study.holdout`.
        unit: The unit of the table and the parameters. It changes no forecast.
        model: The purchase model. By default an `Ensemble` of the `PaceLadder` and the `ModifiedBetaGeoNBD`.
        spend: The spend model, by default a `GammaGamma` with all of its options, or False for none.
        acquisition: The model of new customers. By default `Acquisition()`, split by the first column of `keep` that
            has at most eight labels.
        keep: Further columns to carry into the customer table, such as one to total by.
        method: How to fit, as for `fit`. A point fit leaves the calendar effects out of the default models.
        chains: The number of chains.
        draws: The draws kept in each chain. By default 1,000, falling to 250 for over 12,000 customers.
        seed: Fixes the fits and their forecasts.
        **columns: How to read the log, as in `summarize`.
    """
    with recorded() as notices:
        most = defaults.fitted_customers(model, spend, method)
        model, spend_model = _models(model, spend, method)
        kept = as_texts(keep)
        kept += [*model.table_columns, *(spend_model.table_columns if spend_model else ())]
        if not isinstance(acquisition, Acquisition | None):
            raise ValueError("acquisition is an unfitted model, as in acquisition=Acquisition(by='channel').")
        kept += acquisition.table_columns if acquisition else []
        orders = orders_of(log, keep=dict.fromkeys(kept), **columns)
        window = window_of(orders, end, holdout_end, columns.get("date_format"))
        last = iso(window.holdout_end) if window.has_holdout else None
        customers = summarize(orders, unit=unit, end=iso(window.end), holdout_end=last)

        has_amounts = "amount" in orders.measures
        if spend_model and spend is not True and not has_amounts:
            raise ValueError("The log has no amounts for spend= to fit. Name their column with amount=.")
        paid = {"paid": nw.col("paid_repeats").sum()} if has_amounts else {}
        totals = aggregate(open_frame(customers, "customer table"), size=nw.len(), **paid)
        if spend_model and has_amounts and not totals["paid"]:
            notice("No customer has paid for a repeat purchase yet, so spend was not fitted and there is no value.")

        fitted, past = sample_of(customers, orders, most) if most else (customers, orders)
        options: dict[str, Any] = {
            "method": method,
            "chains": chains,
            "draws": defaults.draws_for(int(totals["size"])) if draws is None else draws,
            "seed": chosen_seed(seed),
            "log": past,
        }
        fit = model.fit(fitted, **options)
        spend_fit = spend_model.fit(fitted, **options) if spend_model and totals.get("paid") else None
    return Study(
        customers,
        fit,
        spend_fit,
        orders.as_log(),
        pd.Timestamp(iso(window.end)),
        int(totals["size"]),
        notices,
        acquisition_model=acquisition,
    )


def _models(model: object, spend: object, method: str) -> tuple[PurchaseModel | Ensemble, GammaGamma | None]:
    if not isinstance(model, PurchaseModel | Ensemble | None) or not isinstance(spend, GammaGamma | bool | None):
        raise ValueError("model and spend are unfitted models, as in model=ParetoNBD(), spend=GammaGamma().")
    if model is not None and model.discrete:
        raise ValueError("analyze counts time in days. Fit a BetaGeoBetaBinomial to `summarize_opportunities`.")
    purchases, spending = defaults.PURCHASE_MODEL, defaults.SPEND_MODEL
    if method in POINT_METHODS:
        if model is None:
            tell("A point fit has no calendar effects, so intervals for totals will be too narrow.")
        purchases, spending = defaults.POINT_PURCHASE_MODEL, defaults.POINT_SPEND_MODEL
    return model or purchases, spending if spend is True else spend or None
