"""Pictures of the whole business, each drawn from a study."""

from typing import Any, Protocol

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from bayesclv.business.whole.business import Business, NewCustomers
from bayesclv.business.whole.costs import Cost, payback_curves
from bayesclv.business.whole.tables import cohort_table, happened, in_whole_periods, period_table
from bayesclv.data.orders import Orders
from bayesclv.data.periods import first_days
from bayesclv.data.units import DAYS, Horizon, unit_name
from bayesclv.plots import style

_MOST_NAMED = 10  # cohorts in a legend
_MOST_OUTLINED = 24  # periods, past which lines between the cohorts would hide the thin ones


class Studied(Protocol):
    """What these pictures need of a `Study`."""

    @property
    def business(self) -> Business: ...

    @property
    def orders(self) -> Orders: ...


def cohort_revenue(
    study: Studied,
    every: str = "quarter",
    horizon: Horizon = "12 months",
    *,
    new_customers: NewCustomers = True,
    ax: Axes | None = None,
) -> Axes:
    """Revenue stacked by cohort and running into its forecast. A study with no amounts shows orders."""
    name, table = _cohorts(study, every, horizon, new_customers)
    every, horizon = unit_name(every), in_whole_periods(_business(study), horizon, every)
    stack = table.pivot_table(name, "period", "cohort", "sum", fill_value=0)
    ahead = table.groupby("period")["forecast"].any().to_numpy()
    starts, ax = stack.index.to_numpy(), style.axes(ax)
    width, below = pd.Timedelta(days=0.85 * DAYS[every]), np.zeros(len(stack))
    edge = 0.3 if len(stack) <= _MOST_OUTLINED else 0
    for cohort, (color, label) in zip(stack, _shades(list(stack)), strict=True):
        for part, alpha in ((~ahead, 1.0), (ahead, 0.6)):
            bars = {"color": color, "alpha": alpha, "align": "edge", "edgecolor": "white", "linewidth": edge}
            ax.bar(starts[part], stack[cohort][part], width, bottom=below[part], **bars)
        ax.fill([], [], color=color, label=label)
        below = below + stack[cohort].to_numpy()

    totals = period_table(_business(study), study.orders, every, horizon, None, new_customers, style.BAND, None, [name])
    totals = totals[totals["forecast"]]
    ends = totals[f"{name}_lower"], totals[f"{name}_upper"]
    ax.vlines(totals["period"] + width / 2, *ends, color=style.ACTUAL_COLOR, linewidth=1.2)
    ax.set(title=f"{name.capitalize()} by cohort (pale: forecast, with 90% interval)")
    ax.set(ylabel=f"{name.capitalize()} in a {every}")
    style.dates(ax)
    style.thousands(ax)
    ax.legend(title="Cohort", frameon=False, loc="center left", bbox_to_anchor=(1, 0.5), reverse=True)
    return ax


def cohort_curves(
    study: Studied, every: str = "quarter", horizon: Horizon = "12 months", *, ax: Axes | None = None
) -> Axes:
    """What a customer of each known cohort has brought by each age. The forecast is dashed."""
    name, table = _cohorts(study, every, horizon, False)
    cohorts, ax = table.groupby("cohort", sort=False), style.axes(ax)
    for (_, own), (color, label) in zip(cohorts, _shades(list(cohorts.groups)), strict=True):
        brought, seen = (own[name].cumsum() / own["customers"]).to_numpy(), int((~own["forecast"]).sum())
        ax.plot(own["age"][:seen], brought[:seen], color=color, label=label, marker=".")
        ax.plot(own["age"][max(seen - 1, 0) :], brought[max(seen - 1, 0) :], color=color, linestyle="--")
    ax.set(title="Each cohort by age, with the forecast dashed", ylabel=f"{name.capitalize()} per customer so far")
    ax.set(xlabel=f"{every.capitalize()}s since the cohort was won", ylim=(0, None))
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    style.thousands(ax)
    ax.legend(title="Cohort", frameon=False, loc="center left", bbox_to_anchor=(1, 0.5), reverse=True)
    return ax


def acquisitions(study: Studied, horizon: Horizon = "12 months", *, ax: Axes | None = None) -> Axes:
    """New customers in each month of the log, and their forecast in the whole months of the horizon."""
    business, ax = _business(study), style.axes(ax)
    past = happened(study.orders, business.end_day, "month").set_index("period")["new_customers"]
    draws = business.acquisitions(horizon, 0, True, None).by_period("month")
    months = draws["period"].to_numpy().astype("M8[M]").astype(np.int64)
    past = past.reindex(np.arange(past.index.min(), months[0] + 1), fill_value=0)
    is_whole = draws["last_date"].to_numpy().astype("M8[D]").astype(np.int64) + 1 == first_days(months + 1, "month")
    ahead = (draws.to_numpy() + past.iloc[-1] * (months == months[0]))[..., : max(is_whole.sum(), 1)]
    ax.plot(
        past.index[:-1].to_numpy().astype("M8[M]"), past.iloc[:-1], color=style.ACTUAL_COLOR, label="Actual", marker="."
    )
    style.line_with_band(ax, months[: ahead.shape[-1]].astype("M8[M]"), ahead, label="Forecast", marker=".")
    ax.set(title="New customers, with a 90% interval", ylabel="New customers in a month")
    style.dates(ax)
    return style.from_zero(ax)


def payback(
    study: Studied,
    cost: Cost,
    *,
    by: str | None = None,
    margin: float = 1,
    horizon: Horizon = "3 years",
    discount: float = 0,
    ax: Axes | None = None,
) -> Axes:
    """A new customer's mean value by age less their cost, for each label of `by`, as in `Study.payback`."""
    curves, ax = payback_curves(_business(study), cost, by, horizon, discount, margin, None), style.axes(ax)
    net = (curves - curves["cost"]).isel(month=np.isfinite(curves["month"].to_numpy()))
    ax.axhline(0, color=style.ACTUAL_COLOR, linewidth=0.8)
    for index, name in enumerate(net["label"].to_numpy()):
        style.line_with_band(ax, net["month"], net[:, index], color=style.color(index), label=name or "New customers")
    ax.set(title="When new customers repay their cost, with 90% intervals", xlabel="Months since the first purchase")
    ax.set(ylabel="Mean value less cost")
    style.thousands(ax)
    ax.legend(edgecolor="none", framealpha=0.9)
    return ax


def _business(study: Studied) -> Business:
    if not hasattr(type(study), "business"):
        raise ValueError(f"This picture needs a study, as `analyze` gives, not a {type(study).__name__}.")
    return study.business


def _cohorts(study: Studied, every: str, horizon: Horizon, new_customers: NewCustomers) -> tuple[str, pd.DataFrame]:
    name = "revenue" if _business(study).spend else "orders"
    asked = every, horizon, new_customers, style.BAND, None, [name, "new_customers"]
    return name, cohort_table(_business(study), study.orders, *asked)


def _shades(cohorts: list[Any]) -> list[tuple[Any, str | None]]:
    """Colours from dark for the oldest to light for the newest, with names for the newest and a few others."""
    step, colors = -(-len(cohorts) // _MOST_NAMED), colormaps[style.COLOR_MAP](np.linspace(0, 0.92, len(cohorts)))
    return [(colors[i], None if (len(cohorts) - 1 - i) % step else style.plain(name)) for i, name in enumerate(cohorts)]
