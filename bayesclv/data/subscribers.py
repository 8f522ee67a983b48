"""From a list of subscribers to the renewals table."""

from collections.abc import Iterable

import narwhals as nw
import numpy as np
import pandas as pd

from bayesclv.data.columns import Column, find_columns, kept_columns, listed, named, tell_recognised
from bayesclv.data.dates import DATE_FIX, DateLike, day_number, iso, with_days
from bayesclv.data.engines import (
    Frame,
    Table,
    aggregate,
    count_of,
    finished,
    in_engine_of,
    is_blank,
    is_lazy,
    open_frame,
    pick,
    refuse_where,
    with_mapped,
)
from bayesclv.data.numerals import with_numbers
from bayesclv.data.orders import FIRST_DAY, LAST_DAY
from bayesclv.data.periods import period_labels
from bayesclv.data.statuses import FALSE, TRUE
from bayesclv.data.subscriber_checks import (
    check_not_yearly,
    check_plans,
    column_of_state,
    day_of_list,
    with_active_open,
)
from bayesclv.data.subscriptions.plans import Interval
from bayesclv.data.units import DAYS, unit_name
from bayesclv.notices import notice

_COLUMNS = ("customer_id", "cohort", "renewals", "churned", "unit", "entry", "tenure", "entry_tenure", "pending")
_FLAGS = dict.fromkeys((*TRUE, "churned", "cancelled", "canceled"), 1) | dict.fromkeys((*FALSE, "active"), 0)


def renewals(
    subscribers: Table,
    *,
    unit: str | None = None,
    as_of: DateLike | None = None,
    start: str | None = None,
    end: str | None = None,
    tenure: str | None = None,
    churned: str | None = None,
    observed_from: DateLike | None = None,
    cohort: Column = None,
    customer: Column = None,
    date_format: str | None = None,
    keep: str | Iterable[str] = (),
) -> Table:
    """Turn a list of subscribers into the table that the retention models take, in the list's own engine.

    Give start and end dates, or a tenure and a churned flag. Renewals fall on the anniversaries of the start, so a
    monthly plan begun on 31 January renews at the end of February. A plan that ends on such a day did not renew.

    Args:
        subscribers: A pandas, Polars, PyArrow, DuckDB or PySpark table with a row per subscription.
        unit: The time between renewals: `"day"`, `"week"`, `"month"`, `"quarter"` or `"year"`. Defaults to a month.
            A list that shows its plans to be of another length, or of several, is refused.
        as_of: The last day of observation. Defaults to the latest date in the list that was not still to come.
        start: The column of start dates. Columns with usual names are recognised.
        end: The column of end dates, blank while active.
        tenure: The column with the time, in `unit`s, from the start to the end or to the end of observation.
        churned: The column that says whether the subscription has ended.
        observed_from: Where those who left early are missing from the list, the first day on which it is complete,
            or a column of such days. With `tenure`, the column of tenures at which observation began.
        cohort: The column of cohorts. Defaults to the calendar period of the start; `False` gives one cohort.
        customer: The column of ids.
        date_format: The spelling of text dates in `strptime` codes.
        keep: Columns to carry over as covariates.

    Returns:
        A table of the same kind, in the same order, with `cohort`, `renewals`, `churned`, `unit`, `tenure` and any
        `customer_id`. `observed_from` adds `entry` and `entry_tenure`. Dates add `pending`, true for one who has left
        ahead of a renewal that falls after `as_of`.
    """
    is_assumed, unit = unit is None, unit_name(unit or "month")
    frame = open_frame(subscribers, "list of subscribers")
    options: dict[str, Column] = {"customer": customer, "cohort": cohort}
    dates, spans = {"start": start, "end": end}, {"tenure": tenure, "churned": churned}
    dated = not (tenure or churned) and (bool(start or end) or len(find_columns(frame.columns, dates)) == 2)
    parts = dates if dated else spans
    found = find_columns(frame.columns, options | parts, parts if dated else ())
    if not set(parts) <= set(found):
        raise ValueError(f"Name the columns start= and end=, or tenure= and churned=, among {listed(frame.columns)}.")
    tell_recognised(found, options | parts)
    if observed_from is not None and (not dated or observed_from in frame.columns):
        found["from"] = named(frame.columns, str(observed_from), "observed_from")
    kept = kept_columns(frame.columns, keep, _COLUMNS)
    standard = {"customer": "customer_id", "cohort": "cohort"}
    check_plans(frame, unit)
    if dated and (state := column_of_state(frame.columns, found.values())):
        found["state"] = state
    rows = pick(frame, {standard.get(part, f"_{part}"): name for part, name in found.items()} | kept)
    if not aggregate(rows, count=nw.len())["count"]:
        raise ValueError("The list of subscribers has no rows.")
    if "cohort" in found:
        refuse_where(rows, is_blank(rows, "cohort"), f"Column {found['cohort']!r} is blank")
    elif cohort is False or not dated:
        rows = rows.with_columns(cohort=nw.lit("all", nw.String))
    rows = rows if is_lazy(rows) else rows.with_row_index("_order")

    if dated:
        rows = with_read_dates(rows, found, date_format)
        rows = with_active_open(rows, found["state"]) if "state" in found else rows
        rows = _from_dates(rows, unit, as_of, observed_from, date_format)
    elif as_of is not None:
        raise ValueError("as_of= goes with start and end dates. A tenure already runs to the end of observation.")
    else:
        rows = _from_tenure(rows, found)
    if is_assumed:
        check_not_yearly(rows)
    rows = (rows if is_lazy(rows) else rows.sort("_order")).with_columns(unit=nw.lit(unit, nw.String))
    return finished(rows.select([name for name in (*_COLUMNS, *kept) if name in rows.columns]))


