"""Pictures of what a fit says of customers: who is alive, what they will buy, and how they differ."""

from typing import Unpack

import narwhals as nw
import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from bayesclv.data.checks import require_columns
from bayesclv.data.engines import Frame, Table, aggregate, open_frame, to_pandas
from bayesclv.data.ids import spelled_as_in_logs
from bayesclv.data.log import purchase_days
from bayesclv.data.orders import LogColumns
from bayesclv.data.rows import select
from bayesclv.data.units import ForecastWindow, Horizon, conversion
from bayesclv.models.purchases.forecaster import PurchaseForecaster
from bayesclv.notices import recorded
from bayesclv.plots import style
from bayesclv.plots.grid import Grid
from bayesclv.validation.purchases import HeldOut

_PATH_POINTS = 300


def p_alive_map(fit: PurchaseForecaster, table: Table, *, ax: Axes | None = None, **covariates: object) -> Axes:
    """P(alive) by recency and frequency, for a repeat buyer as old as the table's oldest.

    Covariates and the cohort are given by column name, and are otherwise the table's mean or its commonest label.
    """
    grid = Grid.of(fit, table, covariates)
    return _map(ax, grid, grid.means(fit.thin(style.FEW_DRAWS).p_alive(grid.table)), "P(alive)", "P(alive)", 1)


def purchases_map(
    fit: PurchaseForecaster,
    table: Table,
    horizon: Horizon = "12 months",
    *,
    ax: Axes | None = None,
    **covariates: object,
) -> Axes:
    """Expected purchases within the horizon by recency and frequency, laid out as `p_alive_map`."""
    grid = Grid.of(fit, table, covariates)
    values = grid.means(fit.thin(style.FEW_DRAWS).purchases(grid.table, horizon))
    return _map(ax, grid, values, "Expected purchases", f"Purchases {style.within(grid.rows.unit, horizon)}", None)


def p_alive_path(
    fit: PurchaseForecaster,
    table: Table,
    log: Table,
    customer_id: object,
    *,
    ax: Axes | None = None,
    **columns: Unpack[LogColumns],
) -> Axes:
    """One customer's P(alive) on each day from their first purchase to the table's end, given their history by then.

    Args:
        fit: A fitted purchase model.
        table: A customer table from `summarize`.
        log: The order log behind it.
        customer_id: The customer.
        ax: The axes to draw on.
        **columns: How to read the log, as in `summarize`.
    """
    held = HeldOut.read(fit, _rows_of(table, customer_id), required=False)
    rows, end = held.rows, held.end_day
    with recorded(silent=True):  # `summarize` has already said what it left out
        own = _rows_of(purchase_days(log, **columns), customer_id)
    bought = np.sort(to_pandas(own.filter(nw.col("is_purchase") & (nw.col("day") <= end)))["day"].to_numpy(np.int64))
    if len(bought) != rows.columns["frequency"][0] + 1:
        raise ValueError(f"The log and the table differ on the purchases of customer {customer_id!r}.")

    # Each purchase day comes twice, before and after the purchase, so that the line jumps there.
    marked = bought[1 :: len(bought) // _PATH_POINTS + 1]
    after = np.union1d(np.linspace(bought[0], end, _PATH_POINTS).round().astype(np.int64), marked)
    days, x = np.r_[marked, after], np.r_[np.searchsorted(bought, marked), np.searchsorted(bought, after, "right")] - 1
    days, x = days[order := np.lexsort((x, days))], x[order]
    length = conversion("day", rows.unit)
    histories = {"frequency": x * 1.0, "recency": (bought[x] - bought[0]) * length, "T": (days - bought[0]) * length}
    if "end_day" in rows.columns:
        histories |= {"last_day": bought[x], "end_day": days}
    fit = fit.thin(style.DRAWS)
    scorer = fit.scorers(rows, ForecastWindow(), fit.seed)(
        select(rows.columns, np.zeros(len(days), np.int64)) | histories
    )
    with np.errstate(all="ignore"):
        draws = scorer.p_alive(np.arange(fit.size))

    ax = style.axes(ax)
    style.line_with_band(ax, days.astype("datetime64[D]"), draws, label="P(alive), with 90% interval")
    marks = bought.astype("datetime64[D]")
    ax.plot(marks, np.full(len(marks), 0.025), "|", color=style.ACTUAL_COLOR, markersize=10, label="Purchases")
    ax.set(ylabel="P(alive)", ylim=(0, 1.18), title=f"Customer {style.plain(customer_id)}")
    ax.set_yticks(np.linspace(0, 1, 6))
    style.dates(ax)
    ax.legend(frameon=False, ncols=2, loc="upper center")
    return ax


def purchase_rates(fit: PurchaseForecaster, table: Table, *, ax: Axes | None = None) -> Axes:
    """How the purchase rate varies across new customers with the table's mix of covariates and cohorts."""
    return _trait(fit, table, "purchase", "the purchase rate", ax)


def dropout(fit: PurchaseForecaster, table: Table, *, ax: Axes | None = None) -> Axes:
    """How dropout varies across new customers with the table's mix of covariates and cohorts."""
    return _trait(fit, table, "dropout", "dropout", ax)


def _map(ax: Axes | None, grid: Grid, values: np.ndarray, title: str, scale: str, top: float | None) -> Axes:
    ax = style.axes(ax)
    mesh = ax.pcolormesh(grid.recency, grid.frequency, values, cmap=style.COLOR_MAP, vmin=0, vmax=top, rasterized=True)
    ax.figure.colorbar(mesh, ax=ax, label=scale).outline.set_visible(False)  # type: ignore[operator]
    grid.label(ax, title)
    return ax


def _trait(fit: PurchaseForecaster, table: Table, trait: str, subject: str, ax: Axes | None) -> Axes:
    """Shares of customers in bins, since the density itself is often infinite at an end."""
    rows = HeldOut.read(fit, table, required=False).rows
    spread = fit.thin(style.FEW_DRAWS).heterogeneity(rows, trait)
    edges, shares, mean = spread.edges, spread.shares, spread.mean

    ax, (middle, lower, upper) = style.axes(ax), style.mean_and_band(shares)
    centres = (edges[1:] + edges[:-1]) / 2
    ax.bar(centres, middle, 0.92 * edges[1], color=style.MODEL_COLOR, label="Customers, with 90% interval")
    ax.vlines(centres, lower, upper, color=style.ACTUAL_COLOR, linewidth=1.2)
    ax.axvline(mean.mean(), color=style.color(1), linestyle="--", label=f"Mean, {mean.mean():.3g}")
    ax.set(xlabel=spread.meaning, ylabel="Share of customers", xlim=(0, edges[-1]))
    ax.set_title(f"How {subject} varies across customers")
    style.percent(ax)
    ax.legend(frameon=False)
    return ax


def _rows_of(table: Table, customer_id: object) -> Frame:
    frame = open_frame(table, "table")
    require_columns(frame.collect_schema().names(), ["customer_id"], "table")
    spellings = {str(customer_id), *spelled_as_in_logs(pd.Index([customer_id])).dropna()}
    own = frame.filter(nw.col("customer_id").cast(nw.String).is_in(spellings))
    if not aggregate(own, rows=nw.len())["rows"]:
        raise ValueError(f"Customer {customer_id!r} must be in both the table and the log, and is not.")
    return own
