"""A model's log density and reported values, as fast functions of one flat vector."""

import ctypes
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pytensor.graph.replace import graph_replace

from bayesclv.inference.native import DENSITY, VALUES, NativeFunction

LOG_PRIOR = "log prior of "
_DOUBLES = ctypes.POINTER(ctypes.c_double)


class Target:
    """The density over a model's unconstrained coordinates.

    Every variable that is not a scalar must have `dims`, and all data must be `pm.Data`, for the compiled code to serve
    other tables. Functions take a `point`, and evaluate at `centre + whitening @ point`.

    Args:
        model: The model.
        reported: The variables to give for each draw, beside the log prior of each free one.
        use_prior: False for the likelihood alone.
    """

    def __init__(self, model: pm.Model, reported: Sequence[str], *, use_prior: bool = True) -> None:
        self.model = model
        position = pt.dvector("position")
        self.slices, parts = self._lay_out(position)
        self.size = max(part.stop for part in self.slices.values())
        self.centre, self.whitening = np.zeros(self.size), np.eye(self.size)

        terms = [
            term.sum() for term in model.logp([*model.free_RVs, *model.observed_RVs, *model.potentials], sum=False)
        ]
        priors, likelihood = terms[: len(model.free_RVs)], terms[len(model.free_RVs) :]
        density = pytensor.shared(np.float64(use_prior)) * pt.add(*priors) + sum(likelihood)

        self.shapes = {name: self._shape(name) for name in reported} | {
            LOG_PRIOR + rv.name: () for rv in model.free_RVs
        }
        values = model.replace_rvs_by_values([model[name] for name in reported])
        values += [term.sum() for term in model.logp(model.free_RVs, sum=False, jacobian=False)]
        density, *values = graph_replace([density, *values], parts, strict=False)
        self.density = NativeFunction(DENSITY, position, [density], self.centre, self.whitening)
        self.values = NativeFunction(VALUES, position, values, self.centre, self.whitening)
        self.length = sum(map(math.prod, self.shapes.values()))

    def whiten(self, centre: np.ndarray, whitening: np.ndarray) -> None:
        self.centre[:], self.whitening[:] = centre, whitening

    def __call__(self, point: np.ndarray) -> tuple[float, np.ndarray]:
        """The log density and its gradient, or -inf where either is not finite."""
        gradient, density = np.zeros(self.size), np.zeros(1)
        pointers = (array.ctypes.data_as(_DOUBLES) for array in (np.array(point, np.float64), gradient, density))
        self.density.cfunc.ctypes(self.size, *pointers, self.density.table.ctypes.data)
        if not (np.isfinite(density[0]) and np.isfinite(gradient).all()):
            return -np.inf, np.zeros(self.size)
        return density[0], gradient

    def report(self, points: np.ndarray) -> dict[str, np.ndarray]:
        """The reported values at `points`, which are over (chain, draw, coordinate)."""
        points = np.ascontiguousarray(points)
        flat = np.empty((*points.shape[:2], self.length))
        prototype = ctypes.CFUNCTYPE(ctypes.c_int64, *[ctypes.c_uint64] * 5)
        call, table = prototype(self.values.cfunc.address), self.values.table.ctypes.data
        source, destination = points.ctypes.data, flat.ctypes.data
        for draw in range(points.shape[0] * points.shape[1]):
            call(self.size, self.length, source + 8 * draw * self.size, destination + 8 * draw * self.length, table)
        if np.isnan(flat).any():
            raise ValueError("The model's parameters could not be computed at one of its draws.")
        return self.split(flat)

    def split(self, flat: np.ndarray) -> dict[str, np.ndarray]:
        parts = np.split(flat, np.cumsum([math.prod(shape) for shape in self.shapes.values()])[:-1], axis=-1)
        shapes = self.shapes.items()
        return {
            name: part.reshape(flat.shape[:2] + shape).copy() for (name, shape), part in zip(shapes, parts, strict=True)
        }

    def dims(self, name: str) -> tuple[str, ...]:
        return tuple(self.model.named_vars_to_dims.get(name, ()))

    def _shape(self, name: str) -> tuple[int, ...]:
        return tuple(len(self.model.coords[dim]) for dim in self.dims(name))

    def _lay_out(self, position: Any) -> tuple[dict[str, slice], dict[Any, Any]]:
        """Scalars first, at fixed places; then vectors, whose places are inputs since their lengths follow the data."""
        slices, parts, start = {}, {}, 0
        for rv in sorted(self.model.free_RVs, key=lambda rv: rv.ndim):
            value, stop = self.model.rvs_to_values[rv], start + math.prod(self._shape(rv.name))
            bounds = [pytensor.shared(np.int64(bound)) for bound in (start, stop)] if rv.ndim else []
            parts[value] = value.type.filter_variable(position[slice(*bounds)] if rv.ndim else position[start])
            slices[rv.name], start = slice(start, stop), stop
        return slices, parts
