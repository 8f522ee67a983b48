"""How repeat buying departs from the paper's power law as triers age."""

from functools import partial

import numpy as np
import pytensor.tensor as pt

from bayesclv.backend.arrays import Array
from bayesclv.distributions.trial_repeat import TrialCohorts, log_staying
from bayesclv.inference.graph import Graph
from bayesclv.inference.priors import Prior
from bayesclv.models.unit_sales.weeks import Weeks

_BEND_SD = 0.04
_KNEE = 4.0  # the attrition above which the sampler no longer moves it in logs


def declare_ageing(graph: Graph, table: Weeks) -> dict[str, Array]:
    """The `bend` and the `attrition`. Most shops need little attrition beyond the power law's, and a few need much."""
    graph.warps["attrition", "delta", "bend"] = partial(_with_weeks_held, graph.data("likeness", _likeness(table)))
    return {
        "bend": graph.parameter("bend", Prior("Normal", mu=0, sigma=_BEND_SD)),
        "attrition": graph.parameter("attrition", Prior("LogNormal", mu=np.log(0.1), sigma=1.5)),
    }


def _likeness(table: Weeks) -> np.ndarray:
    """The `delta` and `bend` that look most like an attrition of 1, as far as the weeks call for any bend."""
    cohorts = TrialCohorts(table.triers)
    shares, log_age = cohorts.by_age.T / np.maximum(cohorts.earlier, 1)[:, None], np.log(cohorts.ages)
    curves = shares @ np.c_[log_age, log_age**2]
    weighted, prior = curves.T * table.information, np.diag([1, _BEND_SD**-2])
    return np.linalg.solve(weighted @ curves + prior, weighted @ shares @ log_staying(cohorts.ages))


def _with_weeks_held(likeness: Array, coordinate: Array, delta: Array, bend: Array) -> tuple[Array, ...]:
    """The sampler moves attrition along the ridge on which the other two make up for it."""
    attrition = _KNEE * pt.softplus(coordinate)
    slope = _KNEE * pt.sigmoid(coordinate) / attrition
    return pt.log(attrition), delta - likeness[0] * attrition, bend - likeness[1] * attrition, slope
