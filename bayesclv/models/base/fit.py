"""What every fit does: describe itself, give its likelihood, and be saved."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from html import escape
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
import xarray as xr

from bayesclv.data.checks import require_probability, require_whole
from bayesclv.data.engines import Table
from bayesclv.data.rows import Columns, Rows
from bayesclv.data.units import ForecastWindow, Horizon, continuous_rate, horizon_in
from bayesclv.effects.effect import Effect
from bayesclv.forecast.forecast import Forecast
from bayesclv.forecast.question import Answers, Question
from bayesclv.inference.diagnostics import Diagnostics, mixing
from bayesclv.inference.draws import Draws
from bayesclv.inference.posterior import POINT_METHODS
from bayesclv.inference.priors import Prior
from bayesclv.models.base.arviz_tree import arviz_tree
from bayesclv.models.base.metadata import Metadata
from bayesclv.models.base.model import Model, chosen_seed
from bayesclv.models.base.saving import save
from bayesclv.records import Record

if TYPE_CHECKING:
    from bayesclv.models.base.loo import WeightedLOO

LONGEST_HORIZON = 1e9  # in the fit's unit; anything longer is better asked as math.inf
_METHODS = {
    "nuts": "NUTS",
    "auto": "Hamiltonian Monte Carlo",
    "laplace": "the Laplace approximation",
    "map": "maximum a posteriori",
    "mle": "maximum likelihood",
    "given": "given parameters",
    "prior": "the prior",
    "posterior": "a given posterior",
}


@dataclass(frozen=True, eq=False, repr=False)
class Fit(Record):
    """A posterior and its model's specification. It holds no customer's row.

    Attributes:
        model: The specification.
        idata: The posterior, as a tree for ArviZ's diagnostics.
        metadata: What the fit remembers of its table and of how it was made.
    """

    model: Model[Any]
    idata: xr.DataTree
    metadata: Metadata

    @property
    def unit(self) -> str | None:
        """The unit of time of the parameters, and of a horizon given as a number."""
        return self.metadata.unit

    @property
    def seed(self) -> int:
        return self.metadata.seed

    @property
    def priors(self) -> dict[str, Prior]:
        """The priors that were used, defaults included."""
        return dict(self.metadata.priors)

    @property
    def diagnostics(self) -> Diagnostics | None:
        """The sampler's health, for a fit by NUTS."""
        return self.metadata.diagnostics

    @property
    def notices(self) -> list[str]:
        """What was said about the data and the fit when it was made."""
        return list(self.metadata.notices)

    @property
    def is_point(self) -> bool:
        return self.metadata.method in (*POINT_METHODS, "given")

    @property
    def effects(self) -> Sequence[Effect]:
        """The effects on the model's traits, with the centres, levels and labels that they had in the fit."""
        return self.metadata.effects

    @property
    def table_columns(self) -> list[str]:
        """The columns that a table must have to be scored, beside those of its kind of table."""
        return list(dict.fromkeys(column for effect in self.effects for column in effect.table_columns))

    @cached_property
    def draws(self) -> Draws:
        """The posterior as plain arrays."""
        return Draws(self.idata["posterior"].to_dataset())

    @property
    def shape(self) -> tuple[int, int]:
        """The chains, and the draws in each, of its forecasts."""
        return self.draws.shape

    @property
    def size(self) -> int:
        return self.shape[0] * self.shape[1]

    def with_draws(self, draws: slice | np.ndarray) -> Self:
        """The same fit with only some of each chain's draws, by position."""
        return replace(self, idata=self.idata.isel(draw=draws))

    def with_metadata(self, **changes: object) -> Self:
        return replace(self, metadata=replace(self.metadata, **changes))  # type: ignore[arg-type]

    def summary(self, prob: float = 0.9) -> pd.DataFrame:
        """Each parameter's `mean` and, for a posterior, its `sd`, central interval, `ess_bulk` and `r_hat`."""
        require_probability(prob)
        posterior = self.idata["posterior"].to_dataset()
        names = [
            f"{name}[{label}]" if variable.ndim > 2 else str(name)
            for name, variable in posterior.data_vars.items()
            for label in (variable[variable.dims[2]].to_numpy() if variable.ndim > 2 else [None])
        ]
        values = np.concatenate(list(self.draws.values.values()), axis=1)
        table = pd.DataFrame({"mean": values.mean(axis=0)}, index=pd.Index(names, name="parameter"))
        if not self.is_point:
            table["sd"] = values.std(axis=0)
            table["lower"], table["upper"] = np.quantile(values, [(1 - prob) / 2, (1 + prob) / 2], axis=0)
        if self.diagnostics:
            table["ess_bulk"], table["r_hat"] = mixing(values.reshape(*self.draws.shape, -1))
        return table

    def thin(self, draws: int) -> Self:
        """The same fit with about this many of its draws, evenly spaced, for quicker totals over a large base."""
        return self.with_draws(slice(None, None, max(self.size // require_whole("draws", draws, 1), 1)))

    def log_likelihood(self, table: Table, *, log: Table = None) -> xr.DataArray:
        """The log-likelihood of one customer of each row, over (chain, draw, row)."""
        return self.pointwise(table, log=log).expected()

    def pointwise(self, table: Table, *, log: Table = None) -> Forecast:
        """The table's rows as the model sees them: `expected` is each one's log-likelihood, and an outcome is a
        replicate of what was observed of it.
        """
        raise NotImplementedError

    def loo(self, table: Table, *, log: Table = None) -> "WeightedLOO":
        """How well the model predicts a customer who was left out of the fitted `table`, by PSIS-LOO.

        It respects a `count` column, and never holds customers × draws. Calendar effects need the table's `log`.
        """
        from bayesclv.models.base.loo import FEWEST_DRAWS, psis_loo  # ArviZ is slow to import

        if self.size < FEWEST_DRAWS:
            raise ValueError(
                f"LOO needs a posterior of at least {FEWEST_DRAWS} draws, and this fit has {self.size}. "
                "Fit with method='nuts'."
            )
        return psis_loo(self.pointwise(table, log=log), self.idata)

    def to_arviz(self, table: Table, *, log: Table = None) -> xr.DataTree:
        """`idata` with the fitted `table`'s observed data, log-likelihood, prior, and both predictive groups.

        A row is repeated for each customer that it counts. Past 50 million customers × draws it is refused.
        """
        return arviz_tree(self, table, log)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the fit as a netCDF file, which `bayesclv.load` and ArviZ open. An existing file is replaced whole."""
        save(self, path)

    def question(
        self, name: str, description: str, answers: Callable[[Columns], Answers], seed: int, **options: Any
    ) -> Question:
        return Question(name, description, answers, self.shape, seed, **options)

    def seed_for(self, seed: int | None) -> int:
        return self.seed if seed is None else chosen_seed(seed)

    def window(self, rows: Rows, horizon: Horizon, discount: float) -> ForecastWindow:
        window = ForecastWindow(horizon_in(rows.unit, horizon), continuous_rate(rows.unit, discount))
        if LONGEST_HORIZON < window.horizon < np.inf:
            raise ValueError(
                f"horizon={horizon!r} is past the limit of {LONGEST_HORIZON:.0e} units. Use math.inf for no end."
            )
        self.refuse_unbounded(window.horizon, window.rate)
        return window

    def refuse_unbounded(self, horizon: float, rate: float) -> None:
        if horizon == np.inf and rate == 0 and not self.is_point:
            raise ValueError(
                "With no discount and no horizon the sum is infinite in some draws of any posterior. "
                "Give a finite horizon, or a discount such as discount=0.10."
            )

    def _heading(self) -> list[str]:
        chains, draws = self.shape
        size = "" if self.is_point else f", {chains} × {draws:,} draws"
        unit = f", in {self.unit}s" if self.unit else ""
        health = [str(self.diagnostics)] if self.diagnostics and not self.diagnostics.problems else []
        return [f"{self.model!r} from {_METHODS[self.metadata.method]}{size}{unit}", *health, *self.notices]

    def __repr__(self) -> str:
        return "\n".join([*self._heading(), self.summary().to_string(float_format="{:.4g}".format, max_rows=24)])

    def _repr_html_(self) -> str:
        heading = "<br>".join(map(escape, self._heading()))
        return f"<p>{heading}</p>{self.summary().to_html(float_format='{:.4g}'.format, max_rows=24, border=0)}"
