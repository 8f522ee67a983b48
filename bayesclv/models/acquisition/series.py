"""One series of counts by period: its likelihood, and its paths ahead.

A period's count is negative binomial around `exposure × exp(level + season + drivers) × (1 + backlog)`. The levels are
the calendar's, with a damped trend. The backlog is the old customers whom a log that starts late takes for new, and it
fades as the wait for a first purchase does among customers whose rates are gamma-distributed.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import xarray as xr
from scipy.ndimage import uniform_filter1d

from bayesclv.backend import arrays
from bayesclv.backend.arrays import Array, dot
from bayesclv.data.periods import MONTHS, first_days, period_numbers
from bayesclv.data.units import DAYS
from bayesclv.effects.calendar.levels import Movements, declare_levels, future_levels
from bayesclv.effects.calendar.specification import Calendar
from bayesclv.inference.draws import Draws
from bayesclv.inference.graph import Graph
from bayesclv.inference.priors import Prior
from bayesclv.inference.target import LIKELIHOOD

_SIMULATED_YEARS = 10  # after these, the last of them repeats
_BACKLOG_TAIL = 0.4  # the backlog that is left falls as this power of time


@dataclass(frozen=True)
class Spans:
    """Stretches of time, each within one calendar period.

    Attributes:
        periods: The period of each, counted from January 1970.
        months: The length of a period.
        start: When each begins, in months since the series began.
        length: How long each lasts, in months.
        drivers: What is known to move the counts, over (driver, span) or (draw, driver, span), centred on the past.
    """

    periods: np.ndarray
    months: int
    start: np.ndarray
    length: np.ndarray
    drivers: np.ndarray

    @classmethod
    def between(cls, edges: np.ndarray, first_day: int, period: str, drivers: np.ndarray) -> Self:
        """From the days on which the spans start, and the day after the last."""
        start, length = (edges[:-1] - first_day) / DAYS["month"], np.diff(edges) / DAYS["month"]
        return cls(period_numbers(edges[:-1], period), MONTHS[period], start, length, drivers)


def declare_counts(
    graph: Graph,
    counts: np.ndarray,
    exposure: np.ndarray,
    spans: Spans,
    coefficients: Array,
    *,
    season: bool,
    is_share: bool,
) -> None:
    """Add the counts of consecutive periods to the model. `rate` is their typical size for a unit of `exposure`."""
    logs, months = np.log((counts + 0.5) / exposure), spans.months
    movements = Movements(
        drift=0.025,
        swing=0.05,
        season=0.2,
        holidays=0.22,
        trend=(0.015 if is_share else 0.035) * months**0.75,
        months=months,
        swing_spread=0.4,
    )
    backlog = graph.parameter("backlog", Prior("LogNormal", mu=-1, sigma=2))
    fading = graph.parameter("backlog_months", Prior("LogNormal", mu=np.log(2), sigma=0.5))
    lumpiness = graph.parameter("lumpiness", Prior("LogNormal", mu=np.log(0.15), sigma=0.7))
    excess = pt.log1p(backlog * _left(fading, graph.data("start", spans.start), graph.data("length", spans.length)))
    known = excess + dot(coefficients, graph.data("drivers", spans.drivers))

    chance, scatter = np.mean(1 / (counts + 1)), np.sum(np.diff(logs, 2) ** 2 / 6) / max(len(logs) - 2, 1)
    measured = graph.data("logs", logs) - known, lumpiness**2 + graph.data("chance", chance)
    information = 1 / (chance + 0.1**2 + scatter / 4)
    levels, effects = declare_levels(
        graph, spans.periods, information, season=season, movements=movements, measured=measured
    )
    if effects is not None:
        levels = levels + effects[graph.model["month_of_year_index"]]
    # The sampler moves the average of all the logs, which the counts fix whatever part of it is backlog.
    average = graph.sample("relative_rate", Prior("Normal", mu=0, sigma=2)) + graph.data("typical_log", logs.mean())
    rate = graph.report("rate", pt.exp(average - excess.mean()))
    mean = rate * graph.data("exposure", exposure) * pt.exp(levels + known)
    shape = graph.data("shares", spans.length / months) / lumpiness**2
    density = pm.logp(pm.NegativeBinomial.dist(mu=mean, alpha=shape), graph.data("counts", counts.astype(np.int64)))
    pm.Potential(LIKELIHOOD, density.sum(), model=graph.model)


def rates(posterior: Draws, first_period: int, spans: Spans, seed: int, subject: str) -> np.ndarray:
    """The expected count for a unit of exposure, over (draw, span), in the fitted periods or on a path beyond them."""
    values, position = posterior.values, spans.periods - first_period
    past = values["calendar_level"]
    year, last = 12 // spans.months, past.shape[1] + _SIMULATED_YEARS * 12 // spans.months
    position = np.where(position < last, position, last - year + (position - last) % year)
    ahead = max(position.max() + 1 - past.shape[1], 0)
    logs = np.hstack([past, future_levels(posterior, past, ahead, seed, subject, months=spans.months)])[:, position]
    if "season" in values:
        logs += values["season"][:, spans.periods % (12 // spans.months)]
    if spans.drivers.shape[-2]:
        logs += (values["driver_coefficients"][..., None] * spans.drivers).sum(axis=1)
    backlog = values["backlog"] * _left(values["backlog_months"], spans.start, spans.length)
    return values["rate"] * np.exp(logs) * (1 + backlog)


def lumps(posterior: Draws, spans: Spans, rng: np.random.Generator) -> np.ndarray:
    """The luck of each span, over (draw, span): a factor with a mean of 1. More spans only add later ones."""
    shape = (spans.length / spans.months)[:, None] / posterior.values["lumpiness"].T ** 2
    return (rng.standard_gamma(shape) / shape).T


def driver_levels(drivers: Calendar | None, periods: np.ndarray, period: str) -> np.ndarray:
    """Each driver's sum in some periods, over (driver, period). Later ones take the mean of the last year."""
    if drivers is None:
        return np.zeros((0, len(periods)))
    listed = period_numbers(drivers.days, period)
    first, size = min(listed[0], periods.min()), listed[-1] + 1 - min(listed[0], periods.min())
    sums = np.array([np.bincount(listed - first, values, size) for values in drivers.values])
    start, stop = first_days(listed[-1] + np.arange(2), period)
    if len(drivers.days) > 1 and np.median(step := np.diff(drivers.days)) <= 7:  # a last period that is listed in part
        sums[:, -1] *= max((stop - start) / (drivers.days[-1] + np.median(step) - start), 1)
    later = sums[:, listed[0] - first :][:, -12 // MONTHS[period] :].mean(axis=1, keepdims=True)
    return np.hstack([sums, later])[:, np.minimum(periods - first, size)]


def buying_levels(multiplier: xr.DataArray, periods: np.ndarray, period: str) -> np.ndarray:
    """The shocks of a purchase multiplier in some periods, over (draw, period). Its last year repeats after it ends.

    A shock is a month's log against the three months around it. The multiplier's slower movements say as much about
    the purchase model as about the calendar, so they are left out.
    """
    months = multiplier["month"].to_numpy().astype("datetime64[M]").astype(np.int64)
    logs = np.log(multiplier.transpose(..., "month").to_numpy().reshape(-1, len(months)))
    shocks = logs - uniform_filter1d(logs, 3, axis=1, mode="nearest")
    position, year = periods[:, None] * MONTHS[period] + np.arange(MONTHS[period]) - months[0], min(12, len(months))
    position = np.where(position < len(months), position, len(months) - year + (position - len(months)) % year)
    return shocks[:, np.maximum(position, 0)].mean(axis=2)


def _left(fading: Array, start: Array, length: Array) -> Array:
    """The mean over some spans of (1 + t / fading) ** -(1 + tail), which is 1 when the log starts."""
    before, after = (arrays.exp(-_BACKLOG_TAIL * arrays.log1p(time / fading)) for time in (start, start + length))
    return (before - after) * fading / (_BACKLOG_TAIL * length)
