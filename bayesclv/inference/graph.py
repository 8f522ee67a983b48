"""The declaring of a model's variables, data and likelihood."""

import copy
from collections.abc import Callable, Mapping
from functools import partial

import numpy as np
import pymc as pm
import xarray as xr
from pymc.logprob.transforms import Transform

from bayesclv.backend.arrays import Array
from bayesclv.backend.plain import double_precision
from bayesclv.backend.tiles import row_chunks
from bayesclv.data.rows import Columns, select
from bayesclv.inference.posterior import labelled
from bayesclv.inference.priors import Prior, check_support
from bayesclv.inference.target import LIKELIHOOD, Target, Warp

PART_ROWS = 1 << 15  # so many rows' working arrays stay in cache, and in memory that the allocator keeps

type Data = Callable[[str, np.ndarray], Array]  # hands a named array to a formula: as it is, or as `pm.Data`
type Likelihood = Callable[[Columns, np.ndarray, Data], Array]  # the sum over some rows, given their counts


class Graph:
    """A `pm.Model` being built, with the user's priors, and a record of what it uses and reports."""

    def __init__(self, given: Mapping[str, Prior], *, splits: bool = False) -> None:
        self.model = pm.Model()
        self.given = given
        self.used: dict[str, Prior] = {}
        self.offered: list[str] = []
        self.reported: list[str] = []
        self.warps: dict[str | tuple[str, ...], Warp] = {}
        self._observed: tuple[Likelihood, Columns, np.ndarray] | None = None
        self._dims: str | None = None
        self._suffix = ""
        self._splits = splits
        self.independent: list[Graph] = []

    def within(self, *, dims: str | None = None, suffix: str = "") -> "Graph":
        """The same graph, where each new variable lies along `dims` and has its name end in `suffix`."""
        view = copy.copy(self)
        view._dims, view._suffix = dims, suffix
        return view

    def apart(self) -> "Graph":
        """The graph for variables that share no term with the others. If this one `splits`, they are sampled alone."""
        if not self._splits:
            return self
        self.independent.append(part := Graph(self.given))
        part.used, part.offered = self.used, self.offered
        return part

    def has_prior(self, *names: str) -> bool:
        """Whether the user gave a prior for any of these parameters, which are otherwise derived from others."""
        self.offered += names
        return any(name in self.given for name in names)

    def sample(self, name: str, default: Prior, transform: Transform | None = None) -> Array:
        """A free variable, under the user's prior for `name` if there is one.

        `transform` replaces PyMC's own coordinates for the default prior.
        """
        prior = self.used[name] = self.given.get(name, default)
        self.offered.append(name)
        family = getattr(pm, prior.distribution)
        values = {key: np.array(value) for key, value in prior.parameters.items()}
        if name in self.given:
            check_support(name, prior, default)
        elif transform is not None:
            family = partial(family, default_transform=transform)
        with self.model:
            return family(name + self._suffix, **values, dims=self._dims)

    def report(self, name: str, value: Array) -> Array:
        """Have `value` appear in the posterior."""
        name += self._suffix
        self.reported.append(name)
        return value if name in self.model else pm.Deterministic(name, value, model=self.model, dims=self._dims)

    def parameter(self, name: str, default: Prior) -> Array:
        """A free variable that is also reported."""
        return self.report(name, self.sample(name, default))

    def data(self, name: str, values: Array) -> Array:
        """Numbers from the table. They have a name, so that each part of a large table can have its own."""
        values = np.asarray(values)
        return pm.Data(name, values.astype(np.int64 if values.dtype.kind in "iu" else np.float64), model=self.model)

    def observe(self, likelihood: Likelihood, columns: Columns, count: np.ndarray) -> None:
        """Add the likelihood of a table's merged rows. It must pass all that it reads of them through its `Data`."""
        pm.Potential(LIKELIHOOD, likelihood(columns, count, self.data), model=self.model)
        self._observed = likelihood, columns, count

    @property
    def rows(self) -> int:
        """The merged rows that it observes."""
        return len(self._observed[2]) if self._observed else 0

    @double_precision()
    def target(self) -> Target:
        """The density to sample. It takes a large table in parts, which are the same graph with other data."""
        if self._observed is None or len(self._observed[2]) <= PART_ROWS:
            return Target(self.model, self.reported, self.warps, [{}])
        likelihood, columns, count = self._observed

        def data_of(rows: slice) -> Columns:
            part: Columns = {}

            def collect(name: str, values: np.ndarray) -> Array:
                part[name] = values
                return self.model[name]

            likelihood(select(columns, rows), count[rows], collect)
            return part

        return Target(
            self.model, self.reported, self.warps, [data_of(rows) for rows in row_chunks(len(count), PART_ROWS)]
        )

    @double_precision()
    def draw(self, draws: int, seed: int) -> xr.Dataset:
        """Draws of the reported values from the prior, as one chain."""
        # So small a graph runs in Python in less time than it would take to compile.
        values = pm.draw([self.model[name] for name in self.reported], max(draws, 2), seed, mode="FAST_COMPILE")
        return labelled(self.model, {name: one[None, :draws] for name, one in zip(self.reported, values, strict=True)})

    def check_all_used(self) -> None:
        if unused := [name for name in self.given if name not in self.used]:
            raise ValueError(
                f"The prior for {unused[0]!r} has no place in this model, or repeats what another one sets. "
                f"Priors can be given for: {', '.join(dict.fromkeys(self.offered))}."
            )
