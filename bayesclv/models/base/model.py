"""What every model does: check its specification, build its graph, and fit it."""

import numbers
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, ClassVar

import numpy as np
import pymc as pm
import xarray as xr

from bayesclv.backend.plain import double_precision
from bayesclv.data.checks import require_whole
from bayesclv.data.engines import Table
from bayesclv.data.units import unit_name
from bayesclv.inference.graph import Graph
from bayesclv.inference.posterior import METHODS, Posterior, infer, joined
from bayesclv.inference.priors import Prior
from bayesclv.models.base.metadata import Metadata
from bayesclv.notices import notice, recorded
from bayesclv.records import Record

_MANY_ROWS = 10_000  # from here a posterior is usually near normal, and gradients are most of a fit's time


@dataclass(frozen=True)
class Request:
    """The arguments of one call of `fit`."""

    table: Table
    unit: str | None
    log: Table
    method: str


@dataclass(frozen=True, kw_only=True, repr=False)
class Model[FitType](Record):
    """A specification, with no data.

    Args:
        priors: A `Prior` for any parameter, by name, in place of the default.
    """

    priors: Mapping[str, Prior] = field(default_factory=dict)

    fit_type: ClassVar[type]
    metadata_type: ClassVar[type[Metadata]] = Metadata

    def __post_init__(self) -> None:
        if not isinstance(self.priors, Mapping) or not all(isinstance(prior, Prior) for prior in self.priors.values()):
            raise ValueError("priors maps names to Prior objects, as in priors={'r': Prior('Gamma', alpha=2, beta=1)}.")

    @property
    def parameters(self) -> tuple[str, ...]:
        """The papers' names for the model's parameters."""
        raise NotImplementedError

    @property
    def table_columns(self) -> list[str]:
        """The columns that the model reads beside those of its kind of table: its covariates and its cohort."""
        return []

    def fit(
        self,
        table: Table,
        *,
        method: str | None = None,
        chains: int = 4,
        draws: int = 1000,
        seed: int | None = None,
        unit: str | None = None,
        log: Table = None,
    ) -> FitType:
        """Fit the model to a table.

        Args:
            table: The model's kind of table, from any supported library.
            method: "nuts" samples the posterior, and "auto" does so more quickly where it is nearly normal. "laplace"
                samples its normal approximation. "map" and "mle" give a point. The default is "nuts", or "auto" for a
                table of over 10,000 distinct rows.
            chains: The number of chains.
            draws: The draws kept in each chain.
            seed: Fixes the fit and, by default, its forecasts.
            unit: The fit's unit of time. A table with a `unit` column is converted; one without is taken to be in it.
            log: The order log behind the table, which calendar effects need.
        """
        if method not in (None, *METHODS):
            raise ValueError(f"method must be one of {', '.join(map(repr, METHODS))}, not {method!r}.")
        chains, draws, seed = require_whole("chains", chains, 1), require_whole("draws", draws, 1), chosen_seed(seed)
        with recorded() as notices:
            graph, metadata, training = self._graph(table, unit, log, method or "nuts", splits=True)
            method = method or ("auto" if graph.rows > _MANY_ROWS else "nuts")
            run = partial(infer, method=method, chains=chains, draws=draws)
            posterior = joined(
                [run(part.target(), seed=seed + n) for n, part in enumerate([graph, *graph.independent])]
            )
            metadata = replace(metadata, method=method, seed=seed, priors={} if method == "mle" else graph.used)
            metadata = replace(metadata, diagnostics=posterior.diagnostics, notices=notices)
            fit = self.fit_type(self, posterior.idata, metadata)
            said = len(notices)
            self._review(fit, posterior, training)
            if method == "mle" and len(notices) == said and max(map(np.max, posterior.spread.values())) > 30:
                notice("The likelihood has no clear maximum: very different parameters fit as well. Use method='nuts'.")
        return fit

    def pymc_model(self, table: Table, *, unit: str | None = None, log: Table = None) -> pm.Model:
        """The PyMC model that `fit` samples. The merged rows enter it as one potential, "likelihood"."""
        return self._graph(table, unit, log, "nuts")[0].model

    def sample_prior(
        self, table: Table, *, draws: int = 1000, seed: int | None = None, unit: str | None = None, log: Table = None
    ) -> FitType:
        """A fit whose draws come from the prior. The table gives only its scales, covariates and cohorts."""
        draws, seed = require_whole("draws", draws, 1), chosen_seed(seed)
        graph, metadata, _ = self._graph(table, unit, log, "nuts")
        idata = xr.DataTree.from_dict({"posterior": graph.draw(draws, seed)})
        return self.fit_type(self, idata, replace(metadata, method="prior", seed=seed, priors=graph.used))

    def with_parameters(self, *, unit: str | None = None, **values: Any) -> FitType:
        """A fit with one draw, from known values of the parameters, such as those in a paper."""
        metadata, variables = self._given(values)
        metadata = replace(metadata, unit=unit and unit_name(unit))
        posterior = xr.Dataset(variables).expand_dims(chain=[0], draw=[0])
        return self.fit_type(self, xr.DataTree.from_dict({"posterior": posterior}), metadata)

    def __repr__(self) -> str:
        defaults = type(self)().saved_fields()
        settings = [f"{name}={value!r}" for name, value in self.saved_fields().items() if value != defaults[name]]
        return f"{type(self).__name__}({', '.join(settings)})"

    @double_precision()
    def _graph(
        self, table: Table, unit: str | None, log: Table, method: str, *, splits: bool = False
    ) -> tuple[Graph, Metadata, object]:
        graph = Graph({} if method == "mle" else self.priors, splits=splits)
        metadata, training = self._declare(graph, Request(table, unit and unit_name(unit), log, method))
        graph.check_all_used()
        return graph, metadata, training

    def _declare(self, graph: Graph, request: Request) -> tuple[Metadata, object]:
        """Read the table and build the model. Returns what the fit keeps of the table, and whatever `_review` needs."""
        raise NotImplementedError

    def _review(self, fit: FitType, posterior: Posterior, training: Any) -> None:
        """Give notice of anything that these data cannot tell, or that goes against the model."""

    def _given(self, values: dict[str, Any]) -> tuple[Metadata, dict[str, Any]]:
        """Check the values of `with_parameters`. Returns what the fit keeps, and the posterior's variables."""
        if set(values) != set(self.parameters):
            raise ValueError(
                f"{self!r} takes the parameters {', '.join(self.parameters)}, not {', '.join(values) or 'none'}."
            )
        for name, value in values.items():
            low, high = self._range(name)
            if not (isinstance(value, numbers.Real) and low < float(value) < high):
                raise ValueError(f"{name} must be a number between {low:g} and {high:g}, not {value!r}.")
        return self.metadata_type(), {name: float(values[name]) for name in self.parameters}

    def _range(self, parameter: str) -> tuple[float, float]:
        return 0, np.inf


def chosen_seed(seed: int | None) -> int:
    """The user's seed, or a fresh one that can be recorded."""
    if seed is None:
        return int(np.random.default_rng().integers(2**31))
    return require_whole("seed", seed, 0, 2**63 - 1)
