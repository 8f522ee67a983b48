"""The ladder of paces, fitted to the days of each customer's purchases."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from bayesclv.backend import arrays
from bayesclv.backend.arrays import Array
from bayesclv.backend.sums import summed
from bayesclv.data.checks import require_whole
from bayesclv.data.customers import HISTORY, check_unfiltered, with_calendar_days, with_histories
from bayesclv.data.rows import Columns
from bayesclv.data.sequences import Sequences, read_with_ids, representatives
from bayesclv.data.units import conversion
from bayesclv.distributions.ladder import CHANCES, SLOPES
from bayesclv.effects.calendar.effect import CalendarEffect
from bayesclv.effects.calendar.specification import Calendar
from bayesclv.effects.late_start import LateStart
from bayesclv.effects.traits import LogNormalRate, SlopedProbability
from bayesclv.inference.graph import Data, Graph
from bayesclv.inference.posterior import Posterior
from bayesclv.inference.priors import Prior
from bayesclv.models.base.metadata import Metadata
from bayesclv.models.base.model import Request
from bayesclv.models.ladder.fit import NEEDS_LOG, LadderFit
from bayesclv.models.ladder.kinds import Entrants
from bayesclv.models.purchases.fit import PurchaseFit
from bayesclv.models.purchases.forecaster import PurchaseMetadata
from bayesclv.models.purchases.model import PurchaseModel
from bayesclv.special.ladder.likelihood import log_likelihood

_TYPICAL_GAP = 150.0  # days, which centres the prior of the pace
_SMALL_SHARES = ("old_customers", "yearly_share")
# A log hardly tells nonbuyers from the slowest buyers, so this prior weighs as much as 300 customers.
_NONBUYERS = Prior("Beta", alpha=60, beta=240)
_OLD_CUSTOMERS = {None: Prior("Gamma", alpha=1, beta=4), True: Prior("Gamma", alpha=4, beta=6)}


@dataclass(frozen=True, kw_only=True, repr=False)
class PaceLadder(PurchaseModel):
    """Customers who buy at a pace of their own, at random, steadily or yearly, and who lapse and return.

    `fit` needs the order log as `log=`. Questions need only a customer table.

    Args:
        late_start: Whether the log starts after the shop did, so that some of its first customers are not new. By
            default that is inferred.
        most_repeats: If the table has more repeat purchases than this, fit an even sample of its customers that has
            about so many. The cost of a fit follows them.
    """

    nonbuyers: bool = True
    late_start: bool | None = None
    most_repeats: int | None = None

    fit_type = LadderFit
    traits = (
        LogNormalRate("purchase", "pace", "pace_sd", "Purchases a {unit}, between lapses"),
        SlopedProbability("dropout", "dropout", "dropout_slope", "Chance of leaving after a purchase"),
    )
    constants: ClassVar[Mapping[str, Prior]] = {
        # A short log cannot tell this from the dropout's slope, so it is held near a value that suits many shops.
        "fickleness": Prior("LogNormal", mu=1.45, sigma=0.08),
        "lapse": Prior("Beta", alpha=5, beta=19),
        "lapse_slope": Prior("Normal", mu=0, sigma=0.25),
        # Someone who bought almost daily and then stopped seldom resumes that pace a year later.
        "daily_return": Prior("Beta", alpha=4, beta=40),
        "steady_share": Prior("Beta", alpha=2, beta=4),
        "steady_pace": Prior("LogNormal", mu=0.9, sigma=0.4),
        "steady_dropout": Prior("LogNormal", mu=0, sigma=1),
        "steady_lapse": Prior("LogNormal", mu=0, sigma=0.8),
        "yearly_share": Prior("Beta", alpha=1.5, beta=35),
        "yearly_dropout": Prior("Beta", alpha=3, beta=18),
        "yearly_lapse": Prior("Beta", alpha=3, beta=12),
    }

    def __post_init__(self) -> None:
        if self.tenure or self.varying:
            raise ValueError("PaceLadder takes no tenure and no varying. The Pareto/NBD and the BG/NBD models do.")
        super().__post_init__()
        if not isinstance(self.late_start, bool | None):
            raise ValueError(f"late_start must be True, False or None, which infers it, not {self.late_start!r}.")
        if self.most_repeats is not None:
            require_whole("most_repeats", self.most_repeats, 100)

    @property
    def discrete(self) -> bool:
        return False

    @property
    def leaves_at_any_time(self) -> bool:
        return False

    @property
    def history_columns(self) -> tuple[str, ...]:
        return (*HISTORY, "first_date")

    def _declare(self, graph: Graph, request: Request) -> tuple[Metadata, object]:
        if request.log is None:
            raise ValueError(NEEDS_LOG)
        rows = read_with_ids(request.table, self.table_columns)
        structure = self._learn(rows, request.method)
        rows = with_calendar_days(with_histories(structure.encode(rows), request.unit), None)
        check_unfiltered(rows)
        first, end, unit = int(rows.columns["first_day"].min()), int(rows.columns["end_day"][0]), rows.unit
        if first == end:
            raise ValueError(
                "Every customer first bought on the last day ('T' is 0), so nothing has been observed to fit."
            )

        effects, old_customers = list(structure.effects), np.zeros(())
        if self.late_start is not False:
            effects.append(late_start := LateStart("purchase", first, end))
            rows = late_start.with_ages(rows)
            old_customers = graph.parameter("old_customers", _OLD_CUSTOMERS[self.late_start])
        rows = representatives(rows, self.most_repeats)
        sequences, repeaters = Sequences.of(request.log, rows), rows.count * (rows.columns["frequency"] > 0)
        information = {"purchase": {"location": 0.5 * repeaters}, "dropout": {"location": 0.15 * repeaters}}
        parameters = structure.declare(graph, rows.columns, _TYPICAL_GAP * conversion("day", unit), information)
        nonbuyers = {"nonbuyer_share": graph.parameter("nonbuyer_share", _NONBUYERS)} if self.nonbuyers else {}
        graph.warps |= {name: _log_of_cube for name in _SMALL_SHARES if name in graph.model}

        if self.calendar:
            calendar = self.calendar if isinstance(self.calendar, Calendar) else Calendar()
            effects.append(effect := CalendarEffect.learn("purchase", calendar, first + 1, end, request.method))
            repeats = sequences.daily_repeats(rows.count, first, end)
            daily = effect.declare(graph, 0.5 * repeats)
            pm.Potential("timing", (graph.data("daily_repeats", repeats) * daily).sum(), model=graph.model)
            clock = pm.math.concatenate([np.zeros(1), arrays.cumsum(arrays.exp(daily))])
        else:
            clock = graph.data("clock", np.arange(end - first + 1.0))

        def likelihood(columns: Columns, count: np.ndarray, data: Data) -> Array:
            profiles, own = structure.profiles(columns), sequences.of_rows(columns["position"])
            entrants = Entrants(columns, profiles, unit, data)
            tables = entrants.tables(parameters(profiles, data) | nonbuyers, old_customers)
            histories = data("entrant", entrants.index), data("offsets", own.offsets), data("days", own.days - first)
            return summed(log_likelihood, [*tables, clock, data("count", count)], histories)

        graph.observe(likelihood, rows.adding(position=np.arange(len(rows))).columns, rows.count)
        return PurchaseMetadata(unit=unit, effects=effects, end_day=end, daily=True), rows.columns

    def with_parameters(self, *, unit: str | None = None, **values: Any) -> PurchaseFit:
        if unit is None:
            raise ValueError("The ladder's rungs are numbers of days, so it needs a unit, as in unit='week'.")
        return super().with_parameters(unit=unit, **values)

    def _review(self, fit: PurchaseFit, posterior: Posterior, training: Columns) -> None:
        """The chance of leaving is that of one rung, so its spread does not show whether dropout is determined."""

    def _range(self, parameter: str) -> tuple[float, float]:
        return (0, 1) if parameter in CHANCES else (-math.inf if parameter in SLOPES else 0, math.inf)


def _log_of_cube(coordinate: Array) -> tuple[Array, Array]:
    """The log of a share, or its logit, from a coordinate that is about its cube root, and the slope of that.

    A share that the data cannot tell from 0 has a posterior like a gamma's. Its log has a long tail on one side and a
    wall on the other, while its cube root is nearly normal.
    """
    scaled = 10 * coordinate + 16
    root = pt.softplus(scaled)
    return 3 * pt.log(root / 40), 30 * pt.sigmoid(scaled) / root
