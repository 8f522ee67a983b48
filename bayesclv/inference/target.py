"""A model's log density and reported values, as fast functions of one flat vector."""

import math
from collections.abc import Callable, Mapping, Sequence

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pytensor.graph.replace import graph_replace

from bayesclv.backend.arrays import Array
from bayesclv.backend.native import NativeDensity
from bayesclv.backend.plain import over_rows
from bayesclv.backend.tiles import keep_freed_memory

LOG_PRIOR = "log prior of "
LIKELIHOOD = "likelihood"

type Warp = Callable[..., tuple[Array, ...]]  # a one-to-one function of real numbers, then its slope or determinant


class Target:
    """The density over a model's unconstrained coordinates.

    Every variable that is not a scalar must have `dims`. Functions take a `point`, and evaluate at
    `centre + whitening @ point`.

    Args:
        model: The model.
        reported: The variables to give for each draw, beside the log prior of each free one.
        warps: For a free scalar or a few together, the unconstrained values from coordinates that are easier to sample.
        parts: Data by name, for each of some parts of the table. The potential `LIKELIHOOD` is summed over them.
    """

    def __init__(
        self,
        model: pm.Model,
        reported: Sequence[str],
        warps: Mapping[str | tuple[str, ...], Warp],
        parts: Sequence[Mapping[str, np.ndarray]],
    ) -> None:
        keep_freed_memory()
        self.model, self.reported = model, reported
        position = pt.dvector("position")
        self.slices, placed = self._lay_out(position)
        self.size = max(part.stop for part in self.slices.values())
        self.centre, self.whitening = np.zeros(self.size), np.eye(self.size)

        variables = [*model.free_RVs, *model.potentials]
        logps = model.logp(variables, sum=False, jacobian=False)
        terms = {rv.name: term.sum() for rv, term in zip(variables, logps, strict=True)}
        likelihood, priors = terms.pop(LIKELIHOOD, 0.0), [terms.pop(rv.name) for rv in model.free_RVs]
        jacobians = [
            transform.log_jac_det(model.rvs_to_values[rv], *rv.owner.inputs).sum()
            for rv in model.free_RVs
            if (transform := model.rvs_to_transforms[rv]) is not None
        ]
        values = model.replace_rvs_by_values([*(model[name] for name in reported), *jacobians])
        prior = sum([*priors, *values[len(reported) :]])
        for names, warp in warps.items():
            own = [model.rvs_to_values[model[name]] for name in ([names] if isinstance(names, str) else names)]
            *warped, slope = warp(*(placed[value] for value in own))
            placed.update(zip(own, warped, strict=True))
            prior += pt.log(slope)
        once = pytensor.shared(np.ones(2), "once")  # the weights of the prior and of other potentials, in a part
        density = likelihood + once[0] * prior + sum(once[1] * term for term in terms.values())

        self._names = [*reported, *(LOG_PRIOR + rv.name for rv in model.free_RVs)]
        density, *values = graph_replace([density, *values[: len(reported)], *priors], placed, strict=False)
        self._counted = np.ones(2)
        parts = [{**parts[0], once.name: self._counted}, *({**part, once.name: np.zeros(2)} for part in parts[1:])]
        self.position, self.log_density = position, density
        self.density = NativeDensity(position, density, self.centre, self.whitening, parts, [self._counted])
        self._values = over_rows(position, values)

    def drop_prior(self) -> None:
        """Leave the likelihood alone from now on."""
        self._counted[0] = 0

    def whiten(self, centre: np.ndarray, whitening: np.ndarray) -> None:
        self.centre[:], self.whitening[:] = centre, whitening

    def __call__(self, point: np.ndarray) -> tuple[float, np.ndarray]:
        """The log density and its gradient, or -inf where either is not finite."""
        return self.density(point)

    def report(self, points: np.ndarray) -> dict[str, np.ndarray]:
        """The reported values at `points`, which are over (chain, draw, coordinate)."""
        values = self._values(self.centre + points.reshape(-1, self.size) @ self.whitening.T)
        if any(np.isnan(one).any() for one in values):
            raise ValueError("The model's parameters could not be computed at one of its draws.")
        return {
            name: one.reshape(points.shape[:2] + one.shape[1:]) for name, one in zip(self._names, values, strict=True)
        }

    def _shape(self, name: str) -> tuple[int, ...]:
        return tuple(len(self.model.coords[dim]) for dim in self.model.named_vars_to_dims.get(name, ()))

    def _lay_out(self, position: Array) -> tuple[dict[str, slice], dict[Array, Array]]:
        """Scalars first, and then vectors."""
        slices, placed, start = {}, {}, 0
        for rv in sorted(self.model.free_RVs, key=lambda rv: rv.ndim):
            value, stop = self.model.rvs_to_values[rv], start + math.prod(self._shape(rv.name))
            placed[value] = value.type.filter_variable(position[start:stop] if rv.ndim else position[start])
            slices[rv.name], start = slice(start, stop), stop
        return slices, placed
