"""The questions that a fit of any retention model answers."""

import numbers
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import xarray as xr

from bayesclv.data.engines import Table
from bayesclv.data.renewal_checks import read_renewals
from bayesclv.data.rows import Columns, Rows, label
from bayesclv.data.units import Horizon, check_margin, describe, horizon_in
from bayesclv.distributions.lifetimes import Lifetime
from bayesclv.effects.cohorts import Cohorts
from bayesclv.forecast.cells import CellForecast
from bayesclv.forecast.forecast import LARGEST_ARRAY, Forecast
from bayesclv.forecast.question import Answers, Question
from bayesclv.models.base.fit import LONGEST_HORIZON
from bayesclv.models.base.metadata import Metadata
from bayesclv.models.base.mixture import MixtureFit
from bayesclv.models.retention.questions import Active, Worth
from bayesclv.models.retention.scoring import RetentionScorer, Windows

if TYPE_CHECKING:
    from bayesclv.models.retention.model import RetentionModel

type Labels = object  # a cohort's label, a list of them, or None for all

_LONGEST_CURVE = 100_000
_ROW_LABELS = ("customer_id", "cohort")


@dataclass(frozen=True, kw_only=True)
class RetentionMetadata(Metadata):
    """Adds the labels of the fitted table's `cohorts`, whether or not the model tells them apart."""

    cohorts: Sequence[int | str] = ()


