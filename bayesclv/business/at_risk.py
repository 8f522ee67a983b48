"""Who is slipping away, and what is lost if they have gone."""

import numpy as np

from bayesclv.business.value import MEAN_DRAWS, worth_of
from bayesclv.data.answers import in_library_of
from bayesclv.data.engines import Table, open_frame, to_pandas
from bayesclv.data.rhythm import is_at_risk
from bayesclv.data.units import Horizon, conversion, unit_name
from bayesclv.models.purchases.forecaster import PurchaseForecaster, require_forecaster
from bayesclv.models.spend.fit import SpendFit


def at_risk(
    fit: PurchaseForecaster,
    spend: SpendFit | None,
    table: Table,
    horizon: Horizon = "12 months",
    discount: float = 0,
    margin: float = 1,
    *,
    seed: int | None = None,
) -> Table:
    """The customers who are overdue by their own rhythm, with the most to lose first.

    A customer is at risk if they have bought at least three times, and have been silent for longer than nine in ten of
    their own gaps would be, and for four weeks or more. One who has been silent for three times that long, and for over
    four months, counts as gone. These are the customers of the segment "At risk". The arguments are those of `value`.

    Returns:
        A table in the library of `table`. `usual_gap` and `silence` are in days, or in the table's own time if it has
        no unit. `value_at_risk` is what the customer will bring within the horizon if they are still one, which is what
        is lost if they have gone, and `p_alive` is the chance that they are. With no `spend` it is `purchases_at_risk`.
    """
    require_forecaster(fit)
    frame, rows = open_frame(table, "customer table"), fit.read(table)
    units = {unit_name(str(label)) for label in rows.labels("unit")[1]} if "unit" in rows else {rows.unit}
    if len(units) > 1:
        raise ValueError("Column 'unit' must be the same in every row, for customers' gaps to be compared.")
    own = to_pandas(frame.filter(is_at_risk(unit := units.pop())))

    scored = own if len(own) else to_pandas(frame.head(1))  # so that the arguments are checked either way
    worth = worth_of(fit, spend, scored, horizon, discount, margin, seed)
    alive = fit.thin(MEAN_DRAWS).p_alive(scored, seed=seed).mean().to_numpy()[: len(own)]
    days, name = conversion(unit, "day"), f"{worth.question.name}_at_risk"
    found = own.filter(["customer_id", "count"]).assign(
        usual_gap=own["recency"] / own["frequency"] * days,
        silence=np.round((own["T"] - own["recency"]) * days, 6),
        p_alive=alive,
        **{name: if_alive(worth.mean().to_numpy()[: len(own)], alive)},
    )
    return in_library_of(table, found.sort_values(name, ascending=False, kind="stable"))


def if_alive(worth: np.ndarray, alive: np.ndarray) -> np.ndarray:
    """What customers are worth given that they have not left, since those who have are worth nothing."""
    return np.divide(worth, alive, out=np.zeros(len(worth)), where=alive > 0)