def with_read_dates(rows: Frame, found: dict[str, str], date_format: str | None) -> Frame:
    """Add the checked `_start_day`, `_end_day` and any `_from_day`. A blank end falls after `LAST_DAY`."""
    parts = [part for part in ("start", "end", "from") if part in found]
    rows = with_days(
        rows, {f"_{part}_day": f"_{part}" for part in parts}, listed(found[part] for part in parts), date_format
    )
    for part in parts:
        day = nw.col(f"_{part}_day")
        # An end far ahead, such as 9999-12-31, is a usual way to write "still active".
        bad = (day.fill_null(FIRST_DAY - 1) < FIRST_DAY) | (day.fill_null(0) > LAST_DAY) & (part != "end")
        bad = bad if part == "start" else bad & ~is_blank(rows, f"_{part}")
        refuse_where(rows, bad, f"Column {found[part]!r} is not a date from 1900 on", value=f"_{part}", fix=DATE_FIX)
    rows = rows.with_columns(
        nw.col("_end_day").fill_null(LAST_DAY + 1).cast(nw.Int64), nw.col("_start_day").cast(nw.Int64)
    )
    refuse_where(
        rows, nw.col("_end_day") < nw.col("_start_day"), f"{found['end']!r} is before {found['start']!r}", value="_end"
    )
    return rows


