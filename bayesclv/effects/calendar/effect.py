"""The calendar's effect on a trait: a multiplier that all customers share on each day, past and future."""

from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Self

import numpy as np
import pytensor.tensor as pt
import xarray as xr

from bayesclv.backend.arrays import Array, dot
from bayesclv.data.units import conversion
from bayesclv.effects.calendar.levels import PURCHASES, Movements, declare_levels, future_levels
from bayesclv.effects.calendar.specification import Calendar, as_dates, first_day_of, month_of
from bayesclv.effects.calendar.years import FEWEST_YEARS, steadied
from bayesclv.effects.covariates import declare_coefficients
from bayesclv.effects.effect import Effect
from bayesclv.inference.draws import Draws
from bayesclv.inference.graph import Graph
from bayesclv.inference.posterior import POINT_METHODS
from bayesclv.inference.priors import Prior
from bayesclv.notices import tell
from bayesclv.special.clock import Clock

MOST_MONTHS = 600
SIMULATED_DAYS = 3653  # past ten years the multiplier stays at its mean over the tenth
FEWEST_LAST_DAYS = 20  # a last month with fewer shares the level of the month before
_KEPT_FUTURES = 8
_PART_SD = 0.2  # of the log multiplier in half a month against that of the whole


@dataclass(frozen=True)
class CalendarEffect(Effect):
    """A `calendar`, fitted on the days from `first_day` through `end_day`. Each draw has one simulated future."""

    calendar: Calendar
    first_day: int
    end_day: int
    movements: Movements = PURCHASES
    centred_through: int | None = None  # the last fitted day, once the effect has been `extended` past it

    @classmethod
    def learn(
        cls, trait: str, calendar: Calendar, first_day: int, end_day: int, method: str, movements: Movements = PURCHASES
    ) -> Self:
        if method in POINT_METHODS:
            raise ValueError(
                f"Calendar effects have no point fit. Use method='nuts', or calendar=False with {method!r}."
            )
        effect = cls(trait, calendar, first_day, end_day, movements)
        if (months := month_of(end_day) - month_of(first_day) + 1) > MOST_MONTHS * movements.months:
            raise ValueError(f"The log spans {months:,} months, past the limit of {MOST_MONTHS}. Check its dates.")
        if calendar.names and (constant := np.ptp(calendar.design(effect.days), axis=1) == 0).any():
            name = calendar.names[constant.argmax()]
            raise ValueError(
                f"Calendar covariate {name!r} never changes during the log, so its effect cannot be estimated."
            )
        return effect

    @property
    def days(self) -> np.ndarray:
        return np.arange(self.first_day, self.end_day + 1)

    @property
    def periods(self) -> np.ndarray:
        """The fitted months, quarters or years, counted from January 1970."""
        first, last = self._period_of(np.array([self.first_day, self.end_day]))
        return np.arange(first, last + 1)

    @property
    def changes(self) -> np.ndarray:
        """The fitted days after which the multiplier may change."""
        return self.days[:-1][
            (np.diff([self._period_of(self.days), *self._centred_design(self.days)]) != 0).any(axis=0)
        ]

    def declare(self, graph: Graph, information: np.ndarray) -> Array:
        """The log multiplier on each of `days`, given roughly the precision that the data lend each."""
        of_day = self._period_of(self.days)
        # A few days would show their weekday or the weather, and the forecast would take that for the month's level.
        is_short = (of_day == of_day[-1]).sum() < FEWEST_LAST_DAYS and of_day[-1] > of_day[0]
        months, month = np.unique(np.minimum(of_day, of_day[-1] - is_short), return_inverse=True)
        levels, season = declare_levels(
            graph, months, np.bincount(month, information), season=self.calendar.season, movements=self.movements
        )
        daily = levels[graph.data("month_index", month)]
        if season is not None:
            daily = daily + season[graph.data("day_of_season", self._of_year(of_day, month, len(months)))]
        if self.movements.by_volume:
            # A part of a month is unlike the whole, as early December is unlike Christmas week, and more so if short.
            is_last = is_short & (of_day == of_day[-1])
            size = graph.data("last_days_sd", _PART_SD * np.sqrt(30 / is_last.sum() - 1 if is_short else 1))
            swing = graph.report("last_days_swing", size * graph.sample("last_days", Prior("Normal", mu=0, sigma=1)))
            daily = daily + swing * graph.data("is_last_day", 1.0 * is_last)
        if self.calendar.names:
            design = self._centred_design(self.days)
            coefficients = declare_coefficients(graph, "calendar", self.calendar.names, np.ptp(design, axis=1).tolist())
            daily = daily + dot(coefficients, graph.data("calendar_design", design))
        return daily

    def declare_periods(self, graph: Graph, information: np.ndarray) -> Array:
        """The mean log multiplier in each of `periods`, given roughly the precision that the data lend each."""
        lengths = np.bincount(self._period_of(self.days) - self.periods[0])
        daily = self.declare(graph, np.repeat(information / lengths, lengths))
        if not self.calendar.names:
            return daily[graph.data("period_first_day", np.cumsum(lengths) - lengths)]
        sums = pt.cumsum(daily)[graph.data("period_last_day", np.cumsum(lengths) - 1)]
        return pt.diff(pt.concatenate([pt.zeros(1), sums])) / graph.data("period_days", 1.0 * lengths)

    def log_periods(self, posterior: Draws, first: int, last: int, seed: int) -> np.ndarray:
        """The mean log multiplier of the days still to come in each of some periods, over (draw, period)."""
        edges = first_day_of(np.arange(first, last + 2) * self.movements.months)
        edges[0] = min(max(edges[0], self.end_day + 1), edges[1] - 1)
        starts, logs = self.log_multiplier(posterior, edges[0], edges[-1] - 1, seed)
        sums = np.add.reduceat(logs * np.diff(starts, append=edges[-1]), np.searchsorted(starts, edges[:-1]), axis=1)
        return sums / np.diff(edges)

    def log_multiplier(self, posterior: Draws, first: int, last: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
        """The first day of each run of like days within a span, and its log multiplier over (draw, run)."""
        days = np.arange(first, last + 1)
        months, design, fitted = self._period_of(days), self._centred_design(days), posterior.values["calendar_level"]
        position = months - self.periods[0]
        is_short = (days <= self.end_day) & (position >= fitted.shape[1])
        position = np.where(is_short, fitted.shape[1] - 1, position)
        changes = np.r_[True, (np.diff([months, position, *design]) != 0).any(axis=0)]
        months, position = months[changes], position[changes]
        season = posterior.values["season"] if "season" in posterior else np.zeros((1, 12))
        levels = self._levels(posterior, position[-1] + 1, seed)
        logs = levels[:, np.maximum(position, 0)] * (position >= 0)
        logs += season[:, self._of_year(months, position, fitted.shape[1])]
        if "last_days_swing" in posterior:
            logs += posterior.values["last_days_swing"] * is_short[changes]
        if self.calendar.names:
            logs += posterior.values["calendar_coefficients"] @ design[:, changes]
        return days[changes], logs

    def extended(self, posterior: Draws, end_day: int, seed: int) -> tuple[Self, np.ndarray]:
        """The effect as if fitted through a later day, and each draw's levels up to that day's period."""
        later = replace(self, end_day=end_day, centred_through=self.centred_through or self.end_day)
        return later, self._levels(posterior, len(later.periods), seed)

    def clocks(
        self, posterior: Draws, first: int, end: int, horizon: float, unit: str | None, seed: int
    ) -> tuple[Clock, Clock]:
        """The multiplier's integral, in `unit`s, for a table observed from day `first` through day `end`.

        The first clock is read at days, for the past. The second is read at times from the end, through the `horizon`.
        """
        if horizon and self.calendar.names and self.calendar.days[-1] <= end:
            tell(f"The calendar covariates list no day after {as_dates(end)}, so the forecast takes them all as 0.")
        day = conversion("day", unit)
        last = end + int(min(horizon / day, SIMULATED_DAYS)) + 1
        starts, logs = self.log_multiplier(posterior, first, last, seed)
        speeds, last_year = np.exp(logs), np.diff(np.clip(np.r_[starts, last + 1], last - 364, None))
        speeds = np.hstack([speeds, np.average(speeds, axis=1, weights=last_year, keepdims=True)])
        # A day's purchases are timed at its end, so a run of days starts at the end of the day before.
        knots = np.r_[starts - 1.0, last]
        now = int(np.searchsorted(knots, end, side="right")) - 1
        past = Clock.running_at(knots[: now + 1], speeds[:, : now + 1] * day)
        return past, Clock.running_at(np.maximum(knots[now:] - end, 0) * day, speeds[:, now:])

    def by_month(self, posterior: Draws, days_ahead: float, seed: int) -> xr.DataArray:
        """The mean multiplier in each month from the first to `days_ahead` past the end, over (chain, draw, month)."""
        last = self.end_day + int(min(days_ahead, SIMULATED_DAYS))
        edges = first_day_of(np.arange(int(month_of(self.first_day)), int(month_of(last)) + 2))
        starts, logs = self.log_multiplier(posterior, edges[0], edges[-1], seed)
        means = np.diff(Clock.running_at(starts - 1.0, np.exp(logs)).read(edges - 1.0)) / np.diff(edges)
        coords = {
            "month": as_dates(edges[:-1]).astype("datetime64[ns]"),
            "future": ("month", edges[:-1] > self.end_day),
        }
        return xr.DataArray(means.reshape(*posterior.shape, -1), coords, ("chain", "draw", "month"), name="multiplier")

    def _levels(self, posterior: Draws, periods: int, seed: int) -> np.ndarray:
        """The fitted levels, and simulated ones if those are fewer than `periods`, over (draw, period)."""
        fitted, year = posterior.values["calendar_level"], 12 // self.movements.months
        years = -(-max(periods - fitted.shape[1], 0) // year)
        levels = _with_future(posterior, self.movements, int(self.periods[0]), years, seed, self.trait)
        return levels[:, : max(periods, fitted.shape[1])]

    def _of_year(self, months: np.ndarray, position: np.ndarray, fitted: int) -> np.ndarray:
        """Whose season some months have. In a log's first year, a short last month shares that too."""
        year = 12 // self.movements.months
        return (self.periods[0] + position if fitted < year else months) % year

    def _period_of(self, days: np.ndarray) -> np.ndarray:
        return month_of(days) // self.movements.months

    def _centred_design(self, days: np.ndarray) -> np.ndarray:
        if not self.calendar.names:
            return np.zeros((0, len(days)))
        fitted = np.arange(self.first_day, (self.centred_through or self.end_day) + 1)
        return self.calendar.design(days) - self.calendar.design(fitted).mean(axis=1, keepdims=True)


@lru_cache(maxsize=_KEPT_FUTURES)
def _with_future(posterior: Draws, movements: Movements, first: int, years: int, seed: int, trait: str) -> np.ndarray:
    """The levels from period `first` through some simulated years. One question reads them many times."""
    fitted, months = posterior.values["calendar_level"], movements.months
    seen, year, volumes = fitted.shape[1], 12 // months, None
    if movements.by_volume:
        season = posterior.values["season"] if "season" in posterior else np.zeros((1, 12))
        volumes = np.exp(season)[:, (first + np.arange(seen + years * year)) % year]
    future = future_levels(
        posterior, fitted, years * year, seed, trait, months=months, damping=movements.damping, volumes=volumes
    )
    if volumes is not None and years and seen >= FEWEST_YEARS * year:
        future = steadied(fitted, future, volumes, year)
    levels = np.hstack([fitted, future])
    levels.setflags(write=False)
    return levels
