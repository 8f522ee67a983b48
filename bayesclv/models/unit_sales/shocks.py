"""Shocks to the chance of being in the market, which all of a week's earlier triers share.

As with a purchase model's months, the log of the shocks is a drift that lasts plus a swing that fades. The swing stands
for promotions and holidays, and the drift for changes in the shop or its market.
"""

import numpy as np
import pytensor.tensor as pt

from bayesclv.backend.arrays import Array, dot, exp
from bayesclv.effects.calendar.levels import cosine_waves, declare_wave_variances, future_levels
from bayesclv.effects.hierarchy import normal_effects
from bayesclv.inference.draws import Draws
from bayesclv.inference.graph import Graph
from bayesclv.models.unit_sales.weeks import Weeks

LEVEL = "week_level"


def declare_shocks(graph: Graph, table: Weeks) -> Array:
    """The factor on each week's chance of being in the market. Their logs average 0."""
    weeks = len(table.triers)
    graph.model.add_coord("week", range(1, weeks + 1))
    graph.model.add_coord("wave", range(weeks - 1))
    variances = declare_wave_variances(graph, weeks, typical_drift=0.03, typical_swing=0.1)
    amplitudes = normal_effects(graph, "week_waves", pt.sqrt(variances), table.information.mean(), "wave")
    return exp(graph.within(dims="week").report(LEVEL, dot(amplitudes, graph.data("waves", cosine_waves(weeks)))))


def shocks_through(posterior: Draws, weeks: int, seed: int) -> np.ndarray:
    """The factors over (draw, week): those that were fitted, and then one simulated path for each draw."""
    if LEVEL not in posterior:
        return np.ones((1, weeks))
    fitted = posterior.values[LEVEL]
    ahead = future_levels(posterior, fitted, max(weeks - fitted.shape[1], 0), seed, "unit sales")
    return np.exp(np.hstack([fitted, ahead])[:, :weeks])
