"""Pictures of the trial/repeat model of unit sales."""

from collections.abc import Mapping

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike

from bayesclv.data.engines import Table
from bayesclv.data.rows import read_rows
from bayesclv.forecast.forecast import Forecast
from bayesclv.models.unit_sales.fit import PARTS, UnitSalesFit
from bayesclv.models.unit_sales.weeks import read_weeks
from bayesclv.plots import style

_NAMES = {"all": "Total", "trial": "Trial", "repeat": "Repeat"}


def sales_decomposition(fit: UnitSalesFit, table: Table, *, actual: Table = None, ax: Axes | None = None) -> Axes:
    """Total, trial and repeat units in the table's weeks, with 90% outcome bands.

    Args:
        fit: A fitted `TrialRepeat`.
        table: Its weekly units table.
        actual: The table of `weekly_sales`, drawn as dots.
        ax: Where to draw.
    """
    _require_unit_sales(fit)
    weeks = len(read_weeks(table).triers)
    sales = {part: fit.sales(table, weeks, part) for part in PARTS}
    ax = _weekly_axes(ax, "Units per week", "Trial and repeat sales")
    for index, part in enumerate(PARTS):
        _draw_sales(ax, sales[part], style.color(index), _NAMES[part])
        if actual is not None:
            ax.plot(*_actual(actual, part, weeks), "o", color=style.color(index), markersize=4)
    if actual is not None:
        ax.plot([], [], "o", color=style.GUIDE_COLOR, markersize=4, label="Actual")
    return style.from_zero(ax)


def sales_forecast(
    fit: UnitSalesFit,
    table: Table,
    through: int,
    part: str = "all",
    *,
    cumulative: bool = False,
    actual: Table = None,
    future_triers: ArrayLike = (),
    ax: Axes | None = None,
) -> Axes:
    """The weekly or cumulative forecast of `fit.sales`, with its 90% outcome band.

    `actual` is the table of `weekly_sales`, which may end before `through`.
    """
    _require_unit_sales(fit)
    sales = fit.sales(table, through, part, cumulative=cumulative, future_triers=future_triers)
    ax = _weekly_axes(ax, "Cumulative units" if cumulative else "Units per week", f"{_NAMES[part]} sales")
    _draw_sales(ax, sales, style.MODEL_COLOR, "Model, with 90% interval")
    if actual is not None:
        weeks, units = _actual(actual, part, through)
        ax.plot(weeks, np.cumsum(units) if cumulative else units, color=style.ACTUAL_COLOR, lw=1, label="Actual")
    if (fitted := len(read_weeks(table).triers)) < through:
        ax.axvline(fitted + 0.5, color=style.GUIDE_COLOR, linestyle=":", label="End of the table")
    ax.margins(y=0.05 if cumulative else 0.35)  # weekly sales fill the picture, and the legend needs room
    return style.from_zero(ax)


def week_distribution(fit: UnitSalesFit, table: Table, week: int = 1, *, ax: Axes | None = None) -> Axes:
    """The observed and expected numbers of customers who bought 1, 2, 3, ... units in one week.

    Those who bought nothing would dwarf the rest, and are given in the title.
    """
    _require_unit_sales(fit)
    counts = fit.goodness_of_fit(table).counts
    if week not in counts["week"].tolist():
        raise ValueError(f"week must be one of the table's, from 1 to {counts['week'].max()}, not {week!r}.")
    counts = counts[counts["week"] == week]
    nothing, buyers, top = counts.iloc[0], counts.iloc[1:], int(counts["units"].max())
    ax = style.axes(ax)
    ax.bar(buyers["units"] - 0.2, buyers["observed"], 0.4, color=style.ACTUAL_COLOR, label="Observed")
    ax.bar(buyers["units"] + 0.2, buyers["expected"], 0.4, color=style.MODEL_COLOR, label="Expected")
    ticks = range(top, 0, -(top // 13 + 1))
    ax.set_xticks(ticks, [f"{units}{'+' * (units == top)}" for units in ticks])
    zeros = f": {nothing['observed']:,.0f} bought nothing, {nothing['expected']:,.0f} expected"
    ax.set(xlabel="Units bought", ylabel="Customers", title=f"Week {week}{zeros if nothing['expected'] else ''}")
    return style.from_zero(ax)


def trial_density(fits: Mapping[str, UnitSalesFit], *, ax: Axes | None = None) -> Axes:
    """How q_T, a trier's chance to stop after each unit, varies across customers, with 90% bands.

    Args:
        fits: Fits by their labels, as in `{"Week 1": first, "All weeks": fit}`.
        ax: Where to draw.
    """
    from scipy import stats

    if not isinstance(fits, Mapping) or not fits:
        raise ValueError("fits maps labels to fits, as in {'Week 1': first, 'All weeks': fit}.")
    if any(fit.families.trial != "beta_geometric" for fit in fits.values()):
        raise ValueError("Only a fit with trial='beta_geometric' has a q_T.")
    ax, chances = style.axes(ax), np.linspace(0.0025, 0.9975, 200)
    for index, (label, fit) in enumerate(fits.items()):
        values = fit.draws.values
        density = stats.beta.pdf(chances, values["alpha_trial"], values["beta_trial"])
        style.line_with_band(ax, chances, density, color=style.color(index), label=label)
    ax.set(xlim=(0, 1), xlabel="$q_T$, the chance to stop after each unit", ylabel="Density")
    ax.set_title("How triers differ")
    return style.from_zero(ax)


def _require_unit_sales(fit: object) -> None:
    if not isinstance(fit, UnitSalesFit):
        raise ValueError(f"This picture needs the fit of a TrialRepeat, not a {type(fit).__name__}.")


def _draw_sales(ax: Axes, sales: Forecast, color: str, label: str) -> None:
    """From the summary, which gives a point fit its exact mean and a band too."""
    summary = sales.summary(style.BAND)
    week, mean, lower, upper = (np.asarray(summary[name]) for name in ("week", "mean", "lower", "upper"))
    ax.fill_between(week, lower, upper, color=color, alpha=0.2, linewidth=0)
    ax.plot(week, mean, color=color, label=label)


def _actual(actual: Table, part: str, through: int) -> tuple[np.ndarray, np.ndarray]:
    rows = read_rows(actual, "table of actual sales", ["week", part], hint="Make it with weekly_sales.")
    weeks, units = rows.numbers("week"), rows.numbers(part)
    shown = np.argsort(weeks)[: np.sum(weeks <= through)]
    return weeks[shown], units[shown]


def _weekly_axes(ax: Axes | None, quantity: str, title: str) -> Axes:
    ax = style.axes(ax)
    ax.set(xlabel="Week", ylabel=quantity, title=title)
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    return ax