def _from_dates(
    rows: Frame, unit: str, as_of: DateLike | None, observed_from: DateLike | None, date_format: str | None
) -> Frame:
    start, end, since = nw.col("_start_day"), nw.col("_end_day"), nw.col("_from_day")
    last = day_of_list(rows, unit) if as_of is None else day_number(as_of, "as_of", date_format)
    if "_from_day" not in rows.columns:
        since = start if observed_from is None else nw.lit(day_number(observed_from, "observed_from", date_format))
    rows = rows.with_columns(_from_day=since).with_columns(nw.col("_from_day").fill_null(FIRST_DAY).cast(nw.Int64))
    since = nw.col("_from_day")
    rows = rows.with_columns(_from_day=nw.max_horizontal(since, start).cast(nw.Int64))
    seen = (since <= last) & (since <= end)
    counts = aggregate(rows, rows=nw.len(), seen=count_of(seen))
    if not counts["seen"] or last > LAST_DAY:
        raise ValueError(f"No subscriber can be observed up to {iso(last)}. Check as_of= and observed_from=.")
    if unseen := counts["rows"] - counts["seen"]:
        notice(
            f"Left out {unseen:,} of the subscribers, who started after {iso(last)} or left before observation began."
        )

    rows = rows.filter(seen).with_columns(churned=end <= last, _until=end.clip(upper_bound=last))
    rows = rows.with_columns(
        _renewed_by=(end - 1).clip(upper_bound=last), _before=since - 1, _as_of=nw.lit(last, nw.Int64)
    )
    days = np.arange(int(aggregate(rows, first=start.min())["first"]) - 1, last + 1)
    moments = {"renewals": "_renewed_by", "_due": "_as_of"} | ({} if observed_from is None else {"entry": "_before"})
    rows = _with_anniversaries(rows, moments, days, unit)
    if "cohort" not in rows.columns:
        labels = pd.DataFrame({"_start_day": days, "cohort": period_labels(days, "month" if unit == "day" else unit)})
        rows = rows.join(in_engine_of(rows, labels), on="_start_day")
    if observed_from is not None:
        rows = rows.with_columns(entry_tenure=(since - start).cast(nw.Float64) / DAYS[unit])
    return rows.with_columns(
        tenure=(nw.col("_until") - start).cast(nw.Float64) / DAYS[unit],
        pending=nw.col("churned") & (nw.col("renewals") == nw.col("_due")),
    )


def _with_anniversaries(rows: Frame, moments: dict[str, str], days: np.ndarray, unit: str) -> Frame:
    """Add, for each {target: day column}, the number of renewal dates after the start and up to that day."""
    plan = Interval.of(1, unit)
    starts, reached = plan.slot_of(days), plan.last_slot_of(days)
    rows = with_mapped(rows, "_start_day", "_begun", dict(zip(days.tolist(), starts.tolist(), strict=True)))
    for target, source in moments.items():
        rows = with_mapped(rows, source, target, dict(zip(days.tolist(), reached.tolist(), strict=True)))
        passed = (nw.col(target) - nw.col("_begun")).cast(nw.Int64).clip(lower_bound=0) // plan.stride
        rows = rows.with_columns(passed.cast(nw.Int64).alias(target))
    return rows


def _from_tenure(rows: Frame, found: dict[str, str]) -> Frame:
    times = {name: part for name, part in {"tenure": "tenure", "entry_tenure": "from"}.items() if part in found}
    rows = with_numbers(rows, {name: f"_{part}" for name, part in times.items()}, repr(found["tenure"]))
    for name, part in times.items():
        bad = ~nw.col(name).fill_null(-1).is_between(0, 1e9)
        refuse_where(rows, bad, f"Column {found[part]!r} is not a time of zero or more", value=f"_{part}")
    flag = nw.col("_churned").cast(nw.String).fill_null("").str.strip_chars().str.to_lowercase()
    rows = with_mapped(rows.with_columns(_flag=flag), "_flag", "churned", _FLAGS)
    refuse_where(
        rows, nw.col("churned").is_null(), f"Column {found['churned']!r} is neither true nor false", value="_churned"
    )
    tenure, left = nw.col("tenure"), nw.col("churned") == 1
    completed = nw.when(left).then((tenure.ceil() - 1).clip(lower_bound=0)).otherwise(tenure.floor())
    rows = rows.with_columns(renewals=completed.cast(nw.Int64), churned=left)
    if "from" not in found:
        return rows
    entry = nw.col("entry_tenure")
    too_late = (entry > tenure) | (entry.floor() > nw.col("renewals"))
    refuse_where(rows, too_late, f"The subscription had ended by {found['from']!r}", value="_from")
    return rows.with_columns(entry=entry.floor().cast(nw.Int64))
