"""A log's customers with the models fitted to them, and the questions that they answer."""

import math
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from html import escape
from typing import Any, Self, Unpack, overload

import narwhals as nw
import pandas as pd

from bayesclv.business.at_risk import at_risk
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
from bayesclv.data.orders import LogColumns, Orders, orders_of
from bayesclv.data.summary import summarize
from bayesclv.data.units import Horizon
from bayesclv.forecast.forecast import Forecast
from bayesclv.forecast.periods import TimedForecast
from bayesclv.models.acquisition.model import Acquisition
from bayesclv.models.base.saving import save
from bayesclv.models.purchases.forecaster import PurchaseForecaster
from bayesclv.models.spend.fit import SpendFit
from bayesclv.notices import recorded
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

    @cached_property
    def orders(self) -> Orders:
        """The `log`, for the functions that read one."""
        return Orders.from_log(self.log)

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
        result = holdout(self.fit, self._known(), spend=self.spend, log=self.orders, prob=prob, seed=seed)
        if new_customers is False:
            return result
        return replace(result, business=business_scores(self.business, self.orders, new_customers, prob, seed))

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
