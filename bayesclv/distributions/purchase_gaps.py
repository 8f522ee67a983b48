"""The ladder of paces as a PyMC distribution over the gaps between a customer's purchases."""

import dataclasses

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.dist_math import check_parameters
from pymc.distributions.shape_utils import rv_size_is_none
from pytensor.tensor import TensorVariable
from scipy.special import gammaln

from bayesclv.backend.arrays import Array, as_float64
from bayesclv.distributions.ladder import CHANCES, SLOPES, Ladder
from bayesclv.special.ladder.rungs import FICKLE, HALVES, KINDS, LOYAL, NEVER, RATES, RETURN_RATE, SHAPES, YEARLY_SHAPE

_FIELDS = [field.name for field in dataclasses.fields(Ladder)]
_SIGNATURE = ",".join(["()"] * (len(_FIELDS) + 1)) + ",(n)->(n)"


class PaceLadder:
    """`PaceLadder(name, T=..., width=..., **parameters)`: the gaps before a customer's repeat purchases, in days.

    The parameters are those of the model, with `pace` in purchases a day. A value has `width` gaps, padded with zeros
    after the last that ended within `T` days. Choose a width above the greatest frequency: a customer who fills it is
    followed no further. `logp` is the density of the purchase times.
    """

    def __new__(cls, name: str, *, T: Array, width: int, **keywords: Array) -> TensorVariable:  # type: ignore[misc]
        arguments = _arguments(T, width, keywords)
        return pm.CustomDist(name, *arguments, dist=_draw, logp=_logp, signature=_SIGNATURE, **keywords)

    @classmethod
    def dist(cls, *, T: Array, width: int, **keywords: Array) -> TensorVariable:
        arguments = _arguments(T, width, keywords)
        return pm.CustomDist.dist(*arguments, dist=_draw, logp=_logp, signature=_SIGNATURE, **keywords)


def _arguments(T: Array, width: int, keywords: dict[str, Array]) -> list[Array]:
    """The ladder's parameters, which it takes out of `keywords`, then `T` and a vector that gives the width."""
    if missing := [name for name in _FIELDS if name not in keywords]:
        raise ValueError(f"PaceLadder also needs the parameters {', '.join(missing)}.")
    return [as_float64(value) for value in (*map(keywords.pop, _FIELDS), T, np.zeros(width))]


def _draw(*arguments: Array) -> TensorVariable:
    *fields, T, slots, size = arguments
    ladder = Ladder(*fields)
    customers = tuple(pt.broadcast_shape(*fields, T) if rv_size_is_none(size) else size)
    kind, shape = pm.Categorical.dist(p=ladder.shares(), size=customers)[..., None], (*customers, slots.shape[-1])
    own, is_fickle = pt.eq(kind, np.arange(KINDS)), pm.Uniform.dist(size=customers)[..., None] < 0.5
    dropouts = pt.where(is_fickle, ladder.dropouts()[..., FICKLE, :], ladder.dropouts()[..., LOYAL, :])
    dropout, lapse = ((chances * own).sum(axis=-1, keepdims=True) for chances in (dropouts, ladder.lapses()))
    usual = pm.Gamma.dist(pt.as_tensor(SHAPES)[kind], pt.as_tensor(RATES)[kind], size=shape)
    gaps = pt.where(pm.Uniform.dist(size=shape) < lapse, pm.Exponential.dist(RETURN_RATE, size=shape), usual)
    times = pt.cumsum(pt.where(pm.Uniform.dist(size=shape) < dropout, np.inf, gaps), axis=-1)
    return pt.where(times <= T[..., None], gaps, 0.0)


def _logp(value: Array, *arguments: Array) -> TensorVariable:
    *fields, T, _ = arguments
    ladder, made = Ladder(*fields), value > 0
    dropout, lapse = ladder.dropouts(), ladder.lapses()
    x, silence = made.sum(axis=-1, keepdims=True), (T - value.sum(axis=-1))[..., None]

    gaps = pt.where(made, value, 1.0)[..., None]
    usual = pt.exp(SHAPES * np.log(RATES) + (SHAPES - 1) * pt.log(gaps) - RATES * gaps - gammaln(SHAPES))
    densities = usual + lapse[..., None, :] * (RETURN_RATE * pt.exp(-RETURN_RATE * gaps) - usual)
    logs = (pt.log(densities) * made[..., None]).sum(axis=-2)

    done, phases = np.arange(YEARLY_SHAPE)[:, None], RATES * pt.maximum(silence, 1e-300)[..., None]
    waiting = (pt.exp(done * pt.log(phases) - phases - gammaln(done + 1)) * (done < SHAPES)).sum(axis=-2)
    waiting += lapse * (pt.exp(-RETURN_RATE * silence) - waiting)
    silent = pt.where((x < value.shape[-1])[..., None], dropout + (1 - dropout) * waiting[..., None, :], 1.0)
    logs += pt.logsumexp(x[..., None] * pt.log1p(-dropout) + pt.log(silent / HALVES), axis=-2)
    logs -= 1e300 * ((x > 0) & (np.arange(KINDS) == NEVER))

    possible = (silence[..., 0] >= 0) & (value >= 0).all(axis=-1) & (made[..., 1:] <= made[..., :-1]).all(axis=-1)
    density = pt.where(possible, pt.logsumexp(logs + pt.log(ladder.shares() + 1e-300), axis=-1), -np.inf)
    chances = [(one >= 0) & (one < 1) for name, one in vars(ladder).items() if name in CHANCES]
    positive = [one > 0 for name, one in vars(ladder).items() if name not in (*CHANCES, *SLOPES)]
    return check_parameters(density, *chances, *positive, msg="paces and odds > 0, and 0 <= chances and shares < 1")
