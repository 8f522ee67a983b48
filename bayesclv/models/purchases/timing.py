"""What the dates of purchases add to a purchase model's likelihood.

A multiplier of the purchase rate only warps a customer's clock. Each time in the likelihood becomes the multiplier's
integral since their first purchase, and each repeat purchase adds the log multiplier of its day. Where timing is
regular, each also adds a term for the gap before it, on that clock.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import pymc as pm
from scipy.sparse import csr_array

from bayesclv.backend import arrays
from bayesclv.backend.arrays import Array
from bayesclv.backend.tiles import TILE
from bayesclv.data.engines import Table
from bayesclv.data.rows import Columns, Rows, select
from bayesclv.data.timing import repeat_counts
from bayesclv.data.units import conversion
from bayesclv.distributions.beta_geo_cnbd import log_gap_factor, log_mean_gap_factor
from bayesclv.effects.calendar.effect import CalendarEffect
from bayesclv.effects.effect import Effect, InDraws
from bayesclv.effects.schedule import Schedule, Scheduled
from bayesclv.inference.draws import Draws
from bayesclv.inference.graph import Graph
from bayesclv.models.purchases.past import SharedClock, State, Timeline
from bayesclv.special.clock import Clock

type Term = Callable[[np.ndarray], np.ndarray]  # from draws' numbers to a part of the log-likelihood over (draw, row)


def declare_timeline(graph: Graph, effects: Sequence[Effect], k: int, log: Table, rows: Rows) -> tuple[Timeline, Array]:
    """Add the effects over time, and the likelihood of when purchases fell. Also returns the shared clock by day."""
    calendar = next((effect for effect in effects if isinstance(effect, CalendarEffect)), None)
    scheduled = [effect for effect in effects if isinstance(effect, Scheduled)]
    for effect in scheduled:
        effect.declare(graph)
    days = np.arange(rows.columns["first_day"][rows.count > 0].min(), rows.columns["end_day"][0] + 1)
    changes = calendar.changes if calendar else days[:0]
    timeline = Timeline(conversion("day", rows.unit), changes, [effect.schedule(rows) for effect in scheduled], days)
    schedules = _on_purchases(timeline)
    keys = ["first_day", *(key for one in schedules for key in one.keys)] if schedules else []
    purchases, count = repeat_counts(log, rows, keys if k == 1 else [*keys, "previous_day"])
    purchases, count = select(purchases, count > 0), count[count > 0]
    terms = [
        (
            graph.data(f"{one.variable}_sums", one.design(purchases, purchases["last_day"]) @ count)
            * graph.model[one.variable]
        ).sum()
        for one in schedules
    ]
    if calendar:
        repeats = np.bincount(purchases["last_day"] - days[1], count, len(days) - 1)
        daily = calendar.declare(graph, 0.5 * k * repeats)  # a purchase is k events
        terms.append((graph.data("daily_repeats", repeats) * daily).sum())
        elapsed = arrays.cumsum(arrays.exp(daily)) * graph.data("day_length", timeline.day_length)
        readings = elapsed[graph.data("day_index", np.maximum(days - days[1], 0))] * graph.data(
            "started", days > days[0]
        )
    else:
        readings = graph.data("readings", (days - days[0]) * timeline.day_length)
    if k > 1 and len(count):
        purchases = {"first_day": purchases["previous_day"], "end_day": np.full(len(count), days[-1])} | purchases
        clock = _purchase_timeline(timeline).clock(purchases, lambda name, values: graph.data(f"gap_{name}", values))
        logs = _log_gaps(clock)(State({}, graph.model, readings=readings))
        total = (graph.data("gap_count", count) * logs).sum()
        terms.append(log_gap_factor(graph.model["regularity"], graph.data("gaps", count.sum()), total))
    if terms:
        pm.Potential("timing", sum(terms[1:], terms[0]), model=graph.model)
    return timeline, readings


@dataclass(frozen=True)
class Timing:
    """Each customer's part of that likelihood, from their `purchases`, whose `row` rises, and the `shared` clock."""

    purchases: Columns
    timeline: Timeline
    shared: Clock
    k: int
    posterior: Draws

    def of_rows(self, columns: Columns) -> Term:
        start, stop = (np.searchsorted(self.purchases["row"], columns["position"], side) for side in ("left", "right"))
        edges = np.r_[0, np.cumsum(stop - start)]
        if not (size := int(edges[-1])):
            return lambda draws: np.zeros((len(draws), len(start)))
        own = select(self.purchases, np.arange(size) + np.repeat(start - edges[:-1], stop - start))
        by_row = csr_array((np.ones(size), np.arange(size), edges))
        designs = {one.variable: by_row @ one.design(own, own["last_day"]).T for one in _on_purchases(self.timeline)}
        run = np.maximum(np.searchsorted(self.shared.knots, own["last_day"]) - 1, 0)
        by_run = csr_array((np.ones(size), run, edges), shape=(len(start), len(self.shared.knots)))
        clock = _purchase_timeline(self.timeline).clock(own)
        log_gaps = _log_gaps(clock)

        def gaps(draws: np.ndarray) -> np.ndarray:
            state = State({}, InDraws(self.posterior, draws, 0), readings=self.shared.in_draws(draws).read(clock.days))
            return log_gap_factor(self.k, stop - start, (by_row @ log_gaps(state).T).T)

        def term(draws: np.ndarray) -> np.ndarray:
            total = (by_run @ np.log(self.shared.in_draws(draws).speeds / self.timeline.day_length).T).T
            for variable, design in designs.items():
                total += self.posterior.at(variable, draws) @ design.T
            return total + in_blocks(gaps, draws, size) if self.k > 1 else total

        return term


def without_dates(k: int, columns: Columns) -> Term:
    """The gaps' term where only the customer table is known."""
    return lambda draws: log_mean_gap_factor(k, columns["frequency"], columns["recency"])


def blocks_of(draws: np.ndarray, size: int) -> list[np.ndarray]:
    """Runs of positions among `draws`, few enough for each draw to hold `size` values."""
    return np.array_split(np.arange(len(draws)), min(len(draws) * size // TILE + 1, len(draws)))


def in_blocks(term: Term, draws: np.ndarray, size: int) -> np.ndarray:
    return np.vstack([term(draws[block]) for block in blocks_of(draws, size)])


def _on_purchases(timeline: Timeline) -> list[Schedule]:
    return [one for one in timeline.schedules if one.trait == "purchase"]


def _purchase_timeline(timeline: Timeline) -> Timeline:
    return Timeline(timeline.day_length, timeline.changes, _on_purchases(timeline), timeline.days)


def _log_gaps(clock: SharedClock) -> Callable[[State], Array]:
    gaps = clock.between("between", slice(None), "previous_day", "last_day")
    return lambda state: arrays.log(gaps(state))
