"""A renewals table as it stood earlier, and what a retention fit said of the periods since."""

import numbers

import narwhals as nw
import numpy as np

from bayesclv.data.checks import require_columns
from bayesclv.data.engines import Table, open_frame
from bayesclv.data.renewal_checks import skips_periods, with_ages
from bayesclv.data.rows import Rows, read_rows
from bayesclv.data.weights import with_count
from bayesclv.forecast.forecast import Forecast
from bayesclv.models.retention.fit import RetentionFit
from bayesclv.validation.results import Target

HOLDOUT_COLUMNS = ("holdout_T", "holdout_active", "holdout_renewals")
_HINT = "Make the table with `split_renewals(table, end=...)`."


def split_renewals(table: Table, *, end: int, horizon: int | None = None) -> Table:
    """A renewals table as it stood at an earlier time, with what happened next in columns that no fit reads.

    Args:
        table: A renewals table in which each cohort's active subscribers are of one age, as in a triangle.
        end: The cut-off, as the number of renewals that the oldest cohort had reached. Later cohorts are left out.
        horizon: The periods after it to keep as the holdout. By default all that were observed.

    Returns:
        The table at the cut-off, with `holdout_T` (the horizon), `holdout_active` (whether the subscriber was active
        at its end) and `holdout_renewals`. A lazy table comes back merged, in PyArrow.
    """
    rows, cohort_age = cohort_ages(table)
    oldest = int(cohort_age.max())
    if not isinstance(end, numbers.Integral) or not 1 <= end < oldest:
        raise ValueError(f"end must be from 1 to one less than the oldest cohort's {oldest} renewals, not {end!r}.")
    horizon = oldest - end if horizon is None else horizon
    if not isinstance(horizon, numbers.Integral) or not 1 <= horizon <= oldest - end:
        raise ValueError(f"horizon must be from 1 to the {oldest - end} periods seen after end={end}, not {horizon!r}.")
    then, age = cohort_age - (oldest - end), rows.columns["age"].astype(np.int64)
    columns = {
        "renewals": np.minimum(age, then),
        "churned": age < then,
        "holdout_T": np.full(len(rows), horizon),
        "holdout_active": age >= then + horizon,
        "holdout_renewals": np.clip(age - then, 0, horizon),
    }
    frame = rows.frame.drop("tenure", "entry_tenure", "pending", strict=False)
    series = [nw.new_series(name, values, backend=frame.implementation) for name, values in columns.items()]
    return nw.maybe_reset_index(frame.with_columns(*series)[np.flatnonzero(rows.columns["entry"] <= then)]).to_native()


def cohort_ages(table: Table) -> tuple[Rows, np.ndarray]:
    """The checked rows, and the number of renewals that each one's cohort has reached."""
    table = with_count(open_frame(table, "renewals table"), ())
    present = table.collect_schema().names()
    kept = [name for name in present if name != "customer_id"]
    rows = with_ages(read_rows(table, "renewals table", ["renewals", "churned"], kept), None, discrete=True)
    rows.refuse(skips_periods(rows.columns), "A holdout needs a count at every renewal, but periods are skipped")
    cohort = rows.labels("cohort")[0] if "cohort" in rows else np.zeros(len(rows), np.int64)
    reached = (rows.columns["age"] + rows.columns["churned"]).astype(np.int64)
    ages = np.zeros(cohort.max() + 1, np.int64)
    np.maximum.at(ages, cohort, reached)
    rows.refuse(
        (rows.columns["churned"] == 0) & (reached < ages[cohort]) & (rows.count > 0),
        "An active subscriber is younger than their cohort",
        "To know when each one left, keep the default cohorts of `renewals`, and set as_of= to a period's last day.",
    )
    return rows, ages[cohort]


def renewal_targets(fit: RetentionFit, table: Table, seed: int | None) -> tuple[list[Target], int]:
    """The targets for those active at the cut-off, and the horizon. The baseline goes on at the past churn rate."""
    require_columns(
        open_frame(table, "renewals table").collect_schema().names(), HOLDOUT_COLUMNS, "renewals table", _HINT
    )
    rows = fit.read(table, HOLDOUT_COLUMNS)
    churned, lengths = rows.columns["churned"], rows.non_negative("holdout_T", whole=True)
    rows.refuse(lengths != lengths[0], "Column 'holdout_T' differs from the first row's", _HINT)
    if not len(active := np.flatnonzero((churned == 0) & (rows.count > 0))):
        raise ValueError("No subscriber was active at the cut-off, so there is no forecast to check.")
    periods = (rows.columns["age"] - rows.columns["entry"]) / rows.columns["within"] + churned
    staying = (1 - rows.count @ churned / max(rows.count @ periods, 1)) ** np.arange(1, lengths[0] + 1)
    current, horizon = rows.frame[active].to_native(), lengths[0] * rows.columns["within"][0]

    def target(name: str, forecast: Forecast, naive: float) -> Target:
        return Target(name, forecast, rows.numbers(f"holdout_{name}")[active], np.full(len(active), naive))

    targets = [target("active", fit.active(current, horizon, seed=seed), staying[-1])]
    if fit.model.formulas.discrete:
        targets.append(target("renewals", fit.residual_lifetime(current, horizon, seed=seed), staying.sum()))
    return targets, int(lengths[0])
