"""From an order log to forecasts, in one call."""

import math
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from html import escape
from typing import Any, Self, Unpack, overload

import narwhals as nw
import pandas as pd

from bayesclv.business import defaults
from bayesclv.business.at_risk import at_risk
from bayesclv.business.ensemble import Ensemble
from bayesclv.business.next_purchase import WITHIN, next_purchase
from bayesclv.business.refresh import Fits, Refresh
from bayesclv.business.value import new_customer_value, value
from bayesclv.business.whole.business import Business, NewCustomers
from bayesclv.business.whole.forecast import BusinessForecast
from bayesclv.business.whole.questions import BusinessQuestions
from bayesclv.data.dates import DateLike, day_number, iso
from bayesclv.data.engines import Table, aggregate, open_frame
from bayesclv.data.log import window_of
from bayesclv.data.options import as_texts
from bayesclv.data.orders import LogColumns, orders_of
from bayesclv.data.samples import sample_of
from bayesclv.data.summary import summarize
from bayesclv.data.units import Horizon
from bayesclv.forecast.forecast import Forecast
from bayesclv.forecast.periods import TimedForecast
from bayesclv.inference.posterior import POINT_METHODS
from bayesclv.models.acquisition.model import Acquisition
from bayesclv.models.base.model import chosen_seed
from bayesclv.models.base.saving import save
from bayesclv.models.gamma_gamma import GammaGamma
from bayesclv.models.purchases.forecaster import PurchaseForecaster
from bayesclv.models.purchases.model import PurchaseModel
from bayesclv.models.spend.fit import SpendFit
from bayesclv.notices import notice, recorded, tell
from bayesclv.records import Record
from bayesclv.validation.business import business_scores
from bayesclv.validation.holdout import holdout
from bayesclv.validation.results import Holdout


