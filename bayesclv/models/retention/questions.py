"""The two kinds of question about how long subscribers stay, as objects that can be pickled."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from bayesclv.data.rows import Columns, Rows, distinct, select
from bayesclv.data.subscriptions.tables import period_dates
from bayesclv.distributions.residual_lifetime import annuity, counting_times
from bayesclv.forecast.question import Answers
from bayesclv.forecast.streams import Streams
from bayesclv.models.retention.scoring import RetentionScorer


@dataclass(frozen=True)
class Active:
    """Whether a subscriber is still active at the `horizon`."""

    stays: Callable[[Columns], RetentionScorer]
    discrete: bool
    horizon: float

    def __call__(self, columns: Columns) -> Answers:
        scorer, each = self.stays(columns), (1 - columns["churned"]) * columns.get("price", 1)

        def outcomes(draws: np.ndarray, streams: Streams) -> np.ndarray:
            return each * streams.each(draws, lambda *given: self.worth(scorer.draw(draws, *given)))

        return Answers(lambda draws: each * self._expected(scorer, draws), outcomes)

    def worth(self, stays: np.ndarray) -> np.ndarray:
        return 1.0 * (stays >= self.horizon)

    def times(self, rows: Rows) -> np.ndarray:
        return np.array([self.horizon] if self.horizon else [])

    def periods(self, rows: Rows, ends: np.ndarray) -> tuple[np.ndarray, dict[str, object]]:
        return np.ones(len(ends)), period_dates(rows, ends)

    def _expected(self, scorer: RetentionScorer, draws: np.ndarray) -> np.ndarray:
        return scorer.staying(draws, np.array([self.horizon]))[..., 0]


@dataclass(frozen=True)
class Worth(Active):
    """`factor` times the time to come, discounted at a continuous `rate`, after a `first` period that is certain."""

    rate: float
    factor: float
    first: float

    def worth(self, stays: np.ndarray) -> np.ndarray:
        return self.factor * (self.first + annuity(np.minimum(stays, self.horizon), self.rate, discrete=self.discrete))

    def times(self, rows: Rows) -> np.ndarray:
        kinds = select(rows.columns, distinct([rows.columns["age"]])[0])
        return counting_times(self.stays(kinds).lifetime(np.zeros(1, int)), kinds["age"], self.horizon, self.rate)

    def periods(self, rows: Rows, ends: np.ndarray) -> tuple[np.ndarray, dict[str, object]]:
        if not self.discrete:
            raise ValueError("In continuous time there are no renewals to count by period. Use active().by_period().")
        return np.diff(self.worth(ends), prepend=0), period_dates(rows, ends)

    def _expected(self, scorer: RetentionScorer, draws: np.ndarray) -> np.ndarray:
        return self.factor * (self.first + scorer.residual(draws, self.horizon, self.rate))
