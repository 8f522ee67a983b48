"""The forecaster of the ladder of paces."""

from collections.abc import Callable
from functools import cached_property, partial

import numpy as np
from scipy.sparse import csr_array

from bayesclv.data.customers import with_calendar_days, with_histories
from bayesclv.data.engines import Table
from bayesclv.data.rows import Columns, Rows, distinct
from bayesclv.data.sequences import Sequences
from bayesclv.data.units import ForecastWindow, conversion
from bayesclv.effects.late_start import LateStart
from bayesclv.effects.structure import Parameters, Profiles
from bayesclv.forecast.forecast import Forecast
from bayesclv.forecast.question import Answers
from bayesclv.models.ladder.kinds import in_days
from bayesclv.models.ladder.scoring import LadderScorer, OwnDaysScorer
from bayesclv.models.purchases.fit import BINS, SHOWN, PurchaseFit
from bayesclv.models.purchases.heterogeneity import Heterogeneity
from bayesclv.special.clock import STEADY, Clock
from bayesclv.special.future import Future
from bayesclv.special.ladder.likelihood import log_likelihood
from bayesclv.special.ladder.rungs import HALVES, PACES

NEEDS_LOG = "The ladder reads the days of all purchases: pass the order log as log=, beside the customer table."
_AT_A_TIME = 16  # draws, whose tables may have a group for each row

type LadderScorers = Callable[[Columns], LadderScorer]


class LadderFit(PurchaseFit):
    """A fitted `PaceLadder`. Each question takes a customer table, and a `seed` that is by default the fit's."""

    @property
    def discrete(self) -> bool:
        return False

    def encode(self, rows: Rows) -> Rows:
        rows = with_histories(self.structure.encode(rows), self.unit)
        late_start = self.structure.find(LateStart)
        rows = late_start.with_ages(rows) if late_start else rows
        return with_calendar_days(rows, self.metadata.end_day) if self.calendar else rows

    def scorers(self, rows: Rows, window: ForecastWindow, seed: int) -> LadderScorers:
        past, clock = self._calendar_clocks(rows, window.horizon, seed)
        future = Future(window.horizon, window.rate, clock, conversion("day", self.unit) * self.metadata.daily)
        return partial(LadderScorer, self, past, future, seed, counted={})

    def scorers_on(self, shared: Clock, rows: Rows, future: Future, seed: int) -> LadderScorers:
        return partial(OwnDaysScorer, self, shared, future, seed)

    def parameters(self, profiles: Profiles, seed: int) -> Callable[[np.ndarray], Parameters]:
        """A function from draws' numbers to the ladder's parameters, over (draw, profile) or (draw, 1)."""
        evaluate = self.structure.evaluator(self.draws, profiles, seed)
        shared = ["nonbuyer_share"] if self.model.nonbuyers else []
        return lambda draws: evaluate(draws) | {name: self.draws.at(name, draws) for name in shared}

    def old_customers(self, draws: np.ndarray) -> np.ndarray:
        return self.draws.at("old_customers", draws) if "old_customers" in self.draws else np.zeros(())

    @cached_property
    def mean_lapses(self) -> np.ndarray:
        """The posterior mean of each kind's chance of a lapse, which no covariate moves."""
        values = {name: self.draws.values[name][:, 0] for name in self.model.parameters}
        return in_days(values, 1.0).lapses().mean(axis=0)

    def pointwise(self, table: Table, *, log: Table = None) -> Forecast:
        if log is None:
            raise ValueError(NEEDS_LOG)
        rows = self.read(table, ["customer_id", "first_date"])
        dated = with_calendar_days(rows, None)
        days = np.arange(dated.columns["first_day"].min(), dated.columns["end_day"][0] + 1)
        scorers, past = self.scorers(rows, ForecastWindow(), self.seed), self._calendar_clocks(rows, 0, self.seed)[0]
        answers = partial(_pointwise, scorers, Sequences.of(log, dated), past, days, conversion(self.unit, "day"))
        question = self.question("frequency", "log-likelihood", answers, self.seed)
        # With under two repeats, the first and last days are the whole history, so equal rows are scored once.
        own = np.arange(len(rows)) * (rows.columns["frequency"] > 1)
        first, kinds = distinct([rows.columns["frequency"], dated.columns["first_day"], dated.columns["last_day"], own])
        return Forecast(question, rows.adding(position=first[kinds]))

    def heterogeneity(self, rows: Rows, trait: str) -> Heterogeneity:
        profiles, days = self._typical_profiles(rows), conversion(self.unit, "day")
        ladder = in_days(self.parameters(profiles, self.seed)(np.arange(self.draws.size)), days)
        shares = ladder.shares() * (np.bincount(profiles.index) / len(profiles.index))[:, None]
        shares = np.repeat(shares[..., None, :] / HALVES, HALVES, axis=-2)
        values = np.broadcast_to(ladder.dropouts() if trait == "dropout" else PACES * days, shares.shape)
        shares, values = (one.reshape(len(one), -1) for one in (shares, values))
        end = 1 if trait == "dropout" else np.quantile(values, SHOWN, weights=shares, method="inverted_cdf")
        edges = np.linspace(0, end, BINS + 1)
        binned = [np.histogram(own, edges, weights=weights)[0] for own, weights in zip(values, shares, strict=True)]
        meaning = self.model.trait(trait).meaning.format(unit=self.unit)
        return Heterogeneity(meaning, edges, np.array(binned), (shares * values).sum(axis=1))

    def _calendar_clocks(self, rows: Rows, horizon: float, seed: int) -> tuple[Clock | None, Clock]:
        return self._clocks(rows, horizon, seed) if self.calendar else (None, STEADY)


def _pointwise(
    scorers: LadderScorers, sequences: Sequences, past: Clock | None, days: np.ndarray, unit: float, columns: Columns
) -> Answers:
    """The density of the purchase times in the fit's `unit`, which is so many days, as for the other models."""
    last_days = sequences.days[sequences.offsets[columns["position"] + 1] - 1]
    scorer, order = scorers(columns), np.argsort(last_days, kind="stable")  # in which the kernel is quickest
    own = sequences.of_rows(columns["position"][order])
    position, nobody = own.days - days[0], np.zeros(len(order))
    repeats = csr_array((np.ones(len(position)), position, own.offsets), (len(order), len(days)))
    repeats.data[own.offsets[:-1]] = 0

    def of_rows(draws: np.ndarray) -> np.ndarray:
        found = np.empty((len(draws), len(order)))
        for some in np.array_split(np.arange(len(draws)), len(draws) // _AT_A_TIME + 1):
            group, *tables = scorer.tables(draws[some])
            clocks = past.in_draws(draws[some]).read(days) * unit if past else np.tile(1.0 * days, (len(some), 1))
            for place, clock, *table in zip(some, clocks, *tables, strict=True):
                rows = log_likelihood(*table, clock, nobody, group[order], own.offsets, position)[-1]
                found[place, order] = rows + repeats @ np.log(np.diff(clock, prepend=clock[0] - 1) * unit)
        return found

    return Answers(of_rows, scorer.replicates)
