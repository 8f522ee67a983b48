"""A fitted model of churn, as the factors of the odds that the simulator multiplies."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import xarray as xr
from scipy.special import ndtri

from bayesclv.backend.arrays import Array, dot, sigmoid, take
from bayesclv.data.checks import require_whole
from bayesclv.data.engines import Table
from bayesclv.data.rows import Columns
from bayesclv.data.subscriptions.book import Book
from bayesclv.data.units import Horizon, horizon_in
from bayesclv.effects.calendar.effect import CalendarEffect
from bayesclv.effects.cohort_levels import CohortLevels
from bayesclv.effects.covariates import Covariates
from bayesclv.effects.effect import Effect, InDraws, Variables
from bayesclv.effects.renewal_ages import RenewalAges
from bayesclv.effects.structure import as_they_are
from bayesclv.forecast.forecast import Forecast
from bayesclv.inference.graph import Data, Graph
from bayesclv.inference.priors import Prior
from bayesclv.models.base.fit import Fit
from bayesclv.models.subscriptions.simulator import NOISE_QUANTILES, Odds

if TYPE_CHECKING:
    from bayesclv.models.subscriptions.model import SubscriptionChurn

_MOST_RENEWALS = 40_000
_NORMALS = ndtri((np.arange(NOISE_QUANTILES) + 0.5) / NOISE_QUANTILES)


@dataclass(frozen=True)
class Kinship:
    """What multiplies a subscription's odds at every renewal: its cohort, being a return, and its covariates."""

    cohorts: CohortLevels
    covariates: Covariates | None

    @property
    def keys(self) -> list[str]:
        return ["cohort", "returned", *self.covariate_keys]

    @property
    def covariate_keys(self) -> list[str]:
        return list(self.covariates.keys) if self.covariates else []

    def encode(self, book: Book) -> Columns:
        own = {"cohort": self.cohorts.codes(book), "returned": book.returned.astype(np.int64)}
        return own | (self.covariates.encode(book.rows) if self.covariates else {})

    def declare(self, graph: Graph, cells: Columns, information: np.ndarray) -> None:
        self.cohorts.declare(graph, np.bincount(cells["cohort"], information, len(self.cohorts.labels)))
        graph.parameter("returned", Prior("Normal", mu=0, sigma=0.5))
        if self.covariates:
            self.covariates.declare_coefficients(graph)

    def bind(self, columns: Columns, data: Data = as_they_are) -> Callable[[Variables], Array]:
        cohort, returned = data("cohort_of", columns["cohort"]), data("is_return", 1.0 * columns["returned"])
        design = data("churn_design", self.covariates.design(columns)) if self.covariates else None

        def log_odds(variables: Variables) -> Array:
            own = take(variables["cohort_level"], cohort) + variables["returned"] * returned
            return own if design is None else own + dot(variables["churn_coefficients"], design)

        return log_odds


class ChurnFit(Fit):
    """The fit of a `SubscriptionChurn`. A `SubscriptionStudy` asks its questions."""

    model: "SubscriptionChurn"

    def multiplier(self, horizon: Horizon = 0, *, seed: int | None = None) -> xr.DataArray:
        """The calendar's multiplier of the odds in each month, past and to come, over (chain, draw, month)."""
        if (effect := self._effect(CalendarEffect)) is None:
            raise ValueError("This fit has no calendar effect, which needs dated cohorts and calendar=True.")
        days = horizon_in(self.unit, horizon) / horizon_in(self.unit, "1 day") if horizon else 0
        return effect.by_month(self.draws, days, self.seed_for(seed))

    def churn_by_age(self, renewals: int) -> xr.DataArray:
        """The chance of leaving at each renewal in a typical cohort and month, over (chain, draw, plan, renewal)."""
        ages, size = self._ages, require_whole("renewals", renewals, 1, _MOST_RENEWALS)
        plan, age = np.divmod(np.arange(len(ages.plans) * size), size)
        log_odds = ages.bind(ages.kinds(plan, age + 1) | {"age": age + 1}, as_they_are)
        chances = sigmoid(log_odds(InDraws(self.draws, np.arange(self.size), self.seed)))
        coords = {"plan": list(ages.plans), "renewal": np.arange(1, size + 1)}
        return xr.DataArray(chances.reshape(*self.shape, -1, size), coords, ("chain", "draw", *coords), name="churn")

    def pointwise(self, table: Table, *, log: Table = None) -> Forecast:
        raise ValueError(
            "Subscribers share this model's shocks, so they have no likelihood of their own. Compare models by their "
            "forecasts, with the study's backtest()."
        )

    def require_like(self, book: Book) -> None:
        """Refuse a book that this fit cannot be used on."""
        if list(self._ages.plans) != [str(plan) for plan in book.plans] or book.ordered != bool(
            self.kinship.cohorts.months
        ):
            raise ValueError("The fit was made from other plans or another kind of table. Leave it out to fit anew.")

    @property
    def kinship(self) -> Kinship:
        cohorts = self._effect(CohortLevels)
        assert cohorts is not None
        return Kinship(cohorts, self._effect(Covariates))

    def calendar_odds(self, first_month: int, months: int, seed: int, subject: str) -> tuple[np.ndarray, np.ndarray]:
        """The calendar's factor over (draw, month) from some month on, and the calendar's period of each month."""
        month = first_month + np.arange(months)
        if (effect := self._effect(CalendarEffect)) is None:
            return np.ones((self.size, months)), month
        period = month // effect.movements.months
        logs = effect.log_periods(self.draws, int(period[0]), int(period[-1]), seed + (subject != "churn"))
        return np.exp(logs)[:, period - period[0]], period

    def odds(
        self, kin: Columns, profiles: Columns, ages: int, calendar: tuple[np.ndarray, np.ndarray]
    ) -> Callable[[np.ndarray], Odds]:
        """A function from draws' numbers to the odds of renewals numbered below `ages`.

        `kin` describes the subscriptions there are, and `profiles` the people who may start another.
        """
        effect, kinship = self._ages, self.kinship
        plan, age = np.divmod(np.arange(len(effect.plans) * ages), ages)
        kinds = effect.kinds(plan, age.clip(1))
        of_age, of_kin = effect.bind(kinds | {"age": age.clip(1)}, as_they_are), kinship.bind(kin)
        ones = np.ones(len(profiles["cohort"]), np.int64)
        to_come = profiles | {"cohort": len(kinship.cohorts.labels) * ones}
        of_fresh = [kinship.bind(to_come | {"returned": returned * ones}) for returned in (1, 0)]
        band = (3 * kinds["band"] + kinds["anniversary"]).reshape(-1, ages)

        def odds(draws: np.ndarray) -> Odds:
            variables = InDraws(self.draws, draws, self.seed)
            noise = np.exp(np.sqrt(np.log1p(variables["noise_sd"] ** 2)) * _NORMALS)
            factors = (
                np.exp(of_age(variables)).reshape(len(draws), -1, ages),
                calendar[0][draws % self.size],
                np.exp(of_kin(variables)),
                np.exp(np.stack([one(variables) for one in of_fresh], axis=1)),
                noise / noise.mean(axis=1, keepdims=True),
            )
            return Odds._make([*map(np.ascontiguousarray, factors), band, calendar[1]])

        return odds

    @property
    def _ages(self) -> RenewalAges:
        ages = self._effect(RenewalAges)
        assert ages is not None
        return ages

    def _effect[Kind: Effect](self, kind: type[Kind]) -> Kind | None:
        return next((effect for effect in self.effects if isinstance(effect, kind)), None)
