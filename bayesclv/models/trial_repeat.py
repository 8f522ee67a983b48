"""The trial/repeat model of a cohort's weekly unit sales."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
from numpy.typing import ArrayLike

from bayesclv.data.units import unit_name
from bayesclv.distributions.trial_repeat import TrialCohorts
from bayesclv.inference.graph import Graph
from bayesclv.inference.posterior import POINT_METHODS, Posterior
from bayesclv.inference.priors import Prior
from bayesclv.inference.target import LIKELIHOOD
from bayesclv.models.base.metadata import Metadata
from bayesclv.models.base.model import Model, Request, chosen_seed
from bayesclv.models.unit_sales.ageing import declare_ageing
from bayesclv.models.unit_sales.checks import review_shape
from bayesclv.models.unit_sales.families import FAMILIES, Families, StoppingChance
from bayesclv.models.unit_sales.fit import UnitSalesFit
from bayesclv.models.unit_sales.shocks import declare_shocks
from bayesclv.models.unit_sales.weeks import Weeks, read_weeks
from bayesclv.notices import notice

_UNDETERMINED_TREND = 0.25  # a standard deviation of delta: a factor of five either way after a year, at 90%
_HEAVY_TAIL = 1.2
_CROWDED_TOP = 0.25


@dataclass(frozen=True, kw_only=True, repr=False)
class TrialRepeat(Model[UnitSalesFit]):
    """A week's units come from that week's triers, and from the earlier ones who are in the market again.

    It is fitted to a weekly units table, and is for counts of like units, never for money. A table of one week fits the
    trial submodel alone.

    Parameters: `alpha_trial`, `beta_trial`, `alpha_repeat` and `beta_repeat`, and `gamma` and `delta` for the chance
    min(gamma · age^delta, 1) of being in the market. A part that is an NBD has `r_` and `alpha_` for its pair.

    Args:
        trial: "beta_geometric", whose mode is 1 unit, or "shifted_nbd" or "truncated_nbd", whose mode is free.
        repeat: "beta_geometric", whose mode is 0 units, or "nbd".
        shocks: Whether the chance of being in the market may depart from its power law: by a `week_level` that drifts
            and swings, and with age by a `bend` and by `attrition`. A point fit has none, and is the paper's model.
    """

    trial: str = "beta_geometric"
    repeat: str = "beta_geometric"
    shocks: bool = True

    fit_type = UnitSalesFit

    def __post_init__(self) -> None:
        super().__post_init__()
        for part, families in FAMILIES.items():
            if getattr(self, part) not in list(families):
                raise ValueError(f"{part} must be {' or '.join(map(repr, families))}, not {getattr(self, part)!r}.")

    @property
    def families(self) -> Families:
        return Families(self.trial, self.repeat)

    @property
    def parameters(self) -> tuple[str, ...]:
        return self.families.parameters

    def with_parameters(self, *, unit: str | None = None, **values: Any) -> UnitSalesFit:
        """A fit with one draw, from known values of all the parameters, or of the two for trial alone."""
        return super().with_parameters(unit=_weeks(unit), **values)

    def simulate(self, triers: ArrayLike, *, top: int = 10, seed: int | None = None, **parameters: Any) -> pd.DataFrame:
        """A weekly units table drawn from the model.

        Args:
            triers: The number of new customers in each week.
            top: The last bin, which holds that many units or more.
            seed: Fixes the draws.
            **parameters: As for `with_parameters`.
        """
        return self.with_parameters(**parameters).simulate(triers, top=top, seed=chosen_seed(seed))

    def _declare(self, graph: Graph, request: Request) -> tuple[Metadata, object]:
        unit, table = _weeks(request.unit), read_weeks(request.table)
        cohorts = TrialCohorts(table.triers, graph.data)
        families = self.families if table.has_repeat_weeks else replace(self.families, repeat=None)
        graph.data("least_alpha", 0.0 if request.method == "mle" else 1.0)  # the likelihood itself allows any alpha
        values = {}
        for trait in families.traits:
            for name, value in zip((trait.first, trait.second), trait.declare(graph, 1.0), strict=True):
                values[name] = graph.report(name, value)
        if families.repeat:
            values["gamma"] = graph.parameter("gamma", Prior("Beta", alpha=1.2, beta=2))
            values["delta"] = graph.parameter("delta", Prior("Normal", mu=0, sigma=0.5))
            if self.shocks and request.method not in POINT_METHODS:
                values["shocks"] = declare_shocks(graph, table)
                values |= declare_ageing(graph, table)
        weekly = families.at(values).log_likelihood(
            cohorts, graph.data("units", table.units), graph.data("counts", table.counts.astype(float))
        )
        pm.Potential(LIKELIHOOD, weekly.sum(), model=graph.model)
        return Metadata(unit=unit), table

    def _review(self, fit: UnitSalesFit, posterior: Posterior, training: Weeks) -> None:
        values = fit.draws.values
        if fit.families.repeat:
            if not (training.buyers > training.triers).any():
                notice("Nobody in the table has made a repeat purchase, so these data say only that repeats are rare.")
            elif np.max(posterior.spread["delta"]) > _UNDETERMINED_TREND:
                notice(
                    "These weeks do not determine delta, the trend in repeat buying, so long forecasts rest on its "
                    "prior. Fit more weeks if there are any."
                )
        for trait in fit.families.traits:
            if isinstance(trait, StoppingChance) and np.quantile(values[trait.first], 0.05) < _HEAVY_TAIL:
                notice(
                    f"The {trait.name} units may be so heavy-tailed that their mean is barely finite, or infinite "
                    f"({trait.first} near or below 1). Forecasts then rest on unseen sizes in the top bin: raise it."
                )
        if (share := training.counts[:, -1].sum() / training.buyers.sum()) > _CROWDED_TOP:
            notice(
                f"{share:.0%} of the buyers are in the top bin, whose sizes the model must guess. Make the table again "
                "with a higher top."
            )
        review_shape(fit.families, fit.draws, training)

    def _given(self, values: dict[str, Any]) -> tuple[Metadata, dict[str, Any]]:
        trial = self.parameters[:2]
        if set(values) != set(trial):
            return super()._given(values)
        metadata, variables = super()._given(dict.fromkeys(self.parameters, 0.5) | values)
        return metadata, {name: variables[name] for name in trial}

    def _range(self, parameter: str) -> tuple[float, float]:
        return (-np.inf, np.inf) if parameter == "delta" else super()._range(parameter)


def _weeks(unit: str | None) -> str:
    if unit and unit_name(unit) != "week":
        raise ValueError(f"TrialRepeat counts time in the table's weeks, so unit cannot be {unit!r}.")
    return "week"
