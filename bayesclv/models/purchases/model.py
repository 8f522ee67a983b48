"""Fitting and simulating any model of repeat purchases."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from bayesclv.backend.arrays import Array
from bayesclv.data.customers import (
    HISTORY,
    check_opportunities,
    check_unfiltered,
    counts_days,
    end_day_of,
    read_customers,
    with_calendar_days,
    with_histories,
)
from bayesclv.data.dates import DateLike
from bayesclv.data.engines import Table
from bayesclv.data.rows import Columns, Rows
from bayesclv.distributions.pareto_nbd import ParetoNBDProcess
from bayesclv.distributions.purchases import PurchaseProcess
from bayesclv.effects.calendar.effect import CalendarEffect
from bayesclv.effects.calendar.specification import ONLY_FROM_A_FIT, Calendar
from bayesclv.effects.cohorts import CENTRE
from bayesclv.effects.effect import Effect, Variables
from bayesclv.effects.structure import Parameters
from bayesclv.effects.tenure import Tenure, checked_edges, tenure_of
from bayesclv.effects.varying import VaryingCovariates
from bayesclv.inference.graph import Data, Graph
from bayesclv.inference.posterior import Posterior
from bayesclv.inference.priors import Prior
from bayesclv.models.base.metadata import Metadata
from bayesclv.models.base.mixture import MixtureModel
from bayesclv.models.base.model import Request
from bayesclv.models.purchases.fit import PurchaseFit
from bayesclv.models.purchases.forecaster import PurchaseMetadata
from bayesclv.models.purchases.lanes import read_histories
from bayesclv.models.purchases.past import State
from bayesclv.models.purchases.simulation import Multiplier, simulate_customers, simulate_log
from bayesclv.models.purchases.timing import declare_timeline
from bayesclv.notices import notice

_UNDETERMINED = 0.7  # a standard deviation of the log: a factor of three either way at 90%


@dataclass(frozen=True, kw_only=True, repr=False)
class PurchaseModel(MixtureModel[PurchaseFit]):
    """A model of repeat purchases by customers who may have left unseen. Its traits include "purchase" and "dropout".

    Args:
        nonbuyers: Whether a `nonbuyer_share` of customers never buy again, whatever their traits.
        calendar: True, or a `Calendar`, to let all customers' buying rise and fall together. `fit` then needs `log=`.
        tenure: True to let the purchase rate change with the time since the first purchase, or the last day of each
            band in which it has a level of its own, such as [7, 30, 365]. `fit` then needs `log=`.
        varying: Columns from `with_changes` that multiply the rates, or a mapping from "purchase" or "dropout" to its
            own. Only a model whose customers leave at any time has a rate of dropout. `fit` then needs `log=`.
    """

    nonbuyers: bool = False
    calendar: bool | Calendar = False
    tenure: bool | Sequence[int] = False
    varying: str | Sequence[str] | Mapping[str, str | Sequence[str]] = ()

    fit_type = PurchaseFit
    metadata_type = PurchaseMetadata
    process: ClassVar[type[PurchaseProcess]]
    further: ClassVar[tuple[str, ...]] = ()  # the parameters that `_declare_further` reports

    def __post_init__(self) -> None:
        super().__post_init__()
        if not isinstance(self.calendar, bool | Calendar | None):
            raise ValueError(f"calendar must be True, False or a Calendar, not {type(self.calendar).__name__}.")
        object.__setattr__(self, "calendar", self.calendar == Calendar() or self.calendar or False)
        object.__setattr__(self, "tenure", checked_edges(self.tenure))
        rates = ["purchase", "dropout"] if self.leaves_at_any_time else ["purchase"]
        object.__setattr__(self, "varying", self._by_trait(self.varying, rates, "time-varying covariates"))
        if self.is_dated and self.discrete:
            raise ValueError(
                f"{type(self).__name__} counts opportunities, not days, so it takes no calendar, tenure or varying."
            )

    @property
    def discrete(self) -> bool:
        """Whether time is a count of opportunities."""
        return self.process.discrete

    @property
    def parameters(self) -> tuple[str, ...]:
        return super().parameters + self.further + (("nonbuyer_share",) if self.nonbuyers else ())

    @property
    def history_columns(self) -> tuple[str, ...]:
        return (*HISTORY, "first_date") if self.is_dated else HISTORY

    @property
    def table_columns(self) -> list[str]:
        return list(dict.fromkeys([*super().table_columns, *(one for own in self._varying.values() for one in own)]))

    @property
    def is_dated(self) -> bool:
        """Whether it has effects over time."""
        return bool(self.calendar or self.tenure or self.varying)

    @property
    def times_purchases(self) -> bool:
        """Whether it has such effects on the purchase rate."""
        return bool(self.calendar or self.tenure or "purchase" in self._varying)

    @property
    def leaves_at_any_time(self) -> bool:
        return issubclass(self.process, ParetoNBDProcess)

    @property
    def k(self) -> int:
        """The events of a Poisson process that one purchase takes."""
        return 1

    def settled(self, effects: Sequence[Effect]) -> Self:
        """The model, with whatever a fit with these effects inferred of its form."""
        return self

    def further_parameters(self, variables: Variables) -> Parameters:
        """The process's fields beside those of the traits and the constants."""
        return {}

    def simulate(
        self,
        customers: int | Table,
        T: ArrayLike,
        *,
        holdout: float = 0,
        seed: int | None = None,
        unit: str | None = None,
        **parameters: Any,
    ) -> pd.DataFrame:
        """A customer table drawn from the model.

        Args:
            customers: How many, or a table of their covariates.
            T: The length of observation, for all or for each.
            holdout: A further length of time, whose purchases become `holdout_frequency`.
            seed: Fixes the draws.
            unit: The unit of `T` and of the parameters.
            **parameters: As for `with_parameters`.
        """
        return simulate_customers(self.with_parameters(unit=unit, **parameters), customers, T, holdout, seed)

    def simulate_log(
        self,
        first_dates: Table,
        end: DateLike,
        *,
        multiplier: Multiplier | None = None,
        seed: int | None = None,
        unit: str = "week",
        **parameters: Any,
    ) -> pd.DataFrame:
        """An order log drawn from the model, with `customer_id` and `date`.

        Args:
            first_dates: Each customer's first purchase, or a table with `first_date` and their covariates.
            end: The log's last day.
            multiplier: A function from dates to the factor by which everyone buys faster on them.
            seed: Fixes the draws.
            unit: The unit of the parameters.
            **parameters: As for `with_parameters`.
        """
        return simulate_log(self.with_parameters(unit=unit, **parameters), first_dates, end, multiplier, seed)

    def _declare(self, graph: Graph, request: Request) -> tuple[Metadata, object]:
        rows = read_customers(request.table, [*self.history_columns, *self.table_columns])
        structure = self._learn(rows, request.method)
        rows = self.with_histories(structure.encode(rows), request.unit)
        check_unfiltered(rows)
        scheduled = [VaryingCovariates.learn(trait, rows, columns) for trait, columns in self._varying.items()]
        structure = self.structure([*structure.effects, *scheduled, *tenure_of(self.tenure, rows)])
        rows = structure.encode(rows) if scheduled else rows
        columns, count = rows.merged()
        if not count @ columns["T"] > 0:
            raise ValueError(
                "Every customer first bought on the last day ('T' is 0), so nothing has been observed to fit."
            )

        repeaters = count * (columns["frequency"] > 0)
        information = {
            one.name: {"location": (0.5 if one.name == "purchase" else 0.15) * repeaters} for one in self.traits
        }
        self._declare_further(graph, typical := float(np.average(columns["T"], weights=count)))
        parameters, further = (
            structure.declare(graph, columns, typical, information),
            self.further_parameters(graph.model),
        )
        share = graph.parameter("nonbuyer_share", Prior("Beta", alpha=1.5, beta=3)) if self.nonbuyers else None
        effects, timeline, readings = list(structure.effects), None, None
        if self.calendar:
            calendar = self.calendar if isinstance(self.calendar, Calendar) else Calendar()
            # No repeat purchase can fall on the very first day, so the multiplier starts on the next.
            first, end = int(columns["first_day"].min()) + 1, int(columns["end_day"][0])
            effects.append(CalendarEffect.learn("purchase", calendar, first, end, request.method))
        if self.is_dated:
            timeline, readings = declare_timeline(graph, effects, self.k, request.log, rows)

        def likelihood(columns: Columns, count: np.ndarray, data: Data) -> Array:
            profiles = structure.profiles(columns)
            state = State(parameters(profiles, data) | further, graph.model, share, readings)
            return read_histories(self.process, columns, profiles, timeline, data).total(state, count)

        graph.observe(likelihood, columns, count)
        end_day, daily = (None, False) if self.discrete else (end_day_of(rows), counts_days(rows))
        return PurchaseMetadata(unit=rows.unit, effects=effects, end_day=end_day, daily=daily), columns

    def with_histories(self, rows: Rows, unit: str | None, end_day: int | None = None) -> Rows:
        """Add the checked columns that `Histories` reads. Without `first_date`, observation ends on `end_day`."""
        rows = with_histories(rows, unit)
        if self.process.discrete:
            check_opportunities(rows)
        if end_day is None and not self.calendar and not self.varying:
            end_day = 0  # tenure needs no dates
        return with_calendar_days(rows, end_day) if self.is_dated else rows

    @property
    def _varying(self) -> Mapping[str, Sequence[str]]:
        assert isinstance(self.varying, Mapping)
        return self.varying

    def _declare_further(self, graph: Graph, typical: float) -> None:
        """Add what `further_parameters` reads, given the typical length of observation."""

    def _given(self, values: dict[str, Any]) -> tuple[Metadata, dict[str, Any]]:
        if self.calendar:
            raise ValueError(ONLY_FROM_A_FIT)
        values = dict(values)
        given = [
            *(VaryingCovariates.given(trait, columns, values) for trait, columns in self._varying.items()),
            *([Tenure.given("purchase", self.tenure, values.pop("tenure_level", None))] if self.tenure else []),
        ]
        metadata, variables = super()._given(values)
        effects = [*metadata.effects, *(effect for effect, _ in given)]
        return replace(metadata, effects=effects), variables | {str(one.name): one for _, one in given}

    def _review(self, fit: PurchaseFit, posterior: Posterior, training: Columns) -> None:
        level = self.trait("dropout").level
        spread = posterior.spread.get(level, posterior.spread.get(level + CENTRE, 0))
        if np.max(spread) > _UNDETERMINED:
            notice(
                "These data do not determine dropout: they show too little sign of anyone leaving, or too few repeat "
                "purchases. Short forecasts hold, but P(alive) and long horizons rest on the prior."
            )

    def _range(self, parameter: str) -> tuple[float, float]:
        return (0, 1) if parameter == "nonbuyer_share" else super()._range(parameter)
