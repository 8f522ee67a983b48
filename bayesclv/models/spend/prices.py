"""The level of spend that all customers share, which follows prices and the mix of goods.

Past amounts are deflated to the log's usual prices before they are fitted or scored. The calendar effect then gives the
level in each month ahead, by the same drift, swing, season and trend as for purchases.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pymc as pm

from bayesclv.backend.arrays import dot
from bayesclv.data.customers import with_calendar_days, with_histories
from bayesclv.data.rows import Columns, Rows
from bayesclv.data.timing import paid_purchases
from bayesclv.data.units import conversion
from bayesclv.effects.calendar.effect import FEWEST_LAST_DAYS, SIMULATED_DAYS, CalendarEffect
from bayesclv.effects.calendar.levels import Movements, future_levels
from bayesclv.effects.calendar.specification import Calendar, first_day_of, month_of
from bayesclv.effects.effect import Effect
from bayesclv.forecast.events import Events
from bayesclv.inference.draws import Draws
from bayesclv.inference.graph import Graph
from bayesclv.models.base.model import Request
from bayesclv.models.spend.price_evidence import PriceEvidence

# Prices stand still for long and then jump, so the size of the drift is left wide open. Inflation lasts for years.
PRICES = Movements(
    drift=0.012, swing=0.02, season=0.015, holidays=0.03, trend=0.004, damping=0.98, drift_spread=1, swing_spread=1
)


@dataclass(frozen=True)
class Prices(Effect):
    """The `calendar` of a spend fit, with each month's log price `index` and its number of repeat `purchases`.

    Once it has seen a newer log, `later` is the index of the days after the calendar's end, by month, and `moved` is
    the lasting change in the log price that the calendar did not foresee.
    """

    calendar: CalendarEffect
    index: Sequence[float]
    purchases: Sequence[float]
    later: Sequence[float] = ()
    moved: float = 0.0

    @classmethod
    def declare(cls, graph: Graph, request: Request, rows: Rows) -> Self:
        """Measure the log's prices, and add the calendar effect that explains them to a model."""
        rows = with_calendar_days(with_histories(rows, request.unit), None)
        first, end = int(rows.columns["first_day"].min()), int(rows.columns["end_day"][0])
        calendar = CalendarEffect.learn("spend", Calendar(), first, end, request.method, PRICES)
        starts = _month_starts(first, end)
        evidence = PriceEvidence.of(paid_purchases(request.log, rows), int(month_of(first)), len(starts))
        index = evidence.smoothed().tolist()
        if len(starts) > 1 and end - starts[-1] + 1 < FEWEST_LAST_DAYS:  # a few days cannot tell a rise from a sale
            evidence = evidence.without_last_month()
        information = np.full(len(calendar.days), evidence.information.sum() / len(calendar.days))
        monthly = calendar.declare(graph, information)[graph.data("month_starts", starts - first)]
        misses = dot(monthly, graph.data("price_root", evidence.root.T)) - graph.data("prices", evidence.measured)
        pm.Potential("price_level", -(misses**2).sum() / 2, model=graph.model)
        return cls("spend", calendar, index, evidence.purchases.tolist())

    def deflators(self, first: np.ndarray, last: np.ndarray, repeats: np.ndarray) -> Columns:
        """The prices at which customers made their first purchase and, on average, their `repeats`.

        A table dates only the first and the last. The others are spread between them as everyone's purchases were.
        """
        days = np.arange(first.min(), last.max() + 1)
        month = np.clip(month_of(days) - month_of(self.calendar.first_day), 0, len(self.index) - 1)
        price, weight = np.exp(self.index)[month], np.take(self.purchases, month) + 1
        if self.later:
            is_later, start = days > self.calendar.end_day, month_of(self.calendar.end_day + 1)
            price[is_later] = np.exp(np.take(self.later, month_of(days[is_later]) - start, mode="clip"))
        first, last = first - days[0], last - days[0]
        spent, bought = np.cumsum(price * weight), np.cumsum(weight)
        between = (spent[last] - spent[first]) / np.maximum(bought[last] - bought[first], 1)
        repeats = np.where(last > first, np.maximum(repeats, 1), 1)
        # Rounded, so that a customer's prices do not depend on where the table's days begin.
        later = np.round((price[last] + (repeats - 1) * between) / repeats, 9)
        return {"first_price": price[first], "repeat_price": later}

    def ahead(self, posterior: Draws, end: int, days: float, seed: int) -> np.ndarray:
        """Prices against the deflated amounts over (draw, month), for each month from that of the day after `end`."""
        last = end + int(min(days, SIMULATED_DAYS)) + 1
        past, coming = _month_starts(self.calendar.first_day, self.calendar.end_day), _month_starts(end + 1, last)
        starts, logs = self.calendar.log_multiplier(posterior, min(past[0], end), max(past[-1], last), seed)
        was, will_be = (np.exp(logs[:, np.searchsorted(starts, on, side="right") - 1]) for on in (past, coming))
        will_be *= np.exp(self.moved)
        # The index is one estimate and each draw is another, so each draw says how far the deflated amounts are off.
        return will_be / np.average(was / np.exp(self.index), 1, np.add(self.purchases, 1e-9), keepdims=True)


@dataclass(frozen=True)
class PricePath:
    """The factor on all deflated amounts in each month ahead.

    Attributes:
        factors: Over (draw, month). The last month's lasts for ever.
        days: The day, counted from the end of observation, after which each month starts.
        day: The length of a day in the unit of the events' times.
        moves_means: False for a path that only adds doubt.
    """

    factors: np.ndarray
    days: np.ndarray
    day: float = 1.0
    moves_means: bool = True

    @classmethod
    def of(cls, prices: Prices | None, posterior: Draws, end: int, horizon: float, unit: str | None, seed: int) -> Self:
        if prices is None and "drift_sd" not in posterior:
            return cls(np.ones((1, 1)), np.zeros(1), moves_means=False)
        if unit is None:
            raise ValueError("A spend model with calendar effects needs a unit of time: give the purchase fit one.")
        day = conversion("day", unit)
        days = _month_starts(end + 1, end + int(min(horizon / day, SIMULATED_DAYS)) + 1) - end - 1
        if prices is None:  # a fit of format 1 knows only how much prices move
            logs = future_levels(posterior, np.zeros((posterior.size, 1)), len(days), seed, "spend")
            return cls(np.exp(logs), days, day, moves_means=False)
        return cls(prices.ahead(posterior, end, horizon / day, seed), days, day)

    def average(self, draws: np.ndarray, weights: np.ndarray) -> np.ndarray | float:
        """The mean factor over (draw, 1), given each month's weight."""
        if not self.moves_means:
            return 1.0
        return self.factors[draws % len(self.factors)] @ (weights / weights.sum())[:, None]

    def in_draws(self, draws: np.ndarray) -> Callable[[Events], np.ndarray | float]:
        """A function that gives each event the factor of its date."""
        if self.factors.shape == (1, 1) and not self.moves_means:
            return lambda events: 1.0
        own, months = self.factors[draws % len(self.factors)], len(self.days)
        month = np.searchsorted(self.days, np.arange(self.days[-1] + 1), side="right") - 1

        def factors(events: Events) -> np.ndarray:
            day = np.clip(events.time * (1 / self.day) - 1e-6, 0, len(month) - 1).astype(np.int64)
            return own.take(events.draw * months + month.take(day))

        return factors


def _month_starts(first: int, last: int) -> np.ndarray:
    """The first day of each month's part of a span of days."""
    return np.maximum(first_day_of(np.arange(int(month_of(first)), int(month_of(last)) + 1)), first)
