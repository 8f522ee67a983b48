"""The forecaster of a model whose customers follow one `PurchaseProcess`."""

from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import TYPE_CHECKING

import numpy as np
import xarray as xr

from bayesclv.data.customers import with_calendar_days
from bayesclv.data.engines import Table
from bayesclv.data.rows import Columns, Rows, select
from bayesclv.data.timing import each_repeat
from bayesclv.data.units import ForecastWindow, Horizon, conversion, horizon_in
from bayesclv.effects.calendar.effect import CalendarEffect
from bayesclv.effects.schedule import Scheduled
from bayesclv.effects.structure import Profiles, Structure
from bayesclv.effects.traits import BetaProbability
from bayesclv.forecast.forecast import Forecast
from bayesclv.forecast.question import Answers
from bayesclv.models.base.mixture import MixtureFit
from bayesclv.models.purchases.clock_scoring import OwnClockScorer
from bayesclv.models.purchases.forecaster import PurchaseForecaster, Scorers
from bayesclv.models.purchases.heterogeneity import Heterogeneity
from bayesclv.models.purchases.lifetime_scoring import LifetimeScorer
from bayesclv.models.purchases.past import Timeline
from bayesclv.models.purchases.scoring import ProcessScorer
from bayesclv.models.purchases.timing import Term, Timing, without_dates
from bayesclv.special.clock import STEADY, Clock
from bayesclv.special.future import Future

if TYPE_CHECKING:
    from bayesclv.models.purchases.model import PurchaseModel

BINS, SHOWN, _PROFILES = 25, 0.98, 100


