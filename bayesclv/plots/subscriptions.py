"""Pictures of a study of subscriptions. Bands are 90% intervals."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from bayesclv.business.subscriptions import Subscriptions
from bayesclv.data.subscriptions.book import Book
from bayesclv.data.units import DAYS
from bayesclv.effects.calendar.specification import as_dates
from bayesclv.models.subscriptions.exposures import Exposures
from bayesclv.models.subscriptions.forecast import LevelForecast, days_in
from bayesclv.plots import style

_MOST_LINES, _FEWEST_FACING = 4, 20
_MOVEMENTS = {"new": 0, "returned": 2, "repriced": 4, "churned": 1}  # and their colours


def subscribers(
    study: Subscriptions, forecast: LevelForecast | None = None, *, by: str | None = None, ax: Axes | None = None
) -> Axes:
    """The active subscribers or the MRR so far, running into their forecast.

    Args:
        study: From `analyze_subscriptions`.
        forecast: From `study.active` or `study.mrr`, with any of their options. By default `study.active(12)`.
        by: A column of `study.subscribers`, for a line for each of up to four of its labels.
        ax: Where to draw.
    """
    book, forecast = _book(study), _level(study, forecast)
    priced, found = forecast.question.name == "mrr", forecast.movements(1, by)
    ahead = np.r_[0, np.round(found["end"].to_numpy() * DAYS[book.unit or "month"])]
    back = (book.as_of - book["since"].min()) / DAYS[book.unit or "month"] if book.timed else 0
    past = np.array([days_in(book, 1, times=n) for n in range(-int(back), 1)])
    ax, (codes, labels) = style.axes(ax), book.rows.labels(by) if by else (np.zeros(len(book.rows)), [""])
    shown = found[by].to_numpy().tolist() if by else [""]
    for index, place in enumerate(np.unique(np.linspace(0, len(shown) - 1, _MOST_LINES).astype(int))):
        own, color = (found.isel({by: place}) if by else found).to_numpy(), style.color(index)
        levels = np.concatenate([own[..., :1, 0], own[..., -1]], axis=-1)
        label = shown[place] if by else "Forecast, with 90% interval"
        style.line_with_band(ax, _times(book, ahead), levels, color=color, label=label, linestyle="--")
        if book.timed and shown[place] in labels:
            so_far = book.taking(np.flatnonzero(codes == labels.index(shown[place])))
            history = so_far.history(book.as_of + past, priced=priced)
            line = {"color": color} if by else {"color": style.ACTUAL_COLOR, "label": "So far"}
            ax.plot(_times(book, past), np.where(np.cumsum(history) > 0, history, np.nan), **line)  # type: ignore[arg-type]
    title = "Monthly recurring revenue" if priced else "Active subscribers"
    ax.set(title=f"{title} by {style.plain(by)}" if by else title)
    _label_times(ax, book)
    return style.from_zero(ax)


def movements(study: Subscriptions, forecast: LevelForecast | None = None, *, ax: Axes | None = None) -> Axes:
    """What will add to and take from the active subscribers or the MRR in each period, as for `subscribers`."""
    book, forecast = _book(study), _level(study, forecast)
    found, ax = forecast.movements(), style.axes(ax)
    x, reach = np.arange(1, found.sizes["period"] + 1), np.zeros((2, found.sizes["period"]))
    for name, color in _MOVEMENTS.items():
        if (mean := found.sel(movement=name).mean(["chain", "draw"]).to_numpy()).any():
            ax.bar(x, mean, bottom=np.where(mean < 0, *reach), color=style.color(color), label=name.capitalize())
            reach += [np.minimum(mean, 0), np.maximum(mean, 0)]
    mean, lower, upper = style.mean_and_band(found.sel(movement="closing") - found.sel(movement="opening"))
    ax.vlines(x, lower, upper, color=style.ACTUAL_COLOR, linewidth=1)
    ax.plot(x, mean, "o", color=style.ACTUAL_COLOR, markersize=4, label="Net change")
    ax.axhline(0, color=style.GUIDE_COLOR, linewidth=0.8)
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    what = "MRR" if forecast.question.name == "mrr" else "the active subscribers"
    ax.set(title=f"Movements in {what}", xlabel=f"{(book.unit or 'period').capitalize()}s from now")
    ax.margins(y=0.2)
    ax.legend(frameon=False, ncols=5, loc="lower center", fontsize="small", columnspacing=1, handlelength=1)
    style.thousands(ax)
    return ax


def churn_by_age(study: Subscriptions, *, ax: Axes | None = None) -> Axes:
    """The share who leave at each renewal of each plan, as seen and as fitted for a typical cohort and month."""
    book, ax = _book(study), style.axes(ax)
    exposures = Exposures.of(book, [])
    seen = exposures.pooled({"plan": book["plan"][exposures.row], "age": exposures.age}, {})
    fitted = study.fit.thin(style.DRAWS).churn_by_age(int(seen["age"].max()) + 1).to_numpy()
    for position, plan in enumerate(book.plans):
        own, color = (seen["plan"] == position) & (seen["facing"] >= _FEWEST_FACING), style.color(position)
        ages = np.arange(1, seen["age"][own].max(initial=1) + 2)
        scale = plan.length / DAYS[book.unit or "month"]
        style.line_with_band(
            ax, ages * scale, fitted[:, :, position, ages - 1], color=color, label=f"Renews each {plan}"
        )
        ax.plot(seen["age"][own] * scale, (seen["leaving"] / seen["facing"])[own], "o", color=color, markersize=3.5)
    ax.set(
        title="Churn by age",
        ylabel="Share who leave at the renewal",
        xlabel=f"{(book.unit or 'period').capitalize()}s since joining",
    )
    ax.set_ylim(bottom=0)
    style.percent(ax)
    if len(book.plans) > 1:
        ax.legend(frameon=False)
    return ax


def _book(study: Subscriptions) -> Book:
    if not isinstance(study, Subscriptions):
        raise ValueError(f"This picture needs a study from analyze_subscriptions, not a {type(study).__name__}.")
    return study.book


def _level(study: Subscriptions, forecast: LevelForecast | None) -> LevelForecast:
    if not isinstance(forecast, LevelForecast | None):
        raise ValueError('forecast comes from the study\'s active or mrr, as in study.mrr("12 months").')
    return study.active(12) if forecast is None else forecast


def _times(book: Book, days: np.ndarray) -> np.ndarray:
    return as_dates(book.as_of + days) if book.dated else days / DAYS[book.unit or "month"]


def _label_times(ax: Axes, book: Book) -> None:
    if book.dated:
        style.dates(ax)
    else:
        ax.xaxis.set_major_locator(MaxNLocator(integer=True))
        ax.set_xlabel(f"{(book.unit or 'period').capitalize()}s from now")
