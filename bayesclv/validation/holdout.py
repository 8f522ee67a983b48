"""The holdout check, for every kind of model."""

from dataclasses import replace
from typing import Unpack

from bayesclv.data.checks import require_probability
from bayesclv.data.engines import Table
from bayesclv.data.orders import LogColumns
from bayesclv.models.base.fit import Fit
from bayesclv.models.purchases.forecaster import PurchaseForecaster
from bayesclv.models.retention.fit import RetentionFit
from bayesclv.models.spend.fit import SpendFit
from bayesclv.validation.purchases import HeldOut
from bayesclv.validation.renewals import renewal_targets
from bayesclv.validation.results import Holdout


def holdout(
    fit: Fit,
    table: Table,
    *,
    spend: SpendFit | None = None,
    log: Table = None,
    prob: float = 0.9,
    seed: int | None = None,
    **columns: Unpack[LogColumns],
) -> Holdout:
    """Score a fit's forecast against what happened next, beside a naive baseline.

    The baseline has each customer go on at their past rate. Nothing holds customers × draws.

    Args:
        fit: A fitted purchase or retention model.
        table: A customer table with a holdout, as from `summarize(log, end=..., holdout_end=...)`, or a
            renewals table from `split_renewals`.
        spend: A fitted `GammaGamma`, to score revenue and the mean spend per purchase too.
        log: The order log behind the table, to score each calendar month too.
        prob: The probability of the intervals.
        seed: Fixes the outcomes. By default the fit's.
        **columns: How to read the log, as in `summarize`.
    """
    require_probability(prob)
    if spend is not None and not isinstance(spend, SpendFit):
        raise ValueError(f"spend must be the fit of a GammaGamma, not {type(spend).__name__}.")
    if isinstance(fit, RetentionFit):
        if spend is not None or log is not None:
            raise ValueError("spend= and log= are for a purchase model, and this is the fit of a retention model.")
        targets, periods = renewal_targets(fit, table, seed)
        return Holdout.of(targets, prob, f"{fit.model!r} over a holdout of {periods} periods")
    if not isinstance(fit, PurchaseForecaster):
        raise ValueError(f"holdout takes the fit of a purchase or retention model, not {type(fit).__name__}.")
    held = HeldOut.read(fit, table, spend.needed_columns if spend else ())
    days = None if log is None else held.days(log, **columns)
    targets = held.simulated(held.targets(spend, seed), None if days is None else "month")
    description = f"{fit.model!r} over a holdout of {held.horizon:.4g} {held.rows.unit or 'time unit'}s"
    months = None if days is None else held.by_month(targets, days, prob)
    return replace(Holdout.of(targets, prob, description), months=months, reliability=held.reliability())