class PurchaseFit(PurchaseForecaster, MixtureFit):
    """A fitted purchase model. Each question takes a customer table, and a `seed` that is by default the fit's."""

    model: "PurchaseModel"

    @property
    def discrete(self) -> bool:
        return self.model.process.discrete

    @cached_property
    def settled(self) -> "PurchaseModel":
        """The model, with what the fit inferred of its form."""
        return self.model.settled(self.effects)

    @property
    def structure(self) -> Structure:
        return self.settled.structure(self.effects)

    @property
    def regularity(self) -> int:
        """The k of the Erlang-k gaps between purchases, which is 1 where timing is random."""
        return self.settled.k

    @property
    def calendar(self) -> CalendarEffect | None:
        return self.structure.find(CalendarEffect, "purchase")

    @property
    def history_columns(self) -> Sequence[str]:
        return self.model.history_columns

    def encode(self, rows: Rows) -> Rows:
        return self.model.with_histories(self.structure.encode(rows), self.unit, self.metadata.end_day)

    def end_day_of(self, rows: Rows) -> int | None:
        return (
            super().end_day_of(rows) if rows.lazy is not None or "first_date" in rows or self.metadata.end_day else None
        )

    def scorers(self, rows: Rows, window: ForecastWindow, seed: int) -> Scorers:
        shared, ahead = self._clocks(rows, window.horizon, seed) if self.model.is_dated else (None, STEADY)
        future = Future(window.horizon, window.rate, ahead, conversion("day", self.unit) * self.metadata.daily)
        if shared is None:
            return partial(ProcessScorer, self, None, None, future, seed)
        if self.model.leaves_at_any_time or any(isinstance(effect, Scheduled) for effect in self.effects):
            return self.scorers_on(shared, rows, future, seed)
        return partial(ProcessScorer, self, self._timeline(rows, shared), shared, future, seed)

    def scorers_on(self, shared: Clock, rows: Rows, future: Future, seed: int) -> Scorers:
        """Scorers that follow each row from its own `end_day`, on a `shared` purchase clock that is read at days."""
        scorer = LifetimeScorer if self.model.leaves_at_any_time else OwnClockScorer
        return partial(scorer, self, self._timeline(rows, shared), shared, future, seed)

    def multiplier(self, horizon: Horizon = "12 months", *, seed: int | None = None) -> xr.DataArray:
        if not self.calendar:
            raise ValueError(
                f"{self.model!r} has no calendar effects, and so no multiplier. Fit it with calendar=True."
            )
        days = horizon_in(self.unit, horizon) * conversion(self.unit, "day")
        labels = {name: self.idata["posterior"][name].to_numpy() for name in ("chain", "draw")}
        return self.calendar.by_month(self.draws, days, self.seed_for(seed)).assign_coords(labels)

    def pointwise(self, table: Table, *, log: Table = None) -> Forecast:
        rows, k = self.read(table), self.regularity
        timing: Callable[[Columns], Term] | None = partial(without_dates, k) if k > 1 else None
        if self.model.times_purchases or (k > 1 and log is not None):
            dated = rows if self.model.is_dated else with_calendar_days(rows, self.metadata.end_day)
            shared = self._clocks(dated, 0, self.seed)[0]
            timing = Timing(each_repeat(log, dated), self._timeline(dated, shared), shared, k, self.draws).of_rows
            rows = rows.adding(position=np.arange(len(rows)))
        answers = partial(_pointwise, self.scorers(rows, ForecastWindow(), self.seed), timing)
        return Forecast(self.question("frequency", "log-likelihood", answers, self.seed), rows)

    def heterogeneity(self, rows: Rows, trait: str) -> Heterogeneity:
        structure, own = self.structure, self.settled.trait(trait)
        profiles = self._typical_profiles(rows)
        parameters = structure.evaluator(self.draws, profiles, self.seed)(np.arange(self.draws.size))
        spread = own.distribution((parameters[own.first][..., None], parameters[own.second][..., None]))

        def mixed(values: np.ndarray) -> np.ndarray:
            weights = np.bincount(profiles.index)
            return np.average(np.broadcast_to(values, (len(values), len(weights), values.shape[2])), 1, weights)

        end = max(np.median(spread.ppf(SHOWN)), 2 * spread.mean().mean())
        edges = np.linspace(0, 1 if isinstance(own, BetaProbability) and end > 0.5 else end, BINS + 1)
        shares, mean = np.diff(mixed(spread.cdf(edges))), mixed(spread.mean())
        if trait == "purchase" and self.model.nonbuyers:
            never = self.draws.values["nonbuyer_share"]
            shares, mean = shares * (1 - never) + never * (np.arange(BINS) == 0), mean * (1 - never)
        return Heterogeneity(own.meaning.format(unit=self.unit or "time unit") or own.name, edges, shares, mean[:, 0])

    def _typical_profiles(self, rows: Rows) -> Profiles:
        """Those of a few customers, who are spread evenly over the rows' profiles."""
        order = np.argsort(self.structure.profiles(rows.columns).index, kind="stable")
        levels = (np.arange(_PROFILES) + 0.5) / _PROFILES * rows.count.sum()
        chosen = order[np.searchsorted(np.cumsum(rows.count[order]), levels)]
        return self.structure.profiles(select(rows.columns, chosen))

    def _clocks(self, rows: Rows, horizon: float, seed: int) -> tuple[Clock, Clock]:
        """The purchase clock that everyone shares: read at any days, and read at times from the end of observation."""
        first, end, day = (
            int(rows.columns["first_day"].min()),
            int(rows.columns["end_day"][0]),
            conversion("day", self.unit),
        )
        if not self.calendar:
            return Clock.running_at(np.array([float(end)]), np.full((1, 1), day)), STEADY
        past, ahead = self.calendar.clocks(self.draws, first, end, horizon, self.unit, seed)
        return past.followed_by(ahead, end, day), ahead

    def _timeline(self, rows: Rows, shared: Clock) -> Timeline:
        schedules = [effect.schedule(rows) for effect in self.effects if isinstance(effect, Scheduled)]
        return Timeline(conversion("day", self.unit), shared.knots.astype(np.int64), schedules)


def _pointwise(scorers: Scorers, timing: Callable[[Columns], Term] | None, columns: Columns) -> Answers:
    scorer = scorers(columns)
    if timing is None:
        return Answers(scorer.log_likelihood, scorer.replicates)
    log_timing = timing(columns)
    return Answers(lambda draws: scorer.log_likelihood(draws) + log_timing(draws), scorer.replicates)