class RetentionFit(MixtureFit):
    """A fitted retention model.

    Questions about new subscribers take a `cohort`: one label, a list, or by default all those in the fit. Under
    partial pooling an unseen label is a new draw from the hierarchy. Covariates are given by column name, each as one
    value or one for each cohort. Questions about current subscribers take their renewals table. Every `seed` is by
    default the fit's.
    """

    model: "RetentionModel"
    metadata: RetentionMetadata

    @property
    def pooling(self) -> str:
        """How the fit treated its cohorts: "partial", "none" or "complete"."""
        cohorts = self.structure.find(Cohorts)
        return cohorts.pooling if cohorts else "complete"

    @property
    def cohorts(self) -> list[int | str]:
        """The labels of the fitted table's cohorts, in order, or `["all"]` if it had none."""
        return list(self.metadata.cohorts or ["all"])

    def survival(
        self, periods: Horizon, cohort: Labels = None, *, seed: int | None = None, **covariates: object
    ) -> xr.DataArray:
        """S(t), the share still active at each age from 0 through `periods`, over (chain, draw, cohort, period)."""
        return xr.ufuncs.exp(self._log_curve(periods, 0, cohort, seed, covariates)).rename("survival")

    def retention(
        self, periods: Horizon, cohort: Labels = None, *, seed: int | None = None, **covariates: object
    ) -> xr.DataArray:
        """S(t) / S(t − 1), the share who stay in each period from 1 through `periods`, laid out as `survival`."""
        return xr.ufuncs.exp(self._log_curve(periods, 1, cohort, seed, covariates).diff("period")).rename("retention")

    def churn_distribution(
        self, cohort: Labels = None, *, seed: int | None = None, **covariates: object
    ) -> pd.DataFrame:
        """How churn varies across each cohort's new subscribers: a chance per renewal, or a rate in continuous time.

        Returns:
            A row for each cohort, with churn's `mean` and `sd` across subscribers, its likeliest `shape` ("U", "J",
            "reverse J" or "unimodal"), and that shape's posterior `probability`.
        """
        labels, lifetime = self.new_subscribers(cohort, seed=seed, **covariates)
        names, found = np.unique(lifetime.churn_shape(), return_inverse=True)
        chances = (found == np.arange(len(names))[:, None, None]).mean(axis=1)
        columns = {
            "mean": lifetime.churn().mean().mean(axis=0),
            "sd": lifetime.churn().std().mean(axis=0),
            "shape": names[chances.argmax(axis=0)],
            "probability": chances.max(axis=0),
        }
        return pd.DataFrame(columns, index=pd.Index(labels, name="cohort"))

    def lifetime(
        self,
        horizon: Horizon,
        discount: float = 0,
        cohort: Labels = None,
        *,
        seed: int | None = None,
        **covariates: object,
    ) -> CellForecast:
        """A new subscriber's tenure within the horizon, with a row for each cohort; discounted, if `discount` is given.

        In discrete time it counts the periods paid for, of which the first starts now: Σ S(t) from t = 0 to
        `horizon` − 1.
        """
        rows = self._current(self._newcomers(cohort, covariates))
        first = float(self.model.formulas.discrete and horizon_in(rows.unit, horizon) >= 1)
        return self._worth("lifetime", rows, None, horizon, discount, seed, first=first)

    def active(self, table: Table, periods: Horizon, *, seed: int | None = None) -> CellForecast:
        """Whether each subscriber is still active after so many more periods. One who has churned is not.

        A row's interval is for the probability. `total()` counts the active, and `by_period()` gives their whole path.
        """
        rows, seed = self._current(table), self.seed_for(seed)
        length = self._whole(self._length(rows.unit, periods))
        asked = Active(partial(self.scorer, seed=seed), self.model.formulas.discrete, length)
        description = f"being active after {length:.4g} more {rows.unit or 'period'}s"
        question = self._about_cells("active", description, asked, seed, interval_of="expected")
        return CellForecast(question, asked, rows, partial(self._current, table))

    def residual_lifetime(
        self, table: Table, horizon: Horizon, discount: float = 0, *, seed: int | None = None
    ) -> CellForecast:
        """Each subscriber's renewals still to come, or time still to come in a continuous model. 0 after churning.

        Args:
            table: A renewals table. In discrete time, the next renewal is taken to be a whole period away.
            horizon: A number of periods, text such as "12 months", a timedelta or `math.inf`.
            discount: A yearly rate, by which each renewal is discounted from when it happens.
            seed: Fixes the outcomes.
        """
        read = partial(self._current, table)
        return self._worth("residual_lifetime", read(), read, horizon, discount, seed)

    def value(
        self,
        table: Table,
        price: float | str,
        horizon: Horizon,
        discount: float = 0,
        margin: float = 1,
        *,
        seed: int | None = None,
    ) -> CellForecast:
        """What each subscriber is still worth: `residual_lifetime` times `price` times `margin`.

        Args:
            table: A renewals table.
            price: The price of a renewal, or of one of the fit's units of time: a number, or the name of a column.
            horizon: A number of periods, text such as "12 months", a timedelta or `math.inf`.
            discount: A yearly rate, by which each payment is discounted from when it is made.
            margin: The share of revenue that is profit.
            seed: Fixes the outcomes.
        """
        check_margin(margin)
        if isinstance(price, str):
            read = partial(self._current, table, price=price)
            return self._worth("value", read(), read, horizon, discount, seed, factor=margin)
        if not isinstance(price, numbers.Real) or not 0 <= float(price) < np.inf:
            raise ValueError(f"price is a number of 0 or more, or the name of a column, not {price!r}.")
        read = partial(self._current, table)
        return self._worth("value", read(), read, horizon, discount, seed, factor=margin * float(price))

    def pointwise(self, table: Table, *, log: Table = None) -> Forecast:
        rows = self.read(table)
        windows, grouped = Windows(rows.columns, rows.count), self.model.formulas.discrete or "tenure" not in rows
        rows = rows.adding(window=windows.position, grouped=np.full(len(rows), grouped))

        name, answers = "renewals" if grouped else "tenure", partial(self._observed, windows)
        return Forecast(self.question(name, "log-likelihood", answers, self.seed, row_labels=_ROW_LABELS), rows)

    def read(self, table: Table, needed: Sequence[str] = ()) -> Rows:
        """A table's checked ages in the fit's unit, with each row's cohort as a `group` even if the fit ignores it."""
        structure, column = self.structure, self.model.cohort_column
        rows = read_renewals(table, [*self.table_columns, *needed], [column], discrete=self.model.formulas.discrete)
        rows = self.model.with_ages(structure.encode(rows), self.unit)
        return rows.adding(group=rows.labels(column)[0] if column in rows else np.zeros(len(rows), np.int64))

    def scorer(self, columns: Columns, seed: int) -> RetentionScorer:
        return RetentionScorer(self.model.formulas, self.structure, self.draws, seed, columns)

    def new_subscribers(
        self, cohort: Labels = None, *, seed: int | None = None, **covariates: object
    ) -> tuple[list[int | str], Lifetime]:
        """The cohorts' labels, and the formulas of a new subscriber in each, with parameters over (draw, cohort)."""
        table = self._newcomers(cohort, covariates)
        found = self.scorer(self.read(table).columns, self.seed_for(seed)).lifetime(np.arange(self.draws.size))
        whole = (np.broadcast_to(value, (self.draws.size, len(table))) for value in vars(found).values())
        return table["cohort"].tolist(), type(found)(*whole)

    def _observed(self, windows: Windows, columns: Columns) -> Answers:
        scorer = self.scorer(columns, self.seed)
        return Answers(scorer.log_likelihood, partial(scorer.replicates, windows=windows))

    def _newcomers(self, cohort: Labels, covariates: Mapping[str, object]) -> pd.DataFrame:
        """A renewals table with one subscriber who has just joined each cohort."""
        asked = self.cohorts if cohort is None else cohort
        asked = asked if isinstance(asked, Iterable) and not isinstance(asked, str) else [asked]
        if not (labels := [label(one) for one in asked]):
            raise ValueError("The list names no cohort. Give one label or more, or None for all.")
        table = pd.DataFrame({"cohort": pd.Series(labels, dtype=object), "renewals": 0, "churned": False})
        table[self.model.cohort_column] = table["cohort"]
        wanted = [column for column in self.table_columns if column != self.model.cohort_column]
        if set(wanted) != set(covariates):
            raise ValueError(
                f"A new subscriber of this fit is described by the covariates {wanted}, each given by name, "
                f"not by {list(covariates)}."
            )
        return table.assign(**covariates)

    def _current(self, table: Table, needed: Sequence[str] = (), price: str | None = None) -> Rows:
        """The rows with only what bears on their future, so that more of them merge."""
        rows = self.read(table, [*needed, price] if price else needed)
        active = 1 - rows.numbers("churned")  # the likelihood counts a pending departure as not yet made
        columns = {name: values for name, values in rows.columns.items() if name not in ("entry", "within")}
        rows = replace(rows, columns=columns | {"age": columns["age"] * active, "churned": 1 - active})
        if price is None:
            return rows
        prices = rows.non_negative(price, blank=0)
        rows.refuse(
            (rows.numbers(price, blank=-1) < 0) & (active > 0), f"Column {price!r} is blank for an active subscriber"
        )
        return rows.adding(price=prices * active)

    def _length(self, unit: str | None, periods: Horizon) -> float:
        length = horizon_in(unit, periods, "periods")
        if length > LONGEST_HORIZON:
            raise ValueError(f"periods must be finite, and at most {LONGEST_HORIZON:.0e}, not {periods!r}.")
        return length

    def _whole(self, length: float) -> float:
        return float(np.floor(length + 1e-9)) if self.model.formulas.discrete else length

    def _log_curve(
        self, periods: Horizon, fewest: int, cohort: Labels, seed: int | None, covariates: Mapping[str, object]
    ) -> xr.DataArray:
        last = int(self._length(self.unit, periods) + 1e-9)
        labels, lifetime = self.new_subscribers(cohort, seed=seed, **covariates)
        if not fewest <= last <= _LONGEST_CURVE or (last + 1) * len(labels) * self.draws.size > LARGEST_ARRAY:
            raise ValueError(
                f"periods={periods!r} must be from {fewest} to {_LONGEST_CURVE:,}, and the curves are limited to "
                f"{LARGEST_ARRAY:,} values. For a long curve, ask for fewer cohorts or use fewer draws with fit.thin()."
            )
        values = np.empty((self.draws.size, len(labels), last + 1))
        for t in range(last + 1):
            values[..., t] = lifetime.log_survival(float(t))
        chains, draws = self.draws.shape
        cohorts = labels if len(set(map(type, labels))) == 1 else np.array(labels, object)
        coords = {
            "chain": np.arange(chains),
            "draw": np.arange(draws),
            "cohort": cohorts,
            "period": np.arange(last + 1),
        }
        return xr.DataArray(values.reshape(chains, draws, len(labels), -1), coords, list(coords))

    def _about_cells(
        self, name: str, description: str, answers: Callable[[Columns], Answers], seed: int, **options: Any
    ) -> Question:
        labels = tuple(dict.fromkeys([*_ROW_LABELS, self.model.cohort_column]))
        return self.question(name, description, answers, seed, row_labels=labels, simulates_customers=False, **options)

    def _worth(
        self,
        name: str,
        rows: Rows,
        reread: Callable[[Sequence[str]], Rows] | None,
        horizon: Horizon,
        discount: float,
        seed: int | None,
        *,
        factor: float = 1,
        first: float = 0,
    ) -> CellForecast:
        """`factor` times any price times the discounted time to come, after a `first` period that is certain."""
        seed, ahead = self.seed_for(seed), self.window(rows, horizon, discount)
        if ahead.horizon == np.inf and ahead.rate == 0:
            endless = self.scorer(rows.columns, seed).lifetime(np.zeros(1, int)).tail_index()[0] <= 1
            cause = f"With no discount and no horizon the sum is infinite, because {self.model.tail_index} <= 1,"
            rows.refuse(endless & (rows.columns["churned"] == 0), cause, "Give a finite horizon or a discount.")

        stays, rest = partial(self.scorer, seed=seed), self._whole(ahead.horizon - first)
        asked = Worth(stays, self.model.formulas.discrete, rest, ahead.rate, factor, first)
        description = f"{name.replace('_', ' ')} {describe(ahead, rows.unit, discount)}"
        return CellForecast(self._about_cells(name, description, asked, seed), asked, rows, reread)