@dataclass(frozen=True, repr=False)
class Study(BusinessQuestions, Record):
    """A log's customers and the models fitted to them. Its questions are about those customers, unless they name
    new ones.

    Attributes:
        customers: The customer table, in the log's own library.
        fit: The purchase model's fit.
        spend: The spend model's fit, or None if the log has no amounts to fit.
        log: The log's rows that were used, under the standard column names.
        end: The last day of observation.
        size: The number of customers.
        notices: What was said about the data and the fits.
        refresh: What `update` keeps of the study that it started from.
        acquisition_model: The model of new customers, or None for the default. It is fitted when first needed.
    """

    customers: Table
    fit: PurchaseForecaster
    spend: SpendFit | None
    log: Table
    end: pd.Timestamp
    size: int
    notices: list[str]
    refresh: Refresh | None = None
    acquisition_model: Acquisition | None = None

    @cached_property
    def business(self) -> Business:
        """What the questions about the whole business share."""
        return Business(self._known(), self.fit, self.spend, day_number(self.end, "end"), self.acquisition_model)

    def p_alive(self, *, after: Horizon = 0, seed: int | None = None) -> Forecast:
        """The probability that each customer is still one, now or some time `after` the end."""
        return self.fit.p_alive(self._known(), after=after, seed=seed)

    @overload
    def purchases(self, horizon: Horizon, discount: float = 0, *, seed: int | None = None) -> TimedForecast: ...
    @overload
    def purchases(
        self, horizon: Horizon, discount: float = 0, *, new_customers: NewCustomers, seed: int | None = None
    ) -> BusinessForecast: ...
    def purchases(
        self, horizon: Horizon, discount: float = 0, *, new_customers: NewCustomers = False, seed: int | None = None
    ) -> TimedForecast | BusinessForecast:
        """Each customer's purchases over a horizon such as "39 weeks", discounted at a yearly rate.

        `new_customers` adds those yet to be won, first purchases included, for a forecast that is read by its totals.
        True forecasts how many they are. A plan is a table of `date` (a month's first day), `customers` and any columns
        that the study keeps.
        """
        if new_customers is not False:
            return self.business.purchases(horizon, discount, new_customers, seed)
        return self.fit.purchases(self._known(), horizon, discount, seed=seed)

    @overload
    def value(
        self, horizon: Horizon = ..., discount: float = 0, margin: float = 1, *, seed: int | None = None
    ) -> TimedForecast: ...
    @overload
    def value(
        self,
        horizon: Horizon = ...,
        discount: float = 0,
        margin: float = 1,
        *,
        new_customers: NewCustomers,
        seed: int | None = None,
    ) -> BusinessForecast: ...
    def value(
        self,
        horizon: Horizon = math.inf,
        discount: float = 0,
        margin: float = 1,
        *,
        new_customers: NewCustomers = False,
        seed: int | None = None,
    ) -> TimedForecast | BusinessForecast:
        """What each customer will bring in over a horizon, net of refunds, as for `bayesclv.value`.

        `new_customers` is as for `purchases`.
        """
        if new_customers is not False:
            return self.business.value(horizon, discount, margin, new_customers, seed)
        return value(self.fit, self._spend_fit(), self._known(), horizon, discount, margin, seed=seed)

    def new_customer_value(
        self,
        horizon: Horizon = math.inf,
        discount: float = 0,
        margin: float = 1,
        *,
        seed: int | None = None,
        **covariates: object,
    ) -> TimedForecast:
        """The value of a customer not yet acquired, as for `bayesclv.new_customer_value`."""
        return new_customer_value(self.fit, self._spend_fit(), horizon, discount, margin, seed=seed, **covariates)

    def next_purchase(
        self, within: Horizon | Sequence[Horizon] = WITHIN, *, prob: float = 0.9, seed: int | None = None
    ) -> Table:
        """Each customer's chance of buying within some times, and when they will, as for `bayesclv.next_purchase`."""
        return next_purchase(self.fit, self._known(), within, prob=prob, seed=seed)

    def at_risk(
        self, horizon: Horizon = "12 months", discount: float = 0, margin: float = 1, *, seed: int | None = None
    ) -> Table:
        """The customers who are overdue, with the most to lose first, as for `bayesclv.at_risk`."""
        return at_risk(self.fit, self.spend, self._known(), horizon, discount, margin, seed=seed)

    def update(
        self, log: Table, *, end: DateLike | None = None, keep: str | Iterable[str] = (), **columns: Unpack[LogColumns]
    ) -> Self:
        """The study of a newer log's customers, without fitting again. The arguments are those of `analyze`.

        The log must hold every customer's whole history. The calendar's level and the prices since the fit are learnt
        from it, and a notice says when a refit is due. `movers` then shows whose forecasts changed most.
        """
        start = self._start()
        models = [start.fitted.fit, start.fitted.spend, self.acquisition_model]
        kept = [*as_texts(keep), *(name for model in models if model for name in model.table_columns)]
        with recorded() as notices:
            orders = orders_of(log, keep=dict.fromkeys(kept), **columns)
            last = window_of(orders, end, None, columns.get("date_format")).end
            customers = summarize(orders, unit=self.fit.unit or "week", end=iso(last))
            size = int(aggregate(open_frame(customers, "customer table"), size=nw.len())["size"])
            now, refresh = start.after(orders, customers, size, last, self._fits())
        said = [*self.fit.notices, *(now.spend.notices if now.spend else ()), *notices]
        scored = {"customers": customers, "log": orders.as_log(), "end": pd.Timestamp(iso(last)), "size": size}
        return replace(self, fit=now.fit, spend=now.spend, notices=said, refresh=refresh, **scored)

    @property
    def refit_due(self) -> list[str]:
        """After `update`, the reasons to run `analyze` again. The list is empty while the fit still serves."""
        return list(self.refresh.reasons) if self.refresh else []

    def movers(self, horizon: Horizon = "12 months") -> Table:
        """After `update`, each earlier customer's expected value before and now, with the largest `change` first."""
        if self.refresh is None:
            raise ValueError("Nobody has moved until the study has seen a newer log: study = study.update(log).")
        return self.refresh.movers(self.fit, self.spend, self._known(), horizon)

    def holdout(self, *, new_customers: NewCustomers = False, prob: float = 0.9, seed: int | None = None) -> Holdout:
        """The forecast against what happened, for a study made with `holdout_end=`.

        With `new_customers`, as for `purchases`, its `business` scores the whole business too.
        """
        result = holdout(self.fit, self._known(), spend=self.spend, log=self.log, prob=prob, seed=seed)
        if new_customers is False:
            return result
        return replace(result, business=business_scores(self.business, self.log, new_customers, prob, seed))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the fits to one netCDF file, without the log or any customer's row.

        `bayesclv.load` gives the study back, and its `update` then scores a log.
        """
        save(self, path)

    def saved_fields(self) -> Mapping[str, object]:
        made, size = self._start().fitted, self._start().size
        fields = {"fit": made.fit, "spend": made.spend, "end": iso(made.end), "size": size}
        return {**super().saved_fields(), **fields, "customers": None, "log": None, "refresh": None}

    @classmethod
    def from_saved_fields(cls, fields: Mapping[str, Any]) -> Self:
        return super().from_saved_fields({**fields, "end": pd.Timestamp(fields["end"])})

    def _fits(self) -> Fits:
        return Fits(self.fit, self.spend, day_number(self.end, "end"))

    def _start(self) -> Refresh:
        """What every update starts from."""
        return self.refresh or Refresh(self._fits(), self.size)

    def _known(self) -> Table:
        if self.customers is None:
            raise ValueError("A saved study holds no customers. Give it a log first: study = study.update(log).")
        return self.customers

    def _spend_fit(self) -> SpendFit:
        if self.spend is None:
            raise ValueError("Value needs amounts, and this study fitted none. Name the log's column with amount=.")
        return self.spend

    def _lines(self) -> list[str]:
        fits = {"Purchases": self.fit, "Spend": self.spend}
        described = [f"{name}: {fit.model!r}. {fit.diagnostics or ''}".strip() for name, fit in fits.items() if fit]
        return [f"Study of {self.size:,} customers, observed to {self.end:%Y-%m-%d}", *described, *self.notices]

    def __repr__(self) -> str:
        return "\n".join(self._lines())

    def _repr_html_(self) -> str:
        return f"<p>{'<br>'.join(map(escape, self._lines()))}</p>"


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
        is_default = model in (None, defaults.PURCHASE_MODEL) and isinstance(spend, bool) and method == "auto"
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

        fitted, past = customers, orders
        if is_default and totals["size"] > defaults.FITTED_CUSTOMERS:
            fitted, past = sample_of(customers, orders, defaults.FITTED_CUSTOMERS)
            tell(f"The models are fitted to a random {len(fitted):,} of the customers, and forecast them all.")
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
