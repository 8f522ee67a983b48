"""The questions that a fitted trial/repeat model answers."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike

from bayesclv.data.checks import require_whole
from bayesclv.data.engines import Table
from bayesclv.data.rows import Columns, Rows
from bayesclv.data.weekly import MOST_BINS, units_table
from bayesclv.distributions.baskets import BetaGeometricBasket
from bayesclv.distributions.trial_repeat import TrialCohorts, UnitSales, deal
from bayesclv.forecast.forecast import Forecast
from bayesclv.forecast.question import Answers
from bayesclv.forecast.streams import stream
from bayesclv.models.base.fit import Fit
from bayesclv.models.unit_sales.checks import CountComparison, GoodnessOfFit
from bayesclv.models.unit_sales.families import Families
from bayesclv.models.unit_sales.weeks import LIMITS, MOST_TRIERS, MOST_WEEKS, Weeks, read_weeks

if TYPE_CHECKING:
    from bayesclv.models.trial_repeat import TrialRepeat

PARTS = {"all": ("trial", "repeat"), "trial": ("trial",), "repeat": ("repeat",)}
_BLOCK = 100  # draws that are simulated together, whichever of them are asked for

type Weekly = Callable[[np.ndarray], np.ndarray]  # from the numbers of some draws to values over (draw, week)


class CumulativeSales(Forecast):
    """Running totals by week."""

    def total(self, by: str | None = None) -> xr.DataArray:
        """Draws of the sales of all the weeks, which is the last running total."""
        if by is not None:
            raise ValueError("Running totals cannot be added up by a column. Ask for sales with cumulative=False.")
        return self.draws().isel(row=-1, drop=True)


class UnitSalesFit(Fit):
    """A fitted `TrialRepeat`."""

    model: "TrialRepeat"

    @property
    def families(self) -> Families:
        """The distributions that were fitted."""
        return self.model.families if "gamma" in self.idata["posterior"] else replace(self.model.families, repeat=None)

    def sales(
        self,
        table: Table,
        through: int,
        part: str = "all",
        *,
        cumulative: bool = False,
        future_triers: ArrayLike = (),
        seed: int | None = None,
    ) -> Forecast:
        """Unit sales, with a row for each week from 1. Weeks that the table covers get the model's figures too.

        Outcomes are joint across weeks, and under one seed trial and repeat add up to "all" in every draw.

        Args:
            table: A weekly units table, which gives each week's triers. The summary of a lazy one is in pandas.
            through: The last week, at most 1,040.
            part: "all", "trial" or "repeat".
            cumulative: Whether each row is the total up to and including its week.
            future_triers: The planned new customers of the weeks after the table's last, or one number for every such
                week. Weeks without a number have none.
            seed: Fixes the outcomes, and the shocks of the weeks that the fit has not seen.
        """
        if part not in list(PARTS):
            raise ValueError(f"part must be {' or '.join(map(repr, PARTS))}, not {part!r}.")
        require_whole("through", through, 1, MOST_WEEKS, "the last week")
        weeks, seed = read_weeks(table), self.seed_for(seed)
        planned = _checked_triers(future_triers, "future_triers", repeats=through)
        cohorts = TrialCohorts(np.r_[weeks.triers, planned, np.zeros(through)][:through])
        parts = [name for name in PARTS[part] if name == "trial" or cohorts.earlier.any()]
        for name in parts:
            self._require_mean(name)
        at = self._over(through, seed)

        def added(weekly: Callable[[str], np.ndarray], draws: np.ndarray) -> np.ndarray:
            units = sum(map(weekly, parts), np.zeros((len(draws), through)))
            return np.cumsum(units, axis=1) if cumulative else units

        def expected(draws: np.ndarray) -> np.ndarray:
            return added(lambda name: _expected_units(at(draws), cohorts, name), draws)

        def outcomes(draws: np.ndarray) -> np.ndarray:
            return added(lambda name: _draw_units(at(draws), cohorts, name, seed, draws[0]), draws)

        words = f"{'cumulative ' * cumulative}{f'{part} ' * (part != 'all')}unit sales through week {through}"
        kind = CumulativeSales if cumulative else Forecast
        return self._by_week(kind, "units", words, weeks.rows(through), expected, outcomes, seed)

    def goodness_of_fit(self, table: Table, *, seed: int | None = None) -> GoodnessOfFit:
        """The expected and observed counts of the table that was fitted, with χ² and a posterior predictive p-value."""
        seed = self.seed_for(seed)
        comparison = CountComparison(self.families, self.draws, self._read(table), 4000, seed)
        return comparison.goodness(stream(seed, "replicates"))

    def pointwise(self, table: Table, *, log: Table = None) -> Forecast:
        """A row is a week: `expected` is its log-likelihood, and an outcome is a replicate of its number of buyers."""
        weeks = self._read(table)
        cohorts, at = TrialCohorts(weeks.triers), self._over(len(weeks.triers), self.seed)

        def log_likelihood(draws: np.ndarray) -> np.ndarray:
            return at(draws).log_likelihood(cohorts, weeks.units, weeks.counts)

        def buyers(draws: np.ndarray) -> np.ndarray:
            expected = at(draws).expected_counts(cohorts, np.arange(2.0))
            return deal(stream(self.seed, "buyers", draws[0]), weeks.counts.sum(axis=1), expected)[..., 1]

        rows = weeks.rows(len(weeks.triers)).adding(buyers=weeks.buyers)
        return self._by_week(Forecast, "buyers", "log-likelihood", rows, log_likelihood, buyers, self.seed)

    def simulate(self, triers: ArrayLike, *, top: int = 10, seed: int | None = None) -> pd.DataFrame:
        """A weekly units table for these weekly numbers of new customers, from one of the fit's draws."""
        cohorts = TrialCohorts(_checked_triers(triers, "triers", repeats=1))
        if not cohorts.triers.any():
            raise ValueError("triers must hold at least one new customer.")
        require_whole("top", top, 2, MOST_BINS, "the last bin")
        if cohorts.earlier.any():
            self._require_repeat()
        seed = self.seed_for(seed)
        rng, at = stream(seed, "table"), self._over(len(cohorts.triers), seed)
        counts = at(rng.integers(self.draws.size, size=1)).draw_counts(rng, cohorts, np.arange(top + 1.0))
        return units_table(cohorts.triers, counts[0])

    def _over(self, weeks: int, seed: int) -> Callable[[np.ndarray], UnitSales]:
        return self.families.over(self.draws, weeks, seed)

    def _read(self, table: Table) -> Weeks:
        weeks = read_weeks(table)
        if weeks.has_repeat_weeks:
            self._require_repeat()
        return weeks

    def _require_repeat(self) -> None:
        if not self.families.repeat:
            raise ValueError(
                "This fit is of the trial submodel alone, and says nothing of repeat sales. Fit a table of several "
                "weeks, or ask only about part='trial' or a single week."
            )

    def _require_mean(self, part: str) -> None:
        if part == "repeat":
            self._require_repeat()
        basket = getattr(self._over(1, self.seed)(np.arange(self.draws.size)), part)
        if isinstance(basket, BetaGeometricBasket) and basket.alpha.min() <= 1:
            raise ValueError(
                f"The mean of {part} units is infinite at alpha_{part} = {basket.alpha.min():.3g}, not above 1. "
                "Fit with method='nuts', whose prior keeps it finite."
            )

    def _by_week(
        self, kind: type[Forecast], name: str, words: str, rows: Rows, expected: Weekly, outcomes: Weekly, seed: int
    ) -> Forecast:
        """Weeks depend on each other, so all are computed together and a chunk of rows picks its own."""
        expectation, outcome = _in_blocks(expected), _in_blocks(outcomes)

        def answers(columns: Columns) -> Answers:
            weeks = columns["week"] - 1
            return Answers(lambda draws: expectation(draws, weeks), lambda draws, _: outcome(draws, weeks))

        return kind(self.question(name, words, answers, seed, row_labels=("week",), simulates_customers=False), rows)


