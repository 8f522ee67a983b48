"""Priors as plain data, and the declaring of a model's variables."""

import copy
import numbers
from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
import pymc as pm
import xarray as xr


class Prior:
    """A PyMC distribution by name, with numbers for its parameters: `Prior("Gamma", alpha=2, beta=1)`."""

    def __init__(self, distribution: str, **parameters: float) -> None:
        family = getattr(pm, str(distribution), None)
        if not (isinstance(family, type) and issubclass(family, pm.Continuous)):
            raise ValueError(f"{distribution!r} is not one of PyMC's continuous distributions, such as 'Gamma'.")
        if not all(isinstance(value, numbers.Real) for value in parameters.values()):
            raise ValueError(f"The parameters of a Prior are plain numbers, not {parameters}.")
        self.distribution, self.parameters = distribution, {name: float(value) for name, value in parameters.items()}

    def to_dict(self) -> dict[str, Any]:
        return {"distribution": self.distribution, **self.parameters}

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Prior) and self.to_dict() == other.to_dict()

    def __hash__(self) -> int:
        return hash(repr(self))

    def __repr__(self) -> str:
        return (
            f"Prior({self.distribution!r}{''.join(f', {name}={value:g}' for name, value in self.parameters.items())})"
        )


class Graph:
    """A `pm.Model` being built, with the user's priors, and a record of what it uses and reports."""

    def __init__(self, given: Mapping[str, Prior]) -> None:
        self.model = pm.Model()
        self.given = given
        self.used: dict[str, Prior] = {}
        self.offered: list[str] = []
        self.reported: list[str] = []
        self._dims: str | None = None
        self._suffix = ""

    def within(self, *, dims: str | None = None, suffix: str = "") -> "Graph":
        """The same graph, where each new variable lies along `dims` and has its name end in `suffix`."""
        view = copy.copy(self)
        view._dims, view._suffix = dims, suffix
        return view

    def has_prior(self, *names: str) -> bool:
        """Whether the user gave a prior for any of these parameters, which are otherwise derived from others."""
        self.offered += names
        return any(name in self.given for name in names)

    def sample(self, name: str, default: Prior, transform: Any = None) -> Any:
        """A free variable, under the user's prior for `name` if there is one.

        `transform` replaces PyMC's own coordinates for the default prior.
        """
        prior = self.used[name] = self.given.get(name, default)
        self.offered.append(name)
        family = getattr(pm, prior.distribution)
        values = {key: np.array(value) for key, value in prior.parameters.items()}
        if name in self.given:
            _check_support(name, prior, default)
            values = {key: self.data(f"{name}_prior_{key}", value) for key, value in values.items()}
        elif transform is not None:
            family = partial(family, default_transform=transform)
        with self.model:
            return family(name + self._suffix, **values, dims=self._dims)

    def report(self, name: str, value: Any) -> Any:
        """Have `value` appear in the posterior."""
        name += self._suffix
        self.reported.append(name)
        return value if name in self.model else pm.Deterministic(name, value, model=self.model, dims=self._dims)

    def parameter(self, name: str, default: Prior) -> Any:
        """A free variable that is also reported."""
        return self.report(name, self.sample(name, default))

    def data(self, name: str, values: Any) -> Any:
        """Numbers from the table. As inputs rather than constants, they let one compiled model serve every table."""
        values = np.asarray(values)
        return pm.Data(name, values.astype(np.int64 if values.dtype.kind in "iu" else np.float64), model=self.model)

    def draw(self, draws: int, seed: int) -> xr.Dataset:
        """Draws of the reported values from the prior, as one chain."""
        # So small a graph runs in Python in less time than it would take to compile.
        values = pm.draw([self.model[name] for name in self.reported], max(draws, 2), seed, mode="FAST_COMPILE")
        dims = {name: self.model.named_vars_to_dims.get(name, ()) for name in self.reported}
        coords = {dim: list(self.model.coords[dim]) for names in dims.values() for dim in names}
        variables = {name: (("draw", *dims[name]), one[:draws]) for name, one in zip(dims, values, strict=True)}
        return xr.Dataset(variables, {"draw": np.arange(draws), **coords}).expand_dims(chain=[0])

    def check_all_used(self) -> None:
        if unused := [name for name in self.given if name not in self.used]:
            raise ValueError(
                f"The prior for {unused[0]!r} has no place in this model, or repeats what another one sets. "
                f"Priors can be given for: {', '.join(dict.fromkeys(self.offered))}."
            )


def _check_support(name: str, prior: Prior, default: Prior) -> None:
    try:
        low, high = _support(prior)
    except (TypeError, ValueError) as error:
        raise ValueError(f"The prior of {name!r}, {prior}, has the wrong parameters: {error}") from None
    least, most = _support(default)
    if low < least or high > most:
        fault = "allows negative values" if low < 0 <= least else f"must stay between {least:g} and {most:g}"
        raise ValueError(f"The prior of {name!r}, {prior}, {fault}. Use one like {default}.")


def _support(prior: Prior) -> tuple[float, float]:
    with pm.Model(model=None) as model:
        variable = getattr(pm, prior.distribution)("x", **prior.parameters)
    ends = pm.math.constant(np.array([-np.inf, np.inf]))
    if (transform := model.rvs_to_transforms[variable]) is not None:
        ends = transform.backward(ends, *variable.owner.inputs)
    low, high = np.sort(ends.eval(mode="FAST_COMPILE"))
    return low, high
