"""A study's questions about the whole business."""

import math

import pandas as pd

from bayesclv.business.whole.business import Business, NewCustomers
from bayesclv.business.whole.costs import Cost, business_value, payback_curves, payback_table
from bayesclv.business.whole.forecast import BusinessForecast
from bayesclv.business.whole.tables import cohort_table, period_table
from bayesclv.data.orders import Orders
from bayesclv.data.units import Horizon
from bayesclv.models.acquisition.fit import AcquisitionFit


class BusinessQuestions:
    """Each takes `new_customers` as `purchases` does, a `prob` for its intervals, and a `seed`."""

    @property
    def orders(self) -> Orders:
        raise NotImplementedError

    @property
    def business(self) -> Business:
        raise NotImplementedError

    @property
    def acquisition(self) -> AcquisitionFit:
        """The fit of the acquisition model, which is made when it is first needed."""
        return self.business.acquisition

    def acquisitions(self, horizon: Horizon, *, seed: int | None = None) -> BusinessForecast:
        """The customers who will be won over a horizon: those whom `new_customers=True` adds in the same draws."""
        return self.business.acquisitions(horizon, 0, True, seed)

    def periods(
        self,
        every: str = "month",
        horizon: Horizon = "12 months",
        *,
        by: str | None = None,
        new_customers: NewCustomers = True,
        prob: float = 0.9,
        seed: int | None = None,
    ) -> pd.DataFrame:
        """A row for each calendar month, quarter or year of the log and the horizon, and for each label of `by`.

        It has the `period`'s first day, its `last_date`, and whether it is a `forecast`. Then come `revenue`, `orders`,
        `buyers` and `new_customers`, each with its `_lower` and `_upper` end. The period in which observation ends has
        what happened in it plus the forecast for its remainder. `by` is a kept column, "cohort" or "new".
        """
        return period_table(self.business, self.orders, every, horizon, by, new_customers, prob, seed)

    def cohorts(
        self,
        every: str = "quarter",
        horizon: Horizon = "12 months",
        *,
        new_customers: NewCustomers = True,
        prob: float = 0.9,
        seed: int | None = None,
    ) -> pd.DataFrame:
        """The cohort table: `periods` for each `cohort` of `customers` at each `age`, to the end of a whole period.

        `revenue_per_customer` is the product of `active_share`, `orders_per_buyer` and `revenue_per_order`. Each of
        the four has an `_index`: its ratio to what all earlier cohorts did at the same age.
        """
        return cohort_table(self.business, self.orders, every, horizon, new_customers, prob, seed)

    def payback(
        self,
        cost: Cost,
        *,
        by: str | None = None,
        margin: float = 1,
        horizon: Horizon = "3 years",
        discount: float = 0,
        prob: float = 0.9,
        seed: int | None = None,
    ) -> pd.DataFrame:
        """Whether and when new customers repay the `cost` of winning one, which may be given for each label of `by`.

        A row has the `cost`, the mean `value` of a customer within the horizon, the `probability` that this mean covers
        the cost, and the median `month` by whose end it does. A month is 0 if the first purchase suffices, and infinite
        if the horizon does not. The intervals are for the mean, and leave out any one customer's luck.
        """
        return payback_table(payback_curves(self.business, cost, by, horizon, discount, margin, seed), by, prob)

    def business_value(
        self,
        cost: Cost,
        *,
        by: str | None = None,
        margin: float = 1,
        discount: float = 0.1,
        horizon: Horizon = math.inf,
        new_customers: NewCustomers = True,
        prob: float = 0.9,
        seed: int | None = None,
    ) -> pd.DataFrame:
        """The discounted margin from known and new customers, less the `cost` of winning each new one.

        Those three parts and their total each have a `mean`, a `lower` and an `upper` end. `cost` is as for `payback`.
        """
        return business_value(self.business, cost, by, horizon, discount, margin, new_customers, prob, seed)