def _in_blocks(weekly: Weekly) -> Callable[[np.ndarray, np.ndarray], np.ndarray]:
    """Look values up in fixed blocks of draws, so that a draw is the same however the draws are cut or thinned."""
    block = cache(lambda number: weekly(np.arange(_BLOCK) + number * _BLOCK))

    def pick(draws: np.ndarray, weeks: np.ndarray) -> np.ndarray:
        values = np.empty((len(draws), len(weeks)))
        blocks, places = np.divmod(draws, _BLOCK)
        for number in np.unique(blocks).tolist():
            values[blocks == number] = block(number)[np.ix_(places[blocks == number], weeks)]
        return values

    return pick


def _expected_units(model: UnitSales, cohorts: TrialCohorts, part: str) -> np.ndarray:
    customers = cohorts.triers if part == "trial" else model.possible_buyers(cohorts)
    return customers * getattr(model, part).mean()


def _draw_units(model: UnitSales, cohorts: TrialCohorts, part: str, seed: int, first_draw: int) -> np.ndarray:
    if part == "trial":
        customers = cohorts.triers.astype(np.int64)[None]
    else:
        customers = model.draw_possible_buyers(stream(seed, "possible buyers", first_draw), cohorts)
    return getattr(model, part).draw_totals(stream(seed, part, first_draw), customers)


def _checked_triers(given: ArrayLike, name: str, repeats: int) -> np.ndarray:
    """Weekly numbers of new customers. A single number stands for `repeats` weeks."""
    try:
        triers = np.asarray(given, np.float64)
    except (TypeError, ValueError):
        triers = np.array(np.nan)
    if triers.ndim > 1 or not np.all((triers >= 0) & (triers == np.floor(triers))):
        raise ValueError(f"{name} must be whole numbers of customers, 0 or more, one for each week.")
    triers = triers if triers.ndim else np.full(repeats, triers)
    if len(triers) > MOST_WEEKS or triers.sum() > MOST_TRIERS:
        raise ValueError(f"{name} is past the limit of {LIMITS}.")
    return triers
